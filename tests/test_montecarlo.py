"""The Monte Carlo engine against closed forms, plain quadrature, conservation laws and SKIRT."""

import dataclasses
import importlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special

from benchmarks.references import (
    image_error,
    random_galaxies,
    relative_rms,
    render_reference,
    skirt_cases,
)
from rt_core import DustDisc, Galaxy, SersicBulge, StellarDisc, montecarlo
from rt_core._cpu import instruction_sets
from rt_core.galaxy import PROFILES

STARS = StellarDisc(scale_length=4, scale_height=0.3, radius=15)
DUST = DustDisc(tau=2, scale_length=6, scale_height=0.4, radius=18)
BULGE = SersicBulge(effective_radius=1.5, index=3, radius=12, flattening=0.6, luminosity=0.5)
MIXED = Galaxy(
    stars=[STARS, dataclasses.replace(STARS, scale_height=1, profile="sech2"), BULGE],
    dust=[DUST, DustDisc(tau=1, scale_length=2, scale_height=1.5, radius=10, profile="sech2")],
    albedo=0.6,
    g=0.5,
)


def render(galaxy, inclination, shape=(1, 1), pixel=1e3, photons=2**18, seed=0):
    """[direct or scattered, y, x]; by default one pixel holds the whole galaxy."""
    tally = montecarlo.tally(galaxy, inclination, shape, pixel, photons, seed)
    return montecarlo.shares(tally, photons)


def absorbing(stars, *dust):
    return Galaxy(stars=[stars], dust=dust, albedo=0, g=0)


def vertical_profile(disc, z):
    heights = np.abs(z) / disc.scale_height
    shape = (
        np.exp(-heights) / 2 if disc.profile == "exponential" else np.cosh(heights / 2) ** -2 / 4
    )
    return shape / disc.scale_height


def radial_law(disc, radius):
    """The share of a disc's light in each unit of area."""
    area = 2 * np.pi * disc.scale_length**2 * special.gammainc(2, disc.radius / disc.scale_length)
    return np.exp(-radius / disc.scale_length) * (radius <= disc.radius) / area


@pytest.mark.parametrize("profile", PROFILES)
def test_an_edge_on_disc_without_dust_is_x_k1_times_its_vertical_profile(profile):
    stars = StellarDisc(scale_length=2, scale_height=0.8, radius=60, profile=profile)
    direct, scattered = render(absorbing(stars), 90, (8, 16), 1.0, photons=2**25)
    across = [integrate.quad(lambda x: x * special.k1(x), k / 2, k / 2 + 0.5)[0] for k in range(8)]
    up = [integrate.quad(lambda z: vertical_profile(stars, z), k, k + 1)[0] for k in range(-4, 4)]
    assert direct[:, 8:] == pytest.approx(np.outer(up, across) / np.pi, rel=0.01)
    assert not scattered.any()


@pytest.mark.parametrize("index", [0.5, 1, 4, 8])
def test_a_bulge_projects_to_a_flattened_sersic_profile(index):
    bulge = SersicBulge(effective_radius=60, index=index, radius=1e7, flattening=0.5)
    image = render(absorbing(bulge), 90, (301, 601), 1.0)[0]
    y, x = np.ogrid[-150:151, -300:301]
    for s in (0.5, 1, 2):
        enclosed = image[np.hypot(x, y / bulge.flattening) < s * 60].sum()
        sersic = special.gammainc(2 * index, bulge.b * s ** (1 / index))
        assert enclosed == pytest.approx(sersic, abs=0.012)  # the spheroid only approximates it


def test_a_truncated_bulge_follows_its_emissivity():
    bulge = SersicBulge(effective_radius=3, index=2, radius=5)
    strips = render(absorbing(bulge), 35, (12, 10), 1.0)[0].sum(axis=0)

    def in_strip(radius, x):  # a shell's light is spread evenly in x
        s = radius / bulge.effective_radius
        return radius * s**-bulge.p * np.exp(-bulge.b * s**0.5) * np.clip(radius - x, 0, 1)

    expected = np.array([integrate.quad(in_strip, x, 5, (x,), points=[x + 1])[0] for x in range(5)])
    assert strips[5:] == pytest.approx(expected / expected.sum() / 2, rel=0.003)


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("inclination", [0, 180])
def test_evenly_mixed_light_and_dust_face_on(profile, inclination):
    shape = {"scale_length": 4, "scale_height": 0.3, "radius": 15, "profile": profile}
    stars = StellarDisc(**shape)

    def ring(radius):
        tau = 5 * np.exp(-radius / 4)
        return 2 * np.pi * radius * radial_law(stars, radius) * -np.expm1(-tau) / tau

    flux = render(absorbing(stars, DustDisc(tau=5, **shape)), inclination).sum()
    assert flux == pytest.approx(integrate.quad(ring, 0, 15)[0], rel=2e-4)


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize(("length", "height"), [(1, 0.05), (150, 0.05), (5, 5)])
def test_evenly_mixed_light_and_dust_edge_on(profile, length, height):
    """Every sight line gives (1 - exp(-depth)) times one constant, at depths up to thousands."""
    shape = {"scale_length": length, "scale_height": height, "radius": 20, "profile": profile}
    stars, dust = StellarDisc(**shape), DustDisc(tau=10, **shape)
    nodes, weights = special.roots_legendre(400)
    unit, weights = (nodes + 1) / 2, weights / 2
    x, z = 20 * unit, 25 * height * unit
    half_chord = np.sqrt(20**2 - x**2)
    column = (
        2 * half_chord * (np.exp(-np.hypot(x, np.outer(unit, half_chord)) / length).T @ weights)
    )
    depth = dust.tau * np.outer(column, vertical_profile(dust, z))
    area = 4 * 20 * 25 * height
    expected = radial_law(stars, 0) / dust.tau * area * weights @ -np.expm1(-depth) @ weights
    flux = render(absorbing(stars, dust), 90, photons=2**25).sum()
    assert flux == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("inclination", [40, 88, 90, 135])
