"""What this process has been given: cores, threads and fellow ranks."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


class _Launch(NamedTuple):
    rank: int
    size: int | None  # some launchers tell only MPI


def _first(*names: str) -> int | None:
    return next((int(os.environ[name]) for name in names if os.environ.get(name)), None)


def _launch() -> _Launch:
    """An mpiexec comes before srun, within whose step it may run."""
    if size := _first("OMPI_COMM_WORLD_SIZE"):
        return _Launch(_first("OMPI_COMM_WORLD_RANK") or 0, size)
    if (rank := _first("PMI_ID")) is not None:  # Hydra with -pmi-port
        return _Launch(rank, None)
    from_slurm = os.environ.get("PMIX_NAMESPACE", "").startswith("slurm")
    if (rank := _first("PMIX_RANK")) is not None and not from_slurm:  # prterun
        return _Launch(rank, None)
    if _typed_into_srun() and "MPI_LOCALNRANKS" not in os.environ:  # which Hydra sets
        return _Launch(0, 1)
    if (rank := _first("PMI_RANK")) is not None:
        return _Launch(rank, _first("PMI_SIZE", "SLURM_STEP_NUM_TASKS"))
    # SLURM_NTASKS would not do: it is also set in the batch script itself.
    size = _first("SLURM_STEP_NUM_TASKS")
    return _Launch(_first("SLURM_PROCID") or 0, size) if size else _Launch(0, 1)


def _typed_into_srun() -> bool:
    """Whether the step's task is the shell of `srun --pty bash`, and only it ran this command.

    The tasks of an srun that is typed there inherit SLURM_PTY_PORT, but have no terminal.
    """
    task = _first("SLURM_TASK_PID")
    if "SLURM_PTY_PORT" not in os.environ or task == os.getpid() or _first("SLURM_PROCID"):
        return False
    try:
        return Path(f"/proc/{task}/fd/0").readlink().is_relative_to("/dev/pts")
    except OSError:  # the shell has gone, and left this command behind
        return True


def launched_ranks() -> int:
    """How many copies of this command a launcher has started."""
    rank, size = _launch()
    return size or int(mpi_world(None, rank).Get_size())


def is_first_rank() -> bool:
    return launched_ranks() == 1 or _launch().rank == 0


def mpi_world(size: int | None, rank: int = 0) -> Any:
    """MPI's world, if it agrees with the launcher on the size, or else has room for the rank."""
    started = f"{size or 'MPI'} ranks were started"
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"{started}, but mpi4py does not load ({str(error).splitlines()[0]}); "
            "load the site's MPI module and `pip install mpi4py`"
        ) from None
    seen = MPI.COMM_WORLD.Get_size()
    if seen != (size or seen) or seen <= rank:
        raise InputError(
            f"{started}, but MPI sees {seen}: the launcher "
            "does not match the MPI library. Use its own mpiexec, or give srun the right --mpi "
            "(`srun --mpi=list` shows them; the config key is slurm.mpi)"
        )
    return MPI.COMM_WORLD


def allowed_cores() -> int:
    """The least of the CPU affinity, a container's quota and Slurm's allocation."""
    from joblib import cpu_count

    cores = int(cpu_count())
    return min(cores, _first("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE") or cores)


@contextmanager
def one_thread() -> Iterator[None]:
    """One BLAS and OpenMP thread, in libraries loaded already and in those loaded in the block.

    More would fight the workers for cores, and would change the last bits of a sum.
    """
    from threadpoolctl import threadpool_limits

    previous = {name: os.environ[name] for name in ONE_THREAD if name in os.environ}
    os.environ.update(ONE_THREAD)
    try:
        with threadpool_limits(1):
            yield
    finally:
        for name in ONE_THREAD:
            del os.environ[name]
        os.environ.update(previous)
