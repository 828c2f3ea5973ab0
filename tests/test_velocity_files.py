"""One velocity field, saved in many ways, must read the same."""

import re

import numpy as np
import pytest
import yaml
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from scipy.spatial import KDTree

import dustlane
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


@pytest.mark.parametrize(
    ("cards", "radio"),
    [
        ({}, False),
        ({"VELREF": 258}, True),
        ({"CTYPE3": "VRAD"}, True),
        ({"CTYPE3": "VELO-HEL", "VELREF": 258}, True),
        ({"CTYPE3": "VOPT", "VELREF": 258}, False),
        ({"CTYPE3": "FELO-HEL", "VELREF": 258}, False),
    ],
)
def test_the_stretch_leads_to_a_distant_galaxys_rest_frame(tmp_path, cards, radio):
    image, header = sky_map()
    header.update(cards)
    light = 299_792.458
    stretch = 1.05 * (1 + (image - GALAXY.v_sys) / light)  # of wavelengths
    seen = light * (1 - 1 / stretch if radio else stretch - 1)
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


def maps_file(path, photometry, **cards):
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
    hdus[0].header.update(keys | cards)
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


def test_a_maps_file_gives_its_psf_and_redshift_and_warns_of_its_critical_flag(tmp_path):
    maps_file(tmp_path / "maps.fits", (285.0, 0.4, 4.0), RFWHM=2.5, SCINPVEL=9000.0, DAPQUAL=2**30)
    config = {"model": "rotation", "data": {"map": tmp_path / "maps.fits", "tracer": "stars"}}
    config |= {"rotation": {"curve": "arctan", "residuals": "independent"}}
    config |= {"parameters": {"x_c": 0, "y_c": 0, "pa": 110}, "sampler": {"ess": 50}}
    summary = dustlane.fit(config, tmp_path / "run", workers=1).summary
    assert any("CRITICAL" in warning for warning in summary["warnings"])
    assert summary["beam"]["fwhm"] == 2.5
    curves = summary["curves"]
    assert curves["radius_kpc"][-1] / curves["radius"][-1] == pytest.approx(0.62, abs=0.01)


@pytest.mark.parametrize("tracer", ["gas", "stars"])
def test_a_real_maps_file_needs_only_the_config_that_init_writes(shared, tmp_path, tracer):
    file = shared / "velocity" / "manga-8144-3704-MAPS-HYB10-GAU-MILESHC.fits.gz"
    written = dustlane.init(file, tmp_path, {"model": "rotation", "data": {"tracer": tracer}})
    problem = dustlane.load(written)
    assert problem.config.data.psf == pytest.approx(2.528, abs=1e-3)
    assert problem.model.light["pa"] % 180 == pytest.approx(17.9, abs=5)  # the catalogue's
    assert problem.model.light["axis_ratio"] < 0.45


def write_images(path, **images):
    header = sky_map()[1]
    hdus = (fits.ImageHDU(image, header, name) for name, image in images.items())
    fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(path)
    return path


@pytest.mark.parametrize(
    ("velocity", "error", "others"),
    [
        ("HA_VEL", "HA_VEL_ERR", ["HA_FLUX_ERR", "HA_SIGMA", "HA_SIGMA_ERR"]),
        ("V", "FORM_ERR_V", ["SIGMA", "FORM_ERR_SIGMA", "H3"]),
        ("MOM1", "EMOM1", ["EMOM0", "MOM2"]),
        ("VELOCITY", "VERR", ["FLUX_ERR"]),
    ],
)
def test_velocities_and_their_errors_are_told_from_other_images(tmp_path, velocity, error, others):
    image = sky_map()[0]
    images = dict.fromkeys(others, image / 10) | {velocity: image, error: 0 * image + 5}
    write_images(tmp_path / "v.fits", **images)
    _, field = read(tmp_path, {"ra": RA, "dec": DEC}, map="v.fits")
    assert_is_the_galaxy(field)
    assert field["dv"] == pytest.approx(5)
    assert list(field["unused"]) == others


