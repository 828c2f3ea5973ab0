"""The paper's Test G and Test eG under two sets of priors, and the effect of photon noise.

python -m benchmarks.paper tests FOLDER
python -m benchmarks.paper noise

Finished fits are kept in FOLDER, and not repeated.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from emcee.moves import StretchMove

import dustlane
from dustlane.configuration import load_config
from dustlane.inference.convergence import autocorrelation_times
from dustlane.inference.moves import advance
from dustlane.inference.target import Target, stream
from dustlane.parallel.pools import Pool
from tests.targets import Noisy

from .fits import fit, remembered

CONFIGS = Path(__file__).parents[1] / "configs"
SHOWN = ("log_L", "tau", "h_d", "z_d", "R_d", "h_s", "z_s", "R_s", "incl", "pa")
PHOTONS = (5_000_000, 500_000, 50_000)
REPEATS = 24
WALKERS, STEPS = 113, 6000


def flat_priors(problem):
    """Flat in the luminosity and in every scale, on the default ranges."""
    kinds = {p.name: "uniform" for p in problem.model.sampled if p.prior.kind == "log"}
    kinds["log_L"] = "linear"
    return [
        f"parameters.{p.name}={{prior: {kinds[p.name]}, min: {p.prior.low}, max: {p.prior.high}}}"
        for p in problem.model.sampled
        if p.name in kinds
    ]


def one_test(folder, name, flat):
    config = load_config(CONFIGS / f"{name}.yaml")
    path = dustlane.mock(config.model_dump(), folder / name, noise=False, overwrite=True)
    problem = dustlane.load(path)
    result = fit(dustlane.load(path, flat_priors(problem)) if flat else problem)
    percentiles = np.percentile(result.samples, [2.5, 16, 50, 84, 97.5], axis=0).T.tolist()
    return {
        "counts": float(problem.model.main.observation.data.sum()),
        "converged": result.converged,
        "calls": result.calls,
        "percentiles": dict(zip(result.names, percentiles, strict=True)),
    }


def tests(folder):
    print(f"| | {' | '.join(SHOWN)} |")
    for name in ("test_g", "test_eg"):
        for priors in ("default", "flat"):
            compute = partial(one_test, folder, name, priors == "flat")
            result = remembered(folder / f"{name}_{priors}.json", compute)
            rows = (result["percentiles"][shown] for shown in SHOWN)
            cells = (f"{m:.2f} +{high - m:.2f} -{m - low:.2f}" for _, low, m, high, _ in rows)
            note = f"{result['counts']:.0f} counts, {result['calls']} calls"
            note += "" if result["converged"] else ", NOT CONVERGED"
            print(f"| {name}, {priors} | {' | '.join(cells)} | {note}", flush=True)


def likelihood_noise(photons):
    """The scatter of ln L among Monte Carlo images of the paper's FGC 79, on its mock."""
    overrides = ["engine.name=montecarlo", f"engine.photons={photons}"]
    problem = dustlane.load(CONFIGS / "fgc79_mock" / "config.yaml", overrides)
    truth = problem.config.truth
    return np.std([problem.log_likelihood(truth, seed) for seed in range(REPEATS)], ddof=1)


def stretch_under_noise(scatter):
    """Acceptance, the longest wait of a walker, and tau, on a 15-D Gaussian with this noise."""
    model = Noisy(15, scatter)
    target, random = Target(model, Pool()), stream(0)
    walkers = target.evaluate(model.draw(WALKERS, np.random.default_rng(0)), random)
    chain, moved = np.empty((STEPS, WALKERS, 15)), np.empty((STEPS, WALKERS), bool)
    for step in range(STEPS):
        walkers, moved[step] = advance(target, walkers, StretchMove(), random)
        chain[step] = walkers.values
    wait = max(np.diff(np.flatnonzero(np.r_[True, flags, True])).max() for flags in moved.T)
    tau = np.mean([autocorrelation_times(x)[0] for x in chain.transpose(2, 0, 1)])
    return moved.mean(), wait, tau


def noise():
    for photons in PHOTONS:
        print(
            f"{photons:.0e} photons: ln L scatters by {likelihood_noise(photons):.2f}", flush=True
        )
    for scatter in (0, 0.5, 1, 2):
        acceptance, wait, tau = stretch_under_noise(scatter)
        print(f"scatter {scatter}: acceptance {acceptance:.2f}, longest wait {wait}, tau {tau:.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("tests").add_argument("folder", type=Path)
    commands.add_parser("noise")
    arguments = parser.parse_args()
    tests(arguments.folder) if arguments.command == "tests" else noise()
