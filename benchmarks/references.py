"""What the engines are held to: SKIRT's images, random galaxies, and the measure of error."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from astropy.io import fits
from scipy.ndimage import convolve1d, gaussian_filter

from rt_core import DustDisc, Galaxy, SersicBulge, StellarDisc, montecarlo
from rt_core.factors import FITTED
from rt_core.ordinates import Ordinates
from rt_core.resolution import Resolution

SKIRT_IMAGES = Path(__file__).resolve().parents[1] / "tests" / "data" / "skirt"
SKIRT_SHAPES = SKIRT_IMAGES / "shapes"
FWHM = 3.26  # kpc: the GALEX PSF at the distance of FGC 79


class Case(NamedTuple):
    """A galaxy, SKIRT's image of it (direct plus scattered), and a realisation of its noise."""

    name: str
    galaxy: Galaxy
    inclination: float
    pixel: float
    image: np.ndarray
    noise: np.ndarray


class Reference(NamedTuple):
    """A Monte Carlo image, and a realisation of the noise in direct + scattered."""

    direct: np.ndarray
    scattered: np.ndarray
    noise: np.ndarray

    @property
    def image(self):
        return self.direct + self.scattered


def skirt_cases(folder=SKIRT_IMAGES):
    """The 14 SKIRT images of plain discs, or the 6 of SKIRT_SHAPES, in order of name."""
    return [_read_case(path) for path in sorted(folder.glob("*.fits.gz"))]


def _read_case(path):
    with fits.open(path) as hdus:
        header = hdus[0].header
        image = hdus["DIRECT"].data.astype(float) + hdus["SCATTERED"].data
        noise = hdus["NOISE_A"].data.astype(float)

    def disc(kind):
        length, height, radius = (header[f"{key}_{kind}"] for key in "HZR")
        return {"scale_length": length, "scale_height": height, "radius": radius}

    dust = [
        DustDisc(tau=header[f"TAU{n}"], hole_radius=header.get("R_HOLE", 0), **disc(f"D{n}"))
        for n in ("", "2")
        if f"TAU{n}" in header
    ]
    stars = StellarDisc(
        break_radius=header.get("R_BREAK"), outer_scale_length=header.get("H_OUT"), **disc("S")
    )
    galaxy = Galaxy(stars=[stars], dust=dust, albedo=header["ALBEDO"], g=header["G"])
    name = path.name.removesuffix(".fits.gz")
    return Case(name, galaxy, header["INCL"], header["PIXKPC"], image, noise)


