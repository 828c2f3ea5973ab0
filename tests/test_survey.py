"""From an untouched frame to its noise map, PSF and masks."""

from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from fields import (
    GAIN,
    SKY_NOISE,
    add_star,
    disc,
    exposed,
    half_maximum_width,
    moffat_stamp,
    stars,
    true_sigma,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skies import save

from dustlane.configuration import parse_config
from dustlane.data.ellipses import Ellipse, covered_by, region_text
from dustlane.data.field_psf import fit_psf
from dustlane.data.image import read_observation
from dustlane.data.noise_map import measure_noise
from dustlane.data.padding import zero_padding
from dustlane.data.stars import find_stars
from dustlane.data.survey import prepare
from dustlane.errors import InputError

SHAPE, FWHM = (240, 280), 3.0
MIDDLE = np.array([139.5, 119.5])
GALAXY = disc(SHAPE, FWHM)
STARS = stars(SHAPE, 25, FWHM, np.random.default_rng(1))


def settings_for(folder, pixels, **data):
    save(folder / "a.fits", pixels)
    data = {"image": "a.fits", "band": "r", "zero_point": 22.5, "pixel_scale": 0.4, **data}
    x, y = (np.array(pixels.shape[::-1]) + 1) / 2
    contents = {"data": {"size": "whole", **data}, "target": {"x": x, "y": y, "distance": 50}}
    return parse_config(contents, folder).images[0]


def psf_of(light, seed=0, ceiling=np.inf):
    pixels = np.minimum(exposed(light, np.random.default_rng(seed)).astype(float), ceiling)
    return fit_psf(find_stars(pixels, true_sigma(light), MIDDLE))


def beyond(psf, radius):
    y, x = np.indices(psf.shape) - len(psf) // 2
    return psf[np.hypot(x, y) > radius].sum() / psf.sum()


@pytest.mark.parametrize(("sky", "unit"), [(0, 1), (50, 1), (0, 1e-19), (0, 1e12)])
def test_the_noise_map_holds_the_skys_noise_and_the_galaxys_own(sky, unit):
    tilted = sky + 1e-3 * np.arange(SHAPE[1])
    noise = measure_noise(unit * (exposed(GALAXY + STARS, np.random.default_rng(0)) + tilted))
    ratio = noise.sigma / unit / true_sigma(GALAXY + STARS)
    assert noise.sky / unit == pytest.approx(SKY_NOISE, rel=0.02)
    assert np.median(ratio[GALAXY > 0.5]) == pytest.approx(1, abs=0.05)
    assert noise.gain * unit == pytest.approx(GAIN, rel=0.25)


def test_a_mosaics_shallow_part_gets_its_own_noise():
    sigma = np.where(np.arange(512) < 256, 1.0, 2.0) * np.ones((256, 1))
    found = measure_noise(sigma * np.random.default_rng(0).standard_normal(sigma.shape)).sigma
    assert (found[:, :192].mean(), found[:, 320:].mean()) == pytest.approx((1, 2), rel=0.03)


def test_resampled_pixels_get_their_own_scatter():
    pixels = ndimage.shift(np.random.default_rng(0).standard_normal(SHAPE), 0.5, order=1)[1:, 1:]
    assert measure_noise(pixels).sky == pytest.approx(0.5, rel=0.03)


@settings(max_examples=4)
@given(st.floats(1.8, 6), st.floats(2.5, 6), st.integers(0, 99))
def test_the_psf_is_the_stars_and_takes_no_wing_from_the_galaxy(fwhm, beta, seed):
    light = stars(SHAPE, 14, fwhm, np.random.default_rng(seed), (30, 1000), beta=beta)
    add_star(light, 165.3, 134.8, 500, fwhm, beta=beta)  # on the disc
    psf, true = psf_of(light + disc(SHAPE, fwhm, length=25)), moffat_stamp(fwhm, beta, 60)
    assert psf.profile.fwhm == pytest.approx(fwhm, rel=0.03)
    assert half_maximum_width(psf.stamp) == pytest.approx(half_maximum_width(true), rel=0.03)
    assert beyond(psf.stamp, 3 * fwhm) == pytest.approx(beyond(true, 3 * fwhm), abs=0.01)


def test_a_saturated_star_gives_the_wings_and_leaves_the_core_alone():
    shape = {"beta": 4, "wing": 0.08, "reach": 80}
    light = stars(SHAPE, 8, FWHM, np.random.default_rng(2), (50, 400), **shape)
    add_star(light, 190.2, 85.6, 5e4, FWHM, **shape)
    psf, true = psf_of(light, ceiling=150).stamp, moffat_stamp(FWHM, **shape)
    assert half_maximum_width(psf) == pytest.approx(half_maximum_width(true), rel=0.03)
    assert beyond(psf, 10) == pytest.approx(beyond(true, 10), rel=0.25)


def test_small_galaxies_and_cosmic_rays_are_no_stars():
    rng = np.random.default_rng(3)
    light = stars(SHAPE, 8, FWHM, rng, (30, 300))
    for width in rng.uniform(4, 9, 16):
        light += stars(SHAPE, 1, width, rng, (50, 500))
    light[rng.integers(10, 230, 20), rng.integers(10, 270, 20)] += 30
    assert psf_of(light).profile.fwhm == pytest.approx(FWHM, rel=0.03)


def test_with_no_stars_the_psf_is_asked_for(tmp_path):
    with pytest.raises(InputError, match=r"fewer than 2 .* stars.*give data\.psf"):
        prepare(settings_for(tmp_path, exposed(GALAXY, np.random.default_rng(0))), tmp_path, "g")


def test_a_stated_psf_is_held_against_the_stars(tmp_path):
    pixels = exposed(GALAXY + STARS, np.random.default_rng(0))

    def notes(psf):
        return prepare(settings_for(tmp_path, pixels, psf=psf), tmp_path, "g").observation.notes

    assert "Look at" not in notes({"fwhm": 1.2, "beta": 3})
    assert "Look at data.psf" in notes(2.4)
    with pytest.raises(InputError, match=r"times as wide as \d+ stars .* FWHM is 1\.2 arcsec"):
        notes(4.8)


def test_stars_on_the_galaxy_are_masked_with_their_spikes(tmp_path):
    light, (y, x) = np.zeros(SHAPE), np.indices(SHAPE)
    for place in ((164, 133, 60), (128, 123, 15), (100, 170, 3e4)):  # in the plane, above, bright
        add_star(light, *place, FWHM, reach=60)
    for angle in np.radians([65, 155]):
        along = (x - 100) * np.cos(angle) + (y - 170) * np.sin(angle)
        across = (y - 170) * np.cos(angle) - (x - 100) * np.sin(angle)
        light += 150 / (25 + along**2) * np.exp(-(across**2) / 3)
    pixels = exposed(GALAXY + light, np.random.default_rng(0))
    stated = settings_for(tmp_path, pixels, psf={"fwhm": 1.2, "beta": 3})
    good = prepare(stated, tmp_path, "g").observation.good
    assert np.all(light[good] < 1.5 * SKY_NOISE + 0.1 * GALAXY[good])
    to_starlight = ndimage.distance_transform_edt(light < SKY_NOISE / 2)
    assert to_starlight[~good & (GALAXY > SKY_NOISE)].max() < 2 * FWHM
    assert good.mean() > 0.88


def test_the_regions_that_are_written_mask_the_same_pixels(tmp_path):
    shapes = [Ellipse.at([20, 30], 6.5), Ellipse.at([70.3, 9.1], 30.2, 4.1, -1.1)]
    Path(tmp_path, "m.reg").write_text(region_text(shapes, np.zeros(2)))
    pixels = exposed(GALAXY, np.random.default_rng(0))
    stated = settings_for(tmp_path, pixels, sigma=0.03, psf=1.2, mask="m.reg", neighbours="keep")
    assert np.sum(read_observation(stated).good == covered_by(shapes, SHAPE)) <= 1


def test_padding_is_told_from_empty_sky():
    rng = np.random.default_rng(0)
    y, x = np.indices(SHAPE)
    padding = x + y < 90
    for pixels in (exposed(GALAXY, rng), rng.poisson(5 + GALAXY).astype(float)):
        found = zero_padding(np.where(padding, 0, pixels), None)
        assert found[padding].all()
        assert found[~padding].sum() < 5
    for sky in (0, 0.05, 1):
        assert not zero_padding(rng.poisson(sky + 20 * GALAXY).astype(float), None).any()


def test_an_sdss_frames_noise_is_that_of_its_own_calibration(shared):
    """The gain and the dark variance are those of the r chip of camera column 1."""
    gain, dark = 4.71, 1.8225
    with fits.open(shared / "optical/ngc5866/frame-r-006122-1-0013.fits.bz2") as hdus:
        pixels, count = hdus[0].data[300:1000, :1000].astype(float), hdus[0].header["NMGY"]
        sky = np.median(hdus[2].data["ALLSKY"])
    light = ndimage.gaussian_filter(pixels, 2)
    ratio = measure_noise(pixels).sigma / count / np.sqrt((light / count + sky) / gain + dark)
    assert np.median(ratio) == pytest.approx(1, abs=0.07)
    assert np.median(ratio[light > 0.5]) == pytest.approx(1, abs=0.07)
