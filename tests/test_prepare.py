"""`init`, `check` and `mock` for images, through the command line."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from skies import DEC, EXPOSURE, RA, SKY, blob, configure, photons, save, sky_wcs, star

import dustlane
from dustlane.cli import main
from dustlane.configuration import load_config
from dustlane.data.image import read_observation
from dustlane.problem import Problem

MOCK = Path(__file__).parents[1] / "configs" / "fgc79_mock"
TRUTH = json.loads((MOCK / "truth.json").read_text())
TILE = (300, 300)
AT_TARGET = ["--ra", RA, "--dec", DEC, "--distance", 100]
NO_IMAGE = """
data: {shape: [48, 64], pixel_scale: 1.5 arcsec, band: galex_fuv, response: 2 ks}
target: {distance: 160 Mpc}
parameters: {R_d: R_s, bg: 0}
truth: {log_L: 44.5, tau: 2, h_d: 13, z_d: 0.5, h_s: 9, z_s: 0.2, R_s: 22, incl: 88, pa: 100}
"""


def run(*words):
    return main([str(word) for word in words])


@pytest.fixture
def tile(tmp_path, monkeypatch):
    """Rate and response of a field with a star and two galaxies, in the working folder."""
    monkeypatch.chdir(tmp_path)
    wcs = sky_wcs(TILE)
    galaxies = blob(wcs, TILE) + blob(wcs, TILE, pa=140, at=(0, 144))
    counts = photons(SKY + galaxies + star(wcs, (30, -30), shape=TILE))
    save(tmp_path / "tile-fd-rrhr.fits", np.full(TILE, EXPOSURE), wcs)
    return save(tmp_path / "tile-fd-int.fits", counts / np.float32(EXPOSURE), wcs, BAND=2)


def middle(config, name):
    return (config.parameters[name].min + config.parameters[name].max) / 2


def test_init_spells_out_what_a_bare_config_implies(tile, tmp_path):
    assert run("init", tile, *AT_TARGET, "-o", "configs/g.yaml") == 0
    config = load_config("configs/g.yaml")
    assert config.data.response.resolve() == tmp_path / "tile-fd-rrhr.fits"
    assert middle(config, "pa") == pytest.approx(60, abs=2)
    assert Path("configs/g_mask.reg").read_text().count("circle") == 1

    bare = f"data: {{image: {tile.name}}}\ntarget: {{ra: {RA}, dec: {DEC}, distance: 100}}"
    Path("bare.yaml").write_text(bare)
    drafted, implied = dustlane.load("configs/g.yaml"), dustlane.load("bare.yaml")
    assert np.array_equal(drafted.data["good"], implied.data["good"])
    assert drafted.model.sampled == implied.model.sampled


def test_init_overwrites_nothing_unasked(tile):
    Path("g_mask.reg").write_text("drawn with care")
    assert run("init", tile, *AT_TARGET, "-o", "g.yaml") == 2
    assert Path("g_mask.reg").read_text() == "drawn with care"
    assert not Path("g.yaml").exists()
    assert run("init", tile, *AT_TARGET, "-o", "g.yaml", "--overwrite") == 0


def test_a_sample_gets_a_config_each_and_a_bad_target_stops_no_other(tile, tmp_path, capsys):
    elsewhere = sky_wcs()
    elsewhere.wcs.crval = [RA + 180, -DEC]
    other = save(tmp_path / "other.fits", np.zeros((70, 90)), elsewhere)
    rows = ["name;ra;dec", f"lost;{RA};0", f"../<b>$(x)_1&;{RA};{DEC}", f"north;{RA};{DEC + 0.04}"]
    Path("t.csv").write_text("\n".join(rows))
    assert run("init", other, tile, "--targets", "t.csv", "--distance", 100, "-o", "out") == 2
    assert "lost: none of the 2 images contains the target" in capsys.readouterr().err
    configs = [load_config(path) for path in sorted(Path("out").glob("*.yaml"))]
    assert [config.name for config in configs] == ["../<b>$(x)_1&", "north"]
    assert [middle(config, "pa") for config in configs] == pytest.approx([60, 140], abs=2)


def test_init_refuses_blank_sky(tile, capsys):
    assert run("init", tile, "--x", 60, "--y", 60, "--distance", 100) == 2
    assert "no galaxy shows" in capsys.readouterr().err


def test_init_names_the_option_that_a_table_needs(tmp_path, capsys):
    (tmp_path / "v.csv").write_text("x,y,v\n")
    assert run("init", tmp_path / "v.csv", "-o", tmp_path) == 2
    assert "--model rotation" in capsys.readouterr().err


@pytest.mark.parametrize("unit", ["1e-17 erg/s/cm2/AA", "nanomaggy", "%", "2", "m,s", "DN/s", "?"])
def test_the_skys_slope_has_a_unit_whatever_the_images_is(tmp_path, unit):
    image = save(tmp_path / "a.fits", photons(SKY + blob(sky_wcs())), sky_wcs(), BUNIT=unit)
    config = configure(image, sigma=1, response=None, zero_point=20, unit=unit)
    assert "pix" in Problem(config).model.parameters.slots["bg_x"].unit


def test_check_draws_and_points_at_a_range_that_misses(tmp_path, capsys):
    overrides = ["parameters.pa={prior: uniform, min: 0, max: 40}", r"name=$\x$"]
    picture = tmp_path / "check.png"
    assert (
        run("check", MOCK / "config.yaml", "-o", picture, *(f"--set={o}" for o in overrides)) == 0
    )
    said = capsys.readouterr().out
    assert "96 x 72 pixels" in said
    assert said.count("Look at") == said.count("Look at parameters.pa") == 1
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_a_noise_free_mock_is_the_skirt_image(tmp_path):
    truth = ["--set", "truth.tau=2.11", "--truth", MOCK / "truth.json"]
    assert run("mock", MOCK / "config.yaml", "-o", tmp_path, "--no-noise", *truth) == 0
    seen = read_observation(load_config(tmp_path / "config.yaml").images[0])
    skirt = fits.getdata(MOCK / "fgc79_mock-fd-expected.fits")
    assert np.sum((seen.data - skirt) ** 2 / skirt) < 1
    assert np.array_equal(
        seen.good, read_observation(load_config(MOCK / "config.yaml").images[0]).good
    )
    assert load_config(tmp_path / "config.yaml").truth == TRUTH


@pytest.mark.parametrize("gaussian", [False, True])
def test_a_mock_from_no_image_scatters_about_its_truth_and_can_be_moved(tmp_path, gaussian):
    (tmp_path / "g.yaml").write_text(NO_IMAGE)
    optical = ["response=", "sigma=0.01", "band=r", "unit=uJy", "psf=4"]
    options = [f"--set=data.{key}" for key in optical] if gaussian else []
    for folder, seed in (("a", 1), ("b", 1), ("c", 2)):
        assert (
            run("mock", tmp_path / "g.yaml", "-o", tmp_path / folder, "--seed", seed, *options) == 0
        )
    first, again, other = (fits.getdata(tmp_path / folder / "image.fits") for folder in "abc")
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)

    problem = dustlane.load(Path(shutil.move(tmp_path / "a", tmp_path / "moved")) / "config.yaml")
    assert problem.config.truth["R_d"] == 22
    expected = problem.model_image(
        {name: problem.config.truth[name] for name in problem.model.parameters.names}
    )
    deviates = (
        (first - expected) / 0.01
        if gaussian
        else ((first - expected) / np.sqrt(expected))[expected > 1]
    )
    assert abs(deviates.mean()) < 4 / np.sqrt(deviates.size)
    assert deviates.std() == pytest.approx(1, abs=0.1)


def test_a_truth_may_hold_a_disc_that_the_fit_lacks(tmp_path):
    (tmp_path / "g.yaml").write_text(NO_IMAGE)
    thick = ("tau_2=1", "h_d_2=13", "z_d_2=1.5", "R_d_2=22")
    for section in ("truth", "parameters"):
        options = [f"--set={section}.{value}" for value in thick]
        assert run("mock", tmp_path / "g.yaml", "-o", tmp_path / section, *options) == 0
    hidden, known = (dustlane.load(tmp_path / f / "config.yaml") for f in ("truth", "parameters"))
    assert np.array_equal(hidden.data["data"], known.data["data"])
    assert "tau_2" not in hidden.model.parameters.slots
    assert "tau_2" in known.model.parameters.slots


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["check"], "Make the mock with"),
        (["mock", "--set=truth.tua=1"], "did you mean tau?"),
        (["mock", "--set=truth.tau=-1"], "truth.tau = -1 is outside"),
        (["mock", "--set=truth.tau_2=1"], "true value for h_d_2, z_d_2, R_d_2"),
        (["mock", "--set=truth.bg=-1"], "counts a pixel"),
        (["mock", "--set=data.response="], "data.response"),
    ],
)
def test_a_faulty_mock_is_refused(tmp_path, capsys, words, message):
    (tmp_path / "g.yaml").write_text(NO_IMAGE)
    assert run(*words, tmp_path / "g.yaml", "-o", tmp_path / "out.png") == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out.png").exists()
