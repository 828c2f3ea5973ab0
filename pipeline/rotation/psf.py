"""The beam of a velocity field, from the config or from the file's header."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Arrays, Floats
from ..config.image import Moffat
from ..data.fits import Plane
from ..data.psf import FWHM_PER_SIGMA, core_width, read_psf
from ..errors import InputError
from .config import EllipticalBeam, VelocityData

CONFLICT = 1.5  # a ratio of widths
PSF_PIXELS = 128  # from the middle of an image of the PSF to its edge, at most
AIPS = re.compile(r"BMAJ=\s*([-+.\dE]+)\s+BMIN=\s*([-+.\dE]+)\s+BPA=\s*([-+.\dE]+)")


def header_beam(plane: Plane) -> Arrays:
    """`beam` holds the FWHMs in arcsec and the position angle; `beam_source`, their keywords."""
    major, minor, angle = (_number(plane.keyword(key)) for key in ("BMAJ", "BMIN", "BPA"))
    if major > 0:
        return _beam(3600 * major, 3600 * (minor if minor > 0 else major), angle, "BMAJ")
    if cleaned := AIPS.findall("\n".join(map(str, plane.header.get("HISTORY", ())))):
        major, minor, angle = map(_number, cleaned[-1])
        if minor > 0:
            return _beam(3600 * major, 3600 * minor, angle, "BMAJ in HISTORY")
    for key in ("RFWHM", "PSFFWHM"):  # MaNGA's and SAMI's
        if (fwhm := _number(plane.keyword(key))) > 0:
            return _beam(fwhm, fwhm, 0.0, key)
    return {}


def read_beam(options: VelocityData, field: Arrays) -> Arrays:
    """The config's beam, or else the header's, which `field` holds."""
    if options.psf == "none":
        return {}
    extent = max(np.ptp(field["x"]), np.ptp(field["y"]))
    own: Arrays = {name: field[name] for name in ("beam", "beam_source") if name in field}
    found = own if options.psf is None else _stated(options, field)
    if not found:
        if options.fibre:
            raise InputError("data.fibre needs the seeing too; give its FWHM as data.psf")
        return {}
    if found["beam"][0] > extent:
        raise InputError(
            f"{found['beam_source']} gives a beam {found['beam'][0]:.4g} arcsec wide, but the "
            f"velocities span only {extent:.3g}. BMAJ is in degrees; give data.psf in arcsec"
        )
    if own and own["beam"][0] <= extent and differ(own, found):
        raise InputError(
            f"data.psf has a FWHM of {width(found):.3g} arcsec, but the header's "
            f"{own['beam_source']} gives {width(own):.3g}; remove the key, or correct the header"
        )
    return found


def width(data: Arrays) -> float:
    """The FWHM of a round beam of the same area."""
    return float(np.sqrt(data["beam"][0] * data["beam"][1]))


def differ(one: Arrays, other: Arrays) -> bool:
    return not 1 / CONFLICT < width(one) / width(other) < CONFLICT


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return 0.0


def _beam(major: float, minor: float, angle: float, source: str) -> Arrays:
    if minor > major:
        major, minor, angle = minor, major, angle + 90
    numbers = [float(f"{x:.5g}") for x in (major, minor, angle)]
    return {"beam": np.array(numbers), "beam_source": np.array(source)}


def _stated(options: VelocityData, field: Arrays) -> Arrays:
    psf = options.psf
    if isinstance(psf, EllipticalBeam):
        return _beam(psf.major, psf.minor, psf.pa, "data.psf")
    if isinstance(psf, Moffat):
        return _beam(psf.fwhm, psf.fwhm, 0.0, "data.psf") | {"beam_beta": np.array(psf.beta)}
    if isinstance(psf, Path):
        return _from_image(psf, options.psf_scale, field)
    assert isinstance(psf, float)
    return _beam(psf, psf, 0.0, "data.psf")


def _from_image(path: Path, scale: float | None, field: Arrays) -> Arrays:
    """Its axes are the map's; for a table, north is up and east left."""
    if "to_sky" in field:
        to_sky: Floats = field["to_sky"][:, :2]
    elif scale is None:
        raise InputError("data.psf: beside a table, an image needs data.psf_scale")
    else:
        to_sky = np.diag([-scale, scale])
    pixel = float(np.sqrt(abs(np.linalg.det(to_sky))))
    image = read_psf(path, scale, pixel, (PSF_PIXELS, PSF_PIXELS))
    fwhm = FWHM_PER_SIGMA * core_width(image) * pixel
    arrays = {"beam_image": image, "beam_to_pixels": np.linalg.inv(to_sky)}
    return _beam(fwhm, fwhm, 0.0, "data.psf") | arrays
