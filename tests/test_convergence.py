import math

import emcee
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

from dustlane.inference import convergence, evidence


def autoregressive(tau, steps, walkers, seed=0):
    """Unit Gaussian samples whose integrated autocorrelation time is `tau`."""
    memory = (tau - 1) / (tau + 1)
    noise = np.random.default_rng(seed).standard_normal((steps + 500, walkers))
    return signal.lfilter([math.sqrt(1 - memory**2)], [1, -memory], noise, axis=0)[500:]


def test_tau_matches_the_closed_form_and_emcee():
    x = autoregressive(20, 20_000, 16)
    of_walkers, of_mean = convergence.autocorrelation_times(x)
    assert of_walkers == pytest.approx(20, rel=0.07)
    assert of_walkers == pytest.approx(emcee.autocorr.integrated_time(x)[0], rel=0.03)
    assert of_mean == pytest.approx(emcee.autocorr.integrated_time(x.mean(axis=1))[0], rel=1e-3)


def test_a_slow_drift_of_the_whole_ensemble_decides_tau():
    x = autoregressive(2, 8000, 100) + 0.1 * autoregressive(100, 8000, 1, seed=1)
    found = convergence.diagnose(x)
    assert found.tau_walker < 3
    assert found.tau == found.tau_mean > 25
    assert found.ess == x.size / found.tau


def test_a_walker_that_stands_apart_is_not_flattered():
    x = autoregressive(2, 1000, 20)
    x[:, 0] = 4
    found = convergence.diagnose(x)
    assert found.tau > len(x) / convergence.LENGTH_IN_TAU
    assert found.r_hat > convergence.R_HAT_LIMIT


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_rank_diagnostics_match_arviz():
    arviz = pytest.importorskip("arviz")
    x = np.exp(autoregressive(10, 1000, 32)).round(2)  # skewed, and with ties
    found = convergence.diagnose(x)
    assert found.r_hat == pytest.approx(arviz.rhat(x.T), abs=1e-6)
    assert found.tail_ess == pytest.approx(arviz.ess(x.T, method="tail"), rel=0.1)
    x[:, :8] = 3 * x[:, :8] - 2  # the same median, but another width
    assert convergence.r_hat(x) == pytest.approx(arviz.rhat(x.T), abs=1e-6)


def test_quantile_errors_match_the_scatter_among_chains():
    probabilities = [0.025, 0.5, 0.84]
    chains = np.split(autoregressive(8, 600, 200 * 16), 200, axis=1)
    scatter = np.std([np.quantile(x, probabilities) for x in chains], axis=0)
    stated = np.mean([convergence.quantile_errors(x, probabilities) for x in chains[:20]], axis=0)
    np.testing.assert_allclose(stated, scatter, rtol=0.2)


@given(st.floats(-40, 40), st.floats(-1e6, 1e6))
def test_tau_does_not_depend_on_units(exponent, offset):
    x = autoregressive(5, 200, 8)
    moved = convergence.autocorrelation_times(10**exponent * (x + offset))
    assert moved == pytest.approx(convergence.autocorrelation_times(x), rel=1e-3)


@pytest.mark.parametrize("x", [np.ones((100, 4)), np.arange(12.0).reshape(3, 4), np.empty((0, 4))])
def test_a_constant_or_tiny_chain_gives_nan(x):
    assert np.isnan(convergence.diagnose(x)).all()
    assert np.isnan(convergence.quantile_errors(x, [0.5])).all()


def test_the_bridge_finds_a_known_integral_within_its_stated_error():
    proposal = stats.norm(1, 1.5)

    def log_weight(x):
        return 7 + stats.norm.logpdf(x) - proposal.logpdf(x)

    errors = []
    for seed in range(150):
        of_chain = log_weight(autoregressive(10, 300, 8, seed))
        found = evidence.bridge(of_chain, log_weight(proposal.rvs(500, random_state=seed)))
        errors.append((found.log_evidence - 7) / found.error)
    assert abs(np.mean(errors)) < 0.3
    assert np.std(errors) == pytest.approx(1, abs=0.2)
