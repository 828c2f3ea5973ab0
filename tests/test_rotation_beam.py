"""Beam smearing, against brute-force convolution and a KinMS cube."""

import pickle

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import fftconvolve

import dustlane
from benchmarks import rotation as benchmark
from benchmarks import rotation_mocks as mocks
from dustlane import InputError
from dustlane.inference import priors

SIDE, PIXEL, SCALE = 31, 0.8, 3.0
GALAXY = mocks.Galaxy(incl=65.0, r_turn=2.0, shape="arctan")
NORTH, WEST = PIXEL * (np.indices((SIDE, SIDE)) - SIDE // 2)
ROUND = mocks.gaussian_beam(2.5)


def observe(beam=ROUND, galaxy=GALAXY, light=None):
    light = light or (lambda x, y: np.exp(-galaxy.radii(x, y) / SCALE))
    flux, v = mocks.observe(galaxy.velocities, light, beam, SIDE, PIXEL)
    return flux, np.where(flux > 0.03 * flux.max(), v, np.nan)


def load(**data):
    if "map" in data:
        data["pixel_scale"] = PIXEL
    return dustlane.load({"model": "rotation", "data": data, "rotation": {"curve": "arctan"}})


def misfit(problem, galaxy=GALAXY):
    """The largest, in km/s, of the model that is the truth."""
    values = {name: getattr(galaxy, name) for name in ("pa", "incl", "x_c", "y_c", "v_sys")}
    values |= {"v_rot_max": galaxy.v_max, "r_turn": galaxy.r_turn / 2}
    values |= {"h_light": SCALE} if "h_light" in problem.names else {}
    model = problem.model
    return abs(model.flow.velocities(values, model.everywhere) - problem.data["v"]).max()


@settings(max_examples=8)
@given(st.floats(0, 360), st.floats(30, 75), st.floats(0.6, 1), st.floats(-90, 90))
def test_an_exponential_disc_under_the_headers_beam_is_its_convolution(pa, incl, ratio, angle):
    galaxy = mocks.Galaxy(pa, incl, r_turn=2.0, shape="arctan")
    _, v = observe(mocks.gaussian_beam(3.0, 3.0 * ratio, angle), galaxy)
    header = fits.Header({"BMAJ": 3 / 3600, "BMIN": 3 * ratio / 3600, "BPA": angle})
    assert misfit(load(map=fits.PrimaryHDU(v, header)), galaxy) < 0.5


def test_a_blurred_flux_map_weights_the_velocities_as_the_true_light_does():
    def ring_and_clump(x, y):
        ring = np.exp(-(((GALAXY.radii(x, y) - 5) / 2.5) ** 2))
        return 0.1 * np.exp(-GALAXY.radii(x, y) / 5) + ring + np.exp(-((x - 3) ** 2) - y**2)

    flux, v = observe(light=ring_and_clump)
    assert misfit(load(map=v, psf=2.5, flux=flux)) < 2
    assert misfit(load(map=v, psf=2.5)) > 10


def test_a_hot_pixel_in_the_flux_map_does_little_harm():
    flux, v = observe()
    flux.flat[np.flatnonzero(np.isfinite(v))[0]] = 3 * flux.max()
    assert misfit(load(map=v, psf=2.5, flux=flux)) < 6  # taken at its word, it gives 30


def test_a_flux_map_on_other_pixels_is_placed_by_its_wcs(tmp_path):
    def light(x, y):
        return np.exp(-GALAXY.radii(x, y) / SCALE) * (1 + 0.5 * np.tanh(x / 3))

    flux = mocks.observe(GALAXY.velocities, light, ROUND, 151, 0.15, fine=1)[0]
    turned = {"CDELT1": 0.15 / 3600}  # east is to the right
    file = mocks.write_maps(tmp_path / "flux.fits", 0.15, turned, FLUX=flux[:, ::-1])
    v = observe(light=light)[1]
    assert (
        misfit(load(map=mocks.write_maps(tmp_path / "v.fits", PIXEL, {}, V=v), psf=2.5, flux=file))
        < 1
    )
    rows = Table({"x": -WEST.ravel(), "y": NORTH.ravel(), "v": v.ravel()})
    assert misfit(load(table=rows, psf=2.5, flux=file)) < 1


def test_a_bin_is_the_mean_over_its_pixels_weighted_by_their_light():
    flux, v = mocks.observe(
        GALAXY.velocities, lambda x, y: np.exp(-GALAXY.radii(x, y) / SCALE), ROUND, SIDE, PIXEL
    )
    bins = (np.arange(SIDE) // 3)[:, None] * SIDE + np.arange(SIDE) // 3
    light, moment = (np.bincount(bins.ravel(), x.ravel())[bins] for x in (flux, flux * v))
    problem = load(map=np.where(light > 0.1, moment / light, np.nan), psf=2.5, flux=flux)
    assert len(problem.data["v"]) == len(np.unique(bins[light > 0.1]))
    assert misfit(problem) < 0.7


def test_a_fibre_sees_the_sky_through_the_seeing_and_its_own_face():
    def through_fibre(x, y):
        face = np.hypot(x, y) < 1.0
        return fftconvolve(mocks.gaussian_beam(1.5)(x, y), face, "same")

    flux, v = observe(through_fibre)
    rows = Table({"x": -WEST.ravel(), "y": NORTH.ravel(), "v": v.ravel(), "flux": flux.ravel()})
    rows = rows[np.isfinite(rows["v"])][::2]
    assert misfit(load(table=rows, psf=1.5, fibre=2)) < 1
    assert misfit(load(table=rows, psf=1.5)) > 5


def test_a_moffat_profile_and_a_lopsided_image_serve_as_the_psf():
    def moffat(x, y):
        return (1 + (2 ** (1 / 4) - 1) * (x**2 + y**2) / 1.25**2) ** -4

    def lopsided(x, y):
        return ROUND(x, y) + 0.04 * ROUND(x - 3.5, y - 2)

    assert misfit(load(map=observe(moffat)[1], psf={"fwhm": 2.5, "beta": 4})) < 0.7
    image, v = lopsided(-WEST, NORTH), observe(lopsided)[1]
    assert misfit(load(map=v, psf=image)) < 0.7
    assert misfit(load(map=v, psf=image[::-1, ::-1])) > 5


def test_the_first_moment_of_a_kinms_cube_is_reproduced(tmp_path):
    pytest.importorskip("kinms")
    smeared, sharp = benchmark.against_kinms(tmp_path)
    assert np.sqrt(np.mean(smeared**2)) < 0.6
    assert np.sqrt(np.mean(sharp**2)) > 5


def test_a_smeared_row_depends_on_its_own_point_and_seed_alone():
    model = dustlane.load(
        {"model": "rotation", "data": {"map": observe()[1], "psf": 2.5, "pixel_scale": PIXEL}}
    ).model
    points, seeds = priors.draw(model, 9, np.random.default_rng(0)), np.arange(9, dtype=np.uint64)
    together = model.evaluate(points, seeds)
    apart = pickle.loads(pickle.dumps(model)).evaluate(points[::-4], seeds[::-4])
    assert np.isfinite(together.log_likelihood).all()
    assert np.array_equal(together.values[::-4], apart.values)


def test_the_beam_of_an_aips_map_is_found_in_its_history():
    header = fits.Header(
        [("HISTORY", "AIPS   CLEAN BMAJ=  8.3333E-04 BMIN=  5.5556E-04 BPA= -40.00")]
    )
    beam = load(map=fits.PrimaryHDU(observe()[1], header)).data["beam"]
    assert beam == pytest.approx([3, 2, -40], abs=1e-3)


@pytest.mark.parametrize(
    ("cards", "keys", "cause"),
    [
        ({"BMAJ": 2.5}, {}, "BMAJ is in degrees"),
        ({"BMAJ": 2.5 / 3600}, {"psf": 1.06}, "1.06 arcsec, but the header's BMAJ gives 2.5"),
        ({}, {"psf": 2.5, "flux": np.zeros((SIDE, SIDE))}, "shows no light"),
        ({}, {"psf": 2.5, "flux": np.ones((9, 9))}, "same shape"),
    ],
)
def test_a_beam_or_a_flux_map_that_cannot_be_right_is_refused(cards, keys, cause):
    with pytest.raises(InputError, match=cause):
        load(map=fits.PrimaryHDU(observe()[1], fits.Header(cards)), **keys)


def test_a_mock_keeps_its_beam_and_its_light(tmp_path):
    flux, v = observe()
    data = {"map": v, "flux": flux, "psf": 2.5, "pixel_scale": PIXEL}
    truth = {name: getattr(GALAXY, name) for name in ("pa", "incl", "x_c", "y_c", "v_sys")}
    truth |= {"v_rot_max": GALAXY.v_max, "r_turn": GALAXY.r_turn / 2, "sigma_los": 1}
    config = {"model": "rotation", "rotation": {"curve": "arctan", "residuals": "independent"}}
    problem = dustlane.load(dustlane.mock(config | {"data": data}, tmp_path, truth, noise=False))
    assert np.nanmax(abs(fits.getdata(tmp_path / "velocities.fits", "VEL") - v)) < 0.5
    assert misfit(problem) < 0.5
