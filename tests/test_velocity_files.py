"""One velocity field, saved in many ways, must read the same."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from scipy.spatial import KDTree

from benchmarks import rotation_mocks as mocks
from dustlane import InputError
from dustlane.configuration import parse_config
from dustlane.rotation import model as rotation

GALAXY = mocks.Galaxy(pa=110.0, x_c=0.0, y_c=0.0, v_sys=5000.0)
RA, DEC, SIDE = 150.0, 60.0, 25
NORTH_UP = np.diag([-1.0, 1.0])


def read(folder, target=None, **data):
    config = parse_config({"model": "rotation", "data": data, "target": target or {}}, folder)
    return config, rotation.read_data(config)


def assert_is_the_galaxy(field, tolerance=0.02):
    assert field["v"] == pytest.approx(GALAXY.velocities(field["x"], field["y"]), abs=tolerance)


def sky_map(matrix=NORTH_UP):
    """The galaxy's image and header. Offsets come from each pixel's right ascension."""
    wcs = WCS(naxis=2)
    wcs.wcs.ctype, wcs.wcs.crval = ["RA---TAN", "DEC--TAN"], [RA, DEC]
    wcs.wcs.crpix, wcs.wcs.cd = [12.5, 13.5], np.array(matrix) / 3600
    ra, dec = wcs.pixel_to_world_values(*np.indices((SIDE, SIDE))[::-1])
    east, north = 3600 * (ra - RA) * np.cos(np.radians(dec)), 3600 * (dec - DEC)
    v = GALAXY.velocities(east.ravel(), north.ravel()).reshape(east.shape)
    return np.where(np.hypot(east, north) < 10, v, np.nan), wcs.to_header()


@pytest.mark.parametrize("suffix", ["csv", "ecsv", "fits"])
def test_tables_keep_their_units_and_lose_their_blank_rows(tmp_path, suffix):
    x, y, dv = mocks.footprint(60)
    x, v = x + 0.1, GALAXY.velocities(x + 0.1, y)
    v[3], v[4], dv[5], v[6:26] = np.nan, -9999, 0, 0
    table = Table([x, y, v, dv], names=["X", "Y", "VEL", "VEL_ERR"])
    if suffix != "csv":
        table["X"], table["X"].unit = x / 60, "arcmin"
    table[::-1].write(tmp_path / f"v.{suffix}")
    _, field = read(tmp_path, table=f"v.{suffix}")
    assert (len(field["v"]), field["dropped"]) == (len(x) - 23, 1)
    assert_is_the_galaxy(field)


@pytest.mark.parametrize(
    ("header", "scale"),
    [
        ("x,y,v (m/s),dv", 1000),
        ("x,y,v,dv\narcsec,arcsec,m/s,m/s", 1000),
        ('X ("),Y ("),V (KM/SEC),dv_kms', 1),
    ],
)
def test_a_tables_units_reach_its_errors(tmp_path, header, scale):
    x, y, dv = mocks.footprint(60)
    rows = np.c_[x + 0.1, y, scale * GALAXY.velocities(x + 0.1, y), scale * dv]
    np.savetxt(tmp_path / "v.csv", rows, delimiter=",", header=header, comments="")
    _, field = read(tmp_path, table="v.csv")
    assert_is_the_galaxy(field)
    assert np.sort(field["dv"]) == pytest.approx(np.sort(dv))


@pytest.mark.parametrize(
    "matrix", [NORTH_UP, np.eye(2), [[0, 1], [1, 0]], [[-0.8, 0.6], [0.6, 0.8]]]
)
def test_a_turned_or_mirrored_map_gives_the_same_sky(tmp_path, matrix):
    fits.writeto(tmp_path / "v.fits", *sky_map(matrix))
    _, field = read(tmp_path, {"ra": RA, "dec": DEC}, map="v.fits")
    assert_is_the_galaxy(field)
    assert field["guess_pa"] == pytest.approx(GALAXY.pa, abs=0.5)


@pytest.mark.parametrize("cards", [{}, {"VELREF": 258}, {"CTYPE3": "VRAD"}])
def test_the_stretch_leads_to_a_distant_galaxys_rest_frame(tmp_path, cards):
    image, header = sky_map()
    header.update(cards)
    light = 299_792.458
    stretch = 1.05 * (1 + (image - GALAXY.v_sys) / light)  # of wavelengths
    seen = light * (1 - 1 / stretch if cards else stretch - 1)
    fits.writeto(tmp_path / "v.fits", seen, header)
    _, field = read(tmp_path, {"ra": RA, "dec": DEC}, map="v.fits")
    offsets = field["v"] / field["stretch"] - GALAXY.velocities(field["x"], field["y"])
    assert np.ptp(offsets) < 1e-3 * np.ptp(field["v"])


@pytest.mark.parametrize("blank", [0.0, -999.0, 12345.0])
def test_a_map_in_metres_a_second_with_fillers_and_no_wcs(tmp_path, blank):
    image = np.nan_to_num(1000 * sky_map()[0], nan=blank)
    fits.writeto(tmp_path / "v.fits", image, fits.Header({"BUNIT": "M/S"}))
    _, field = read(tmp_path, {"x": 12.5, "y": 13.5}, map="v.fits", pixel_scale=1)
    assert_is_the_galaxy(field)


@pytest.mark.parametrize(("name", "value"), [("VEL_ERR", 4), ("IVAR", 1 / 16), ("VAR", 16)])
def test_errors_are_found_beside_the_velocities(tmp_path, name, value):
    image, header = sky_map()
    planes = {"FLUX": image * 0 + 1, "VEL": image, name: image * 0 + value}
    hdus = [fits.ImageHDU(plane, header, key) for key, plane in planes.items()]
    fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(tmp_path / "v.fits")
    assert read(tmp_path, map="v.fits")[1]["dv"] == pytest.approx(4)


def test_a_flux_map_gives_the_shape_of_the_light_and_not_of_the_field(tmp_path):
    image, header = sky_map()
    rows, columns = np.indices(image.shape) - 12
    flux = np.exp(-np.hypot(rows + columns, (rows - columns) / 0.5) / 5) + 0 * image
    hdus = [fits.PrimaryHDU(image, header), fits.ImageHDU(flux, name="FLUX")]
    fits.HDUList(hdus).writeto(tmp_path / "v.fits")
    model = rotation.RotationModel(*read(tmp_path, map="v.fits"))
    assert model.sampled[1].prior.mean == pytest.approx(np.sqrt(1 - 0.5**2), abs=0.02)


def test_a_binned_map_counts_each_bin_once_and_a_rounded_one_every_pixel(tmp_path):
    image, header = sky_map()
    image = image[6:18, 6:18]
    fits.writeto(tmp_path / "binned.fits", np.kron(image, np.ones((3, 3))), header)
    assert len(read(tmp_path, map="binned.fits")[1]["v"]) == image.size
    noisy = image + np.random.default_rng(0).normal(0, 10, image.shape)
    fits.writeto(tmp_path / "rounded.fits", noisy.round(-1), header)
    assert len(read(tmp_path, map="rounded.fits")[1]["v"]) == image.size


def maps_file(path, photometry):
    """A MAPS file of the hybrid scheme: binned stars, and gas in every spaxel."""
    north, west = 0.5 * (np.indices((SIDE, SIDE)) - 12.3)
    spaxels = np.array([-west, north])
    seeds = np.random.default_rng(0).uniform(-6, 6, (2, 60))
    bins = KDTree(seeds.T).query(spaxels.transpose(1, 2, 0))[1]
    centres, each = seeds[:, bins], np.arange(SIDE**2).reshape(SIDE, SIDE)
    stars, gas = (
        GALAXY.velocities(*xy.reshape(2, -1)).reshape(SIDE, SIDE) for xy in (centres, spaxels)
    )
    mask, ones = np.zeros((SIDE, SIDE), int), np.ones((SIDE, SIDE))
    mask[0], gas[0], each[1] = 2**30, 0, -1
    planes = {
        "SPX_SKYCOO": spaxels,
        "BINID": [bins, bins, each, each, each],
        "BIN_LWSKYCOO": centres,
        "STELLAR_VEL": stars,
        "STELLAR_VEL_IVAR": ones / 25,
        "STELLAR_VEL_MASK": 0 * mask,
        "EMLINE_GVEL": [gas + 50, gas],
        "EMLINE_GVEL_IVAR": [ones, ones / 4],
        "EMLINE_GVEL_MASK": [0 * mask, mask],
    }
    keys = dict(zip(("ECOOPA", "ECOOELL", "REFF"), photometry, strict=True))
    hdus = fits.HDUList([fits.PrimaryHDU()])
    hdus[0].header.update(keys)
    hdus.extend(fits.ImageHDU(np.array(plane), name=name) for name, plane in planes.items())
    hdus["EMLINE_GVEL"].header.update(C01="OII-3727", C02="Ha-6564")
    hdus.writeto(path)
    return len(np.unique(bins))


def test_a_maps_file_gives_stars_by_bin_and_gas_by_line(tmp_path):
    bins = maps_file(tmp_path / "maps.fits.gz", (285.0, 0.4, 4.0))
    _, stars = read(tmp_path, map="maps.fits.gz", tracer="stars")
    config, gas = read(tmp_path, map="maps.fits.gz")
    assert (len(stars["v"]), len(gas["v"])) == (bins, SIDE * (SIDE - 2))
    assert (stars["dv"], gas["dv"]) == (pytest.approx(5), pytest.approx(2))
    assert_is_the_galaxy(stars)
    assert_is_the_galaxy(gas)
    model = rotation.RotationModel(config, gas)
    assert [p.prior.mean for p in model.sampled[:2]] == pytest.approx([105, 0.8])
    assert model.flow.scale == 6
    with pytest.raises(InputError, match="did you mean OII-3727"):
        read(tmp_path, map="maps.fits.gz", tracer="OII3727")


def test_a_maps_file_without_photometry_takes_the_angle_from_the_data(tmp_path):
    maps_file(tmp_path / "maps.fits", (0.0, 0.0, 1.0))
    model = rotation.RotationModel(*read(tmp_path, map="maps.fits"))
    assert model.sampled[0].prior.mean == pytest.approx(GALAXY.pa, abs=1)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda x, y, v: (x[:9], y[:9], v[:9]), "a fit needs 20"),
        (lambda x, y, v: (x + y / 7, 2 * (x + y / 7), v), "on one line"),
        (lambda x, y, v: (x, y, 1000 * (v - 5000)), "m/s"),
        (lambda x, y, v: (x, y, 1000 * v), "m/s"),
        (lambda x, y, v: (x, y, v / 3e5), "redshifts"),
    ],
)
def test_what_is_no_velocity_field_is_refused_with_its_cause(tmp_path, change, cause):
    x, y, _ = mocks.footprint(60)
    x, y, v = change(x, y, GALAXY.velocities(x + 0.1, y))
    mocks.write_table(tmp_path / "v.csv", x, y, v, np.ones_like(v))
    with pytest.raises(InputError, match=cause):
        read(tmp_path, table="v.csv")


def test_a_map_of_something_else_is_refused(tmp_path):
    image, header = sky_map()
    header["BUNIT"] = "Jy/beam"
    fits.writeto(tmp_path / "v.fits", image, header)
    with pytest.raises(InputError, match="not a speed"):
        read(tmp_path, map="v.fits")


def test_real_maps_with_untidy_headers(shared):
    _, califa = read(shared, map="velocity/NGC7321.vel_map.fits")
    assert califa["v"].min() > 6000
    assert califa["guess_spacing"] == pytest.approx(1, abs=0.01)
    _, sami = read(shared, map="velocity/105420_stellar-velocity_default_two-moment.fits")
    assert (len(sami["v"]), sami["dv"].all()) == (348, True)
