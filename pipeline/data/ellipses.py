"""Ellipses on an image's pixels: a galaxy's outline, and the shapes that mask its neighbours."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np

from ..arrays import Bools, Floats


class Ellipse(NamedTuple):
    """In pixels. The eigenvalues of `matrix` are the squares of the semi-axes."""

    centre: Floats
    matrix: Floats

    @classmethod
    def of(cls, weights: Floats | Bools, centre: Floats | None = None) -> Self:
        """The evenly filled ellipse with the same second moments, about the centroid by default."""
        y, x = np.nonzero(weights)
        share = weights[y, x] / weights.sum()
        points = np.array([x, y], dtype=float)
        centre = points @ share if centre is None else centre
        offsets = points - centre[:, None]
        return cls(centre, 4 * (offsets * share @ offsets.T + np.eye(2) / 12))

    @classmethod
    def at(cls, centre: Floats, major: float, minor: float | None = None, angle: float = 0) -> Self:
        """From its semi-axes, with the major one `angle` radians from +x towards +y."""
        axes = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        return cls(np.asarray(centre, float), axes * np.square([major, minor or major]) @ axes.T)

    @property
    def semi_axes(self) -> Floats:
        """Minor, major."""
        return np.asarray(np.sqrt(np.linalg.eigvalsh(self.matrix)))

    @property
    def angle(self) -> float:
        (xx, xy), (_, yy) = self.matrix
        return float(np.arctan2(2 * xy, xx - yy) / 2)

    @property
    def half_sides(self) -> Floats:
        """Of the box that holds it, along x and y."""
        return np.asarray(np.sqrt(np.diag(self.matrix)))

    @property
    def tips(self) -> Floats:
        """The two ends of the major axis, as [x or y, end]."""
        reach = self.semi_axes[1] * np.array([np.cos(self.angle), np.sin(self.angle)])
        return np.transpose([self.centre - reach, self.centre + reach])

    def scaled(self, factor: float) -> Self:
        return type(self)(self.centre, self.matrix * factor**2)

    def padded(self, margin: float) -> Self:
        minor, major = self.semi_axes + margin
        return self.at(self.centre, major, minor, self.angle)

    def radius(self, x: Any, y: Any) -> Floats:
        """The distance of points from the centre, in units of the ellipse."""
        (xx, xy), (_, yy) = np.linalg.inv(self.matrix)
        x, y = x - self.centre[0], y - self.centre[1]
        return np.asarray(np.sqrt(xx * x**2 + 2 * xy * x * y + yy * y**2))

    def paint(self, mask: Bools) -> None:
        """Set the pixels within it, at a cost in step with their number."""
        low = np.clip(np.ceil(self.centre - self.half_sides), 0, mask.shape[::-1]).astype(int)
        high = np.clip(self.centre + self.half_sides + 1, low, mask.shape[::-1]).astype(int)
        x, y = (np.arange(*limits, dtype=float) for limits in zip(low, high, strict=True))
        mask[low[1] : high[1], low[0] : high[0]] |= self.radius(x, y[:, None]) < 1


def covered_by(ellipses: Iterable[Ellipse], shape: tuple[int, ...]) -> Bools:
    mask = np.zeros(shape, dtype=bool)
    for ellipse in ellipses:
        ellipse.paint(mask)
    return mask


def region_text(ellipses: Iterable[Ellipse], origin: Floats) -> str:
    """A DS9 region file, for ellipses on a cut-out that begins at the image's pixel `origin`."""
    lines = ["# Region file format: DS9 version 4.1", "image"]
    for ellipse in ellipses:
        place = "{:.2f},{:.2f}".format(*ellipse.centre + origin + 1)
        minor, major = ellipse.semi_axes
        if np.isclose(minor, major):
            lines.append(f"circle({place},{major:.2f})")
        else:
            angle = np.degrees(ellipse.angle) % 180
            lines.append(f"ellipse({place},{major:.2f},{minor:.2f},{angle:.2f})")
    return "\n".join(lines) + "\n"
