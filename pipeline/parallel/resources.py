"""What this process has been given: cores, threads and fellow ranks."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)

# Open MPI's, then MPICH's and Intel's launcher, then srun. SLURM_NTASKS would not do: it is
# also set in the batch script itself.
_SIZES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_RANKS = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID")


def _first(*names: str) -> int | None:
    return next((int(os.environ[name]) for name in names if os.environ.get(name)), None)


def launched_ranks() -> int:
    """How many copies of this command a launcher has started."""
    if "SLURM_PTY_PORT" in os.environ and os.isatty(0):  # typed into `srun --pty bash`
        return 1
    return _first(*_SIZES) or 1


def is_first_rank() -> bool:
    return launched_ranks() == 1 or not _first(*_RANKS)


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
