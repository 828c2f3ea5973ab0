"""One image's residuals in its cells, parted into structure, outliers and noise."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.linalg import eigh

from ..arrays import Bools, Floats
from . import predictive, structure
from .cells import Cells
from .likelihood import Correlated
from .model import DustModel

BODY = 0.9  # of the galaxy's light: its brightest cells, over which structure is averaged


@dataclass(frozen=True)
class CellFit:
    """The best fit in cells. Covariances and deviates are in units of each cell's `noise`."""

    cells: Cells
    light: Floats  # the galaxy's part of `expected`
    expected: Floats
    structure: Floats  # the field's expected part in the deviates
    kept: Bools  # not set aside as an outlier
    covariance: Floats
    structure_covariance: Floats
    mean: Floats  # of the deviates
    noise_scale: float  # the noise over what was stated for it
    noise_correlation: float  # a wide sum's standard deviation over that of independent pixels

    @property
    def noise(self) -> Floats:
        frozen = self.cells.frozen
        return np.where(frozen > 0, np.sqrt(frozen), self.cells.noise(self.expected))

    @property
    def exposure(self) -> Floats:
        """The data that a rate of 1 in every pixel would give."""
        return self.cells.expected(np.full(len(self.cells.pixels), self.cells.binning**2, "f4"))

    def deviates(self, expected: Floats) -> Floats:
        return self.cells.deviates(expected) - self.mean

    @property
    def white_noise(self) -> Floats:
        """Each cell's standard deviation without structure; huge for an outlier."""
        return np.sqrt(self.covariance.diagonal() - self.structure_covariance.diagonal())

    def per_cent(self, deviates: Floats) -> float:
        """Their rms as a share of the light, weighted by it, over the galaxy's body."""
        brightest = np.argsort(-self.light / self.exposure)
        flux = (self.light / self.exposure * self.cells.areas)[brightest]
        body = np.cumsum(flux) - flux < BODY * flux.sum()
        shares = (deviates * self.noise / np.maximum(self.light, 1e-300))[brightest[body]]
        weights = flux[body] * self.kept[brightest[body]]
        return 100 * math.sqrt(weights @ shares**2 / weights.sum()) if weights.any() else math.nan

    def replicas(self, count: int, rng: np.random.Generator) -> Floats:
        """Deviates [replica, kept cell] of galaxies with other arms and clumps, in new noise."""
        block = np.ix_(self.kept, self.kept)
        normal = rng.standard_normal((self.kept.sum(), count))
        if not self.cells.counted:
            return np.asarray(structure.cholesky(self.covariance[block]) @ normal).T
        variances, modes = eigh(self.structure_covariance[block].astype(np.float32))
        field = (modes * np.sqrt(variances.clip(0)) @ normal).T
        expected, noise = self.expected[self.kept], self.noise[self.kept]
        # Where a cell is taken as Gaussian, the field can reach below zero counts.
        gaussian = field + (rng.poisson(expected, field.shape) - expected) / noise
        counts = rng.poisson((expected + noise * field).clip(0)).astype(float)
        poisson = predictive.deviates(counts, expected, None) - self.mean[self.kept]
        return np.where(self.cells.frozen[self.kept] > 0, gaussian, poisson)


def parts_in_cells(model: DustModel, index: int, values: Mapping[str, float]) -> Floats:
    """[direct, scattered or sky, cell]"""
    view = model.views[index]
    assert view.cells is not None
    rays = model.rays(index, model.galaxy(values, index), values["incl"])
    rate, at = np.float32(view.rate(values)), view.placement(values)
    rates = [*(rate * view.shares(part, at) for part in rays.split()), view.sky(values)]
    return np.array([view.cells.expected(each) for each in rates])


def fit_cells(model: DustModel, values: Mapping[str, float]) -> dict[int, CellFit]:
    """For each image that has a structure field, by its index."""
    if not isinstance(likelihood := model.likelihood, Correlated):
        return {}
    cells = {index: view.cells for index, view in enumerate(model.views) if view.cells}
    parts = {index: parts_in_cells(model, index, values) for index in cells}
    deviates = np.concatenate([own.deviates(parts[i].sum(0)) for i, own in cells.items()])
    inferred, field = likelihood.inferred_structure(deviates), likelihood.structure_covariance()
    total = structure.add_noise(
        field.copy(), likelihood.layout, likelihood.strengths, likelihood.extra
    )
    spans = [slice(*pair) for pair in pairwise(np.cumsum([0, *map(len, cells.values())]))]
    fits = {}
    for n, (index, span) in enumerate(zip(cells, spans, strict=True)):
        by_lag = likelihood.fields[n].autocovariance
        fits[index] = CellFit(
            cells=cells[index],
            light=parts[index][:2].sum(0),
            expected=parts[index].sum(0),
            structure=inferred[span],
            kept=likelihood.extra[span] == 0,
            covariance=total[span, span].copy(),
            structure_covariance=field[span, span].copy(),
            mean=likelihood.mean[span],
            noise_scale=likelihood.strengths.noise_scales[n] * math.sqrt(by_lag.max()),
            noise_correlation=math.sqrt(by_lag.sum() / by_lag.max()),
        )
    return fits