def binned(image, side=3):
    return image.reshape(len(image) // side, side, -1, side).sum(axis=(1, 3))


def blurred(image, pixel, fwhm=FWHM):
    sigma = fwhm / np.sqrt(8 * np.log(2)) / pixel
    return gaussian_filter(np.asarray(image, float), sigma, mode="constant", truncate=6)


def relative_rms(difference, reference, pixel, fwhm=FWHM):
    """The rms of difference / reference, both blurred, where the latter is over 5% of its peak."""
    difference, reference = (blurred(image, pixel, fwhm) for image in (difference, reference))
    bright = reference > 0.05 * reference.max()
    return float(np.sqrt(np.mean((difference[bright] / reference[bright]) ** 2)))


def image_error(image, reference, noise, pixel, fwhm=FWHM):
    """The relative rms difference from the reference, less the reference's noise in quadrature."""
    difference = relative_rms(image - reference, reference, pixel, fwhm)
    scatter = relative_rms(noise, reference, pixel, fwhm)
    return float(np.sqrt(np.maximum(difference**2 - scatter**2, 0)))


def random_galaxies(n, seed):
    """`n` pairs (galaxy, inclination) from all over the prior; a larger `n` only adds more.

    The even-numbered ones lie within 15 degrees of edge-on, the others anywhere.
    """
    rng = np.random.default_rng(seed)

    def log_uniform(low, high):
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    def draw(tilt):
        stars = StellarDisc(
            scale_length=log_uniform(1, 150),
            scale_height=log_uniform(0.01, 3),
            radius=rng.uniform(15, 35),
        )
        dust = DustDisc(
            tau=log_uniform(0.05, 10),
            scale_length=log_uniform(1, 150),
            scale_height=log_uniform(0.05, 5),
            radius=rng.uniform(stars.radius, 35),
        )
        albedo, g = rng.uniform(0, 0.7), rng.uniform(0, 0.8)
        return Galaxy(stars=[stars], dust=[dust], albedo=albedo, g=g), 90 + rng.uniform(-tilt, tilt)

    return [draw(tilt=90 if number % 2 else 15) for number in range(n)]


def real_galaxies(n, seed):
    """`n` triples (galaxy, inclination, FWHM) like those that are fitted.

    The even-numbered ones are ultraviolet: young stars within the dust, under a wide blur. The
    others are optical, with a bulge. Many have a thick dust layer, a break, a hole or short dust.
    """
    rng = np.random.default_rng(seed)

    def log_uniform(low, high):
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    def draw(optical):
        radius = rng.uniform(12, 18)
        shape = {"scale_length": log_uniform(2.2, 7), "radius": radius}
        if rng.random() < 0.3:
            shape["break_radius"] = rng.uniform(0.4, 0.8) * radius
            shape["outer_scale_length"] = log_uniform(1, 3)
        height = log_uniform(0.3, 0.9) if optical else log_uniform(0.07, 0.4)
        stars = [StellarDisc(scale_height=height, **shape)]
        rim = radius * rng.uniform(0.3 if optical else 1, 1.3)
        shape = {"scale_length": log_uniform(3, 12), "radius": rim}
        shape["hole_radius"] = rng.uniform(0, 0.4) * rim * (rng.random() < 0.3)
        tau = log_uniform(0.3, 3) * (1 if optical else 2)
        dust = [DustDisc(tau=tau, scale_height=log_uniform(0.12, 0.4), **shape)]
        if rng.random() < 0.5:
            dust.append(DustDisc(tau=tau / 4, scale_height=log_uniform(0.8, 2.5), **shape))
        if optical:
            bulge = {"effective_radius": log_uniform(0.5, 2.5), "index": rng.uniform(1, 4)}
            bulge |= {"flattening": rng.uniform(0.4, 0.9), "luminosity": log_uniform(0.05, 1)}
            stars.append(SersicBulge(radius=radius, **bulge))
        albedo, g = (0.67, 0.54) if optical else (0.4, 0.66)
        fwhm = log_uniform(0.2, 0.8) if optical else log_uniform(0.7, 3)
        inclination = 90 - log_uniform(0.2, 30)
        return Galaxy(stars=stars, dust=dust, albedo=albedo, g=g), inclination, fwhm

    return [draw(optical=number % 2) for number in range(n)]


def render_reference(galaxy, inclination, shape, pixel, photons, seed=0):
    """The mean of two independent Monte Carlo images; half their difference is its noise."""
    half = int(photons) // 2
    first, second = (
        montecarlo.shares(montecarlo.tally(galaxy, inclination, shape, pixel, half, stream), half)
        for stream in (2 * seed, 2 * seed + 1)
    )
    return Reference(*(first + second) / 2, noise=(first - second).sum(axis=0) / 2)


def fitting_engine(galaxy, shape, pixel, fwhm=FWHM, level=0, factors=FITTED):
    """At level 0, the fast engine at the resolution that a fit starts from."""
    resolution = Resolution(
        fwhm=fwhm,
        radius=max(source.radius for source in galaxy.stars),
        reach=shape[0] * pixel / 2 + fwhm,
        row_spacing=fwhm / 4,
        level=level,
    )
    return Ordinates(resolution, galaxy.g, factors)


def render_as_fitted(galaxy, inclination, shape, pixel, fwhm=FWHM, level=0):
    """An image that is right only once blurred."""
    rays = fitting_engine(galaxy, shape, pixel, fwhm, level).trace(galaxy, inclination)
    return into_pixels(rays, shape, pixel)


def into_pixels(rays, shape, pixel):
    padded = np.add(shape, 8)
    image = rays.spread(np.eye(2) / pixel, (padded[::-1] - 1) / 2, padded)
    for axis in (0, 1):  # from a spline's variance of 1/3 to a pixel's of 1/12
        image = convolve1d(image, [-1 / 8, 5 / 4, -1 / 8], axis)
    return image[4:-4, 4:-4]
