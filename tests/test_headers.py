"""What a file says of itself counts, and what contradicts it or the data is refused."""

import astropy.units as u
import numpy as np
import pytest
from astropy.io import fits
from astropy.nddata import CCDData, VarianceUncertainty
from astropy.wcs import DistortionLookupTable
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from skies import SCALE, SHAPE, blob, configure, observe, save, sky_wcs

from dustlane.configuration import load_config
from dustlane.data.blanks import find_blanks
from dustlane.data.image import open_frame
from dustlane.errors import InputError

WCS = sky_wcs()
LIGHT = 4000 * blob(WCS)
NOISE = np.random.default_rng(0).normal(0, 5, SHAPE)
IMAGE = LIGHT + NOISE
FLAT = np.ones(SHAPE)
Y, X = np.indices(SHAPE)
SPOT = np.hypot(X - 70, Y - 15) < 6
OPTICAL = {"band": "r", "response": None, "sigma": 5, "psf": 4, "zero_point": 22.5}
OPTICAL |= {"neighbours": "keep"}


def read(image, target=None, **data):
    return observe(image, target, **OPTICAL | data)


def extension(name, pixels, wcs=None, **cards):
    header = fits.Header() if wcs is None else wcs.to_header()
    header.update(cards)
    return fits.ImageHDU(pixels, header, name)


def several(path, *hdus, primary=None):
    fits.HDUList([fits.PrimaryHDU(header=primary), *hdus]).writeto(path)
    return path


def zero_point(seen):
    return -2.5 * np.log10(seen.unit_flux * seen.wavelength / 2.99792458e18) - 48.6


@pytest.mark.parametrize(
    ("name", "value", "cards", "kind"),
    [
        ("UNCERT", 25, {"UTYPE": "VarianceUncertainty"}, "variance"),
        ("VARIANCE", 25, {}, "variance"),
        ("ERR", 25e6, {"BUNIT": "nJy2"}, "variance"),
        ("IVAR", 0.04, {}, "weight"),
        ("RMS", 0.005, {"BUNIT": "mJy"}, "sigma"),
    ],
)
def test_a_noise_map_is_of_the_kind_and_unit_that_it_says(tmp_path, name, value, cards, kind):
    science = extension("IMAGE", IMAGE, WCS, BUNIT="uJy")
    file = several(tmp_path / "a.fits", extension(name, value * FLAT, **cards), science)
    unstated = {"sigma": None, "zero_point": None}
    for stated in ({}, {kind: f"a.fits[{name}]"}):
        assert np.allclose(read(file, **unstated | stated).sigma, 5)
    wrong = "variance" if kind == "sigma" else "sigma"
    with pytest.raises(InputError, match=f"data.{wrong} = .* give it as data.{kind}"):
        read(file, **unstated | {wrong: f"a.fits[{name}]"})


@pytest.mark.parametrize(("key", "value"), [("weight", 1e-4), ("sigma", 25), ("weight", 1)])
def test_an_unlabelled_map_of_the_wrong_kind_is_refused(tmp_path, key, value):
    save(tmp_path / "noise.fits", value * FLAT)
    with pytest.raises(InputError, match=r"scatters by .* not a relative weight"):
        read(save(tmp_path / "a.fits", IMAGE, WCS), **{"sigma": None, key: "noise.fits"})


@pytest.mark.parametrize("noise", [gaussian_filter(NOISE, 1), 0 * NOISE])
def test_a_sigma_may_allow_for_correlated_pixels_or_for_none_at_all(tmp_path, noise):
    assert read(save(tmp_path / "a.fits", LIGHT + noise, WCS)).good.all()


def test_a_ccddata_brings_its_own_mask_and_noise():
    noise = VarianceUncertainty(25 * FLAT)
    image = CCDData(np.where(SPOT, 900, IMAGE), unit="uJy", wcs=WCS, mask=SPOT, uncertainty=noise)
    data = {"image": image, "band": "r", "psf": 4, "pixel_scale": SCALE, "neighbours": "keep"}
    config = load_config({"data": data, "target": {"distance": 70}})
    with open_frame(config.images[0]) as frame:
        seen = frame.cut_out()
    assert np.array_equal(~seen.good, SPOT)
    assert np.allclose(seen.sigma, 5)
    assert f"leaving out {SPOT.sum()} pixels" in seen.notes


