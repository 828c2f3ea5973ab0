"""`fit`: from a config to a finished run folder."""

import logging
import time
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from .cluster import resources, signals
from .errors import InputError

if TYPE_CHECKING:
    from .arrays import Arrays
    from .inference.pools import Pool
    from .schema.common import Config
    from .store.run import Run

log = logging.getLogger(__name__)

_ENDINGS = {"converged": "converged", "max_steps": "not converged", "stalled": "stalled"}


def fit(
    config_path: str | PathLike[str],
    run_path: str | PathLike[str],
    *,
    overrides: Sequence[str] = (),
    workers: int | None = None,
) -> "Run":
    """Optimise, sample to convergence and report, resuming whatever `run_path` already holds.

    `overrides` are "a.b=v". `workers` is the number of local processes, by default one for each
    allowed core. Under `mpiexec` or `srun` every rank makes this call, and the ranks are the
    workers. A signal raises `KeyboardInterrupt` once the chain is saved.
    """
    path = Path(run_path).expanduser()
    carry_out(Path(config_path).expanduser(), path, overrides, workers)
    from .store.run import open_run

    return open_run(path)


def carry_out(config_path: Path, path: Path, overrides: Sequence[str], workers: int | None) -> None:
    """`fit`, short of opening the result. Worker ranks import no more than their model needs."""
    if workers is not None and workers < 1:
        raise InputError(f"workers is {workers}; it must be at least 1")
    stop = signals.StopRequest()
    job = partial(_fit, config_path, path, overrides, stop, time.process_time())
    with signals.handled_by(stop.note), resources.one_thread():
        if (ranks := resources.launched_ranks()) > 1:
            from .inference.mpi import run_on_ranks

            run_on_ranks(job, ranks)
        else:
            from .inference.local import LocalPool

            with closing(LocalPool(workers or resources.allowed_cores())) as pool:
                job(pool)


def _fit(
    config_path: Path,
    path: Path,
    overrides: Sequence[str],
    stop: signals.StopRequest,
    cpu_start: float,
    pool: "Pool",
) -> None:
    from . import models
    from .config import load_config
    from .store import folder
    from .store.run import CHAIN, LOG, Run

    config = load_config(config_path, overrides)
    data = _read_data(config, config_path, path)
    if (path / CHAIN).exists():
        run = Run(path)
        folder.check_same_fit(run, config, data)
        if _is_finished(run, config):
            return
        data = run.data  # to the last bit what the chain began with
        del run  # or it would keep the file's old versions on disk

    from .display import logging_to
    from .inference.sampler import walker_count
    from .session import Session

    model = models.kind(config.model).build(config, data)
    walker_count(model, config.sampler)  # refuses too few before anything is written
    stop.check()
    with folder.open_for_fit(path, config, data, model) as chain, logging_to(path / LOG):
        verb = f"resuming at step {chain.steps}" if chain.likelihood_calls else "starting"
        log.info("%s: %s, on %s", config.name, verb, pool)
        outcome = Session(model, config.sampler, chain, pool, stop, cpu_start).run()
        chain.settle()
        log.info("%s after %d steps; writing the report", _ENDINGS[outcome], chain.steps)
        with stop.at_once():
            from .report.build import write_report

            write_report(Run(path))
        chain.record("outcome", state=outcome, request=_request(config))


def _read_data(config: "Config", config_path: Path, path: Path) -> "Arrays":
    """A run's own config goes on with the run's own data, so the folder alone is enough."""
    from . import models
    from .store import provenance
    from .store.run import CHAIN, CONFIG, Run

    own = (path / CHAIN).exists() and config_path.resolve() == (path / CONFIG).resolve()
    if own and provenance.checksums(config).items() <= Run(path).definition["sha256"].items():
        return Run(path).data
    return models.kind(config.model).read_data(config)


def _request(config: "Config") -> str:
    """All that may change on a resume and bears on where the fit ends or what it reports."""
    return config.model_dump_json(include={"name", "truth", "sampler"})


def _is_finished(run: "Run", config: "Config") -> bool:
    outcome = run.outcome
    return outcome is not None and str(outcome["request"]) == _request(config)
