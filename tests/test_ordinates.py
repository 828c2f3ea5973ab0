"""The fast engine against closed forms, SKIRT and the Monte Carlo engine."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import k1

from benchmarks.references import (
    image_error,
    random_galaxies,
    render_as_fitted,
    render_reference,
    skirt_cases,
)
from rt_core import DustDisc, Galaxy, SersicBulge, StellarDisc, render
from rt_core._cpu import instruction_sets

PIXEL = 0.58
CASES = skirt_cases()


def stars(length=5.0, height=0.3, radius=20.0, **more):
    return StellarDisc(scale_length=length, scale_height=height, radius=radius, **more)


def dust(tau=2.0, length=8.0, height=0.3, radius=24.0, **more):
    return DustDisc(tau=tau, scale_length=length, scale_height=height, radius=radius, **more)


def galaxy(sources, discs=(), albedo=0.5, g=0.6):
    return Galaxy(stars=sources, dust=discs, albedo=albedo, g=g)


def pixel_means(function, shape, pixel, fine=16):
    """The integral of function(x, y) over each pixel of a centred image."""
    y, x = ((np.arange(n * fine) + 0.5) / fine * pixel - n * pixel / 2 for n in shape)
    values = function(x[None, :], y[:, None])
    return values.reshape(shape[0], fine, shape[1], fine).mean(axis=(1, 3)) * pixel**2


def surface_brightness(length, radius):
    total = 2 * np.pi * length**2 * (1 - (1 + radius / length) * np.exp(-radius / length))
    return lambda x, y: np.exp(-np.hypot(x, y) / length) / total


@pytest.mark.parametrize("inclination", [0, 37, 90, 131, 180])
@pytest.mark.parametrize("shape", [(91, 91), (90, 92)])
def test_without_dust_all_light_arrives_centred(inclination, shape):
    image = render(galaxy([stars()]), inclination, shape, PIXEL)
    assert image.direct.sum() == pytest.approx(1, abs=1e-4)
    assert not image.scattered.any()
    np.testing.assert_allclose(
        image.direct, image.direct[::-1, ::-1], atol=1e-3 * image.direct.max()
    )


@pytest.mark.parametrize("profile", ["exponential", "sech2"])
def test_a_dust_free_edge_on_disc_is_a_bessel_function_times_its_profile(profile):
    length, height, shape = 3.0, 0.8, (15, 40)

    def exact(x, y):
        fall = np.exp(-abs(y) / height)
        vertical = fall / 2 if profile == "exponential" else fall / (1 + fall) ** 2
        return abs(x) * k1(abs(x) / length) / (np.pi * length**2) * vertical / height

    image = render(galaxy([stars(length, height, 45, profile=profile)]), 90, shape, PIXEL)
    np.testing.assert_allclose(image.direct, pixel_means(exact, shape, PIXEL), rtol=0.01)


@pytest.mark.parametrize("profile", ["exponential", "sech2"])
@pytest.mark.parametrize("tau", [0.1, 2, 10])
def test_face_on_absorption_by_well_mixed_dust(tau, profile):
    def exact(x, y):
        depth = tau * np.exp(-np.hypot(x, y) / 8)
        return surface_brightness(5, 20)(x, y) * -np.expm1(-depth) / depth

    model = galaxy([stars(profile=profile)], [dust(tau, profile=profile)], albedo=0)
    image = render(model, 0, (40, 40), PIXEL)
    np.testing.assert_allclose(image.direct, pixel_means(exact, (40, 40), PIXEL), rtol=0.01)
    assert not image.scattered.any()


def test_a_thin_face_on_source_lies_behind_half_the_dust():
    def exact(x, y):
        return surface_brightness(5, 20)(x, y) * np.exp(-1.5 * np.exp(-np.hypot(x, y) / 8))

    image = render(galaxy([stars(height=0.001)], [dust(3, height=2)], albedo=0), 0, (40, 40), PIXEL)
    np.testing.assert_allclose(image.direct, pixel_means(exact, (40, 40), PIXEL), rtol=0.01)


@pytest.mark.parametrize("tau", [0.2, 8])
def test_edge_on_absorption_in_a_radially_uniform_disc(tau):
    radius, z_s, z_d, shape = 20, 1.0, 0.7, (17, 60)

    def exact(x, y):
        emissivity = np.exp(-abs(y) / z_s) / (2 * z_s * np.pi * radius**2)
        opacity = tau / (2 * z_d) * np.exp(-abs(y) / z_d)
        return emissivity / opacity * -np.expm1(-2 * opacity * np.sqrt(radius**2 - x**2))

    model = galaxy([stars(1e6, z_s, radius)], [dust(tau, 1e6, z_d, radius)], albedo=0)
    image = render(model, 90, shape, PIXEL)
    np.testing.assert_allclose(image.direct, pixel_means(exact, shape, PIXEL), rtol=0.015)


@pytest.mark.parametrize(("tau", "g"), [(0.5, 0.66), (3, 0.0), (3, 0.66), (2, -0.5)])
@pytest.mark.parametrize(("level", "tolerance"), [(0, 0.005), (2, 0.0015)])
def test_white_dust_conserves_photons_over_all_directions(tau, g, level, tolerance):
    model = galaxy([stars()], [dust(tau, height=0.5)], albedo=1, g=g)
    nodes, weights = np.polynomial.legendre.leggauss(10)
    elevations = np.pi / 4 * (nodes + 1)
    fluxes = [
        sum(render(model, 90 - np.degrees(e), (61, 61), 1.0, level=level)).sum() for e in elevations
    ]
    assert np.pi / 4 * weights * np.cos(elevations) @ fluxes == pytest.approx(1, abs=tolerance)


@pytest.mark.parametrize("draw", [lambda *view: sum(render(*view)), render_as_fitted])
def test_skirt_images_are_met(draw):
    errors = [
        image_error(
            draw(c.galaxy, c.inclination, c.image.shape, c.pixel), c.image, c.noise, c.pixel
        )
        for c in CASES
    ]
    assert len(errors) == 14
    assert np.median(errors) < 0.005
    assert max(errors) < 0.01


def bulge(radius, index, flattening):
    return SersicBulge(effective_radius=radius, index=index, radius=20, flattening=flattening)


MIXTURES = {
    "sech2": galaxy([stars(profile="sech2")], [dust(3, profile="sech2")]),
    "two stellar discs": galaxy([stars(3, 0.6, 10), stars(9, 0.1, luminosity=0.7)], [dust()]),
    "three dust discs": galaxy([stars()], [dust(), dust(0.5, 20, 2, 30), dust(1, 2, 0.5, 8)]),
    "disc and bulge": galaxy([stars(), bulge(1.5, 4, 0.6)], [dust()]),
    "bulge alone": galaxy([bulge(3, 1, 0.7)], [dust(radius=15)]),
    "only the rim shines": galaxy([stars(100, 0.05)], [dust(5, 60, 0.1, 20)]),
    "hole around a bulge": galaxy([stars(), bulge(1.5, 4, 0.6)], [dust(4, hole_radius=4)]),
    "one hole in two sech2 discs": galaxy(
        [stars()], [dust(3, hole_radius=6, profile="sech2"), dust(0.5, 8, 1.5, 12)]
    ),
    "short opaque dust": galaxy([stars(height=0.8)], [dust(8, 10, 0.15, 6)]),
    "light that flattens outwards": galaxy(
        [stars(1.5, break_radius=5, outer_scale_length=20)], [dust()]
    ),
    "sharp phase function": galaxy([stars()], [dust()], g=0.9),
}


@pytest.mark.parametrize("inclination", [20, 86, 118])
@pytest.mark.parametrize("name", MIXTURES)
def test_mixtures_of_components_meet_monte_carlo(name, inclination):
    view = MIXTURES[name], inclination, (90, 101), PIXEL
    reference = render_reference(*view, photons=1e6)
    assert image_error(sum(render(*view)), reference.image, reference.noise, PIXEL) < 0.01


def test_a_ring_of_dust_lit_from_afar_meets_monte_carlo_given_more_directions():
    ring = dust(3, 30, 1, hole_radius=10)
    view = galaxy([stars(radius=8)], [ring]), 86, (90, 101), PIXEL
    reference = render_reference(*view, photons=1e6)
    assert image_error(sum(render(*view, level=2)), reference.image, reference.noise, PIXEL) < 0.01


def test_random_galaxies_meet_monte_carlo():
    errors = []
    for model, inclination in random_galaxies(40, seed=11):
        view = model, inclination, (121, 121), PIXEL
        reference = render_reference(*view, photons=1e6)
        errors.append(image_error(sum(render(*view)), reference.image, reference.noise, PIXEL))
    assert np.percentile(errors, 95) < 0.01
    assert max(errors) < 0.03


def logarithms(low, high):
    return st.floats(np.log(low), np.log(high)).map(np.exp)


STELLAR_SIZES = logarithms(0.3, 1e3), logarithms(1e-3, 5), st.floats(2, 35)
GALAXIES = st.builds(
    galaxy,
    st.lists(
        st.builds(stars, *STELLAR_SIZES)
        | st.builds(
            stars,
            *STELLAR_SIZES,
            break_radius=logarithms(0.01, 40),
            outer_scale_length=logarithms(0.3, 1e3),
        ),
        min_size=1,
        max_size=2,
    ),
    st.lists(
        st.builds(
            dust,
            logarithms(1e-3, 100),
            logarithms(0.3, 1e3),
            logarithms(0.01, 8),
            st.floats(2, 35),
            hole_radius=st.floats(0, 10),
        ),
        max_size=2,
    ),
    st.floats(0, 0.9),
    st.floats(-0.8, 0.8),
)


@given(GALAXIES, st.floats(0, 90))
def test_any_image_is_finite_and_mirrored_from_the_other_side(model, inclination):
    above, below = (sum(render(model, i, (30, 41), 2.0)) for i in (inclination, 180 - inclination))
    assert np.isfinite(above).all()
    assert above.min() >= 0
    assert 0 < above.sum() < 3
    np.testing.assert_allclose(below[::-1], above, atol=2e-3 * above.max())


@pytest.mark.parametrize("inclination", [0, 88, 90, 99])
def test_dust_that_barely_outreaches_the_stars_changes_nothing(inclination):
    def image(excess):
        model = galaxy([stars(radius=20.3)], [dust(radius=20.3 * (1 + excess))])
        return render_as_fitted(model, inclination, (40, 80), PIXEL)

    for excess in np.geomspace(1e-15, 1e-5, 41):
        np.testing.assert_allclose([image(excess), image(-excess)], [image(0)] * 2, atol=1e-6)


@pytest.mark.parametrize("unit", [1e-3, 3.1e21])
def test_the_unit_of_length_does_not_matter(unit):
    def image(unit):
        discs = [dust(2, 8 * unit, 0.3 * unit, 24 * unit)]
        model = galaxy([stars(5 * unit, 0.3 * unit, 20 * unit)], discs)
        return sum(render(model, 85, (30, 80), PIXEL * unit))

    np.testing.assert_allclose(image(unit), image(1), rtol=1e-3, atol=1e-9)


def test_threads_do_not_disturb_each_other():
    def image(case):
        return np.array(render(case.galaxy, case.inclination, case.image.shape, case.pixel))

    with ThreadPoolExecutor(4) as threads:
        together = list(threads.map(image, CASES * 2))
    np.testing.assert_array_equal(together, [image(case) for case in CASES * 2])


@pytest.mark.parametrize("instruction_set", instruction_sets())
def test_every_build_gives_the_same_image(instruction_set, tmp_path):
    model = galaxy([stars(), bulge(1.5, 4, 0.6)], [dust(profile="sech2")])
    script = (
        "import sys, numpy; from rt_core import *; "
        f"numpy.save(sys.argv[1], render({model!r}, 84, (40, 80), {PIXEL}))"
    )
    environment = os.environ | {"RT_CORE_ISA": instruction_set}
    subprocess.run([sys.executable, "-c", script, tmp_path / "a.npy"], env=environment, check=True)
    expected = render(model, 84, (40, 80), PIXEL)
    np.testing.assert_allclose(np.load(tmp_path / "a.npy"), expected, rtol=1e-3, atol=1e-9)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"inclination": 181}, "inclination"),
        ({"inclination": np.nan}, "inclination"),
        ({"pixel": 0}, "pixel"),
        ({"shape": (0, 5)}, "shape"),
        ({"shape": (5000, 5000)}, "at most"),
        ({"engine": "skirt"}, "engine"),
    ],
)
def test_a_bad_view_is_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        render(galaxy([stars()]), **{"inclination": 80, "shape": (9, 9), "pixel": 1.0} | changes)
