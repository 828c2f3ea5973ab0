"""One writer, whether the file system's locks reach other nodes, stay on one, or fail."""

import errno
import multiprocessing
import os
import shutil
import signal
import time
from contextlib import contextmanager, suppress

import numpy as np
import pytest
from test_store import NAMES, assert_whole, extend, step

from dustlane import InputError, open_run
from dustlane.cli import main
from dustlane.store import lease
from dustlane.store.chain import ChainWriter
from dustlane.store.folder import open_for_cut

FORKS = multiprocessing.get_context("fork")


def no_locks(*arguments):
    raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))


LOCKS = {"coherent": os.lockf, "node-local": lambda *arguments: None, "failing": no_locks}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "BEAT_SECONDS", 0.05)
    monkeypatch.setattr(lease, "LEASE_SECONDS", 1.0)
    with ChainWriter.create(tmp_path / "chain.h5", NAMES) as chain:
        extend(chain, 3)
    return tmp_path


@pytest.fixture(params=LOCKS)
def locks(request, monkeypatch):
    monkeypatch.setattr(os, "lockf", LOCKS[request.param])
    return request.param


@contextmanager
def writer(folder, *, elsewhere=True):
    """A process that holds the folder. Told to, it writes a step that does not belong."""
    link, far_end = FORKS.Pipe()

    def live():
        if elsewhere:
            lease._kernel = lambda: "another"
        with suppress(OSError), open_for_cut(folder) as chain:
            time.sleep(lease.BEAT_SECONDS)
            far_end.send("holding")
            if far_end.recv() == "unchecked":  # as if it had slept between its check and its write
                chain._check_sole_writer = lambda: None
            chain.append(step(99))
            chain.commit()
            os._exit(9)

    process = FORKS.Process(target=live)
    process.start()
    try:
        link.recv()
        yield process, link
    finally:
        process.kill()
        process.join()


def freeze(process):
    os.kill(process.pid, signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)


def test_a_writer_on_another_node_is_seen_and_left_alone(folder, locks, capsys):
    with writer(folder) as (process, _):
        time.sleep(1.2 * lease.LEASE_SECONDS)
        assert main(["status", str(folder)]) in (0, 2)  # this folder has only its chain
        assert ": running" in (shown := capsys.readouterr().out)
        assert f"process {process.pid} on" in shown
        assert main(["truncate", str(folder), "--to=1"]) == 2
        assert "another dustlane is writing" in capsys.readouterr().err
    assert open_run(folder).steps == 3


@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_dead_writer_is_succeeded_unattended(folder, locks, elsewhere, monkeypatch):
    with writer(folder, elsewhere=elsewhere):
        pass
    if not elsewhere:  # its death is certain, so there is no lease to wait for
        monkeypatch.setattr(lease, "_beats", pytest.fail)
        assert open_run(folder).state == "stopped"
    with open_for_cut(folder) as chain:
        extend(chain, 2)
    assert assert_whole(folder).steps == 5
    assert [file.name for file in folder.iterdir()] == ["chain.h5"]


@pytest.mark.parametrize(("kind", "elsewhere"), [("coherent", True), ("failing", False)])
def test_a_suspended_writer_keeps_the_folder_if_it_can_be_seen(
    folder, monkeypatch, kind, elsewhere
):
    monkeypatch.setattr(os, "lockf", LOCKS[kind])
    with writer(folder, elsewhere=elsewhere) as (process, _):
        freeze(process)
        os.utime(lease.live_writer(folder).file, (0, 0))
        assert open_run(folder).state == "running"
        with pytest.raises(InputError, match="another dustlane"), open_for_cut(folder):
            pass


@pytest.mark.parametrize("manner", ["checked", "unchecked"])
def test_a_requeued_job_takes_over_and_its_predecessor_can_do_no_harm(folder, monkeypatch, manner):
    """The predecessor's node is lost, with its lock still held, and then comes back."""
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    with writer(folder) as (process, link):
        freeze(process)
        monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
        with open_for_cut(folder) as chain:
            extend(chain, 2)
            chain.commit()
            link.send(manner)
            os.kill(process.pid, signal.SIGCONT)
            process.join()
            extend(chain, 2)
    assert process.exitcode == (9 if manner == "unchecked" else 0)
    assert assert_whole(folder).steps == 7


def test_a_slow_clock_on_the_writers_node_does_not_cost_it_the_folder(folder, monkeypatch):
    utime = os.utime
    monkeypatch.setattr(os, "lockf", no_locks)
    monkeypatch.setattr(os, "utime", lambda file: utime(file, (0, time.time() - 3600)))
    with writer(folder):
        monkeypatch.setattr(lease, "BEAT_SECONDS", 1.0)  # the watch ends at the first beat
        time.sleep(0.2)
        with pytest.raises(InputError, match="another dustlane"), open_for_cut(folder):
            pass


def test_the_copy_of_a_live_run_is_free(folder, tmp_path_factory):
    with open_for_cut(folder):
        copy = shutil.copytree(folder, tmp_path_factory.mktemp("copy") / "run")
        assert (open_run(folder).state, open_run(copy).state) == ("running", "stopped")


def test_writers_that_come_at_once_never_overlap(folder, monkeypatch):
    monkeypatch.setattr(os, "lockf", no_locks)
    start, spans = FORKS.Barrier(5), FORKS.RawArray("d", 2 * 5 * 10)

    def contend(number):
        lease._kernel = lambda: f"node{number}"
        for place in range(20 * number, 20 * number + 20, 2):
            start.wait()
            with suppress(InputError), lease.sole_writer(folder):
                spans[place] = time.monotonic()
                time.sleep(0.005)
                spans[place + 1] = time.monotonic()

    processes = [FORKS.Process(target=contend, args=(number,)) for number in range(5)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    held = np.reshape(spans, (5, 10, 2))
    assert held.any(axis=(0, 2)).all()  # each round had a winner
    assert (np.diff(np.ravel(sorted(held[held.any(axis=2)].tolist()))) > 0).all()
