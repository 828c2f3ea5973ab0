import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats
from targets import Unconstraining

from dustlane import InputError
from dustlane.inference import priors, reweighting
from dustlane.inference.target import NormalTarget, stream
from dustlane.parallel.pools import Pool
from dustlane.parameters import Parameter, Prior

KNOWN = [
    (Prior("uniform", -2, 5), stats.uniform(-2, 7)),
    (Prior("log", 0.05, 10), stats.loguniform(0.05, 10)),
    (Prior("normal", mean=3, sd=0.5), stats.norm(3, 0.5)),
    (Prior("normal", low=0, sd=50), stats.halfnorm(scale=50)),
    (Prior("normal", 12, 13, mean=0, sd=1), stats.truncnorm(12, 13)),
]
EVERY_KIND = [prior for prior, _ in KNOWN] + [
    Prior("linear", 42, 47),
    Prior("sine_normal", 0, 90, mean=0.9, sd=0.1),
]


@pytest.mark.parametrize(("prior", "known"), KNOWN)
def test_priors_match_scipy(prior, known):
    quantiles = np.array([1e-6, 0.1, 0.5, 0.9, 1 - 1e-6])
    x = known.ppf(quantiles)
    np.testing.assert_allclose(priors.ppf(prior, quantiles), x, rtol=1e-7)
    np.testing.assert_allclose(priors.cdf(prior, x), quantiles, rtol=1e-6)
    np.testing.assert_allclose(priors.log_density(prior, x), known.logpdf(x), rtol=1e-9)


def test_linear_is_flat_in_the_luminosity_and_sine_normal_gaussian_in_the_sine():
    assert priors.ppf(Prior("linear", 1, 2), 0.5) == pytest.approx(math.log10(55))
    sine = stats.truncnorm(-9, 1, loc=0.9, scale=0.1).ppf(0.3)
    assert priors.ppf(EVERY_KIND[-1], 0.3) == pytest.approx(math.degrees(math.asin(sine)))


@given(st.sampled_from(EVERY_KIND), st.floats(0.001, 0.5), st.floats(0.501, 0.999))
def test_the_density_integrates_to_the_gap_between_quantiles(prior, low, high):
    ends = priors.ppf(prior, [low, high])
    mass = integrate.quad(lambda x: np.exp(priors.log_density(prior, x)), *ends)[0]
    assert mass == pytest.approx(high - low, rel=1e-6)


@given(st.sampled_from(EVERY_KIND), st.floats(-1e3, 1e3))
def test_no_deviate_leaves_the_range(prior, deviate):
    assert prior.low <= priors.from_normal(prior, np.array(deviate)) <= prior.high


def test_data_can_pull_a_half_normal_far_into_its_tail():
    value = priors.from_normal(Prior("normal", low=0, sd=1), np.array(30.0))
    assert stats.halfnorm.logsf(value) == pytest.approx(stats.norm.logsf(30))


def test_the_density_vanishes_outside_the_range():
    assert priors.log_density(Prior("log", 1, 2), [-1, 0.5, 3]).tolist() == [-math.inf] * 3


@given(st.integers(0, 1000))
def test_gaussian_coordinates_keep_the_order_and_can_be_undone(seed):
    model = Unconstraining()
    target = NormalTarget(model, Pool())
    position = stream(seed).standard_normal((20, target.dimension))
    points = target.points(position)
    assert model.allowed(points).all()
    np.testing.assert_allclose(target.position(points), position, atol=1e-7)


def test_constraints_that_leave_no_room_are_refused():
    model = Unconstraining()
    model.allowed = lambda points: np.zeros(len(points), bool)
    with pytest.raises(InputError, match="no room"):
        priors.draw(model, 10, np.random.default_rng(0))


def test_reweighting_turns_one_prior_into_another():
    parameters = [Parameter("z_s", Prior("log", 1, 10)), Parameter("log_L", Prior("uniform", 0, 1))]
    rng = np.random.default_rng(0)
    columns = {"z_s": 10 ** rng.random(100_000), "log_L": rng.random(100_000)}
    options = reweighting.alternatives(parameters)

    weights = reweighting.reweight(parameters, columns, options["flat in z_s"])
    found = reweighting.quantiles(columns["z_s"], weights, [0.1, 0.5])
    np.testing.assert_allclose(found, [1.9, 5.5], atol=0.05)
    kish = 100_000 * (9 / math.log(10)) ** 2 / (99 / 2 / math.log(10))
    assert reweighting.effective_size(weights.reshape(1000, 100)) == pytest.approx(kish, rel=0.05)

    weights = reweighting.reweight(parameters, columns, options["flat in L"])
    assert weights @ 10 ** columns["log_L"] == pytest.approx(5.5, abs=0.05)
