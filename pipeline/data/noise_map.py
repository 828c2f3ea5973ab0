"""An image's noise, measured on the image: the sky's, and that of the sources' own photons."""

from typing import NamedTuple

import numpy as np
from astropy.stats import mad_std
from scipy import ndimage

from ..arrays import Bools, Floats
from ..errors import InputError
from .smoothing import MAD_TO_SIGMA, Binned, Smoothed, blur, box_sums

LAG = 4  # pixels; resampling does not correlate those this far apart
CLIP = 4.5  # sigma
BOX = 64  # pixels; the scale on which the sky's noise may vary
UNEVEN = 0.08  # boxes whose noise differs by a larger share show that it does
FEWEST_PAIRS = 200
SKY_LEFT_IN = 10.0  # sigma; a sky this high was not subtracted
RESAMPLED = 0.8  # below this share of the sky's variance, the finest detail was smoothed
# Applied along both axes, this passes little but what is finer than the PSF.
HIGH_PASS = np.array([1, -2, 1]) / np.sqrt(6)


class MeasuredNoise(NamedTuple):
    sigma: Floats  # NaN where there are no data
    sky: float  # the typical sigma of blank sky
    gain: float  # photons per unit of the image; inf if the sources add no noise that shows


def measure_noise(pixels: Floats) -> MeasuredNoise:
    """sigma^2 = sky^2 + light / gain, for pixels that are NaN where there are no data."""
    good = np.isfinite(pixels)
    steps = _steps(pixels)
    # In a coarsely rounded image most steps are 0.
    steps = steps[np.isfinite(steps)]
    rough = float(mad_std(steps) or steps.std()) if steps.size else 0.0
    if not rough > 1e-6 * np.max(abs(pixels[good]), initial=0):
        raise InputError("the image shows no noise to measure; give data.sigma")
    plane = Smoothed(Binned.of_pixels(pixels, rough), 1.0).plane
    y, x = np.ogrid[: pixels.shape[0], : pixels.shape[1]]
    light = _smooth(pixels, 1.0) - (plane.level + plane.slope_x * x + plane.slope_y * y)
    broad = _smooth(light, 2.5)
    first = _sky_sigma(_steps(pixels), rough)
    blank = _blank(light / first, broad / first)
    sky = _sky_sigma(_steps(np.where(blank, pixels, np.nan)), rough)
    if np.ptp(sky) and np.ptp(first):  # a box with no blank sky is no noisier than its own pixels
        sky = np.minimum(sky, first)
    stars = ndimage.maximum_filter(light - broad > 0.3 * abs(broad) + 2 * sky, 7)
    typical = float(np.median(sky))
    detail = _finest_detail(np.where(stars, np.nan, pixels / sky))
    level = float(np.median(pixels[blank]))
    if level > SKY_LEFT_IN * typical and _mean_power(detail[blank]) < RESAMPLED:
        growth = 1 / level  # the sky's photons tell more than detail that resampling has dimmed
    else:
        growth = _growth(detail, light / typical, blank) / typical
    sigma = sky * np.sqrt(1 + growth * np.maximum(light, 0))
    return MeasuredNoise(sigma, typical, 1 / (growth * typical**2) if growth else np.inf)


def _smooth(pixels: Floats, width: float) -> Floats:
    good = np.isfinite(pixels)
    return blur(np.where(good, pixels, 0), width) / np.where(good, blur(good, width), np.nan)


def _blank(light: Floats, broad: Floats) -> Bools:
    """The pixels away from all sources, or else the darkest tenth."""
    blank = good = np.isfinite(light)
    every = max(int(np.sqrt(good.size / 1e5)), 1)
    for _ in range(3):
        sources = np.zeros(good.shape, bool)
        for image, lag in ((light, LAG), (broad, 3 * LAG)):
            sample = np.where(blank, image, np.nan)[::every, ::every]
            steps = _steps(sample, -(-lag // every))
            if not np.isfinite(steps).any():
                return blank
            sources |= image > CLIP * mad_std(steps, ignore_nan=True)
        blank = good & ~ndimage.maximum_filter(sources, 5)
        if blank.sum() < 0.1 * good.sum():
            return np.asarray(broad <= np.nanquantile(broad, 0.1))
    return blank


def _steps(pixels: Floats, lag: int = LAG) -> Floats:
    """Differences that cancel smooth light, and scatter as the pixels do."""
    lag = min(lag, min(pixels.shape) // 2)
    steps = np.full(pixels.shape, np.nan)
    across = pixels[:, lag:] - pixels[:, :-lag]
    steps[lag:, lag:] = (across[lag:] - across[:-lag]) / 2
    return steps


def _sky_sigma(steps: Floats, rough: float) -> Floats:
    """One value for all pixels, unless the depth plainly varies, as on a mosaic."""
    if np.isfinite(steps).sum() < FEWEST_PAIRS:
        return np.full(steps.shape, rough)
    sigma = np.full(steps.shape, 2 * rough)
    for _ in range(3):
        used = abs(steps) < CLIP * sigma
        squares = np.where(used, steps, 0) ** 2
        sums, counts = (box_sums(a, BOX) for a in (squares, used.astype(float)))
        overall = np.sqrt(sums.sum() / counts.sum())
        known = counts > BOX**2 / 4
        boxes = np.sqrt(sums / np.maximum(counts, 1))
        if known.sum() < 4 or np.quantile(abs(boxes[known] / overall - 1), 0.9) < UNEVEN:
            sigma = np.full(steps.shape, overall)
        else:
            nearest = ndimage.distance_transform_edt(~known, return_indices=True)[1]
            zoomed = ndimage.zoom(
                boxes[tuple(nearest)], BOX, order=1, mode="nearest", grid_mode=True
            )
            sigma = np.maximum(zoomed[: steps.shape[0], : steps.shape[1]], overall / 10)
    return sigma


def _finest_detail(pixels: Floats) -> Floats:
    """Independent pixels keep their variance."""
    for axis in (0, 1):
        pixels = ndimage.correlate1d(pixels, HIGH_PASS, axis, mode="constant", cval=np.nan)
    return pixels


def _mean_power(detail: Floats) -> float:
    """NaN if there are too few values."""
    power = detail[np.isfinite(detail)] ** 2
    if power.size < FEWEST_PAIRS:
        return np.nan
    return float(power[power <= (CLIP * MAD_TO_SIGMA) ** 2 * np.median(power)].mean())


def _growth(detail: Floats, light: Floats, blank: Bools) -> float:
    """k in: variance = the sky's x (1 + k light), by maximum likelihood; both in sigma.

    Resampling dims the finest detail alike on the sky and on the galaxy, so their ratio stands.
    """
    lit, dark = (np.flatnonzero(np.isfinite(detail) & part) for part in (~blank, blank))
    if min(lit.size, dark.size) < FEWEST_PAIRS:
        return 0.0
    used = np.concatenate([lit, dark[:: dark.size // 10_000 + 1]])
    power = detail.flat[used] ** 2
    design = np.array([np.ones(used.size), np.maximum(light.flat[used], 0)])
    line = np.array([np.median(power) * MAD_TO_SIGMA**2, 0])
    for _ in range(15 if line[0] > 0 else 0):
        expected = line @ design
        weighted = design / expected**2
        clipped = np.minimum(power, CLIP**2 * expected)
        line = np.maximum(
            np.linalg.pinv(weighted @ design.T) @ weighted @ clipped, [line[0] / 2, 0]
        )
    return float(line[1] / (line[0] if 0 < line[0] < RESAMPLED else 1))
