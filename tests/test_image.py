import tracemalloc
from contextlib import nullcontext

import numpy as np
import pytest
from astropy.io import fits
from hypothesis import given
from hypothesis import strategies as st
from skies import (
    DEC,
    EXPOSURE,
    RA,
    SCALE,
    SHAPE,
    SKY,
    blob,
    configure,
    observe,
    photons,
    save,
    sky_wcs,
    star,
)

from dustlane.data.image import read_observation
from dustlane.data.measure import measure
from dustlane.errors import InputError
from dustlane.problem import Problem

UPRIGHT = sky_wcs()
COUNTS = photons(SKY + blob(UPRIGHT) + star(UPRIGHT, (35, -25)))
NO_POSITION = {"ra": None, "dec": None}


def physical(observation):
    """Each fitted pixel as (east, north, counts, response), in an order of the sky's own."""
    y, x = np.nonzero(observation.good)
    offsets = np.linalg.solve(observation.sky_to_pixels, [x, y] - observation.centre[:, None])
    rows = np.c_[offsets.T.round(3), observation.data[y, x], observation.response[y, x]]
    return rows[np.lexsort(rows.T[1::-1])]


def _extension(path, hdu):
    fits.HDUList([fits.PrimaryHDU(), fits.BinTableHDU(), hdu]).writeto(path)
    return path


def _scaled(path):
    hdu = fits.PrimaryHDU(COUNTS.copy(), UPRIGHT.to_header())
    hdu.scale("int16", bscale=0.5, bzero=100)
    hdu.writeto(path)
    return path


def _unpadded(path):
    path.write_bytes(save(path, COUNTS, UPRIGHT).read_bytes()[: 2880 + COUNTS.nbytes])
    return path


def _mirrored(path):
    return save(path, COUNTS[:, ::-1], sky_wcs(mirrored=True))


def _in_a_tile(path):
    tile = np.pad(COUNTS, ((300, 41), (17, 500)), constant_values=-1.1e30)
    return save(path, tile, UPRIGHT, CRPIX1=45.5 + 17, CRPIX2=35.5 + 300)


WAYS = {
    "transposed": lambda path: save(path, COUNTS.T, sky_wcs(SHAPE[::-1], 90, mirrored=True)),
    "mirrored": _mirrored,
    "declination first": lambda path: save(path, COUNTS.T, UPRIGHT.swapaxes(0, 1)),
    "gzip": lambda path: save(path.with_suffix(".fits.gz"), COUNTS, UPRIGHT),
    "fpack": lambda path: _extension(
        path, fits.CompImageHDU(COUNTS.astype("i4"), UPRIGHT.to_header())
    ),
    "extension": lambda path: _extension(path, fits.ImageHDU(COUNTS, UPRIGHT.to_header())),
    "unsigned": lambda path: save(path, COUNTS.astype("u2"), UPRIGHT),
    "scaled": _scaled,
    "unpadded": _unpadded,
    "slips": lambda path: save(path, COUNTS, UPRIGHT, CTYPE2="DEC---TAN", CUNIT1="Degree"),
    "spare axes": lambda path: save(path, COUNTS[None, None], UPRIGHT),
    "rate": lambda path: save(path, COUNTS / np.float32(EXPOSURE), UPRIGHT),
    "in a tile": _in_a_tile,
}


@pytest.mark.parametrize("way", WAYS)
def test_the_same_sky_saved_another_way_is_the_same_observation(tmp_path, way):
    plain = observe(save(tmp_path / "plain.fits", COUNTS, UPRIGHT), {"d25": 60})
    other = observe(WAYS[way](tmp_path / "other.fits"), {"d25": 60})
    assert not plain.good.all()
    assert np.allclose(physical(other), physical(plain))
    for name in ("radius", "pa", "axis_ratio", "rate", "sky"):
        assert getattr(measure(other), name) == pytest.approx(getattr(measure(plain), name), 1e-5)


