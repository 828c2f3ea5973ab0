"""A cheap imitation of the ln posterior, fitted to the evaluations that burn-in has paid for.

It is the exact Gaussian prior, plus ceiling - |f(x)|^2 / 2, where a network gives f. As in any
least-squares fit, a narrow curved valley is then just a smooth f passing through zero.

Where the model gives residuals, f learns their principal components, so that one image teaches
dozens of numbers; one more output takes what is left of the ln posterior. Without residuals, f is
free to be anything that gives the right sum. Errors of the surrogate cost time, and bias nothing.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Bools, Floats, Singles
from .network import Network, Pass, normal_matrix
from .target import NormalTarget, Random, Walkers

BATCH = 128
SPARE_COMPONENTS = 24  # of the residuals, beyond 1.5 for each parameter
HEADROOM = 8.0  # of the ceiling over the highest remainder, so that its root is smooth
# Errors in ln density beyond these pull no harder (Huber's loss). Too low a value traps walkers,
# whereas too high a one only wastes a proposal.
PULL_LIMITS = (-1.0, 0.5)
SUM_WEIGHT = 0.1  # of the error in ln density, beside those in the components
OPTIMISM = 0.2  # the density is raised by this share for each unit of leverage
MOST_LEVERAGE = 50.0  # beyond which the network is only guessing
CAUTION = 0.05  # the fall in ln density for each unit beyond, which keeps chains from false peaks
# tanh(a x + b x^3) is 2 Phi(x) - 1 to within 4e-4 (Page 1977, Applied Statistics 26, 75).
PAGE_LINEAR, PAGE_CUBIC = 0.7979, 0.03568


def depth(dimension: int) -> float:
    """A fall in ln density that takes in all but about a thousandth of a Gaussian."""
    return dimension / 2 + 2 * math.sqrt(dimension) + 5


def _relevance(log_density: Floats, dimension: int) -> Singles:
    """Weights under which points far below the top need only be right in proportion."""
    fall = (log_density.max() - log_density) / depth(dimension)
    return np.asarray(1 / (1 + fall**2), np.float32)


class Seen(NamedTuple):
    """Evaluated points, with the principal components of their residuals."""

    position: Floats
    log_density: Floats
    components: Singles  # [point, component]: `basis` times (residuals - `origin`)
    basis: Singles  # [component, residual], orthonormal; empty for a model without residuals
    origin: Singles

    @staticmethod
    def first(best: Walkers, residuals: Singles) -> "Seen":
        basis, components = np.empty((0, residuals.size), np.float32), np.empty((1, 0), np.float32)
        return Seen(best.position, best.log_density, components, basis, residuals.ravel())

    def extended(self, points: Walkers, residuals: Singles) -> "Seen":
        """The basis turns to suit all points, by one step of subspace iteration."""
        position = np.concatenate([self.position, points.position])
        log_density = np.concatenate([self.log_density, points.log_density])
        if not self.origin.size:
            return Seen(position, log_density, np.empty((len(position), 0), np.float32), *self[3:])
        d = position.shape[1]
        weights = _relevance(log_density, d)[:, None]
        possible = np.isfinite(points.log_likelihood)[:, None]
        new = np.where(possible, np.nan_to_num(residuals - self.origin, posinf=0, neginf=0), 0)
        former = np.linalg.qr(weights[: -len(new)] * self.components, mode="r") @ self.basis
        rows = np.concatenate([former, weights[-len(new) :] * new])
        count = min(3 * d // 2 + SPARE_COMPONENTS, len(self.origin))
        span = np.linalg.qr(rows @ rows[: 2 * count].T.astype(float))[0].T.astype(np.float32) @ rows
        basis = np.linalg.svd(span, full_matrices=False)[2][:count]
        components = np.concatenate([self.components @ (self.basis @ basis.T), new @ basis.T])
        return Seen(position, log_density, components, basis, self.origin)


class Surrogate(NamedTuple):
    bounded: Bools  # the network reads these coordinates as quantiles, in which it is smoother
    precision: Floats  # of each coordinate's Gaussian prior: 1, or 0 for a flux coordinate
    centre: Floats
    scale: Floats
    ceiling: float
    network: Network
    doubt: Singles  # whitens the last layer's inputs at the training points
    caution: float = CAUTION

    @staticmethod
    def blank(target: NormalTarget, width: int, random: Random) -> "Surrogate":
        d = target.dimension
        network = Network.blank(d, width, d + 8, random)
        unscaled = np.zeros(d), np.zeros(d)
        return Surrogate(
            target.is_bounded, 1.0 - target.is_flux, *unscaled, 0.0, network, network.last
        )

    def _warped(self, x: Floats) -> Floats:
        return np.where(self.bounded, np.tanh(x * (PAGE_LINEAR + PAGE_CUBIC * x * x)), x)

    def _inputs(self, warped: Floats) -> Singles:
        return ((warped - self.centre) / self.scale).astype(np.float32)

    def _run(self, x: Floats) -> Pass:
        return self.network.run(self._inputs(self._warped(x)))

    def _log_prior(self, x: Floats) -> Floats:
        return np.asarray(-(x * x) @ self.precision / 2)

    def log_density(self, x: Floats) -> Floats:
        """Raised where the network is in doubt: there it errs low, and would trap a walker."""
        run = self._run(x)
        leverage = _half_square(run.last @ self.doubt)
        margin = np.log1p(OPTIMISM * np.minimum(leverage, MOST_LEVERAGE))
        margin -= self.caution * np.maximum(leverage - MOST_LEVERAGE, 0)
        return np.asarray(self.ceiling + self._log_prior(x) - _half_square(run.outputs) + margin)

    def gradient(self, x: Floats) -> Floats:
        warped = self._warped(x)
        run = self.network.run(self._inputs(warped))
        slope = (1 - warped * warped) * (PAGE_LINEAR + 3 * PAGE_CUBIC * x * x)
        by_warped = self.network.by_inputs(run, run.outputs) / self.scale
        return np.asarray(-by_warped * np.where(self.bounded, slope, 1) - self.precision * x)

    def leverage(self, x: Floats) -> Singles:
        """How unlike the training points these are to the network. Well-known ones have about 1."""
        return _half_square(self._run(x).last @ self.doubt)

    def curvature(self, x: Floats, steps: Floats) -> Floats:
        """Gauss-Newton's, [point, axis, axis], from differences over these steps along the axes."""
        shifted = x[:, None] + np.vstack([0 * steps, np.diag(steps)])
        outputs = self._run(np.concatenate(shifted)).outputs.reshape(len(x), len(steps) + 1, -1)
        jacobian = (outputs[:, 1:] - outputs[:, :1]) / steps[:, None]
        return np.asarray(jacobian @ jacobian.mT + np.diag(self.precision))

    def _standardised(self, x: Floats, weights: Singles) -> "Surrogate":
        """The same function, with inputs of zero mean and unit variance at these points."""
        warped = self._warped(x)
        centre = np.average(warped, axis=0, weights=weights)
        scale = np.sqrt(np.average((warped - centre) ** 2, axis=0, weights=weights)) + 1e-14
        first, second, last = (weights.copy() for weights in self.network)
        if self.scale.any():
            for layer in first, last[: len(first)]:
                layer[-1] += (centre - self.centre) / self.scale @ layer[:-1]
                layer[:-1] *= (scale / self.scale)[:, None]
        return self._replace(centre=centre, scale=scale, network=Network(first, second, last))

    def trained(self, seen: Seen, batches: int, random: Random) -> "Surrogate":
        d, top = len(self.centre), seen.log_density.max()
        finite, log_prior = np.isfinite(seen.log_density), self._log_prior(seen.position)
        weights = _relevance(seen.log_density, d)
        self = self._standardised(seen.position, weights)
        inputs, network = self._inputs(self._warped(seen.position)), self.network
        components = seen.components + seen.basis @ seen.origin
        remainder = seen.log_density - log_prior + _half_square(components)
        ceiling = float(remainder[seen.log_density >= top - 2 * depth(d)].max() + HEADROOM)
        if supervised := bool(seen.origin.size):
            root = np.sqrt(2 * np.maximum(ceiling - np.where(finite, remainder, ceiling), 0))
            components = np.column_stack([components, root]).astype(np.float32)
            network = network.solved(inputs, components, weights)
        fall = (ceiling - seen.log_density + log_prior).astype(np.float32)
        floor = (ceiling - top + depth(d) + log_prior).astype(np.float32)

        def gradient(network: Network, batch: Any) -> Network:
            run = network.run(inputs[batch])
            guess, truth = _half_square(run.outputs), fall[batch]
            # Where both lie far below the top, their difference does not matter. So a wall, where
            # the truth is infinite, is learned as a cliff.
            matters = 1 + np.tanh((floor[batch] - np.minimum(guess, truth)) / 6)
            pull = (-np.clip(truth - guess, *PULL_LIMITS) * matters)[:, None] * run.outputs
            if not supervised:
                return network.by_weights(run, pull)
            error = run.outputs - components[batch]
            error *= (finite[batch] / np.sqrt(1 + 2 * _half_square(error)))[:, None]
            return network.by_weights(run, error + SUM_WEIGHT * pull)

        # Points are chosen more often where they matter, and where the network is still wrong.
        guess = _half_square(network.run(inputs).outputs)
        odds = np.maximum(weights, guess < floor) * (1 + np.minimum(np.abs(guess - fall), 3.0))
        chosen = random.choice(len(odds), (batches, BATCH), p=odds / odds.sum(dtype=float))
        network = network.trained(gradient, list(chosen))
        units = network.run(inputs).last
        doubt = np.linalg.inv(np.linalg.cholesky(normal_matrix(units, weights))).T.astype(
            np.float32
        )
        doubt /= np.sqrt(np.quantile(_half_square(units @ doubt), 0.25))
        return self._replace(ceiling=ceiling, network=network, doubt=doubt, caution=CAUTION)


def _half_square(rows: Singles) -> Singles:
    return np.asarray(np.einsum("ij,ij->i", rows, rows) / 2)
