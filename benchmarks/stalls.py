"""The stall watch on the dust model, with too few photons.

python -m benchmarks.stalls [--photons 10000]
"""

import argparse
import tempfile
from pathlib import Path

import dustlane
from dustlane.configuration import load_config

CONFIG = Path(__file__).parents[1] / "configs" / "fgc79_mock" / "config.yaml"
FREE = ("tau", "z_d", "z_s", "incl")  # so few keep this to minutes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photons", type=int, default=10_000)
    photons = parser.parse_args().photons
    truth = load_config(CONFIG).truth
    overrides = [
        *(f"parameters.{name}={value}" for name, value in truth.items() if name not in FREE),
        f"engine={{name: montecarlo, photons: {photons}}}",
        "sampler={walkers: 12, ess: 600, seed: 1, moves: stretch, max_steps: 3000}",
    ]
    with tempfile.TemporaryDirectory() as folder:
        run = dustlane.fit(CONFIG, folder, overrides=overrides, workers=1)
        print(f"{photons} photons: {run.state} at step {run.steps}, after {len(run.cuts)} cuts")
        for cut in run.cuts:
            print(f"  {cut['removed']} steps after step {cut['step']}; {cut['reason']}")


if __name__ == "__main__":
    main()
