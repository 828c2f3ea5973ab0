"""Breaks, holes, dust that ends inside the stars, faint light and a free g, in both engines."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import quad
from test_ordinates import PIXEL, bulge, dust, galaxy, pixel_means, stars, surface_brightness

from benchmarks import faint
from benchmarks.references import (
    SKIRT_SHAPES,
    blurred,
    fitting_engine,
    image_error,
    into_pixels,
    relative_rms,
    render_as_fitted,
    render_reference,
    skirt_cases,
)
from rt_core import render

ENGINES = ["ordinates", "montecarlo"]


@pytest.mark.parametrize("case", skirt_cases(SKIRT_SHAPES), ids=lambda case: case.name)
def test_each_shape_meets_skirt(case):
    view = case.galaxy, case.inclination, case.image.shape, case.pixel
    for image in sum(render(*view)), render_as_fitted(*view), render_reference(*view, 1e6).image:
        assert image_error(image, case.image, case.noise, case.pixel) < 0.01
        assert image.sum() == pytest.approx(case.image.sum(), rel=0.005)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("inner", "outer"), [(10, 2), (1.5, 12), (1e5, 3)])
def test_a_face_on_broken_disc_is_two_exponentials_that_meet(engine, inner, outer):
    def profile(r):
        return np.exp(-np.minimum(r, 6) / inner - np.maximum(r - 6, 0) / outer)

    total = quad(lambda r: 2 * np.pi * r * profile(r), 0, 20, points=[6])[0]
    exact = pixel_means(lambda x, y: profile(np.hypot(x, y)) / total, (40, 40), PIXEL)
    model = galaxy([stars(inner, break_radius=6, outer_scale_length=outer)])
    image = render(model, 0, (40, 40), PIXEL, engine=engine, photons=1e6).direct
    assert relative_rms(image - exact, exact, PIXEL, fwhm=2) < 0.004


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("profile", ["exponential", "sech2"])
def test_a_face_on_ring_of_dust_dims_only_the_light_within_it(engine, profile):
    def light(x, y):
        radius = np.hypot(x, y)
        depth = np.where((radius > 3) & (radius < 8), 4 * np.exp(-radius / 8), 1e-9)
        return surface_brightness(5, 20)(x, y) * -np.expm1(-depth) / depth

    ring = dust(4, radius=8, hole_radius=3, profile=profile)
    model = galaxy([stars(profile=profile)], [ring], albedo=0)
    image = render(model, 0, (40, 40), PIXEL, engine=engine, photons=1e6).direct
    exact = pixel_means(light, (40, 40), PIXEL)
    assert relative_rms(image - exact, exact, PIXEL, fwhm=2) < 0.01


@pytest.mark.parametrize("engine", ENGINES)
def test_a_hole_as_large_as_the_dust_and_a_break_beyond_the_stars_leave_a_plain_disc(engine):
    odd = galaxy([stars(break_radius=25, outer_scale_length=1)], [dust(hole_radius=24)])
    first, second = (
        render(model, 85, (30, 80), PIXEL, engine=engine, photons=1e5)
        for model in (odd, galaxy([stars()]))
    )
    np.testing.assert_allclose(first, second, rtol=1e-4, atol=1e-9)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: stars(break_radius=5), "both"),
        (lambda: stars(outer_scale_length=5), "both"),
        (lambda: stars(break_radius=0, outer_scale_length=5), "positive"),
        (lambda: dust(hole_radius=-1), "hole_radius"),
        (lambda: dust(hole_radius=np.nan), "hole_radius"),
    ],
)
def test_a_bad_shape_is_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def resolved(inclination, rim=16.0, hole=0.0, bend=8.0, g=0.5):
    """A fit's image of a disc 14 kpc in radius, under a blur of 0.5 kpc."""
    disc = stars(4, 0.5, 14, break_radius=bend, outer_scale_length=2.5)
    model = galaxy([disc, bulge(1.5, 2, 0.6)], [dust(2, 6, 0.2, rim, hole_radius=hole)], g=g)
    return blurred(render_as_fitted(model, inclination, (61, 201), 0.17, 0.5), 0.17, 0.5)


@pytest.mark.parametrize("inclination", [89.5, 80])
@pytest.mark.parametrize(
    ("name", "start", "step"),
    [
        ("rim", 13.9, 0.01),  # across the stars' rim
        ("rim", 7.9, 0.01),  # across the break
        ("hole", 0, 0.01),
        ("hole", 3, 0.01),
        ("bend", 13.9, 0.01),
        ("bend", 5, 0.01),
        ("g", -0.1, 0.01),
    ],
)
def test_the_image_is_smooth_as_rims_move_and_meet(inclination, name, start, step):
    """With a 1% error in the brightest pixel, no step departs from a parabola by 0.1 sigma."""
    images = np.array([resolved(inclination, **{name: start + step * n}) for n in range(21)])
    sigma = np.sqrt(images[0].max() * (images[0].clip(0) + 0.01 * images[0].max())) / 100
    departures = np.diff(images / sigma, 3, axis=0) / np.sqrt(20)
    assert np.linalg.norm(departures, axis=(1, 2)).max() < 0.1


@pytest.mark.parametrize("inclination", [90, 80, 30])
def test_a_vanishing_hole_leaves_no_trace(inclination):
    whole = resolved(inclination)
    for hole in (1e-300, 1e-9, 1e-4):
        np.testing.assert_allclose(resolved(inclination, hole=hole), whole, atol=2e-4 * whole.max())


@pytest.mark.parametrize("g", [-0.5, 0, 0.7])
def test_an_engine_made_for_one_asymmetry_meets_monte_carlo_at_another(g):
    model, shape = galaxy([stars()], [dust(3, height=0.6)], albedo=0.7, g=g), (61, 101)
    rays = fitting_engine(replace(model, g=0.3), shape, PIXEL).trace(model, 84)
    exact = render_reference(model, 84, shape, PIXEL, 1e6)
    assert image_error(into_pixels(rays, shape, PIXEL), exact.image, exact.noise, PIXEL) < 0.01


def test_a_thick_layers_halo_meets_monte_carlo_down_to_a_ten_thousandth_of_the_peak():
    view = faint.galaxies()["UV, thick layer"]
    for images in faint.compare(*view, photons=4e7, level=0).values():
        _, largest, noise = faint.by_decade(*(image.sum(axis=1) for image in images)).T
        assert (largest < 0.03 + noise).all()
        assert noise.max() < 0.02
