"""How much of an image a galaxy needs."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..arrays import Floats
from ..config.image import ImageTarget
from ..errors import InputError
from .ellipses import Ellipse, covered_by
from .measure import Measurement, measure
from .neighbours import find_neighbours
from .observation import Observation
from .smoothing import Binned

BOX = 2.5  # the side of a small galaxy's cut-out, in its diameters
NARROWEST = 32.0  # the least half-side in pixels, for the sake of the sky
CHEAP = 100.0  # up to this half-side a cut-out is a square
MARGIN = 0.3  # the sky around a large galaxy's outskirts, as a share of their radius
WIDEST_MARGIN = 60.0  # pixels
SEARCHED = (96, 300, 1000)  # the half-sides of the windows in which it is looked for
SEARCHED_BINS = 600**2
NO_GALAXY = "no galaxy shows at the target's position"


class NoGalaxyError(InputError):
    """Beside other images, one that does not show the galaxy can still be fitted."""


def half_sides(
    read: Callable[[float], Observation], target: ImageTarget, pixel_scale: float, longest: int
) -> Floats:
    """The cut-out's reach from the target along x and y, in pixels.

    `read` gives the square of a half-side, and `longest` is the image's longer side.
    """
    catalogue = (target.d25 or 0) / 2 / pixel_scale
    if 0 < BOX * catalogue <= CHEAP:
        return np.full(2, max(BOX * catalogue, NARROWEST))
    found, sky_to_pixels = _search(read, target, longest, 2 * catalogue)
    square = max(BOX * (catalogue or found.radius / pixel_scale), NARROWEST)
    if not found.detected:
        if not catalogue:
            raise NoGalaxyError(
                f"{NO_GALAXY}; check the position, "
                "or, to fit it anyway, write a config that gives target.d25"
            )
        return np.full(2, square)
    x, y = sky_to_pixels @ [np.sin(np.radians(found.pa)), np.cos(np.radians(found.pa))]
    major = max(found.outer_radius / pixel_scale, catalogue)
    minor = max(found.outer_height / pixel_scale, found.axis_ratio * major)
    outskirts = Ellipse.at(np.zeros(2), major, minor, np.arctan2(y, x))
    needed = np.maximum(outskirts.half_sides + min(MARGIN * major, WIDEST_MARGIN), CHEAP)
    return np.asarray(np.minimum(needed, min(square, SEARCHED[-1])))


def _search(
    read: Callable[[float], Observation], target: ImageTarget, longest: int, least: float
) -> tuple[Measurement, Floats]:
    """In ever larger windows, until one holds the galaxy with room."""
    for half_side in SEARCHED:
        if half_side < min(least, longest, SEARCHED[-1]):
            continue
        window = read(half_side)
        seen = _coarse(window)
        neighbours = covered_by(find_neighbours(seen, target), seen.data.shape)
        found = measure(seen.without(neighbours), target)
        room = half_side * window.pixel_scale / max(2 * found.radius, 1.3 * found.outer_radius)
        if (found.detected and room > 1) or half_side >= longest:
            break
    return found, window.sky_to_pixels


def _coarse(observation: Observation) -> Observation:
    step = int(np.ceil(np.sqrt(observation.data.size / SEARCHED_BINS)))
    if step == 1:
        return observation
    image = Binned.of(observation, step=step)
    good = image.exposure > 0
    return replace(
        observation,
        data=image.data,
        response=np.where(good, image.exposure, image.present),
        sigma=None if image.variance is None else np.sqrt(image.variance),
        good=good,
        psf=np.ones((1, 1)),
        centre=image.target,
        sky_to_pixels=observation.sky_to_pixels / step,
    )
