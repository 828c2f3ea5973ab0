"""Trace the galaxy at the target's position."""

from typing import NamedTuple, Self

import numpy as np
from scipy import fft, ndimage

from ..arrays import Bools, Floats
from .ellipses import Ellipse
from .observation import Observation
from .smoothing import Binned, Smoothed

CLEAR = 15.0  # smoothing stops once the galaxy's peak stands this many sigma above the sky
DETECTED = 5.0
EDGE = 2.5  # sigma; the faintest isophote that is traced
ISOPHOTE = 0.1  # the galaxy's edge, as a share of the isophote that holds half of its light
FAINTEST = 0.01  # the same for its outskirts, unless the noise ends them first
RESOLVED = 6.0  # bins along the semi-minor axis


class Outline(NamedTuple):
    """The ellipses are in the observation's pixels."""

    smoothed: Smoothed
    edge: Ellipse
    outskirts: Ellipse
    light: Ellipse  # the moments of the light within the edge
    ends_seen: int  # how many ends of the major axis lie on the image
    peak: float  # in sigma
    centred: bool  # on the target, unlike one side of a dust lane

    @property
    def blur(self) -> float:
        """The sigma, in pixels, by which the PSF and the smoothing have spread the light."""
        return self.smoothed.resolution * self.smoothed.image.step

    def clearer_than(self, other: Self) -> bool:
        return (self.centred, self.peak) > (other.centred, 1.1 * other.peak)


def outline(observation: Observation) -> Outline | None:
    """The source at the target; None if there is none.

    The whole image is looked at first, in coarse bins, and then ever smaller windows in finer ones.
    """
    half_side, best = float(max(observation.data.shape)), None
    while True:
        image = Binned.of(observation, half_side)
        found = _clearest(image) if image.exposure.any() else None
        if found and (found.centred or best is None or not best.centred):
            best = found
        if image.step == 1:
            return best
        half_side = min(half_side, max(image.data.shape) * image.step / 2)
        if found and found.centred:
            needed = 2.5 * found.outskirts.semi_axes[1]
            if found.edge.semi_axes[0] > RESOLVED * image.step or needed > 0.8 * half_side:
                return found
            half_side = max(needed, 100)
        else:
            half_side /= 2


def _clearest(image: Binned) -> Outline | None:
    """Smoothed just enough to hold together."""
    best = None
    width = max(image.blur, 1.0)
    while width < max(image.data.shape) / 8:
        found = _trace(Smoothed(image, width))
        if found and found.peak > DETECTED and (best is None or found.clearer_than(best)):
            best = found
        elif best and best.centred:
            break
        if best and best.centred and best.peak > CLEAR:
            break
        width *= 2**0.5
    if best and (width := best.edge.semi_axes[0] / image.step / 6) > best.smoothed.width:
        return _trace(Smoothed(image, width)) or best  # joins arms and knots
    return best


