"""Values that stand for missing pixels in an image."""

import numpy as np

from ..arrays import Floats

SENTINELS = (-99, -999, -9999, -99999, -999999, -(2**15), -(2**31))
FEWEST_REPEATS = 5


def find_blanks(pixels: Floats) -> list[float]:
    """The values that noise cannot have made.

    These are the customary ones, unless whole-numbered noise reaches down to them, and any other
    that repeats far below the rest.
    """
    values = pixels[np.isfinite(pixels)]
    customary = np.isin(values, SENTINELS)
    rest, found = values[~customary], np.unique(values[customary])
    if rest.size and np.array_equal(rest, np.rint(rest)):
        found = found[found < rest.min()]
    lowest = rest.min(initial=0)
    others = rest[(rest > lowest) & (rest != 0)]
    repeats = lowest < 0 and others.size and np.sum(rest == lowest) >= FEWEST_REPEATS
    if repeats and -lowest > 5 * max(-others.min(), np.median(abs(others))):
        found = np.append(found, lowest)
    return [float(value) for value in found]
