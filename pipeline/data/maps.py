"""The maps that go with an image: response, noise and FITS masks."""

from pathlib import Path

import numpy as np
from astropy.wcs.utils import pixel_to_pixel

from ..arrays import Floats
from ..errors import InputError
from .fits import Plane, Window, open_plane
from .geometry import Grid, window_shape

SAME_PIXEL = 0.05  # two grids agree if their pixels' centres lie this close
MAX_PIXELS = 8192**2  # that are read from a map at once


def read_map(key: str, source: Path | float, grid: Grid, window: Window) -> Floats:
    """A number or a file's values on the window's pixels; NaN where the file has none.

    A map on another grid, such as the whole tile, is matched by WCS. Only a mask may be resampled.
    """
    if not isinstance(source, Path):
        return np.full(window_shape(window), source)
    with open_plane(source) as plane:
        comparable = plane.wcs is not None and grid.wcs is not None
        if plane.shape == grid.shape and (not comparable or _same_grid(plane, grid)):
            return plane.read(window)
        if not comparable:
            raise InputError(
                f"{key}: {source} has {plane.shape[1]} x {plane.shape[0]} pixels and the image "
                f"{grid.shape[1]} x {grid.shape[0]}; give a map on the image's own pixels"
            )
        return _by_wcs(key, plane, grid, window)


def _same_grid(plane: Plane, grid: Grid) -> bool:
    corners = np.array([[0, grid.shape[1], 0], [0, 0, grid.shape[0]]])
    return bool(np.all(abs(pixel_to_pixel(grid.wcs, plane.wcs, *corners) - corners) < 0.5))


def _by_wcs(key: str, plane: Plane, grid: Grid, window: Window) -> Floats:
    y, x = np.mgrid[window]
    exact = np.array(pixel_to_pixel(grid.wcs, plane.wcs, x, y)[::-1])
    nearest = np.rint(exact)
    covered = np.all((nearest >= 0) & (nearest < np.reshape(plane.shape, (2, 1, 1))), axis=0)
    if not covered.any():
        raise InputError(f"{key}: by its WCS, {plane.path} does not cover the target")
    rows, columns = nearest[:, covered].astype(int)
    part = slice(rows.min(), rows.max() + 1), slice(columns.min(), columns.max() + 1)
    resampled = abs(exact - nearest)[:, covered].max() > SAME_PIXEL
    if (resampled and key != "data.mask") or np.prod(window_shape(part)) > MAX_PIXELS:
        raise InputError(f"{key}: by its WCS, {plane.path} is not on the image's pixels")
    values = np.full(x.shape, 0.0 if key == "data.mask" else np.nan)
    values[covered] = plane.read(part)[rows - rows.min(), columns - columns.min()]
    return values
