"""Whether the stated noise of a Gaussian likelihood is the image's own."""

import numpy as np
from astropy.stats import mad_std

from ..arrays import Bools, Floats
from ..errors import InputError

UNDERSTATED = 2.0
OVERSTATED = 30.0  # a sigma may be raised on purpose, to allow for correlated pixels
FEWEST_BLOCKS = 100


def check_sigma(image: Floats, sigma: Floats, good: Bools) -> None:
    """Refuse a sigma that is far from the pixels' scatter, as one in another unit is.

    The difference between the diagonals of a 2 x 2 block cancels any smooth light, and resampling
    only lowers it, so it bounds the noise from below. The pixels' spread bounds it from above.
    """
    blocks = np.diff(np.diff(np.where(good, image, np.nan), axis=0), axis=1) / 2
    usable = np.isfinite(blocks)
    if usable.sum() < FEWEST_BLOCKS:
        return
    stated = np.median(sigma[good])
    least, most = mad_std((blocks / sigma[1:, 1:])[usable]) * stated, image[good].std()
    if least > UNDERSTATED * stated:
        seen = f"at least {least:.2g}"
    elif 0 < OVERSTATED * most < stated:
        seen = f"at most {most:.2g}"
    else:
        return
    raise InputError(
        f"the stated noise is {stated:.2g} a pixel, but the image scatters by {seen}. Give "
        "data.sigma in the image's unit; a variance or a weight map goes under data.variance or "
        "data.weight. For a mock with no noise set data.noise_free: true"
    )
