"""What a rotation run's samples imply: curves, residuals and true velocities."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ..arrays import Floats
from ..data.psf import FWHM_PER_SIGMA
from ..report.constraints import count_modes
from ..report.posterior import Posterior
from .beam import axes
from .guess import disc_radii
from .kernel import NOISE
from .model import RotationModel

CURVE_DRAWS = 4000
FIELD_WORK = 400_000  # draws times points, for what is computed at every point
RADII = 60
FEWEST_IN_RING = 3
PAIRS = 2_000_000
PIXELS_PER_BEAM = 2.5  # as maps are usually sampled
SMEARED_WITHIN = 2  # beams


class Correlogram(NamedTuple):
    separation: Floats  # arcsec
    residuals: Floats
    whitened: Floats


def _stacked(rows: Sequence[Mapping[str, Any]]) -> dict[str, Floats]:
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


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
        return np.sort(disc_radii(values, self.model.everywhere)[self.model.used])

    @cached_property
    def beam(self) -> float:
        """Its FWHM; if it is not known, what the sampling and the noise's correlation suggest."""
        if "beam" in self.data:
            return float(np.sqrt(np.prod(self.data["beam"][:2])))
        step = self.model.guess["spacing"]
        if "to_sky" in self.data:
            step = np.sqrt(abs(np.linalg.det(self.data["to_sky"][:, :2])))
        noise = NOISE | self.median
        blurred = noise["blur_scale"] > noise["white_scale"]
        # Noise that a Gaussian has blurred correlates over sqrt(2) of its sigma.
        seen = blurred * noise["l_noise"] * FWHM_PER_SIGMA / np.sqrt(2)
        return float(max(PIXELS_PER_BEAM * step, seen))

    @property
    def untrusted_within(self) -> float:
        return 0.0 if "beam" in self.data else SMEARED_WITHIN * self.beam

    @cached_property
    def radii(self) -> Floats:
        """As far as the data reach in most samples: that depends on the inclination."""
        outermost = [self._ranked_radii(each)[-FEWEST_IN_RING] for each in self._few_draws[:200]]
        innermost = self.beam / 10 if "beam" in self.data else self.disc_radii[0]
        return np.linspace(innermost, np.percentile(outermost, 16), RADII)

    @cached_property
    def ring_counts(self) -> NDArray[np.intp]:
        """How many points lie near each radius."""
        half_width = max(self.model.guess["spacing"], self.radii[1] - self.radii[0])
        half_width = max(half_width, self.beam / 2 * ("beam" in self.data))
        inner, outer = np.searchsorted(
            self.disc_radii, [self.radii - half_width, self.radii + half_width]
        )
        return np.asarray(outer - inner)

    def profiles(self, radii: Floats) -> dict[str, Floats]:
        """Each profile's draws [draw, radius]."""
        return _stacked([self.model.flow.curves(values, radii) for values in self.draws])

    @cached_property
    def curves(self) -> dict[str, Floats]:
        """The profiles at `radii`; NaN where there are no data."""
        covered = self.ring_counts >= FEWEST_IN_RING
        return {n: np.where(covered, x, np.nan) for n, x in self.profiles(self.radii).items()}

    @cached_property
    def offsets(self) -> Floats:
        """[major or minor, point] on the sky, from the centre. The receding side is positive."""
        centre = [self.median["x_c"], self.median["y_c"]]
        return np.asarray(axes(self.median["pa"]) @ (self.model.residuals.positions - centre).T)

    @cached_property
    def sides(self) -> dict[str, Floats]:
        """Each side's rotation curve [draw, radius]; NaN where that side has no data."""
        draws = self.draws[: 2 * len(self._few_draws)]
        flow, drawn = self.model.draw_sides(_stacked(draws))
        curves = _stacked(
            [
                flow.curves(values | dict(zip(flow.coefficients, row, strict=True)), self.radii)
                for values, row in zip(draws, drawn, strict=True)
            ]
        )
        radii = disc_radii(self.median, self.model.everywhere)[self.model.used]
        sides = {}
        for name, profile, sign in (("v_receding", "v_rot", 1), ("v_approaching", "v_app", -1)):
            own = np.sort(np.append(radii[sign * self.offsets[0] > 0], np.zeros(FEWEST_IN_RING)))
            covered = (self.radii <= own[-FEWEST_IN_RING]) & (self.ring_counts >= FEWEST_IN_RING)
            sides[name] = np.where(covered, curves[profile], np.nan)
        return sides

    @cached_property
    def _few_draws(self) -> list[dict[str, float]]:
        return self.draws[: max(FIELD_WORK // len(self.model.v), 20)]

    @cached_property
    def disc(self) -> Floats:
        """The disc's posterior mean velocity at every point, outliers too."""
        where = self.model.everywhere
        drawn = [self.model.flow.velocities(values, where) for values in self._few_draws]
        return np.asarray(np.mean(drawn, axis=0))

    @cached_property
    def residuals(self) -> Floats:
        return self.model.v - self.disc[self.model.used]

    @cached_property
    def misfit(self) -> float:
        """The residuals' rms over that of the rotation: the model's, or the data's if less."""
        weights = 1 / (self.model.dv**2 + (np.median(self.model.dv) ** 2 or 1))
        fields = (self.model.v, self.disc[self.model.used])
        signal = min(float(np.cov(field, aweights=weights)) for field in fields)
        return float(np.sqrt(np.average(self.residuals**2, weights=weights) / max(signal, 1e-12)))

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
