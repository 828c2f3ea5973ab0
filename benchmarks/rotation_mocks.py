"""Mock velocity fields that share no code, and no covariance, with the rotation model."""

from dataclasses import dataclass

import numpy as np
from astropy.io import fits
from scipy.ndimage import gaussian_filter
from scipy.signal import fftconvolve
from scipy.spatial.distance import cdist
from scipy.special import i0e, i1e, k0e, k1e


def disc_and_halo(x):
    """Freeman's disc, with a scale length of 1.5, in an isothermal halo."""
    y = x / 3
    disc = 2.2 * y**2 * (i0e(y) * k0e(y) - i1e(y) * k1e(y)) * 2
    return np.sqrt(disc + 0.7 * (1 - 4 / x * np.arctan(x / 4)))


def with_bulge(x):
    """The same, at 85% of its speed, about a Plummer sphere that steepens the rise."""
    return np.sqrt(0.72 * disc_and_halo(x) ** 2 + 0.6 * x**2 / (x**2 + 0.25) ** 1.5)


SHAPES = {
    "tanh": np.tanh,
    "arctan": lambda x: 2 / np.pi * np.arctan(2 * x),
    "disc_and_halo": disc_and_halo,
    "with_bulge": with_bulge,
}


@dataclass(frozen=True)
class Galaxy:
    """A disc built from vectors in (east, north, away from us). Its side at pa + 90 is far."""

    pa: float = 60.0
    incl: float = 55.0
    x_c: float = 0.2
    y_c: float = -0.3
    v_sys: float = 20.0
    v_max: float = 220.0
    r_turn: float = 3.0
    expansion: float = 0.0  # as a share of the rotation
    bar: float = 0.0  # the peak of its tangential speed; the radial one is half of that
    bar_angle: float = 40.0
    shape: str = "tanh"

    def v_rot(self, r):
        return self.v_max * SHAPES[self.shape](r / self.r_turn)

    def radii(self, x, y):
        pa, east, north = np.radians(self.pa), x - self.x_c, y - self.y_c
        minor = (east * np.cos(pa) - north * np.sin(pa)) / np.cos(np.radians(self.incl))
        return np.hypot(east * np.sin(pa) + north * np.cos(pa), minor)

    def v_2t(self, r):
        return self.bar * (r / self.r_turn) * np.exp(1 - r / self.r_turn)

    def velocities(self, x, y):
        pa, incl = np.radians([self.pa, self.incl])
        major = np.array([np.sin(pa), np.cos(pa), 0])
        minor = np.array([np.cos(pa) * np.cos(incl), -np.sin(pa) * np.cos(incl), np.sin(incl)])
        pole = np.cross(major, minor)
        east, north = x - self.x_c, y - self.y_c
        position = np.column_stack([east, north, -(east * pole[0] + north * pole[1]) / pole[2]])
        r = np.linalg.norm(position, axis=1)
        outward = position / r[:, None]
        phase = 2 * (np.arctan2(position @ minor, position @ major) - np.radians(self.bar_angle))
        tangential = self.v_rot(r) - self.v_2t(r) * np.cos(phase)
        radial = self.expansion * self.v_rot(r) - self.v_2t(r) / 2 * np.sin(phase)
        return self.v_sys + tangential * np.cross(pole, outward)[:, 2] + radial * outward[:, 2]


def random_galaxy(rng):
    pa, incl, v_max, r_turn = rng.uniform([0, 35, 120, 2], [360, 70, 280, 6])
    return Galaxy(pa, incl, *rng.normal(0, [0.5, 0.5, 50]), v_max, r_turn)


def footprint(count, radius=12.0):
    """About `count` square spaxels in a circle: x, y and errors that grow outwards."""
    step = radius * np.sqrt(np.pi / count)
    half = int(radius / step)
    x, y = step * np.mgrid[-half : half + 1, -half : half + 1].reshape(2, -1)
    r = np.hypot(x, y) / radius
    return x[r <= 1], y[r <= 1], 3 + 6 * r[r <= 1] ** 2


def smoothed_noise(x, y, width, rng):
    """Unit noise on a footprint's grid: white noise, blurred by a Gaussian of that sigma."""
    step = np.diff(np.unique(x)).min()
    margin = int(4 * width / step) + 1
    column, row = (np.rint((axis - axis.min()) / step).astype(int) + margin for axis in (x, y))
    white = rng.standard_normal((row.max() + margin + 1, column.max() + margin + 1))
    impulse = np.pad([[1.0]], margin)
    gain = np.linalg.norm(gaussian_filter(impulse, width / step))
    return gaussian_filter(white, width / step)[row, column] / gain


