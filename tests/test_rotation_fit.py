"""Whole rotation fits, from the commands to the report."""

import json
from pathlib import Path

import astropy.units as u
import numpy as np
import pytest
from astropy import constants
from astropy.io import fits
from astropy.table import Table
from scipy.special import logsumexp

import dustlane
from benchmarks import rotation as benchmark
from benchmarks import rotation_mocks as mocks
from dustlane.cli import main
from dustlane.configuration import load_config
from dustlane.inference import priors
from dustlane.report.constraints import count_modes

EXAMPLE = Path(__file__).parents[1] / "configs" / "rotation_mock" / "config.yaml"
INDEPENDENT = {"residuals": "independent"}


@pytest.mark.parametrize(("name", "turn"), [("peck_rss", 180), ("manga_8135_6103", 0)])
def test_the_original_model_reproduces_stan(shared, name, turn):
    folder = shared / "velocity" / name
    pa = load_config(folder / "config.yaml").target.pa + turn
    offsets, widths = benchmark.against_stan(folder, [f"target.pa={pa}"])
    assert abs(offsets).max() < 0.1
    assert abs(widths - 1).max() < 0.1


def test_a_default_fit_of_a_map_with_outliers_finds_a_disc_that_recedes_north(tmp_path):
    galaxy, rng = mocks.Galaxy(pa=359.9, v_sys=7000.0), np.random.default_rng(2)
    north, west = 2.0 * (np.indices((13, 13)).reshape(2, -1) - 6)
    v = galaxy.velocities(-west, north) + mocks.arms(-west, north, 4.0, rng)
    v[[20, 71, 140]] += [900, -400, 600]
    fits.writeto(tmp_path / "v.fits", v.reshape(13, 13))
    config, run = str(tmp_path / "v.yaml"), tmp_path / "run"
    options = ["--model", "rotation", "--pixel-scale", "2", "--set", "sampler.ess=300"]
    assert main(["init", str(tmp_path / "v.fits"), "-o", config, *options]) == 0
    assert main(["check", config, "-o", str(tmp_path / "check.png")]) == 0
    assert (
        main(["fit", config, "-o", str(run), "--workers", "1", "--set", "sampler.max_steps=2000"])
        == 0
    )

    summary = json.loads((run / "summary.json").read_text())
    pa = summary["parameters"]["pa"]
    assert 0 <= pa["median"] < 360
    assert abs((pa["median"] - galaxy.pa + 180) % 360 - 180) < 1.5 * (pa["p84"] - pa["p16"]) < 20
    assert summary["points"] == {"used": 166, "outliers": 3}
    curves = Table.read(run / "curves.ecsv")[5:]
    assert np.all(abs(curves["v_rot"] - galaxy.v_rot(curves["radius"])) < 3.5 * curves["v_rot_sd"])
    one_plus_z = 1 + galaxy.v_sys / 299_792.458
    np.testing.assert_allclose(curves["v_rot"] / curves["v_rot_rest"], one_plus_z, rtol=1e-4)
    assert fits.getdata(run / "model.fits", "RESIDUAL").flat[20] == pytest.approx(900, abs=40)
    assert 5 < summary["beam"]["untrusted_within"] < 25
    assert any("cannot be trusted" in warning for warning in summary["warnings"])
    assert {"curves", "maps", "residuals"} <= {file.stem for file in (run / "figures").iterdir()}


def test_the_report_warns_of_a_free_inclination_and_of_ignored_correlation(tmp_path):
    solid_body = mocks.Galaxy(r_turn=300.0, v_max=4000.0)
    x, y, dv = mocks.footprint(200)
    v = solid_body.velocities(x, y) + mocks.seeing(x / 2, y / 2, dv, np.random.default_rng(0))
    mocks.write_table(tmp_path / "v.csv", x, y, v, dv)
    (tmp_path / "v.yaml").write_text(
        "model: rotation\ndata: {table: v.csv}\ntarget: {axis_ratio: 0.6}\nsampler: {ess: 500}\n"
        "rotation: {curve: polynomial, order: 1, expansion: false, residuals: independent}\n"
    )
    warnings = " ".join(
        dustlane.fit(tmp_path / "v.yaml", tmp_path / "run", workers=1).summary["warnings"]
    )
    assert "inclination only follows its prior" in warnings
    assert "correlated but were fitted as independent" in warnings
    assert "multimodal" not in warnings


def test_a_bar_is_recovered_and_is_preferred_to_the_expansion_that_mimics_it(tmp_path):
    galaxy, radius = mocks.Galaxy(bar=60.0), np.array([3.0])

    def fit(**options):
        rng, rotation = np.random.default_rng(0), INDEPENDENT | options
        config = benchmark.mock_config(tmp_path, galaxy, mocks.white, 600, rng, rotation=rotation)
        return benchmark.fit(config)

    plain, barred = fit(expansion=True), fit(bar=True)
    expansion = plain.curves(radius, 500)["v_exp"]
    assert abs(expansion.mean()) > 5 * expansion.std()
    found = barred.curves(radius, 500) | {"angle": barred.column("bar_angle")}
    truth = {"v_rot": galaxy.v_rot(3), "v_2t": 60, "v_2r": 30, "angle": galaxy.bar_angle}
    assert found.keys() == truth.keys()
    for name, draws in found.items():
        assert abs(draws.mean() - truth[name]) < 3 * draws.std() < 30
    assert barred.log_evidence > plain.log_evidence + 5


