"""From a galaxy's rays to the pixels of a telescope's image."""

import math
from typing import NamedTuple

import numpy as np
from scipy import fft

from rt_core.arrays import Singles
from rt_core.rays import Rays

from ..arrays import Floats
from ..data.observation import Observation

CUT_OFF = 0.82  # cycles per grain: it hides the engine's slices as well as a blur of that FWHM


class Placement(NamedTuple):
    pa: float  # degrees east of north
    dx: float  # the centre's offset from the target, in the observation's pixels
    dy: float


class Grain(NamedTuple):
    """The model leaves out detail finer than `length` pixels along the position angle `pa`."""

    length: float
    pa: float


class Camera:
    """Spreads rays over a canvas with cubic splines, then applies the PSF and undoes the splines.

    The canvas is the frame plus `margin` pixels, so that light from outside spreads in. The FFT's
    period keeps the PSF from wrapping round for all light within `extent` pixels of the target.
    Each pixel of the picture is the sum of `binning` squared of the observation's.
    """

    def __init__(
        self,
        observation: Observation,
        psf: Floats,
        kpc_per_arcsec: float,
        extent: float,
        margin: float,
        binning: int = 1,
        grain: Grain | None = None,
    ) -> None:
        frame = np.array(observation.data.shape) // binning
        centre = (observation.centre[::-1] + 0.5) / binning - 0.5
        extent, margin = extent / binning, margin / binning
        psf_reach = -(-(np.array(psf.shape) // 2) // binning)
        overflow = extent - np.minimum(centre, frame - 1 - centre)
        border = np.ceil(np.minimum(np.maximum(overflow, 0) + margin, psf_reach) + 2).astype(int)
        unwrapped = 2 * (np.maximum(centre, frame - 1 - centre) + extent)
        period = np.maximum(frame + 2 * border, np.minimum(unwrapped, frame + border + psf_reach))

        self.period = tuple(fft.next_fast_len(math.ceil(side), real=True) for side in period)
        self.canvas = (int(frame[0] + 2 * border[0]), self.period[1])
        self.rows, self.columns = (slice(b, b + n) for b, n in zip(border, frame, strict=True))
        self.target: list[float] = (centre + border)[::-1].tolist()
        to_pixels = observation.sky_to_pixels / binning
        self.to_pixels: list[list[float]] = (to_pixels / kpc_per_arcsec).tolist()
        self.binning = binning
        transfer = _transfer_function(psf, self.period, binning)
        if grain is not None:
            angle = math.radians(grain.pa)
            x, y = to_pixels @ [math.sin(angle), math.cos(angle)] * observation.pixel_scale
            frequency = y * fft.fftfreq(self.period[0])[:, None] + x * fft.rfftfreq(self.period[1])
            transfer *= np.exp(-np.minimum((frequency * grain.length / CUT_OFF) ** 4, 30))
        self.transfer = transfer.astype(np.complex64)

    def expose(self, rays: Rays, at: Placement) -> Singles:
        """Each pixel's share of the dust-free flux, [y, x]."""
        sine, cosine = math.sin(math.radians(at.pa)), math.cos(math.radians(at.pa))
        # The galaxy's x axis points to pa and its y axis to pa - 90, east of north.
        matrix = [(e * sine + n * cosine, n * sine - e * cosine) for e, n in self.to_pixels]
        centre = (self.target[0] + at.dx / self.binning, self.target[1] + at.dy / self.binning)
        canvas = rays.spread(matrix, centre, self.canvas)
        spectrum = fft.fft(fft.rfft(canvas), self.period[0], axis=0, overwrite_x=True)
        spectrum *= self.transfer
        rows = fft.ifft(spectrum, axis=0, overwrite_x=True)[self.rows]
        image: Singles = fft.irfft(rows, self.period[1])[:, self.columns]
        return image


def _transfer_function(psf: Floats, period: tuple[int, ...], binning: int) -> Floats:
    """The transform of the PSF and the binning, over the cubic spline's."""
    fine = [side * binning for side in period]
    offsets = [np.arange(side) - side // 2 for side in psf.shape]
    kept = [(-n <= 2 * o) & (2 * o < n) for o, n in zip(offsets, fine, strict=True)]
    wrapped = np.zeros(fine)
    wrapped[np.ix_(offsets[0][kept[0]], offsets[1][kept[1]])] = psf[np.ix_(*kept)]
    down, across = fft.fftfreq(period[0]), fft.rfftfreq(period[1])
    spectrum = fft.rfft2(wrapped)[np.rint(down * period[0]).astype(int), : len(across)]
    factors = (np.sinc(f) / np.sinc(f / binning) / np.sinc(f) ** 4 for f in (down, across))
    return np.asarray(spectrum * np.outer(*factors))
