import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from skies import save

from dustlane.config.image import ImageData
from dustlane.data.bands import BANDS, Band
from dustlane.data.psf import choose_psf, core_width, make_psf
from dustlane.errors import InputError

FUV = BANDS["galex_fuv"]


def psf(band=FUV, scale=1.5, shape=(300, 300), **data):
    return make_psf(ImageData(image="a.fits", **data), band, scale, shape)


def gaussian(side, centre, sigma):
    return np.outer(*(np.diff(norm.cdf(np.arange(side + 1) - 0.5, c, sigma)) for c in centre))


def test_nine_percent_of_fuv_light_lies_beyond_ten_arcsec():
    kernel = psf()
    radius = 1.5 * np.hypot(*(np.indices(kernel.shape) - 200))
    assert kernel.shape == (401, 401)
    assert kernel.sum() == pytest.approx(1)
    assert kernel[radius > 10].sum() == pytest.approx(0.09, abs=0.005)


def test_light_beyond_a_small_frame_is_lost_not_put_back():
    assert np.allclose(psf(shape=(10, 20)), psf()[191:210, 181:220], rtol=1e-6, atol=0)


def test_larger_pixels_see_the_native_psf_binned():
    binned = psf()[1:-1, 1:-1].reshape(133, 3, 133, 3).sum(axis=(1, 3))
    assert abs(psf(scale=4.5) - binned).max() < 0.02 * binned.max()


def test_a_fwhm_gives_a_gaussian():
    kernel = psf(psf="11.774 arcsec", scale=1.0)
    assert core_width(kernel) == pytest.approx(np.hypot(5, 12**-0.5), 1e-3)


@given(st.sampled_from([60, 61]), st.floats(-4, 4), st.sampled_from([0.25, 0.7, 1.0, 1.3]))
def test_a_file_is_centred_normalised_and_put_on_the_image_scale(
    tmp_path_factory, side, shift, scale
):
    star = 7 * gaussian(side, (30 + round(shift) + 0.3, 29.5), 1.6 / scale)
    path = save(tmp_path_factory.mktemp("psf") / "psf.fits", star, PIXSCALE=scale)
    kernel = psf(Band(), 1.0, psf=path)
    half = min(kernel.shape) // 2
    core = kernel[tuple(slice(n // 2 - half, n // 2 + half + 1) for n in kernel.shape)]
    assert kernel.sum() == pytest.approx(1, abs=1e-4)
    assert abs(core - gaussian(2 * half + 1, (half, half), 1.6)).max() < 0.01 * kernel.max()


def test_a_centred_file_is_used_as_it_is(tmp_path):
    star = gaussian(15, (7, 7), 1.2) + np.random.default_rng(0).uniform(0, 1e-4, (15, 15))
    assert np.allclose(psf(psf=save(tmp_path / "psf.fits", star)), star / star.sum())


def test_an_oversubtracted_sky_leaves_no_negative_wing(tmp_path):
    star = gaussian(25, (12, 12), 1.2)
    kernel = psf(psf=save(tmp_path / "psf.fits", star - 3e-4))
    assert kernel.min() > -3e-4
    assert abs(kernel - star).max() < 0.02 * star.max()


def test_an_unknown_scale_or_an_empty_file_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"give data\.psf_scale"):
        psf(scale=3.2, psf=save(tmp_path / "psf.fits", gaussian(15, (7, 7), 1.2)))
    with pytest.raises(InputError, match="positive"):
        psf(psf=save(tmp_path / "psf.fits", np.zeros((9, 9))))


@pytest.mark.parametrize(("fwhm", "beta"), [(1.3, 3), (6, 2.2), (4, 20)])
def test_a_moffat_is_astropys_summed_over_each_pixel(fwhm, beta):
    from astropy.convolution import discretize_model
    from astropy.modeling.models import Moffat2D

    profile = Moffat2D(alpha=beta)
    profile.gamma = fwhm / profile.fwhm
    expected = discretize_model(profile, (-4, 5), (-4, 5), "oversample", 50)
    kernel = psf(psf={"fwhm": f"{fwhm / 2} arcsec", "beta": beta}, scale=0.5)
    middle = len(kernel) // 2
    core = kernel[middle - 4 : middle + 5, middle - 4 : middle + 5]
    assert kernel.sum() == pytest.approx(1, abs=2e-4)
    assert np.allclose(core / core.max(), expected / expected.max(), atol=5e-4)


STAR = gaussian(61, (30, 30), 4.0)
DEGREE = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CDELT1": -1.0, "CDELT2": 1.0}


@pytest.mark.parametrize(
    ("cards", "samples"),
    [
        ({"OVERSAMP": 4}, 4),
        ({"PSF_SAMP": 0.5}, 2),
        ({"CDELT1": 0.25, "CUNIT1": "arcsec"}, 4),
        ({"PIXELSCL": 0.5, "OVERSAMP": 4}, 2),  # a detector's pixels, since drizzled
        ({"CDELT1": 1.0}, 1),
        (DEGREE, 1),
    ],
)
def test_a_files_sampling_counts_and_its_width_is_told(tmp_path, cards, samples):
    data = ImageData(image="a.fits", psf=save(tmp_path / "psf.fits", STAR, **cards))
    kernel, choices = choose_psf(data, Band(), 1.0, (99, 99))
    assert core_width(kernel) == pytest.approx(np.hypot(4 / samples, 12**-0.5), 0.01)
    assert float(choices["psf"].subject.split()[3]) == pytest.approx(9.42 / samples, 0.01)


@pytest.mark.parametrize(
    ("cards", "message"),
    [
        ({"PIXSCALE": 1.0, "OVERSAMP": 4}, "1 arcsec by its PIXSCALE, but 0.25 by its OVERSAMP"),
        ({"CDELT1": 0.25}, "CDELT1 = 0.25 in no unit"),
        ({"PIXSCALE": 60}, "wider than the whole cut-out"),
    ],
)
def test_a_doubtful_sampling_is_refused_until_it_is_stated(tmp_path, cards, message):
    path = save(tmp_path / "psf.fits", STAR, **cards)
    with pytest.raises(InputError, match=message):
        psf(Band(), 1.0, psf=path)
    assert np.allclose(psf(Band(), 1.0, psf=path, psf_scale=1), STAR)


@given(st.floats(-4.3, -1))
def test_the_sky_under_a_star_is_not_part_of_the_psf(tmp_path_factory, log_sky):
    noisy = np.random.default_rng(0).normal(STAR + 10**log_sky, 1e-6)
    kernel = psf(psf=save(tmp_path_factory.mktemp("psf") / "psf.fits", noisy))
    assert abs(kernel - STAR).max() < 0.005 * STAR.max()


@pytest.mark.parametrize("beta", [1, 1.5, 3])
def test_a_wing_is_not_taken_for_sky(tmp_path, beta):
    star = (1 + np.sum((np.indices((15, 15)) - 7) ** 2, axis=0) / 9) ** -beta
    assert np.allclose(psf(psf=save(tmp_path / "psf.fits", star)), star / star.sum())