@pytest.mark.parametrize("way", ["transposed", "mirrored", "fpack", "in a tile"])
def test_the_same_sky_has_the_same_likelihood(tmp_path, way):
    values = {
        "log_L": 44,
        "tau": 2,
        "h_d": 9,
        "z_d": 0.8,
        "R_d": 14,
        "h_s": 6,
        "z_s": 0.5,
        "R_s": 13,
    }
    values |= {"incl": 80, "pa": 60, "dx": 0, "dy": 0, "bg": SKY, "bg_x": 0, "bg_y": 0}
    plain, other = (
        Problem(configure(image, {"d25": 60}, residuals="independent")).log_likelihood(values)
        for image in (
            save(tmp_path / "plain.fits", COUNTS, UPRIGHT),
            WAYS[way](tmp_path / "b.fits"),
        )
    )
    assert other == pytest.approx(plain, abs=0.05)


@given(st.floats(0, 360), st.booleans())
def test_north_and_east_follow_the_wcs(tmp_path_factory, turn, mirrored):
    wcs = sky_wcs(turn=turn, mirrored=mirrored)
    seen = observe(save(tmp_path_factory.mktemp("sky") / "a.fits", COUNTS, wcs), neighbours="keep")
    x, y = seen.centre + seen.sky_to_pixels @ [3.0, 4.0]
    ra, dec = wcs.pixel_to_world_values(x, y)
    assert ((ra - RA) * np.cos(np.radians(DEC)) * 3600, (dec - DEC) * 3600) == pytest.approx(
        (3, 4), 1e-3
    )


def test_a_galactic_wcs_still_gives_angles_from_equatorial_north(tmp_path):
    target = UPRIGHT.pixel_to_world(44.5, 34.5).galactic
    wcs = sky_wcs()
    wcs.wcs.ctype, wcs.wcs.crval = ["GLON-TAN", "GLAT-TAN"], [target.l.deg, target.b.deg]
    sky = wcs.pixel_to_world(*np.indices(SHAPE)[::-1]).icrs
    north = (sky.dec.deg - DEC) * 3600
    east = (sky.ra.deg - RA) * 3600 * np.cos(np.radians(DEC))
    image = photons(SKY + 0.05 * np.exp(-((east / 15) ** 2) - (north / 4) ** 2))
    assert measure(observe(save(tmp_path / "a.fits", image, wcs))).pa == pytest.approx(90, abs=2)


