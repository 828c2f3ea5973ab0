"""From a galaxy's rays to the pixels of a telescope's image."""

import math

import numpy as np
from scipy import fft

from rt_core.arrays import Singles
from rt_core.rays import Rays

from ..arrays import Floats
from ..data.observation import Observation


class Camera:
    """Spreads rays over a canvas with cubic splines, then applies the PSF and undoes the splines.

    The canvas is the frame plus `margin` pixels, so that light from outside spreads in. The FFT's
    period keeps the PSF from wrapping round for all light within `extent` pixels of the target.
    """

    def __init__(
        self,
        observation: Observation,
        psf: Floats,
        kpc_per_arcsec: float,
        extent: float,
        margin: float,
    ) -> None:
        frame = np.array(observation.data.shape)
        centre = observation.centre[::-1]
        psf_reach = np.array(psf.shape) // 2
        overflow = extent - np.minimum(centre, frame - 1 - centre)
        border = np.ceil(np.minimum(np.maximum(overflow, 0) + margin, psf_reach) + 2).astype(int)
        unwrapped = 2 * (np.maximum(centre, frame - 1 - centre) + extent)
        period = np.maximum(frame + 2 * border, np.minimum(unwrapped, frame + border + psf_reach))

        self.period = tuple(fft.next_fast_len(math.ceil(side), real=True) for side in period)
        self.canvas = (int(frame[0] + 2 * border[0]), self.period[1])
        self.rows, self.columns = (slice(b, b + n) for b, n in zip(border, frame, strict=True))
        self.target: list[float] = (centre + border)[::-1].tolist()
        self.to_pixels: list[list[float]] = (observation.sky_to_pixels / kpc_per_arcsec).tolist()
        self.transfer = _transfer_function(psf, self.period)

    def expose(self, rays: Rays, pa: float, dx: float, dy: float) -> Singles:
        """Each pixel's share of the dust-free flux, [y, x]."""
        sine, cosine = math.sin(math.radians(pa)), math.cos(math.radians(pa))
        # The galaxy's x axis points to pa and its y axis to pa - 90, east of north.
        matrix = [(e * sine + n * cosine, n * sine - e * cosine) for e, n in self.to_pixels]
        canvas = rays.spread(matrix, (self.target[0] + dx, self.target[1] + dy), self.canvas)
        spectrum = fft.fft(fft.rfft(canvas), self.period[0], axis=0, overwrite_x=True)
        spectrum *= self.transfer
        rows = fft.ifft(spectrum, axis=0, overwrite_x=True)[self.rows]
        image: Singles = fft.irfft(rows, self.period[1])[:, self.columns]
        return image


def _transfer_function(psf: Floats, period: tuple[int, ...]) -> Singles:
    """The PSF's transform over the cubic spline's."""
    offsets = [np.arange(side) - side // 2 for side in psf.shape]
    kept = [(-n <= 2 * o) & (2 * o < n) for o, n in zip(offsets, period, strict=True)]
    wrapped = np.zeros(period)
    wrapped[np.ix_(offsets[0][kept[0]], offsets[1][kept[1]])] = psf[np.ix_(*kept)]
    spline = np.outer(np.sinc(fft.fftfreq(period[0])), np.sinc(fft.rfftfreq(period[1]))) ** 4
    transfer: Singles = (fft.rfft2(wrapped) / spline).astype(np.complex64)
    return transfer
