"""Credible regions in a plane, from samples."""

import numpy as np
from contourpy import FillType, contour_generator
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import to_rgb
from matplotlib.path import Path
from scipy.ndimage import gaussian_filter

from ..arrays import Floats

BINS = 40
MASSES = (0.95, 0.68)
TINTS = (0.25, 0.65)

Regions = list[Path]  # one for each of MASSES


def credible_regions(x: Floats, y: Floats) -> Regions:
    """Outlines in the unit square that hold 95% and 68% of the samples.

    Smoothing shapes them, but their levels are set by counting samples, so it does not swell them.
    """
    inside = (x >= 0) & (x < 1) & (y >= 0) & (y < 1)
    cells = (y[inside] * BINS).astype(int) * BINS + (x[inside] * BINS).astype(int)
    counts = np.bincount(cells, minlength=BINS**2).astype(float)
    density = gaussian_filter(counts.reshape(BINS, BINS), 1.2 if len(x) > 5000 else 2)
    densest_first = np.argsort(-density, axis=None)
    held = np.cumsum(counts[densest_first])
    last = np.searchsorted(held, np.minimum(np.multiply(MASSES, len(x)), held[-1]))
    grid = np.r_[0, (np.arange(BINS) + 0.5) / BINS, 1]
    contours = contour_generator(
        grid, grid, np.pad(density, 1, "edge"), fill_type=FillType.ChunkCombinedCode
    )
    regions = []
    for level in density.flat[densest_first[last]]:
        (points,), (codes,) = contours.filled(0.999 * level, np.inf)  # type: ignore[misc]
        regions.append(Path(np.empty((0, 2))) if points is None else Path(points, codes))
    return regions


def tint(colour: str, strength: float) -> tuple[float, float, float]:
    red, green, blue = (1 - strength * (1 - channel) for channel in to_rgb(colour))
    return red, green, blue


def draw_regions(axes: Axes, regions: list[Regions], colour: str) -> None:
    """The regions' vertices are in data coordinates."""
    for level, strength in enumerate(TINTS):
        paths = [region[level] for region in regions]
        axes.add_collection(
            PathCollection(
                paths, facecolors=[tint(colour, strength)], edgecolors=colour, linewidths=0.4
            ),
            autolim=False,
        )