@pytest.mark.parametrize("names", [("HA_VEL", "STAR_VEL"), ("HA", "NII")])
def test_a_file_that_leaves_the_velocities_in_doubt_is_refused(tmp_path, names):
    write_images(tmp_path / "v.fits", **dict.fromkeys(names, sky_map()[0]))
    with pytest.raises(InputError, match=", ".join(names)):
        read(tmp_path, map="v.fits")
    assert_is_the_galaxy(read(tmp_path, {"ra": RA, "dec": DEC}, map=f"v.fits[{names[1]}]")[1])


def test_a_files_own_mask_counts_whether_it_marks_the_bad_pixels_or_the_good(tmp_path):
    image = sky_map()[0]
    good, bad = np.isfinite(image), np.zeros(image.shape, np.uint8)
    bad[10:13, 10:13] = 4
    write_images(tmp_path / "bad.fits", VEL=image + 30 * bad, VEL_MASK=bad)
    write_images(tmp_path / "good.fits", VEL=image, MASK=good.astype(np.uint8))
    assert len(read(tmp_path, map="bad.fits")[1]["v"]) == good.sum() - 9
    assert len(read(tmp_path, map="bad.fits", mask="none")[1]["v"]) == good.sum()
    assert len(read(tmp_path, map="good.fits")[1]["v"]) == good.sum()


def test_a_real_speed_of_minus_99_is_kept_and_a_filler_of_minus_99_is_not(tmp_path):
    image, header = sky_map()
    image, count = image - GALAXY.v_sys, np.isfinite(image).sum()
    image.flat[np.nanargmin(abs(image + 99))] = -99
    fits.writeto(tmp_path / "real.fits", image, header)
    assert np.sum(read(tmp_path, map="real.fits")[1]["v"] == -99) == 1
    assert len(read(tmp_path, map="real.fits", blank=-99)[1]["v"]) == count - 1
    fits.writeto(tmp_path / "filled.fits", np.nan_to_num(image, nan=-99), header)
    assert read(tmp_path, map="filled.fits")[1]["blank"].tolist() == [[-99, SIDE**2 - count + 1]]


@pytest.mark.parametrize(
    ("header", "power"),
    [
        ("X,Y,VEL,ER_VEL", 1),
        ("x,y,v,verr", 1),
        ("x,y,v,ivar", -2),
        ("x,y,v,v_var", 2),
        ("# x y v dv\n# arcsec arcsec km/s km/s", 1),
        ("x y v dv\n[arcsec] [arcsec] [km/s] [km/s]", 1),
    ],
)
def test_a_tables_errors_are_found_under_any_plain_name(tmp_path, header, power):
    x, y, dv = mocks.footprint(60)
    rows = np.c_[x + 0.1, y, GALAXY.velocities(x + 0.1, y), dv**power]
    np.savetxt(
        tmp_path / "v.txt",
        rows,
        delimiter="," if "," in header else " ",
        header=header,
        comments="",
    )
    _, field = read(tmp_path, table="v.txt")
    assert_is_the_galaxy(field)
    assert np.sort(field["dv"]) == pytest.approx(np.sort(dv))


def test_columns_that_may_be_errors_are_not_passed_over(tmp_path):
    x, y, dv = mocks.footprint(60)
    columns = {"x": x + 0.1, "y": y, "v": GALAXY.velocities(x + 0.1, y)}
    Table(columns | {"v_err_lo": dv, "v_err_hi": dv}).write(tmp_path / "v.csv")
    with pytest.raises(InputError, match="v_err_lo or v_err_hi may hold the errors"):
        read(tmp_path, table="v.csv")
    assert not read(tmp_path, table="v.csv", error="None")[1]["dv"].any()


def test_columns_of_any_name_can_be_chosen_and_the_unused_are_listed(tmp_path):
    x, y, dv = mocks.footprint(60)
    columns = {
        "a": x + 0.1,
        "b": y,
        "c": 1000 * GALAXY.velocities(x + 0.1, y),
        "s": dv,
        "flux_err": dv,
    }
    Table(columns).write(tmp_path / "v.csv")
    named = {"x": "a", "y": 2, "v": "c (m/s)"}
    written = dustlane.init(
        tmp_path / "v.csv", tmp_path, {"model": "rotation", "data": {"columns": named}}
    )
    assert "no errors" in written.notes
    assert "unused: s, flux_err" in written.notes
    field = dustlane.load(written, ["data.columns.dv=s (km/s)"]).data
    assert_is_the_galaxy(field)
    assert np.sort(field["dv"]) == pytest.approx(np.sort(dv))


