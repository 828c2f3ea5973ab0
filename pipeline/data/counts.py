"""Photon counts from count or rate images, and the refusal of anything that is not Poisson."""

import re
from pathlib import Path

import numpy as np
from scipy import ndimage

from ..arrays import Bools, Floats
from ..errors import InputError
from .fits import split_extension

NOT_POISSON = "does not hold Poisson counts, as the Cash likelihood needs"
GAUSSIAN = "or give data.sigma (a map or a number) for a Gaussian likelihood"
FEWEST_SINGLES = 20  # one-photon pixels that it takes to measure a response
FEW_PHOTONS = 4  # up to here a pixel's count is plain even if the response is off by a tenth


def matching_response(image: Path) -> Path | None:
    """The -rrhr file that lies beside a GALEX -cnt or -int file, however it is compressed."""
    file = split_extension(image)[0]
    match = re.fullmatch(r"(.*[-_])(cnt|int)((?:[-_].*)?)\.fit.*", file.name, re.IGNORECASE)
    if match is None:
        return None
    stem = f"{match[1]}rrhr{match[3]}.fit".lower()
    return min((f for f in file.parent.iterdir() if f.name.lower().startswith(stem)), default=None)


def to_counts(
    image: Floats, response: Floats | None, good: Bools, name: str
) -> tuple[Floats, Floats]:
    """Counts and response from a count or rate image, judged by its `good` pixels."""
    refusal = f"{name} {NOT_POISSON}"
    if np.any(image[good] < 0):
        raise InputError(
            f"{refusal}: it has negative pixels, so its sky was subtracted or it was resampled. "
            f"Use the original counts (for GALEX, -cnt with -rrhr), {GAUSSIAN}"
        )
    if _whole(image[good]):
        if response is None:
            raise InputError(
                f"{name} holds counts, but not their exposure; give data.response, a map of "
                f"effective seconds (for GALEX, -rrhr) or a number, {GAUSSIAN}"
            )
        counts = image
    elif response is None:
        response = recover_response(image, good)
        if response is None:
            raise InputError(
                f"{refusal}, and no one-photon level shows in its pixels: it was resampled, or "
                "is too deep to tell. For an original GALEX -int image give its -rrhr map as "
                f"data.response; {GAUSSIAN}"
            )
        counts = image * response
    elif not _whole((counts := image * response)[good]):
        raise InputError(
            f"{refusal}: neither its pixels nor their product with data.response are whole "
            "numbers, so it was resampled or the response is not its own. Use the original counts "
            "and their response map (for GALEX, -rrhr; EXPTIME is not the response); "
            f"for a mock's expected counts set data.noise_free: true; {GAUSSIAN}"
        )
    counts = np.rint(counts)
    ratio, error = _dispersion(counts, good & (response > 0))
    if ratio and not 0.8 - 5 * error < ratio < 1.5 + 5 * error:
        raise InputError(
            f"{refusal}: its variance is {ratio:.2g} times its mean, so it was resampled or "
            f"scaled. Use the original counts, {GAUSSIAN}"
        )
    return counts, response


def unquantised(
    image: Floats, quantum: float, response: Floats | None, good: Bools, name: str
) -> Floats:
    """The counts or rates before lossy compression, if its steps were finer than a photon."""
    for per_unit in () if response is None else (np.ones(image.shape), response):
        photons = image * per_unit
        step, moved = (quantum * per_unit)[good], abs(photons - np.rint(photons))[good]
        if np.all((step < 1) & (moved <= 0.51 * step)):
            return np.asarray(np.rint(photons) / np.where(per_unit > 0, per_unit, 1))
    raise InputError(
        f"{name} {NOT_POISSON}: lossy compression has rounded it in steps of {quantum:.2g}. "
        f"Use a lossless copy{', or give data.response' if response is None else ''}, {GAUSSIAN}"
    )


def _whole(values: Floats) -> bool:
    """Whole numbers, to within a file's rounding; a tiny rate is not a zero."""
    nearest = np.rint(values)
    close = np.all(abs(values - nearest) < 0.05 + 1e-6 * nearest)
    return bool(close and (nearest.any() or not values.any()))


