"""A map of the light, as measurements [pixel, east or north or flux] around a velocity field."""

from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS
from scipy.spatial import KDTree

from ..arrays import Arrays, Floats
from ..data.blanks import find_blanks
from ..data.fits import Plane, Window, open_plane
from ..data.geometry import Grid, locate
from ..errors import InputError
from .config import RotationConfig
from .maps import pixel_positions, pixels_to_sky
from .psf import differ, header_beam, width

FEWEST_FLUXES = 20
PER_BEAM = 8  # finer pixels are averaged in blocks,
PER_FIELD = 100  # as they are, with no beam, beyond so many across the field


def read_flux(path: Path, config: RotationConfig, field: Arrays) -> Floats:
    """The map may have pixels of its own, but must have been seen through the same beam."""
    with open_plane(path) as plane:
        if "beam" in field and (own := header_beam(plane)) and differ(own, field):
            raise InputError(
                f"data.flux: {path} has a beam of {width(own):.3g} arcsec, and the velocities one "
                f"of {width(field):.3g}; give a map at their resolution, or data.flux: none"
            )
        to_sky, window = _place(plane, config, field)
        image = plane.read(window)
    corner = np.array([window[1].start, window[0].start, 1])
    return near_field(image, np.column_stack([to_sky[:, :2], to_sky @ corner]), field)


def near_field(image: Floats, to_sky: Floats, field: Arrays) -> Floats:
    """Those pixels whose light may reach a velocity. A flux of exactly 0 is taken for a blank."""
    pixel = np.sqrt(abs(np.linalg.det(to_sky[:, :2])))
    beam = width(field) if "beam" in field else 0.0
    side = max(int((beam / PER_BEAM or 2 * _radius(field) / PER_FIELD) / pixel), 1)
    columns = np.dstack([*pixel_positions(to_sky, image.shape), image])
    known = np.isfinite(image) & (image != 0) & ~np.isin(image, find_blanks(image))
    row, column = np.nonzero(known)
    block = np.unique(row // side * image.shape[1] + column // side, return_inverse=True)[1]
    counts = np.bincount(block)
    fluxes = np.column_stack([np.bincount(block, x) / counts for x in columns[known].T])
    points = np.column_stack([field["x"], field["y"]])
    tree = KDTree(points)
    margin = np.maximum(tree.query(points, [4])[0][:, 0], beam)
    distance, nearest = tree.query(fluxes[:, :2])
    return np.asarray(fluxes[distance <= 1.001 * margin[nearest]])


def shows_a_galaxy(fluxes: Floats) -> bool:
    return bool(np.sum(fluxes[:, 2] > 0) >= FEWEST_FLUXES and np.ptp(fluxes[:, 2]) > 0)


def _radius(field: Arrays) -> float:
    return float(np.hypot(field["x"], field["y"]).max())


def _place(plane: Plane, config: RotationConfig, field: Arrays) -> tuple[Floats, Window]:
    """From the map's pixels to the field's offsets; and the part of it that is of use."""
    target = config.target
    if "to_sky" in field:
        to_sky = field["to_sky"]
        if plane.wcs is None or not str(field["wcs"]):
            if plane.shape != field["owner"].shape:
                raise InputError(
                    f"data.flux: {plane.path} is not on the velocities' pixels, and no WCS relates "
                    "the two; give a map of the same shape"
                )
            return to_sky, plane.whole
        wcs = WCS(fits.Header.fromstring(str(field["wcs"])))
        origin = wcs.pixel_to_world(*np.linalg.solve(to_sky[:, :2], -to_sky[:, 2])).icrs
        place = {"ra": origin.ra.deg, "dec": origin.dec.deg, "x": None, "y": None}
        target = target.model_copy(update=place)
    try:
        scale = None if plane.wcs else config.data.pixel_scale
        grid: Grid = locate(target, plane.shape, plane.wcs, scale)
    except InputError as error:
        raise InputError(f"data.flux: {error}") from None
    return pixels_to_sky(grid), grid.around(2 * _radius(field) / grid.pixel_scale)