def test_a_bare_array_has_its_target_in_the_middle():
    data = {"image": IMAGE, "sigma": 5 * FLAT, "psf": 4 * u.arcsec, "pixel_scale": SCALE}
    data |= {"band": "r", "zero_point": 22.5}
    config = load_config({"data": data, "target": {"distance": 70 * u.Mpc}})
    with open_frame(config.images[0]) as frame:
        assert frame.cut_out().centre.tolist() == [44.5, 34.5]


def test_only_the_bits_that_mean_bad_are_left_out(tmp_path):
    flags = extension("MASK", (2 * SPOT + 32 * (LIGHT > 5)).astype("i4"), MP_SAT=1)
    file = several(tmp_path / "a.fits", extension("SCI", IMAGE, WCS), flags)
    assert np.array_equal(~read(file).good, SPOT)
    assert read(file, flags="None").good.all()
    with pytest.raises(InputError, match=r"data\.flags covers the galaxy"):
        read(file, flag_bits=32)


def test_a_mask_may_cover_the_nucleus_or_a_star_but_not_the_galaxy(tmp_path):
    star = blob(WCS, total=2e5, major=2, minor=2, at=(8, 3))
    image = save(tmp_path / "a.fits", IMAGE + star, WCS)
    for masked in (star > 2, 0.7 * LIGHT.max() < LIGHT, X < 45):
        save(tmp_path / "mask.fits", masked.astype("i2"))
        assert np.array_equal(~read(image, mask="mask.fits").good, masked)
    save(tmp_path / "mask.fits", (7 * (LIGHT > 15) + 3 * SPOT).astype("i2"))
    with pytest.raises(InputError, match=r"covers the galaxy itself.* own segment"):
        read(save(image, IMAGE, WCS), mask="mask.fits")


@pytest.mark.parametrize(
    ("data", "cards", "expected"),
    [
        ({"band": None}, {"FILTER": "FUV"}, 18.82),
        ({"band": None}, {"FILTER": "NUV"}, 20.08),
        ({"band": None}, {"FILTER": "FUV", "MAGZERO": 22.5}, 22.5),
        ({}, {"MAGZPT": (30.0, "AB magnitude zero point")}, 30),
        ({}, {"BUNIT": "nMgy", "MAGZERO": 22.5}, 22.5),
        ({}, {"BUNIT": "microJy/pixel"}, 23.9),
        ({}, {"BUNIT": "1e-17 erg/s/cm^2/Ang"}, 42.5 - 5 * np.log10(6166) - 2.408),
        # ACS/WFC F814W, as STScI's zero-point calculator gives it
        ({}, {"BUNIT": "ELECTRONS/S", "PHOTFLAM": 7.0332e-20, "PHOTPLAM": 8045.0}, 25.947),
        ({"zero_point": 22.4}, {"MAGZERO": 22.5}, 22.4),
        ({"zero_point": 25, "unit": "ct"}, {"BUNIT": "Jy"}, 25),
    ],
)
def test_the_zero_point(tmp_path, data, cards, expected):
    seen = read(save(tmp_path / "a.fits", IMAGE, WCS, **cards), **{"zero_point": None} | data)
    assert zero_point(seen) == pytest.approx(expected, abs=0.002)
    assert f"Zero point {zero_point(seen):.2f} AB" in seen.notes


