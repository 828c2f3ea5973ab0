"""MAPS files of MaNGA's data-analysis pipeline, as the survey's documentation describes them."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Arrays, Floats
from ..config.base import suggest
from ..data.fits import Plane, split_extension
from ..errors import InputError
from .config import LIGHT_SPEED, RotationConfig
from .psf import header_beam

STARS, GAS = "STELLAR_VEL", "EMLINE_GVEL"
FLUX = {STARS: "SPX_MFLUX", GAS: "EMLINE_GFLUX"}
BIN_CHANNEL = {STARS: 1, GAS: 3}
H_ALPHA = "Ha-6564"
CRITICAL = 1 << 30  # in DAPQUAL


def is_maps_file(hdus: Any) -> bool:
    return "BINID" in hdus and (STARS in hdus or GAS in hdus)


def read_maps_file(config: RotationConfig, hdus: Any) -> Arrays:
    """Images of x, y, v, dv and `bin`, with the header's photometry as `catalogue_*`."""
    _refuse_other_keys(config)
    name, channel, tracer = _tracer(config, hdus)

    def image(extension: str, plane: Any = channel) -> Floats:
        if extension not in hdus:
            raise InputError(f"{config.data.map} lacks the extension {extension} of a MAPS file")
        return np.array(hdus[extension].data[plane], float)

    bins = image("BINID", BIN_CHANNEL[name]).astype(int)
    inverse_variance = image(f"{name}_IVAR")
    good = (bins >= 0) & (image(f"{name}_MASK") == 0) & (inverse_variance > 0)
    spaxels = image("SPX_SKYCOO", ...)
    # In the hybrid scheme the gas is fitted spaxel by spaxel, though the stars are binned.
    binned = len(np.unique(bins[good])) < good.sum()
    x, y = image("BIN_LWSKYCOO", ...) if binned else spaxels
    rows, columns = np.nonzero(good)
    pixels = np.column_stack([columns, rows, np.ones(len(rows))])
    plane = Plane(Path(hdus.filename()), hdus[STARS if STARS in hdus else GAS], hdus[0].header)
    wcs, light = plane.wcs, {}
    if (flux := FLUX[name]) in hdus:
        flagged = image(f"{flux}_MASK") != 0 if f"{flux}_MASK" in hdus else bins < 0
        light = {
            "flux_image": np.where(flagged, np.nan, image(flux)),
            "chosen_flux": np.array(flux),
        }
    return {
        **{"x": x, "y": y, "v": np.where(good, image(name), np.nan), "bin": bins},
        "dv": np.where(good, inverse_variance, np.nan) ** -0.5,
        "to_sky": np.linalg.lstsq(pixels, spaxels[:, good].T)[0].T.round(6),
        "format": np.array("manga"),
        "convention": np.array("rest"),
        "centred": np.array(True),
        "wcs": np.array("" if wcs is None else wcs.to_header_string()),
        "unit": np.array(1.0),
        "chosen_map": np.array(name),
        "chosen_tracer": np.array(tracer),
        "critical": np.array(bool(int(hdus[0].header.get("DAPQUAL", 0)) & CRITICAL)),
        **light,
        **header_beam(plane),
        **_photometry(hdus[0].header),
        **_redshift(hdus[0].header),
    }


def _refuse_other_keys(config: RotationConfig) -> None:
    keys = [f"data.{k}" for k in ("error", "mask", "unit") if getattr(config.data, k) is not None]
    keys += ["target.x and y"] * (config.target.x is not None)
    if keys:
        raise InputError(f"{keys[0]}: a MaNGA MAPS file brings its own; remove the key")


def _tracer(config: RotationConfig, hdus: Any) -> tuple[str, Any, str]:
    """The extension, the index of its channel, and its name as a tracer."""
    assert config.data.map is not None
    stellar = str(split_extension(config.data.map)[1]).upper() == STARS or GAS not in hdus
    wanted = config.data.tracer or ("stars" if stellar else "gas")
    if wanted.casefold() == "stars":
        return STARS, ..., "stars"
    header = hdus[GAS].header if GAS in hdus else {}
    lines = {str(header[key]): int(key[1:]) - 1 for key in header if re.fullmatch(r"C\d+", key)}
    line = H_ALPHA if wanted.casefold() == "gas" else wanted
    for name, channel in lines.items():
        if name.casefold() == line.casefold():
            return GAS, channel, name
    raise InputError(
        f"data.tracer = {wanted}: {config.data.map} has no line {line}; "
        + suggest(line, ["stars", *lines])
    )


def _redshift(header: Any) -> Arrays:
    """That which the pipeline took off the velocities."""
    cz = header.get("SCINPVEL", 0)
    return {"catalogue_redshift": np.array(round(cz / LIGHT_SPEED, 6))} if cz > 0 else {}


def _photometry(header: Any) -> Arrays:
    pa, ellipticity, r_eff = (header.get(key) for key in ("ECOOPA", "ECOOELL", "REFF"))
    if None in (pa, ellipticity, r_eff) or (pa, ellipticity, r_eff) == (0, 0, 1):
        return {}
    if r_eff <= 0 or not 0 <= ellipticity < 1:
        return {}
    values = {"pa": pa, "axis_ratio": 1 - ellipticity, "r_eff": r_eff}
    return {f"catalogue_{name}": np.array(value, float) for name, value in values.items()}
