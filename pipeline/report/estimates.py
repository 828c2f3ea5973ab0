"""The part of summary.json that every model has."""

import hashlib
from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats
from ..inference.convergence import quantile_errors
from ..store.run import Run
from .findings import Derived, Summary
from .notation import PERCENTILES
from .posterior import Posterior

LIMITS = {"upper": 95, "lower": 5}  # percentiles


def percentiles(samples: Floats) -> dict[str, float]:
    values = np.percentile(samples, list(PERCENTILES.values())).tolist()
    return dict(zip(PERCENTILES, values, strict=True))


def fingerprint(arrays: Iterable[NDArray[Any]]) -> str:
    """Equal for equal data. Single precision drops the digits in which machines differ."""
    digest = hashlib.sha256()
    for array in arrays:
        if array.dtype.kind in "biuf":
            digest.update(array.astype("<f4").tobytes())
    return digest.hexdigest()


def summarise(posterior: Posterior) -> Summary:
    run = posterior.run
    return {
        "name": posterior.config.name,
        "model": posterior.config.model,
        "version": version("dustlane"),
        "converged": posterior.converged,
        "approximate": posterior.approximate,
        "steps": run.steps,
        "burn_in": run.burn_in,
        "walkers": posterior.chain.shape[2] if run.steps else None,
        "likelihood_calls": run.likelihood_calls,
        "cpu_seconds": run.cpu_seconds,
        "verdicts": [],
        "warnings": [],
        "parameters": {} if posterior.empty else _parameters(posterior),
        "derived": {},
        "best_fit": None if posterior.empty else _best_fit(posterior),
        "resolution": run.recall("resolution"),
        "evidence": _evidence(posterior),
        "modes": _events(run, "modes"),
        "optimiser": _optimiser(posterior),
        "cuts": run.cuts,
        "stalls": _events(run, "stall"),
        "data_fingerprint": fingerprint(posterior.data[name] for name in sorted(posterior.data)),
    }


def _parameters(posterior: Posterior) -> dict[str, Summary]:
    probabilities = [level / 100 for level in PERCENTILES.values()]
    truth = posterior.truth
    rows = {}
    columns = zip(posterior.parameters, posterior.kept, posterior.diagnostics, strict=True)
    for parameter, samples, diagnostics in columns:
        name = parameter.name
        errors = np.full(len(probabilities), np.nan)
        if not posterior.approximate:
            errors = quantile_errors(samples, probabilities)
        rows[name] = {
            **percentiles(samples),
            "unit": parameter.unit,
            "label": parameter.label,
            **diagnostics._asdict(),
            "mc_error": dict(zip(PERCENTILES, errors, strict=True)),
            "nuisance": parameter.nuisance,
            "follows_prior": name in posterior.follows_prior,
            "at_bound": posterior.pressed_bound(name),
            "peaks": posterior.peaks(name),
            **({"truth": truth[name]} if name in truth else {}),
        }
    return rows


def derived_row(quantity: Derived) -> Summary:
    side = quantity.limit
    return {
        **percentiles(quantity.draws),
        "unit": quantity.unit,
        "label": quantity.label,
        "meaning": quantity.meaning,
        "limit": side and {"side": side, "value": np.percentile(quantity.draws, LIMITS[side])},
        **({} if quantity.truth is None else {"truth": quantity.truth}),
    }


def _evidence(posterior: Posterior) -> Summary | None:
    if posterior.quick:
        return {"log_evidence": posterior.quick["log_evidence"], "error": None}
    return posterior.run.recall("evidence") if posterior.converged else None


def _best_fit(posterior: Posterior) -> Summary:
    return {"log_likelihood": posterior.log_likelihood.max(), "values": posterior.best}


def _events(run: Run, name: str) -> list[Summary]:
    return [{"step": step, **record} for step, record in run.history(name)]


def _optimiser(posterior: Posterior) -> Summary | None:
    """The repeated fits, if they were asked for; else the one search that started the walkers."""
    run = posterior.run
    record = run.recall("repeats") or run.recall("optimum")
    if record is None:
        return None
    optima = np.atleast_2d(record["values"]) + posterior.turns
    scatter = dict(zip(run.names, optima.std(0, ddof=1), strict=True)) if len(optima) > 1 else None
    return {
        "log_likelihood": np.atleast_1d(record["log_likelihood"]),
        "values": dict(zip(run.names, optima.T, strict=True)),
        "scatter": scatter,
    }
