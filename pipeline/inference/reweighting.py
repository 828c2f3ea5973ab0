"""What a chain says under other priors, by importance weights."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Floats
from ..parameters import Parameter, Prior
from .convergence import autocorrelation_times
from .priors import log_density

Changes = Mapping[str, Prior]


def _flattened(parameter: Parameter) -> tuple[str, Prior] | None:
    """For a prior flat in the logarithm of a quantity: the quantity, and a prior flat in it."""
    prior = parameter.prior
    if prior.kind == "log":
        return parameter.name, replace(prior, kind="uniform")
    if prior.kind == "uniform" and parameter.name.startswith("log_"):
        return parameter.name.removeprefix("log_"), replace(prior, kind="linear")
    return None


def alternatives(parameters: Sequence[Parameter]) -> dict[str, Changes]:
    """Other reasonable priors on the same ranges, by description."""
    options: dict[str, Changes] = {}
    for p in parameters:
        if flat := _flattened(p):
            options[f"flat in {flat[0]}"] = {p.name: flat[1]}
        elif p.prior.kind == "linear":
            options[f"flat in {p.name}"] = {p.name: replace(p.prior, kind="uniform")}
        elif p.prior.kind == "uniform" and 0 < 10 * p.prior.low <= p.prior.high:
            options[f"flat in log {p.name}"] = {p.name: replace(p.prior, kind="log")}
    scales = {p.name: replace(p.prior, kind="uniform") for p in parameters if p.prior.kind == "log"}
    if len(scales) > 1:
        options["every log prior made flat"] = scales
    return options


def reweight(
    parameters: Sequence[Parameter], columns: Mapping[str, Floats], changes: Changes
) -> Floats:
    """Weights, summing to 1, that turn the samples into those under the changed priors."""
    old = {parameter.name: parameter.prior for parameter in parameters}
    log_weight = np.sum(
        [
            log_density(new, columns[name]) - log_density(old[name], columns[name])
            for name, new in changes.items()
        ],
        axis=0,
    )
    weights: Floats = np.exp(log_weight - log_weight.max())
    weights /= weights.sum()
    return weights


def effective_size(weights: Floats) -> float:
    """Kish's sample size of weights [step, walker], over their autocorrelation time."""
    tau = autocorrelation_times(weights)[0]
    return float(weights.sum() ** 2 / (weights**2).sum()) / (1 if math.isnan(tau) else tau)


def quantiles(x: Floats, weights: Floats, probabilities: Sequence[float]) -> Floats:
    return np.asarray(
        np.quantile(x.ravel(), probabilities, weights=weights.ravel(), method="inverted_cdf")
    )