def test_a_point_source_is_dimmed_by_the_depth_of_all_discs(inclination):
    point = SersicBulge(effective_radius=1e-6, index=1, radius=1e-5)
    sine, cosine = np.sin(np.radians(inclination)), np.cos(np.radians(inclination))
    discs = [dataclasses.replace(disc, tau=disc.tau / 4) for disc in MIXED.dust]

    def opacity(s, disc):
        return disc.tau * np.exp(-s * sine / disc.scale_length) * vertical_profile(disc, s * cosine)

    depth = sum(integrate.quad(opacity, 0, disc.radius / sine, (disc,))[0] for disc in discs)
    flux = render(absorbing(point, *discs), inclination, photons=2**14).sum()
    assert flux == pytest.approx(np.exp(-depth), rel=2e-4)


@pytest.mark.parametrize("g", [-0.6, 0, 0.8])
def test_thin_dust_scatters_a_point_source_by_the_phase_function(g):
    point = SersicBulge(effective_radius=1e-6, index=1, radius=1e-5)
    dust = DustDisc(tau=0.004, scale_length=1, scale_height=1, radius=30)
    nodes, weights = special.roots_legendre(200)
    mu = (nodes + 1) / 2
    depth = dust.tau / 2 / (mu + np.sqrt(1 - mu**2))
    both_faces = sum((1 - g**2) / (1 + g**2 - 2 * g * face * mu) ** 1.5 for face in (1, -1))
    galaxy = Galaxy(stars=[point], dust=[dust], albedo=0.5, g=g)
    scattered = render(galaxy, 0, photons=2**24)[1].sum()
    assert scattered == pytest.approx(0.5 * weights @ (depth * both_faces) / 4, rel=0.06)


@pytest.mark.parametrize(
    "galaxy",
    [
        MIXED,
        dataclasses.replace(MIXED, g=-0.7),
        Galaxy(stars=[STARS], dust=[dataclasses.replace(DUST, tau=10)], albedo=1, g=0.8),
        Galaxy(
            stars=[StellarDisc(scale_length=1, scale_height=0.01, radius=35)],
            dust=[DustDisc(tau=10, scale_length=1, scale_height=0.05, radius=35)],
            albedo=1,
            g=0,
        ),
    ],
    ids=["mixed", "backward", "opaque", "compact"],
)
def test_albedo_one_conserves_photons_over_all_directions(galaxy):
    """Free paths come from delta tracking and peel-off depths from quadrature: they must agree."""
    white = dataclasses.replace(galaxy, albedo=1)
    nodes, weights = special.roots_legendre(12)
    inclinations = np.degrees(np.arccos((nodes + 1) / 2))
    fluxes = [
        render(white, tilt, photons=2**17, seed=n).sum() for n, tilt in enumerate(inclinations)
    ]
    assert weights @ fluxes / 2 == pytest.approx(1, abs=0.004)


@pytest.mark.parametrize("case", skirt_cases(), ids=lambda case: case.name)
def test_it_meets_skirt_within_the_noise(case):
    ours = render_reference(case.galaxy, case.inclination, case.image.shape, case.pixel, 2**22)
    noise = np.hypot(
        *(relative_rms(part, case.image, case.pixel) for part in (ours.noise, case.noise))
    )
    assert relative_rms(ours.image - case.image, case.image, case.pixel) < 1.5 * noise
    assert ours.image.sum() == pytest.approx(case.image.sum(), rel=0.004)


def test_the_near_side_is_at_low_y_below_90_degrees_and_at_high_y_above():
    thick = dataclasses.replace(STARS, scale_height=2)
    below, above = (render(absorbing(thick, DUST), tilt, (2, 1))[0, :, 0] for tilt in (80, 100))
    assert below[0] < 0.9 * below[1]
    assert above == pytest.approx(below[::-1], rel=1e-3)


def test_components_add_by_luminosity_and_dust_discs_by_depth():
    halves = [dataclasses.replace(DUST, tau=tau) for tau in (0.5, 0, 1.5)]
    dark = dataclasses.replace(STARS, luminosity=0)
    whole = render(
        Galaxy(stars=[STARS, dark, BULGE], dust=halves, albedo=0.6, g=0.5), 70, photons=2**20
    )
    disc, bulge = (
        render(Galaxy(stars=[stars], dust=[DUST], albedo=0.6, g=0.5), 70, photons=2**20, seed=1)
        for stars in (STARS, BULGE)
    )
    assert whole == pytest.approx((2 * disc + bulge) / 3, rel=0.01)


