"""What `dustlane report` costs, for a usual chain and for one as long as the paper's."""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from importlib.resources import files
from pathlib import Path

import numpy as np

import dustlane
from dustlane.inference.interfaces import Step
from dustlane.store.folder import open_for_fit

MOCK = Path(str(files("dustlane.configs"))) / "fgc79_mock"
TRUTH = json.loads((MOCK / "truth.json").read_text())


def write_run(folder, problem, centre, width, *, steps, walkers, tau, converged=True):
    """A run folder whose chain is a known autoregressive process, a tenth of it burn-in.

    `centre` and `width` give each parameter's mean and standard deviation, by name.
    """
    model = problem.model
    names = [each.name for each in (*model.sampled, *model.integrated)]
    mean, sd = (np.array([given[name] for name in names]) for given in (centre, width))
    memory, rng = (tau - 1) / (tau + 1), np.random.default_rng(0)
    state = rng.standard_normal((walkers, len(names)))
    with open_for_fit(folder, problem.config, problem.data, model) as chain:
        for _ in range(steps):
            state = memory * state + np.sqrt(1 - memory**2) * rng.standard_normal(state.shape)
            score, position = -(state**2).sum(1) / 2, state[:, : len(model.sampled)]
            chain.append(Step(mean + sd * state, score, score, position, np.ones(walkers, bool)))
        chain.record("burn_in", steps=steps // 10)
        if converged:
            chain.record("converged", steps=steps)
    return folder


def cost(folder):
    """CPU seconds and peak megabytes of the whole command."""
    command = [sys.executable, "-m", "dustlane", "report", str(folder)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("dustlane report failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def write_mock_run(folder, steps, tau):
    width = {name: 0.002 * abs(value) for name, value in TRUTH.items()}
    problem = dustlane.load(MOCK / "config.yaml")
    write_run(Path(folder), problem, TRUTH, width, steps=steps, walkers=113, tau=tau)


def main():
    usual = None
    for steps, tau in ((3_500, 40), (35_000, 400), (35_000, 2)):
        with tempfile.TemporaryDirectory() as folder:
            with ProcessPoolExecutor(1) as pool:  # a child inherits its parent's peak memory
                pool.submit(write_mock_run, folder, steps, tau).result()
            seconds, megabytes = cost(folder)
        usual = usual or seconds
        print(
            f"{steps:6,} x 113 x {len(TRUTH)}, tau {tau:3}: {seconds:5.1f} CPU s "
            f"({seconds / usual:.1f} times the first), {megabytes:.0f} MB"
        )


if __name__ == "__main__":
    main()
