"""The likelihood of an image, given the expected rate in each fitted pixel."""

import math

import numpy as np
from scipy.special import gammaln

from rt_core.arrays import Singles

from ..data.observation import Observation


class Cash:
    """Poisson counts d about m: the sum of d ln m - m - ln d! (Cash 1979)."""

    def __init__(self, observation: Observation) -> None:
        counts, response = observation.data.ravel(), observation.response.ravel()
        lit = np.flatnonzero(observation.good.ravel() & (counts > 0))
        dark = np.flatnonzero(observation.good.ravel() & (counts <= 0))
        self.pixels = np.concatenate([lit, dark])
        d = counts[lit]
        self._counts = d.astype(np.float32)
        self._scale = np.concatenate([response[lit] / d, response[dark]]).astype(np.float32)
        self._perfect = float(np.sum(d * np.log(d) - d - gammaln(d + 1)))

    def score(self, rate: Singles) -> tuple[float, Singles]:
        """ln L, and the signed roots of the pixels' deviances.

        It is taken from a perfect fit's, so that single precision serves for any depth.
        """
        if not rate.min() > 0:
            return -math.inf, np.zeros_like(rate)
        terms = rate * self._scale  # m / d, or m where d = 0
        ratio = terms[: len(self._counts)]
        excess = ratio - 1
        ratio[:] = (ratio - 1 - np.log(ratio)) * self._counts
        residuals = np.sqrt(2 * np.abs(terms))
        residuals[: len(excess)] *= np.sign(excess)
        return self._perfect - float(terms.sum(dtype=float)), residuals


class Gaussian:
    """Independent normal errors."""

    def __init__(self, observation: Observation) -> None:
        assert observation.sigma is not None
        self.pixels = np.flatnonzero(observation.good)
        sigma = observation.sigma.ravel()[self.pixels]
        self._data = (observation.data.ravel()[self.pixels] / sigma).astype(np.float32)
        self._scale = (observation.response.ravel()[self.pixels] / sigma).astype(np.float32)
        self._perfect = -float(np.sum(np.log(sigma * math.sqrt(2 * math.pi))))

    def score(self, rate: Singles) -> tuple[float, Singles]:
        residuals = rate * self._scale - self._data
        return self._perfect - 0.5 * float(np.square(residuals, dtype=float).sum()), residuals
