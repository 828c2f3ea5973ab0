import numpy as np
import pytest
from astropy.io import fits
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skies import EXPOSURE, SHAPE, SKY, blob, observe, photons, save, sky_wcs

from dustlane.data.counts import recover_response, to_counts
from dustlane.errors import InputError

UPRIGHT = sky_wcs()
RATE = SKY + blob(UPRIGHT)
FLAT = 1 + 0.08 * np.linspace(-1, 1, SHAPE[1]) + 0.03 * np.sin(np.arange(SHAPE[0]) / 15)[:, None]
ALL = np.ones(SHAPE, dtype=bool)
COUNTS = photons(RATE)


@given(st.floats(np.log(100), np.log(10_000)), st.integers(0, 1000))
def test_one_photon_pixels_give_back_the_counts(log_exposure, seed):
    response = np.exp(log_exposure) * FLAT
    true = photons(RATE, response, seed)
    counts, found = to_counts((true / response).astype("f4").astype(float), None, ALL, "image")
    assert np.array_equal(counts[true < 10], true[true < 10])
    assert np.allclose(counts, true, rtol=0.03)
    assert np.median(abs(found / response - 1)) < 0.01
    assert found.all()


def test_exptime_is_never_used_and_the_response_beside_the_image_is(tmp_path):
    image = save(tmp_path / "g-fd-int.fits", COUNTS / np.float32(EXPOSURE), UPRIGHT, EXPTIME=1200.0)
    assert np.allclose(observe(image, response=None).response, EXPOSURE)
    image = save(tmp_path / "g-fd-cnt.fits", COUNTS, UPRIGHT, EXPTIME=1200.0)
    save(tmp_path / "g-nd-rrhr.fits", FLAT)
    with pytest.raises(InputError, match=r"give data\.response"):
        observe(image, response=None)
    save(tmp_path / "g-fd-rrhr.fits.gz", EXPOSURE * FLAT)
    assert np.array_equal(observe(image, response=None).response, EXPOSURE * FLAT)


def test_zeros_off_the_detector_are_not_data():
    rate = COUNTS / EXPOSURE
    rate[:, :20] = 0
    response = recover_response(rate, ALL)
    assert not response[:, :20].any()
    assert response[:, 23:].all()


def test_a_hot_spot_where_the_counts_are_in_doubt_is_left_out():
    y, x = np.indices(SHAPE)
    response = EXPOSURE * (1 - 0.6 * np.exp(-((x - 15) ** 2 + (y - 15) ** 2) / 50))
    true = photons(RATE, response)
    found = recover_response(true / response, ALL)
    assert found[15, 15] == 0
    assert np.mean(found > 0) > 0.9
    assert np.mean(np.rint(true / response * found)[found > 0] != true[found > 0]) < 0.001


@pytest.mark.parametrize(
    ("image", "response", "message"),
    [
        (COUNTS - 0.4, EXPOSURE, "negative pixels"),
        (ndimage.shift(COUNTS, (0.3, 0.4), order=1), EXPOSURE, "resampled"),
        (ndimage.shift(COUNTS, (0.3, 0.4), order=1) / EXPOSURE, None, "resampled"),
        (COUNTS[:35, :45].repeat(2, 0).repeat(2, 1), EXPOSURE, r"its variance is 0\.[23]"),
        (4 * COUNTS, EXPOSURE, r"its variance is [34]"),
        (COUNTS / EXPOSURE, 1.07 * EXPOSURE, "EXPTIME is not the response"),
        (photons(RATE, 1e5) / 1e5, None, "give its -rrhr map"),
        (SKY + blob(UPRIGHT, total=0.01), None, "no one-photon level"),
        (RATE * EXPOSURE, EXPOSURE, "data.noise_free"),
    ],
)
def test_what_is_not_poisson_is_refused_with_the_way_forward(tmp_path, image, response, message):
    with pytest.raises(InputError, match=f"{message}.*data.sigma"):
        observe(save(tmp_path / "a.fits", image, UPRIGHT), response=response)


@given(st.floats(1, 9), st.sampled_from([0, SKY]), st.integers(0, 1000))
def test_poisson_counts_pass_at_any_depth(log_exposure, sky, seed):
    true = photons(sky + blob(UPRIGHT), 10**log_exposure, seed).astype(float)
    assert np.array_equal(to_counts(true, 10**log_exposure * FLAT, ALL, "image")[0], true)


@pytest.mark.parametrize("unit", [1, EXPOSURE], ids=["counts", "rate"])
def test_photons_survive_lossy_fpack_unless_its_steps_hide_them(tmp_path, unit):
    def packed(levels):
        pixels, header = (COUNTS / unit).astype("f4"), UPRIGHT.to_header()
        hdu = fits.CompImageHDU(pixels, header, quantize_level=levels, quantize_method=1)
        hdu.writeto(tmp_path / "a.fits.fz", overwrite=True)
        return tmp_path / "a.fits.fz"

    assert np.array_equal(observe(packed(4)).data, COUNTS)
    with pytest.raises(InputError, match=r"lossy compression.*data\.response"):
        observe(packed(4), response=None)
    with pytest.raises(InputError, match="lossy compression"):
        observe(packed(-1.5 / unit))
