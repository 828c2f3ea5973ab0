"""Velocity maps in FITS images, each pixel with its position on the sky."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from ..arrays import Arrays, Floats
from ..config.base import to_unit
from ..data.fits import Plane, open_plane, open_planes, split_extension
from ..data.geometry import Grid, locate
from ..data.maps import read_map
from ..data.masks import read_mask
from ..data.noise import POWERS, noise_kind
from ..errors import InputError
from . import names
from .config import RotationConfig
from .psf import header_beam

MOST_PIXELS = 4096**2


def read_velocity_map(config: RotationConfig) -> Arrays:
    """Arrays as `read_field` gives, but with x, y, v and dv as images in the file's own `unit`."""
    path = config.data.map
    assert path is not None
    if config.data.tracer is not None:
        raise InputError(f"data.tracer: {path} is not a MaNGA MAPS file; remove the key")
    file, extension = split_extension(path)
    with open_planes(file) as planes:
        images = [each for each in planes if sum(side > 1 for side in each.hdu.shape) == 2]
        if extension is None and len(images) > 1:
            path = _choose(file, images)
        with open_plane(path) as plane:
            alike = [each for each in images if each.shape == plane.shape]
            # Of images that share a name, that of the velocities' own version counts.
            alike.sort(key=lambda each: each.hdu.ver == plane.hdu.ver)
            others = {each.name: each.path for each in alike if each.name != plane.name}
            return _read_plane(config, plane, others)


def map_hdu(data: Arrays, name: str, speeds: Floats) -> Any:
    """A value for each point, as an image on the pixels of the map that `data` came from."""
    header = fits.Header.fromstring(str(data["wcs"]))
    header["BUNIT"] = "km/s"
    return fits.ImageHDU(np.where(data["owner"] >= 0, speeds[data["owner"]], np.nan), header, name)


def pixels_to_sky(grid: Grid) -> Floats:
    """The matrix from (column, row, 1) to (east, north)."""
    shift = np.column_stack([np.eye(2), -grid.centre])
    return np.asarray(np.linalg.inv(grid.sky_to_pixels) @ shift, float)


def pixel_positions(to_sky: Floats, shape: tuple[int, ...]) -> Floats:
    """[east or north, row, column]"""
    rows, columns = np.indices(shape)
    return np.tensordot(to_sky, [columns, rows, np.ones(shape)], 1)


def _choose(file: Path, planes: Sequence[Plane]) -> Path:
    """By its name; else by its unit; else the first image, if it has no name of its own."""
    plain = [plane for plane in planes if not names.is_something_else(plane.name)]
    speeds = [plane for plane in plain if _speed(plane.keyword("BUNIT", "UNIT"))]
    named = [plane for plane in plain if names.is_velocity(plane.name)]
    bare = [plane for plane in named if names.words(plane.name) <= names.VELOCITY]
    first = [plane for plane in planes[:1] if not names.words(plane.name)]
    leading = first if first and speeds and speeds[0] is first[0] else []
    found = bare or leading or named or first or speeds or plain
    if len(found) != 1:
        listed = ", ".join(plane.name or "unnamed" for plane in found or planes)
        raise InputError(
            f"{file} does not say which of its images holds the velocities ({listed}); "
            f"name it, as in '{(found or planes)[0].path.name}'"
        )
    return found[0].path


