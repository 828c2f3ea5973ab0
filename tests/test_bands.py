"""Filters, redshifts, and configs that list several images."""

import numpy as np
import pytest
from scipy.integrate import quad
from skies import save

from dustlane.config.common import Config
from dustlane.config.image import ImageData, ImageTarget
from dustlane.config.reading import overridden, validate
from dustlane.data.bands import BANDS, header_band, milky_way_extinction
from dustlane.data.fits import open_plane
from dustlane.errors import InputError


@pytest.mark.parametrize(
    ("per_micron", "ratio"), [(2.78, 1.569), (1.82, 1), (1.43, 0.751), (0.8, 0.282), (0.46, 0.114)]
)
def test_extinction_is_that_of_cardelli_clayton_and_mathis_table_3(per_micron, ratio):
    assert milky_way_extinction(1e4 / per_micron) / 3.1 == pytest.approx(ratio, abs=0.005)


def test_the_law_in_the_ultraviolet_agrees_with_galex_own_coefficient():
    assert milky_way_extinction(1538.6) == pytest.approx(BANDS["galex_fuv"].extinction, 0.02)


@pytest.mark.parametrize(
    ("written", "band"), [("r", "r"), ("R", "R"), ("I", "I"), ("G", "g"), ("v", "V"), ("KS", "Ks")]
)
def test_letter_case_matters_only_between_two_filters(written, band):
    assert ImageData(image="a.fits", band=written).band == band


@pytest.mark.parametrize(
    ("cards", "band"),
    [
        ({"FILTER": "r", "TELESCOP": "2.5m"}, "r"),
        ({"FILTER": "SDSS g"}, "g"),
        ({"FILTER": "HSC-R2"}, "r"),
        ({"FILTER": "i DECam SDSS c0003 7835.0 1470.0"}, "i"),
        ({"HIERARCH FPA.FILTER": "z.00000"}, "z"),
        ({"FILTER": "r.MP9601"}, "r"),
        ({"FILTER": "Bessell-r"}, "R"),
        ({"FILTER": "k", "TELESCOP": "2MASS"}, "K"),
        ({"FILTER": "UVM2", "TELESCOP": "SWIFT"}, "uvot_m2"),
        ({"FILTER": "U", "TELESCOP": "SWIFT"}, "uvot_u"),
        ({"FILTER": "F148W", "TELESCOP": "ASTROSAT"}, "uvit_f148w"),
        ({"INSTRUME": "IRAC", "CHNLNUM": 2}, "irac2"),
        ({"BAND": 2}, "galex_fuv"),
        ({"BAND": 2, "TELESCOP": "WISE"}, None),
        ({"FILTER": "FUV", "TELESCOP": "ASTROSAT"}, None),
        ({"FILTER": "H alpha"}, None),
        ({"FILTER": "H2"}, None),
        ({"FILTER": "W12"}, None),
    ],
)
def test_the_band_in_a_header(tmp_path, cards, band):
    with open_plane(save(tmp_path / "a.fits", np.ones((9, 9)), **cards)) as image:
        assert header_band(image) == band


def test_distances_from_a_redshift():
    comoving = (
        299792.458 / 67.66 * quad(lambda z: (0.311 * (1 + z) ** 3 + 0.689) ** -0.5, 0, 0.1)[0]
    )
    alone, both = ImageTarget(redshift=0.1), ImageTarget(redshift=0.1, distance=484)
    assert alone.luminosity_distance == pytest.approx(1.1 * comoving, 1e-3)
    assert alone.angular_distance == pytest.approx(comoving / 1.1, 1e-3)
    assert (both.luminosity_distance, both.angular_distance) == pytest.approx((484, 400))
    assert ImageTarget(distance=10).angular_distance == 10
    with pytest.raises(ValueError, match="means about 469 Mpc"):
        ImageTarget(redshift=0.1, distance=48)


class Named(ImageData):
    name: str | None = None


class Joint(Config):
    data: list[Named]


JOINT = {
    "model": "m",
    "data": [
        {"image": "a.fits", "band": "r"},
        {"image": "b.fits", "band": "R", "name": "deep"},
        {"image": "c.fits"},
    ],
}


@pytest.mark.parametrize(
    ("key", "widths"),
    [
        ("data.r.psf", [2, None, None]),
        ("data.R.psf", [None, 2, None]),
        ("data.Deep.psf", [None, 2, None]),
        ("data.2.psf", [None, None, 2]),
        ("data.psf", [2, 2, 2]),
    ],
)
def test_an_override_reaches_one_image_or_all(tmp_path, key, widths):
    config = validate(Joint, overridden(JOINT, [f"{key}=2"]), tmp_path)
    assert [entry.psf for entry in config.data] == widths


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("data.g.psf=2", "g names no single entry; use r, deep, 2"),
        ("data.1.psf=-2", "data.deep.psf = -2: it should be greater"),
        ("data.2.pfs=2", "data.2.pfs: no such key"),
        ("data.r.psf={fwhm: 1}", "data.r.psf.beta is missing"),
    ],
)
def test_a_message_names_the_image(tmp_path, override, message):
    with pytest.raises(InputError, match=message):
        validate(Joint, overridden(JOINT, [override]), tmp_path)
