"""The chain store, against a list in memory and against stock emcee."""

import errno
import itertools
import multiprocessing
import os
import resource
import shutil
import tempfile
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pytest
from emcee.backends import HDFBackend
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.memory import MemoryChain
from dustlane import InputError, open_run
from dustlane.inference.interfaces import Step
from dustlane.store import chain as store
from dustlane.store.chain import ChainWriter
from dustlane.store.tables import Dataset, TableFile

NAMES = ("a", "β", "c")
WALKERS = 6


def step(number):
    rng = np.random.default_rng(number)
    values, position = rng.random((WALKERS, 3)), rng.random((WALKERS, 2))
    return Step(values, *rng.random((2, WALKERS)), position, rng.random(WALKERS) < 0.4)


def extend(chain, count):
    for number in range(chain.steps, chain.steps + count):
        chain.append(step(number))


def expected(field, steps):
    return np.array([getattr(step(number), field) for number in range(steps)])


def assert_whole(folder):
    """Both readers see a prefix of the steps, and emcee's acceptance is not flattered."""
    run, backend = open_run(folder), HDFBackend(folder / "chain.h5", read_only=True)
    assert run.first_damaged_step() is None
    assert backend.iteration <= run.steps
    if backend.iteration:
        np.testing.assert_array_equal(run.read("position"), expected("position", run.steps))
        np.testing.assert_array_equal(backend.get_chain(), expected("values", backend.iteration))
        assert np.all(backend.accepted <= expected("accepted", backend.iteration).sum(axis=0))
    return run


@pytest.fixture
def chain(tmp_path):
    with ChainWriter.create(tmp_path / "chain.h5", NAMES) as writer:
        yield writer


@pytest.fixture(autouse=True)
def little_room(monkeypatch):
    """So that short chains outgrow their files."""
    monkeypatch.setattr(store, "_SPARE_STEPS", 3)
    monkeypatch.setattr(store, "_SPARE_RECORDS", 1)


def test_stock_emcee_reads_the_chain(chain, tmp_path):
    extend(chain, 30)
    chain.record("burn_in", steps=7)
    chain.truncate(20, reseed=False, reason="test")
    extend(chain, 1)
    chain.record("burn_in", steps=9)
    chain.commit()
    backend = HDFBackend(chain.file, read_only=True)
    assert backend.shape == (WALKERS, 3)
    np.testing.assert_array_equal(backend.get_chain(), expected("values", 21))
    np.testing.assert_array_equal(backend.get_log_prob(), expected("log_prob", 21))
    np.testing.assert_array_equal(backend.accepted, expected("accepted", 21).sum(axis=0))
    with h5py.File(chain.file) as file:
        assert file.attrs["format_version"] == 2
        assert tuple(file["mcmc"].attrs["parameters"]) == NAMES
        assert file["mcmc"].attrs["burn_in"] == 9
    for thin in (1, 5):
        theirs = backend.get_chain(discard=9, thin=thin, flat=True)
        np.testing.assert_array_equal(open_run(tmp_path).samples(thin)["β"], theirs[:, 1])
    removed = HDFBackend(tmp_path / chain.cuts[0]["file"], read_only=True)
    np.testing.assert_array_equal(removed.get_chain(), expected("values", 30)[20:])


ACTIONS = ("append", "append", "x", "y", "commit", "reopen", "cut", "settle", "read")


@given(st.lists(st.tuples(st.sampled_from(ACTIONS), st.integers(0, 9)), min_size=10, max_size=30))
def test_the_store_behaves_as_a_list(actions):
    with tempfile.TemporaryDirectory() as folder:
        chain, model = ChainWriter.create(Path(folder) / "chain.h5", NAMES), MemoryChain()
        for action, size in [*actions, ("reopen", 0), ("read", 0)]:
            for each in (chain, model):
                if action == "append":
                    extend(each, size)
                elif action in ("x", "y"):
                    each.record(action, data=np.arange(size**4))
                elif action == "cut":
                    each.truncate(min(size, each.steps), reseed=False, reason="")
            if action in ("commit", "settle"):
                getattr(chain, action)()
            elif action == "reopen":
                chain.commit()
                chain = ChainWriter(chain.file)
            elif action == "read" and size < model.steps:
                for field in Step._fields:
                    np.testing.assert_array_equal(chain.read(field, size), model.read(field, size))
            assert chain.steps == model.steps
            for name in "xy":
                np.testing.assert_equal(chain.history(name), model.history(name))


def busy_life(file):
    with ChainWriter(file) as chain:
        for count in (0, 2, 1, 5):
            extend(chain, count)
            chain.record("mark", steps=chain.steps)
            chain.commit()
        chain.truncate(3, reseed=False, reason="")


