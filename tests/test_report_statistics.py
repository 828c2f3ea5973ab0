"""The report's own statistics and notation, on plain arrays."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dustlane.dust import predictive
from dustlane.parameters import Parameter, Prior
from dustlane.report.bayes import bayes_factors
from dustlane.report.constraints import follows_prior, pressed_bound
from dustlane.report.density import credible_regions
from dustlane.report.fitsheader import printable
from dustlane.report.latex import estimate
from dustlane.report.notation import rounding
from dustlane.report.scale import Scale
from dustlane.report.summary import plain

Y, X = np.divmod(np.arange(18 * 18), 18)
GROUPINGS = {f"{side}": Y // side * 18 + X // side for side in (1, 3, 9)}
DISC = 0.2 + 3 * np.exp(-abs(X - 9) / 4 - abs(Y - 9) / 1.5)


def p_value(true, shape, rng):
    """Fits the amplitude of `shape` to counts, by its exact posterior, and checks the fit."""
    data = rng.poisson(true).astype(float)
    amplitudes = rng.gamma(data.sum() + 1, 1 / shape.sum(), 50)
    return predictive.check(data, np.outer(amplitudes, shape), None, GROUPINGS, rng).p_value


@pytest.mark.parametrize("depth", [0.05, 1, 300])
def test_a_true_model_is_rejected_at_the_stated_rate_at_any_count_level(depth):
    rng = np.random.default_rng(1)
    p_values = np.array([p_value(depth * DISC, DISC, rng) for _ in range(100)])
    for level in (0.01, 0.1, 0.3):
        assert stats.binomtest(int((p_values < level).sum()), 100, level).pvalue > 0.005


def test_a_faint_layer_that_pixel_chi_square_misses_is_caught():
    rng = np.random.default_rng(2)
    true = DISC + 0.5 * ((Y < 9) & (X < 9))
    caught = missed_by_gehrels = 0
    for _ in range(20):
        caught += p_value(true, DISC, rng) < predictive.POOR_FIT
        data = rng.poisson(true)
        chi_square = ((data - DISC * data.sum() / DISC.sum()) / (1 + np.sqrt(data + 0.75))) ** 2
        missed_by_gehrels += chi_square.mean() < 1
    assert caught >= 18
    assert missed_by_gehrels == 20


def test_with_gaussian_noise_the_pixel_statistic_is_chi_square():
    rng = np.random.default_rng(3)
    sigma = 1e-10 * rng.uniform(1, 3, DISC.size)
    data = rng.normal(1e-9 * DISC, 1.05 * sigma)
    found = predictive.check(data, 1e-9 * DISC[None], sigma, GROUPINGS, rng).p_values["1: scatter"]
    exact = stats.chi2.sf((((data - 1e-9 * DISC) / sigma) ** 2).sum(), DISC.size)
    assert found == pytest.approx(exact, abs=3 * np.sqrt(exact / predictive.REPLICATES) + 0.003)


@pytest.mark.parametrize("correlation", [0, 0.9])
def test_credible_regions_hold_their_share_of_fresh_samples(correlation):
    covariance = 0.15**2 * np.array([[1, correlation], [correlation, 1]])
    drawn, fresh = np.random.default_rng(4).multivariate_normal([0.5, 0.5], covariance, (2, 30000))
    shares = [region.contains_points(fresh).mean() for region in credible_regions(*drawn.T)]
    assert shares == pytest.approx([0.95, 0.68], abs=0.02)


def test_a_parameter_follows_its_prior_until_the_data_outweigh_it():
    prior, posterior = np.random.default_rng(5).standard_normal((2, 20000))
    assert follows_prior(0.9 * posterior, prior)
    assert not follows_prior(0.5 * posterior, prior)
    assert not follows_prior(posterior + 1, prior)


@pytest.mark.parametrize(
    ("low", "high", "pressed"), [(-3, 3, None), (-0.5, 9, "min"), (-9, 1, "max"), (-9, -2, "max")]
)
def test_a_bound_presses_when_it_cuts_into_the_peak(low, high, pressed):
    samples = stats.truncnorm.rvs(low, high, size=20000, random_state=6)
    assert pressed_bound(samples, Prior("uniform", low, high)) == pressed
    assert pressed_bound(10**samples, Prior("log", 10.0**low, 10.0**high)) == pressed


@given(st.floats(-1e3, 1e3), st.floats(-3, 2), st.integers(-12, 12))
def test_a_printed_number_is_within_a_twentieth_of_its_error(median, log_error, power):
    median, error = median * 10.0**power, 10.0 ** (log_error + power)
    shown = rounding(median - error, median, median + 2 * error)
    assert abs(float(shown(median)) - median) <= 0.0501 * error


def test_tiny_values_take_a_power_of_ten():
    row = {"p16": 2.5e-7, "median": 4.0e-7, "p84": 5.8e-7}
    assert estimate(row) == r"$4.0^{+1.8}_{-1.5} \times 10^{-7}$"


@given(st.floats(-1e4, 1e4), st.floats(-3, 3), st.integers(-12, 8), st.booleans())
def test_tick_labels_name_the_values_at_their_places(low, log_width, power, log):
    low = (abs(low) + 0.1 if log else low) * 10.0**power
    samples = np.linspace(low, low + 10.0 ** (log_width + power), 50)
    scale = Scale.around(Parameter("x", Prior("log" if log else "uniform")), samples)
    places, labels = scale.ticks()
    values = [
        float(label.replace("\N{MINUS SIGN}", "-")) * 10.0**scale.exponent for label in labels
    ]
    assert 2 <= len(labels) <= 4
    assert scale.place(values) == pytest.approx(places, abs=1e-4)


@given(st.lists(st.floats()))
def test_any_numbers_become_strict_json(numbers):
    restored = json.loads(json.dumps(plain({"x": np.array(numbers)}), allow_nan=False))
    assert restored["x"] == [number if np.isfinite(number) else None for number in numbers]


@given(st.text())
def test_any_text_fits_a_fits_header_and_can_be_restored(text):
    assert all(" " <= character <= "~" for character in printable(text))
    assert printable(text).encode().decode("unicode_escape") == text


def test_bayes_factors_compare_only_finished_runs_of_the_same_data():
    def run(label, data, names, log_evidence):
        evidence = log_evidence and {"log_evidence": log_evidence, "error": 0.3}
        kept = {"model": "m", "data_fingerprint": data, "parameters": dict.fromkeys(names)}
        return {"label": label, "evidence": evidence, **kept}

    (factor,) = bayes_factors(
        [
            run("two", "a", ["tau", "tau_2"], -94.0),
            run("one", "a", ["tau"], -100.0),
            run("unfinished", "a", ["tau"], None),
            run("another galaxy", "b", ["tau"], -50.0),
        ]
    )
    assert (factor["run"], factor["against"], factor["adds"]) == ("two", "one", ["tau_2"])
    assert (factor["ln_b"], factor["error"]) == pytest.approx((6, 0.3 * 2**0.5))
    assert (factor["favours"], factor["strength"]) == ("two", "strong")
