"""The fast engine's error by surface brightness, against Monte Carlo images.

python -m benchmarks.faint [--photons N] [--level N]
"""

import argparse
from dataclasses import replace
from itertools import pairwise

import numpy as np

from rt_core import DustDisc, Galaxy, SersicBulge, StellarDisc, render

from . import references

FWHM = 1.5  # kpc: GALEX at 70 Mpc
PIXEL, SHAPE, SUBPIXELS = 0.5, (121, 121), 3
DECADES = (1, 1e-1, 1e-2, 1e-3, 1e-4)  # of the peak


def galaxies():
    """By name, with their inclinations."""
    skirt = {case.name: (case.galaxy, case.inclination) for case in references.skirt_cases()}
    thin = DustDisc(tau=2.4, scale_length=5.5, scale_height=0.25, radius=16)
    thick = replace(thin, tau=0.6, scale_height=1.5)
    young = StellarDisc(scale_length=4.5, scale_height=0.12, radius=15)
    old = StellarDisc(
        scale_length=4, scale_height=0.5, radius=20, break_radius=12, outer_scale_length=2
    )
    bulge = SersicBulge(effective_radius=1, index=2.5, flattening=0.6, radius=20, luminosity=0.2)
    ring = [replace(disc, tau=disc.tau / 2, radius=9, hole_radius=2) for disc in (thin, thick)]
    optical = Galaxy(stars=[old, bulge], dust=ring, albedo=0.67, g=0.54)
    large = replace(bulge, effective_radius=2, index=3.5, radius=14, luminosity=1)
    halo = Galaxy(stars=[young], dust=[thin, thick], albedo=0.4, g=0.66)
    return {name: skirt[name] for name in ("fgc79_i87.39", "test_g_i89", "opaque_i90")} | {
        "UV, thin dust": (replace(halo, dust=[thin]), 90),
        "UV, thick layer": (halo, 89.5),
        "UV, thick layer, tilted": (halo, 80),
        "optical, all shapes": (optical, 88),
        "optical, bulge cut off": (replace(optical, stars=[old, large]), 86),
    }


def compare(galaxy, inclination, photons, level):
    """Blurred (image, Monte Carlo image, its noise): for `render`, and as a fit would draw it."""
    fine = np.multiply(SHAPE, SUBPIXELS).tolist(), PIXEL / SUBPIXELS
    exact = references.render_reference(galaxy, inclination, *fine, photons)
    fitted = references.render_as_fitted(galaxy, inclination, *fine, FWHM, level)
    rendered = sum(render(galaxy, inclination, SHAPE, PIXEL, level=level))
    binned = (references.binned(image, SUBPIXELS) for image in (exact.image, exact.noise))
    return {
        "render": [references.blurred(image, PIXEL, FWHM) for image in (rendered, *binned)],
        "as fitted": [
            references.binned(references.blurred(image, fine[1], FWHM), SUBPIXELS)
            for image in (fitted, exact.image, exact.noise)
        ],
    }


def by_decade(image, exact, noise):
    """[decade] the rms relative error less the noise, the largest error, and the rms noise."""
    rows = []
    for high, low in pairwise(DECADES):
        chosen = (exact > low * exact.max()) & (exact <= high * exact.max())
        error, scatter = (part[chosen] / exact[chosen] for part in (image - exact, noise))
        excess = np.sqrt(max(np.mean(error**2) - np.mean(scatter**2), 0))
        rows.append((excess, abs(error).max(), np.sqrt(np.mean(scatter**2))))
    return np.array(rows)


def main(photons, level):
    def percent(values):
        return " ".join(f"{value:6.2%}" for value in values)

    print("In each decade below the peak: pixels' rms error | profile's largest error | its noise")
    pixels, profiles = {}, {}
    for name, view in galaxies().items():
        for grid, images in compare(*view, photons, level).items():
            rms = by_decade(*images)[:, 0]
            _, largest, noise = by_decade(*(image.sum(axis=1) for image in images)).T
            pixels.setdefault(grid, []).append(rms)
            profiles.setdefault(grid, []).append(largest)
            print(f"{name:24}{grid:10}{percent(rms)} | {percent(largest)} | {percent(noise)}")
    for grid in pixels:
        for summary in (np.median, np.max):
            columns = (percent(summary(errors[grid], axis=0)) for errors in (pixels, profiles))
            print(f"{summary.__name__:24}{grid:10}{' | '.join(columns)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photons", type=float, default=2e8)
    parser.add_argument("--level", type=int, default=0)
    main(**vars(parser.parse_args()))