@pytest.mark.parametrize(
    ("data", "cards", "message"),
    [
        ({"band": "galex_nuv"}, {"TELESCOP": "SWIFT"}, "from SWIFT, so GALEX's zero point"),
        ({"band": "galex_fuv"}, {"TELESCOP": "ASTROSAT"}, "from ASTROSAT"),
        ({"band": "galex_fuv"}, {"ZEROPT": 25.0}, "25.00 by the header's ZEROPT"),
        ({"band": "K"}, {"MAGZERO": 20.0}, "may be Vega's"),
        ({"zero_point": 25}, {"MAGZERO": 22.5}, "= 25, but the image's is 22.50 by .* MAGZERO"),
        ({}, {"BUNIT": "Jy", "MAGZERO": 22.5}, "8.90 by the unit Jy, but 22.50 by"),
        ({"zero_point": 25}, {"FILTER": "SDSS z"}, "header says that it is z"),
    ],
)
def test_a_doubtful_calibration_is_refused(tmp_path, data, cards, message):
    with pytest.raises(InputError, match=message):
        read(save(tmp_path / "a.fits", IMAGE, WCS, **cards), **{"zero_point": None} | data)


def test_pan_starrs_asinh_scaling_is_undone(tmp_path):
    stored = 2.5 * np.log10(np.e) * np.arcsinh((IMAGE - 3) / 2 / 6)
    image = save(tmp_path / "a.fits", stored, WCS, BSOFTEN=6.0, BOFFSET=3.0)
    assert np.allclose(read(image).data, IMAGE)
    with pytest.raises(InputError, match="once its asinh scaling is undone"):
        read(image, sigma=0.45)
    with pytest.raises(InputError, match="linear already"):
        read(save(image, IMAGE, WCS, BSOFTEN=6.0))


def test_cd_and_pc_must_agree(tmp_path):
    cd = {"CD1_1": -SCALE / 3600, "CD2_2": SCALE / 3600}
    assert read(save(tmp_path / "a.fits", IMAGE, WCS, **cd)).pixel_scale == pytest.approx(SCALE)
    for wcs, cards in ((sky_wcs(turn=30), cd), (WCS, {**cd, "PC1_1": 1, "PC2_2": 1})):
        with pytest.raises(InputError, match=r"CD matrix .* PC matrix .* disagree"):
            read(save(tmp_path / "a.fits", IMAGE, wcs, **cards))


def test_sip_counts_only_where_ctype_says_so(tmp_path, capfd):
    shifted = WCS.deepcopy()
    shifted.wcs.crval, shifted.wcs.crpix = WCS.wcs_pix2world([[-54.5, 35.5]], 1)[0], [-54.5, 35.5]
    sip = {"A_ORDER": 2, "B_ORDER": 2, "A_2_0": 5e-4}
    stale = read(save(tmp_path / "a.fits", IMAGE, shifted, **sip))
    sip |= {"CTYPE1": "RA---TAN-SIP", "CTYPE2": "DEC--TAN-SIP"}
    meant = read(save(tmp_path / "a.fits", IMAGE, shifted, **sip))
    assert (stale.centre[0], meant.centre[0]) == pytest.approx((44.5, 39.95), abs=0.02)
    assert capfd.readouterr() == ("", "")


def test_a_lookup_table_of_distortions_is_applied(tmp_path):
    wcs = WCS.deepcopy()
    wcs.cpdis1, wcs.cpdis2 = (
        DistortionLookupTable(np.full((4, 4), shift, "f4"), (1, 1), (1, 1), (40, 40))
        for shift in (2, 0)
    )
    hdus = wcs.to_fits()
    hdus[0].data = IMAGE
    hdus.writeto(tmp_path / "a.fits")
    seen = read(tmp_path / "a.fits", size=60)
    assert seen.centre + seen.origin == pytest.approx([42.5, 34.5], abs=0.01)


@pytest.mark.parametrize("suffix", ["", "[SCI]", "[sci, 2]", "[4]"])
def test_the_chip_that_holds_the_target_is_read_with_its_own_maps(tmp_path, suffix):
    hdus = []
    for chip, (pixels, row) in enumerate([(NOISE, 135.5), (IMAGE, 35.5)], 1):
        hdus += [
            extension("SCI", pixels, WCS, CRPIX2=row, EXTVER=chip),
            extension("ERR", 2.5 * chip * FLAT, EXTVER=chip),
            extension("DQ", (SPOT * (chip - 1)).astype("i2"), EXTVER=chip),
        ]
    several(tmp_path / "a.fits", *hdus)
    for sigma in (None, "a.fits[ERR]"):
        seen = read(tmp_path / f"a.fits{suffix}", sigma=sigma)
        assert np.array_equal(seen.data, IMAGE)
        assert np.array_equal(~seen.good, SPOT)
        assert np.all(seen.sigma == 5)
        assert "extension SCI,2" in seen.notes


