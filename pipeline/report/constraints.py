"""What an interval does not show: a prior or a bound that set it, and several peaks."""

import math
from typing import Literal

import numpy as np
from scipy import ndimage
from scipy.special import xlogy

from ..arrays import Floats
from ..parameters import Prior

BINS = 10
# A Gaussian measurement that is only as sharp as its Gaussian prior brings 0.14 bit.
FEWEST_BITS = 0.15
# The share of samples within a tenth of the 68% interval's width of a bound. A Gaussian has this
# much there once the bound cuts it 1.5 standard deviations from its peak.
PRESSING_SHARE = 0.027


def follows_prior(samples: Floats, prior_samples: Floats) -> bool:
    """Whether the Kullback-Leibler divergence from the prior is slight."""
    edges = np.quantile(prior_samples, np.arange(1, BINS) / BINS)
    shares = np.bincount(np.searchsorted(edges, samples), minlength=BINS) / len(samples)
    return bool(xlogy(shares, shares * BINS).sum() / math.log(2) < FEWEST_BITS)


def pressed_bound(samples: Floats, prior: Prior) -> Literal["min", "max"] | None:
    """The bound that cuts most into the posterior, if one does."""
    bounds = np.array([prior.low, prior.high])
    if prior.kind == "log":
        samples, bounds = np.log(samples), np.log(bounds)
    near = 0.1 * np.ptp(np.percentile(samples, [16, 84]))
    at_min, at_max = (np.mean(abs(samples - bound) <= near) for bound in bounds)
    if max(at_min, at_max) < PRESSING_SHARE:
        return None
    return "min" if at_min > at_max else "max"


def count_modes(samples: Floats) -> int:
    """Peaks with 3% of samples [sample, axis] or more, parted by valleys of half their height."""
    limits = np.percentile(samples, [0.2, 99.8], axis=0).T.tolist()
    density = ndimage.gaussian_filter(np.histogramdd(samples, 40, limits)[0], 1.5)
    most = 1
    for level in density.max() * np.geomspace(0.02, 0.5, 12):
        labels, count = ndimage.label(density > level)
        islands = np.arange(1, count + 1)
        tall = ndimage.maximum(density, labels, islands) >= 2 * level
        heavy = ndimage.sum(density, labels, islands) >= 0.03 * density.sum()
        most = max(most, int(np.sum(tall & heavy)))
    return most
