"""The point-spread function on the image's pixels."""

from pathlib import Path

import numpy as np
from scipy.ndimage import zoom
from scipy.special import erf

from ..arrays import Floats
from ..config.image import ImageData, Moffat
from ..errors import InputError
from .bands import Band, ExtendedPsf
from .choices import Choice, Choices
from .stamps import read_stamp

FWHM_PER_SIGMA = float(np.sqrt(8 * np.log(2)))
LOST = 1e-4
CENTRED = 0.1  # a PSF this near a pixel's centre is not worth interpolating


def make_psf(data: ImageData, band: Band, pixel_scale: float, shape: tuple[int, ...]) -> Floats:
    """Odd-sided, centred, and reaching no further than across an image of this shape.

    The whole PSF sums to 1, so light beyond the array is lost, as it is from the image.
    """
    return choose_psf(data, band, pixel_scale, shape)[0]


def choose_psf(
    data: ImageData, band: Band, pixel_scale: float, shape: tuple[int, ...]
) -> tuple[Floats, Choices]:
    reach = (shape[0] - 1, shape[1] - 1)
    choices: Choices = {}
    if isinstance(data.psf, Path):
        stamp, scale, choices = read_stamp(data.psf, data.psf_scale, data.psf_sky, pixel_scale)
        if scale is None and band.psf and not np.isclose(pixel_scale, band.psf.pixel, rtol=0.01):
            raise InputError(
                f"data.psf: {data.psf} states no pixel scale, and the image's is not GALEX's own; "
                "give data.psf_scale"
            )
        psf = _resampled(stamp, pixel_scale / (scale or pixel_scale), reach)
        width, reason = _fwhm(stamp) * (scale or pixel_scale), "measured on its image"
    elif isinstance(data.psf, Moffat):
        psf = _moffat(data.psf.fwhm / pixel_scale, data.psf.beta, reach)
        width, reason = data.psf.fwhm, f"a Moffat profile of beta {data.psf.beta:g}"
    elif data.psf is not None:
        psf = _gaussian(data.psf / FWHM_PER_SIGMA / pixel_scale, reach)
        width, reason = data.psf, "a Gaussian"
    elif band.psf is not None:
        psf = _extended(band.psf, pixel_scale, reach)
        width = 2 * band.psf.core_radius * np.sqrt(2 ** (1 / band.psf.core_slope) - 1)
        reason = "GALEX's own, with its wings"
    else:
        raise InputError(
            "only GALEX has a built-in PSF; "
            "give data.psf: a FITS image, a FWHM such as '0.8 arcsec', or {fwhm: 0.8, beta: 3}"
        )
    if width > max(shape) * pixel_scale:
        raise InputError(
            f"data.psf has a FWHM of {width:.3g} arcsec, wider than the whole cut-out; "
            "check its unit, or give a PSF image's data.psf_scale"
        )
    return psf, {"psf": Choice(f"PSF of FWHM {width:.2f} arcsec", reason), **choices}


def read_psf(path: Path, scale: float | None, pixel_scale: float, reach: tuple[int, int]) -> Floats:
    """A PSF image on pixels of `pixel_scale`. `scale` overrules the one in its header."""
    stamp, scale, _ = read_stamp(path, scale, None, pixel_scale)
    return _resampled(stamp, pixel_scale / (scale or pixel_scale), reach)


def core_width(psf: Floats) -> float:
    """The sigma, in pixels, of the Gaussian that has the same noise-equivalent area."""
    return float(psf.sum() / np.sqrt(4 * np.pi * np.sum(psf**2)))


def _offsets(half: float) -> Floats:
    return np.arange(-int(half), int(half) + 1, dtype=float)


