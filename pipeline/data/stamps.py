"""A PSF image as its file has it: the size of its pixels, and the sky beneath it."""

from pathlib import Path

import numpy as np

from ..arrays import Floats
from ..config.units import parse_unit
from ..errors import InputError
from .blanks import find_blanks
from .choices import Choice, Choices
from .fits import Plane, open_plane

MAX_SIDE = 4096
SCALE_KEYS = ("PIXSCALE", "PIXELSCL", "PIXSCL", "SECPIX")
OVERSAMPLING_KEYS = ("OVERSAMP", "OVERSMP", "OVERSAMPLE", "OVERSAMPLING", "OSAMP", "SUBSAMP")
LEAST_SKY = 0.03  # of a stamp's light
FLAT = 1.25  # from a stamp's edges to its corners, even a wing of r^-2 falls by 1.8


def read_stamp(
    path: Path, scale: float | None, sky: float | None, pixel_scale: float
) -> tuple[Floats, float | None, Choices]:
    """The pixels less their sky, and their size in arcsec if it is stated here or in the file."""
    choices: Choices = {}
    with open_plane(path, ("psf",)) as plane:
        if max(plane.shape) > MAX_SIDE:
            raise InputError(f"data.psf: {path} is wider than the limit of {MAX_SIDE} pixels")
        psf = plane.read()
        if scale is None:
            scale, reason = _stated_scale(plane, pixel_scale)
            subject = f"PSF pixels of {scale or pixel_scale:.4g} arcsec"
            choices["psf_scale"] = Choice(subject, reason, scale)
    psf[np.isin(psf, find_blanks(psf))] = np.nan
    if sky is None and (sky := _sky(path, psf)):
        share = sky * np.isfinite(psf).sum() / np.nansum(psf)
        reason = f"the flat level at its edges, {share:.0%} of its light"
        choices["psf_sky"] = Choice(f"A sky of {sky:.4g} is taken off the PSF", reason, sky)
    psf = np.nan_to_num(psf - (sky or 0))
    if not psf.sum() > 0:
        raise InputError(f"data.psf: the pixels of {path} do not sum to a positive number")
    return psf, scale, choices


def _sky(path: Path, psf: Floats) -> float:
    """The level of a star's cut-out where it has stopped falling; 0 if it has no such pedestal."""
    y, x = (np.linspace(-1, 1, side) for side in psf.shape)
    radius = np.where(np.isfinite(psf), np.hypot(y[:, None], x), 0)
    edges, corners = psf[(radius > 0.8) & (radius <= 1)], psf[radius > 1.1]
    if min(psf.shape) < 9 or not (edges.size and corners.size):
        return 0.0
    level = float(np.median(corners))
    light = level * np.isfinite(psf).sum()
    if not 0 < LEAST_SKY * np.nansum(psf) < light or level == np.nanmax(psf):
        return 0.0
    if np.median(edges) < FLAT * level:
        return level
    if light > np.nansum(psf) / 2:
        raise InputError(
            f"data.psf: most of the light in {path} is a level of {level:.3g} that reaches its "
            "corners; give a wider image, or state its sky as data.psf_sky"
        )
    return 0.0


def _stated_scale(plane: Plane, pixel_scale: float) -> tuple[float | None, str]:
    """Arcsec per pixel, and what says so. All that the header says must agree."""

    def number(key: str) -> float:
        value = plane.header.get(key)
        return abs(float(value)) if type(value) in (int, float) else 0.0

    def same(first: float, second: float) -> bool:
        return bool(np.isclose(first, second, rtol=0.02))

    said = {key: number(key) for key in SCALE_KEYS if number(key)}
    step, unit = number("CD1_1") or number("CDELT1"), parse_unit(str(plane.header.get("CUNIT1")))
    if plane.wcs is not None:
        degrees = float(np.sqrt(abs(np.linalg.det(plane.wcs.pixel_scale_matrix))))
        said |= {} if same(degrees, 1) else {"WCS": 3600 * degrees}
    elif step and unit is not None and unit.is_equivalent("arcsec"):
        said |= {} if step * unit == 1 * parse_unit("deg") else {"CDELT1": unit.to("arcsec", step)}
    elif 0 < step < 0.01:
        said["CDELT1"] = 3600 * step
    elif step not in (0, 1) and not said and not same(step, pixel_scale):
        raise InputError(
            f"data.psf: {plane.path} has CDELT1 = {step:g} in no unit; give data.psf_scale"
        )
    samples = {key: 1 / number(key) for key in OVERSAMPLING_KEYS if number(key)}
    for key, share in (samples | {"PSF_SAMP": number("PSF_SAMP")}).items():
        # A stated size may be for another detector's pixels, unless it is the image's own.
        if share and all(same(scale, pixel_scale) for scale in said.values()):
            said[key] = share * pixel_scale
    if not said and type(inherited := plane.keyword(*SCALE_KEYS)) is float and inherited > 0:
        said["first header"] = inherited
    if not said:
        return None, "the image's, as its header states none"
    (first, scale), *others = said.items()
    for key, other in others:
        if not same(scale, other):
            raise InputError(
                f"data.psf: the pixels of {plane.path} are {scale:.4g} arcsec by its {first}, "
                f"but {other:.4g} by its {key}; give data.psf_scale"
            )
    return float(scale), f"from its {first}"
