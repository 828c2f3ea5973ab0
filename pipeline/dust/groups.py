"""The high group, of galaxies with substantial extraplanar dust: 100 z_s / D25 > 0.2."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..arrays import Floats
from ..inference import reweighting
from ..inference.convergence import autocorrelation_times
from ..report.estimates import percentiles
from ..report.findings import Summary, Table, Verdict
from ..report.notation import figures, interval
from ..report.posterior import Posterior
from .model import DustModel

THRESHOLD = 0.2
CONFIDENT = 0.95
RELIABLE_ESS = 100
PLACEMENT = {"incl", "pa", "dx", "dy", "bg", "bg_x", "bg_y"}  # no one gives these a log prior
STARS, DUST, LIGHT = "100_z_s_over_d25", "100_z_d_over_d25", "log_L_over_d25_squared"


def coordinates(values: Mapping[str, Any], d25: float) -> dict[str, Floats]:
    """A galaxy's place among others, from all its parameters: numbers or samples."""
    per_area = values["log_L"] - 2 * math.log10(d25)
    place = (100 * values["z_s"] / d25, 100 * values["z_d"] / d25, per_area)
    return dict(zip((STARS, DUST, LIGHT), np.broadcast_arrays(*place), strict=True))


def _is_high(values: Mapping[str, Any], d25: float, shape: tuple[int, ...]) -> Floats:
    return np.broadcast_to(100 * values["z_s"] / d25 > THRESHOLD, shape).astype(float)


def classify(posterior: Posterior, model: DustModel, d25: float) -> Summary:
    high = _is_high(model.parameters.expand(posterior.kept), d25, posterior.kept.shape[1:])
    tau = max(autocorrelation_times(high))
    place = coordinates(model.parameters.expand(posterior.thinned), d25)
    return {
        "p_high": high.mean(),
        "p_high_error": high.std() * math.sqrt(tau / high.size) if high.std() else 0.0,
        "threshold": THRESHOLD,
        "d25": d25,
        **{name: percentiles(samples) for name, samples in place.items()},
    }


def under_other_priors(posterior: Posterior, model: DustModel) -> list[Summary]:
    """The scale heights and p_high, by importance weights."""
    columns = dict(zip(posterior.names, posterior.thinned, strict=True))
    heights = {name: column for name, column in columns.items() if name.startswith("z_")}
    values = model.parameters.expand(posterior.thinned)
    rows = []
    for description, changes in reweighting.alternatives(posterior.parameters).items():
        if changes.keys() <= PLACEMENT:
            continue
        weights = reweighting.reweight(posterior.parameters, columns, changes)
        ess = reweighting.effective_size(weights)
        row = {"prior": description, "ess": ess, "reliable": ess >= RELIABLE_ESS}
        row["parameters"] = {name: _weighted(column, weights) for name, column in heights.items()}
        if model.d25:
            row["p_high"] = np.average(_is_high(values, model.d25, weights.shape), weights=weights)
        rows.append(row)
    return rows


def _weighted(samples: Floats, weights: Floats) -> dict[str, float]:
    found = reweighting.quantiles(samples, weights, (0.16, 0.5, 0.84))
    return dict(zip(("p16", "median", "p84"), found, strict=True))


def priors_table(posterior: Posterior, others: list[Summary], group: Summary | None) -> Table:
    heights = list(others[0]["parameters"])
    own = ["as fitted", *(interval(percentiles(posterior.column(name))) for name in heights)]
    rows = [[*own, *([figures(group["p_high"], ".3f")] if group else []), "", ""]]
    for other in others:
        cells = [other["prior"], *map(interval, other["parameters"].values())]
        cells += [figures(other["p_high"], ".3f")] if group else []
        rows.append([*cells, f"{other['ess']:,.0f}", "" if other["reliable"] else "unreliable"])
    header = ["prior", *(f"{name} (kpc)" for name in heights), *["p_high"] * bool(group), "ESS", ""]
    note = (
        "Medians and 68% intervals, from reweighting the samples. Below an ESS of "
        f"{RELIABLE_ESS} the chain says too little about that prior: fit with it instead."
    )
    return Table("Under other priors", header, rows, note)


def _answer(p_high: float) -> str:
    return "Yes" if p_high >= CONFIDENT else "No" if p_high <= 1 - CONFIDENT else "Undecided"


def verdict(group: Summary | None, others: list[Summary], measured: bool, fits: bool) -> Verdict:
    """`measured` says whether z_s comes from the data, and not from a prior or a fixed value."""
    if group is None:
        return Verdict("High group?", "Not classified", "That needs target.d25 in the config.")
    answer = _answer(group["p_high"])
    detail = (
        f"p_high = {group['p_high']:.3f}: 100 z_s / D25 is {interval(group[STARS])}, "
        f"against a threshold of {THRESHOLD}."
    )
    if reliable := [other["p_high"] for other in others if other["reliable"]]:
        span = dict.fromkeys(f"{p_high:.3f}" for p_high in (min(reliable), max(reliable)))
        detail += f" Other priors give {' to '.join(span)}."
    if unknown := len(others) - len(reliable):
        detail += f" The chain cannot speak for {unknown} of the {len(others)} other priors tried."
    if not measured:
        answer, detail = "Undecided", f"{detail} But z_s is fixed, or follows its prior."
    elif answer != "Undecided" and any(_answer(p_high) != answer for p_high in reliable):
        answer = f"{answer}, but it depends on the prior"
    if not fits:
        detail += " As the fit is poor, p_high is too sure of itself."
    return Verdict("High group?", answer, detail, measures={"p_high": group["p_high"]})
