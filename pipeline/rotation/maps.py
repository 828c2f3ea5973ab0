"""Velocity maps in FITS images, each pixel with its position on the sky."""

from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from scipy.ndimage import binary_erosion, binary_fill_holes

from ..arrays import Arrays, Bools, Floats
from ..config.base import to_unit
from ..data.fits import Plane, open_fits, open_plane, reading, split_extension
from ..data.geometry import Grid, locate
from ..data.maps import read_map
from ..data.masks import read_mask
from ..errors import InputError
from .config import RotationConfig
from .manga import is_maps_file, read_maps_file

MOST_PIXELS = 4096**2
FEWEST_IN_ISOPHOTE = 20
VELOCITY_NAMES = ("VEL", "VELOCITY", "V", "VLOS")
ERROR_NAMES = ("ERR", "ERROR", "VAR", "VARIANCE", "IVAR")


def read_velocity_map(config: RotationConfig) -> Arrays:
    """Arrays as `velocity.read_field` gives, but with x, y, v and dv as images."""
    assert config.data.map is not None
    file, extension = split_extension(config.data.map)
    with open_fits(file) as hdus, reading(file):
        if is_maps_file(hdus):
            return read_maps_file(config, hdus)
        names = [hdu.name.upper() for hdu in hdus]
        has_flux = "FLUX" in names and hdus["FLUX"].header["NAXIS"] == 2 and hdus["FLUX"].is_image
    if config.data.tracer is not None:
        raise InputError(f"data.tracer: {file} is not a MaNGA MAPS file; remove the key")
    if extension is None:
        extension = next((name for name in VELOCITY_NAMES if name in names), None)
    with open_plane(_within(file, extension)) as plane:
        field = _read_plane(config, plane, config.data.error or _find_errors(file, plane, names))
    return field | (_shape_of_light(file, field) if has_flux else {})


def map_hdu(data: Arrays, name: str, speeds: Floats) -> Any:
    """A value for each point, as an image on the pixels of the map that `data` came from."""
    header = fits.Header.fromstring(str(data["wcs"]))
    header["BUNIT"] = "km/s"
    return fits.ImageHDU(np.where(data["owner"] >= 0, speeds[data["owner"]], np.nan), header, name)


def _within(file: Path, extension: object) -> Path:
    return file if extension is None else file.with_name(f"{file.name}[{extension}]")


def _find_errors(file: Path, plane: Plane, names: list[str]) -> Path | None:
    own = plane.hdu.name.upper()
    stems = [f"{own}_"]
    if own in ("PRIMARY", "SCI", "DATA", *VELOCITY_NAMES):
        stems += [*(f"{name}_" for name in VELOCITY_NAMES), ""]
    candidates = (stem + suffix for stem in stems for suffix in ERROR_NAMES)
    return next((_within(file, name) for name in candidates if name in names), None)


def _read_plane(config: RotationConfig, plane: Plane, errors: Path | None) -> Arrays:
    if np.prod(plane.shape) > MOST_PIXELS:
        raise InputError(
            f"{plane.path} has {plane.shape[1]} x {plane.shape[0]} pixels, and the limit is "
            f"{MOST_PIXELS:,}; cut the galaxy out"
        )
    target = config.target
    grid = locate(target, plane.shape, plane.wcs, config.data.pixel_scale)
    to_km_s = _unit(config, plane)
    v = plane.read()
    v[_blank(v)] = np.nan
    if config.data.mask is not None:
        v[read_mask(config.data.mask, plane, grid, plane.whole)] = np.nan
    dv = np.zeros(v.shape) if errors is None else _read_errors(errors, plane, grid, to_km_s)
    to_sky = np.linalg.inv(grid.sky_to_pixels) @ np.column_stack([np.eye(2), -grid.centre])
    rows, columns = np.indices(v.shape)
    x, y = np.tensordot(to_sky, [columns, rows, np.ones(v.shape)], 1)
    return {
        **{"x": x, "y": y, "v": v * to_km_s, "dv": dv, "to_sky": to_sky.round(9)},
        "format": np.array("map"),
        "centred": np.array(target.x is not None or target.ra is not None),
        "convention": np.array(_convention(plane)),
        "wcs": np.array("" if grid.wcs is None else grid.wcs.to_header_string()),
    }


def _shape_of_light(file: Path, field: Arrays) -> Arrays:
    """`light_axis_ratio`: that of the faintest isophote that the field's rim hardly cuts."""
    with open_plane(_within(file, "FLUX")) as plane:
        flux = plane.read() if plane.shape == field["v"].shape else np.nan * field["v"]
    covered = np.isfinite(flux) & (flux != 0)
    rim = covered & ~binary_erosion(binary_fill_holes(covered))
    inside = covered & (flux > (np.percentile(flux[rim], 90) if rim.any() else np.inf))
    if inside.sum() < FEWEST_IN_ISOPHOTE:
        return {}
    minor, major = np.linalg.eigvalsh(np.cov(field["x"][inside], field["y"][inside]))
    return {"light_axis_ratio": np.array(np.sqrt(abs(minor) / major).round(2))}


def _convention(plane: Plane) -> str:
    """A moment map keeps its cube's spectral keywords; in VELREF, 256 is added for radio."""
    axes = [str(name) for name in plane.hdu.header["CTYPE*"].values()]
    reference = plane.keyword("VELREF")
    flagged = isinstance(reference, int) and reference > 256
    return "radio" if flagged or any(name.startswith("VRAD") for name in axes) else "optical"


def _unit(config: RotationConfig, plane: Plane) -> float:
    """The map's unit in km/s."""
    unit = config.data.unit or plane.keyword("BUNIT", "UNIT") or "km/s"
    speed = _speed(unit)
    if speed is None:
        raise InputError(
            f"{plane.path} is in '{unit}', which is not a speed. If it does hold velocities, "
            "give data.unit; otherwise name their extension, as in 'map.fits[VEL]'"
        )
    return speed


def _speed(unit: object) -> float | None:
    try:
        return float(to_unit(f"1 {unit}", "km/s"))
    except ValueError:
        return None


def _blank(v: Floats) -> Bools:
    """Pixels that hold a filler, which is a value that lines the map's edge."""
    edge = np.concatenate([v[0], v[-1], v[:, 0], v[:, -1]])
    values, counts = np.unique(edge[np.isfinite(edge)], return_counts=True)
    return np.isin(v, values[counts > len(edge) / 4])


def _read_errors(path: Path, velocities: Plane, grid: Grid, to_km_s: float) -> Floats:
    """In km/s. The extension's name tells errors from variances and inverse variances."""
    with open_plane(path) as plane:
        name, unit = plane.hdu.name.upper(), plane.hdu.header.get("BUNIT")
    power = -0.5 if name.endswith("IVAR") else 0.5 if name.endswith(("VAR", "VARIANCE")) else 1
    values = read_map("data.error", path, grid, velocities.whole)
    if not np.any(values > 0):
        raise InputError(f"data.error: {path} holds no positive value")
    errors: Floats = np.where(values > 0, values, np.nan) ** power
    return errors * (_speed(unit) or to_km_s)
