"""A galaxy's image on square pixels, from either engine."""

import math
from typing import Literal, NamedTuple

import numpy as np

from . import montecarlo
from .arrays import Floats
from .galaxy import Disc, Galaxy
from .ordinates import Ordinates
from .rays import Rays
from .resolution import Resolution

MOST_PIXELS = 4096**2
BORDER = 3  # pixels around the image, which catch the splines' tails


class Image(NamedTuple):
    """Each pixel's share of the dust-free flux, [y, x]."""

    direct: Floats
    scattered: Floats


def render(
    galaxy: Galaxy,
    inclination: float,
    shape: tuple[int, int],
    pixel: float,
    *,
    engine: Literal["ordinates", "montecarlo"] = "ordinates",
    photons: int = 5_000_000,
    seed: int = 0,
    level: int = 0,
) -> Image:
    """The light in each pixel of an image centred on the galaxy.

    x runs along the major axis, and the near side is at low y for an inclination below 90 degrees.
    `photons` and `seed` are for `montecarlo`. Each `level` makes `ordinates` 1.4 times finer.
    """
    if not (min(shape) > 0 and 0 < pixel < math.inf and 0 <= inclination <= 180):
        raise ValueError(
            "need a positive shape and pixel, and an inclination in [0, 180], "
            f"not {shape}, {pixel} and {inclination}"
        )
    if math.prod(shape) > MOST_PIXELS:
        raise ValueError(f"an image has at most {MOST_PIXELS} pixels, not {shape[0]} x {shape[1]}")
    if engine == "montecarlo":
        tally = montecarlo.tally(galaxy, inclination, shape, pixel, int(photons), seed)
        return Image(*montecarlo.shares(tally, int(photons)))
    if engine != "ordinates":
        raise ValueError(f"the engine is 'ordinates' or 'montecarlo', not {engine!r}")

    radius = max(source.radius for source in galaxy.stars)
    cosine = abs(math.cos(math.radians(inclination)))
    columns = 2 if radius < 100 * pixel else 1  # subpixels; a large galaxy is smooth without them
    # Which pixel holds a thin disc's edge is a matter of a small part of a pixel.
    heights = (
        disc.scale_height for disc in (*galaxy.stars, *galaxy.dust) if isinstance(disc, Disc)
    )
    thinnest = max(min(heights, default=math.inf), radius * cosine / 10)
    rows = 2 * min(max(round(3 * pixel / thinnest), 1), 48) + 1
    resolution = Resolution(
        fwhm=1.6 * pixel / columns,
        radius=radius,
        reach=(shape[0] / 2 + BORDER + 1) * pixel,
        row_spacing=pixel / rows,
        sharp=False,
        level=level,
    )
    rays = Ordinates(resolution, galaxy.g).trace(galaxy, inclination)
    if not np.isfinite(rays.flux).all():
        raise ValueError("the galaxy's lengths differ too much for this engine; use 'montecarlo'")
    return Image(*(_into_pixels(part, shape, pixel, rows, columns) for part in rays.split()))


def _into_pixels(
    rays: Rays, shape: tuple[int, int], pixel: float, rows: int, columns: int
) -> Floats:
    """Add up the rays' rows, `rows` to a pixel, and spread them over `columns` subpixels in x."""
    height, width = shape[0] + 2 * BORDER, shape[1] + 2 * BORDER
    flux = rays.flux[0, :, :: 1 if rays.spacing > 0 else -1]
    if height % 2 == 0:  # the pixels' edges run through the middle of a row
        flux = (flux[:, 1:] + flux[:, :-1]) / 2
    first = (flux.shape[1] - height * rows) // 2
    flux = flux[:, first : first + height * rows].reshape(-1, height, rows) @ np.ones(rows, "f4")

    # Three canvas rows hold the whole spline of one row of pixels, so y is not blurred again.
    canvas = Rays(rays.x, flux[None], 3).spread(
        [[columns / pixel, 0], [0, 1]],
        [(width * columns - 1) / 2, (3 * height - 1) / 2],
        (3 * height, width * columns),
    )
    image = canvas.reshape(height, 3, -1).sum(axis=1).reshape(height, width, -1) @ np.ones(columns)
    # Each spline adds a variance of 1/3 subpixel^2, where a subpixel itself would have 1/12.
    image = _unblur(image.clip(0), (2 / 3 - 1 / 12 + (height % 2 == 0) / 4) / rows**2)
    image = _unblur(image.T, (1 / 3 - 1 / 12) / columns**2).T
    return image[BORDER:-BORDER, BORDER:-BORDER].copy()


def _unblur(image: Floats, variance: float) -> Floats:
    """Undo a slight blur along the first axis, conserving flux and leaving no pixel negative."""
    wanted = variance / 2 * np.diff(image, axis=0)  # the flux that each pixel passes to the next
    given = np.zeros_like(image)
    given[:-1] += wanted.clip(0)
    given[1:] -= wanted.clip(None, 0)
    afforded = np.divide(image, given, out=np.ones_like(image), where=given > image)
    passed = wanted * np.where(wanted > 0, afforded[:-1], afforded[1:])
    return np.asarray(image - np.diff(passed, axis=0, prepend=0, append=0)).clip(0)
