"""Jobs on a real Slurm. One test function, so that one cluster serves all under pytest-xdist."""

import os
import re
import tempfile
from pathlib import Path

import numpy as np
import pytest
import slurm_cluster
from slurm_cluster import wait_for

import dustlane
from benchmarks.kills import write_small_galaxy

SCRIPTS = Path(__file__).parents[1] / "slurm"
ENDLESS = "--set=sampler.ess=1000000000"
RANKS = ("--set=slurm.ranks=3", "--set=slurm.mpi=pmi2")


@pytest.fixture
def slurm():
    if reason := slurm_cluster.obstacle():
        (pytest.fail if os.environ.get("DUSTLANE_NEEDS_SLURM") else pytest.skip)(reason)
    with tempfile.TemporaryDirectory() as folder, slurm_cluster.started(Path(folder)) as cluster:
        yield cluster


def submit(slurm, folder, *words):
    done = slurm.run("dustlane", "submit", *words, cwd=folder)
    return re.search(r"Submitted job (\d+)", done.stdout)[1]


def wait_until_sampling(run):
    wait_for(lambda: (run / "chain.h5").exists() and dustlane.open_run(run).steps)


def set_ess(config, ess):
    config.write_text(re.sub(r"ess: \d+", f"ess: {ess}", config.read_text()))


def signalled_ranks_requeue_and_converge(slurm, folder):
    config, run = write_small_galaxy(folder / "ranks"), folder / "runs" / "ranks"
    set_ess(config, 10**9)
    job = submit(slurm, folder, config, *RANKS)
    wait_until_sampling(run)
    set_ess(config, 2000)  # the restarted job reads this
    slurm.run("scancel", "--batch", "--signal=USR1", job)
    ended = slurm.ended(job)
    assert (ended["JobState"], ended["Restarts"]) == ("COMPLETED", "1")
    assert re.search(r"resuming at step \d+, on 3 MPI ranks", (run / "log.txt").read_text())
    assert dustlane.open_run(run).summary["converged"]


def one_bad_config_does_not_stop_an_array(slurm, folder):
    names = ("good", "bad", "<b>$(touch x)_1& 'a")
    configs = [write_small_galaxy(folder / name) for name in names]
    configs[1].write_text("model: rotation\nsampelr: {}\n")
    set_ess(configs[2], 10**9)
    job = submit(slurm, folder, *configs, "--set=slurm.cores=1")
    assert slurm.ended(f"{job}_0")["JobState"] == "COMPLETED"
    assert slurm.ended(f"{job}_1")["ExitCode"] == "2:0"
    assert dustlane.open_run(folder / "runs" / "good").summary["converged"]

    # The last task has the array's own id. It alone is requeued, and a cancel is final.
    run = folder / "runs" / names[2]
    wait_until_sampling(run)
    slurm.run("scancel", "--signal=USR1", f"{job}_2")
    wait_for(lambda: "resuming" in (run / "log.txt").read_text())
    assert [slurm.job(f"{job}_{task}")["Restarts"] for task in range(3)] == ["0", "0", "1"]
    slurm.run("scancel", job)
    assert slurm.ended(f"{job}_2")["JobState"] == "CANCELLED"
    assert (run / "log.txt").read_text().endswith("stopped by SIGTERM\n")
    assert not (folder / "x").exists()

    good, cancelled = (dustlane.open_run(folder / "runs" / name) for name in names[::2])
    shared = min(good.steps, cancelled.steps)
    np.testing.assert_array_equal(
        good.read("values", 0, shared), cancelled.read("values", 0, shared)
    )


def a_preemption_uses_no_requeue_and_the_config_beats_exported_variables(slurm, folder):
    config, run = write_small_galaxy(folder / "preempted"), folder / "runs" / "preempted"
    exported = ("PARTITION=urgent", "ACCOUNT=old", "TIMELIMIT=1", "ARRAY_INX=0-3", "NO_REQUEUE=1")
    section = "slurm={partition: debug, account: astro, time: 90, cores: 1, requeues: 0}"
    command = ("dustlane", "submit", config, ENDLESS, "--set", section)
    done = slurm.run("env", *(f"SBATCH_{each}" for each in exported), *command, cwd=folder)
    job = re.search(r"Submitted job (\d+)", done.stdout)[1]
    wanted = {"Partition": "debug", "Account": "astro", "TimeLimit": "01:30:00", "Requeue": "1"}
    assert slurm.job(job).items() >= wanted.items()
    assert "ArrayJobId" not in slurm.job(job)

    wait_until_sampling(run)
    slurm.run("sbatch", "--partition=urgent", "--ntasks=64", "--wrap=true", cwd=folder)
    wait_for(lambda: "resuming" in (run / "log.txt").read_text())
    slurm.run("scancel", "--signal=USR1", job)
    ended = slurm.ended(job)
    assert (ended["ExitCode"], ended["Restarts"]) == ("75:0", "1")


def a_command_typed_into_srun_is_no_rank(slurm, folder):
    """But the tasks of an srun typed there are."""
    ask = "python -c 'from dustlane.parallel.resources import *; print(launched_ranks())'"
    lines = (
        f"nohup {ask} </dev/null >typed 2>&1",
        f"SLURM_OVERLAP=1 mpiexec -n 2 {ask} >under_mpiexec",
        f"srun --overlap -n 3 {ask} >under_srun",
    )
    (folder / "session.sh").write_text("[[ $SLURM_PROCID == 0 ]] || exit 0\n" + "\n".join(lines))
    shell = "srun --pty --mpi=pmi2 -n 3 bash session.sh"
    slurm.run("script", "--quiet", "--return", "--command", shell, os.devnull, cwd=folder)
    seen = [
        (folder / name).read_text().split() for name in ("typed", "under_mpiexec", "under_srun")
    ]
    assert seen == [["1"], ["2"] * 2, ["3"] * 3]


def the_papers_script_works_with_plain_sbatch(slurm, folder):
    """Without --mpi=pmi2 each rank is a world of its own, which must be refused."""
    config, run = write_small_galaxy(folder / "plain"), folder / "runs" / "plain"
    sbatch = ("sbatch", "--parsable", "--ntasks=2", SCRIPTS / "paper.sbatch", config, run)
    job = slurm.run(*sbatch, cwd=folder).stdout.strip()
    assert slurm.ended(job)["JobState"] == "FAILED"
    assert "2 ranks were started, but MPI sees 1" in (folder / f"slurm-{job}.out").read_text()
    job = slurm.run("env", "SLURM_MPI_TYPE=pmi2", *sbatch, cwd=folder).stdout.strip()
    assert slurm.ended(job)["JobState"] == "COMPLETED"
    assert dustlane.open_run(run).summary["converged"]


def test_jobs_on_a_real_slurm(slurm, tmp_path):
    signalled_ranks_requeue_and_converge(slurm, tmp_path)
    one_bad_config_does_not_stop_an_array(slurm, tmp_path)
    a_preemption_uses_no_requeue_and_the_config_beats_exported_variables(slurm, tmp_path)
    a_command_typed_into_srun_is_no_rank(slurm, tmp_path)
    the_papers_script_works_with_plain_sbatch(slurm, tmp_path)
