"""An image's flux scale: from the config, the header's unit or zero point, or the band."""

import re
from typing import Any, NamedTuple

import numpy as np

from ..config.image import ImageData, ImageSettings
from ..config.units import parse_unit
from ..errors import InputError
from .bands import Band, needed, other_telescope
from .choices import STATED, Choice, Choices
from .fits import Plane

LIGHT_SPEED = 2.99792458e18  # Angstrom/s
AB_ZERO = 3631.0  # Jy
JANSKY = 1e-23  # erg/s/cm2/Hz
RECALIBRATED = 0.3  # mag: two zero points that differ by more contradict each other
AB_KEYS = ("MAGZERO", "PHOTZP", "ABMAGZP", "ZPAB", "ZP_AB")
# These are as often Vega magnitudes, or for one second of a longer exposure.
LOOSE_KEYS = ("MAGZPT", "MAGZP", "MAG_ZP", "ZEROPT", "ZEROPNT", "ZPT", "ZP", "ZPMAG", "PHOTZPT")
VEGA_BANDS = re.compile(r"[UBVRIYJH]|Ks?|irac.|uvot.*")


class Calibration(NamedTuple):
    unit_flux: float  # the nu F_nu outside the Milky Way that gives a rate of 1
    rate_unit: str
    choices: Choices


class _ZeroPoint(NamedTuple):
    magnitude: float
    source: str
    certain: bool = True  # that it is the AB magnitude of pixels that sum to 1

    def __str__(self) -> str:
        return f"{self.magnitude:.2f} by {self.source}"


def calibrate(config: ImageSettings, band: Band, image: Plane | None, scale: float) -> Calibration:
    needed("data.wavelength", None, band.wavelength or None)
    data, written = config.data, stated_unit(config.data, image)
    if re.match(r"(?i)((ab|st)?mag(nitudes?)?|log(10)?|dex)\b", written):
        raise InputError(f"the image is in {written}; the fit needs one that is linear in flux")
    counted = not data.gaussian or data.response is not None
    jansky = flux_density(written, band.wavelength, scale)
    if data.gaussian and counted and (jansky or _is_count_rate(written, image, blank=False)):
        raise InputError(
            "data.response: the image is a rate or a flux already, so with data.sigma it needs "
            "no response; remove the key"
        )
    said = []
    if jansky and not counted:
        said.append(_ZeroPoint(-2.5 * np.log10(jansky / AB_ZERO), f"the unit {written}"))
    if image and not (said and data.unit):
        said += _header_zero_points(image, band, counted)
    is_rate = counted or _is_count_rate(written, image, blank=True)
    chosen = _settle(data, said, band.zero_point if is_rate else None, image)

    subject = f"Zero point {chosen.magnitude:.2f} AB"
    if data.zero_point is not None:
        choices = {"zero_point": Choice(subject, STATED)}
    elif jansky and not counted:
        choices = {"unit": Choice(subject, f"from {chosen.source}", written)}
    else:
        choices = {"zero_point": Choice(subject, f"from {chosen.source}", chosen.magnitude)}
    if data.unit and image and (own := image.keyword("BUNIT", "SIGUNIT")) and own != data.unit:
        choices["unit"] = Choice(f"{subject} and unit {data.unit}", f"in place of BUNIT = {own}")
    magnitude = chosen.magnitude - band.extinction * config.target.ebv
    unit_flux = AB_ZERO * JANSKY * 10 ** (-0.4 * magnitude) * LIGHT_SPEED / band.wavelength
    in_counts = counted or (is_rate and chosen.magnitude == band.zero_point)
    return Calibration(unit_flux, "ct/s" if in_counts else str(_pixel_unit(written)), choices)


