"""What a rotation run's samples imply: curves, residuals and true velocities."""

from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ..arrays import Floats
from ..report.constraints import count_modes
from ..report.posterior import Posterior
from .guess import disc_radii
from .kernel import NOISE
from .model import RotationModel

CURVE_DRAWS = 4000
FIELD_WORK = 400_000  # draws times points, for what is computed at every point
RADII = 60
FEWEST_IN_RING = 3
PAIRS = 2_000_000


class Correlogram(NamedTuple):
    separation: Floats  # arcsec
    residuals: Floats
    whitened: Floats


class Fit:
    """Arrays over points cover those that the model uses."""

    def __init__(self, posterior: Posterior) -> None:
        self.posterior, self.data = posterior, posterior.data
        self.model = cast(RotationModel, posterior.model)
        self.draws = [
            self.model.expand(dict(zip(posterior.names, row, strict=True)))
            for row in posterior.draws(CURVE_DRAWS).tolist()
        ]
        self.median = {n: float(np.median([d[n] for d in self.draws])) for n in self.draws[0]}
        self.disc_radii = self._ranked_radii(self.median)

    def _ranked_radii(self, values: dict[str, float]) -> Floats:
        return np.sort(disc_radii(values, self.model.x, self.model.y))

    @cached_property
    def radii(self) -> Floats:
        """As far as the data reach in most samples: that depends on the inclination."""
        outermost = [self._ranked_radii(each)[-FEWEST_IN_RING] for each in self._few_draws[:200]]
        return np.linspace(self.disc_radii[0], np.percentile(outermost, 16), RADII)

    @cached_property
    def ring_counts(self) -> NDArray[np.intp]:
        """How many points lie near each radius."""
        half_width = max(self.model.guess["spacing"], self.radii[1] - self.radii[0])
        inner, outer = np.searchsorted(
            self.disc_radii, [self.radii - half_width, self.radii + half_width]
        )
        return np.asarray(outer - inner)

    @cached_property
    def curves(self) -> dict[str, Floats]:
        """Each profile's draws [draw, radius]; NaN where there are no data."""
        drawn = [self.model.flow.curves(values, self.radii) for values in self.draws]
        covered = self.ring_counts >= FEWEST_IN_RING
        return {n: np.where(covered, [each[n] for each in drawn], np.nan) for n in drawn[0]}

    @cached_property
    def _few_draws(self) -> list[dict[str, float]]:
        return self.draws[: max(FIELD_WORK // len(self.model.v), 20)]

    @cached_property
    def disc(self) -> Floats:
        """The disc's posterior mean velocity at every point, wild ones too."""
        x, y = self.data["x"], self.data["y"]
        drawn = [self.model.flow.velocities(values, x, y) for values in self._few_draws]
        return np.asarray(np.mean(drawn, axis=0))

    @cached_property
    def residuals(self) -> Floats:
        return self.model.v - self.disc[self.model.used]

    @cached_property
    def standardised(self) -> Floats:
        best = NOISE | self.best
        noise = np.hypot(best["white_scale"], best["blur_scale"]) * self.model.dv
        return np.asarray(self.residuals / np.hypot(noise, best["sigma_los"]))

    @cached_property
    def whitened(self) -> Floats:
        return self.model.residuals.whiten(self.best, self.residuals)

    @property
    def best(self) -> dict[str, float]:
        """One sample: where noise parameters trade off, their medians do not belong together."""
        return self.model.expand(self.posterior.best)

    @cached_property
    def true_velocities(self) -> tuple[Floats, Floats]:
        """The posterior mean and standard deviation of what was measured, free of its noise."""
        means, variances = [], []
        for values in self._few_draws[:200]:
            disc = self.model.expected(values)
            departure, variance = self.model.residuals.departures(values, self.model.v - disc)
            means.append(disc + departure)
            variances.append(variance)
        return np.mean(means, axis=0), np.sqrt(np.var(means, axis=0) + np.mean(variances, axis=0))

    def neighbour_correlation(self, values: Floats) -> float:
        positions = self.model.residuals.positions
        pairs = KDTree(positions).query(positions, 2)[1]
        return float(np.corrcoef(values[pairs.T])[0, 1])

    @cached_property
    def correlogram(self) -> Correlogram:
        """The correlation of pairs of residuals, in rings of separation."""
        positions, spacing = self.model.residuals.positions, self.model.guess["spacing"]
        anchors = self.posterior.rng().permutation(len(positions))[: PAIRS // len(positions)]
        distance = np.linalg.norm(positions[anchors, None] - positions, axis=2)
        widest = max(distance.max() / spacing / 2, 2.0)
        edges = spacing * np.append(0, 0.2 + np.unique(np.geomspace(1, widest, 14).round()))
        ring = np.searchsorted(edges, distance)
        ring[np.arange(len(anchors)), anchors] = 0  # a point with itself
        counts = np.bincount(ring.ravel())
        filled = np.flatnonzero(counts[1 : len(edges)] >= 10) + 1

        def mean(values: Floats) -> Floats:
            return np.asarray(np.bincount(ring.ravel(), values.ravel())[filled] / counts[filled])

        def correlation(field: Floats) -> Floats:
            first, second = field[anchors, None] - field.mean(), field - field.mean()
            return 2 * mean(first * second) / mean(first**2 + second**2)

        fields = (self.standardised, self.whitened)
        return Correlogram(mean(distance), *map(correlation, fields))

    @cached_property
    def centre_modes(self) -> int:
        names = [name for name in ("x_c", "y_c") if name in self.posterior.names]
        if not names:
            return 1
        return count_modes(np.column_stack([self.posterior.column(name) for name in names]))
