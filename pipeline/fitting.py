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
    from .model import Model
    from .parallel.pools import Pool
    from .session import Session
    from .store.chain import ChainWriter
    from .store.run import Run

log = logging.getLogger(__name__)

_ENDINGS = {"converged": "converged", "max_steps": "not converged", "stalled": "stalled"}


def fit(
    config: "Source",
    run_path: str | PathLike[str],
    *,
    overrides: Sequence[str] = (),
    workers: int | None = None,
    quick: bool = False,
) -> "Run":
    """Optimise, sample to convergence and report, resuming whatever `run_path` already holds.

    - `config`: the path of a YAML file, or a mapping that may hold arrays, HDUs, Tables and
      Quantities.
    - `run_path`: the run folder. It keeps all that it needs of the data.
    - `overrides`: strings such as "sampler.seed=2", laid over the config.
    - `workers`: local processes, by default one for each allowed core. Under `mpiexec` or `srun`
      every rank makes this call, and the ranks are the workers.
    - `quick`: stop at the best fit, with approximate errors. A later call without it carries on.

    Returns the `Run`. A signal raises `KeyboardInterrupt` once the chain is saved.
    """
    path = Path(run_path).expanduser()
    carry_out(config, path, overrides, workers, quick)
    from .store.run import open_run

    return open_run(path)


def carry_out(
    source: "Source", path: Path, overrides: Sequence[str], workers: int | None, quick: bool = False
) -> None:
    """`fit`, short of opening the result. Worker ranks import no more than their model needs."""
    if workers is not None and workers < 1:
        raise InputError(f"workers is {workers}; it must be at least 1")
    stop = signals.StopRequest()
    job = partial(_fit, source, path, overrides, quick, stop, time.process_time())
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
    quick: bool,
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
        if quick and run.steps:
            raise InputError(
                f"{path} has a chain already, which says more than a quick fit; "
                "see it with `dustlane report`, or choose another folder with -o"
            )
        data, model = run.data, run.build_model()
        del run  # or it would keep the file's old versions on disk
    else:
        data = kind(config.model).read_data(config)
        model = kind(config.model).build(config, data)

    from .display import logging_to
    from .inference.quick import quick_fit
    from .inference.sampler import walker_count
    from .session import Session

    walker_count(model, config.sampler)  # refuses too few before anything is written
    if quick and not model.least_squares:
        raise InputError(f"a {config.model} model has no quick fit; fit it without --quick")
    stop.check()
    with folder.open_for_fit(path, config, data, model) as chain, logging_to(path / LOG):
        verb = f"resuming at step {chain.steps}" if chain.likelihood_calls else "starting"
        log.info("%s: %s, on %s", config.name, verb, pool)
        session = Session(config.sampler, chain, pool, stop, cpu_start)
        model = _after_pilot(model, chain, pool, session)
        if quick:
            chain.record("quick", **session.carry(quick_fit(model, pool, config.sampler.seed)))
            log.info("found the best fit; writing the report")
        else:
            outcome = session.run(model)
            if outcome == "converged" and not chain.history("nested", chain.steps):
                _weigh_rivals(model, chain, pool, session)
            log.info("%s after %d steps; writing the report", _ENDINGS[outcome], chain.steps)
        chain.settle()
        with stop.at_once():
            from .report.build import write_report

            write_report(Run(path))
        if not quick:
            chain.record("outcome", state=outcome, request=_request(config))


def _after_pilot(model: "Model", chain: "ChainWriter", pool: "Pool", session: "Session") -> "Model":
    """A run that began without a pilot fit keeps the likelihood that it had."""
    if model.has_pilot and not chain.steps:
        if chain.recall("pilot") is None:
            chain.record("pilot", **session.carry(model.pilot(pool)))
            model = model.calibrated(chain.recall("pilot") or {})
        if chain.recall("follow_up") is None:
            chain.record("follow_up", **session.carry(model.follow_up(pool)))
    return model


def _weigh_rivals(model: "Model", chain: "ChainWriter", pool: "Pool", session: "Session") -> None:
    from .inference.resolution import at_resolution

    sampled = at_resolution(model, chain.recall("resolution"))
    if work := sampled.weigh_rivals(pool, chain.recall("evidence") or {}):
        chain.record("nested", **session.carry(work))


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
