"""Serial, local and MPI pools give one chain, and fail loudly."""

import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st

from dustlane.parallel import local, resources
from dustlane.parallel.pools import Pool, WorkerError, divide


def batch(count):
    rng = np.random.default_rng(count)
    return rng.normal(size=(count, 3)), rng.integers(2**63, size=count, dtype=np.uint64)


@pytest.fixture
def eager(monkeypatch):
    """Local workers start at once and are waited for, however little there is to do."""
    monkeypatch.setattr(local, "_START_SECONDS", 0.0)
    monkeypatch.setattr(local, "_LEAST_SHARE_SECONDS", 1e-9)


class ManyHands(Pool):
    def __init__(self, hands):
        super().__init__()
        self._worker_count = lambda calls: hands


@given(st.integers(1, 40), st.integers(1, 60))
def test_results_do_not_depend_on_the_number_of_hands(count, hands):
    pool, model = ManyHands(hands), toys.Photons()
    pool.load(model)
    np.testing.assert_equal(pool.evaluate(*batch(count)), model.evaluate(*batch(count)))
    assert pool.calls == count


@given(st.integers(1, 60), st.integers(1, 310), st.integers(1, 300))
def test_every_part_is_done_once_and_shares_are_even(points, parts, hands):
    shares = [[(i, p) for i, run in own for p in run] for own in divide(points, parts, hands)]
    assert [item for share in shares for item in share] == list(np.ndindex(points, parts))
    assert len(shares) == min(hands, points * parts)
    assert np.ptp([len(share) for share in shares]) <= 1


def test_the_parent_and_its_workers_all_compute_on_one_thread(eager):
    with resources.one_thread(), closing(local.LocalPool(3)) as pool:
        for label in (1.0, 2.0):
            pool.load(toys.Telltale(label))
            process, threads, labels = pool.evaluate(*batch(10)).values.T
            assert len(set(process)) == 3
            assert os.getpid() in process
            assert set(threads) == {1}
            assert set(labels) == {label}
        assert pool.worker_cpu_seconds > 0.05


def test_a_cheap_likelihood_starts_no_worker():
    with closing(local.LocalPool(8)) as pool:
        pool.load(toys.Ball())
        for _ in range(100):
            pool.evaluate(*batch(56))
        assert pool.worker_cpu_seconds == 0


@pytest.mark.parametrize(
    ("model", "message"),
    [(toys.Raises, "a toy's own fault"), (toys.Exits, "SystemExit"), (toys.Dies, "status -9")],
)
def test_a_local_workers_failure_is_raised(eager, model, message):
    with closing(local.LocalPool(2)) as pool:
        pool.load(model())
        with pytest.raises(WorkerError, match=message):
            pool.evaluate(*batch(10))


def test_an_unguarded_script_runs_once_and_a_kill_leaves_no_orphan(tmp_path):
    (tmp_path / "script.py").write_text(
        "import numpy as np, toys\n"
        "from dustlane.parallel.local import LocalPool\n"
        "pool = LocalPool(2)\n"
        "pool.load(toys.Telltale())\n"
        "for _ in range(2):\n"
        "    found = pool.evaluate(np.zeros((60, 3)), np.zeros(60, 'u8'))\n"
        "print(*{int(pid) for pid in found.values[:, 0]}, flush=True)\n"
        "pool.load(toys.Telltale())\n"
        "pool.evaluate(np.zeros((10**5, 3)), np.zeros(10**5, 'u8'))\n"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(toys.__file__).parent)}
    words = [sys.executable, tmp_path / "script.py"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, env=environment) as script:
        processes = script.stdout.readline().split()
        script.kill()
        assert script.stdout.read() == b""  # returns once the worker, too, has closed the pipe
    assert len(processes) == 2


def test_slurms_allocation_limits_the_cores(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert resources.allowed_cores() == 1
    monkeypatch.setenv("SLURM_NTASKS", "8")  # as in a batch script, which is not a rank
    assert resources.launched_ranks() == 1
