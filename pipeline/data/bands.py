"""Filters: calibration and the GALEX PSFs."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats
from ..config.image import ImageSettings
from ..errors import InputError
from .fits import Plane

LIGHT_SPEED = 2.99792458e18  # Angstrom/s
JANSKY = 1e-23  # erg/s/cm2/Hz
AB_ZERO = 3631 * JANSKY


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
    wavelength: float | None = None  # Angstrom
    extinction: float | None = None  # A / E(B-V) in the Milky Way
    count_flux: float | None = None  # erg/s/cm2/Angstrom for 1 count/s
    psf: ExtendedPsf | None = None


FUV_PSF = ExtendedPsf(5.1852, 5.0823, 2.7413e-3, 12.603)
NUV_PSF = ExtendedPsf(6.6145, 5.9018, 5.1168e-3, 12.755)

# Extinction is from Wyder et al. (2007) in the UV, and from
# the law of Cardelli, Clayton & Mathis (1989) in the optical.
BANDS = {
    "galex_fuv": Band(1538.6, 8.24, 1.40e-15, FUV_PSF),
    "galex_nuv": Band(2315.7, 8.2, 2.06e-16, NUV_PSF),
    "u": Band(3551.0, 4.90),
    "g": Band(4686.0, 3.79),
    "V": Band(5470.0, 3.12),
    "r": Band(6166.0, 2.73),
}


def band_name(config: ImageSettings, image: Plane | None) -> str | None:
    """The config's band, or else the GALEX band that the header names."""
    written = str(image.keyword("BAND", "FILTER") if image else "").lower()
    galex = image is not None and str(image.keyword("TELESCOP") or "GALEX").upper() == "GALEX"
    named = {"1": "galex_nuv", "2": "galex_fuv", "nuv": "galex_nuv", "fuv": "galex_fuv"}
    in_header = named.get(written) if galex else None
    given = config.data.band
    if given and in_header and given != in_header and BANDS[given].count_flux:
        raise InputError(
            f"data.band = {given}: the image's header says that it is {in_header}; "
            "correct the band or the image"
        )
    return given or (None if config.data.wavelength else in_header)


def needed(key: str, given: float | None, preset: float | None) -> float:
    """The config's value, or else the band's."""
    value = preset if given is None else given
    if value is None:
        raise InputError(f"give data.band (one of {', '.join(BANDS)}), or else {key}")
    return value


def calibrate(
    config: ImageSettings, band: Band, image: Plane | None, pixel_scale: float
) -> tuple[float, str]:
    """The nu F_nu outside the Milky Way that gives a rate of 1, and the rate's unit."""
    data = config.data
    wavelength = needed("data.wavelength", data.wavelength, band.wavelength)
    written = stated_unit(config, image)
    if re.match(r"(?i)(ab|st)?mag(nitudes?)?\b", written):
        raise InputError(f"the image is in {written}; the fit needs one that is linear in flux")
    counted = not data.gaussian or data.response is not None
    unit = "ct/s" if counted else str(_parse_unit(written))
    physical = flux_density(written, wavelength, pixel_scale)
    if data.gaussian and counted and (physical or _is_count_rate(written, image, blank=False)):
        raise InputError(
            "data.response: the image is a rate or a flux already, so with data.sigma it needs "
            "no response; remove the key"
        )
    if data.zero_point is not None:
        f_nu = AB_ZERO * 10 ** (-0.4 * data.zero_point)
    elif not counted and physical:
        f_nu = physical
    elif band.count_flux and (counted or _is_count_rate(written, image, blank=True)):
        f_nu, unit = band.count_flux * wavelength**2 / LIGHT_SPEED, "ct/s"
    else:
        raise InputError(
            f"the image's unit ({written or 'not given'}) does not fix its flux; give "
            "data.zero_point, the AB magnitude of a source whose pixels sum to 1 (per second, "
            "if there is a response), or data.unit, such as Jy"
        )
    if config.target.ebv:
        extinction = needed("data.extinction", data.extinction, band.extinction)
        f_nu *= 10 ** (0.4 * extinction * config.target.ebv)
    return f_nu * LIGHT_SPEED / wavelength, unit


def stated_unit(config: ImageSettings, image: Plane | None) -> str:
    return config.data.unit or str((image and image.keyword("BUNIT", "SIGUNIT")) or "")


def _is_count_rate(unit: str, image: Plane | None, blank: bool) -> bool:
    """GALEX leaves BUNIT blank, and tells by the file's name; failing that, `blank` is assumed."""
    if not unit:
        named = re.search(r"[-_](cnt|int|intbgsub)[-_.]", image.path.name) if image else None
        return named[1] != "cnt" if named else blank
    return bool(
        re.fullmatch(r"cps|(ct|cnt|count|photon)s? ?(/ ?s(ec)?|s-1)(/pix(el)?)?", unit.lower())
    )


def _parse_unit(text: str) -> Any:
    """The astropy unit of one pixel's value; dimensionless if the text names none."""
    import astropy.units as u

    text = re.sub(r"(?i)\s*/\s*pix(el)?|\s+pix(el)?-1", "", text)
    text = {"JY": "Jy", "MJY/SR": "MJy/sr", "nanomaggies": "nanomaggy"}.get(text, text)
    try:
        unit = u.Unit(text)
    except ValueError:
        return u.one
    return unit if isinstance(unit, u.UnitBase) else u.one  # magnitudes do not add


def flux_density(unit: str, wavelength: float, pixel_scale: float) -> float | None:
    """A pixel value of 1 in erg/s/cm2/Hz, if `unit` is a flux density or a surface brightness."""
    import astropy.units as u

    per_frequency = u.spectral_density(wavelength * u.AA) + u.zero_point_flux(3631 * u.Jy)
    for area in (1, (pixel_scale * u.arcsec) ** 2):
        pixel = area * _parse_unit(unit)
        if pixel.unit.is_equivalent(u.Jy, per_frequency):
            return float(pixel.to_value(u.Jy, per_frequency)) * JANSKY
    return None
