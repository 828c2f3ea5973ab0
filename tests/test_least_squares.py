"""Levenberg-Marquardt fits, against closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dustlane.inference.least_squares import LeastSquares, returned
from dustlane.model import Evaluation, Model
from dustlane.parallel.pools import Pool
from dustlane.parameters import Parameter, Prior


class Fitted(Model):
    least_squares = True

    def __init__(self, residuals, priors):
        self.residuals = residuals
        self.sampled = tuple(Parameter(f"x{i}", prior) for i, prior in enumerate(priors))

    def evaluate(self, points, seeds):
        residuals = np.array([self.residuals(point) for point in points])
        return Evaluation(-(residuals**2).sum(axis=1) / 2, points.copy(), residuals)


@given(st.integers(0, 2**32))
def test_a_linear_model_gives_its_exact_posterior_and_evidence(seed):
    rng = np.random.default_rng(seed)
    design = rng.normal(size=(12, 4))
    data = design @ rng.normal(0, 3, 4) + rng.normal(size=12)
    fitter = LeastSquares(Fitted(lambda x: data - design @ x, [Prior("normal", sd=3)] * 4), Pool())
    (peak,) = returned(fitter.fit(np.zeros((1, 4)), tolerance=1e-4))
    covariance = np.linalg.inv(design.T @ design + np.eye(4) / 9)
    np.testing.assert_allclose(peak.values, covariance @ design.T @ data, atol=0.01)
    draws = fitter.draw(peak, 20_000, rng)
    np.testing.assert_allclose(draws.std(axis=0), np.sqrt(covariance.diagonal()), rtol=0.03)
    of_data = stats.multivariate_normal(cov=9 * design @ design.T + np.eye(12))
    assert peak.log_evidence == pytest.approx(
        of_data.logpdf(data) + 6 * np.log(2 * np.pi), abs=0.01
    )


def test_a_narrow_curved_valley_is_followed_to_its_end():
    valley = Fitted(
        lambda x: [1000 * (x[1] - x[0] ** 2), 100 * (1 - x[0])], [Prior("uniform", -3, 3)] * 2
    )
    peaks = returned(LeastSquares(valley, Pool()).fit(np.array([[-1.2, 1]])))
    np.testing.assert_allclose(peaks[0].values, 1, atol=0.01)


def test_starts_that_meet_are_one_peak_and_the_higher_comes_first():
    wells = Fitted(lambda x: [20 * (x[0] ** 2 - 1), x[0] - 1], [Prior("uniform", -3, 3)])
    peaks = returned(LeastSquares(wells, Pool()).fit(np.array([[-2], [-0.5], [0.5], [2]])))
    assert [peak.values[0] for peak in peaks] == pytest.approx([1, -1], abs=0.02)