def test_init_prints_and_writes_each_choice_and_check_repeats_it(tmp_path):
    galaxy = mocks.Galaxy(v_sys=3000.0)
    maps = mocks.smeared_maps(galaxy, 8.0, 2.0, 1.0, np.random.default_rng(0))
    images = {"HA_FLUX": maps["FLUX"], "HA_VEL": np.nan_to_num(1000 * maps["VEL"], nan=-999)}
    images |= {"HA_VEL_ERR": 1000 * maps["VEL_ERR"], "HA_SIGMA": maps["VEL_ERR"]}
    cards = {"BMAJ": 2.2 / 3600, "BMIN": 1.8 / 3600, "BPA": 30, "CTYPE3": "VRAD", "BUNIT": "M/S"}
    file = mocks.write_maps(tmp_path / "v.fits", 1.0, cards, **images)
    written = dustlane.init(file, tmp_path, {"model": "rotation"})
    assert yaml.safe_load(written.path.read_text())["data"] == {
        "map": "v.fits[HA_VEL]",
        "error": "v.fits[HA_VEL_ERR]",
        "flux": "v.fits[HA_FLUX]",
        "unit": "m/s",
        "convention": "radio",
        "blank": [-999],
        "psf": {"major": 2.2, "minor": 1.8, "pa": 30},
    }
    blank = f"-999 ({np.isnan(maps['VEL']).sum()} times)"
    for notes in (written.notes, dustlane.check(written).notes):
        for choice in ("HA_VEL_ERR", "unused: HA_SIGMA", "m/s", "radio", blank, "2.2 x 1.8"):
            assert choice in notes
    axis_ratio = re.search(r"axis ratio ([\d.]+)", written.notes)[1]
    assert float(axis_ratio) == pytest.approx(np.cos(np.radians(galaxy.incl)), abs=0.05)
    assert axis_ratio in written.path.read_text()
    stated, found = dustlane.load(written).data, read(tmp_path, map="v.fits")[1]
    for name in ("x", "v", "dv", "flux", "beam", "stretch"):
        np.testing.assert_allclose(stated[name], found[name])


@pytest.mark.parametrize(
    ("offset", "section", "cause"),
    [
        (-5000, {"target": {"v_sys": 9000}}, "subtracted"),
        (-5000, {"parameters": {"v_sys": 5000}}, "subtracted"),
        (0, {"target": {"v_sys": 6000}}, "centre on 5000"),
        (0, {"target": {"redshift": 0.17}}, "a redshift of 0.0167"),
        (0, {"target": {"distance": 0.07}}, "about 74 Mpc"),
    ],
)
def test_what_the_velocities_contradict_is_refused(offset, section, cause):
    image, header = sky_map()
    data = {"map": fits.PrimaryHDU(image + offset, header)}
    with pytest.raises(InputError, match=cause):
        dustlane.load({"model": "rotation", "data": data, **section})


@pytest.mark.parametrize(
    ("file", "error"),
    [
        ("velocity-wrong-extension/maps.fits", 5),
        ("velocity-errors-dropped/maps.fits", 5),
        ("velocity-errors-dropped/table.csv", 5),
        ("units-row-commented/table.txt", 5),
        ("catalogue-formats-refused/brackets.txt", 0),
        ("catalogue-formats-refused/numbered.txt", 0),
    ],
)
def test_files_that_other_tools_misread_give_their_galaxy(shared, tmp_path, file, error):
    written = dustlane.init(shared.parent / "faults" / file, tmp_path, {"model": "rotation"})
    field = dustlane.load(written).data
    assert field["dv"] == pytest.approx(error)
    assert (field["guess_pa"], field["guess_incl"]) == pytest.approx((60, 55), abs=2)
    assert field["guess_spacing"] == pytest.approx(1, abs=0.02)
