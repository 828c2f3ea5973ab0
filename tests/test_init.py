"""`init` on several images, and on images that would mislead a measurement."""

import re
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from fields import disc, exposed, stars
from skies import DEC, EXPOSURE, RA, SHAPE, SKY, blob, observe, photons, save, sky_wcs

import dustlane
from dustlane.cli import main
from dustlane.configuration import load_config
from dustlane.data.measure import measure

AT_TARGET = ["--ra", RA, "--dec", DEC, "--distance", 100]
OPTICAL = ["--band", "r", "--zero-point", 22.5, "--sigma", 0.02, "--psf", 4]
UPRIGHT = sky_wcs()
PLAIN = [
    f"--set={flag}=false" for flag in ("stars.bulge", "stars.broken", "stars.thick", "dust.hole")
]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def init(*words):
    return main(["init", *map(str, words), *PLAIN])


def holds(config, name, value):
    return config.parameters[name].min < value < config.parameters[name].max


def noisy(light, seed=0):
    return light + 0.02 * np.random.default_rng(seed).standard_normal(light.shape)


def galex(name, band, wcs=UPRIGHT, total=5):
    return save(Path(name), photons(SKY + blob(wcs, total=total)), wcs, BAND=band)


def survey_frame(band, shape, seed):
    rng = np.random.default_rng(seed)
    light = disc(shape, 2.6, length=6) + stars(shape, 12, 2.6, rng, (20, 300))
    return save(
        Path(f"{band}.fits"), exposed(light, rng), sky_wcs(shape), FILTER=band, BUNIT="nMgy"
    )


def test_untouched_frames_and_a_galex_image_give_one_config_that_can_be_moved(capsys):
    images = survey_frame("g", (150, 170), 0), survey_frame("r", (160, 150), 1), galex("f.fits", 2)
    assert init(*images, *AT_TARGET, "--response", EXPOSURE, "-o", "a/all.yaml") == 0
    seeing = re.findall(r"seeing of (\S+)", capsys.readouterr().out)
    assert list(map(float, seeing)) == pytest.approx([3.9, 3.9], rel=0.03)
    problem = dustlane.load(Path("a").rename("b") / "all.yaml")
    assert {"log_L.g", "log_L.r", "log_L.galex_fuv", "tau_V"} < set(problem.names)
    g, r, fuv = (image.observation for image in problem.model.images)
    assert (np.median(g.sigma), np.median(r.sigma)) == pytest.approx((0.03, 0.03), rel=0.05)
    assert (fuv.sigma, fuv.response.max(), r.response.max()) == (None, EXPOSURE, 1)

    figure = dustlane.check("b/all.yaml").figure
    assert [row.axes[0].get_ylabel().split()[0] for row in figure.subfigs] == [
        "g",
        "r",
        "galex_fuv",
    ]


def test_each_target_gets_the_best_image_of_each_band(capsys):
    aside = sky_wcs()
    aside.wcs.crpix[0] += 9
    images = galex("f1.fits", 2, aside), galex("f2.fits", 2), galex("n.fits", 1)
    Path("t.csv").write_text(f"name,ra,dec\na,{RA},{DEC}")
    assert init(*images, "--targets", "t.csv", "--distance", 100, "--response", EXPOSURE) == 0
    assert [each.image.name for each in load_config("a.yaml").sections] == ["f2.fits", "n.fits"]
    assert "f1.fits is not used" in capsys.readouterr().out


def test_an_option_is_given_once_or_for_each_image(capsys):
    images = [save(Path(f"{n}.fits"), noisy(blob(UPRIGHT, total=100), n), UPRIGHT) for n in (1, 2)]
    options = ["--distance", 100, "--band", "g", *OPTICAL, "--zero-point", 25, "-o", "a.yaml"]
    assert init(*images, *options) == 0
    config = load_config("a.yaml")
    stated = [(each.band, each.zero_point, each.psf) for each in config.sections]
    assert stated == [("g", 22.5, 4), ("r", 25, 4)]
    assert (config.target.ra, config.target.dec) == pytest.approx((RA, DEC))
    assert init(*images, *options, "--band", "i", "--overwrite") == 2
    assert "data.band is given 3 times for 2 images" in capsys.readouterr().err


def test_a_band_that_shows_no_galaxy_is_kept_beside_one_that_does():
    shape = (150, 150)
    wcs = sky_wcs(shape)
    for band, total in ((1, 5), (2, 0)):
        save(Path(f"{band}.fits"), photons(SKY + blob(wcs, shape, total=total)), wcs, BAND=band)
    assert init("1.fits", "2.fits", *AT_TARGET, "--response", EXPOSURE, "-o", "a.yaml") == 0
    assert [image.found.detected for image in dustlane.load("a.yaml").model.images] == [True, False]


