"""The dusty-disc model: units, angles, likelihood and parameters."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import dustlane
from benchmarks.engine import MEDIAN, roughness
from dustlane.inference import priors

MOCK = Path(__file__).parents[1] / "configs" / "fgc79_mock"
NO_SEEDS = np.zeros(1, np.uint64)


def load(*overrides):
    return dustlane.load(MOCK / "config.yaml", overrides)


@pytest.fixture(scope="module")
def problem():
    return load()


@pytest.fixture(scope="module")
def truth(problem):
    return problem.config.truth


def point(problem, values):
    return np.array([[values[name] for name in problem.names]])


def chi_square(image):
    expected = fits.getdata(MOCK / "fgc79_mock-fd-expected.fits")
    return np.sum((image - expected) ** 2 / expected)


@pytest.mark.parametrize("engine", ["ordinates", "montecarlo"])
def test_the_truth_gives_the_image_that_skirt_made(truth, engine):
    assert chi_square(load(f"engine.name={engine}").model_image(truth)) < 1


def test_the_other_side_turned_half_round_is_the_same_image(problem, truth):
    turned = truth | {"incl": 180 - truth["incl"], "pa": truth["pa"] + 180}
    np.testing.assert_allclose(problem.model_image(turned), problem.model_image(truth), rtol=1e-4)


def test_the_likelihood_is_poisson_over_the_unmasked_pixels(problem, truth):
    counts = fits.getdata(MOCK / "fgc79_mock-fd-cnt.fits")
    y, x = np.indices(counts.shape) + 1
    unmasked = np.hypot(x - 79, y - 15) >= 8
    terms = stats.poisson.logpmf(counts, problem.model_image(truth))
    assert problem.log_likelihood(truth) == pytest.approx(terms[unmasked].sum(), abs=0.01)


def test_the_likelihood_is_gaussian_given_a_sigma(truth):
    problem = load("data.sigma=1.5", "data.response=1 s")
    values = truth | {"log_L": truth["log_L"] + 3, "bg": 0.5}
    seen = problem.model.images[0].observation
    terms = stats.norm.logpdf(seen.data, problem.model.expected(values), 1.5)
    assert problem.log_likelihood(values) == pytest.approx(terms[seen.good].sum(), abs=0.01)


@pytest.mark.parametrize(
    "changes", [{"bg": -1e-3}, {"bg": 0, "bg_x": 1e-5}, {"log_L": 200}, {"log_L": 400}]
)
def test_impossible_counts_give_minus_infinity(problem, truth, changes):
    assert problem.log_likelihood(truth | changes) == -np.inf


def test_a_missing_value_is_named(problem, truth):
    with pytest.raises(dustlane.InputError, match="no value for 'z_d'"):
        problem.log_likelihood({name: truth[name] for name in truth if name != "z_d"})


@pytest.mark.parametrize("inclination", [MEDIAN["incl"], 90.0])
def test_the_likelihood_is_smooth(problem, inclination):
    assert max(roughness(problem, MEDIAN | {"incl": inclination}).values()) < 0.01


def test_a_long_scale_length_adds_no_rounding_noise_to_a_deep_image():
    deep, lengths = dustlane.load(MOCK.with_name("fgc79_deep") / "config.yaml"), np.r_[139:140:21j]
    values = [deep.log_likelihood(MEDIAN | {"h_s": length}) for length in lengths]
    assert abs(np.polynomial.Polynomial.fit(lengths, values, 3)(lengths) - values).max() < 0.003


@given(st.integers(0, 2**32))
def test_the_flux_coordinate_changes_coordinates_and_nothing_else(problem, seed):
    points = priors.draw(problem.model, 3, np.random.default_rng(seed))
    points[:, 0], seeds = [-0.3, 0, 0.2], np.zeros(3, np.uint64)
    shifted = problem.model.reparameterised().evaluate(points, seeds)
    plain = problem.model.evaluate(shifted.values, seeds)
    assert not np.isnan(shifted.log_likelihood).any()
    np.testing.assert_allclose(plain.log_likelihood, shifted.log_likelihood, rtol=1e-6)
    brighter = problem.model.reparameterised().evaluate(points + np.eye(15)[0], seeds)
    np.testing.assert_allclose(brighter.values - shifted.values, [np.eye(15)[0]] * 3, atol=1e-12)


def test_light_from_outside_the_frame_spreads_into_it(problem, truth, tmp_path):
    for name in ("cnt", "rrhr"):
        image, header = fits.getdata(MOCK / f"fgc79_mock-fd-{name}.fits", header=True)
        fits.writeto(tmp_path / f"{name}.fits", image[:39, :54], header)
    files = (f"data.image={tmp_path}/cnt.fits", f"data.response={tmp_path}/rrhr.fits")
    cropped = load(*files, "data.mask=[]").model_image(truth)
    np.testing.assert_allclose(cropped, problem.model_image(truth)[:39, :54], rtol=0.004)


def test_the_model_image_covers_the_input_when_a_cut_out_is_fitted(truth):
    problem = load("data.size=80 arcsec")
    assert problem.model.images[0].observation.data.shape[1] < 60
    assert chi_square(problem.model_image(truth)) < 1


def test_the_wing_holds_the_psfs_own_share_of_the_light(problem, truth):
    """A compact galaxy is nearly a point, so the share follows from the PSF alone."""
    small = {"h_s": 0.2, "R_s": 0.5, "z_s": 0.05, "tau": 1e-6}
    parts, psf = (
        problem.model.parts_of_image(truth | small),
        problem.model.images[0].observation.psf,
    )
    rows, columns = parts["wing"].shape
    y, x = (np.arange(side) - side // 2 for side in psf.shape)
    within = (abs(y[:, None]) <= rows // 2) & (abs(x) <= columns // 2)
    fwhm = 2.355 * psf.sum() / np.sqrt(4 * np.pi * np.sum(psf**2))
    core = np.hypot(y[:, None], x) <= 2 * fwhm
    share = psf[within & ~core].sum() / psf[core].sum()
    assert parts["wing"].sum() / parts["direct"].sum() == pytest.approx(share, rel=0.03)
    assert parts["scattered"].sum() < 1e-4 * parts["direct"].sum()


def test_finer_levels_converge_and_end(problem, truth):
    model, values = problem.model, []
    while model:
        values.append(model.evaluate(point(problem, truth), NO_SEEDS).log_likelihood[0])
        model = model.refined()
    assert len(values) == 5
    assert abs(values[0] - values[-1]) < 0.3
    assert abs(values[-2] - values[-1]) < 0.03


def test_a_pickled_model_gives_the_same_bits(problem, truth):
    copy = pickle.loads(pickle.dumps(problem.model))
    result = copy.evaluate(point(problem, truth), NO_SEEDS)
    assert result.log_likelihood[0] == problem.log_likelihood(truth)


def test_shared_photons_give_the_same_bits(truth):
    problem = load("engine.name=montecarlo", "engine.photons=1e5")
    model, (where,) = problem.model, point(problem, truth)
    tally = sum(model.tally(where, 7, range(first, model.parts, 3)) for first in range(3))
    assert model.finish(where, tally).log_likelihood[0] == problem.log_likelihood(truth, 7)
    assert problem.log_likelihood(truth, 8) != problem.log_likelihood(truth, 7)


def test_fixed_and_tied_parameters_leave_the_chain(problem, truth):
    reduced = load("parameters.R_d=R_s", "parameters.z_s=610 pc")
    assert set(problem.names) - set(reduced.names) == {"R_d", "z_s"}
    tied = truth | {"R_d": truth["R_s"]}
    assert reduced.log_likelihood(truth) == pytest.approx(problem.log_likelihood(tied), abs=0.2)


def test_dust_reaches_as_far_as_the_stars(problem, truth):
    points = np.vstack([point(problem, truth), point(problem, truth | {"R_d": 20})])
    assert problem.model.allowed(points).tolist() == [True, False]
    with pytest.raises(dustlane.InputError, match="R_d >= R_s"):
        load("parameters.R_d=14")


def test_a_disc_cut_in_two_is_the_same_galaxy(problem, truth):
    ties = [
        f"parameters.{name}_2={name}" for name in ("tau", "h_d", "z_d", "R_d", "h_s", "z_s", "R_s")
    ]
    halves = load(*ties, "parameters.ratio_2=0.3")
    image = halves.model_image(truth | {"tau": truth["tau"] / 2})
    np.testing.assert_allclose(image, problem.model_image(truth), rtol=0.005)


def test_both_engines_agree_on_a_config_with_every_kind_of_component(truth):
    keys = ("stars.bulge=true", "dust.profile=[sech2, exponential]", "parameters.tau_2=0.5")
    more = {"h_d_2": 9, "z_d_2": 0.2, "R_d_2": 25, "ratio_b": 0.5, "r_b": 3, "n_b": 2, "q_b": 0.6}
    fast, slow = (
        load(*keys, f"engine.name={name}").model_image(truth | more)
        for name in ("ordinates", "montecarlo")
    )
    assert np.sum((fast - slow) ** 2 / slow) < 0.5
    assert chi_square(fast) > 100


def test_default_priors_hold_the_truth_and_tell_two_discs_apart(truth):
    problem = load("parameters={tau_2: {prior: log, min: 0.05, max: 10}}")
    for parameter in problem.model.sampled:
        value = truth[parameter.name.removesuffix("_2")]
        assert parameter.prior.low < value < parameter.prior.high
    second = {f"{name}_2": truth[name] for name in ("tau", "h_d", "R_d")}
    points = np.vstack([point(problem, truth | second | {"z_d_2": z}) for z in (1, 2)])
    assert problem.model.allowed(points).tolist() == [False, True]
