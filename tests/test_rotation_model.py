"""The rotation likelihood, against dense Gaussians and discs built from vectors."""

import pickle
from dataclasses import asdict, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal

from benchmarks import rotation_mocks as mocks
from dustlane import InputError
from dustlane.configuration import parse_config
from dustlane.inference import priors
from dustlane.rotation import model as rotation
from dustlane.rotation.guess import initial_guess
from dustlane.rotation.kernel import Flow, Quadrature, knot_radii
from dustlane.rotation.residuals import Residuals, coarse_to_fine, nearest_predecessors

GALAXY = mocks.Galaxy()
POINT = {"pa": 62.0, "incl": 50.0, "x_c": 0.3, "y_c": -0.1, "r_turn": 2.0, "roughness": 20.0}
POINT |= {"r_rise": 3.0}
NOISE = {"sigma_los": 6.0, "l_los": 3.0, "fine_share": 0.2}
NOISE |= {"white_scale": 0.65, "blur_scale": 1.0, "l_noise": 1.5}
ORIGINAL = {"curve": "polynomial", "residuals": "independent"}


@pytest.fixture(scope="module")
def make(tmp_path_factory):
    def make(count=50, galaxy=GALAXY, **sections):
        folder = tmp_path_factory.mktemp("field")
        x, y, dv = mocks.footprint(count)
        v = galaxy.velocities(x, y) + mocks.arms(x, y, dv, np.random.default_rng(1))
        table = mocks.write_table(folder / "v.csv", x, y, v, dv)
        config = parse_config({"model": "rotation", "data": {"table": table}, **sections}, folder)
        return rotation.RotationModel(config, rotation.read_data(config))

    return make


def evaluate(model, values, count=1):
    point = [values[parameter.name] for parameter in model.sampled]
    return model.evaluate(np.tile(point, (count, 1)), np.arange(count, dtype=np.uint64))


def covariances(x, y, dv, sigma_los, l_los, fine_share, white_scale, blur_scale, l_noise):
    """Of the real motions and of the noise, as the manual writes them."""
    d = cdist(np.c_[x, y], np.c_[x, y])

    def quadratic(u, a):
        return (1 + u**2 / (2 * a)) ** -a

    motions = (1 - fine_share) * quadratic(d / l_los, 1) + fine_share * quadratic(4 * d / l_los, 1)
    noise = blur_scale**2 * quadratic(d / l_noise, 8) + white_scale**2 * np.eye(len(x))
    return sigma_los**2 * motions, np.outer(dv, dv) * noise


def polynomial_design(model, order, scale):
    pa, incl = np.radians([POINT["pa"], POINT["incl"]])
    east, north = (model.x - POINT["x_c"]) / scale, (model.y - POINT["y_c"]) / scale
    major = east * np.sin(pa) + north * np.cos(pa)
    minor = (east * np.cos(pa) - north * np.sin(pa)) / np.cos(incl)
    powers = np.sin(incl) * np.hypot(major, minor)[:, None] ** np.arange(order)
    return np.c_[np.ones(len(east)), major[:, None] * powers, minor[:, None] * powers]


@pytest.mark.parametrize(("order", "tolerance"), [(1, 1e-8), (3, 1e-8), (8, 1e-4), (16, 0.01)])
def test_the_original_model_is_its_gaussian_with_the_coefficients_integrated_out(
    make, order, tolerance
):
    model = make(300, rotation=ORIGINAL | {"order": order}, target={"r_eff": 8, "v_sys": 0})
    sd = np.hypot(model.dv, 6.0)
    scaled = polynomial_design(model, order, 12.0) * np.r_[150, [1000] * 2 * order] / sd[:, None]
    # By QR, which does not square the condition number.
    size = scaled.shape[1]
    r = np.linalg.qr(np.r_[np.c_[scaled, model.v / sd], np.eye(size, size + 1)], "r").diagonal()
    expected = -(r[-1] ** 2) / 2 - np.log(abs(r[:-1])).sum() - np.log(2 * np.pi * sd**2).sum() / 2
    found = evaluate(model, POINT | NOISE).log_likelihood[0]
    assert found == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"smoothing": "straight", "expansion": True},
        {"bar": True, "knots": 12},
        {"curve": "arctan"},
    ],
)
def test_with_all_its_neighbours_the_default_is_the_dense_gaussian_process(make, options):
    fixed = {"v_sys": {"prior": "normal", "mean": 30, "sd": 40}}
    model = make(rotation={"neighbours": 63, "outliers": "keep", **options}, parameters=fixed)
    values = POINT | NOISE | {"bar_angle": 20.0}
    design = model.flow.design(values, model.everywhere)
    mean, sd = np.array([[p.prior.mean, p.prior.sd] for p in model.integrated]).T
    bends, rise = model.flow.bends, np.zeros(len(sd))
    if "r_rise" in model.parameters.names:
        terms, knots = model.flow.terms, model.flow.reach * knot_radii(model.flow.terms)[1:]
        basis = model.flow.design({}, Quadrature.at(0, knots))[:, 1 : 1 + terms]
        rise[1 : 1 + terms] = np.linalg.solve(basis, 300 * (1 - np.exp(-knots / values["r_rise"])))
    allowed = values["roughness"] ** 2 * np.eye(len(bends)) + np.outer(bends @ rise, bends @ rise)
    prior = np.linalg.inv(np.diag(sd**-2.0) + bends.T @ np.linalg.solve(allowed, bends))
    noise = sum(covariances(model.x, model.y, model.dv, **NOISE))
    marginal = multivariate_normal(design @ mean, noise + design @ prior @ design.T)
    count = 1500
    result = evaluate(model, values, count)
    assert result.log_likelihood[0] == pytest.approx(marginal.logpdf(model.v), abs=1e-3)

    gain = prior @ design.T @ np.linalg.inv(marginal.cov)
    factor = np.linalg.cholesky(prior - gain @ design @ prior)
    offsets = result.values[:, len(model.sampled) :] - mean - gain @ (model.v - design @ mean)
    standard = np.linalg.solve(factor, offsets.T)
    assert abs(standard.mean(axis=1)).max() < 4 / np.sqrt(count)
    assert abs(np.cov(standard) - np.eye(len(sd))).max() < 5.5 / np.sqrt(count)


