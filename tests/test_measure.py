from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skies import EXPOSURE, SHAPE, SKY, blob, observe, photons, save, sky_wcs, star

from dustlane.data.ellipses import covered_by
from dustlane.data.measure import measure
from dustlane.data.neighbours import find_neighbours

UPRIGHT = sky_wcs()


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    """Turns counts into an Observation."""
    blank = observe(save(tmp_path_factory.mktemp("sky") / "a.fits", np.zeros(SHAPE), UPRIGHT))
    return lambda counts, exposure=EXPOSURE: replace(
        blank, data=counts.astype(float), response=np.full(SHAPE, exposure)
    )


def turn(angle):
    return abs((angle + 90) % 180 - 90)


@given(st.floats(0, 180), st.sampled_from([0, SKY]), st.booleans())
def test_a_deep_galaxy_is_measured_well_with_or_without_sky_and_noise(seen, pa, sky, noisy):
    rate = sky + blob(UPRIGHT, pa=pa, at=(1.5, 3))
    found = measure(seen(photons(rate) if noisy else rate * EXPOSURE))
    assert turn(found.pa - pa) < 2
    assert (found.dx, found.dy) == pytest.approx((-1, 2), abs=0.6)
    assert found.rate == pytest.approx(5, rel=0.1)
    assert 2 * 12 < found.radius < 3 * 12
    assert 0.15 < found.axis_ratio < 0.35
    assert abs(found.sky - sky) < 4 * found.sky_error


@given(st.floats(0, 180), st.integers(0, 1000))
def test_150_photons_are_enough(seen, pa, seed):
    found = measure(seen(photons(SKY + blob(UPRIGHT, total=1, pa=pa), 150, seed), 150))
    assert found.detected
    assert turn(found.pa - pa) < 15
    assert 15 < found.radius < 40
    assert found.rate == pytest.approx(1, rel=0.35)


@pytest.mark.parametrize("sky", [0, SKY])
def test_blank_sky_shows_no_galaxy(seen, sky):
    found = measure(seen(photons(np.full(SHAPE, sky))))
    assert not found.detected
    assert min(found.radius, found.rate, found.sky_error) > 0


@given(st.floats(2, 6), st.sampled_from([0, SKY]), st.integers(0, 1000))
def test_a_lone_galaxy_has_no_neighbours(seen, log_exposure, sky, seed):
    counts = photons(sky + blob(UPRIGHT), 10**log_exposure, seed)
    assert find_neighbours(seen(counts, 10**log_exposure), None) == []


@pytest.mark.parametrize("far_side", [1, 0.3])
def test_the_two_sides_of_a_black_dust_lane_are_one_galaxy(seen, far_side):
    halves = [blob(UPRIGHT, major=18, minor=2.5, pa=90, at=(0, north)) for north in (-11, 11)]
    observation = seen(photons(SKY + halves[0] + far_side * halves[1]))
    assert find_neighbours(observation, None) == []


@pytest.mark.parametrize(("at", "total"), [((35, -25), 0.1), ((-9, 15), 0.5), ((-11, 19), 30)])
def test_a_star_is_masked_and_the_galaxy_is_not(seen, at, total):
    galaxy, neighbour = blob(UPRIGHT), star(UPRIGHT, at, total)
    observation = seen(photons(SKY + galaxy + neighbour))
    mask = covered_by(find_neighbours(observation, None), SHAPE)
    assert neighbour[~mask].sum() * EXPOSURE < 5
    assert galaxy[mask].sum() < 0.1 * galaxy.sum()
    assert turn(measure(observation.without(mask)).pa - 60) < 3


@pytest.mark.parametrize("at", [(-18, 30), (30, 17)], ids=["beside", "at the tip"])
def test_a_bright_star_does_not_swallow_a_faint_galaxy(seen, at):
    observation = seen(photons(SKY + blob(UPRIGHT, total=1) + star(UPRIGHT, at, 50), 150), 150)
    found = measure(observation.without(covered_by(find_neighbours(observation, None), SHAPE)))
    assert turn(found.pa - 60) < 15
    assert found.rate == pytest.approx(1, rel=0.35)
