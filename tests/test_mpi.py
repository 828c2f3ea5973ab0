"""Fits under a real MPI: the mpich wheel's, or the one that MPIEXEC and MPI4PY_LIBMPI name."""

import os
import shlex
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import slurm_cluster
import toys
from slurm_cluster import PATH, wait_for

import dustlane
from benchmarks.kills import write_small_galaxy
from dustlane.inference.interfaces import Step
from dustlane.parallel import local, resources

MPIEXEC = os.environ.get("MPIEXEC") or shutil.which("mpiexec", path=PATH)
if not MPIEXEC:
    pytest.skip("needs mpiexec; the mpich wheel has one", allow_module_level=True)
HYDRA = "HYDRA" in subprocess.run([MPIEXEC, "--version"], capture_output=True, text=True).stdout
LAUNCHER = [MPIEXEC] if HYDRA else [MPIEXEC, "--allow-run-as-root", "--oversubscribe"]
SHORT = ["sampler.max_steps=25", "sampler.walkers=10"]

# Runs in new namespaces, as the near host. The far host has its own network, name and shared
# memory. `agent` stands in for ssh, and `traffic` gets the bytes that the far host received.
TWO_HOSTS = """\
set -e
hostname near
unshare --net --uts --ipc --mount sh -c \
    'hostname far; mount -t tmpfs none /dev/shm; touch ready; exec sleep 600' &
until [ -e ready ]; do sleep 0.05; done
far="nsenter --target $! --net --uts --ipc --mount --wd=$PWD"
ip link add cable type veth peer name cable netns $!
for host in "1" "2 $far"; do
    read -r number enter <<<"$host"
    $enter ip address add 192.0.2.$number/24 dev cable
    $enter mount -t sysfs none /sys # where MPI looks for network devices
    $enter ip link set lo up
    $enter ip link set cable up
done
for enter in "" "$far"; do
    until $enter ip link show cable | grep -q 'state UP'; do sleep 0.05; done
done
printf '#!/bin/sh\\nshift\\nexec %s sh -c "$*"\\n' "$far" >agent
chmod +x agent
"$@" || status=$?
$far cat /proc/net/dev | awk '/cable:/ {print $2}' >traffic
exit "$status"
"""


def fit_words(model, config, run, overrides=SHORT):
    settings = [f"--set={override}" for override in overrides]
    return [sys.executable, toys.__file__, model, "fit", config, "-o", run, *settings]


def launch(ranks, *words):
    return [*LAUNCHER, "-n", str(ranks), *words]


def finish(words, **options):
    return subprocess.run(words, capture_output=True, text=True, timeout=300, **options)


def assert_same_chain(run, serial):
    assert run.likelihood_calls == serial.likelihood_calls
    for field in Step._fields:
        np.testing.assert_array_equal(run.read(field), serial.read(field))


@pytest.mark.parametrize(("model", "ranks", "walkers"), [("real", 3, 12), ("Photons", 8, 8)])
def test_a_seed_gives_one_chain_on_any_pool(tmp_path, monkeypatch, model, ranks, walkers):
    """Eight ranks are more than the four proposals, so they share photons."""
    monkeypatch.setattr(local, "_START_SECONDS", 0.0)
    monkeypatch.setattr(local, "_LEAST_SHARE_SECONDS", 1e-9)
    config, overrides = write_small_galaxy(tmp_path), [*SHORT, f"sampler.walkers={walkers}"]
    with toys.fitting(model):
        serial = dustlane.fit(config, tmp_path / "serial", overrides=overrides, workers=1)
        workers = dustlane.fit(config, tmp_path / "local", overrides=overrides, workers=3)
    done = finish(launch(ranks, *fit_words(model, config, tmp_path / "mpi", overrides)))
    assert done.returncode == 3, done.stderr
    assert done.stdout.count("Report:") == 1
    assert_same_chain(workers, serial)
    assert_same_chain(dustlane.open_run(tmp_path / "mpi"), serial)