def test_the_default_neighbours_lose_little_of_the_dense_process():
    x, y, dv = mocks.footprint(400)
    exact = sum(covariances(x, y, dv, **NOISE))
    residuals = Residuals(x, y, x, dv, 20)
    whitener = np.array([residuals.whiten(NOISE, row) for row in np.eye(len(x))]).T
    white = whitener @ exact @ whitener.T
    divergence = (np.trace(white) - len(x) - np.linalg.slogdet(white)[1]) / 2
    assert divergence < 0.005 * len(x)
    drawn = residuals.draw(NOISE, np.random.default_rng(0))
    normal = np.random.default_rng(0).standard_normal(len(x))
    assert np.sort(whitener @ drawn) == pytest.approx(np.sort(normal))


@pytest.mark.parametrize("neighbours", [0, 20])
def test_true_velocities_follow_the_closed_form(neighbours):
    x, y, dv = mocks.footprint(35)
    measured = np.random.default_rng(0).normal(0, 8, len(x))
    values = NOISE if neighbours else {"sigma_los": 6.0}
    motions, noise = covariances(x, y, dv, **NOISE)
    if not neighbours:
        motions, noise = 36 * np.eye(len(x)), np.diag(dv**2)
    gain = motions @ np.linalg.inv(motions + noise)
    mean, variance = Residuals(x, y, measured, dv, neighbours).departures(values, measured)
    assert mean == pytest.approx(gain @ measured, abs=1e-3)
    assert variance == pytest.approx(np.diag(motions - gain @ motions), abs=1e-3)


@given(st.floats(0, 360), st.floats(10, 80), st.floats(0, 180))
def test_the_velocities_are_those_of_a_disc_built_from_vectors(pa, incl, bar_angle):
    class Linear(mocks.Galaxy):
        def v_rot(self, r):
            return 20 * r

        def v_2t(self, r):
            return 90 * r / (r + 5)  # a straight line in a spline's warped radius

    galaxy = Linear(pa, incl, expansion=0.3, bar_angle=bar_angle)
    bar = galaxy.v_2t(10 * knot_radii(3)[1:]) * np.sin(np.radians(incl))
    flow, (x, y, _) = Flow("polynomial", 1, True, 3, 1.0, 10.0), mocks.footprint(30)
    coefficients = dict(zip(flow.coefficients, [20, 20, 6, *bar, *bar / 2], strict=True))
    values = asdict(galaxy) | coefficients
    assert flow.velocities(values, Quadrature.at(x, y)) == pytest.approx(
        galaxy.velocities(x, y), abs=1e-8
    )
    curves = flow.curves(values, np.array([4.0]))
    assert np.ravel(list(curves.values())) == pytest.approx([80, 24, 40, 20])


@given(st.lists(st.floats(-300, 300), min_size=2, max_size=16))
def test_a_spline_is_scipys_natural_one_through_its_own_knots(coefficients):
    flow = Flow("spline", len(coefficients), False, 0, 1.0, 8.0)
    values = {"incl": 90.0, **dict(zip(flow.profiles["v_rot"], coefficients, strict=True))}
    knots, radii = 8 * knot_radii(flow.terms), np.linspace(0, 8, 50)
    at_knots = flow.curves(values, knots)["v_rot"]
    spline = CubicSpline(knots / (knots + 4), at_knots, bc_type="natural")
    assert at_knots[0] == pytest.approx(0, abs=1e-9)
    assert flow.curves(values, radii)["v_rot"] == pytest.approx(
        spline(radii / (radii + 4)), abs=1e-8
    )


