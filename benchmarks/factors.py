"""Fit the factors of rt_core/factors.py: the least error at level 0, for a given number of nodes.

python -m benchmarks.factors [--galaxies N] [--steps N]

The reference is the engine's own finest level, which has no noise; `benchmarks.engine` holds the
result to Monte Carlo images of other galaxies. Run this after a change to the meshes, and copy
the values that it prints.
"""

import argparse

import numpy as np
from scipy.optimize import least_squares
from threadpoolctl import threadpool_limits

from rt_core.factors import FITTED, Factors

from . import references

SEED = 2027  # used by no other benchmark or test
FINEST = 4
FAINTEST = 5e-5  # of the peak
SAMPLE = 500  # pixels of each image
PRICE = 1.0  # of as many nodes as there are now, in units of an image's tolerated error
STIFFNESS = 0.5  # the same for a change of one e-fold in a factor, which holds the idle ones


class Target:
    """One galaxy's reference, and the rms errors tolerated.

    They are 1% in the vertical profile, and from 0.3% in bright pixels to 2% in the faintest.
    """

    def __init__(self, galaxy, inclination, fwhm, rng):
        self.galaxy, self.inclination, self.fwhm, self.pixel = galaxy, inclination, fwhm, fwhm / 2.5
        radius = max(part.radius for part in (*galaxy.stars, *galaxy.dust))
        height = radius * abs(np.cos(np.radians(inclination))) + 0.7 * radius
        self.shape = tuple(2 * int(half / self.pixel) + 9 for half in (height, radius))
        image = self.draw(FITTED, FINEST)[0]
        pixels, rows = image.ravel() / image.max(), image.sum(axis=1) / image.sum(axis=1).max()
        lit = np.flatnonzero(pixels > FAINTEST)
        chance = pixels[lit] ** 0.3  # or the many faint pixels would crowd out the bright ones
        self.pixels = rng.choice(lit, SAMPLE, p=chance / chance.sum())
        self.rows = np.flatnonzero(rows > FAINTEST)
        self.exact = self.measure(image)
        self.bright_rows = rows[self.rows] > 1e-4
        of_pixels = 0.003 * pixels[self.pixels] ** -0.2 * np.sqrt(SAMPLE)
        of_rows = np.full(len(self.rows), 0.01 * np.sqrt(len(self.rows)))
        self.tolerance = np.concatenate([of_pixels, of_rows])
        self.nodes = self.draw(FITTED)[1]

    def measure(self, image):
        return np.concatenate([image.take(self.pixels), image.sum(axis=1)[self.rows]])

    def draw(self, factors, level=0):
        engine = references.fitting_engine(
            self.galaxy, self.shape, self.pixel, self.fwhm, level, factors
        )
        rays = engine.trace(self.galaxy, self.inclination)
        image = references.into_pixels(rays, self.shape, self.pixel)
        return references.blurred(image, self.pixel, self.fwhm), rays.nodes

    def score(self, factors):
        """The errors over the tolerance, and the relative cost."""
        image, nodes = self.draw(factors)
        return (self.measure(image) / self.exact - 1) / self.tolerance, nodes / self.nodes


def worst_row(target, errors):
    return abs(errors * target.tolerance)[SAMPLE:][target.bright_rows].max()


def make_targets(count):
    rng = np.random.default_rng(SEED)
    wide = [(*pair, references.FWHM) for pair in references.random_galaxies(count // 2, SEED)]
    return [Target(*view, rng) for view in wide + references.real_galaxies(count // 2, SEED)]


def report(targets, factors):
    errors, costs = zip(*(target.score(factors) for target in targets), strict=True)
    median, most, worst = np.percentile(list(map(np.linalg.norm, errors)), [50, 90, 100])
    print(
        f"rms error over the tolerance: median {median:.2f}, 90% under {most:.2f}, "
        f"worst {worst:.2f}; median nodes {np.median(costs):.2f} of the present"
    )
    met = sum(worst_row(*pair) < 0.03 for pair in zip(targets, errors, strict=True))
    print(f"{met} of {len(targets)} vertical profiles are within 3% down to 1e-4 of the peak")


def fit(targets, steps):
    def factors_at(logs):
        pairs = zip(vars(FITTED).items(), np.exp(logs), strict=True)
        return Factors(**{name: value * change for (name, value), change in pairs})

    def residuals(logs):
        errors, costs = zip(*(target.score(factors_at(logs)) for target in targets), strict=True)
        # An image counts less than its squared error once that is large, so no one galaxy rules.
        errors = [each / (1 + each @ each / 4) ** 0.25 for each in errors]
        return np.concatenate([*errors, PRICE * np.sqrt(costs), STIFFNESS * logs])

    def jacobian(logs, step=0.05):
        here = residuals(logs)
        return np.transpose([residuals(logs + d) - here for d in step * np.eye(len(logs))]) / step

    start = np.zeros(len(vars(FITTED)))
    return factors_at(least_squares(residuals, start, jacobian, max_nfev=steps).x)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--galaxies", type=int, default=100)
    parser.add_argument("--steps", type=int, default=5)
    arguments = parser.parse_args()
    with threadpool_limits(1):
        targets = make_targets(arguments.galaxies)
        report(targets, FITTED)
        best = fit(targets, arguments.steps)
        report(targets, best)
    for name, value in vars(best).items():
        print(f"{name} = {value:.3g}")
