"""A user's own model, in a script: python line.py RUN, alone or under mpiexec."""

import os
import sys
import time

import numpy as np
from scipy import stats

import dustlane

X, SIGMA = np.linspace(-1, 1, 30), 0.2
Y = 1 + 2 * X + np.random.default_rng(0).normal(0, SIGMA, X.size)


class Line(dustlane.Kind):
    name = "line"

    def slots(self, data):
        wide = dustlane.Prior("normal", sd=10)
        return [dustlane.Slot("slope", wide, label="m"), dustlane.Slot("offset", wide, label="c")]

    def log_likelihood(self, values, data):
        if visitors := os.environ.get("LINE_VISITORS"):  # shows which processes took part
            time.sleep(1e-4)
            open(f"{visitors}/{os.getpid()}", "w").close()  # noqa: PTH123
        z = (data["y"] - values["offset"] - values["slope"] * data["x"]) / data["sigma"]
        return -z @ z / 2 - z.size * np.log(data["sigma"] * np.sqrt(2 * np.pi))


dustlane.register(Line())
CONFIG = {
    "model": "line",
    "data": {"x": X, "y": Y, "sigma": SIGMA},
    "parameters": {"offset": stats.norm(0, 5)},
    "sampler": {"walkers": 32},
}

if __name__ == "__main__":
    dustlane.fit(CONFIG, sys.argv[1], workers=2)
