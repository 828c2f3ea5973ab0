"""The Python interface: objects in memory, priors for other samplers, and a user's own model."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import astropy.units as u
import line
import numpy as np
import pytest
from astropy.io import fits
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import stats

import dustlane

MOCK = Path(__file__).parents[1] / "configs" / "fgc79_mock"
MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent)
PAPER = {"residuals": "independent"}
FIXED = {"tau": 2, "h_d": 13, "z_d": 0.5, "R_d": 26, "h_s": 9, "R_s": 22, "incl": 85}
FIXED |= {"dx": 0, "dy": 0, "bg": 3e-4, "bg_x": 0, "bg_y": 0}


def in_memory(image, **parameters):
    data = {"image": image, "response": 1500 * u.s, "band": "galex_fuv", "size": "whole"}
    return {
        "data": data | {"pixel_scale": 1.5 * u.arcsec, "neighbours": "keep"} | PAPER,
        "target": {"distance": 160_000 * u.kpc, "x": 25, "y": 13},
        "parameters": FIXED | parameters,
        "sampler": {"walkers": 24, "ess": 1000},
    }


@pytest.fixture(scope="module")
def counts(tmp_path_factory):
    config = in_memory(None)
    config["data"]["shape"] = (25, 49)
    truth = {"log_L": 44.5, "z_s": 0.4, "pa": 100}
    path = dustlane.mock(config, tmp_path_factory.mktemp("mock"), truth)
    return fits.getdata(path.parent / "image.fits")


@pytest.mark.parametrize("launcher", [[], [MPIEXEC, "-n", "3"]], ids=["local", "mpi"])
def test_a_scripts_own_model_gives_the_closed_form_on_every_pool(launcher, tmp_path):
    if None in launcher:
        pytest.skip("needs mpiexec")
    (visitors := tmp_path / "visitors").mkdir()
    command = [*launcher, sys.executable, line.__file__, tmp_path / "run"]
    subprocess.run(command, check=True, env=os.environ | {"LINE_VISITORS": str(visitors)})
    assert len(list(visitors.iterdir())) >= 2
    assert (tmp_path / "run" / "report.html").exists()

    design, prior = np.c_[line.X, np.ones_like(line.X)], np.diag([10.0**2, 5.0**2])
    covariance = np.linalg.inv(design.T @ design / line.SIGMA**2 + np.linalg.inv(prior))
    mean, sd = covariance @ design.T @ line.Y / line.SIGMA**2, np.sqrt(np.diag(covariance))
    summary = dustlane.open_run(tmp_path / "run").summary
    for name, centre, width in zip(("slope", "offset"), mean, sd, strict=True):
        assert summary["parameters"][name]["p84"] == pytest.approx(centre + width, abs=0.15 * width)
    of_data = design @ prior @ design.T + line.SIGMA**2 * np.eye(len(line.X))
    expected = stats.multivariate_normal(cov=of_data).logpdf(line.Y)
    assert summary["evidence"]["log_evidence"] == pytest.approx(expected, abs=0.1)


def test_an_image_in_memory_is_fitted_and_nautilus_finds_the_same_evidence(counts, tmp_path):
    import nautilus

    config = in_memory(counts)
    run = dustlane.fit(config, tmp_path / "here", workers=1)
    assert dustlane.fit(config, tmp_path / "here").steps == run.steps
    evidence = run.summary["evidence"]["log_evidence"]
    moved = (tmp_path / "here").rename(tmp_path / "there")
    assert dustlane.write_report(moved)["parameters"]["pa"]["median"] == pytest.approx(100, abs=2)
    assert isinstance(dustlane.figures(moved)["corner"](), Figure)

    problem = dustlane.load(config)
    arguments = {"n_dim": len(problem.names), "n_live": 300, "n_networks": 1, "seed": 0}
    peer = nautilus.Sampler(problem.prior_transform, problem.log_likelihood, **arguments)
    peer.run(n_eff=1500, discard_exploration=True)
    assert peer.log_z == pytest.approx(evidence, abs=0.2)


def test_an_hdu_gives_what_its_file_gives():
    problem = dustlane.load(MOCK / "config.yaml")
    config = problem.config.model_dump(exclude_unset=True)
    with fits.open(config["data"]["image"]) as hdus:
        config["data"] |= {"image": hdus[0], "response": fits.getdata(config["data"]["response"])}
        same = dustlane.load(config)
    np.testing.assert_equal(same.data, problem.data)


def test_ties_take_a_factor_and_lengths_an_angle(counts):
    problem = dustlane.load(in_memory(counts, z_d="0.5 * z_s", h_d="h_s / 2", R_s=30 * u.arcsec))
    values = problem.model.parameters.expand([44, 0.3, 100])
    assert (values["z_d"], values["h_d"]) == (0.15, 4.5)
    assert values["R_s"] == pytest.approx(160e3 * np.radians(30 / 3600))


@given(st.floats(0.01, 0.99), st.floats(0.2, 2))
def test_a_scipy_prior_is_that_distribution(quantile, shape):
    prior = stats.lognorm(shape, scale=2)
    problem = dustlane.load(line.CONFIG | {"parameters": {"slope": prior, "offset": 0}})
    (slope,) = problem.prior_transform([quantile])
    assert slope == pytest.approx(prior.ppf(quantile))
    assert problem.log_prior({"slope": slope}) == pytest.approx(prior.logpdf(slope))
    assert problem.log_prior({"slope": -1}) == -np.inf


def test_the_prior_transform_and_density_honour_an_ordering(counts):
    """Two radii on one range, with R_s <= R_d, are its order statistics."""
    radius = {"prior": "uniform", "min": 10, "max": 30}
    config = in_memory(counts, R_s=radius, R_d=radius, log_L=44, z_s=0.3, pa=100)
    problem = dustlane.load(config)
    assert problem.names == ("R_d", "R_s")
    points = problem.prior_transform(np.random.default_rng(0).random((4000, 2)))
    assert (points[:, 1] <= points[:, 0]).all()
    for column, shapes in zip(points.T, [(2, 1), (1, 2)], strict=True):
        assert stats.kstest(column, stats.beta(*shapes, 10, 20).cdf).pvalue > 0.01
    assert problem.log_prior([20, 15]) == pytest.approx(np.log(2 / 20**2), abs=1e-4)
    assert problem.log_prior([15, 20]) == -np.inf

    config["parameters"]["R_s"] = 25
    problem = dustlane.load(config)
    assert problem.prior_transform([0.5]) == pytest.approx(27.5, abs=0.01)
    assert problem.log_prior([26]) == pytest.approx(np.log(1 / 5))


def test_init_writes_a_config_that_check_accepts(tmp_path):
    target = {"ra": 10.477 * u.deg, "dec": 41.954, "distance": 160 * u.Mpc}
    written = dustlane.init(MOCK / "fgc79_mock-fd-cnt.fits", tmp_path, {"target": target})
    assert isinstance(dustlane.check(written).figure, Figure)
