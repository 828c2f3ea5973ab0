"""The fast engine's accuracy, cost, smoothness and scaling. Times are medians.

python -m benchmarks.engine [--skirt PATH] [--galaxies N] [PART ...]
"""

import argparse
import json
import os
import subprocess
import sys
import time
import timeit
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import dustlane
from dustlane.configuration import parse_config
from dustlane.data.image import open_frame
from dustlane.dust.model import DustModel
from dustlane.dust.observation import describe
from rt_core import render
from rt_core._cpu import instruction_sets

from . import references, skirt
from .references import binned

ROOT = Path(__file__).resolve().parents[1]
MOCK = ROOT / "configs" / "fgc79_mock"
POSTERIOR = json.loads((MOCK / "posterior.json").read_text())
MEDIAN = {name: row["median"] for name, row in POSTERIOR.items()}
WIDTH = {name: (row["p84"] - row["p16"]) / 2 for name, row in POSTERIOR.items()}


def cpu_seconds(work, repeats=9):
    """The median."""
    return np.median(timeit.repeat(work, timer=time.process_time, number=1, repeat=repeats))


def quiet_reference(*view):
    """A Monte Carlo image whose noise is under 0.2% once blurred, given at most 2e8 packets."""
    pilot = references.render_reference(*view, photons=2e6)
    noise = references.relative_rms(pilot.noise, pilot.image, view[-1])
    if noise < 0.002:
        return pilot
    return references.render_reference(*view, min(2e6 * (noise / 0.0018) ** 2, 2e8), seed=1)


def print_errors(title, errors):
    for name, column in zip(("render", "as fitted"), np.transpose(errors), strict=True):
        median, most, worst = np.percentile(column, [50, 95, 100])
        print(f"{title}, {name}: median {median:.2%}, 95% under {most:.2%}, worst {worst:.2%}")


def accuracy(arguments):
    for folder in (references.SKIRT_IMAGES, references.SKIRT_SHAPES):
        errors = []
        for case in references.skirt_cases(folder):
            view = case.galaxy, case.inclination, case.image.shape, case.pixel
            images = sum(render(*view)), references.render_as_fitted(*view)
            errors.append(
                [references.image_error(i, case.image, case.noise, case.pixel) for i in images]
            )
        print_errors(f"{len(errors)} SKIRT images", errors)

    # A fit blurs before it bins, so its reference has pixels a third of the size.
    errors, pixel = [], 0.58
    for galaxy, inclination in references.random_galaxies(arguments.galaxies, arguments.seed):
        fine = galaxy, inclination, (363, 363), pixel / 3
        exact = quiet_reference(*fine)
        image = sum(render(galaxy, inclination, (121, 121), pixel))
        if not image.min() >= 0:
            raise SystemExit(f"negative or NaN pixels: {galaxy} at {inclination}")
        fitted = references.render_as_fitted(*fine)
        errors.append(
            [
                references.image_error(image, binned(exact.image), binned(exact.noise), pixel),
                references.image_error(fitted, exact.image, exact.noise, pixel / 3),
            ]
        )
    print_errors(f"{len(errors)} random galaxies", errors)


def likelihood_seconds(centre):
    """One `log_likelihood`, with every parameter changed from call to call."""
    problem, rng = dustlane.load(MOCK / "config.yaml"), np.random.default_rng(0)
    points = [{n: v + 0.1 * WIDTH[n] * rng.normal() for n, v in centre.items()} for _ in range(300)]
    return cpu_seconds(lambda: [problem.log_likelihood(p) for p in points]) / len(points)


def cost(arguments):
    unit = skirt.cpu_seconds(arguments.skirt) if arguments.skirt else None
    if unit:
        print(f"One SKIRT image: {unit:.1f} CPU s")
    truth = json.loads((MOCK / "truth.json").read_text())
    for build in reversed(instruction_sets()):
        for name, centre in (("posterior median", MEDIAN), ("truth", truth)):
            seconds = in_new_process(f"likelihood_seconds({centre})", RT_CORE_ISA=build)
            share = f", 1/{unit / seconds:,.0f} of a SKIRT image" if unit else ""
            print(f"log_likelihood, {build}, near the {name}: {1e3 * seconds:.3f} ms{share}")


