"""The job scripts that `submit` writes, run by bash with stand-ins for Slurm's commands."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import toys

import dustlane
from benchmarks.kills import write_small_galaxy
from dustlane.cli import main
from dustlane.config.slurm import SlurmConfig
from dustlane.store.lease import sole_writer

MOCK = Path(__file__).parents[1] / "configs" / "fgc79_mock" / "config.yaml"


@pytest.fixture
def dry_run(capsys):
    def run(*words):
        assert main(["submit", "--dry-run", *map(str, words)]) == 0
        return capsys.readouterr().out

    return run


def directives(script):
    return dict(re.findall(r"^#SBATCH --([a-z-]+)=(.*)$", script, re.MULTILINE))


def execute(script, folder, status=0, **variables):
    """What srun and scontrol were asked, and the script's exit status."""
    for name, code in (("srun", status), ("scontrol", 0)):
        (folder / name).write_text(
            f'#!/bin/bash\n[[ $1 == show ]] || printf "%s\\0" {name} "$@"\nexit {code}\n'
        )
        (folder / name).chmod(0o755)
    environment = {"PATH": f"{folder}:{os.environ['PATH']}", "SLURM_JOB_ID": "7"} | variables
    words = ["bash", "-c", script]
    done = subprocess.run(words, env=environment, cwd=folder, capture_output=True, text=True)
    return done.stdout.split("\0")[:-1], done.returncode


@pytest.mark.parametrize(
    ("overrides", "ranks", "cores"),
    [
        ([], 1, 4),
        (["slurm.ranks=256"], 58, 1),  # two calls for each, and rank 0
        (["slurm.cores=128"], 1, 57),
        (["engine.name=montecarlo"], 256, 1),
        (["engine.name=montecarlo", "engine.photons=10000"], 114, 1),
        (["engine.name=montecarlo", "engine.photons=10000", "sampler.moves=stretch"], 58, 1),
    ],
)
def test_only_ranks_that_help_are_asked_for(dry_run, overrides, ranks, cores):
    asked = directives(dry_run(MOCK, *(f"--set={override}" for override in overrides)))
    assert (int(asked["ntasks"]), int(asked["cpus-per-task"])) == (ranks, cores)


def test_the_config_fills_the_script(dry_run):
    section = "{partition: long, account: 12345, time: 0:04:00, modules: [gcc/12, openmpi/4.1]}"
    script = dry_run(MOCK, f"--set=slurm={section}")
    wanted = {"partition": "long", "account": "12345", "time": "0:04:00", "signal": "B:USR1@60"}
    assert directives(script).items() >= wanted.items()
    assert re.findall(r"^module load (\S+)", script, re.MULTILINE) == ["gcc/12", "openmpi/4.1"]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [(90, 5400), ("2:30", 150), ("48:00:01", 172801), ("1-2", 93600), ("1-0:30", 88200)],
)
def test_time_is_read_as_sbatch_documents_it(text, seconds):
    assert SlurmConfig(time=text).seconds == seconds


@pytest.mark.parametrize(
    "setting", ['partition="a\\nb"', "modules=[$(x)]", "time=soon", "options=-x"]
)
def test_settings_that_are_not_plain_are_refused(capsys, setting):
    assert main(["submit", "--dry-run", str(MOCK), f"--set=slurm.{setting}"]) == 2
    assert f"slurm.{setting.split('=')[0]}" in capsys.readouterr().err


def test_names_stay_text(dry_run, tmp_path):
    name = "<b>$(touch x)_1& '\"`touch x`\n%j"
    config = write_small_galaxy(tmp_path / name)
    script = dry_run(config, "-o", tmp_path / "runs", "--set=name=$(touch x)")
    asked, _ = execute(script, tmp_path)
    tail = ["--set=name=$(touch x)", str(config), "-o", str(tmp_path / "runs" / name)]
    assert asked[:3] == ["srun", "--export=ALL", "--kill-on-bad-exit=1"]
    assert asked[4:] == [sys.executable, "-P", "-m", "dustlane", "fit", *tail]
    assert re.fullmatch(r"\w+", directives(script)["job-name"])
    assert not (tmp_path / "x").exists()


