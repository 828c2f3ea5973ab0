"""Survey-like frames with known seeing, noise and stars, made without the product's own code."""

import numpy as np
from astropy.modeling.models import Moffat2D
from scipy.signal import fftconvolve

SKY_NOISE, GAIN = 0.03, 900.0
SAMPLES = (np.arange(5) - 2) / 5  # across a pixel


def moffat_stamp(fwhm, beta=3.0, reach=25, offset=(0, 0), wing=0.0):
    """Integrated over pixels. `wing` is the share of a second profile, which falls as r^-3."""
    fine = (np.arange(-reach, reach + 1)[:, None] + SAMPLES).ravel()
    light = 0
    for share, width, power in ((1 - wing, fwhm, beta), (wing, 3 * fwhm, 1.5)):
        gamma = width / 2 / np.sqrt(2 ** (1 / power) - 1)
        peak = share * (power - 1) / (np.pi * gamma**2)
        light += Moffat2D(peak, *offset, gamma, power)(fine, fine[:, None]) if share else 0
    return light.reshape(2 * reach + 1, 5, 2 * reach + 1, 5).mean(axis=(1, 3))


def add_star(image, x, y, flux, fwhm, reach=25, **shape):
    column, row = round(x), round(y)
    stamp = flux * moffat_stamp(fwhm, reach=reach, offset=(x - column, y - row), **shape)
    left, bottom = max(reach - column, 0), max(reach - row, 0)
    part = image[row - reach + bottom : row + reach + 1, column - reach + left : column + reach + 1]
    part += stamp[bottom : bottom + part.shape[0], left : left + part.shape[1]]


def stars(shape, count, fwhm, rng, fluxes=(5, 500), **profile):
    image = np.zeros(shape)
    for _ in range(count):
        y, x = rng.uniform(0, np.subtract(shape, 1))
        add_star(image, x, y, np.exp(rng.uniform(*np.log(fluxes))), fwhm, **profile)
    return image


def disc(shape, fwhm, peak=6.0, length=14.0, centre=None, angle=30.0):
    """Edge-on and exponential, with a dust lane. `angle` is in degrees from +x."""
    y, x = np.indices(shape) - np.reshape(centre or np.subtract(shape, 1) / 2, (2, 1, 1))
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    along, up = (x * cos + y * sin) / length, (y * cos - x * sin) / length
    light = peak * np.exp(-np.hypot(along, up / 0.2)) * (1 - 0.6 * np.exp(-((up / 0.06) ** 2)))
    return np.maximum(fftconvolve(light, moffat_stamp(fwhm), "same"), 0)


def true_sigma(light):
    return np.sqrt(SKY_NOISE**2 + light / GAIN)


def exposed(light, rng):
    return (light + true_sigma(light) * rng.standard_normal(light.shape)).astype(np.float32)


def half_maximum_width(stamp):
    """The diameter of the area above half of the peak, on a finely interpolated stamp."""
    from scipy.ndimage import map_coordinates

    fine = np.mgrid[-6:6:0.02, -6:6:0.02] + np.reshape(stamp.shape, (2, 1, 1)) // 2
    light = map_coordinates(stamp, fine, order=5)
    return 2 * 0.02 * np.sqrt(np.sum(light > light.max() / 2) / np.pi)
