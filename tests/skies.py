"""Small synthetic images with known answers, made without the product's own code."""

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS

from dustlane.configuration import parse_config
from dustlane.data.image import read_observation

RA, DEC, SCALE = 150.0, 50.0, 1.5
SHAPE = (70, 90)
EXPOSURE, SKY = 1000.0, 4e-4


def sky_wcs(shape=SHAPE, turn=0.0, mirrored=False):
    """The target is in the middle. `turn` is in degrees."""
    wcs = WCS(naxis=2)
    wcs.wcs.ctype = ["RA---TAN", "DEC--TAN"]
    wcs.wcs.crval = [RA, DEC]
    wcs.wcs.crpix = [(shape[1] + 1) / 2, (shape[0] + 1) / 2]
    cos, sin = np.cos(np.radians(turn)), np.sin(np.radians(turn))
    wcs.wcs.cd = np.array([[cos, -sin], [sin, cos]]) * [1 if mirrored else -1, 1] * SCALE / 3600
    return wcs


def east_north(wcs, shape=SHAPE):
    """Each pixel's offset from the target in arcsec."""
    ra, dec = wcs.pixel_to_world_values(*np.indices(shape)[::-1])
    return (ra - RA) * 3600 * np.cos(np.radians(dec)), (dec - DEC) * 3600


def blob(wcs, shape=SHAPE, *, total=5.0, major=12.0, minor=3.5, pa=60.0, at=(0, 0)):
    """The rate of an elliptical Gaussian; lengths are sigmas in arcsec."""
    east, north = (
        offset - centre for offset, centre in zip(east_north(wcs, shape), at, strict=True)
    )
    sin, cos = np.sin(np.radians(pa)), np.cos(np.radians(pa))
    squared = ((east * sin + north * cos) / major) ** 2 + ((east * cos - north * sin) / minor) ** 2
    return total * np.exp(-squared / 2) * SCALE**2 / (2 * np.pi * major * minor)


def star(wcs, at, total=0.5, shape=SHAPE):
    return blob(wcs, shape, total=total, major=2.0, minor=2.0, at=at)


def photons(rate, exposure=EXPOSURE, seed=0):
    return np.random.default_rng(seed).poisson(rate * exposure).astype(np.float32)


def save(path, pixels, wcs=None, **cards):
    header = fits.Header() if wcs is None else wcs.to_header()
    header.update(cards)
    fits.writeto(path, pixels, header, overwrite=True)
    return path


def configure(image, target=None, **data):
    """A GALEX FUV config for an image; a key given as None is left out."""
    data = {"image": image, "response": EXPOSURE, "band": "galex_fuv", **data}
    target = {"ra": RA, "dec": DEC, "distance": 100, **(target or {})}
    return parse_config({"data": data, "target": target}, image.parent)


def observe(image, target=None, **data):
    return read_observation(configure(image, target, **data).images[0])