def transfer(_):
    """One `trace` and no camera, in galaxies like those that are fitted."""
    seconds = []
    for galaxy, inclination, fwhm in references.real_galaxies(100, seed=0):
        engine = references.fitting_engine(galaxy, (100, 100), 0.5, fwhm)
        seconds.append(cpu_seconds(partial(engine.trace, galaxy, inclination)))
    for name, times in (("ultraviolet", seconds[::2]), ("optical", seconds[1::2])):
        median, most = 1e3 * np.percentile(times, [50, 95])
        print(f"trace, {name}: median {median:.2f} ms, 95% under {most:.2f} ms")


def roughness(problem, centre):
    """Each parameter's largest departure from a cubic, over a tenth of the 68% interval."""
    steps, departures = np.linspace(-0.1, 0.1, 21), {}
    for name, width in WIDTH.items():
        values = [problem.log_likelihood(centre | {name: centre[name] + s * width}) for s in steps]
        departures[name] = abs(np.polynomial.Polynomial.fit(steps, values, 3)(steps) - values).max()
    return departures


def smoothness(_):
    problem = dustlane.load(MOCK / "config.yaml")
    centres = [MEDIAN, MEDIAN | {"incl": 90.0}, MEDIAN | {"incl": 88.0}]
    worst = max((value, name) for c in centres for name, value in roughness(problem, c).items())
    print(f"Largest departure of ln L from a cubic: {worst[0]:.1e}, along {worst[1]}")


def enlarged(zoom, engine="ordinates"):
    """Test G on 100 x 30 pixels times `zoom`, with a PSF of 3 pixels FWHM."""
    values = {"log_L": 44, "tau": 2.1, "h_d": 13.2, "z_d": 0.5, "R_d": 26, "h_s": 8.8, "z_s": 0.2}
    values |= {"R_s": 22, "incl": 85, "pa": 91, "dx": 0.3, "dy": 0.2, "bg": 0, "bg_x": 0, "bg_y": 0}
    data = {"shape": [30 * zoom, 100 * zoom], "pixel_scale": 0.75 / zoom, "psf": 2.25 / zoom}
    contents = {
        "model": "dust_disc",
        "data": data | {"response": 1000, "band": "galex_fuv", "size": "whole"},
        "target": {"distance": 160},
        "parameters": values,
        "engine": {"name": engine, "photons": 2_000_000 * zoom**2},
    }
    config = parse_config(contents, ROOT)
    with open_frame(config.images[0]) as frame:
        return DustModel(config, describe(config, [frame.cut_out()]))


def peak_memory(zoom):
    """In MB, of a first image. It needs a new process, as the kernels keep their working memory."""
    model = enlarged(zoom)
    tracemalloc.start()
    model.expected({})
    return tracemalloc.get_traced_memory()[1] / 1e6


def in_new_process(call, **variables):
    command = [sys.executable, "-c", f"from benchmarks.engine import *; print({call})"]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"} | variables
    return float(subprocess.check_output(command, env=environment, cwd=ROOT))


def scaling(_):
    for zoom in (1, 3, 10):
        model = enlarged(zoom)
        memory = in_new_process(f"peak_memory({zoom})")
        seconds = cpu_seconds(lambda model=model: model.expected({}))
        image, slow = model.expected({}), enlarged(zoom, "montecarlo")
        values = slow.expand({})
        rays = (slow.rays(0, slow.galaxy(values), values["incl"], seed) for seed in (1, 2))
        first, second = (slow.views[0].expected_image(each, values) for each in rays)
        error = references.image_error(image, (first + second) / 2, (first - second) / 2, 1, 1e-3)
        print(
            f"{image.shape[1]} x {image.shape[0]} pixels: {1e3 * seconds:.2f} ms, "
            f"{1e9 * seconds / image.size:.0f} ns a pixel, {memory:.1f} MB, error {error:.2%}"
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (cost, transfer, smoothness, scaling, accuracy)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(parts)}")
    parser.add_argument("--skirt", type=Path, help="SKIRT's binary, to time in the same run")
    parser.add_argument("--galaxies", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with threadpool_limits(1):
        for name in arguments.parts or parts:
            parts[name](arguments)
