"""Does the structure field leave smooth galaxies unharmed, and does a quick fit find the top?

python -m benchmarks.smooth {widths,resampled,bright} [-o runs/smooth]
"""

import argparse
from pathlib import Path

import numpy as np
from astropy.io import fits
from scipy import ndimage

import dustlane
from dustlane.inference.least_squares import returned
from dustlane.inference.quick import quick_fit
from dustlane.parallel.pools import Pool

from .lumpy import standing

DEEP = Path(__file__).parents[1] / "configs" / "fgc79_deep" / "config.yaml"
RESAMPLED_MOCKS, BRIGHT_MOCKS = 8, 20


def widths(folder):
    """fgc79_deep's 68% intervals, with the field over those without."""
    found = []
    for residuals in ("correlated", "independent"):
        overrides = [f"data.residuals={residuals}"]
        run = dustlane.fit(DEEP, folder / residuals, overrides=overrides, workers=1)
        found.append({n: row["p84"] - row["p16"] for n, row in run.summary["parameters"].items()})
    ratios = {name: round(found[0][name] / found[1][name], 2) for name in found[0]}
    print(ratios, f"\nmedian {np.median(list(ratios.values())):.2f}")


def spiral(rng):
    u = rng.uniform
    rim = u(13, 16)
    shape = {"h_d": u(4.5, 8), "z_d": u(0.18, 0.35), "R_d": rim + u(1, 2.5), "h_s": u(3.2, 4.8)}
    return shape | {
        "tau": u(0.5, 1.6),
        "z_s": u(0.4, 0.65),
        "R_s": rim,
        "incl": u(85, 90),
        "pa": u(80, 100),
    }


def resampled(folder):
    """Coverage on optical mocks whose pixels were halved by linear interpolation."""
    rows, target = [], {"distance": 70}
    for seed in range(RESAMPLED_MOCKS):
        truth = spiral(np.random.default_rng(seed)) | {"log_L": 43.9, "bg": 0}
        data = {"psf": 2.0, "band": "r", "zero_point": 22.5, "sigma": 0.3, "pixel_scale": 0.8}
        plan = {"data": data | {"shape": (54, 146)}, "target": target}
        config = dustlane.mock(plan, folder / f"mock_{seed}", truth, seed=seed, overwrite=True)
        # The PSF of the new pixels is the old one, interpolated in the same way.
        old = dustlane.load(config).uncalibrated.main.observation.psf
        image, psf = (
            ndimage.zoom(each, 2 - 1 / np.array(each.shape), order=1) / 4
            for each in (fits.getdata(config.parent / "image.fits"), old)
        )
        data |= {"image": image, "psf": psf, "sigma": 0.3 / 4 * 0.75, "pixel_scale": 0.4}
        data |= {"size": "whole", "neighbours": "keep"}
        run = dustlane.fit(
            {"data": data, "target": target}, folder / f"resampled_{seed}", workers=1
        )
        rows += [standing(run.summary["parameters"][n], truth[n])[:3] for n in truth if n != "bg"]
        inner, outer, miss = np.array(rows, float).T
        print(
            f"{len(rows)} truths: {inner.mean():.0%}, {outer.mean():.0%}, rms {miss.std():.2f}",
            flush=True,
        )


def bright(folder):
    """ln L of the quick fit over the truth's, on ultraviolet mocks of millions of counts."""
    gains = []
    for seed in range(100, 100 + BRIGHT_MOCKS):
        rng = np.random.default_rng(seed)
        truth = spiral(rng) | {"log_L": 44.0, "z_s": rng.uniform(0.1, 0.6), "bg": 3e-4}
        truth |= {"tau": 2.6 * truth["tau"], "incl": rng.uniform(80, 100)}
        data = {"shape": (64, 112), "pixel_scale": 1.5, "band": "galex_fuv", "response": 1e6}
        plan = {"data": data, "target": {"distance": 70}}
        problem = dustlane.load(
            dustlane.mock(plan, folder / f"bright_{seed}", truth, seed=seed, overwrite=True)
        )
        best = returned(quick_fit(problem.model, Pool(), 0))["log_likelihood"]
        gains.append(best - problem.log_likelihood(problem.config.truth))
        print(f"{problem.data['data'].sum():.2g} counts: {gains[-1]:+.1f}", flush=True)
    print(f"{np.sum(np.array(gains) >= 0)} of {len(gains)} end at or above the truth")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("which", choices=["widths", "resampled", "bright"])
    parser.add_argument("-o", "--output", type=Path, default=Path("runs/smooth"))
    arguments = parser.parse_args()
    globals()[arguments.which](arguments.output)
