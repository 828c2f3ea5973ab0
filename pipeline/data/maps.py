"""The maps that go with an image: response, noise and FITS masks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from astropy.wcs.utils import pixel_to_pixel

from ..arrays import Floats
from ..errors import InputError
from .fits import Plane, Window, likeliest, open_planes
from .geometry import Grid, holding, window_shape

SAME_PIXEL = 0.05  # two grids agree if their pixels' centres lie this close
MASKS = ("data.mask", "data.flags")
MAX_PIXELS = 8192**2  # that are read from a map at once


def read_map(key: str, source: Path | float, grid: Grid, window: Window) -> Floats:
    """A number or a file's values on the window's pixels; NaN where the file has none."""
    if not isinstance(source, Path):
        return np.full(window_shape(window), source)
    with open_map(source, grid, ("mask",) if key in MASKS else ()) as plane:
        return values_on(key, plane, grid, window)


@contextmanager
def open_map(path: Path, grid: Grid, roles: Sequence[str]) -> Iterator[Plane]:
    """Of a file's several maps, the one for the image's own chip."""
    with open_planes(path) as planes:
        planes = likeliest(planes, roles)
        if grid.wcs is not None and planes[1:]:
            planes = holding(planes, grid.wcs.pixel_to_world(*grid.centre))
        yield next((plane for plane in planes if plane.hdu.ver == grid.version), planes[0])


def values_on(key: str, plane: Plane, grid: Grid, window: Window) -> Floats:
    """A map on another grid, such as a whole tile, is matched by WCS. Only masks are resampled."""
    comparable = plane.wcs is not None and grid.wcs is not None
    if plane.shape == grid.shape and (not comparable or _same_grid(plane, grid)):
        return plane.read(window)
    if not comparable:
        raise InputError(
            f"{key}: {plane.path} has {plane.shape[1]} x {plane.shape[0]} pixels and the image "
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
    if (resampled and key not in MASKS) or np.prod(window_shape(part)) > MAX_PIXELS:
        raise InputError(f"{key}: by its WCS, {plane.path} is not on the image's pixels")
    values = np.full(x.shape, 0.0 if key in MASKS else np.nan)
    values[covered] = plane.read(part)[rows - rows.min(), columns - columns.min()]
    return values
