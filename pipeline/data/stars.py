"""The stars of a field, and their light out to the wings."""

from typing import NamedTuple

import numpy as np
import sep

from ..arrays import Bools, Floats

BRIGHT = 15.0  # the least signal to noise of a star's peak
LOCUS = 0.1  # stars' half-light radii agree within this share
SHARPEST = 0.6  # pixels; the half-light radius of a cosmic ray or a hot pixel is smaller
MOST, MOST_SATURATED = 25, 6
LINEAR = 0.4  # up to this share of its peak, a saturated star's pixels are trusted
NEAR = 400.0  # pixels; the PSF varies over a frame, so stars nearer to the target are preferred
STAMP = 5.0  # in half-light radii: within this a star's pixels are taken one by one,
WINGS = 50.0  # and out to this as rings
FARTHEST = 150  # pixels
RINGS, SECTORS = 14, 8
UNEVEN = 3.0  # a galaxy's light errs alike in many rings, so each gets this multiple of its error


class FieldStars(NamedTuple):
    """Arrays are [star, sample]. A star's samples are its stamp's pixels, and then its rings."""

    x: Floats  # from the star's centre; a ring's radius
    y: Floats
    values: Floats
    errors: Floats  # inf for a sample that is missing or saturated
    unsaturated: Bools  # [star]
    half_light: float  # radius in pixels


def find_stars(pixels: Floats, sigma: Floats, target: Floats) -> FieldStars | None:
    """Stars are the sharpest sources that share one size. Saturated ones show the wings."""
    missing = ~np.isfinite(pixels + sigma)
    noise = float(np.median(sigma[~missing]))
    # Source Extractor works in single precision.
    image = np.where(missing, 0, (pixels - np.median(pixels[~missing])) / noise)
    image -= sep.Background(image, mask=missing, bw=32, bh=32).back()
    sep.set_extract_pixstack(image.size + 1000)
    sep.set_sub_object_limit(4096)
    found, segments = sep.extract(
        image, 3.0, mask=missing, minarea=4, deblend_nthresh=8, clean=False, segmentation_map=True
    )
    labels = np.arange(len(found)) + 1
    chosen = (found["peak"] > BRIGHT) & (found["a"] < 2 * found["b"])
    chosen &= np.hypot(found["x"] - target[0], found["y"] - target[1]) > 2 * found["a"] + 3
    found, labels = found[chosen], labels[chosen]
    if not len(found):
        return None

    aperture, size = 8.0, 0.0
    for _ in range(2):
        x, y, _ = sep.winpos(image, found["x"], found["y"], aperture / 5, mask=missing)
        sizes = sep.flux_radius(image, x, y, np.full(x.size, aperture), 0.5, mask=missing)[0]
        if not (size := _locus(sizes, found["peak"])):
            return None
        aperture = 4 * size
    whole = (np.minimum(x, y) > aperture) & (x < image.shape[1] - 1 - aperture)
    whole &= y < image.shape[0] - 1 - aperture
    stellar = whole & (abs(np.log(np.maximum(sizes, 1e-3) / size)) < 1.5 * LOCUS)
    if not stellar.any():
        return None
    saturated = (
        whole & (sizes > size) & ~stellar & (found["peak"] > 0.7 * found["peak"][stellar].max())
    )
    remoteness = 1 + (np.hypot(x - target[0], y - target[1]) / NEAR) ** 4
    order = np.argsort(-found["flux"] / np.where(saturated, 1, remoteness))
    used = [*order[stellar[order]][:MOST], *order[saturated[order]][:MOST_SATURATED]]
    samples = [
        _samples(pixels, sigma, segments, labels[i], x[i], y[i], size, saturated[i]) for i in used
    ]
    return FieldStars._make([*np.stack(samples, axis=1), stellar[used], size])


def _locus(sizes: Floats, peaks: Floats) -> float:
    """The smallest size that many bright sources share; 0 if there is none."""
    usable = sizes > SHARPEST
    if not usable.any():
        return 0.0
    brightest = np.argsort(-peaks[usable])[:300]
    logs, weights = np.log(sizes[usable][brightest]), np.minimum(peaks[usable][brightest], 100)
    near = abs(logs - logs[:, None]) < LOCUS
    crowd = near @ weights * np.where(near.sum(axis=1) > 1, 1, 0.1)
    first = logs[crowd > 0.5 * crowd.max()].min()
    densest = np.argmax(np.where(logs < first + 2 * LOCUS, crowd, 0))
    return float(np.exp(np.median(logs[near[densest]])))


def _samples(
    pixels: Floats,
    sigma: Floats,
    segments: np.ndarray,
    label: int,
    x: float,
    y: float,
    size: float,
    saturated: bool,
) -> Floats:
    """One star's row of each array of `FieldStars`."""
    inner = int(np.ceil(STAMP * size))
    outer = max(min(WINGS * size, FARTHEST), 2 * inner)
    rows, columns = (np.arange(-int(outer), int(outer) + 1) + round(c) for c in (y, x))
    box = np.ix_(rows.clip(0, pixels.shape[0] - 1), columns.clip(0, pixels.shape[1] - 1))
    own = (box[0] == rows[:, None]) & (box[1] == columns)
    values, errors = pixels[box], sigma[box]
    own &= np.isfinite(values + errors)
    dx, dy = np.meshgrid(columns - x, rows - y)

    stamp = np.hypot(*np.meshgrid(columns - round(x), rows - round(y))) <= inner
    rings = _rings(dx, dy, np.where(own & ~stamp, values, np.nan), errors, inner, outer)
    # What makes the innermost ring uneven, such as a galaxy, curves the stamp's sky too.
    uneven = rings[3, 0] if np.isfinite(rings[3, 0]) else 0
    kept = (own & np.isin(segments[box], (0, label)))[stamp]
    if saturated:
        kept &= values[stamp] - np.nanmin(values[stamp]) < LINEAR * np.ptp(values[stamp][kept])
    errors = np.where(kept, np.hypot(errors[stamp], uneven), np.inf)
    return np.hstack([[dx[stamp], dy[stamp], np.where(kept, values[stamp], 0), errors], rings])


def _rings(
    x: Floats, y: Floats, values: Floats, errors: Floats, inner: float, outer: float
) -> Floats:
    """Medians ignore spikes and faint neighbours. A star's light is the same in all directions,
    so what differs between a ring's sectors is a galaxy's, and counts as the ring's error."""
    radius, edges = np.hypot(x, y), np.geomspace(inner, outer, RINGS + 1)
    ring = np.where(np.isnan(values), 0, np.digitize(radius, edges)) - 1
    sector = (np.arctan2(y, x) / (2 * np.pi) * SECTORS // 1).astype(int) % SECTORS
    rings = np.array([edges[1:], *np.zeros((2, RINGS)), np.full(RINGS, np.inf)])
    for k in range(RINGS):
        at = ring == k
        light, where = values[at], sector[at]
        parts = [np.median(light[where == each]) for each in np.unique(where)]
        if len(parts) > SECTORS / 2:
            noise = 1.25 * np.median(errors[at]) / np.sqrt(light.size)
            uneven = max(np.var(parts, ddof=1) - 2 * SECTORS * noise**2, 0)
            error = np.sqrt(noise**2 + UNEVEN**2 * uneven)
            rings[:, k] = np.median(radius[at]), 0, np.median(parts), error
    return rings
