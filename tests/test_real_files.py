"""Real files, each with its catch. They are not part of the repository."""

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from skies import SCALE, configure, save, sky_wcs

from dustlane.configuration import parse_config
from dustlane.data.image import read_observation
from dustlane.data.measure import measure
from dustlane.errors import InputError

UGC_10679 = {"ra": 255.9710, "dec": 31.4990}
NGC_5705 = {"ra": 219.95745, "dec": -0.71837}
FUV = "galex/UGC10679_FUV_int.fits"


def read(shared, image, target, **data):
    contents = {"data": {"image": image, **data}, "target": {**target, "distance": 144}}
    return read_observation(parse_config(contents, shared).images[0])


@pytest.mark.parametrize(("band", "seconds", "counts"), [("FUV", 146, 150), ("NUV", 133, 716)])
def test_ugc_10679(shared, band, seconds, counts):
    seen = read(shared, f"galex/UGC10679_{band}_int.fits", UGC_10679)
    response = seen.response[tuple(seen.centre[::-1].astype(int))]
    assert response == pytest.approx(seconds, rel=0.02)
    assert measure(seen).rate * response == pytest.approx(counts, rel=0.1)
    assert measure(seen).pa == pytest.approx(55, abs=5)


@pytest.mark.parametrize(
    ("image", "target", "message"),
    [
        ("UGC10679_FUV_hips2fits.fits", UGC_10679, "Poisson.*resampled"),
        ("UGC10679_FUV_damaged_in_repo.fits", UGC_10679, "damaged"),
        ("NGC1437A_FUV_int_stale_wcs.fits", {"ra": 55.759, "dec": -36.273}, "cropped.*target.x"),
        ("NGC5705_GALEX_NUV.fits.gz", NGC_5705, "Poisson.*Jy/pix.*data.sigma"),
    ],
)
def test_refusals(shared, image, target, message):
    with pytest.raises(InputError, match=message):
        read(shared, f"galex/{image}", target)


def test_a_stale_wcs_is_passed_over_with_a_centre_in_pixels(shared):
    seen = read(shared, "galex/NGC1437A_FUV_int_stale_wcs.fits", {"x": 90, "y": 60})
    assert np.array_equal(seen.data, np.rint(seen.data))
    assert measure(seen).sky == pytest.approx(2.43e-4, rel=0.1)  # the pipeline's PMEDBG


def test_dustpedia_is_in_jansky(shared):
    seen = read(shared, "galex/NGC5705_GALEX_NUV.fits.gz", {**NGC_5705, "d25": 150}, sigma=1e-7)
    assert seen.unit_flux == pytest.approx(1e-23 * 2.99792e18 / 2315.7, rel=1e-4)
    assert seen.pixel_scale == pytest.approx(3.2, rel=1e-4)


def test_a_shallow_resampled_image_is_fitted_with_its_sigma(shared):
    seen = read(
        shared, "galex/UGC10679_FUV_hips2fits.fits", UGC_10679, sigma=1e-3, band="galex_fuv"
    )
    assert measure(seen).pa == pytest.approx(55, abs=6)


def core(psf):
    return psf[tuple(slice(side // 2 - 5, side // 2 + 6) for side in psf.shape)]


def test_the_galex_team_psf_resembles_the_fit_to_it(shared):
    built_in = core(read(shared, FUV, UGC_10679).psf)
    measured = core(read(shared, FUV, UGC_10679, psf="psf/PSFfuv.fits").psf)
    assert abs(measured - built_in).max() < 0.15 * built_in.max()


def test_a_psf_on_finer_pixels_is_binned(shared):
    name = "psf/psf_emp_galex_fuv.fits.gz"
    fine = fits.getdata(shared / name)
    halved = fine.repeat(2, 0).repeat(2, 1)[225:357, 225:357] / 4 / fine.sum()
    binned = halved.reshape(11, 12, 11, 12).sum(axis=(1, 3))
    assert (
        abs(core(read(shared, FUV, UGC_10679, psf=name).psf) - binned).max() < 0.02 * binned.max()
    )


def test_region_files_cover_their_areas(shared, tmp_path):
    def masked(name, shape, wcs, target):
        image = save(tmp_path / "a.fits", np.zeros(shape, "u1"), wcs)
        config = configure(
            image, target, mask=shared / "regions" / name, size="whole", neighbours="keep"
        )
        return np.sum(~read_observation(config.images[0]).good)

    radii = np.array([13.417217, 13.208331, 13.777824, 9.3807829, 4.0959641])
    area = masked("ic3478rss_256.reg", (256, 270), sky_wcs((256, 270)), {})
    assert area == pytest.approx(np.pi * np.sum(radii**2), rel=0.01)
    area = masked("maskds9.reg", (1400, 600), sky_wcs((1400, 600)), {})
    assert area == pytest.approx(np.pi * 153 * 154, rel=0.01)

    cas_a, wcs = SkyCoord("23h23m28s +58d49m30s"), sky_wcs((220, 220))
    wcs.wcs.crval = [cas_a.ra.deg, cas_a.dec.deg]
    area = masked("casa_js9.reg", (220, 220), wcs, {"ra": cas_a.ra.deg, "dec": cas_a.dec.deg})
    ellipse, box, circle, polygon = np.pi * 31.825 * 15.913, 40 * 20, np.pi * 14.757**2, 941
    assert area * SCALE**2 == pytest.approx(ellipse + box + circle + polygon, rel=0.02)
