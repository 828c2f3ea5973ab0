"""`fit`: from a config to a finished run folder."""

import json
import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from .errors import InputError
from .parallel import resources, signals

if TYPE_CHECKING:
    from .config.common import Config
    from .configuration import Source
    from .parallel.pools import Pool
    from .store.run import Run

log = logging.getLogger(__name__)

_ENDINGS = {"converged": "converged", "max_steps": "not converged", "stalled": "stalled"}


def fit(
    config: "Source",
    run_path: str | PathLike[str],
    *,
    overrides: Sequence[str] = (),
    workers: int | None = None,
) -> "Run":
    """Optimise, sample to convergence and report, resuming whatever `run_path` already holds.

    `config` is a path, or a mapping that may hold arrays, HDUs, Tables and Quantities; the run
    folder keeps what it needs of them. `overrides` are "a.b=v".
    `workers` is the number of local processes, by default one for each
    allowed core. Under `mpiexec` or `srun` every rank makes this call, and the ranks are the
    workers. A signal raises `KeyboardInterrupt` once the chain is saved.
    """
    path = Path(run_path).expanduser()
    carry_out(config, path, overrides, workers)
    from .store.run import open_run

    return open_run(path)


def carry_out(source: "Source", path: Path, overrides: Sequence[str], workers: int | None) -> None:
    """`fit`, short of opening the result. Worker ranks import no more than their model needs."""
    if workers is not None and workers < 1:
        raise InputError(f"workers is {workers}; it must be at least 1")
    stop = signals.StopRequest()
    job = partial(_fit, source, path, overrides, stop, time.process_time())
    with signals.handled_by(stop.note), resources.one_thread():
        if (ranks := resources.launched_ranks()) > 1:
            from .parallel.mpi import run_on_ranks

            run_on_ranks(job, ranks, _describe(source, path, overrides))
        else:
            from .parallel.local import LocalPool

            with closing(LocalPool(workers or resources.allowed_cores())) as pool:
                job(pool)


def _describe(source: "Source", path: Path, overrides: Sequence[str]) -> str:
    """The fit that this rank was asked for, to compare with the others'."""
    config = "a mapping" if isinstance(source, Mapping) else Path(source).expanduser().resolve()
    return " ".join([f"{config} -o {path.resolve()}", *(f"--set {each}" for each in overrides)])


def _fit(
    source: "Source",
    path: Path,
    overrides: Sequence[str],
    stop: signals.StopRequest,
    cpu_start: float,
    pool: "Pool",
) -> None:
    from .configuration import load_config
    from .model import kind
    from .store import folder
    from .store.repair import repair
    from .store.run import CHAIN, LOG, Run

    if (path / CHAIN).exists():  # first, as the source may be the run's own config
        repair(Run(path), partial(load_config, source, overrides))
    config = asked = load_config(source, overrides)
    if (path / CHAIN).exists():
        run = Run(path)
        config = _resumed_config(run, asked, source)
        if is_finished(run, config):
            run.verify()
            return
        data, model = run.data, run.build_model()
        del run  # or it would keep the file's old versions on disk
    else:
        data = kind(config.model).read_data(config)
        model = kind(config.model).build(config, data)

    from .display import logging_to
    from .inference.sampler import walker_count
    from .session import Session

    walker_count(model, config.sampler)  # refuses too few before anything is written
    stop.check()
    with folder.open_for_fit(path, config, data, model) as chain, logging_to(path / LOG):
        verb = f"resuming at step {chain.steps}" if chain.likelihood_calls else "starting"
        log.info("%s: %s, on %s", config.name, verb, pool)
        session = Session(config.sampler, chain, pool, stop, cpu_start)
        # A run that began without a pilot fit keeps the likelihood that it had.
        if model.has_pilot and not chain.steps and chain.recall("pilot") is None:
            chain.record("pilot", **session.carry(model.pilot(pool)))
            model = model.calibrated(chain.recall("pilot") or {})
        outcome = session.run(model)
        chain.settle()
        log.info("%s after %d steps; writing the report", _ENDINGS[outcome], chain.steps)
        with stop.at_once():
            from .report.build import write_report

            write_report(Run(path))
        chain.record("outcome", state=outcome, request=_request(config))


def _resumed_config(run: "Run", asked: "Config", source: "Source") -> "Config":
    """A run goes on with its own settings and data, if those that are asked for are the same.

    The folder alone is enough. Another version may read the same files differently, so for its
    runs equal checksums settle the matter.
    """
    from importlib.metadata import version

    from .model import kind
    from .store import folder, provenance
    from .store.run import CONFIG

    config = folder.check_same_settings(run, asked)
    then, now = run.definition["sha256"], provenance.checksums(asked)
    own = (
        not isinstance(source, Mapping) and (run.path / CONFIG).resolve() == Path(source).resolve()
    )
    foreign = run.definition["version"] != version("dustlane")
    if not ((own and now.items() <= then.items()) or (foreign and now == then)):
        folder.check_same_data(run, asked, kind(asked.model).read_data(asked))
    return config


def _request(config: "Config") -> str:
    """All that may change on a resume and bears on where the fit ends or what it reports."""
    return config.model_dump_json(include={"name", "truth", "sampler"})


def is_finished(run: "Run", config: "Config") -> bool:
    """Whether a fit with this config, which is the run's own carried on, has nothing to do."""
    if (outcome := run.outcome) is None:
        return False
    then, now = json.loads(str(outcome["request"])), json.loads(_request(config))
    then["sampler"] = now["sampler"] | then["sampler"]  # an older version knew fewer keys
    return bool(then == now)
