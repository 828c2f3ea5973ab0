"""`fit`, `status` and `truncate` on a run folder."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import toys
from slurm_cluster import wait_for

import dustlane
from benchmarks.kills import kill_repeatedly, write_small_galaxy
from dustlane import InputError
from dustlane.cli import main
from dustlane.inference.interfaces import Step
from dustlane.store.folder import open_for_fit


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    with toys.fitting("real"):
        return dustlane.fit(write_small_galaxy(folder), folder / "run", workers=1)


@pytest.fixture
def moved(original, tmp_path):
    """A copy of the config, the data and the finished run, elsewhere."""
    shutil.copytree(original.path.parent, tmp_path, dirs_exist_ok=True)
    with toys.fitting("real"):
        yield tmp_path


def fit(folder, *overrides):
    settings = [f"--set={override}" for override in overrides]
    return main(["fit", str(folder / "config.yaml"), "-o", str(folder / "run"), *settings])


def truncate(folder, *words):
    return main(["truncate", str(folder / "run"), *words])


def contents(folder):
    return {f: (f.read_bytes(), f.stat().st_mtime_ns) for f in folder.rglob("*") if f.is_file()}


def assert_same_chain(folder, original, steps=None):
    run = dustlane.open_run(folder / "run")
    for field in Step._fields:
        np.testing.assert_array_equal(run.read(field, 0, steps), original.read(field, 0, steps))


def test_fitting_a_finished_run_changes_nothing(moved):
    before = contents(moved)
    assert fit(moved) == 0
    assert contents(moved) == before


@pytest.mark.parametrize("share", [0, 0.1, 0.9])
def test_a_cut_chain_is_retraced_bit_for_bit(moved, original, share):
    assert truncate(moved, "--to", str(int(share * original.steps))) == 0
    assert not (moved / "run" / "summary.json").exists()
    assert dustlane.open_run(moved / "run").state == "stopped"
    assert fit(moved) == 0
    assert_same_chain(moved, original)
    assert dustlane.open_run(moved / "run").likelihood_calls > original.likelihood_calls


def test_a_cut_can_be_undone(moved, original):
    truncate(moved, "--to", "50", "--reseed")
    assert fit(moved, "sampler.max_steps=53") == 3
    assert truncate(moved, "--undo") == 0
    assert fit(moved) == 0
    assert_same_chain(moved, original)


def test_a_cut_of_format_1_can_be_undone(tmp_path):
    run = shutil.copytree(Path(__file__).parent / "data/format_1/rotation", tmp_path / "run")
    with h5py.File(run / "cuts" / "1.h5") as file:
        old = file["mcmc/chain"][:]
    assert truncate(tmp_path, "--undo") == 0
    np.testing.assert_array_equal(dustlane.open_run(run).read("values"), old)


def test_status_knows_a_quick_fit(moved, capsys):
    truncate(moved, "--to", "0")
    (moved / "run" / "summary.json").write_text('{"approximate": true, "steps": 0}')
    assert main(["status", str(moved / "run")]) == 0
    assert ": quick fit only; `dustlane fit` carries on\n" in capsys.readouterr().out


def test_a_fit_needs_no_standard_error(moved, original):
    truncate(moved, "--to", str(original.steps - 5))
    words = [sys.executable, toys.__file__, "real", "fit", "config.yaml", "-o", "run"]
    done = subprocess.run(["bash", "-c", '"$@" 2>&-', "-", *words], cwd=moved, capture_output=True)
    assert done.returncode == 0
    assert b"resuming" not in done.stdout
    assert_same_chain(moved, original)


def test_a_reader_that_leaves_early_causes_no_error(original):
    reader, writer = os.pipe()
    os.close(reader)
    words = [sys.executable, "-m", "dustlane", "status", original.path, original.path]
    done = subprocess.run(words, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_cut_voids_the_time_left(moved, capsys):
    truncate(moved, "--to", "50")
    assert main(["status", str(moved / "run")]) == 0
    assert "time left   not known" in capsys.readouterr().out


def test_reseeding_changes_only_what_follows_the_cut(moved, original):
    truncate(moved, "--to", "50", "--reseed")
    assert fit(moved, "sampler.max_steps=51") == 3
    assert_same_chain(moved, original, 50)
    last = dustlane.open_run(moved / "run").read("values", 50)
    assert not np.array_equal(last, original.read("values", 50, 51))


def test_a_higher_limit_resumes_to_the_unbroken_chain(moved, original):
    shutil.rmtree(moved / "run")
    limit = f"sampler.max_steps={original.steps - 7}"
    assert fit(moved, limit) == 3
    assert fit(moved, limit) == 3
    assert fit(moved) == 0
    assert_same_chain(moved, original)
    assert fit(moved, "sampler.ess=5000", "name=renamed", "slurm.partition=other") == 0
    assert_same_chain(moved, original, original.steps)
    assert dustlane.open_run(moved / "run").steps > original.steps


def test_the_folder_alone_resumes(original, tmp_path):
    shutil.copytree(original.path, tmp_path / "run")
    config = tmp_path / "run" / "config.yaml"
    config.write_text(config.read_text().replace(str(original.path.parent), "/no/such/folder"))
    truncate(tmp_path, "--to", str(original.steps - 5))
    with toys.fitting("real"):
        dustlane.fit(config, tmp_path / "run")
    assert_same_chain(tmp_path, original)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("sampler.seed=2", "sampler.seed was 1 and is now 2"),
        ("rotation.order=3", "rotation.order was 2 and is now 3"),
        ("parameters.incl={prior: uniform, min: 20, max: 70}", "parameters.incl.max was not set"),
    ],
)
def test_a_different_fit_is_refused_by_name(moved, capsys, override, message):
    before = contents(moved)
    assert fit(moved, override) == 2
    assert message in capsys.readouterr().err
    assert contents(moved) == before


def test_data_are_compared_by_content(moved, capsys):
    table = moved / "table.csv"
    table.write_text(table.read_text().replace(",", ";"))
    assert fit(moved) == 0
    table.write_text(table.read_text().replace(";4.0000", ";4.0001", 1))
    assert fit(moved) == 2
    assert "the content of data.table differs" in capsys.readouterr().err


def test_an_image_and_its_mask_may_move_but_not_change(tmp_path, capsys):
    shutil.copytree(Path(__file__).parents[1] / "configs" / "fgc79_mock", tmp_path / "before")
    problem = dustlane.load(tmp_path / "before" / "config.yaml")
    with open_for_fit(tmp_path / "before" / "run", problem.config, problem.data, problem.model):
        pass
    after = (tmp_path / "before").rename(tmp_path / "after")
    problem = dustlane.load(after / "config.yaml")
    with open_for_fit(after / "run", problem.config, problem.data, problem.model) as chain:
        assert chain.names == tuple(parameter.name for parameter in problem.model.sampled)
    with (after / "mask.reg").open("a") as mask:
        mask.write('\nfk5; circle(10.477, 41.954, 3")\n')
    assert fit(after) == 2
    assert "the content of data.mask.0 differs" in capsys.readouterr().err


def test_a_fit_replaces_no_one_elses_files(moved):
    before = contents(moved)
    with pytest.raises(InputError, match=r"would replace its config\.yaml"):
        dustlane.fit(moved / "config.yaml", moved)
    with pytest.raises(InputError, match="is a file"):
        dustlane.fit(moved / "config.yaml", moved / "table.csv")
    assert contents(moved) == before


def test_damage_is_found_and_cut_out(moved, original, capsys):
    with h5py.File(moved / "run" / "chain.h5", "r+") as file:
        file["mcmc/chain"][original.steps - 9, 3] = 0
    assert fit(moved, "sampler.ess=2001") == 2
    assert f"--to {original.steps - 9}`" in capsys.readouterr().err
    truncate(moved, "--to", str(original.steps - 9))
    assert fit(moved) == 0
    assert_same_chain(moved, original)


@pytest.mark.parametrize(
    ("words", "status"), [("--to=-1", 2), ("--to=99999", 2), ("--auto", 0), ("--undo", 2)]
)
def test_a_needless_or_impossible_cut_changes_nothing(moved, words, status):
    before = contents(moved)
    assert truncate(moved, words) == status
    assert contents(moved) == before


def test_a_live_run_admits_readers_only_and_stops_on_repeated_signals(moved, capsys):
    words = ["fit", str(moved / "config.yaml"), "-o", str(moved / "run")]
    words += ["--set=sampler.ess=1000000000"]
    with subprocess.Popen([sys.executable, toys.__file__, "real", *words]) as job:
        try:
            wait_for(lambda: not (moved / "run" / "summary.json").exists())
            assert main(["status", str(moved / "run")]) == 0
            assert ": running" in capsys.readouterr().out
            assert main(words) == truncate(moved, "--to=1") == 2
            assert capsys.readouterr().err.count("another dustlane is writing") == 2
        finally:
            for number in (signal.SIGUSR1, signal.SIGTERM, signal.SIGTERM, signal.SIGINT):
                job.send_signal(number)
    assert job.returncode == 75
    assert dustlane.open_run(moved / "run").state == "stopped"
    main(["status", str(moved / "run")])
    assert re.search(r"last logged .* stopped by SIG", capsys.readouterr().out)


def test_status_is_light_and_outlives_a_bad_folder(original):
    code = (
        "import sys; from dustlane.cli import main; status = main(sys.argv[1:]);"
        "print({'astropy', 'scipy', 'pydantic', 'emcee'} & sys.modules.keys()); sys.exit(status)"
    )
    words = [sys.executable, "-c", code, "status", original.path.parent, original.path]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 2
    assert "is not a run folder" in done.stderr
    assert f"converged\n  step        {original.steps} " in done.stdout
    assert "of 2000 wanted" in done.stdout
    assert done.stdout.endswith("set()\n")


def test_kills_at_random_moments_leave_the_unbroken_chain(tmp_path):
    with toys.fitting("real"):
        tally = kill_repeatedly(tmp_path, kills=20, seed=1)
    assert tally.kills == 20
    assert tally.finished_runs >= 1
    assert tally.live_reads > 0