def test_two_hosts_give_the_chain_of_one_process(tmp_path):
    if reason := slurm_cluster.obstacle():
        (pytest.fail if os.environ.get("DUSTLANE_NEEDS_SLURM") else pytest.skip)(reason)
    config, agent = write_small_galaxy(tmp_path), tmp_path / "agent"
    with toys.fitting("real"):
        serial = dustlane.fit(config, tmp_path / "serial", overrides=SHORT, workers=1)
    hosts = "192.0.2.1:1,192.0.2.2:2"
    if HYDRA:
        remote = ["-launcher", "rsh", "-launcher-exec", agent, "-iface", "cable", "-hosts", hosts]
    else:
        remote = ["--mca", "plm_rsh_agent", agent, "--bind-to", "none", "--host", hosts]
    isolate = ["unshare", "--net", "--uts", "--pid", "--kill-child", "--mount-proc"]
    words = [*isolate, "bash", "-c", TWO_HOSTS, "-", *launch(3, *remote)]
    words += fit_words("real", config, tmp_path / "mpi")
    done = finish(words, cwd=tmp_path, env=os.environ | {"PATH": PATH})
    assert done.returncode == 3, done.stderr
    assert_same_chain(dustlane.open_run(tmp_path / "mpi"), serial)
    points = serial.likelihood_calls * len(serial.names) * 8
    assert int((tmp_path / "traffic").read_text()) > points


def test_a_launcher_that_gives_no_size_starts_one_fit(tmp_path):
    """Hydra with -pmi-port; or only PMIx's variables, as under prterun."""
    bare = ["env", "-u", "OMPI_COMM_WORLD_SIZE", "-u", "OMPI_COMM_WORLD_RANK"]
    words = fit_words("Ball", write_small_galaxy(tmp_path), tmp_path / "run")
    done = finish(launch(2, *(["-pmi-port"] if HYDRA else bare), *words))
    assert done.returncode == 3, done.stderr
    assert "starting, on 2 MPI ranks" in done.stderr
    assert done.stdout.count("Report:") == 1


def test_a_rank_that_mpi_does_not_know_is_refused(tmp_path):
    words = [sys.executable, "-m", "dustlane", "fit", "none.yaml", "-o", tmp_path]
    done = finish(launch(1, "env", "-u", "OMPI_COMM_WORLD_SIZE", "PMI_ID=1", *words))
    assert done.returncode == 2
    assert "MPI sees 1" in done.stderr


def test_a_shell_that_srun_left_behind_is_no_launch(monkeypatch):
    for name, value in {"PTY_PORT": 1, "STEP_NUM_TASKS": 4, "PROCID": 0}.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert resources.launched_ranks() == 1


def test_ranks_with_different_fits_are_refused(tmp_path):
    fit = [sys.executable, "-m", "dustlane", "fit"]
    a, b = ([*fit, write_small_galaxy(tmp_path / n), "-o", tmp_path / "runs" / n] for n in "ab")
    done = finish(launch(1, *a, ":", "-n", "1", *b))
    assert done.returncode == 2
    assert done.stderr.count(f"rank 1 {shlex.join(map(str, b[-3:]))}") == 1
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize("model", ["Raises", "Exits", "Dies", "PhotonsFail"])
def test_a_ranks_failure_fails_the_job(tmp_path, model):
    done = finish(launch(4, *fit_words(model, write_small_galaxy(tmp_path), tmp_path / "run")))
    assert done.returncode not in (0, 2, 3, 75)
    assert model == "Dies" or "Traceback" in done.stderr


def test_bad_input_is_reported_once(tmp_path):
    done = finish(launch(3, *fit_words("real", tmp_path / "none.yaml", tmp_path / "run")))
    assert done.returncode == 2
    assert done.stderr.count("dustlane:") == 1
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(("name", "open_mpi_status"), [("SIGTERM", 1), ("SIGUSR1", 75)])
def test_a_signal_to_mpiexec_saves_the_chain(tmp_path, name, open_mpi_status):
    run, config = tmp_path / "run", write_small_galaxy(tmp_path)
    words = launch(2, *fit_words("Ball", config, run, ["sampler.ess=1000000000"]))
    with subprocess.Popen(words) as job:
        try:
            wait_for(lambda: (run / "chain.h5").exists() and dustlane.open_run(run).steps)
        finally:
            job.send_signal(signal.Signals[name])
    assert job.returncode == (75 if HYDRA else open_mpi_status)
    assert (run / "log.txt").read_text().endswith(f"stopped by {name}\n")