def test_the_arctan_curve_reaches_half_its_limit_at_the_turnover():
    values = {"incl": 40.0, "r_turn": 2.5, "v_rot_max": 200.0}
    curve = Flow("arctan", 1, False, 0, 1.0, 1.0).curves(values, np.array([2.5, 1e9]))["v_rot"]
    assert curve == pytest.approx([100, 200])


@pytest.mark.parametrize("options", [ORIGINAL, {"bar": True}])
def test_a_row_depends_on_its_own_point_and_seed_alone(make, options):
    model = make(rotation=options)
    points, seeds = priors.draw(model, 9, np.random.default_rng(0)), np.arange(9, dtype=np.uint64)
    together = model.evaluate(points, seeds)
    apart = pickle.loads(pickle.dumps(model)).evaluate(points[::-4], seeds[::-4])
    assert np.isfinite(together.log_likelihood).all()
    assert np.array_equal(together.log_likelihood[::-4], apart.log_likelihood)
    assert np.array_equal(together.values[::-4], apart.values)


def test_the_likelihood_is_smooth_along_each_parameter(make):
    model, steps = make(400), np.linspace(-0.01, 0.01, 15)
    for parameter in model.sampled:
        start = POINT | NOISE
        line = [start | {parameter.name: start[parameter.name] * (1 + step)} for step in steps]
        heights = [evaluate(model, values).log_likelihood[0] for values in line]
        assert abs(np.polyval(np.polyfit(steps, heights, 3), steps) - heights).max() < 1e-3


@given(st.floats(0, 359), st.sampled_from([-360, -180, 0, 180]))
def test_the_angles_prior_turns_to_the_receding_side(make, pa, turn):
    model = make(galaxy=replace(GALAXY, pa=pa), target={"pa": pa + turn + 15})
    assert np.cos(np.radians(model.sampled[0].prior.mean - 15 - pa)) == pytest.approx(1)


def test_a_prior_on_the_whole_circle_leaves_one_solution(make):
    model = make(parameters={"pa": {"prior": "uniform", "min": 0, "max": 360}})
    prior = model.sampled[0].prior
    assert (prior.low, prior.high) == pytest.approx((GALAXY.pa - 90, GALAXY.pa + 90), abs=8)


def test_fixed_tied_and_bounded_coefficients_are_honoured(make):
    bounded = {"prior": "uniform", "min": -50, "max": 50}
    parameters = {"v_sys": bounded, "c_rot_1": 300, "c_exp_1": "v_sys"}
    model = make(rotation=ORIGINAL | {"order": 1}, parameters=parameters, target={"r_eff": 8})
    assert not model.integrated
    mean = polynomial_design(model, 1, 12.0) @ [10, 300, 10]
    expected = multivariate_normal(mean, model.dv**2 + 36).logpdf(model.v)
    assert evaluate(model, POINT | NOISE | {"v_sys": 10}).log_likelihood == pytest.approx(expected)


def test_a_stated_centre_is_given_up_only_if_the_velocities_show_another(make):
    solid_body = replace(GALAXY, r_turn=300.0, v_max=4000.0, x_c=5.0)
    for galaxy, centre in ((solid_body, 0), (replace(GALAXY, x_c=5.0), 5)):
        assert make(300, galaxy).sampled[2].prior.mean == pytest.approx(centre, abs=0.5)


@pytest.mark.parametrize("incl", [0, 90])
def test_a_disc_with_no_velocity_field_is_refused(make, incl):
    with pytest.raises(InputError, match="face-on or edge-on"):
        make(parameters={"incl": incl})


@pytest.mark.parametrize("noise", [mocks.white, mocks.seeing, mocks.arms])
def test_outliers_are_found_and_a_bar_is_not_among_them(noise):
    rng, (x, y, dv) = np.random.default_rng(0), mocks.footprint(600)
    v = replace(GALAXY, bar=60.0).velocities(x, y) + noise(x, y, dv, rng)
    spikes, star = rng.random(len(x)) < 0.03, np.hypot(x - 6, y - 3) < 1.5
    v += 150 * star + spikes * rng.choice([-1, 1], len(x)) * rng.uniform(300, 900, len(x))
    assert np.array_equal(
        initial_guess({"x": x, "y": y, "v": v, "dv": dv})["outlier"], spikes | star
    )


@given(st.integers(0, 2**32), st.integers(2, 120))
def test_each_point_is_the_farthest_left_and_sees_its_nearest_predecessors(seed, count):
    positions = np.random.default_rng(seed).random((count, 2))
    order = coarse_to_fine(positions)
    distance = cdist(positions[order], positions[order])
    groups = nearest_predecessors(positions[order], 8)
    assert sorted(order) == list(range(count))
    for i in range(1, count):
        assert distance[i:, :i].min(axis=1).argmax() == 0
        assert set(groups[i, :-1]) - {-1} == set(distance[i, :i].argsort()[:8])
