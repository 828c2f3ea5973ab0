"""Likelihoods with known answers, as models for the sampler."""

import copy

import numpy as np
from scipy.special import ndtri

from dustlane.model import Evaluation, FluxCoordinate, Model
from dustlane.parameters import Ordering, Parameter, Prior

HALF_WIDTH = 30.0


def box(dimension):
    return tuple(
        Parameter(f"x{i}", Prior("uniform", -HALF_WIDTH, HALF_WIDTH)) for i in range(dimension)
    )


class Toy(Model):
    """Each likelihood is a normalised density well inside the box, which fixes the evidence."""

    def __init__(self, dimension=15):
        self.dimension = dimension
        self.sampled = box(dimension)
        self.log_evidence = -dimension * np.log(2 * HALF_WIDTH)

    def evaluate(self, points, seeds):
        found = Evaluation(self.log_likelihood(points), points.copy())
        if self.least_squares:
            return found._replace(residuals=self.whiten(points).astype(np.float32))
        return found


def with_residuals(model):
    model.least_squares = True
    return model


def unit_gaussian(z):
    return -(z**2 + np.log(2 * np.pi)).sum(axis=1) / 2


class Gaussian(Toy):
    """Neighbouring parameters correlate at 0.9, and the widths span a factor of 100."""

    def __init__(self, dimension=15):
        super().__init__(dimension)
        self.mean = np.linspace(-3, 5, dimension)
        self.sd = np.geomspace(0.02, 2, dimension)
        self.innovation = np.r_[1, np.full(dimension - 1, np.sqrt(1 - 0.9**2))]

    def whiten(self, x):
        z = (x - self.mean) / self.sd
        z[:, 1:] -= 0.9 * z[:, :-1]
        return z / self.innovation

    def log_likelihood(self, x):
        return unit_gaussian(self.whiten(x)) - np.log(self.sd * self.innovation).sum()

    def draw(self, count, rng):
        z = rng.standard_normal((count, self.dimension)) * self.innovation
        for i in range(1, self.dimension):
            z[:, i] += 0.9 * z[:, i - 1]
        return self.mean + self.sd * z


class Banana(Toy):
    """x1 follows x0 squared, to within a third of the bend's height at one sigma."""

    def whiten(self, x):
        z = x.copy()
        z[:, 1] = 3 * (x[:, 1] - x[:, 0] ** 2)
        return z

    def log_likelihood(self, x):
        return unit_gaussian(self.whiten(x)) + np.log(3)

    def draw(self, count, rng):
        x = rng.standard_normal((count, self.dimension))
        x[:, 1] = x[:, 1] / 3 + x[:, 0] ** 2
        return x


class Funnel(Toy):
    """The width of x1 changes e-fold with each sigma of x0, which leaves a remainder in ln L."""

    def whiten(self, x):
        z = x.copy()
        z[:, 1] = 10 * x[:, 1] * np.exp(x[:, 0].clip(-9, 9))
        return z

    def log_likelihood(self, x):
        return unit_gaussian(self.whiten(x)) + np.log(10) + x[:, 0].clip(-9, 9)


class TwoModes(Toy):
    """A quarter of the mass lies in a narrower mode, near the main one's mirror image."""

    minor_share = 0.25
    minor_sd = 0.8

    def __init__(self, dimension=15, distance=8.0):
        super().__init__(dimension)
        self.major = np.r_[distance, np.zeros(dimension - 1)]
        self.minor = np.r_[-distance, np.full(dimension - 1, 1.0)]

    def log_likelihood(self, x):
        major = unit_gaussian(x - self.major) + np.log(1 - self.minor_share)
        minor = unit_gaussian((x - self.minor) / self.minor_sd) + np.log(self.minor_share)
        return np.logaddexp(major, minor - self.dimension * np.log(self.minor_sd))

    def mirrors(self, points):
        return [points * np.r_[-1, np.ones(self.dimension - 1)]]

    def whiten(self, x):
        return np.where(x[:, :1] > 0, x - self.major, (x - self.minor) / self.minor_sd)

    def draw(self, count, rng):
        z = rng.standard_normal((count, self.dimension))
        is_minor = rng.random((count, 1)) < self.minor_share
        return np.where(is_minor, self.minor + self.minor_sd * z, self.major + z)


class Noisy(Gaussian):
    """With Gaussian noise in ln L, as from a Monte Carlo image. The posterior is unchanged."""

    noisy = True

    def __init__(self, dimension, scatter):
        super().__init__(dimension)
        self.scatter = scatter

    def evaluate(self, points, seeds):
        noise = self.scatter * ndtri((seeds + 0.5) / 2.0**63) - self.scatter**2 / 2
        return Evaluation(self.log_likelihood(points) + noise, points.copy())


class Unconstraining(Toy):
    """No likelihood at all, under every kind of prior, an ordering and a flux coordinate."""

    flux_coordinates = (FluxCoordinate("log_L", -1, 1),)
    shifted = False
    orderings = (Ordering("R_s", "R_d"),)

    def __init__(self):
        self.log_evidence = 0.0
        self.sampled = (
            Parameter("log_L", Prior("linear", 43, 44)),
            Parameter("tau", Prior("log", 0.05, 10)),
            Parameter("R_d", Prior("uniform", 15, 35)),
            Parameter("R_s", Prior("uniform", 15, 35)),
            Parameter("incl", Prior("sine_normal", 0, 90, mean=0.8, sd=0.1)),
            Parameter("sigma", Prior("normal", low=0, sd=50)),
        )

    def reparameterised(self):
        model = copy.copy(self)
        model.shifted = True
        return model

    def evaluate(self, points, seeds):
        values = points.copy()
        if self.shifted:
            values[:, 0] += 43 + np.log10(1 + points[:, 1])
        return Evaluation(np.zeros(len(points)), values)


class Gridded(Gaussian):
    """With a numerical error in ln L that each finer grid cuts tenfold."""

    def __init__(self, error, finer_grids=3):
        super().__init__(3)
        self.error, self.finer_grids = error, finer_grids

    def log_likelihood(self, x):
        return super().log_likelihood(x) + self.error * (5 + self.whiten(x)[:, 0])

    def refined(self):
        return Gridded(self.error / 10, self.finer_grids - 1) if self.finer_grids else None