def _settle(
    data: ImageData, said: list[_ZeroPoint], preset: float | None, image: Plane | None
) -> _ZeroPoint:
    """The config's, else the header's, else the band's; none may contradict an earlier one."""
    certain = [point for point in said if point.certain]

    def agree(first: float, second: float) -> bool:
        return abs(first - second) < RECALIBRATED

    if data.zero_point is not None:
        stated = data.zero_point
        if certain and not data.unit and not any(agree(stated, p.magnitude) for p in certain):
            raise InputError(
                f"data.zero_point = {stated:g}, but the image's is {certain[0]}; remove the key, "
                "or overrule the header by giving data.unit too, such as 'ct'"
            )
        return _ZeroPoint(stated, "the config")
    for other in certain[1:]:
        if not agree(certain[0].magnitude, other.magnitude):
            raise InputError(
                f"the image's zero point is {certain[0]}, but {other}; give data.zero_point"
            )
    if certain:
        return certain[0]
    if preset and all(agree(preset, point.magnitude) for point in said):
        return _ZeroPoint(preset, "GALEX's calibration")
    if said:
        cause = f"the image's zero point is {said[0]}, but that may be Vega's, or per second"
    elif other_telescope(image) and (data.band or "").startswith("galex"):
        cause = f"the image is from {other_telescope(image)}, so GALEX's zero point does not apply"
    else:
        cause = (
            f"the image's unit ({stated_unit(data, image) or 'not given'}) does not fix its flux"
        )
    raise InputError(
        f"{cause}; give data.zero_point, the AB magnitude of a source whose pixels sum to 1 "
        "(per second, if there is a response), or data.unit, such as Jy"
    )


def _header_zero_points(image: Plane, band: Band, counted: bool) -> list[_ZeroPoint]:
    def number(key: str) -> float:
        value = image.keyword(key)
        return float(value) if isinstance(value, int | float) and value > 0 else 0.0

    unit, seconds = str(_pixel_unit(str(image.keyword("BUNIT") or ""))), number("EXPTIME")
    exposure = 0.0 if unit.endswith("/ s") or not seconds else 2.5 * float(np.log10(seconds))
    found = []
    for key in filter(number, AB_KEYS + LOOSE_KEYS):
        comment = (image.header if key in image.header else image.primary).comments[key]
        ab = re.search(r"AB", f"{key} {comment}") or (
            key in AB_KEYS and not VEGA_BANDS.fullmatch(band.name) and "vega" not in comment.lower()
        )
        per_second = exposure and re.search(r"(?i)sec|\b1 ?s\b|/ ?s\b", comment)
        certain = bool(ab and not per_second and not counted)
        found.append(_ZeroPoint(number(key), f"the header's {key}", certain))
    if number("FPA.ZP") and seconds:  # Pan-STARRS; a single exposure's is for its own counts
        stack = bool(image.keyword("STK_TYPE", "STK_ID")) and not counted
        found.append(_ZeroPoint(number("FPA.ZP") + exposure, "the header's FPA.ZP", stack))
    if number("PHOTFLAM") and number("PHOTPLAM") and re.match("electron|ct", unit):  # HST
        jansky = number("PHOTFLAM") * number("PHOTPLAM") ** 2 / LIGHT_SPEED / JANSKY
        magnitude = -2.5 * float(np.log10(jansky / AB_ZERO)) + (0 if counted else exposure)
        known = bool(seconds) or unit.endswith("/ s")
        found.append(_ZeroPoint(round(magnitude, 4), "the header's PHOTFLAM", known))
    return found


def stated_unit(data: ImageData, image: Plane | None) -> str:
    return data.unit or str((image and image.keyword("BUNIT", "SIGUNIT")) or "")


def _is_count_rate(unit: str, image: Plane | None, blank: bool) -> bool:
    """GALEX leaves BUNIT blank, and tells by the file's name; failing that, `blank` is assumed."""
    if not unit:
        named = re.search(r"[-_](cnt|int|intbgsub)[-_.]", image.path.name) if image else None
        return named[1] != "cnt" if named else blank
    return bool(_pixel_unit(unit) == "ct/s")


def _pixel_unit(text: str) -> Any:
    """The astropy unit of one pixel's value; dimensionless if the text names none."""
    import astropy.units as u

    unit = parse_unit(text)
    if not isinstance(unit, u.UnitBase):  # magnitudes do not add
        return u.one
    return unit * u.pix if u.pix in unit.bases else unit


def flux_density(unit: str, wavelength: float, pixel_scale: float) -> float | None:
    """A pixel value of 1 in Jy, if `unit` is a flux density or a surface brightness."""
    import astropy.units as u

    per_frequency = u.spectral_density(wavelength * u.AA) + u.zero_point_flux(AB_ZERO * u.Jy)
    for area in (1, (pixel_scale * u.arcsec) ** 2):
        pixel = area * _pixel_unit(unit)
        if pixel.unit.is_equivalent(u.Jy, per_frequency):
            return float(pixel.to_value(u.Jy, per_frequency))
    return None
