"""Filters: their names in headers, their extinction, and GALEX's zero points and PSFs."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval

from ..arrays import Floats
from ..config.base import respell
from ..config.filters import WAVELENGTHS
from ..config.image import ImageSettings
from ..errors import InputError
from .fits import Plane

ALIKE = 0.15  # filters this near in ln(wavelength) may stand in for each other, as V does for r
FILTER_KEYS = ("BAND", "FILTER", "FILTERID", "FILTER1", "FILTER2", "FILTNAME", "FPA.FILTER")
GALEX_NAMES = {"1": "galex_nuv", "2": "galex_fuv", "nuv": "galex_nuv", "fuv": "galex_fuv"}
SLOAN = "sdss|sloan|gunn|hsc|decam|ps1"
JOHNSON = "johnson|cousins|bessell?|harris"


class ExtendedPsf(NamedTuple):
    """K.-I. Seon's fit to the GALEX team's PSF. It includes the 1.5 arcsec pixel."""

    core_radius: float  # arcsec
    core_slope: float
    wing_share: float
    wing_radius: float
    pixel: float = 1.5
    extent: float = 600.0  # the side of the square that holds all the light

    def __call__(self, radius: Floats) -> Floats:
        core = (1 + (radius / self.core_radius) ** 2) ** -self.core_slope
        wing = (1 + (radius / self.wing_radius) ** 2) ** -1.5
        return np.asarray((1 - self.wing_share) * core + self.wing_share * wing)


@dataclass(frozen=True)
class Band:
    name: str = ""
    wavelength: float = 0.0  # Angstrom; 0 if unknown
    extinction: float = 0.0  # A / E(B-V) in the Milky Way
    zero_point: float | None = None  # the AB magnitude of 1 count/s
    psf: ExtendedPsf | None = None


def milky_way_extinction(wavelength: float) -> float:
    """A / E(B-V) by the law of Cardelli, Clayton & Mathis (1989), with R_V = 3.1."""
    x = min(1e4 / wavelength, 8.0)
    if x < 1.1:
        a, b = 0.574 * x**1.61, -0.527 * x**1.61
    elif x < 3.3:
        a = polyval(x - 1.82, [1, 0.17699, -0.50447, -0.02427, 0.72085, 0.01979, -0.7753, 0.32999])
        b = polyval(x - 1.82, [0, 1.41338, 2.28305, 1.07233, -5.38434, -0.62251, 5.3026, -2.09002])
    else:
        far = max(x - 5.9, 0.0)
        a = 1.752 - 0.316 * x - 0.104 / ((x - 4.67) ** 2 + 0.341)
        b = -3.090 + 1.825 * x + 1.206 / ((x - 4.62) ** 2 + 0.263)
        a, b = a - 0.04473 * far**2 - 0.009779 * far**3, b + 0.2130 * far**2 + 0.1207 * far**3
    return round(float(3.1 * a + b), 2)


FUV_PSF = ExtendedPsf(5.1852, 5.0823, 2.7413e-3, 12.603)
NUV_PSF = ExtendedPsf(6.6145, 5.9018, 5.1168e-3, 12.755)

# GALEX's extinction is from Wyder et al. (2007), and its zero points from Morrissey et al. (2007).
BANDS = {
    name: Band(name, wave, milky_way_extinction(wave)) for name, wave in WAVELENGTHS.items()
} | {
    "galex_fuv": Band("galex_fuv", WAVELENGTHS["galex_fuv"], 8.24, 18.82, FUV_PSF),
    "galex_nuv": Band("galex_nuv", WAVELENGTHS["galex_nuv"], 8.2, 20.08, NUV_PSF),
}


def band_name(config: ImageSettings, image: Plane | None) -> str | None:
    """The config's band, or else the header's. A stated wavelength overrules the header."""
    given = config.data.band
    in_header = header_band(image) if image and not config.data.wavelength else None
    numbered = image and image.keyword("BAND") in (1, 2) and not image.keyword("TELESCOP")
    if given and numbered and not given.startswith("galex"):
        return given  # others number their bands too
    if given and in_header and abs(np.log(WAVELENGTHS[given] / WAVELENGTHS[in_header])) > ALIKE:
        raise InputError(
            f"data.band = {given}: the image's header says that it is {in_header}; "
            "correct the band or the image, or overrule the header with data.wavelength"
        )
    return given or in_header


def header_band(image: Plane) -> str | None:
    """The known filter that a header names, as in 'SDSS g', 'HSC-R', 'r.00000' or 'UVW2'."""
    made_by = " ".join(str(image.keyword(key) or "") for key in ("TELESCOP", "INSTRUME")).lower()
    if "irac" in made_by:
        return {1: "irac1", 2: "irac2"}.get(image.keyword("CHNLNUM"))
    for key in FILTER_KEYS:
        written = str(image.keyword(key) or "")
        if not other_telescope(image) and (band := GALEX_NAMES.get(written.lower())):
            return band
        if band := _filter_named(written, made_by):
            return band
    return None


def _filter_named(written: str, made_by: str) -> str | None:
    if re.search("swift|uvot", made_by) or written.upper().startswith("UV"):
        return _known("uvot_" + re.sub("(?i)^uv(ot_)?", "", written))
    if re.search("astrosat|uvit", made_by):
        return _known(f"uvit_{written}")
    if re.search(f"(?i){SLOAN}", written):
        written = re.sub(SLOAN, " ", written.lower())
    elif re.search(f"(?i){JOHNSON}", written):
        written = re.sub(JOHNSON.upper(), " ", written.upper())
    # 'H alpha' is not H, nor 'g-r' g: only a serial number or a prime may follow the name.
    name = re.fullmatch(
        r"[\W_]*(\w+?)(?:['p]|(?<=[ri])2|[ _-]?band)?(?:[\W_]+[a-zA-Z]{0,2}\d.*)?[\W_]*", written
    )
    return name and _known(name[1])


def _known(name: str) -> str | None:
    band = respell(name, WAVELENGTHS)
    return band if band in WAVELENGTHS else None


def other_telescope(image: Plane | None) -> str:
    """The telescope that a header names, unless it is GALEX."""
    name = str((image and image.keyword("TELESCOP")) or "")
    return "" if "galex" in name.lower() else name


def band_of(config: ImageSettings, name: str | None, image: Plane | None) -> Band:
    """With the config's wavelength and extinction. GALEX's calibration is for its own images."""
    data, preset = config.data, BANDS.get(name or "", Band())
    wavelength = data.wavelength or preset.wavelength
    extinction = preset.extinction or (milky_way_extinction(wavelength) if wavelength else 0.0)
    return replace(
        Band() if other_telescope(image) else preset,
        name=name or "",
        wavelength=wavelength,
        extinction=extinction if data.extinction is None else data.extinction,
    )


def needed(key: str, given: float | None, preset: float | None) -> float:
    """The config's value, or else the band's."""
    value = preset if given is None else given
    if value is None:
        raise InputError(f"give data.band (such as galex_fuv, r or V), or else {key}")
    return value
