"""What a converged posterior costs, and how the learned moves compare with the stretch move.

python -m benchmarks.posterior cost [--skirt PATH] [--seeds 1 2 3]
python -m benchmarks.posterior efficiency CONFIG [--set KEY=VALUE] [--steps 4000]
python -m benchmarks.posterior arm
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from emcee.moves import StretchMove
from scipy.special import softmax
from scipy.stats import sem

import dustlane
from dustlane.inference.checkpoints import cached, unpack
from dustlane.inference.convergence import autocorrelation_times
from dustlane.inference.moves import advance
from dustlane.inference.sampler import Plan
from dustlane.inference.target import NormalTarget, Target, stream
from dustlane.parallel.pools import Pool

from . import skirt
from .fits import fit

MOCK = Path(__file__).parents[1] / "configs" / "fgc79_mock"
ARM_DRAWS = 100_000


def whole_fit(seed):
    """The summary, CPU seconds and peak megabytes of `dustlane fit`, from a cold start."""
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        options = ["-o", run, "--workers", "1", "--set", f"sampler.seed={seed}"]
        command = [sys.executable, "-m", "dustlane", "fit", MOCK / "config.yaml", *options]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
        summary = json.loads((run / "summary.json").read_text())
    return summary, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def largest_departures(parameters):
    """Of the 16th, 50th and 84th percentiles from the independent posterior, in its sigmas."""
    reference = json.loads((MOCK / "posterior.json").read_text())
    departures = (
        (abs(parameters[name][key] - known[key]) / ((known["p84"] - known["p16"]) / 2), name, key)
        for name, known in reference.items()
        for key in ("p16", "median", "p84")
    )
    largest = sorted(departures, reverse=True)[:2]
    return ", ".join(f"{sigmas:.2f} sigma ({name} {key})" for sigmas, name, key in largest)


def cost(arguments):
    unit = skirt.cpu_seconds(arguments.skirt) if arguments.skirt else None
    if unit:
        print(f"One SKIRT image: {unit:.1f} CPU s")
    for seed in arguments.seeds:
        summary, seconds, megabytes = whole_fit(seed)
        ess = min(parameter["ess"] for parameter in summary["parameters"].values())
        in_images = f" = {seconds / unit:.1f} SKIRT images" if unit else ""
        print(
            f"seed {seed}: ESS {ess:.0f}, {summary['likelihood_calls']} calls, "
            f"{seconds:.0f} CPU s{in_images}, {megabytes:.0f} MB; "
            f"largest departures {largest_departures(summary['parameters'])}",
            flush=True,
        )


def stretch_efficiency(result, steps):
    """tau, and ESS per call, of the stretch move on the physical parameters.

    Both flatter it. It starts from the finished posterior, so pays for no burn-in, and a chain
    this short underestimates tau.
    """
    pool, random = Pool(), stream(0)
    target = Target(result.model, pool)
    start = random.choice(len(result.samples), 2 * target.dimension + 2, replace=False)
    walkers = target.evaluate(result.samples[start, : target.dimension], random)
    chain = np.empty((steps, *walkers.values.shape))
    for step in range(steps):
        walkers = advance(target, walkers, StretchMove(), random)[0]
        chain[step] = walkers.values
    tau = max(max(autocorrelation_times(x)) for x in chain.transpose(2, 0, 1))
    return tau, steps * len(start) / tau / pool.calls


def efficiency(arguments):
    result = fit(dustlane.load(arguments.config, arguments.set))
    overall = result.ess / result.calls
    state = "converged" if result.converged else "at max_steps"
    print(f"auto: {state}, tau {result.tau:.1f}, ESS {result.ess:.0f}, {result.calls} calls")
    print("ln evidence:", result.chain.recall("evidence"), flush=True)
    tau, plain = stretch_efficiency(result, arguments.steps)
    print(f"stretch: tau over {tau:.0f}")
    print(f"Calls per effective sample: {1 / overall:.1f}, and {1 / plain:.0f} for stretch")
    print(f"Gain: over {overall / plain:.0f} times")


def arm(_):
    """The share of fgc79_mock's posterior at small z_d, without the chain and without the engine.

    Importance sampling needs no mixing, and the Monte Carlo engine has no grid.
    """
    problem, random = dustlane.load(MOCK / "config.yaml"), stream(0)
    result, z_d = fit(problem), problem.names.index("z_d")
    target = NormalTarget(result.model, Pool())
    density = unpack(Plan, result.chain.recall(cached("moves"))).proposal.density
    draws = target.evaluate(density.draw(ARM_DRAWS, random), random)
    weights = softmax(draws.log_density - density.log_density(draws.position))
    reference = json.loads((MOCK / "posterior.json").read_text())["z_d"]
    for key in ("p2.5", "p16", "median"):
        below = draws.values[:, z_d] < reference[key]
        share = weights @ below
        print(
            f"below the reference's {key} of z_d: "
            f"{np.mean(result.samples[:, z_d] < reference[key]):.1%} of the chain, {share:.1%} "
            f"+- {np.linalg.norm(weights * (below - share)):.1%} by importance sampling"
        )
    slow = dustlane.load(MOCK / "config.yaml", ["engine.name=montecarlo"]).model
    in_arm = result.samples[:, z_d] < reference["p2.5"]
    for name, samples in (("arm", result.samples[in_arm]), ("rest", result.samples[~in_arm])):
        batch = samples[random.choice(len(samples), 40)], np.arange(40, dtype=np.uint64), False
        change = slow.evaluate(*batch).log_likelihood - result.model.evaluate(*batch).log_likelihood
        print(f"ln L, montecarlo less ordinates, {name}: {change.mean():.2f} +- {sem(change):.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    first = commands.add_parser("cost")
    first.add_argument("--skirt", type=Path, help="SKIRT's binary, to give the cost in its images")
    first.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    first.set_defaults(run=cost)
    second = commands.add_parser("efficiency")
    second.add_argument("config", type=Path)
    second.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    second.add_argument("--steps", type=int, default=4000, help="of the stretch move")
    second.set_defaults(run=efficiency)
    commands.add_parser("arm").set_defaults(run=arm)
    arguments = parser.parse_args()
    arguments.run(arguments)
