"""Convergence diagnostics of one parameter's samples [step, walker].

A chain that is too short or constant gives NaN. R-hat, tail ESS and quantile errors follow
Vehtari et al. (2021, Bayesian Analysis 16, 667).
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.special import ndtri

from ..arrays import Floats

LENGTH_IN_TAU = 50
WINDOW_IN_TAU = 5
# A stationary chain of 50 tau has R-hat = sqrt(1 + 2 / 50) = 1.02, however many walkers it has.
R_HAT_LIMIT = 1.03
FEWEST_STEPS = 4
ROWS_KEPT = 1500  # order statistics thin a longer chain to about this

Samples = NDArray[Any]


class Diagnostics(NamedTuple):
    tau: float  # the larger of the next two
    tau_walker: float
    tau_mean: float
    ess: float
    r_hat: float
    tail_ess: float


def _is_degenerate(x: Samples) -> bool:
    return len(x) < FEWEST_STEPS or not 0 < float(x.max()) - float(x.min()) < math.inf


def _sum_to_window(power: Samples, steps: int) -> float:
    """tau from a power spectrum, with the automatic window of Sokal (1997)."""
    covariance = fft.irfft(power.astype(float))[:steps]
    if covariance[0] <= 0:
        return 1.0
    tau = 2 * np.cumsum(covariance) / covariance[0] - 1
    closed = np.arange(steps) >= WINDOW_IN_TAU * tau
    return max(1.0, float(tau[closed.argmax()] if closed.any() else tau.max()))


def autocorrelation_times(x: Samples) -> tuple[float, float]:
    """tau of the single walkers, and of their mean.

    Walkers are measured about the ensemble's mean and not their own, so one that stays apart
    or stands still raises tau.
    """
    if _is_degenerate(x):
        return math.nan, math.nan
    centred = x - x.mean(dtype=float).astype(x.dtype if x.dtype.kind == "f" else float)
    series = np.ascontiguousarray((centred / np.abs(centred).max()).T, dtype=np.float32)
    spectra = fft.rfft(series, 2 * fft.next_fast_len(len(x), real=True))
    of_walkers = (spectra.real**2 + spectra.imag**2).sum(axis=0)
    of_mean = np.abs(spectra.mean(axis=0)) ** 2
    return _sum_to_window(of_walkers, len(x)), _sum_to_window(of_mean, len(x))


def _thinned(x: Samples, most: float) -> Samples:
    return x[:: max(1, min(len(x) // ROWS_KEPT, int(most)))]


def _normal_scores(x: Samples) -> Floats:
    _, level, count = np.unique(x, return_inverse=True, return_counts=True)
    rank = np.cumsum(count) - (count - 1) / 2
    return np.asarray(ndtri((rank - 3 / 8) / (x.size + 1 / 4))[level].reshape(x.shape))


def _scale_reduction(x: Floats) -> float:
    within, between = x.var(axis=0, ddof=1).mean(), x.mean(axis=0).var(ddof=1)
    return math.sqrt(1 - 1 / len(x) + between / within) if within > 0 else math.inf


def r_hat(x: Samples) -> float:
    """Rank-normalised split R-hat: the larger of the bulk and the folded one."""
    if _is_degenerate(x):
        return math.nan
    half = len(x) // 2
    split = np.hstack([x[:half], x[-half:]])
    folded = np.abs(split - np.median(split))
    return max(_scale_reduction(_normal_scores(split)), _scale_reduction(_normal_scores(folded)))


def _quantile_ess(x: Samples, probabilities: Sequence[float]) -> Floats:
    below = ((x <= q).astype(np.float32) for q in np.quantile(x, probabilities))
    return np.array([x.size / autocorrelation_times(indicator)[0] for indicator in below])


def quantile_errors(x: Samples, probabilities: Sequence[float]) -> Floats:
    """The Monte Carlo standard error of each quantile."""
    if _is_degenerate(x):
        return np.full(len(probabilities), np.nan)
    x = _thinned(x, autocorrelation_times(x[:, :8])[0] if np.ptp(x[:, :8]) else 1)
    p = np.asarray(probabilities)
    spread = np.sqrt(p * (1 - p) / _quantile_ess(x, probabilities))
    low, high = np.quantile(x, np.clip(p + np.outer([-1, 1], np.nan_to_num(spread)), 0, 1))
    return np.where(np.isnan(spread), np.nan, (high - low) / 2)


def diagnose(x: Samples) -> Diagnostics:
    if _is_degenerate(x):
        return Diagnostics(*[math.nan] * 6)
    tau_walker, tau_mean = autocorrelation_times(x)
    tau = max(tau_walker, tau_mean)
    tail_ess = float(_quantile_ess(_thinned(x, tau_walker / 2), (0.05, 0.95)).min())
    return Diagnostics(
        tau, tau_walker, tau_mean, x.size / tau, r_hat(_thinned(x, len(x))), tail_ess
    )