def _read_plane(config: RotationConfig, plane: Plane, others: dict[str, Path]) -> Arrays:
    """`others` are the file's other images of the same shape, by name."""
    if np.prod(plane.shape) > MOST_PIXELS:
        raise InputError(
            f"{plane.path} has {plane.shape[1]} x {plane.shape[0]} pixels, and the limit is "
            f"{MOST_PIXELS:,}; cut the galaxy out"
        )
    options, target = config.data, config.target
    grid = locate(target, plane.shape, plane.wcs, options.pixel_scale)
    unit, v = _unit(config, plane), plane.read()
    masked = np.zeros(v.shape, bool)
    if isinstance(options.mask, Path):
        masked |= read_mask(options.mask, plane, grid, plane.whole)
    chosen = {"map": plane.path}
    for key, kind in {"error": names.ERROR, "flux": names.FLUX, "mask": names.MASK}.items():
        given = getattr(options, key)
        wanted = given is None or (key == "mask" and given != "none")
        if wanted and (name := names.companion(f"data.{key}", plane.name, kind, list(others))):
            chosen[key] = others[name]
    if "mask" in chosen:
        with open_plane(chosen["mask"]) as flags:
            flagged = np.nan_to_num(flags.read()) != 0
        if flagged[np.isfinite(v) & (v != 0)].all():  # so it marks the good pixels
            flagged = ~flagged
            del chosen["mask"]
        masked |= flagged
    errors = chosen.get("error", options.error)
    dv = _read_errors(errors, plane, grid, unit) if isinstance(errors, Path) else np.zeros(v.shape)
    to_sky = pixels_to_sky(grid)
    x, y = pixel_positions(to_sky, plane.shape)
    taken = [*chosen.values(), options.error, options.flux, options.mask]
    return {
        **{"x": x, "y": y, "v": v, "dv": dv, "masked": masked, "to_sky": to_sky.round(9)},
        **{f"chosen_{key}": np.array(_extension(path)) for key, path in chosen.items()},
        "unused": np.array([name for name, path in others.items() if path not in taken], str),
        "unit": np.array(unit),
        "format": np.array("map"),
        "centred": np.array(target.x is not None or target.ra is not None),
        "convention": np.array(_convention(plane)),
        "wcs": np.array("" if grid.wcs is None else grid.wcs.to_header_string()),
        **header_beam(plane),
    }


def _extension(path: Path) -> str:
    """As it is written in brackets; empty for a file's only image."""
    extension = split_extension(path)[1]
    return "" if extension is None else str(extension)


def _convention(plane: Plane) -> str:
    """A moment map keeps its cube's spectral keywords.

    The axis's type decides. Only where it does not, as in AIPS's VELO-HEL, does VELREF, to which
    256 is added for radio velocities (Greisen et al. 2006; wcslib's spcaips).
    """
    axes = " ".join(str(name) for name in plane.header["CTYPE*"].values())
    if re.search(r"\b(VOPT|FELO)", axes):
        return "optical"
    reference = plane.keyword("VELREF")
    flagged = isinstance(reference, int) and reference > 256
    return "radio" if flagged or "VRAD" in axes else "optical"


def _unit(config: RotationConfig, plane: Plane) -> float:
    """The map's unit in km/s."""
    unit = config.data.unit or plane.keyword("BUNIT", "UNIT")
    if unit is None and names.words(plane.name) & names.FLUX and not names.is_velocity(plane.name):
        unit = plane.name
    speed = _speed(unit or "km/s")
    if speed is None:
        raise InputError(
            f"{plane.path} holds '{unit}', which is not a speed. If it does hold velocities, "
            "give data.unit; otherwise name their extension, as in 'map.fits[VEL]'"
        )
    return speed


def _speed(unit: object) -> float | None:
    try:
        return float(to_unit(f"1 {unit}", "km/s"))
    except ValueError:
        return None


def _read_errors(path: Path, velocities: Plane, grid: Grid, to_km_s: float) -> Floats:
    """In km/s. Errors that state no unit have the velocities'."""
    with open_plane(path) as plane:
        if plane.path == velocities.path:
            raise InputError(f"data.error is the velocities; name its extension: {path.name}[ERR]")
        power, unit = POWERS[noise_kind(plane, velocities) or "sigma"], plane.unit
    values = read_map("data.error", path, grid, velocities.whole)
    if not np.any(values > 0):
        raise InputError(f"data.error: {path} holds no positive value")
    for stated in () if unit is None else (unit**power, unit):
        if stated.is_equivalent("km/s"):
            to_km_s = stated.to("km/s")
    errors: Floats = np.where(values > 0, values, np.nan) ** power
    return errors * to_km_s
