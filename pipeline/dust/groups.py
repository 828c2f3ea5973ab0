"""The high group, of galaxies with substantial extraplanar dust.

In the ultraviolet, 100 z_s / D25 > 0.2.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats
from ..inference import reweighting
from ..inference.convergence import autocorrelation_times
from ..report.estimates import percentiles
from ..report.findings import Findings, Summary, Table, Verdict
from ..report.notation import figures, interval
from ..report.posterior import Posterior
from .model import DustModel

THRESHOLD = 0.2
CONFIDENT = 0.95
RELIABLE_ESS = 100
PLACEMENT = {"incl", "pa", "dx", "dy", "bg", "bg_x", "bg_y"}  # no one gives these a log prior
STARS, DUST, LIGHT = "100_z_s_over_d25", "100_z_d_over_d25", "log_L_over_d25_squared"


class UltravioletDisc(NamedTuple):
    """The names of its parameters."""

    height: str
    luminosity: str

    def coordinates(self, values: Mapping[str, Any], d25: float) -> dict[str, Floats]:
        """A galaxy's place among others, from all its parameters: numbers or samples."""
        per_area = values[self.luminosity] - 2 * math.log10(d25)
        place = (100 * values[self.height] / d25, 100 * values["z_d"] / d25, per_area)
        return dict(zip((STARS, DUST, LIGHT), np.broadcast_arrays(*place), strict=True))

    def is_high(self, values: Mapping[str, Any], d25: float, shape: tuple[int, ...]) -> Floats:
        return np.broadcast_to(100 * values[self.height] / d25 > THRESHOLD, shape).astype(float)


def ultraviolet_disc(model: DustModel) -> UltravioletDisc | None:
    """Old stars are thicker than the threshold in any galaxy, so their disc says nothing."""
    bluest, young = min(model.images, key=lambda image: image.wavelength), model.components.young
    if young or all(image.ultraviolet for image in model.images):
        return UltravioletDisc("z_young" if young else "z_s", "log_L" + bluest.suffix)
    return None


def examine(posterior: Posterior, model: DustModel, fit: Summary) -> Findings:
    disc = ultraviolet_disc(model)
    group = _classify(posterior, model, disc, model.d25) if disc and model.d25 else None
    others = [] if posterior.approximate else _under_other_priors(posterior, model, disc)
    verdicts = []
    if disc:
        height = model.parameters.tied.get(disc.height, disc.height)
        measured = height in posterior.names and height not in posterior.follows_prior
        verdicts.append(_verdict(group, others, disc.height, measured, fit))
    return Findings(
        summary={**({"classification": group} if group else {}), "other_priors": others},
        verdicts=verdicts,
        tables=[_priors_table(posterior, others, group)] if others else [],
    )


def _classify(posterior: Posterior, model: DustModel, disc: UltravioletDisc, d25: float) -> Summary:
    high = disc.is_high(model.parameters.expand(posterior.kept), d25, posterior.kept.shape[1:])
    tau = max(autocorrelation_times(high))
    place = disc.coordinates(model.parameters.expand(posterior.thinned), d25)
    return {
        "p_high": high.mean(),
        "p_high_error": high.std() * math.sqrt(tau / high.size) if high.std() else 0.0,
        "threshold": THRESHOLD,
        "d25": d25,
        **{name: percentiles(samples) for name, samples in place.items()},
    }


def _under_other_priors(
    posterior: Posterior, model: DustModel, disc: UltravioletDisc | None
) -> list[Summary]:
    """The scale heights and p_high, by importance weights."""
    columns = dict(zip(posterior.names, posterior.thinned, strict=True))
    heights = {name: column for name, column in columns.items() if name.startswith("z_")}
    values = model.parameters.expand(posterior.thinned)
    rows = []
    for description, changes in reweighting.alternatives(posterior.parameters).items():
        if {name.partition(".")[0] for name in changes} <= PLACEMENT:
            continue
        weights = reweighting.reweight(posterior.parameters, columns, changes)
        ess = reweighting.effective_size(weights)
        row = {"prior": description, "ess": ess, "reliable": ess >= RELIABLE_ESS}
        row["parameters"] = {name: _weighted(column, weights) for name, column in heights.items()}
        if disc and model.d25:
            high = disc.is_high(values, model.d25, weights.shape)
            row["p_high"] = np.average(high, weights=weights)
        rows.append(row)
    return rows


def _weighted(samples: Floats, weights: Floats) -> dict[str, float]:
    found = reweighting.quantiles(samples, weights, (0.16, 0.5, 0.84))
    return dict(zip(("p16", "median", "p84"), found, strict=True))


def _priors_table(posterior: Posterior, others: list[Summary], group: Summary | None) -> Table:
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
    return Table("Under other priors", header, rows, note, folded=not group)


def _answer(p_high: float) -> str:
    return "Yes" if p_high >= CONFIDENT else "No" if p_high <= 1 - CONFIDENT else "Undecided"


def _verdict(
    group: Summary | None, others: list[Summary], height: str, measured: bool, fit: Summary
) -> Verdict:
    """`measured` says whether the height comes from the data, and not from a prior or a number."""
    if group is None:
        return Verdict("High group?", "Not classified", "That needs target.d25 in the config.")
    answer = _answer(group["p_high"])
    detail = (
        f"p_high = {group['p_high']:.3f}: 100 {height} / D25 is {interval(group[STARS])}, "
        f"against a threshold of {THRESHOLD}."
    )
    if reliable := [other["p_high"] for other in others if other["reliable"]]:
        span = dict.fromkeys(f"{p_high:.3f}" for p_high in (min(reliable), max(reliable)))
        detail += f" Other priors give {' to '.join(span)}."
    if unknown := len(others) - len(reliable):
        detail += f" The chain cannot speak for {unknown} of the {len(others)} other priors tried."
    if not measured:
        answer, detail = "Undecided", f"{detail} But {height} is fixed, or follows its prior."
    elif answer != "Undecided" and any(_answer(p_high) != answer for p_high in reliable):
        answer = f"{answer}, but it depends on the prior"
    if fit["doubt"]:
        answer, detail = "Undecided", f"{detail} {fit['doubt']}"
    elif not fit["good"]:
        detail += " As the fit is poor, p_high is too sure of itself."
    return Verdict("High group?", answer, detail, measures={"p_high": group["p_high"]})
