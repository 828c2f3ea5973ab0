"""The stall watch on the dust model: too few photons, then healthy runs on the default engine.

python -m benchmarks.stalls [--photons 10000] [--healthy 20]
"""

import argparse
import tempfile
from pathlib import Path

import dustlane
from dustlane.config import load_config

CONFIG = Path(__file__).parents[1] / "configs" / "fgc79_mock" / "config.yaml"
FREE = ("tau", "z_d", "z_s", "incl")


def fit(run, *overrides):
    """Four free parameters keep this to minutes."""
    truth = load_config(CONFIG).truth
    fixed = [f"parameters.{name}={value}" for name, value in truth.items() if name not in FREE]
    settings = [*fixed, "sampler.walkers=12", "sampler.ess=600", *overrides]
    return dustlane.fit(CONFIG, run, overrides=settings, workers=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photons", type=int, default=10_000)
    parser.add_argument("--healthy", type=int, default=20)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        engine = f"engine={{name: montecarlo, photons: {arguments.photons}}}"
        noisy = fit(
            Path(folder) / "noisy", engine, "sampler.moves=stretch", "sampler.max_steps=3000"
        )
        print(
            f"{arguments.photons} photons: {noisy.state} at step {noisy.steps}, after these cuts:"
        )
        for cut in noisy.cuts:
            print(f"  {cut['removed']} steps after step {cut['step']}; {cut['reason']}")
        alarms = sum(
            bool(fit(Path(folder) / str(seed), f"sampler.seed={seed}").history("stall"))
            for seed in range(arguments.healthy)
        )
        print(f"{alarms} of {arguments.healthy} runs on the default engine raised an alarm")


if __name__ == "__main__":
    main()
