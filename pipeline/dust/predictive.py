"""A posterior predictive check of an image's fit.

Pixel by pixel, a shallow image is nearly all noise, and hardly any model fails. So residuals are
also summed in groups of pixels, and each grouping gives two statistics: the excess variance, and
the worst group. The largest of them all is set against the same in images drawn from the
posterior, which makes the p-value hold at any count level, and pays for looking many times.

Where residuals are correlated, the groups' sums are whitened by their covariance first.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky, solve_triangular
from scipy.sparse import csr_array, diags_array
from scipy.special import ndtr, ndtri, xlogy

from ..arrays import Floats

REPLICATES = 400  # at least
BATCH_PIXELS = 5_000_000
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


def joined(checks: Mapping[str, PredictiveCheck]) -> PredictiveCheck:
    """One check of several images, by name, each with as many draws and replicas."""
    return PredictiveCheck(
        [f"{image}, " * (len(checks) > 1) + n for image, c in checks.items() for n in c.names],
        np.hstack([each.observed for each in checks.values()]),
        np.hstack([each.replicated for each in checks.values()]),
    )


def replica_count(draws: int) -> int:
    return draws * math.ceil(REPLICATES / draws)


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
    each, real, replicas = replica_count(len(expected)) // len(expected), [], []

    def discrepancies(images: NDArray[Any], model: Floats) -> Floats:
        by_grouping = [
            _discrepancies(np.ascontiguousarray((matrix @ images.T).T), matrix @ model, variance)
            for matrix, variance in zip(sums.values(), variances, strict=True)
        ]
        return np.hstack(by_grouping)

    for draw in expected:
        model = draw.astype(float)
        real.append(discrepancies(data[None], model))
        for batch in np.array_split(range(each), math.ceil(each * len(data) / BATCH_PIXELS)):
            shape = (len(batch), len(data))
            noisy = rng.poisson(model, shape) if sigma is None else rng.normal(model, sigma, shape)
            replicas.append(discrepancies(noisy.astype(float), model))
    return _standardised(_names(sums), np.vstack(real), np.vstack(replicas))


def check_correlated(
    residuals: Floats, replicas: Floats, covariance: Floats, groupings: Mapping[str, Labels]
) -> PredictiveCheck:
    """`residuals` is [posterior draw, cell], and `replicas` [replica, cell].

    The cells themselves are a grouping too, but the worst of them does not count: real clumps are
    not Gaussian, and the likelihood has set aside any that could steer it.
    """
    groupings = {"cells": np.arange(len(covariance)), **groupings}
    sums = {name: _summing(labels) for name, labels in groupings.items() if (labels >= 0).any()}
    weights = diags_array(covariance.diagonal() ** -0.5)
    images, found = np.vstack([residuals, replicas]).T, []
    for matrix in (each @ weights for each in sums.values()):
        factor = cholesky(matrix @ (matrix @ covariance).T, lower=True)
        whitened = solve_triangular(factor, matrix @ images, lower=True).T
        found.append(_discrepancies(whitened, np.zeros(len(factor)), np.ones(len(factor))))
    names, table = _names(sums), np.delete(np.hstack(found), 1, axis=1)
    return _standardised([names[0], *names[2:]], *np.split(table, [len(residuals)]))


def _names(groupings: Iterable[str]) -> list[str]:
    return [f"{name}: {kind}" for name in groupings for kind in KINDS]


def _standardised(names: list[str], real: Floats, replicas: Floats) -> PredictiveCheck:
    centre, spread = replicas.mean(0), np.maximum(replicas.std(0), 1e-12)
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