def test_the_evidence_is_the_likelihoods_mean_over_the_prior(tmp_path):
    rng, fixed = np.random.default_rng(0), {"incl": 55, "x_c": 0.2, "y_c": -0.3}
    sections = {"rotation": INDEPENDENT, "parameters": fixed}
    config = benchmark.mock_config(tmp_path, mocks.Galaxy(), mocks.arms, 40, rng, **sections)
    result, count = benchmark.fit(config), 100_000
    points = priors.draw(result.model, count, rng)
    heights = result.model.evaluate(points, np.zeros(count, np.uint64)).log_likelihood
    assert result.log_evidence == pytest.approx(logsumexp(heights) - np.log(count), abs=0.2)


def test_a_noise_free_mock_is_its_truth(tmp_path):
    assert main(["mock", str(EXAMPLE), "-o", str(tmp_path), "--no-noise"]) == 0
    problem = dustlane.load(tmp_path / "config.yaml")
    truth = problem.config.truth | {"roughness": 20.0, "r_rise": 3.0}
    assert problem.model.expected(truth) == pytest.approx(problem.data["v"], abs=1e-3)
    assert problem.log_likelihood(truth) > problem.log_likelihood(truth | {"incl": 60.0})


@pytest.mark.parametrize(("separation", "modes"), [(0, 1), (2, 1), (6, 2)])
def test_separate_peaks_of_the_centre_are_counted(separation, modes):
    rng = np.random.default_rng(0)
    samples = rng.standard_normal((2000, 2)) + separation * (rng.random((2000, 1)) < 0.2) * [1, 0]
    assert count_modes(samples) == modes


def test_a_smeared_lopsided_disc_in_memory_gives_what_a_paper_shows(tmp_path):
    galaxy, rng = mocks.Galaxy(incl=70.0, r_turn=1.5, v_max=200.0), np.random.default_rng(0)

    def velocities(x, y):
        rotation = galaxy.velocities(x, y) - galaxy.v_sys
        return galaxy.v_sys + rotation * (
            1 + 0.06 * np.sign(rotation) * np.tanh(galaxy.radii(x, y) / 8) ** 4
        )

    flux, v = mocks.observe(
        velocities, lambda x, y: np.exp(-galaxy.radii(x, y) / 3), mocks.gaussian_beam(2.2), 25, 1.0
    )
    v = np.where(flux > 0.02, v + rng.normal(0, 2, v.shape), np.nan)
    data = {"map": v * u.km / u.s, "error": np.full(v.shape, 2.0), "flux": flux}
    config = {
        "model": "rotation",
        "data": data | {"psf": 2.2 * u.arcsec, "pixel_scale": 1},
        "target": {"distance": 50 * u.Mpc},
        "rotation": INDEPENDENT,
        # Left free, these would take up part of the sides' difference.
        "parameters": {name: getattr(galaxy, name) for name in ("x_c", "y_c", "v_sys")},
        "sampler": {"ess": 200},
    }
    run = dustlane.fit(config, tmp_path, workers=1)
    summary, curves = run.summary, Table.read(tmp_path / "curves.ecsv")
    assert summary["parameters"]["incl"]["median"] == pytest.approx(70, abs=1.5)
    assert np.interp(1, curves["radius"], curves["v_rot"]) == pytest.approx(galaxy.v_rot(1), abs=12)
    assert summary["beam"] == {"fwhm": pytest.approx(2.2), "untrusted_within": 0}
    kpc = (50 * u.Mpc * u.arcsec).to_value("kpc", u.dimensionless_angles())
    np.testing.assert_allclose(curves["radius_kpc"], kpc * curves["radius"])
    outer = curves[curves["radius"] > 10][0]
    lopsided = 2 * 200 * 0.06 * np.tanh(outer["radius"] / 8) ** 4
    assert outer["v_receding"] - outer["v_approaching"] == pytest.approx(lopsided, abs=4)
    derived = {
        name: each["median"] * u.Unit(each["unit"]) for name, each in summary["derived"].items()
    }
    for name in ("v_peak", "v_outer", "v_2.2"):
        assert derived[name].to_value("km/s") == pytest.approx(200, abs=6)
    slope = 100 / (1.5 * np.arctanh(0.5) * kpc)
    assert derived["inner_slope"].to_value("km/(s kpc)") == pytest.approx(slope, rel=0.25)
    mass = (200 * u.km / u.s) ** 2 * derived["r_outer"] / constants.G
    assert u.isclose(derived["enclosed_mass"], mass, rtol=0.06)
    assert "major_axis" in {file.stem for file in (tmp_path / "figures").iterdir()}


def test_no_verdict_is_yes_when_the_residuals_dwarf_the_rotation(tmp_path):
    x, y, dv = mocks.footprint(100)
    v, parameters = mocks.Galaxy().velocities(x, y), {"pa": 60, "incl": 55, "x_c": 0, "y_c": 0}
    parameters["v_sys"] = {"prior": "normal", "mean": 9000, "sd": 1}
    config = {"model": "rotation", "data": {"table": Table({"x": x, "y": y, "v": v, "dv": dv})}}
    config |= {"rotation": INDEPENDENT | {"curve": "arctan"}, "parameters": parameters}
    summary = dustlane.fit(config | {"sampler": {"ess": 100}}, tmp_path, workers=1).summary
    answers = {verdict["question"]: verdict["answer"] for verdict in summary["verdicts"]}
    assert answers["Are the residuals described?"] == "No"
    assert answers["How fast does it turn?"] == "Not measured"
