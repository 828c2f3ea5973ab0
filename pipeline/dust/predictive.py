"""A posterior predictive check of an image's fit.

Pixel by pixel, a shallow image is nearly all noise, and hardly any model fails. So residuals are
also summed in groups of pixels, and each grouping gives two statistics: the excess variance, and
the worst group. The largest of them all is set against the same in images drawn from the
posterior, which makes the p-value hold at any count level, and pays for looking many times.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import ndtr, ndtri, xlogy

from ..arrays import Floats

REPLICATES = 400  # at least
POOR_FIT = 0.01  # the p-value below which a fit is called poor
ALMOST_ONE = 1 - 1e-9
KINDS = ("scatter", "outlier")

Labels = NDArray[np.int64]  # each pixel's group; negative for none


@dataclass(frozen=True)
class PredictiveCheck:
    """Discrepancies [draw, statistic], in standard deviations of the replicas' own."""

    names: list[str]
    observed: Floats
    replicated: Floats

    @property
    def p_value(self) -> float:
        return _tail(self.observed.max(1), self.replicated.max(1))

    @property
    def p_values(self) -> dict[str, float]:
        """Each statistic's own, with no allowance for the others."""
        pairs = zip(self.names, self.observed.T, self.replicated.T, strict=True)
        return {name: _tail(observed, replicated) for name, observed, replicated in pairs}

    @property
    def worst(self) -> str:
        return self.names[int(np.median(self.observed, 0).argmax())]


def _tail(observed: Floats, replicated: Floats) -> float:
    """Each draw meets every replica, as standardised statistics hardly depend on the draw."""
    as_large = (replicated[:, None] >= observed).sum(0).mean()
    return float((as_large + 1) / (len(replicated) + 1))


def check(
    data: Floats,
    expected: NDArray[np.floating],
    sigma: Floats | None,
    groupings: Mapping[str, Labels],
    rng: np.random.Generator,
) -> PredictiveCheck:
    """`expected` is [posterior draw, pixel]; the noise is Poisson unless `sigma` is given."""
    sums = {name: _summing(labels) for name, labels in groupings.items() if (labels >= 0).any()}
    variances = [None if sigma is None else matrix @ sigma**2 for matrix in sums.values()]
    shape = (math.ceil(REPLICATES / len(expected)), len(data))
    found = []
    for draw in expected:
        model = draw.astype(float)
        noisy = rng.poisson(model, shape) if sigma is None else rng.normal(model, sigma, shape)
        images = np.column_stack([data, noisy.T])
        by_grouping = [
            _discrepancies(np.ascontiguousarray((matrix @ images).T), matrix @ model, variance)
            for matrix, variance in zip(sums.values(), variances, strict=True)
        ]
        found.append(np.hstack(by_grouping))
    real, replicas = np.array(found)[:, 0], np.vstack([each[1:] for each in found])
    centre, spread = replicas.mean(0), np.maximum(replicas.std(0), 1e-12)
    names = [f"{name}: {kind}" for name in sums for kind in KINDS]
    return PredictiveCheck(names, (real - centre) / spread, (replicas - centre) / spread)


def _summing(labels: Labels) -> csr_array:
    """The matrix [group, pixel] that adds up each group."""
    pixels = np.flatnonzero(labels >= 0)
    used, groups = np.unique(labels[pixels], return_inverse=True)
    return csr_array((np.ones(len(pixels)), (groups, pixels)), (len(used), len(labels)))


def _discrepancies(data: Floats, model: Floats, variance: Floats | None) -> Floats:
    """[image, 2]: the excess variance, and the largest deviate, of sums [image, group].

    Both are made nearly Gaussian, or the one with the longest tail would mask the others.
    """
    groups, squared = len(model), (data - model) ** 2
    if variance is None:
        # For Poisson counts (d - m)^2 - d has mean 0 and variance 2 m^2 however small m is.
        # Adding 1 to Pearson's denominator keeps a lone photon from outweighing all else.
        excess = ((squared - data) / (model + 1)).sum(1)
        excess /= np.sqrt(2 * ((model / (model + 1)) ** 2).sum())
    else:
        excess = (squared / variance - 1).sum(1) / np.sqrt(2 * groups)
    chance = 2 * ndtr(-abs(deviates(data, model, variance)).max(1))
    among_all = -np.expm1(groups * np.log1p(-np.minimum(chance, ALMOST_ONE)))
    outlier = -ndtri(np.clip(among_all, 1e-300, ALMOST_ONE))
    return np.column_stack([np.cbrt(1 + excess * np.sqrt(2 / groups)), outlier])


def weighted_deviates(data: Floats, model: Floats, variance: Floats, counts: bool) -> Floats:
    """The same for weighted sums. Weighted photons scatter as `gain` times as many whole ones."""
    variance = np.maximum(variance, 1e-300)
    if not counts:
        return deviates(data, model, variance)
    gain = model / variance
    return deviates(gain * data, gain * model, None)


def deviates(data: Floats, model: Floats, variance: Floats | None) -> Floats:
    """Residuals in standard deviations; for counts, the signed root of the deviance."""
    if variance is not None:
        return (data - model) / np.sqrt(variance)
    deviance = 2 * (xlogy(data, data / np.maximum(model, 1e-300)) - (data - model))
    return np.asarray(np.copysign(np.sqrt(np.maximum(deviance, 0)), data - model))
