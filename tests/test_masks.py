import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from skies import DEC, RA, SCALE, SHAPE, SKY, blob, observe, photons, save, sky_wcs

from dustlane.errors import InputError

COUNTS = photons(SKY + blob(sky_wcs()))
Y, X = np.indices(SHAPE) + 1  # FITS pixels
CIRCLE = np.hypot(X - 70, Y - 15) < 6.5
SPOT = SkyCoord(RA, DEC + 30 / 3600, unit="deg")


def masked(folder, text, wcs=None, **cards):
    (folder / "mask.reg").write_text(text)
    image = save(folder / "a.fits", COUNTS, wcs or sky_wcs(), **cards)
    return ~observe(image, mask="mask.reg", neighbours="keep").good


@pytest.mark.parametrize(
    "text",
    [
        "image\ncircle(70,15,6.5)",
        "# Region file format: CIAO version 1.0\ncircle(70,15,6.5)",
        "global color=green\nphysical\ncircle 70 15 6.5 # text={a; star}\ntext(9,9) text={x}",
        'IMAGE; CIRCLE(70, 15, 6.5) {"color":"red"} # source\ncross point(3,3)\ncircle(900,9,4)',
        "-circle(70,15,6.5)",
        "image; point(3,3) # color=red; circle(70,15,6.5) # a star; quite bright",
    ],
)
def test_pixel_regions_count_from_one(tmp_path, text):
    assert np.array_equal(masked(tmp_path, text), CIRCLE)


def test_physical_coordinates_follow_a_cropped_and_binned_image(tmp_path):
    cards = {"LTV1": -100, "LTV2": -50, "LTM1_1": 0.5, "LTM2_2": 0.5}
    assert np.array_equal(masked(tmp_path, "physical\ncircle(340,130,13)", **cards), CIRCLE)


def test_boxes_polygons_and_holes(tmp_path):
    box = (abs(X - 70) < 10.5) & (abs(Y - 15) < 8.5)
    assert np.array_equal(masked(tmp_path, "box(70,15,21,17)"), box)
    corners = "polygon(59.5,6.5,80.5,6.5,80.5,23.5,59.5,23.5)\n-circle(70,15,6.5)"
    assert np.array_equal(masked(tmp_path, corners), box & ~CIRCLE)


@pytest.mark.parametrize(("turn", "mirrored"), [(0, False), (40, False), (0, True), (110, True)])
@pytest.mark.parametrize("frame", ["icrs", "fk5", "fk4", "galactic"])
def test_a_sky_ellipse_covers_the_same_sky_however_the_image_lies(tmp_path, frame, turn, mirrored):
    """DS9 counts a region's angle from its frame's west, through north."""
    spot = SPOT.transform_to(frame)
    angle = spot.position_angle(SPOT.directional_offset_by(np.radians(120), 1e-5)).deg + 90
    place = ",".join(f"{a.deg:.7f}" for a in (spot.spherical.lon, spot.spherical.lat))
    if frame == "fk5":
        place = SPOT.to_string("hmsdms", sep=":").replace(" ", ", ")
    wcs = sky_wcs(turn=turn, mirrored=mirrored)
    ellipse = blob(wcs, major=15, minor=6, pa=120, at=(0, 30)) * 2 * np.pi * 90 / 5 / SCALE**2
    found = masked(tmp_path, f"{frame}\nellipse({place},15\",0.1',{angle})", wcs)
    assert np.sum(found != (ellipse > np.exp(-0.5))) <= 2


def test_a_fits_mask_on_any_grid(tmp_path):
    image = save(tmp_path / "a.fits", COUNTS, sky_wcs())
    save(tmp_path / "same.fits", 4 * CIRCLE.astype("i2"))
    save(tmp_path / "mirrored.fits", CIRCLE[:, ::-1].astype("u1"), sky_wcs(mirrored=True))
    for mask in ("same.fits", "mirrored.fits"):
        assert np.array_equal(~observe(image, mask=mask).good, CIRCLE)


def test_masked_pixels_may_hold_anything(tmp_path):
    save(tmp_path / "mask.fits", CIRCLE.astype("u1"))
    seen = observe(
        save(tmp_path / "a.fits", np.where(CIRCLE, -99.5, COUNTS), sky_wcs()), mask="mask.fits"
    )
    assert np.array_equal(seen.data[seen.good], COUNTS[~CIRCLE])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image\ncircle(70,15)", "line 2: .* not a valid region"),
        ("image\ncircle(70,15,6)\npanda(1,1,0,360,4,1,2,1)", "line 3: .* none of the shapes"),
        ("detector\ncircle(70,15,6)", "line 1: .* or the frames"),
        ("circle(10:00:00,+50:00:00,0.1')", "put a line 'fk5' above it"),
        ("circle(700,150,6)", "lie outside the image"),
        ('fk5\ncircle(330,-50,6")', "lie outside the image"),
        ("circle(45,35,500)", "only 0 pixels"),
        ("circle(45,35,28)", "only 0 pixels at the target"),
        ("", "is empty"),
    ],
)
def test_no_region_is_skipped_in_silence(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        masked(tmp_path, text)