def fail_at_write(number, failure, patch):
    """The numbered write, sync or rename is the last; half of a table's bytes get through."""
    calls = itertools.count()

    def wrap(call):
        def failing(*arguments, **keywords):
            if next(calls) < number:
                return call(*arguments, **keywords)
            if call.__name__ == "pwrite" and len(data := arguments[1]) > 64:
                call(arguments[0], data[: len(data) // 2], arguments[2])
            return failure()

        return failing

    for owner, name in ((os, "pwrite"), (os, "fsync"), (os, "replace"), (TableFile, "modify")):
        patch.setattr(owner, name, wrap(getattr(owner, name)))


def disk_full():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize("failure", ["kill", "full disk"])
def test_a_failure_at_any_write_leaves_a_prefix_that_resumes(tmp_path, monkeypatch, failure):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # a kill loses no cached page
    ChainWriter.create(tmp_path / "empty.h5", NAMES)

    def doomed(number, file):
        fail_at_write(
            number, disk_full if failure == "full disk" else lambda: os._exit(9), monkeypatch
        )
        try:
            busy_life(file)
        except OSError:
            os._exit(9)

    for number in itertools.count():
        folder = tmp_path / str(number)
        folder.mkdir()
        file = shutil.copy(tmp_path / "empty.h5", folder / "chain.h5")
        child = multiprocessing.get_context("fork").Process(target=doomed, args=(number, file))
        child.start()
        child.join()
        run = assert_whole(folder)
        marks = [at for at, _ in run.history("mark")]
        assert marks[: len(due := [at for at in (0, 2, 3, 8) if at < run.steps])] == due
        with ChainWriter(file) as chain:
            extend(chain, 10 - chain.steps)
        assert assert_whole(folder).steps == 10
        if child.exitcode == 0:
            break
        assert child.exitcode == 9
    assert number > 50


def test_a_file_size_limit_is_a_plain_error_and_loses_no_committed_step(chain, tmp_path):
    extend(chain, 5)
    chain.commit()

    def outgrow():
        resource.setrlimit(resource.RLIMIT_FSIZE, (chain.file.stat().st_size + 1000,) * 2)
        extend(chain, 100)
        with pytest.raises(OSError, match="too large"):
            chain.commit()

    child = multiprocessing.get_context("fork").Process(target=outgrow)
    child.start()
    child.join()
    assert child.exitcode == 0
    assert assert_whole(tmp_path).steps == 5
    assert [file.name for file in tmp_path.iterdir()] == ["chain.h5"]


def test_a_reader_keeps_its_snapshot_while_the_file_is_replaced(chain, tmp_path):
    extend(chain, 5)
    chain.commit()
    run = open_run(tmp_path)
    with h5py.File(chain.file):  # as stock emcee holds it, with HDF5's own lock
        extend(chain, 50)
        chain.truncate(2, reseed=True, reason="")
    np.testing.assert_array_equal(run.read("values"), expected("values", 5))


def test_spare_rows_cost_neither_memory_nor_disk(tmp_path):
    tables = dict.fromkeys("abc", Dataset(np.dtype(float), 10_000, (113, 15)))
    tracemalloc.start()
    TableFile.create(tmp_path / "large.h5", tables, {})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    on_disk = (tmp_path / "large.h5").stat()
    assert on_disk.st_size > 400e6
    assert max(peak, 512 * on_disk.st_blocks) < 1e6


def test_a_writer_that_the_lock_missed_stops_without_writing(chain, tmp_path):
    extend(chain, 1)
    chain.commit()
    late = ChainWriter(chain.file)
    extend(chain, 1)
    chain.commit()
    late.append(step(99))
    with pytest.raises(OSError, match="another process"):
        late.commit()
    assert assert_whole(tmp_path).steps == 2


@given(st.lists(st.tuples(st.integers(0, 6), st.floats(0, 1)), min_size=1, max_size=4))
def test_undoing_cuts_brings_back_each_earlier_chain(stretches):
    def contents(chain):
        fields = [chain.read(field).tolist() for field in Step._fields]
        return fields, chain.history("mark"), list(chain.cuts)

    with tempfile.TemporaryDirectory() as folder:
        chain, before = ChainWriter.create(Path(folder) / "chain.h5", NAMES), []
        for number, (steps, share) in enumerate([*stretches, (2, None)]):
            chain.record("mark", stretch=number)
            for _ in range(steps):
                chain.append(step(100 * number + chain.steps))
                chain.record("mark", stretch=number)
            if share is not None:
                before.append(contents(chain))
                chain.truncate(round(share * chain.steps), reseed=True, reason="")
        latest = chain.read("values", -2)
        displaced = HDFBackend(Path(folder, chain.undo_cut()), read_only=True)
        np.testing.assert_array_equal(displaced.get_chain(), latest)
        while before:
            np.testing.assert_equal(contents(open_run(folder)), before.pop())
            if before:
                chain.undo_cut()


def test_a_cut_costs_the_disk_only_its_tail(chain, tmp_path):
    extend(chain, 3000)
    chain.truncate(2990, reseed=False, reason="")
    tail = tmp_path / chain.cuts[0]["file"]
    assert tail.stat().st_size < 0.1 * chain.file.stat().st_size
    shutil.copy(tail, tmp_path / "cuts" / "chain.h5")
    with pytest.raises(InputError, match="only the tail"):
        open_run(tmp_path / "cuts")


def test_seeds_follow_the_step_through_cuts(chain):
    extend(chain, 9)
    chain.truncate(6, reseed=True, reason="")
    assert chain.reseeds == 1
    chain.truncate(4, reseed=False, reason="")
    assert chain.reseeds == 0
    extend(chain, 2)
    assert chain.reseeds == 1
    chain.truncate(2, reseed=True, reason="")
    extend(chain, 9)
    assert chain.reseeds == 2


def test_a_half_copied_or_foreign_file_is_refused(chain, tmp_path):
    extend(chain, 9)
    chain.commit()
    copy = tmp_path / "copy"
    copy.mkdir()
    (copy / "chain.h5").write_bytes(chain.file.read_bytes()[:-100])
    with pytest.raises(InputError, match="not a whole HDF5 file"):
        open_run(copy)
    (copy / "chain.h5").unlink()
    HDFBackend(copy / "chain.h5").reset(4, 2)
    with pytest.raises(InputError, match="not written by dustlane"):
        open_run(copy)
