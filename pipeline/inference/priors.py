"""Density, distribution and quantile functions of the priors.

Each prior is uniform or truncated Gaussian in some increasing function of its parameter.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_ndtr, ndtr, ndtri, ndtri_exp

from ..arrays import Floats
from ..errors import InputError
from ..model import Model
from ..parameters import Parameter, Prior

LN_10 = math.log(10)
LN_ROOT_2PI = math.log(2 * math.pi) / 2
SMALLEST_ALLOWED_SHARE = 1e-4


class _Warp(NamedTuple):
    forward: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]
    log_slope: Callable[[Floats], Floats | float]


class _Base(NamedTuple):
    """A prior in its warped variable: on [low, high], flat or a unit Gaussian."""

    warp: _Warp
    gaussian: bool
    low: float
    high: float
    log_mass: float


def _warp(prior: Prior) -> _Warp:
    mean, sd, top = prior.mean, prior.sd, prior.high
    match prior.kind:
        case "uniform":
            return _Warp(lambda x: x, lambda y: y, lambda x: 0.0)
        case "log":
            return _Warp(np.log, np.exp, lambda x: -np.log(x))
        case "linear":
            return _Warp(
                lambda x: np.exp(LN_10 * (x - top)),
                lambda y: top + np.log10(y),
                lambda x: LN_10 * (x - top) + math.log(LN_10),
            )
        case "normal":
            return _Warp(lambda x: (x - mean) / sd, lambda y: mean + sd * y, lambda x: -np.log(sd))
        case "sine_normal":
            return _Warp(
                lambda x: (np.sin(np.radians(x)) - mean) / sd,
                lambda y: np.degrees(np.arcsin(np.minimum(mean + sd * y, 1))),
                lambda x: np.log(np.cos(np.radians(x)) * math.radians(1) / sd),
            )
        case "scipy":
            frozen = prior.frozen()
            return _Warp(frozen.cdf, frozen.ppf, frozen.logpdf)


def _log_gaussian_mass(low: float, high: ArrayLike) -> Floats:
    """ln(Phi(high) - Phi(low)), accurate in either tail."""
    below, above = (np.negative(high), -low) if low > 0 else (low, high)
    with np.errstate(divide="ignore"):
        mass = log_ndtr(above) + np.log(-np.expm1(log_ndtr(below) - log_ndtr(above)))
    return np.asarray(mass)


@cache
def _base(prior: Prior) -> _Base:
    warp = _warp(prior)
    low, high = map(float, warp.forward(np.array([prior.low, prior.high], dtype=float)))
    if prior.kind in ("normal", "sine_normal"):
        return _Base(warp, True, low, high, float(_log_gaussian_mass(low, high)))
    return _Base(warp, False, low, high, math.log(high - low))


def _clip(prior: Prior, x: ArrayLike) -> Floats:
    return np.minimum(np.maximum(x, prior.low, dtype=float), prior.high)


def log_density(prior: Prior, x: ArrayLike) -> Floats:
    """The normalised ln density; -inf outside the prior's range."""
    base, inside = _base(prior), _clip(prior, x)
    density = base.warp.log_slope(inside) - base.log_mass
    if base.gaussian:
        density = density - base.warp.forward(inside) ** 2 / 2 - LN_ROOT_2PI
    return np.where(inside == x, density, -np.inf)


def joint_log_density(parameters: Sequence[Parameter], points: Floats) -> Floats:
    """The sum over the parameters, which are the first columns of `points`."""
    total = np.zeros(len(points))
    for parameter, column in zip(parameters, points.T, strict=False):
        total += log_density(parameter.prior, column)
    return total


def cdf(prior: Prior, x: ArrayLike) -> Floats:
    base = _base(prior)
    warped = np.clip(base.warp.forward(_clip(prior, x)), base.low, base.high)
    if base.gaussian:
        return np.exp(_log_gaussian_mass(base.low, warped) - base.log_mass)
    return (warped - base.low) / (base.high - base.low)


def ppf(prior: Prior, probability: ArrayLike) -> Floats:
    return from_normal(prior, ndtri(np.clip(probability, 1e-300, 1 - 2**-53)))


def from_normal(prior: Prior, deviate: Floats) -> Floats:
    """The value at the same quantile as a unit Gaussian deviate, accurate far into the tails."""
    base = _base(prior)
    if not base.gaussian:
        warped = base.low + (base.high - base.low) * ndtr(deviate)
    elif math.isinf(base.low) and math.isinf(base.high):
        warped = deviate
    else:
        below, above = log_ndtr(deviate), log_ndtr(-deviate)
        left = np.logaddexp(log_ndtr(base.low) + above, log_ndtr(base.high) + below)
        right = np.logaddexp(log_ndtr(-base.low) + above, log_ndtr(-base.high) + below)
        warped = np.copysign(ndtri_exp(np.minimum(left, right)), left - right)
    return _clip(prior, base.warp.inverse(warped))


def _draw_unconstrained(model: Model, count: int, rng: np.random.Generator) -> Floats:
    return np.column_stack(
        [from_normal(p.prior, rng.standard_normal(count)) for p in model.sampled]
    )


def draw(model: Model, count: int, rng: np.random.Generator) -> Floats:
    """Points [count, sampled parameter] from the prior, its joint constraints included."""
    kept = np.empty((0, len(model.sampled)))
    batch, tried = max(count, 1024), 0
    while len(kept) < count:
        if tried * SMALLEST_ALLOWED_SHARE > len(kept) + 10:
            raise InputError(
                "parameters: the priors leave almost no room for the model's constraints "
                "(such as R_d >= R_s); widen or move their ranges"
            )
        points = _draw_unconstrained(model, batch, rng)
        kept = np.concatenate([kept, points[model.allowed(points)]])
        tried += batch
    return kept[:count]
