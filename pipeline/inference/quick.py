"""A quick fit: the best fit with Gaussian errors, in place of a chain."""

from collections.abc import Generator

import numpy as np
from scipy.special import logsumexp, softmax

from ..arrays import Arrays
from ..model import Model
from .interfaces import Evaluator, Progress
from .least_squares import LeastSquares

DRAWS = 4000


def quick_fit(model: Model, pool: Evaluator, seed: int) -> Generator[Progress, None, Arrays]:
    """Each peak gives draws in step with its share of the evidence."""
    model = model.without_noise()
    fitter, rng = LeastSquares(model, pool), np.random.default_rng(seed)
    peaks = yield from fitter.fit(model.guesses())
    masses = np.array([peak.log_evidence for peak in peaks])
    counts = rng.multinomial(DRAWS, softmax(masses))
    draws = [fitter.draw(peak, count, rng) for peak, count in zip(peaks, counts, strict=True)]
    return {
        "values": rng.permutation(np.concatenate(draws)),
        "best": peaks[0].values,
        "log_likelihood": np.array(peaks[0].log_likelihood),
        "log_evidence": np.array(logsumexp(masses)),
    }