def test_only_the_cut_out_of_a_tile_is_read(tmp_path):
    tile = np.zeros((2000, 2000), np.float32)
    tile[900:1100, 900:1100] = photons(SKY + blob(sky_wcs((200, 200)), (200, 200)))
    config = configure(save(tmp_path / "tile.fits", tile, sky_wcs(tile.shape)), {"d25": 60})
    tracemalloc.start()
    seen = read_observation(config.images[0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(seen.data, tile[950:1050, 950:1050])
    assert peak < tile.nbytes / 2


def test_with_no_d25_the_cut_out_follows_the_galaxy(tmp_path):
    shape = (500, 500)
    wcs = sky_wcs(shape)
    for major in (12, 48):
        rate = blob(wcs, shape, total=major, major=major, minor=major / 4)
        seen = observe(save(tmp_path / "a.fits", photons(SKY + rate), wcs))
        (left, bottom), (rows, columns) = seen.origin.astype(int), seen.data.shape
        assert rate[bottom : bottom + rows, left : left + columns].sum() > 0.995 * rate.sum()
        assert max(rows, columns) * SCALE < 14 * major


def test_the_whole_grid_agrees_with_the_cut_out(tmp_path):
    image = save(tmp_path / "a.fits", COUNTS / np.float32(EXPOSURE), UPRIGHT)
    config = configure(image, response=None, size=60)
    part, whole = read_observation(config.images[0]), read_observation(config.images[0], whole=True)
    assert part.data.shape == (40, 40)
    assert np.array_equal(whole.data, COUNTS)
    assert np.allclose(whole.response, EXPOSURE)
    assert np.allclose(part.centre + part.origin, whole.centre)


def test_missing_pixels_are_left_out(tmp_path):
    image, response = COUNTS.copy(), np.full(SHAPE, EXPOSURE)
    image[5, 5], image[6, 6], response[7, 7], response[8, 8] = np.nan, -999, -1.1e30, 0
    save(tmp_path / "rrhr.fits", response)
    seen = observe(
        save(tmp_path / "a.fits", image, UPRIGHT), response="rrhr.fits", neighbours="keep"
    )
    assert np.argwhere(~seen.good).tolist() == [[5, 5], [6, 6], [7, 7], [8, 8]]
    assert np.isfinite(seen.data).all()
    assert not seen.response[~seen.good].any()


def test_a_response_on_the_whole_tile_is_matched_by_wcs(tmp_path):
    response = EXPOSURE + np.arange(100 * 120).reshape(100, 120) / 1000
    save(tmp_path / "rrhr.fits", response, sky_wcs(response.shape))
    seen = observe(save(tmp_path / "a.fits", COUNTS, UPRIGHT), response="rrhr.fits")
    assert np.array_equal(seen.response, response[15:-15, 15:-15])


@pytest.mark.parametrize(("key", "value"), [("sigma", 0.5), ("variance", 0.25), ("weight", 4.0)])
def test_noise_maps_in_extensions(tmp_path, key, value):
    noise = np.full(SHAPE, value)
    noise[3, 4] = 0
    science = fits.ImageHDU(COUNTS - 0.4, UPRIGHT.to_header(), "SCI")
    fits.HDUList([fits.PrimaryHDU(noise), science, fits.ImageHDU(noise, name="ERR")]).writeto(
        tmp_path / "a.fits"
    )
    seen = observe(tmp_path / "a.fits", response=None, neighbours="keep", **{key: "a.fits[err]"})
    assert np.argwhere(~seen.good).tolist() == [[3, 4]]
    assert np.all(seen.sigma[seen.good] == 0.5)
    assert np.allclose(seen.data[seen.good], COUNTS[seen.good] - 0.4)


def ab(magnitude):
    return 10 ** (-0.4 * (magnitude + 48.6))


C = 2.99792458e18
R_HERTZ = C / 6166
OPTICAL = {"band": "r", "sigma": 1.0, "response": None, "psf": "1 arcsec"}


@pytest.mark.parametrize(
    ("data", "cards", "ebv", "flux"),
    [
        ({}, {}, 0, ab(18.82) * C / 1538.6),
        ({"band": None}, {"BAND": 1}, 0.1, ab(20.08) * C / 2315.7 * 10**0.328),
        ({**OPTICAL, "zero_point": 8.9}, {}, 0, 1e-23 * R_HERTZ),
        (OPTICAL, {"SIGUNIT": "Jy/pix              / Unit of the map"}, 0, 1e-23 * R_HERTZ),
        (OPTICAL, {"BUNIT": "nanomaggy"}, 0, 3631e-32 * R_HERTZ),
        (OPTICAL, {"BUNIT": "MJy/sr"}, 0, 1e-17 * (1.5 / 206265) ** 2 * R_HERTZ),
        ({**OPTICAL, "unit": "1e-17 erg/(s cm2 Angstrom)"}, {}, 0, 6166e-17),
    ],
)
def test_calibration(tmp_path, data, cards, ebv, flux):
    seen = observe(save(tmp_path / "a.fits", COUNTS, UPRIGHT, **cards), {"ebv": ebv}, **data)
    assert seen.unit_flux == pytest.approx(flux, rel=1e-3, abs=0)


@pytest.mark.parametrize(("sigma", "fault"), [(0.003, "least 0.01"), (0.01, ""), (1e4, "most")])
def test_a_stated_noise_must_be_near_the_images_own(tmp_path, sigma, fault):
    noisy = np.random.default_rng(0).normal(1000 * blob(UPRIGHT), 0.01)
    image = save(tmp_path / "a.fits", noisy, UPRIGHT)
    with pytest.raises(InputError, match=f"scatters by at {fault}") if fault else nullcontext():
        observe(image, **OPTICAL | {"sigma": sigma, "zero_point": 0})


def test_with_no_wcs_a_pixel_scale_and_a_centre_do(tmp_path):
    target = {**NO_POSITION, "x": 45.5, "y": 35.5}
    bare = observe(save(tmp_path / "bare.fits", COUNTS), target, pixel_scale=SCALE)
    assert np.allclose(
        physical(bare), physical(observe(save(tmp_path / "a.fits", COUNTS, UPRIGHT)))
    )


@pytest.mark.parametrize(
    ("target", "data", "message"),
    [
        ({"dec": 51}, {}, "outside the image of 90 x 70 pixels"),
        ({"ra": 330, "dec": -50}, {}, "outside the image"),
        (NO_POSITION, {}, "give the galaxy's position"),
        ({"d25": 1.2}, {}, "'1.2 arcmin'"),
        ({}, {"pixel_scale": 0.4}, "the image's WCS gives 1.5"),
        ({}, {"band": "galex_nuv"}, "header says that it is galex_fuv"),
        ({}, OPTICAL, "give data.zero_point"),
        ({}, {**OPTICAL, "psf": None, "zero_point": 0}, "give data.psf"),
        ({}, {"response": "small.fits"}, "has 9 x 9 pixels and the image 90 x 70"),
        ({}, {"response": "a.fits[EXP]"}, r"the file's images are: \[0\] PRIMARY"),
        ({}, {"response": "cube.fits"}, "is a cube"),
        ({}, {"response": "text.fits"}, "damaged or not FITS"),
        ({}, {"response": "short.fits"}, "truncated"),
        ({}, {"response": "short.fits.gz"}, "damaged"),
        ({}, {"response": "absent.fits"}, "no such file"),
        ({}, {"sigma": 1, "unit": "counts/s"}, "needs no response"),
        ({}, {**OPTICAL, "unit": "mag/arcsec2", "zero_point": 0}, "linear in flux"),
        ({}, {"size": 3}, "only 4 pixels"),
    ],
)
def test_unusable_input_is_refused_with_its_cause(tmp_path, target, data, message):
    image = save(tmp_path / "a.fits", COUNTS, UPRIGHT, BAND=2)
    save(tmp_path / "small.fits", np.ones((9, 9)))
    save(tmp_path / "cube.fits", np.ones((2, *SHAPE)))
    (tmp_path / "text.fits").write_text("<html>Not found</html>")
    for name in ("short.fits", "short.fits.gz"):
        whole = save(tmp_path / name, COUNTS).read_bytes()
        (tmp_path / name).write_bytes(whole[: len(whole) // 2])
    with pytest.raises(InputError, match=message):
        observe(image, target, **data)


@pytest.mark.parametrize(
    "cards",
    [
        {"RADESYS": "GAPPT"},
        {"CTYPE1": "RA", "CTYPE2": "DEC"},
        {"CTYPE1": "ELON-TAN", "CTYPE2": "ELAT-TAN"},
    ],
)
def test_a_wcs_that_would_be_misread_is_not_used(tmp_path, cards):
    with pytest.raises(InputError, match="no usable WCS"):
        observe(save(tmp_path / "a.fits", COUNTS, UPRIGHT, **cards))


def test_a_cut_out_past_the_limit_is_refused(tmp_path):
    tile = save(tmp_path / "a.fits", np.zeros((2100, 2100), "u1"), sky_wcs((2100, 2100)))
    with pytest.raises(InputError, match="past the limit of 4,194,304; set a smaller"):
        observe(tile, size="whole")
