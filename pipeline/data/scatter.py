"""Whether the stated noise of a Gaussian likelihood is the image's own."""

import numpy as np
from astropy.stats import mad_std

from ..arrays import Bools, Floats
from ..errors import InputError

UNDERSTATED = 2.0
OVERSTATED = 3.0  # a sigma may be raised on purpose, to allow for the galaxy's own structure
FAR_OVERSTATED = 30.0
FEWEST_BLOCKS = 100
CORRELATED = 4  # pixels: resampling moves noise this far, and no further


def check_sigma(image: Floats, sigma: Floats, good: Bools, remark: str = "") -> None:
    """Refuse a sigma that is far from the pixels' scatter, as one in another unit is.

    Resampling only lowers the scatter between neighbours, which so bounds the noise from below.
    That between binned pixels bounds it from above; or, where the image has no noise at the scale
    of a pixel, the spread of all pixels.
    """
    image, sigma = np.where(good, image, np.nan), np.where(good, sigma, np.nan)
    stated = np.median(sigma[good])
    least, binned = (_scatter(image, sigma, side) * stated for side in (1, CORRELATED))
    if least > UNDERSTATED * stated:
        seen = f"at least {least:.2g}"
    elif least > 0.1 * binned and OVERSTATED * max(least, binned) < stated:
        seen = f"at most {max(least, binned):.2g}"
    elif least >= 0 and 0 < FAR_OVERSTATED * image[good].std() < stated:
        seen = f"at most {image[good].std():.2g}"
    else:
        return
    raise InputError(
        f"the stated noise is {stated:.2g} a pixel, but the image scatters by {seen}{remark}. Give "
        "data.sigma in the image's unit; a variance goes under data.variance, and data.weight must "
        "be 1 / variance, not a relative weight. For a mock with no noise set data.noise_free: true"
    )


def _scatter(image: Floats, sigma: Floats, side: int) -> float:
    """The noise in units of sigma, from pixels binned by `side`; NaN if they are too few.

    The difference between the diagonals of a 2 x 2 block cancels any smooth light.
    """
    rows, columns = (length // side for length in image.shape)
    image, sigma = (
        pixels[: rows * side, : columns * side].reshape(rows, side, columns, side).mean(axis=(1, 3))
        for pixels in (image, sigma)
    )
    deviates = np.diff(np.diff(image, axis=0), axis=1) / 2 * side / sigma[1:, 1:]
    deviates = deviates[np.isfinite(deviates)]
    return float(mad_std(deviates)) if deviates.size >= FEWEST_BLOCKS / side else np.nan
