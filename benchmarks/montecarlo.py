"""The Monte Carlo engine's agreement with SKIRT, and the CPU time that it needs for SKIRT's noise.

python -m benchmarks.montecarlo [--skirt PATH]
"""

import argparse
import time
from pathlib import Path

import numpy as np

from rt_core import montecarlo
from rt_core.dispatch import INSTRUCTION_SET

from . import skirt
from .references import relative_rms, render_reference, skirt_cases

PHOTONS = 5_000_000
TIMED_CASE = "fgc79_i87.39"  # the galaxy of the timing ski file


def render(case, photons, seed=0):
    """A reference image of the case, and its CPU seconds."""
    start = time.process_time()
    shape = case.image.shape
    image = render_reference(case.galaxy, case.inclination, shape, case.pixel, photons, seed)
    return image, time.process_time() - start


def compare_images(cases):
    print(f"{PHOTONS:.0e} packets, {INSTRUCTION_SET}; rms after the blur")
    print(f"{'':20}{'CPU s':>7}{'flux':>9}{'noise':>8}{'SKIRT':>8}{'both':>8}{'difference':>12}")
    for case in cases:
        ours, seconds = render(case, PHOTONS)
        noise, theirs, difference = (
            relative_rms(image, case.image, case.pixel)
            for image in (ours.noise, case.noise, ours.image - case.image)
        )
        print(
            f"{case.name:20}{seconds:7.2f}{ours.image.sum() / case.image.sum() - 1:+9.2%}"
            f"{noise:8.2%}{theirs:8.2%}{np.hypot(noise, theirs):8.2%}{difference:12.2%}"
        )


def compare_costs(case, binary):
    """Both codes' noise is their departure from one much deeper image."""
    truth = render(case, 20 * PHOTONS)[0].image

    def noise(image):
        return relative_rms(image - truth, truth, case.pixel)

    skirt_seconds, image = skirt.run(binary)
    skirt_noise = noise((image + image[:, ::-1]) / 2)
    print(
        f"\nSKIRT: {skirt_seconds:.1f} CPU s, noise {noise(image):.2%}, "
        f"or {skirt_noise:.2%} once mirror-averaged"
    )
    photons, our_noise = 2 * montecarlo.BATCH, np.inf
    while our_noise > skirt_noise:
        photons = int(1.2 * photons)
        images, seconds = zip(*(render(case, photons, seed) for seed in range(1, 9)), strict=True)
        our_noise = np.sqrt(np.mean([noise(ours.image) ** 2 for ours in images]))
    print(
        f"montecarlo, median of 8: {np.median(seconds):.3f} CPU s, noise {our_noise:.2%}, "
        f"{photons:.1e} packets: {skirt_seconds / np.median(seconds):.0f} times faster"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--skirt", type=Path, help="SKIRT's binary")
    binary = parser.parse_args().skirt
    cases = {case.name: case for case in skirt_cases()}
    compare_images(cases.values())
    if binary:
        compare_costs(cases[TIMED_CASE], binary)


if __name__ == "__main__":
    main()