@pytest.mark.parametrize("unit", [2.0**-40, 2.0**70])
def test_the_unit_of_length_does_not_matter(unit):
    def scaled(disc):
        names = ("scale_length", "scale_height", "radius")
        return dataclasses.replace(disc, **{name: getattr(disc, name) * unit for name in names})

    galaxy = Galaxy(stars=[STARS], dust=[DUST], albedo=0.5, g=0.5)
    other = Galaxy(stars=[scaled(STARS)], dust=[scaled(DUST)], albedo=0.5, g=0.5)
    assert np.array_equal(render(other, 80, (4, 6), 5 * unit), render(galaxy, 80, (4, 6), 5.0))


@given(
    photons=st.integers(1, 5 * montecarlo.BATCH),
    workers=st.integers(2, 7),
    seed=st.integers(0, 2**64 - 1),
)
def test_any_split_of_the_batches_adds_to_the_same_integers(photons, workers, seed):
    def tally(parts):
        return montecarlo.tally(MIXED, 100, (6, 9), 3.0, photons, seed, parts)

    splits = [range(rank, montecarlo.batches(photons), workers) for rank in range(workers)]
    with ThreadPoolExecutor(2) as threads:
        assert np.array_equal(sum(threads.map(tally, splits)), tally(None))


@given(seed=st.integers(0, 2**32), inclination=st.sampled_from([0, 90, 180]) | st.floats(0, 180))
def test_any_galaxy_gives_a_symmetric_image_of_bounded_light(seed, inclination):
    [(galaxy, _)] = random_galaxies(1, seed)
    image = render(galaxy, inclination, (20, 21), 5.0, photons=2**14)
    assert image.min() >= 0
    assert 0 < image[0].sum() < 1.001
    assert image[1].sum() < 1
    assert np.array_equal(image, image[:, :, ::-1])


def test_seeds_are_independent_and_few_packets_are_unbiased():
    fluxes = np.array([render(MIXED, 85, photons=5, seed=seed).ravel() for seed in range(3000)])
    error = fluxes.std(axis=0) / np.sqrt(len(fluxes))
    assert np.all(np.abs(fluxes.mean(axis=0) - render(MIXED, 85).ravel()) < 4 * error)
    assert np.all(error < 0.05 * fluxes.mean(axis=0))


def test_light_far_below_one_count_a_packet_is_not_rounded_away():
    point = SersicBulge(effective_radius=1e-6, index=1, radius=1e-5)
    dust = DustDisc(tau=42, scale_length=5, scale_height=1, radius=10)
    assert np.exp(-21) * montecarlo.COUNTS_PER_PACKET < 0.1
    flux = render(absorbing(point, dust), 0, photons=2**20).sum()
    assert flux == pytest.approx(np.exp(-21), rel=0.03, abs=0)


def test_the_last_batches_of_the_largest_image_carry_their_share():
    photons = montecarlo.MAX_PHOTONS
    total = montecarlo.batches(photons)
    tally = montecarlo.tally(
        absorbing(STARS), 0, (1, 1), 1e3, photons, 0, range(total - 5, total - 1)
    )
    assert montecarlo.shares(tally, photons).sum() * total / 4 == pytest.approx(1, rel=1e-3)
    assert 10 * int(tally.sum()) * total // 4 < 2**63


@pytest.mark.parametrize("instructions", instruction_sets())
def test_every_build_gives_the_same_image_within_the_noise(instructions, monkeypatch):
    expected = render_reference(MIXED, 85, (40, 80), 0.58, 2**19)
    noise = relative_rms(expected.noise, expected.image, 0.58)
    name = f"rt_core._photons_{instructions}".removesuffix("_baseline")
    monkeypatch.setattr(montecarlo, "_kernel", importlib.import_module(name))
    image = render_reference(MIXED, 85, (40, 80), 0.58, 2**19).image
    assert relative_rms(image - expected.image, expected.image, 0.58) < 3 * noise


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"photons": 0}, "photons"),
        ({"photons": 10**10 + 1}, "photons"),
        ({"inclination": 181}, "inclination"),
        ({"inclination": np.nan}, "inclination"),
        ({"pixel": 0}, "pixel"),
        ({"shape": (0, 4)}, "shape"),
        ({"parts": range(2)}, "batches"),
    ],
)
def test_bad_arguments_are_refused(change, cause):
    good = {"inclination": 80, "shape": (4, 4), "pixel": 1, "photons": 100, "seed": 0}
    with pytest.raises(ValueError, match=cause):
        montecarlo.tally(MIXED, **good | change)


def test_image_error_takes_the_noise_out_in_quadrature():
    case = skirt_cases()[0]
    error = image_error(1.05 * case.image, case.image, 0.03 * case.image, case.pixel)
    assert error == pytest.approx(0.04)