@pytest.mark.parametrize("status", [0, 1, 3, 75, 137])
def test_only_a_signalled_job_is_requeued(dry_run, tmp_path, status):
    asked, code = execute(dry_run(MOCK, "-o", tmp_path), tmp_path, status)
    assert code == status
    assert (asked[-3:] == ["scontrol", "requeue", "7"]) == (status == 75)


def test_a_job_counts_only_its_own_requeues(dry_run, tmp_path):
    script = dry_run(MOCK, "-o", tmp_path, "--set=slurm.requeues=2")

    def requeued(**variables):
        return "requeue" in execute(script, tmp_path, 75, SLURM_RESTART_COUNT="50", **variables)[0]

    assert [requeued() for _ in range(3)] == [True, True, False]
    assert requeued(SLURM_JOB_ID="77")


def test_finished_and_running_fits_are_not_queued_again(dry_run, tmp_path):
    configs = [write_small_galaxy(tmp_path / name) for name in ("done", "live", "new")]
    runs, short = tmp_path / "runs", "sampler.max_steps=5"
    with toys.fitting("Ball"):
        dustlane.fit(configs[0], runs / "done", overrides=[short], workers=1)
    shutil.copytree(runs / "done", runs / "live")

    def queued(*words):
        return re.findall(r"/runs/(\w+)", dry_run(*words, "-o", runs))

    with sole_writer(runs / "live"):
        assert queued(*configs, "--set", short) == ["new"]
        assert queued(*configs[:2], "--set", short) == []
        assert queued(*configs, "--set=sampler.max_steps=6") == ["done", "new"]
    with (tmp_path / "done" / "table.csv").open("a") as table:
        table.write("1,1,1,1\n")
    assert queued(configs[0], "--set", short) == ["done"]  # for the fit to refuse


def test_configs_with_the_same_needs_share_an_array(dry_run, tmp_path):
    configs = [write_small_galaxy(tmp_path / name) for name in "abc"]
    with configs[1].open("a") as file:
        file.write("slurm: {partition: other}\n")
    scripts = dry_run(*configs).split("#!/bin/bash")[1:]
    assert [directives(script).get("array") for script in scripts] == ["0-1", None]
    asked, _ = execute(scripts[0], tmp_path, SLURM_ARRAY_TASK_ID="1")
    assert asked[-3] == str(configs[2])


def test_a_large_sample_is_split_into_arrays_that_slurm_takes(dry_run, tmp_path):
    configs = [tmp_path / f"{number}.yaml" for number in range(1002)]
    shutil.copy(MOCK, configs[0])  # the others are missing, and keep their places
    scripts = dry_run(*configs).split("#!/bin/bash")[1:]
    assert [directives(script)["array"] for script in scripts] == ["0-999", "0-1"]
    asked, _ = execute(scripts[1], tmp_path, SLURM_ARRAY_TASK_ID="1")
    assert asked[-3] == str(configs[1001])


def test_a_job_inherits_nothing_from_the_job_that_submits_it(tmp_path, monkeypatch):
    (tmp_path / "sbatch").write_text('#!/bin/bash\necho ${!SLURM_*} >"$0.seen"\necho 8\n')
    (tmp_path / "sbatch").chmod(0o755)
    names = ("JOB_ID", "ARRAY_TASK_ID", "CPU_BIND", "MEM_PER_NODE", "CONF")
    environment = {"PATH": str(tmp_path)} | {f"SLURM_{name}": "3" for name in names}
    monkeypatch.setattr(os, "environ", environment)
    assert main(["submit", str(MOCK)]) == 0
    assert (tmp_path / "sbatch.seen").read_text() == "SLURM_CONF\n"


def test_two_configs_never_share_a_run(tmp_path, capsys):
    configs = [str(write_small_galaxy(tmp_path / name / "same")) for name in "ab"]
    assert main(["submit", "--dry-run", *configs]) == 2
    assert "would share the run folder" in capsys.readouterr().err