def rough_noise(x, y, length, rng):
    """Unit noise with the correlation exp(-d / length), from the whole covariance matrix."""
    positions = np.column_stack([x, y])
    factor = np.linalg.cholesky(np.exp(-cdist(positions, positions) / length))
    return factor @ rng.standard_normal(len(x))


def white(x, y, dv, rng):
    return dv * rng.standard_normal(len(x))


def seeing(x, y, dv, rng):
    """The noise itself is blurred, as in a data cube."""
    return dv * (0.95 * smoothed_noise(x, y, 1.0, rng) + 0.31 * rng.standard_normal(len(x)))


def arms(x, y, dv, rng):
    """White noise, and smooth motions of 8 km/s."""
    return dv * rng.standard_normal(len(x)) + 8 * smoothed_noise(x, y, 2.0, rng)


def turbulence(x, y, dv, rng):
    """White noise, and rough motions of 8 km/s."""
    return dv * rng.standard_normal(len(x)) + 8 * rough_noise(x, y, 3.0, rng)


def write_table(path, x, y, v, dv):
    np.savetxt(path, np.column_stack([x, y, v, dv]), "%.4f", ",", header="x,y,v,dv", comments="")
    return path


def gaussian_beam(major, minor=None, pa=0.0):
    """A function of offsets east and north, from FWHMs."""
    sine, cosine = np.sin(np.radians(pa)), np.cos(np.radians(pa))

    def beam(x, y):
        along, across = x * sine + y * cosine, x * cosine - y * sine
        return 16.0 ** -((along / major) ** 2 + (across / (minor or major)) ** 2)

    return beam


def observe(velocities, light, beam, side, pixel, fine=7):
    """Images of the flux and of the first moment, north up and east left, by brute force."""
    step, margin = pixel / fine, side // 2 * fine
    north, west = step * (
        np.indices((side * fine + 2 * margin,) * 2) - (side * fine - 1) / 2 - margin
    )
    kernel = beam(-west, north)[margin:-margin, margin:-margin]
    brightness = light(-west, north)
    v = velocities(-west.ravel() + 1e-9, north.ravel()).reshape(north.shape)
    centres = slice(margin + fine // 2, -margin, fine)
    flux, moment = (
        fftconvolve(image, kernel / kernel.sum(), "same")[centres, centres]
        for image in (brightness, brightness * v)
    )
    return flux, moment / flux


def write_maps(path, pixel, cards, **images):
    """Extensions by name, centred on RA 150, Dec 2."""
    middle = (len(next(iter(images.values()))) + 1) / 2
    header = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": 150.0, "CRVAL2": 2.0}
    header |= {"CRPIX1": middle, "CRPIX2": middle, "CDELT1": -pixel / 3600, "CDELT2": pixel / 3600}
    hdus = (fits.ImageHDU(x, fits.Header(header | cards), name) for name, x in images.items())
    fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(path, overwrite=True)
    return path


def smeared_maps(galaxy, radius, fwhm, pixel, rng, blurred_noise=False):
    """A disc of this radius with a nucleus, spiral arms in its light, and motions of 5 km/s."""
    scale, nucleus, phase = rng.uniform([radius / 4.5, 0, 0], [radius / 2.5, 2, 2 * np.pi])
    waves = rng.normal(0, 4 / radius, (2, 40)), rng.uniform(0, 2 * np.pi, 40)

    def light(x, y):
        r = galaxy.radii(x, y) / scale
        arms = np.cos(2 * np.arctan2(y, x) + 5 * np.log(r + 0.3) + phase) * np.tanh(r) ** 2
        return np.exp(-r) * (1 + 0.4 * arms) + nucleus * np.exp(-5 * r)

    def velocities(x, y):
        motions = sum(
            np.cos(kx * x + ky * y + at) for kx, ky, at in zip(*waves[0], waves[1], strict=True)
        )
        return galaxy.velocities(x, y) + 5 * motions / np.sqrt(20)

    side = 2 * int((radius + fwhm) / pixel) + 1
    flux, v = observe(velocities, light, gaussian_beam(fwhm), side, pixel)
    north, west = pixel * (np.indices(v.shape).reshape(2, -1) - side // 2)
    noise = rng.standard_normal((2, side**2))
    if blurred_noise:
        smooth = [smoothed_noise(west, north, fwhm / 2.355, rng) for _ in noise]
        noise = 0.95 * np.array(smooth) + 0.31 * noise
    noise = noise.reshape(2, side, side)
    faintest = np.exp(-radius / scale)
    dv = np.hypot(2, 10 * np.sqrt(faintest / flux.clip(faintest)))
    v = np.where(flux > faintest, v + dv * noise[0], np.nan)
    return {"VEL": v, "VEL_ERR": dv, "FLUX": flux + faintest / 8 * noise[1]}
