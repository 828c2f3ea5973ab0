"""What a converged posterior costs, what each device of the sampler saves, and nautilus beside it.

python -m benchmarks.posterior cost [CONFIG] [--set KEY=VALUE] [--seeds 1 2 3 4 5] [--skirt PATH]
python -m benchmarks.posterior cores [CONFIG] ...
python -m benchmarks.posterior ablate [CONFIG] ... [--without DEVICE ...]
python -m benchmarks.posterior nautilus [CONFIG] ... [--live 2000]

CONFIG is fgc79_mock unless another is named.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import numpy as np
from threadpoolctl import threadpool_limits

import dustlane
from dustlane.inference import exploration, surrogate
from dustlane.inference.target import Target

from . import skirt
from .fits import fit

MOCK = Path(__file__).parents[1] / "configs" / "fgc79_mock" / "config.yaml"
PERCENTILES = {"p16": 16, "median": 50, "p84": 84}


def _blind(self, position, random, residuals=True, observe=Target.observe):
    return observe(self, position, random, residuals=False)


DEVICES = {
    "nothing": [],
    "residuals": [(Target, "observe", _blind)],
    "umbrellas": [(exploration, "PULL", 0), (exploration, "FLATTENING", 1)],
    "novelty": [(exploration, "NOVELTY", 0), (exploration, "NEGLECT", 0)],
    "optimism": [(surrogate, "OPTIMISM", 0)],
    "trajectories": [(exploration, "TRAJECTORIES", 0)],
}


def whole_fit(arguments, seed, workers=1):
    """The summary, CPU and wall seconds, and peak MB of `dustlane fit`, from a cold start."""
    with tempfile.TemporaryDirectory() as folder:
        run, start = Path(folder, "run"), time.perf_counter()
        settings = [f"--set={setting}" for setting in (*arguments.set, f"sampler.seed={seed}")]
        options = [arguments.config, "-o", run, "--workers", str(workers), *settings]
        command = [sys.executable, "-m", "dustlane", "fit", *options]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        if not (run / "summary.json").exists():
            raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
        summary = json.loads((run / "summary.json").read_text())
    return summary, usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss / 1024


def percentiles(names, samples):
    return {
        name: {key: np.percentile(column, share) for key, share in PERCENTILES.items()}
        for name, column in zip(names, samples.T, strict=False)
    }


def largest_departure(parameters, reference):
    """Of the 16th, 50th and 84th percentiles from the reference's, in its sigmas."""
    sigmas, name, key = max(
        (abs(parameters[name][key] - known[key]) / ((known["p84"] - known["p16"]) / 2), name, key)
        for name, known in reference.items()
        for key in PERCENTILES
    )
    return f"largest departure {sigmas:.2f} sigma ({name} {key})"


def cost(arguments):
    unit = skirt.cpu_seconds(arguments.skirt) if arguments.skirt else None
    if unit:
        print(f"One SKIRT image: {unit:.1f} CPU s")
    print(dustlane.check(arguments.config, arguments.set).notes.splitlines()[-1], flush=True)
    for seed in arguments.seeds:
        summary, seconds, _, megabytes = whole_fit(arguments, seed)
        ess = min(parameter["ess"] for parameter in summary["parameters"].values())
        words = [f"ESS {ess:.0f}" + ("" if summary["converged"] else " (not converged)")]
        words += [f"{summary['likelihood_calls']} calls", f"{megabytes:.0f} MB"]
        words.append(f"{seconds:.0f} CPU s" + (f" = {seconds / unit:.1f} images" if unit else ""))
        if arguments.config == MOCK and not arguments.set:
            reference = json.loads(MOCK.with_name("posterior.json").read_text())
            words.append(largest_departure(summary["parameters"], reference))
        print(f"seed {seed}:", ", ".join(words), flush=True)


def cores(arguments):
    gains = []
    for seed in arguments.seeds:
        one, two = (whole_fit(arguments, seed, workers)[2] for workers in (1, 2))
        gains.append(one / two)
        print(f"seed {seed}: {one:.1f} s on one core, {two:.1f} s on two", flush=True)
    print(f"Median gain: {np.median(gains):.2f}")


def timed_fit(arguments, seed):
    problem = dustlane.load(arguments.config, [*arguments.set, f"sampler.seed={seed}"])
    start = time.process_time()
    return problem, fit(problem), time.process_time() - start


def ablate(arguments):
    for device in arguments.without:
        for seed in arguments.seeds:
            with ExitStack() as stack:
                for patch in DEVICES[device]:
                    stack.enter_context(mock.patch.object(*patch))
                _, found, seconds = timed_fit(arguments, seed)
            print(
                f"without {device}, seed {seed}: {found.calls} calls, {seconds:.0f} CPU s, "
                f"tau {found.tau:.1f}, ESS {found.ess:.0f}"
                + ", not converged"
                * (not found.converged),
                flush=True,
            )


def nautilus(arguments):
    """On the same likelihood, prior and grid, to the same effective sample size."""
    from nautilus import Sampler

    problem, own, seconds = timed_fit(arguments, arguments.seeds[0])
    log_evidence = float(own.chain.recall("evidence")["log_evidence"])
    print(f"dustlane: {own.calls} calls, {seconds:.0f} CPU s, ln evidence {log_evidence:.2f}")

    def log_likelihood(points):
        return own.model.evaluate(points, np.zeros(len(points), np.uint64)).log_likelihood

    start = time.process_time()
    with threadpool_limits(1):
        other = Sampler(
            problem.prior_transform,
            log_likelihood,
            n_dim=len(problem.names),
            n_live=arguments.live,
            vectorized=True,
            seed=arguments.seeds[0],
        )
        other.run(n_eff=problem.config.sampler.ess, discard_exploration=True)
    seconds = time.process_time() - start
    print(f"nautilus: {other.n_like} calls, {seconds:.0f} CPU s, ln evidence {other.log_z:.2f}")
    theirs = percentiles(problem.names, other.posterior(equal_weight=True)[0])
    print(largest_departure(theirs, percentiles(problem.names, own.samples)))


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (cost, cores, ablate, nautilus)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("config", type=Path, nargs="?", default=MOCK)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--skirt", type=Path, help="SKIRT's binary, to give the cost in its images")
    parser.add_argument("--without", nargs="+", choices=DEVICES, default=list(DEVICES))
    parser.add_argument("--live", type=int, default=2000, help="nautilus's live points")
    arguments = parser.parse_args()
    jobs[arguments.job](arguments)