def _crop(psf: Floats, reach: tuple[int, int]) -> Floats:
    rows, columns = (max(side // 2 - most, 0) for side, most in zip(psf.shape, reach, strict=True))
    return psf[rows : psf.shape[0] - rows, columns : psf.shape[1] - columns]


def _gaussian(sigma: float, reach: tuple[int, int]) -> Floats:
    """A Gaussian, integrated over each pixel."""
    y, x = (_offsets(min(6 * sigma + 1, most)) for most in reach)
    shares = [np.diff(erf(np.append(t - 0.5, t[-1] + 0.5) / sigma / 2**0.5)) / 2 for t in (y, x)]
    return np.asarray(np.outer(*shares))


def _moffat(fwhm: float, beta: float, reach: tuple[int, int]) -> Floats:
    """A Moffat profile, integrated over each pixel, out to where it holds all but `LOST`."""
    alpha = fwhm / 2 / np.sqrt(2 ** (1 / beta) - 1)
    edge = alpha * np.sqrt(np.expm1(min(-np.log(LOST) / (beta - 1), 50))) + 1
    y, x = (_offsets(min(edge, most)) for most in reach)
    nodes, weights = np.polynomial.legendre.leggauss(int(min(2 + 8 / fwhm, 24)))
    psf = np.zeros((y.size, x.size))
    for i, j in np.ndindex(nodes.size, nodes.size):
        squared = (x + nodes[i] / 2) ** 2 + (y[:, None] + nodes[j] / 2) ** 2
        psf += (1 + squared / alpha**2) ** -beta * weights[i] * weights[j] / 4
    psf *= (beta - 1) / (np.pi * alpha**2)
    return psf / max(float(psf.sum()), 1.0)


def _extended(profile: ExtendedPsf, pixel_scale: float, reach: tuple[int, int]) -> Floats:
    """The profile holds the native pixel already, so only a larger pixel's excess is added."""
    native = _offsets(profile.extent / 2 / profile.pixel) * profile.pixel
    total = profile(np.hypot(native, native[:, None])).sum() * profile.pixel**2
    excess = np.sqrt(max(pixel_scale**2 - profile.pixel**2, 0))
    nodes, weights = np.polynomial.legendre.leggauss(1 + int(2 * excess))
    y, x = (
        _offsets(min(profile.extent / 2 / pixel_scale + 1e-3, most)) * pixel_scale for most in reach
    )
    psf = np.zeros((y.size, x.size))
    for i, j in np.ndindex(nodes.size, nodes.size):
        radius = np.hypot(x + nodes[i] * excess / 2, y[:, None] + nodes[j] * excess / 2)
        psf += profile(radius) * weights[i] * weights[j] / 4
    psf *= pixel_scale**2 / total
    return psf / max(float(psf.sum()), 1.0)


def _resampled(psf: Floats, step: float, reach: tuple[int, int]) -> Floats:
    centre = _centre(psf)
    psf = _without_negative_wings(psf, centre)
    for axis in (0, 1):
        psf = _rebin(psf, axis, centre[axis], step, reach[axis])
    return _crop(psf, reach)


def _fwhm(psf: Floats) -> float:
    """In pixels: the diameter of a circle with the area that lies above half the peak."""
    half = int(np.sqrt(np.sum(psf > psf.max() / 2))) + 2
    core = psf[tuple(slice(max(round(c) - half, 0), round(c) + half + 1) for c in _centre(psf))]
    factor = max(100 // half, 1)
    fine = zoom(core, factor, grid_mode=True, mode="nearest")
    return float(2 * np.sqrt(np.sum(fine > fine.max() / 2) / np.pi) / factor)


def _without_negative_wings(psf: Floats, centre: list[float]) -> Floats:
    """Normalised, and ending where the enclosed light peaks: beyond, too much sky was taken off.

    Negative pixels within are noise, and stay, since clipping them would add a false wing.
    """
    y, x = np.indices(psf.shape)
    ring = np.rint(np.hypot(y - centre[0], x - centre[1])).astype(int)
    enclosed = np.cumsum(np.bincount(ring.ravel(), psf.ravel()))
    return np.asarray(np.where(ring <= enclosed.argmax(), psf, 0) / enclosed.max())


def _centre(psf: Floats) -> list[float]:
    """The core's centroid as (row, column), under a window that ignores wings and noise."""
    grid = np.indices(psf.shape)
    centre = np.array(np.unravel_index(psf.argmax(), psf.shape), dtype=float)
    width = max(np.sqrt(np.sum(psf > psf.max() / 2) / np.pi), 1.0)
    for _ in range(20):
        weight = psf * np.exp(-np.sum((grid - centre[:, None, None]) ** 2, axis=0) / width**2 / 2)
        centre = np.sum(grid * weight, axis=(1, 2)) / weight.sum()
    return [float(round(c) if abs(c - round(c)) < CENTRED else c) for c in centre]


def _rebin(psf: Floats, axis: int, centre: float, step: float, reach: int) -> Floats:
    """Share the light among pixels `step` wide, by a spline through its running sum."""
    from scipy.interpolate import make_interp_spline

    side = psf.shape[axis]
    running = np.cumsum(np.insert(psf, 0, 0.0, axis), axis)
    half = min(np.ceil(max(centre + 0.5, side - 0.5 - centre) / step - 0.501), reach)
    edges = centre + step * (np.arange(-half, half + 2) - 0.5)
    spline = make_interp_spline(np.arange(side + 1) - 0.5, running, min(5, side), axis=axis)
    return np.asarray(np.diff(spline(np.clip(edges, -0.5, side - 0.5)), axis=axis))
