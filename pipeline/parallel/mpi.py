"""All of MPI: rank 0 runs the fit, and the other ranks evaluate for it on schwimmbad's pool."""

import os
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import cloudpickle

from ..arrays import Floats
from ..errors import Exit, InputError
from ..model import Evaluation, Model
from .pools import Pool, Reply, Task, Whole, Worker, WorkerError, divide
from .resources import mpi_world

_worker = Worker()
_TALLY_TAG = 2
_LONGEST_NAP = 0.02
_ALERT_SECONDS = 0.003  # a worker's next task usually comes within this, so it stays awake


def _work(message: bytes | Task) -> Reply:
    """schwimmbad pickles this with every task, so it must not carry the model."""
    return _worker(message)


def _sleep_until(ready: Callable[[], bool], alert_seconds: float = 0.0) -> None:
    """MPI's own waits spin. Naps of a twentieth of the wait so far free the core at little cost."""
    start = time.perf_counter()
    while not ready():
        if (waited := time.perf_counter() - start) < alert_seconds:
            os.sched_yield()
        else:
            time.sleep(min(waited / 20, _LONGEST_NAP))


class _Patient:
    """A communicator whose blocking calls, as far as schwimmbad uses them, sleep."""

    def __init__(self, comm: Any) -> None:
        self._comm = comm
        self.first_nap = 0.0  # of the next wait: each look for a reply interrupts a worker

    def __getattr__(self, name: str) -> Any:
        return getattr(self._comm, name)

    def Probe(self, source: int, tag: int) -> None:
        if self.first_nap:
            time.sleep(self.first_nap)
            self.first_nap = 0.0
        alert_seconds = _ALERT_SECONDS if self._comm.Get_rank() else 0.0
        _sleep_until(lambda: self._comm.Iprobe(source, tag), alert_seconds)

    def recv(self, source: int, tag: int, status: Any = None) -> Any:
        self.Probe(source, tag)
        return self._comm.recv(source=source, tag=tag, status=status)

    def ssend(self, message: Any, dest: int, tag: int) -> None:
        request = self._comm.isend(message, dest, tag)
        _sleep_until(request.Test)


class _Piece(NamedTuple):
    point: Floats
    seed: int
    parts: range
    team: list[int]  # the ranks that share this point; the first one finishes it


class _Teamwork(NamedTuple):
    """A task: tally parts of a few points, and add up within each team.

    Were the tallies sent to rank 0, it would keep 255 others waiting while it added them.
    """

    pieces: list[_Piece]

    def __call__(self, model: Model) -> list[Evaluation]:
        from mpi4py import MPI

        try:
            return self._carry_out(model, _Patient(MPI.COMM_WORLD))
        except BaseException:  # the team would wait for ever
            traceback.print_exc()
            MPI.COMM_WORLD.Abort(Exit.FAILED)

    def _carry_out(self, model: Model, comm: _Patient) -> list[Evaluation]:
        finished, sending = [], []
        for point, seed, parts, (leader, *helpers) in self.pieces:
            tally = model.tally(point, seed, parts)
            if comm.Get_rank() == leader:
                tally = sum((comm.recv(helper, _TALLY_TAG) for helper in helpers), tally)
                finished.append(model.finish(point, tally))
            else:
                sending.append(comm.isend(tally, leader, _TALLY_TAG))
        for request in sending:
            _sleep_until(request.Test)
        return finished


class RankPool(Pool):
    def __init__(self, comm: _Patient) -> None:
        from schwimmbad import MPIPool

        super().__init__()
        self._pool = MPIPool(comm)

    def __str__(self) -> str:
        return f"{self._pool.size + 1} MPI ranks"

    def load(self, model: Model) -> None:
        super().load(model)
        self._one_each([cloudpickle.dumps(model)] * self._pool.size)

    def close(self) -> None:
        self._pool.close()
        self._pool.workers.clear()  # schwimmbad closes the pool again at exit

    def _worker_count(self, calls: int) -> int:
        return int(self._pool.size)

    def _run(self, tasks: Sequence[Task]) -> list[Reply]:
        calls = min(len(task.points) if isinstance(task, Whole) else 0 for task in tasks)
        self._pool.comm.first_nap = min(0.9 * calls * (self._seconds_a_call or 0.0), _LONGEST_NAP)
        return list(self._pool.map(_work, tasks))

    def _share(self, batch: Whole, workers: int) -> list[Evaluation]:
        points, seeds = batch
        plan = divide(len(points), self._parts, workers)
        teams: list[list[int]] = [[] for _ in points]
        for rank, own in enumerate(plan, 1):
            for i, _ in own:
                teams[i].append(rank)
        tasks = [
            _Teamwork([_Piece(points[i], int(seeds[i]), parts, teams[i]) for i, parts in own])
            for own in plan
        ]
        return [result for reply in self._one_each(tasks) for result in reply.result]

    def _one_each(self, messages: Sequence[bytes | Task]) -> list[Reply]:
        """Message n goes to rank n + 1, whereas `map` gives a task to whichever rank is free.

        This is the private form of schwimmbad's tasks, hence the upper limit on its version.
        """
        comm, ranks = self._pool.comm, range(1, len(messages) + 1)
        for rank, message in zip(ranks, messages, strict=True):
            comm.send((_work, message), rank, 0)
        return self._accept([comm.recv(rank, 0) for rank in ranks])


def run_on_ranks(job: Callable[[Pool], None], ranks: int, request: str = "") -> None:
    """Run `job` on rank 0 while the others serve its pool. All return, or all raise, together.

    `request` says what this rank was asked to do, which must be the same on all.
    """
    global _worker
    comm = _Patient(mpi_world(ranks))
    _check_one_request(comm, request)
    if comm.Get_rank() == 0:
        _lead(job, comm)
        return
    from schwimmbad import MPIPool

    _worker = Worker(time.process_time())
    with suppress(SystemExit):  # how schwimmbad's workers leave the pool
        MPIPool(comm)
    if error := comm.recv(0, 1):
        raise error


def _lead(job: Callable[[Pool], None], comm: _Patient) -> None:
    pool = RankPool(comm)
    outcome: BaseException | None = None
    try:
        job(pool)
    except BaseException as error:
        plain = isinstance(error, InputError | KeyboardInterrupt)
        outcome = error if plain else WorkerError("the fit failed; see rank 0")
        raise
    finally:
        pool.close()
        for rank in range(1, comm.Get_size()):
            comm.send(outcome, rank, 1)


def _check_one_request(comm: _Patient, request: str) -> None:
    _sleep_until(comm.Ibarrier().Test)
    first, *others = comm.allgather(request)
    for rank, other in enumerate(others, 1):
        if other != first:
            raise InputError(
                f"the ranks of one launch share one fit, but rank 0 was given {first} and rank "
                f"{rank} {other}. Nothing was fitted. Start each fit with its own mpiexec or "
                "`srun -n 1`, or give all the configs to `dustlane submit`"
            )
