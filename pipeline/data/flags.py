"""The flags that an image's own file holds, and the check that no mask hides the galaxy."""

from pathlib import Path

import numpy as np
from scipy import ndimage

from ..arrays import Bools, Floats
from ..errors import InputError
from .fits import Plane, Window
from .geometry import Grid
from .maps import open_map, values_on

# Of the mask planes of HSC and Rubin. Others, such as DETECTED, mark sound pixels.
BAD_PLANES = ("MP_BAD", "MP_SAT", "MP_INTRP", "MP_CR", "MP_NO_DATA", "MP_UNMASKEDNAN")
MOST_LIGHT, MOST_AREA = 0.8, 0.35  # of the galaxy's; a bright nucleus has the light alone
STAR_CORE = 0.1  # of a mask's area: a star has half its light within less


def own_flags(image: Plane) -> Plane | None:
    return next((plane for plane in image.others if plane.role == "mask"), None)


def read_flags(path: Path, bits: int | None, grid: Grid, window: Window) -> Bools:
    """True where one of `bits` is set: by default, those that the header calls bad, or any."""
    with open_map(path, grid, ("mask",)) as plane:
        values = values_on("data.flags", plane, grid, window)
        if bits is None:
            bits = sum(1 << int(plane.header[key]) for key in BAD_PLANES if key in plane.header)
            bits = 1 if plane.keyword("TELESCOP") == "JWST" else bits  # DO_NOT_USE
    if not bits:
        return np.asarray(values != 0)
    return np.asarray(np.isnan(values) | (np.nan_to_num(values).astype(np.int64) & bits != 0))


def require_galaxy_in_view(rate: Floats, masked: Bools, centre: Floats, key: str) -> None:
    """Refuse a mask that covers the source at `centre`, as a segmentation map does."""
    y, x = np.ogrid[: rate.shape[0], : rate.shape[1]]
    near, finite = np.hypot(x - centre[0], y - centre[1]) < 3, np.isfinite(rate)
    if not (masked & near).any() or not (finite & ~masked).any():
        return
    smooth = ndimage.gaussian_filter(np.where(finite, rate, np.median(rate[finite])), 1.5)
    low, sky = np.percentile(smooth[finite & ~masked], [16, 50])
    sources = ndimage.label(smooth - sky > 5 * (sky - low))[0]
    galaxy = np.isin(sources, sources[near]) & (sources > 0) & finite
    light = np.maximum(rate[galaxy] - sky, 0)
    hidden = light[masked[galaxy]].sum()
    if hidden > MOST_LIGHT * light.sum() and masked[galaxy].mean() > MOST_AREA:
        brightest = np.sort(light[masked[galaxy]])[::-1]
        pointlike = brightest[: int(STAR_CORE * brightest.size) + 1].sum() > hidden / 2
        if pointlike and not near[galaxy][smooth[galaxy].argmax()]:
            return  # a bright star in front
        fix = (
            "set data.flags to none, or data.flag_bits to the bits that mean bad"
            if key == "data.flags"
            else "in a segmentation map, set the target's own segment to 0"
        )
        raise InputError(
            f"{key} covers the galaxy itself, and {hidden / light.sum():.0%} of its light; "
            f"non-zero pixels are left out, so {fix}"
        )