def _trace(smoothed: Smoothed) -> Outline | None:
    image = smoothed.image
    significance = smoothed.significance(smoothed.sky)
    excess = smoothed.rate - smoothed.sky
    distance = np.hypot(*image.offsets) / image.step / smoothed.resolution
    lit = significance > EDGE
    near = lit & (distance < 3)
    if not near.any():
        return None
    seed = np.argmax(np.where(near, excess * np.exp(-(distance**2) / 4), -np.inf))

    def above(level: float) -> Bools:
        """A mask must not cut the galaxy in two."""
        bright = lit & (excess > level)
        labels = ndimage.label(bright | (image.present & ~smoothed.covered), np.ones((3, 3)))[0]
        return np.asarray(bright & (labels == labels.flat[seed]))

    levels = np.sort(excess[above(0)])
    half_light = levels[np.searchsorted(np.cumsum(levels), levels.sum() / 2)]
    filled = smoothed.width > 4 * max(image.blur, 1)  # any dust lane is, by now
    if filled and excess.flat[distance.argmin()] < 0.3 * half_light:
        return None
    half_light = min(half_light, excess.flat[seed])
    body = above(ISOPHOTE * half_light)
    seen = Ellipse.of(body & image.present if (body & image.present).any() else body)
    # Of a galaxy that the image's edge cuts, only the target tells the centre.
    cut = _ends_seen(seen.scaled(1.1), image) < 2 and seen.radius(*image.target) < 0.9
    centre = image.target if cut else _centre_of_symmetry(body, image.target)
    weights = _symmetric_part(body, centre, image)
    edge, light = (Ellipse.of(w, centre if cut else None) for w in (weights, weights * excess))
    centred = bool(edge.radius(*image.target) < 0.5)
    if filled and not centred:
        return None
    if _on_a_slope(excess, smoothed.covered, edge) or _elsewhere(light, smoothed):
        return None
    outskirts = Ellipse.of(_symmetric_part(above(FAINTEST * half_light), centre, image), centre)
    return Outline(
        smoothed,
        image.in_pixels(edge),
        image.in_pixels(outskirts),
        image.in_pixels(light),
        _ends_seen(edge, image),
        float(significance[weights > 0].max()),
        centred,
    )


def _elsewhere(light: Ellipse, smoothed: Smoothed) -> bool:
    """Whether only the smoothing makes a source reach the target."""
    image = smoothed.image
    size = np.sqrt(max(light.semi_axes[1] ** 2 - 4 * smoothed.width**2, 0))
    return bool(np.hypot(*light.centre - image.target) > max(1.5 * size, 6 * max(image.blur, 1)))


def _sampled(pixels: Floats | Bools, x: Floats, y: Floats) -> Floats:
    """0 beyond the array."""
    return np.asarray(ndimage.map_coordinates(pixels, [y, x], float, order=0, mode="grid-constant"))


def _ends_seen(ellipse: Ellipse, image: Binned) -> int:
    return int(_sampled(image.present, *ellipse.tips).sum())


def _on_a_slope(excess: Floats, covered: Bools, edge: Ellipse) -> bool:
    """Whether the outline is only a patch of another source's halo, which has no summit there."""
    y, x = np.nonzero(covered)
    radius = edge.radius(x, y)
    inner, rim = (excess[y, x][ring] for ring in (radius < 0.5, (radius > 0.8) & (radius < 1.2)))
    return bool(inner.size and rim.size and inner.mean() < np.quantile(rim, 0.85))


def _centre_of_symmetry(pixels: Bools, target: Floats) -> Floats:
    """The point near the target about which a half turn keeps most of the pixels."""
    doubled = [fft.next_fast_len(2 * side, real=True) for side in pixels.shape]
    overlap = np.rint(fft.irfft2(fft.rfft2(pixels.astype(float), doubled) ** 2, doubled))
    y, x = np.nonzero(overlap > 0)  # twice the centre of the turn
    distance = np.hypot(x / 2 - target[0], y / 2 - target[1])
    kept = overlap[y, x] * (distance <= distance.min() + np.sqrt(pixels.sum() / np.pi) / 2 + 1)
    return np.asarray(np.mean([x, y], axis=1, where=kept >= 0.95 * kept.max()) / 2)


def _symmetric_part(pixels: Bools, centre: Floats, image: Binned) -> Floats:
    """Weights for the pixels that a half turn keeps, so that a star that touches is lost.

    One whose opposite is masked is kept, and one whose opposite has no data stands for both.
    """
    y, x = np.nonzero(pixels & image.present)
    opposite = 2 * centre[0] - x, 2 * centre[1] - y
    matched = _sampled(ndimage.binary_dilation(pixels), *opposite)
    matched[(_sampled(image.exposure, *opposite) == 0) & (image.exposure[y, x] > 0)] = 1
    weights = np.zeros(pixels.shape)
    weights[y, x] = np.where(_sampled(image.present, *opposite), matched, 2)
    return weights if weights.any() else pixels.astype(float)