def test_a_sky_gradient_is_neither_galaxy_nor_neighbour(tmp_path):
    sky = 3e-3 + 4e-5 * (np.arange(SHAPE[1]) - 44.5)
    seen = observe(
        save(tmp_path / "a.fits", photons(sky + blob(UPRIGHT), 1e4), UPRIGHT), response=1e4
    )
    found = measure(seen)
    assert seen.good.all()
    assert (found.sky, found.sky_x, found.rate) == pytest.approx((3e-3, 4e-5, 5), rel=0.05)
    assert found.pa == pytest.approx(60, abs=1)
    assert 2 * 12 < found.radius < 3 * 12


@pytest.mark.parametrize("filler", [0, np.nan])
def test_a_galaxy_at_a_mosaics_edge_is_measured_whole(tmp_path, filler):
    pixels = noisy(0.5 + blob(UPRIGHT, total=200))
    pixels[:, :41] = filler
    image = save(tmp_path / "a.fits", pixels, UPRIGHT)
    found = measure(observe(image, response=None, band="r", sigma=0.02, psf=4, zero_point=20))
    assert (found.rate, found.sky) == pytest.approx((200, 0.5), rel=0.05)
    assert (found.pa, found.dx, found.dy) == pytest.approx((60, 0, 0), abs=2)
    assert 2 * 12 < found.radius < 3 * 12


@pytest.mark.parametrize("catalogue", [[], ["--d25", 300]])
def test_the_priors_hold_a_galaxy_that_overfills_its_frame(capsys, catalogue):
    save(Path("a.fits"), noisy(blob(UPRIGHT, total=3000, major=70, minor=5, pa=95)), UPRIGHT)
    assert init("a.fits", *AT_TARGET, *OPTICAL, *catalogue) == 0
    assert "leaves the frame" in capsys.readouterr().out
    assert holds(load_config("a.yaml"), "R_s", 150 * 0.485)


def test_a_neighbours_halo_is_no_galaxy(capsys):
    y, x = np.indices((200, 200))
    halo = 200 * (1 + np.hypot(x - 25, y - 35) ** 2 / 16) ** -0.9
    save(Path("a.fits"), photons(3 + halo, 1), sky_wcs(x.shape), BAND=2)
    assert init("a.fits", *AT_TARGET, "--response", 1e4) == 2
    assert "no galaxy shows" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("option", "message"),
    [
        (["--distance", 0.037], "target.distance of 0.037 Mpc"),
        (["--distance", 7000], "not a velocity"),
        (["--d25", 8], "target.d25 = 8 arcsec, but the galaxy is"),
        (["--d25", "60 arcmin"], "target.d25 = 3600 arcsec, but the galaxy is"),
    ],
)
def test_a_size_at_odds_with_the_image_is_refused(capsys, option, message):
    assert init(galex("a.fits", 2), *AT_TARGET, "--response", EXPOSURE, *option) == 2
    assert message in capsys.readouterr().err
    assert list(Path().iterdir()) == [Path("a.fits")]


def test_the_config_of_a_tiny_galaxy_loads():
    assert init(galex("a.fits", 2), *AT_TARGET, "--response", EXPOSURE, "--distance", 1) == 0
    assert holds(dustlane.load("a.yaml").config, "R_s", 0.15)


def test_the_catalogues_shape_sets_the_priors_and_is_held_against_the_image(capsys):
    options = ["--response", EXPOSURE, "--pa", 150, "--axis-ratio", 0.9]
    assert init(galex("a.fits", 2), *AT_TARGET, *options) == 0
    config = load_config("a.yaml")
    assert holds(config, "incl", 20)
    assert config.parameters["pa"].min + config.parameters["pa"].max == 300
    assert "Look at target.pa: the image suggests 60" in capsys.readouterr().out


def test_a_crowded_plate(shared):
    plate = shared / "optical/ngc891_plate/NGC891_V_data.fits"
    options = ["--band", "V", "--sigma", 215, "--psf", 4.5, "--zero-point", 28, "--d25", 810]
    assert init(plate, "--distance", 9.5, *options, "-o", "a.yaml") == 0
    image = dustlane.load("a.yaml").model.main
    assert image.found.pa == pytest.approx(22, abs=2)
    assert image.found.axis_ratio == pytest.approx(0.2, abs=0.04)
    seen = image.observation
    assert seen.data[seen.good].max() < 0.8 * np.nanmax(fits.getdata(plate))
