"""All of MPI: rank 0 runs the fit, and the other ranks evaluate for it on schwimmbad's pool."""

import pickle
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from ..errors import InputError
from ..protocol import Model
from .pools import Pool, Reply, Task, Worker, WorkerError

_worker = Worker()


def _work(message: bytes | Task) -> Reply:
    """schwimmbad pickles this with every task, so it must not carry the model."""
    return _worker(message)


def _sleep_until(ready: Callable[[], bool]) -> None:
    """MPI's own waits spin. Naps of a fortieth of the wait so far free the core at little cost."""
    start = time.perf_counter()
    while not ready():
        time.sleep(min((time.perf_counter() - start) / 40, 0.02))


class _Patient:
    """A communicator whose blocking calls, as far as schwimmbad uses them, sleep."""

    def __init__(self, comm: Any) -> None:
        self._comm = comm

    def __getattr__(self, name: str) -> Any:
        return getattr(self._comm, name)

    def Probe(self, source: int, tag: int) -> None:
        _sleep_until(lambda: self._comm.Iprobe(source, tag))

    def recv(self, source: int, tag: int, status: Any = None) -> Any:
        self.Probe(source, tag)
        return self._comm.recv(source=source, tag=tag, status=status)

    def ssend(self, message: Any, dest: int, tag: int) -> None:
        request = self._comm.isend(message, dest, tag)
        _sleep_until(request.Test)


class RankPool(Pool):
    def __init__(self, comm: _Patient) -> None:
        from schwimmbad import MPIPool

        super().__init__()
        self._pool = MPIPool(comm)

    def __str__(self) -> str:
        return f"{self._pool.size + 1} MPI ranks"

    def load(self, model: Model) -> None:
        """`map` may give one rank two tasks and another none, so each is addressed in turn."""
        super().load(model)
        comm, ranks, task = self._pool.comm, self._pool.workers, (_work, pickle.dumps(model))
        for rank in ranks:
            comm.send(task, rank, 0)
        self._accept([comm.recv(rank, 0) for rank in ranks])

    def close(self) -> None:
        self._pool.close()
        self._pool.workers.clear()  # schwimmbad closes the pool again at exit

    def _hands(self, calls: int) -> int:
        return int(self._pool.size)

    def _run(self, tasks: Sequence[Task]) -> list[Reply]:
        return list(self._pool.map(_work, tasks))


def run_on_ranks(job: Callable[[Pool], None], ranks: int) -> None:
    """Run `job` on rank 0 while the others serve its pool. All return, or all raise, together."""
    global _worker
    comm = _world(ranks)
    if comm.Get_rank() == 0:
        _lead(job, comm)
        return
    from schwimmbad import MPIPool

    _worker = Worker()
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


def _world(ranks: int) -> _Patient:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"{ranks} ranks were started, but mpi4py does not load ({str(error).splitlines()[0]}); "
            "load the site's MPI module and `pip install mpi4py`"
        ) from None
    if MPI.COMM_WORLD.Get_size() != ranks:
        raise InputError(
            f"{ranks} ranks were started, but MPI sees {MPI.COMM_WORLD.Get_size()}: the launcher "
            "does not match the MPI library. Use its own mpiexec, or give srun the right --mpi "
            "(`srun --mpi=list` shows them; the config key is slurm.mpi)"
        )
    return _Patient(MPI.COMM_WORLD)
