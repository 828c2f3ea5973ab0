"""From configs to Slurm job scripts, and handing those to sbatch."""

import math
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from ..config.common import Config
from ..config.sampler import FEWEST_DEFAULT_WALKERS
from ..config.slurm import SlurmConfig
from ..errors import InputError
from ..model import kind
from ..store.run import CHAIN, CONFIG

_DIVIDER = "# ---- `dustlane submit` writes its own lines above this one ----\n"
_FAST_CORES = 4
_PAPER_RANKS = 256
_BATCHES_WORTH_A_RANK = 16
_MOST_TASKS = 1000  # Slurm's default MaxArraySize refuses indices beyond that
_USERS_OWN = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_MPI_TYPE")


class Job(NamedTuple):
    config: Path
    run: Path


class Size(NamedTuple):
    ranks: int
    cores: int  # of each rank


def template() -> str:
    return files("dustlane.slurm").joinpath("fit.sbatch").read_text("utf-8")


def place(configs: Sequence[Path], folder: Path) -> list[Job]:
    """A run folder for each config. It depends on the path alone, so resubmitting resumes."""
    fits: dict[Path, Job] = {}
    for config in dict.fromkeys(path.parent.resolve() / path.name for path in configs):
        if config.name == CONFIG and (config.parent / CHAIN).exists():
            run = config.parent
        elif (folder / CHAIN).exists():
            run = folder.resolve()
        else:
            run = folder.resolve() / (
                config.parent.name if config.stem == "config" else config.stem
            )
        if run in fits:
            raise InputError(f"{fits[run].config} and {config} would share the run folder {run}")
        fits[run] = Job(config, run)
    return list(fits.values())


def size(config: Config) -> Size:
    """No more than can be kept busy. Rank 0 only directs."""
    asked, walkers = config.slurm, config.sampler.walkers or FEWEST_DEFAULT_WALKERS
    # The stretch move offers half of the walkers at a time, and one fast call is too small a task.
    proposals = math.ceil(walkers / 2)
    slow_parts = kind(config.model).parts(config)
    parts, usual_ranks = slow_parts or 1, 1
    if slow_parts:
        proposals = proposals if config.sampler.moves == "stretch" else walkers
        usual_ranks = min(_PAPER_RANKS, proposals * max(parts // _BATCHES_WORTH_A_RANK, 1) + 1)
    ranks = asked.ranks or (1 if asked.cores else usual_ranks)
    if ranks > 1:
        return Size(min(ranks, proposals * parts + 1), 1)
    return Size(1, min(asked.cores or _FAST_CORES, proposals * parts))


def arrays(fits: list[Job]) -> list[list[Job]]:
    return [fits[first : first + _MOST_TASKS] for first in range(0, len(fits), _MOST_TASKS)]


def options(fits: Sequence[Job], slurm: SlurmConfig, size: Size) -> list[str]:
    """For sbatch: one job, or an array with a task for each fit."""
    name = fits[0].run.name if len(fits) == 1 else "dustlane"
    # A warning as long as the job would stop it as soon as it began.
    warning = min(slurm.warning, max(slurm.seconds // 4, 1)) if slurm.seconds else slurm.warning
    directives = {
        "job-name": re.sub(r"[^\w.+-]", "_", name, flags=re.ASCII),
        "array": f"0-{len(fits) - 1}" if len(fits) > 1 else None,
        "partition": slurm.partition,
        "account": slurm.account,
        "qos": slurm.qos,
        "time": slurm.time,
        "ntasks": size.ranks,
        "cpus-per-task": size.cores,
        "mem-per-cpu": slurm.memory,
        "signal": f"B:USR1@{warning}",
        "open-mode": "append",
    }
    given = [f"--{key}={value}" for key, value in directives.items() if value is not None]
    return [*given, "--requeue", *slurm.options]


def script(fits: Sequence[Job], slurm: SlurmConfig, size: Size, overrides: Sequence[str]) -> str:
    command = [sys.executable, "-P", "-m", "dustlane", "fit", *(f"--set={o}" for o in overrides)]
    lines = [
        "#!/bin/bash -l" if slurm.modules else "#!/bin/bash",  # a login shell defines `module`
        *(f"#SBATCH {option}" for option in options(fits, slurm, size)),
        "",
        *(f"module load {module} || exit" for module in slurm.modules),
        *([f"export SLURM_MPI_TYPE={slurm.mpi}"] if slurm.mpi else []),
        f"fit=({shlex.join(command)})",
        f"most_requeues={slurm.requeues}",
        " \\\n    ".join(["set --", *(shlex.join(map(str, fit)) for fit in fits)]),
    ]
    return "\n".join(lines) + "\n\n" + template().split(_DIVIDER)[1]


def _environment() -> dict[str, str]:
    """Submitted from within a job, ours would inherit its array index, CPU binding and memory."""
    inside = "SLURM_JOB_ID" in os.environ
    return {
        name: value
        for name, value in os.environ.items()
        if not (inside and name.startswith("SLURM_")) or name in _USERS_OWN
        if name != "SBATCH_ARRAY_INX"  # no option undoes it for a single job
    }


def submit(text: str, options: Sequence[str]) -> str:
    """The new job's id. Exported SBATCH_* variables beat a script's lines, but not `options`."""
    command = ["sbatch", "--parsable", *options]
    try:
        done = subprocess.run(
            command, input=text, text=True, capture_output=True, env=_environment()
        )
    except FileNotFoundError:
        raise InputError(
            "sbatch was not found; submit from the cluster's login node, or use --dry-run"
        ) from None
    if done.returncode:
        raise ChildProcessError(f"Slurm refused the job: {done.stderr.strip()}")
    sys.stderr.write(done.stderr)
    return done.stdout.strip().split(";")[0]
