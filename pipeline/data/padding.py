"""The filler with which mosaics and cut-out services pad an image."""

import numpy as np
from scipy import ndimage

from ..arrays import Bools, Floats

BLOCK = 5  # pixels; smaller patches of zeros happen by chance


def zero_padding(image: Floats, sigma: Floats | None) -> Bools:
    """Blocks of exact zeros, or such strips along an edge, that end in a step.

    Empty sky in a shallow image of photons, and a model's far wings, fade into their zeros.
    """
    zero = image == 0
    if zero.sum() < BLOCK**2:
        return np.zeros(image.shape, bool)
    blocks = ndimage.maximum_filter(ndimage.minimum_filter(zero, BLOCK), BLOCK)
    blocks |= zero.all(axis=0) | zero.all(axis=1)[:, None]
    labels, count = ndimage.label(blocks)
    beside = ndimage.maximum_filter(labels, 5) * (~blocks & np.isfinite(image))
    step = abs(image) > (0 if sigma is None else 0.1 * sigma)
    rim, stepped = (np.bincount(beside.ravel(), w, count + 1) for w in (None, step.ravel()))
    padded = np.flatnonzero((rim >= 4 * BLOCK) & (stepped > 0.75 * rim))
    found = np.isin(labels, padded[padded > 0])
    return np.asarray(ndimage.binary_propagation(found, mask=zero) if found.any() else found)
