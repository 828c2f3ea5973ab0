"""An image as weighted points, which can be laid on any grid of pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from .arrays import Floats, Singles
from .dispatch import load_kernel

_kernel = load_kernel("rt_core._ordinates")


@dataclass(frozen=True, slots=True)
class Rays:
    """flux[part, i, j] is a share of the dust-free flux at each of (+-x[i], (j - middle) spacing).

    The parts are the direct and the scattered light, or one of them. x runs along the major axis.
    The near side is at negative y for an inclination below 90.
    """

    x: Singles
    flux: Singles
    spacing: float
    nodes: int = 0  # how many the fast engine summed: a measure of its work

    @classmethod
    def from_images(cls, images: Floats, pixel: float) -> Self:
        """From [direct or scattered, y, x], with an even number of columns."""
        half = images.shape[2] // 2
        folded = (images[:, :, half:] + images[:, :, half - 1 :: -1]) / 2
        x = ((np.arange(half) + 0.5) * pixel).astype(np.float32)
        return cls(x, np.ascontiguousarray(folded.transpose(0, 2, 1), np.float32), pixel)

    def split(self) -> tuple["Rays", "Rays"]:
        """The direct light, and the scattered light."""
        return Rays(self.x, self.flux[:1], self.spacing), Rays(self.x, self.flux[1:], self.spacing)

    def spread(
        self, matrix: Sequence[Sequence[float]], centre: Sequence[float], shape: Sequence[int]
    ) -> Singles:
        """A picture [row, column] in which (x, y) lies at (column, row) = centre + matrix (x, y).

        Each ray is spread by a cubic B-spline; one within a pixel of the edge is dropped.
        """
        canvas = np.zeros(shape, np.float32)
        _kernel.spread(self.x, self.flux, self.spacing, matrix, centre, canvas)
        return canvas
