"""Where the target lies on an image, and which pixels are cut out around it."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.wcs import WCS, NoConvergence

from ..arrays import Bools, Floats
from ..errors import InputError
from .fits import Plane, Window


class Position(Protocol):
    """A target's place: in ICRS degrees, or in FITS pixels counted from 1."""

    @property
    def ra(self) -> float | None: ...
    @property
    def dec(self) -> float | None: ...
    @property
    def x(self) -> float | None: ...
    @property
    def y(self) -> float | None: ...


@dataclass(frozen=True)
class Grid:
    """An image's pixels. Pairs are (x, y), counted from 0."""

    shape: tuple[int, int]
    wcs: Any  # None if there is none
    centre: Floats  # the target's position
    sky_to_pixels: Floats  # (east, north) in arcsec to (x, y), at the target
    version: int = 1  # EXTVER, which tells the maps of one chip from those of another

    @property
    def pixel_scale(self) -> float:
        return float(abs(np.linalg.det(self.sky_to_pixels)) ** -0.5)

    def around(self, half_side: float | Floats) -> Window:
        """The pixels within `half_side` pixels of the target along each axis; a pair is (x, y)."""
        halves = np.broadcast_to(half_side, 2)[::-1]
        rows, columns = (
            slice(int(max(np.ceil(c - half - 1e-3), 0)), int(min(c + half + 1.001, side)))
            for c, half, side in zip(self.centre[::-1], halves, self.shape, strict=True)
        )
        return rows, columns


def window_shape(window: Window) -> tuple[int, int]:
    return window[0].stop - window[0].start, window[1].stop - window[1].start


def bounding_window(pixels: Bools) -> Window:
    rows, columns = np.flatnonzero(pixels.any(axis=1)), np.flatnonzero(pixels.any(axis=0))
    return slice(int(rows[0]), int(rows[-1]) + 1), slice(int(columns[0]), int(columns[-1]) + 1)


def tangent_plane(position: Any, pixel_scale: float, centre: Floats) -> Any:
    """A WCS with north up and east left, and `position` at the pixel `centre`."""
    wcs = WCS(naxis=2)
    wcs.wcs.ctype = ["RA---TAN", "DEC--TAN"]
    wcs.wcs.crval = [position.icrs.ra.deg, position.icrs.dec.deg]
    wcs.wcs.crpix = centre + 1
    wcs.wcs.cdelt = [-pixel_scale / 3600, pixel_scale / 3600]
    return wcs


def locate(
    target: Position,
    shape: tuple[int, int],
    wcs: Any,
    pixel_scale: float | None,
) -> Grid:
    """A target with no position is in the middle. With no WCS, north is +y and east is -x."""
    size = np.array(shape[::-1])
    if target.x is not None:
        centre = np.array([target.x, target.y], dtype=float) - 1
    elif target.ra is None:
        centre = (size - 1) / 2
    elif wcs is None:
        raise InputError(
            "the image has no usable WCS; give data.pixel_scale, and the galaxy's centre "
            "in pixels as target.x and target.y"
        )
    else:
        centre = pixel_of(SkyCoord(target.ra, target.dec, unit="deg"), wcs)
    if not np.all((centre >= -0.5) & (centre <= size - 0.5)):
        raise InputError(_outside(centre, shape, by_wcs=target.x is None))
    if wcs is not None:
        return _checked(Grid(shape, wcs, centre, _local_matrix(wcs, centre)), pixel_scale)
    if pixel_scale is None:
        raise InputError("the image has no usable WCS; give data.pixel_scale, such as '0.2 arcsec'")
    return Grid(shape, None, centre, np.diag([-1.0, 1.0]) / pixel_scale)


def pixel_of(position: Any, wcs: Any) -> Floats:
    try:
        return np.array(wcs.world_to_pixel(position), dtype=float)
    except NoConvergence:  # distortion terms diverge far outside the image
        return np.full(2, np.nan)


def holding(planes: list[Plane], position: Any) -> list[Plane]:
    """Of a file's several chips, those that hold a position; all, if none does."""

    def holds(plane: Plane) -> bool:
        if plane.wcs is None:
            return False
        return bool(
            np.all(abs((pixel_of(position, plane.wcs) + 0.5) / plane.shape[::-1] - 0.5) < 0.5)
        )

    return list(filter(holds, planes[1:] and planes)) or planes


def _outside(centre: Floats, shape: tuple[int, int], by_wcs: bool) -> str:
    where = (
        f"at pixel ({centre[0] + 1:.0f}, {centre[1] + 1:.0f}), "
        if np.isfinite(centre).all()
        else ""
    )
    fix = (
        "check target.ra and target.dec. If they are right, the WCS is wrong (was the image "
        "cropped without updating it?): give the centre in pixels as target.x and target.y"
        if by_wcs
        else "check target.x and target.y"
    )
    return f"the target lies {where}outside the image of {shape[1]} x {shape[0]} pixels; {fix}"


def _local_matrix(wcs: Any, centre: Floats) -> Floats:
    """Central differences, with north as in ICRS whatever the frame of the WCS."""
    steps = centre + np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1]])
    sky = wcs.pixel_to_world(*steps.T).icrs
    distance, angle = sky[0].separation(sky[1:]).arcsec, sky[0].position_angle(sky[1:]).rad
    east_north = distance * np.array([np.sin(angle), np.cos(angle)])
    return np.linalg.inv((east_north[:, :2] - east_north[:, 2:]) / 2).astype(float)


def _checked(grid: Grid, pixel_scale: float | None) -> Grid:
    if pixel_scale is not None and not np.isclose(pixel_scale, grid.pixel_scale, rtol=0.01):
        raise InputError(
            f"data.pixel_scale = {pixel_scale:g} arcsec: the image's WCS gives "
            f"{grid.pixel_scale:.4g}; remove the key, or correct the header"
        )
    return grid