@pytest.mark.parametrize("names", ["G R G_ERR R_ERR", "G ERR R ERR", "R SKY RMS"])
def test_each_band_of_one_file_has_its_own_noise(tmp_path, names):
    *others, own = names.split()
    hdus = [extension(name, IMAGE if len(name) == 1 else 4 * FLAT, WCS) for name in others]
    hdus.append(extension(own, 5 * FLAT))
    several(tmp_path / "a.fits", *hdus)
    assert np.all(read(tmp_path / "a.fits[R]", sigma=None).sigma == 5)


def test_an_extension_inherits_its_wcs(tmp_path):
    file = several(tmp_path / "a.fits", extension("", IMAGE, INHERIT=True), primary=WCS.to_header())
    assert read(file).centre == pytest.approx([44.5, 34.5])


@pytest.mark.parametrize("kind", [fits.ImageHDU, fits.CompImageHDU])
@pytest.mark.parametrize(("dtype", "stored", "blank"), [("i2", 7777, 7777), ("u2", 0, -32768)])
def test_the_headers_blank_value_is_no_data(tmp_path, kind, dtype, stored, blank):
    hdu = kind(np.where(SPOT, stored, IMAGE + 100).astype(dtype), WCS.to_header())
    hdu.header["BLANK"] = blank
    assert np.array_equal(~read(several(tmp_path / "a.fits", hdu)).good, SPOT)


@pytest.mark.parametrize(("value", "data"), [(-99, {}), (-1e10, {}), (1e6 / 3, {"blank": 1e6 / 3})])
def test_blank_values_are_left_out_and_counted(tmp_path, value, data):
    seen = read(save(tmp_path / "a.fits", np.where(SPOT, value, IMAGE).astype("f4"), WCS), **data)
    assert np.array_equal(~seen.good, SPOT)
    assert f"{SPOT.sum()} pixels of {value:g} are blank" in seen.notes


@given(st.floats(-1, 3), st.floats(-3, 3), st.booleans(), st.integers(0, 99))
def test_noise_is_never_taken_for_blanks(log_sigma, sky, whole, seed):
    pixels = np.random.default_rng(seed).normal(sky, 1, SHAPE) * 10**log_sigma
    if pixels.min() < -100 or not whole or log_sigma < 1:
        assert find_blanks(np.rint(pixels) if whole else pixels) == []


def test_a_block_of_zeros_is_padding_unless_the_config_says_not(tmp_path):
    padded = (X > 70) & (Y < 40)
    image = save(tmp_path / "a.fits", np.where(padded, 0, IMAGE + 50), WCS)
    assert np.array_equal(~read(image).good, padded)
    assert read(image, blank=[]).good.all()


def test_stating_each_choice_gives_the_same_observation(tmp_path):
    science = extension("SCI", np.where(Y == 3, -999, IMAGE), WCS, FILTER="g", MAGZERO=25.0)
    star = 1 + 50 * np.exp(-((X - 35) ** 2 + (Y - 35) ** 2) / 32)[:, :70]
    others = extension("VAR", 25 * FLAT), extension("DQ", SPOT.astype("u1"))
    file = several(tmp_path / "a.fits", science, *others, extension("PSF", star, OVERSAMP=4))
    config = configure(file, band=None, response=None, psf="a.fits").images[0]
    with open_frame(config) as frame:
        first = frame.cut_out()
    values = {key: c.value for key, c in frame.choices.items() if c.value is not None}
    assert values.keys() == {
        *("image", "variance", "flags", "band", "blank", "zero_point", "psf_scale", "psf_sky")
    }
    again = observe(values.pop("image"), response=None, psf="a.fits", neighbours="keep", **values)
    for name in ("data", "sigma", "good", "psf", "unit_flux"):
        assert np.array_equal(getattr(again, name), getattr(first, name))
