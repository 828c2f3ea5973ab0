"""A damaged run never gives wrong numbers or a traceback. What can be rebuilt is."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress

import h5py
import numpy as np
import pytest
from test_fit import assert_same_chain, contents, fit, moved, original, truncate  # noqa: F401

import dustlane
from dustlane import InputError
from dustlane.cli import main
from dustlane.inference.interfaces import Step

# ruff: noqa: F811


def zero(file, start, length):
    with file.open("r+b") as stream:
        stream.seek(start)
        stream.write(bytes(min(length, file.stat().st_size - start)))


def zero_within(folder, dataset, offset, length):
    with h5py.File(folder / "run" / "chain.h5") as file:
        start = file[dataset].id.get_offset()
    zero(folder / "run" / "chain.h5", start + offset, length)


def zero_record(folder, chosen):
    """Returns the step of the last record whose name is chosen."""
    with h5py.File(folder / "run" / "chain.h5") as file:
        rows = file["resume/records"][: file["resume/commit"][0]["records"]]
    _, step, start, stop = [row for row in rows.tolist() if chosen(row[0].decode())][-1]
    zero_within(folder, "resume/payloads", start, (stop - start) // 2)
    return step


def test_whatever_reads_steps_checks_them(moved, original, capsys):
    step = original.steps // 2
    zero_within(moved, "mcmc/chain", original.read("values", 0, step).nbytes, 1 << 16)
    advice, run, before = f"--to {step}`", str(moved / "run"), contents(moved)
    for thin in (1, 7):
        with pytest.raises(InputError, match=advice):
            dustlane.open_run(run).samples(thin)
    assert fit(moved) == main(["status", run, str(original.path)]) == 2
    shown = capsys.readouterr()
    assert shown.err.count(advice) == 2
    assert f"{run}: damaged\n{original.path}: converged" in shown.out
    assert contents(moved) == before
    assert_same_chain(moved, original, step)


def test_zeros_anywhere_in_the_chain_are_named_or_harmless(moved, original):
    file, rng = moved / "run" / "chain.h5", np.random.default_rng(0)
    whole, found = file.read_bytes(), 0
    with h5py.File(file) as layout:
        places = [layout[f"resume/{name}"].id.get_offset() for name in ("commit", "records")]
    for start in [*places, *range(0, 16384, 1024), *rng.integers(len(whole), size=20)]:
        file.write_bytes(whole)
        zero(file, start, 1024)
        found += 1
        with suppress(InputError):
            run = dustlane.open_run(moved / "run")
            run.verify()
            found -= 1
            assert (run.names, run.burn_in) == (original.names, original.burn_in)
            for field in Step._fields:
                np.testing.assert_array_equal(run.read(field), original.read(field))
    assert found > 15


def test_a_damaged_record_is_cut_out(moved, original, capsys):
    step = zero_record(moved, lambda name: name == "burn_in")
    assert fit(moved) == 2
    assert f"--to {step - 1}`" in capsys.readouterr().err
    assert truncate(moved, f"--to={step - 1}") == fit(moved) == 0
    assert_same_chain(moved, original)


def test_a_damaged_cache_is_learned_again(moved, original):
    zero_record(moved, lambda name: name.startswith("cache/"))
    assert fit(moved, "sampler.ess=5000") == 0
    assert_same_chain(moved, original, original.steps)
    assert dustlane.open_run(moved / "run").steps > original.steps


@pytest.mark.parametrize("share", [0, 0.6, None])
@pytest.mark.parametrize("name", ["data.npz", "config.yaml", "summary.json"])
def test_an_empty_cut_or_lost_file_is_named_and_rebuilt(moved, original, capsys, name, share):
    file = moved / "run" / name
    file.unlink() if share is None else os.truncate(file, int(share * file.stat().st_size))
    status = main(["status", str(moved / "run"), str(original.path)])
    shown = capsys.readouterr()
    assert f"{original.path}: converged" in shown.out
    if (name, share) != ("summary.json", None):
        assert status == 2
        assert f"{file} is {'missing' if share is None else 'damaged'}" in shown.err
    assert fit(moved) == 0
    run = dustlane.open_run(moved / "run")
    assert (run.damage(), run.state, run.config) == ([], "converged", original.config)
    np.testing.assert_equal(run.data, original.data)
    assert_same_chain(moved, original)


def test_a_config_cut_at_any_byte_resumes_from_the_folder_alone(moved, original):
    from dustlane.store.repair import repair

    file = moved / "run" / "config.yaml"
    whole = file.read_bytes()
    for length in [*range(0, len(whole), 97), *range(len(whole) - 110, len(whole), 3)]:
        file.write_bytes(whole[:length])
        repair(dustlane.open_run(moved / "run"))
        assert dustlane.open_run(moved / "run").config == original.config
    file.write_bytes(whole[:200])
    assert main(["fit", str(file), "-o", str(moved / "run")]) == 0
    assert (moved / "run" / "config.yaml.damaged").read_bytes() == whole[:200]


def test_data_are_never_rebuilt_from_other_values(moved, original, capsys):
    config, table = moved / "run" / "config.yaml", moved / "table.csv"
    config.write_text(config.read_text().replace(str(original.path.parent), str(moved)))
    table.write_text(table.read_text().replace(",4.0000", ",4.0001", 1))
    os.truncate(moved / "run" / "data.npz", 100)
    assert fit(moved) == 2
    assert "data.npz is damaged, and cannot be rebuilt" in capsys.readouterr().err


def test_a_samples_report_uses_read_only_runs_and_names_damaged_ones(original, tmp_path):
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace, as root may write to any folder")
    for name in ("archive", "broken"):
        shutil.copytree(original.path, tmp_path / name / "run")
    zero_within(tmp_path / "broken", "mcmc/chain", 0, 1 << 16)
    os.truncate(tmp_path / "archive" / "run" / "config.yaml", 0)
    report = [
        sys.executable,
        "-m",
        "dustlane",
        "report",
        "archive/run",
        "broken/run",
        "--workers=1",
    ]
    script = 'mount --bind -o ro archive archive && "$@"'
    words = ["unshare", "--mount", "sh", "-c", script, "-", *report]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2
    assert "broken/run/chain.h5 is damaged after its first 0 steps" in done.stderr
    assert "Traceback" not in done.stderr
    assert "archive/run" in (tmp_path / "sample" / "sample.ecsv").read_text()
