"""Cells and the structure field, against sums and densities worked out here, and against SKIRT."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats

import dustlane
from dustlane.dust import structure
from dustlane.dust.cells import Cells, Footprint
from dustlane.dust.likelihood import Correlated
from dustlane.inference.least_squares import returned
from dustlane.inference.quick import quick_fit
from dustlane.parallel.pools import Pool

CONFIGS = Path(__file__).parents[1] / "configs"
LUMPY = CONFIGS / "lumpy"
MAIN = ("tau", "h_d", "z_d", "h_s", "z_s", "incl", "pa")


def r_band(**data):
    files = {key: f"{LUMPY}/r.fits[{name}]" for key, name in (("sigma", "ERR"), ("psf", "PSF"))}
    config = dustlane.load(LUMPY / "config.yaml").config
    return {
        "data": {"image": LUMPY / "r.fits", "band": "r", "size": "whole", **files, **data},
        "target": config.target.model_dump(exclude_none=True),
        "stars": {"bulge": True},
        "dust": {"thick": True},
    }


def quick(problem):
    draws = returned(quick_fit(problem.model, Pool(), 0))["values"]
    return {name: (np.median(x), x.std()) for name, x in zip(problem.names, draws.T, strict=True)}


@pytest.fixture(scope="module")
def lumpy():
    return dustlane.load(r_band())


@pytest.fixture(scope="module")
def clean(lumpy):
    return quick(lumpy)


def test_the_errors_hold_the_truth_of_a_galaxy_with_arms_and_independent_pixels_do_not(clean):
    truth = json.loads((LUMPY / "truth.json").read_text())["r"]

    def misses(found):
        return np.array([(found[name][0] - truth[name]) / found[name][1] for name in MAIN])

    assert abs(misses(clean)).max() < 3
    assert clean["z_s"][1] < 0.04 * truth["z_s"]
    assert abs(misses(quick(dustlane.load(r_band(residuals="independent"))))).max() > 5


def test_an_unmasked_star_and_bad_pixels_do_not_steer_the_fit(clean):
    with fits.open(LUMPY / "r.fits") as hdus:
        image = fits.ImageHDU(hdus["SCI"].data.copy(), hdus["SCI"].header)
        psf = hdus["PSF"].data[20:41, 20:41]
    image.data[38:59, 75:96] += 300 * psf  # a tenth of the galaxy's light, on its disc
    image.data[[44, 20, 50], [140, 100, 30]] += [40, -30, 25]
    spoiled = quick(dustlane.load(r_band(image=image, neighbours="keep")))
    for name in MAIN:
        assert spoiled[name][0] == pytest.approx(clean[name][0], abs=0.8 * clean[name][1])
        assert spoiled[name][1] < 1.5 * clean[name][1]


def test_the_likelihood_is_the_cells_multivariate_normal(lumpy, clean):
    values = {name: middle for name, (middle, _) in clean.items()}
    model, seen = lumpy.model, lumpy.model.images[0].observation
    cells = model.views[0].cells
    labels = np.nan_to_num(cells.painted(np.arange(len(cells))), nan=-1)
    weights = (np.median(seen.sigma[labels >= 0]) / seen.sigma) ** 2

    def summed(image):
        return ndimage.sum_labels(image * weights, labels, np.arange(len(cells)))

    noise, factor = np.sqrt(summed(weights * seen.sigma**2)), model.likelihood.factor()
    density = stats.multivariate_normal(cov=stats.Covariance.from_cholesky(noise[:, None] * factor))
    expected = density.logpdf(summed(seen.data - model.expected(values)))
    assert lumpy.log_likelihood(values) == pytest.approx(expected, abs=0.5)


def test_with_no_structure_the_likelihood_of_counts_is_cashs():
    problem = dustlane.load(CONFIGS / "fgc79_mock" / "config.yaml", ["data.residuals=correlated"])
    model, truth = problem.model, problem.config.truth
    cells = replace(model.views[0].cells, frozen=np.zeros(len(model.views[0].cells)))
    field = model.likelihood
    fields = [field.fields[0]._replace(extra=0 * cells.frozen)]
    smooth = field.strengths._replace(amplitudes=0 * field.strengths.amplitudes, noise_scales=[1])
    cash = model.using(cells=[cells], likelihood=Correlated([cells], fields, smooth))
    labels = np.nan_to_num(cells.painted(np.arange(len(cells))), nan=-1)
    counts, expected = (
        ndimage.sum_labels(image, labels, np.arange(len(cells)))
        for image in (model.images[0].observation.data, model.expected(truth))
    )
    point = np.array([[truth[name] for name in problem.names]])
    found = cash.evaluate(point, np.zeros(1, np.uint64)).log_likelihood[0]
    assert found == pytest.approx(stats.poisson.logpmf(counts, expected).sum(), abs=0.05)
    assert problem.log_likelihood(truth | {"log_L": 50}) < problem.log_likelihood(truth) - 1e4


@pytest.mark.parametrize("binning", [2, 3])
def test_a_binned_picture_is_the_sum_of_the_pixels(lumpy, clean, binning):
    values = lumpy.model.expand({name: middle for name, (middle, _) in clean.items()})
    seen = lumpy.model.images[0].observation
    labels = np.zeros(np.array(seen.data.shape) // binning - 1, np.int32)
    cells = Cells(seen, binning, (binning, 0), labels, np.zeros(1))
    model = lumpy.model.using(cells=[cells], level=1)
    view, rays = model.views[0], model.rays(0, model.galaxy(values), values["incl"])
    fine = lumpy.model.using(level=1).parts_of_image(values)
    fine = (fine["direct"] + fine["scattered"] + fine["wing"])[cells.window]
    summed = fine.reshape(len(labels), binning, -1, binning).sum(axis=(1, 3))
    binned = view.rate(values) * view.shares(rays, view.placement(values)).reshape(labels.shape)
    assert np.sqrt(np.mean((binned - summed) ** 2)) < 0.002 * summed.max()


def test_the_noise_of_a_resampled_image_is_measured_at_the_cells_own_size(lumpy):
    rng, seen = np.random.default_rng(0), lumpy.model.images[0].observation
    flat = replace(seen, sigma=np.ones(seen.data.shape), good=np.ones(seen.data.shape, bool))

    def blank_sky():
        noise = ndimage.zoom(rng.normal(size=np.array(seen.data.shape) // 2), 2, order=1)
        return Cells.around(replace(flat, data=noise), Footprint(0, 0, 80, 40, 0.2), 1.5, 400)

    cells = blank_sky()
    nothing = np.zeros(len(cells.pixels), np.float32)
    predicted = cells.noise_covariance(cells.autocovariance(nothing, nothing))
    others = np.array([blank_sky().deviates(0) for _ in range(20)])
    assert others.var() > 1.2  # though single pixels' variance is under a half
    whitened = np.linalg.solve(np.linalg.cholesky(predicted), others.T)
    assert whitened.var() == pytest.approx(1, abs=0.08)


def random_layout(rng, cells):
    image = np.repeat([0, 1], cells)
    templates = rng.uniform(20, 40, (len(structure.TEMPLATES), 2 * cells))
    places = rng.uniform(-1, 1, (2, 2 * cells)) * [[1], [0.1]]
    return structure.Layout(places, templates, image, np.array([0, 0.5]), [np.eye(cells)] * 2)


@given(st.integers(0, 2**32))
def test_images_with_any_lengths_and_colours_have_a_valid_covariance(seed):
    rng = np.random.default_rng(seed)
    amplitudes = rng.lognormal(-3, 1, (len(structure.TERMS), 2))
    field = structure.Strengths(
        amplitudes, np.ones(2), rng.lognormal(-2, 1.5, (2, 2, 2)), rng.random((2, 2)), np.zeros(2)
    )
    eigenvalues = np.linalg.eigvalsh(structure.structure_covariance(random_layout(rng, 30), field))
    assert eigenvalues.min() > -1e-6 * eigenvalues.max()


def test_clumps_that_two_images_share_are_not_taken_as_independent():
    rng = np.random.default_rng(1)
    layout = random_layout(rng, 300)
    layout = layout._replace(
        places=np.tile(layout.places[:, :300], 2), templates=0 * layout.templates + 30
    )
    centres = rng.uniform(-1, 1, (2, 1, 200)) * [[[1]], [[0.1]]]
    blobs = np.exp(-np.sum((layout.places[:, :, None] - centres) ** 2, axis=0) / 2 / 0.03**2)

    def correlation(shared):
        heights = rng.normal(0, 3, (2, 200))
        lumps = np.r_[blobs[:300] @ heights[0], blobs[300:] @ heights[0 if shared else 1]]
        learner = structure.Learner(layout, 0.04, 0.1, [False, False])
        field = learner.learn(lumps + rng.normal(size=600), np.zeros((600, 1)), np.zeros(600)).field
        return np.exp(-np.ptp(field.colours[0]))

    assert correlation(shared=True) > 0.95
    assert correlation(shared=False) < 0.4
