"""Do the intervals cover the truth at their stated rates, on noisy mocks drawn from the prior?

python -m benchmarks.coverage FOLDER [--mocks 30] [--first 0]

Finished fits are kept in FOLDER, and not repeated.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats

import dustlane
from dustlane.inference import priors

from .fits import fit, remembered

CONFIG = Path(__file__).parents[1] / "configs" / "fgc79_mock" / "config.yaml"
# The priors of fgc79_mock, but for galaxies of a plausible brightness on a sky that is positive.
OVERRIDES = [
    "parameters.log_L={prior: uniform, min: 43.2, max: 44.2}",
    "parameters.bg={prior: uniform, min: 2e-4, max: 6e-4}",
    "parameters.bg_x={prior: uniform, min: -1e-6, max: 1e-6}",
    "parameters.bg_y={prior: uniform, min: -1e-6, max: 1e-6}",
    "data.residuals=correlated",
    "sampler.walkers=32",
    "sampler.ess=1000",
    "sampler.max_steps=20000",
]


def one_mock(folder, seed):
    """The share of each parameter's samples that lies below its true value."""
    template = dustlane.load(CONFIG, OVERRIDES)
    point = priors.draw(template.uncalibrated, 1, np.random.default_rng([seed, 1]))[0]
    truth = dict(zip(template.names, point.tolist(), strict=True))
    config = dustlane.mock(
        template.config.model_dump(), folder / f"mock_{seed}", truth, seed=seed, overwrite=True
    )
    result = fit(dustlane.load(config, [f"sampler.seed={seed}"]))
    ranks = (result.samples < point).mean(axis=0)
    return {
        "converged": result.converged,
        "calls": result.calls,
        "ess": result.ess,
        "ranks": dict(zip(result.names, ranks.tolist(), strict=True)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--mocks", type=int, default=30)
    parser.add_argument("--first", type=int, default=0, help="the first mock's seed")
    arguments = parser.parse_args()
    folder, results = arguments.folder, []
    for seed in range(arguments.first, arguments.first + arguments.mocks):
        result = remembered(folder / f"{seed}.json", partial(one_mock, folder, seed))
        state = "converged" if result["converged"] else "at max_steps"
        print(f"mock {seed}: {state}, {result['calls']} calls, ESS {result['ess']:.0f}", flush=True)
        results.append(result)

    ranks = np.array([list(result["ranks"].values()) for result in results])
    inside = {level: np.abs(ranks - 0.5) < level / 2 for level in (0.68, 0.95)}
    print(f"\n{'':8}{'68%':>6}{'95%':>6}  p that the ranks are uniform")
    for i, name in enumerate(results[0]["ranks"]):
        p = stats.kstest(ranks[:, i], "uniform").pvalue
        print(f"{name:8}{inside[0.68][:, i].sum():6}{inside[0.95][:, i].sum():6}  {p:.2f}")
    for level, covered in inside.items():
        # One mock's parameters are correlated, so the error comes from the scatter among mocks.
        error = stats.sem(covered.mean(axis=1))
        print(f"{level:.0%} intervals cover {covered.mean():.1%} +- {error:.1%}")


if __name__ == "__main__":
    main()