def _dispersion(counts: Floats, good: Bools) -> tuple[float, float]:
    """Variance over mean in the fainter half of the image, and its error.

    Given the sum of a 2 x 2 block, the difference between its diagonals has that sum as its
    variance, however few the photons and whatever the gradient.
    """
    usable = good[1:, 1:] & good[:-1, :-1] & good[1:, :-1] & good[:-1, 1:]
    rising, falling = counts[1:, 1:] + counts[:-1, :-1], counts[1:, :-1] + counts[:-1, 1:]
    total = np.where(usable, rising + falling, 0)
    if np.count_nonzero(total) < 100:
        return 1.0, np.inf
    level = ndimage.uniform_filter(total, 9)
    faint = (total > 0) & (level <= np.median(level[total > 0]))
    squares = (rising - falling)[faint] ** 2 / total[faint]
    return float(np.minimum(squares, 25).mean()), float(2 / np.sqrt(squares.size))


def recover_response(rate: Floats, good: Bools) -> Floats | None:
    """The seconds that make a rate image whole counts, if its faintest pixels leave no doubt.

    A pixel with n photons holds n / response, and the response varies slowly, so the pixels with
    few photons map it. It is 0 where it changes too quickly to follow, as at a masked hot spot,
    and where there are no photons at all, off the detector.
    """
    lit = good & (rate > 0)
    if lit.sum() < FEWEST_SINGLES:
        return None
    lowest = np.partition(rate[lit], FEWEST_SINGLES // 2)[FEWEST_SINGLES // 2]
    singles = lit & (abs(rate / lowest - 1.1) < 0.4)
    response = np.full(rate.shape, 1 / np.median(rate[singles]))
    for _ in range(3):
        photons = np.rint(rate * response)
        few = lit & (photons >= 1) & (photons <= FEW_PHOTONS)
        response = _interpolate(photons / np.where(few, rate, 1), few)
    photons = np.rint(rate * response)
    judged = lit & (photons <= 2 * FEW_PHOTONS)
    misfit = np.where(judged, abs(rate * response - photons), 0)
    ones, zeros = np.sum(photons[lit] == 1), np.sum(rate[good] == 0)
    # A smooth sky is one level too, but with no empty pixels below it.
    if np.mean(misfit[judged] > 0.15) > 0.1 or not FEWEST_SINGLES <= ones < 20 * zeros:
        return None
    exact = (rate > 0) & (photons > 0)
    response[exact] = photons[exact] / rate[exact]
    doubtful = _interpolate((misfit > 0.25).astype(float), judged, 2.5) > 0.05
    return np.where(doubtful | _unexposed(rate == 0, good), 0.0, response)


def _interpolate(values: Floats, known: Bools, reach: float = 1.5) -> Floats:
    """A local mean of the known values, `reach` spacings wide, and wider across their gaps."""
    spacing = np.sqrt(known.size / known.sum())

    def spread(image: Floats) -> Floats:
        far = ndimage.uniform_filter(image, 2 * int(14 * spacing) + 1)
        return np.asarray(ndimage.gaussian_filter(image, reach * spacing) + 1e-3 * far)

    total = spread(np.where(known, values, 0)) + 1e-9 * np.median(values[known])
    return np.asarray(total / (spread(known.astype(float)) + 1e-9))


def _unexposed(empty: Bools, good: Bools) -> Bools:
    """Empty patches too large to be chance: the sky would light some 25 of their pixels."""
    side = 3
    for _ in range(4):  # the patches themselves lower the first estimates of the lit share
        patches = ndimage.maximum_filter(ndimage.minimum_filter(empty, side), side)
        exposed = good if side == 3 else good & ~patches
        side = 2 * int(np.sqrt(25 / np.mean(~empty[exposed])) / 2) + 5
    return np.asarray(ndimage.maximum_filter(ndimage.minimum_filter(empty, side), side))
