"""Levenberg-Marquardt fits from several starts at once, with Gaussian (Laplace) errors.

The fit runs in coordinates in which the prior is a unit Gaussian, so there are no bounds, and the
prior is just one more residual for each parameter. A luminosity keeps its flux coordinate.
"""

import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar, cast

import numpy as np
from scipy.special import ndtr, ndtri

from ..arrays import Floats
from ..errors import InputError
from ..model import Model
from ..parameters import Prior
from . import priors
from .interfaces import Evaluator, Progress
from .joint_prior import JointPrior

MOST_ITERATIONS = 60
TOLERANCE = 0.05  # the gain in ln posterior below which a run ends
DIFFERENCE_STEPS = (1e-4, 0.02)  # the range; within it, one conditional standard deviation
DAMPINGS = np.array([0.03, 0.3, 3.0])  # tried together, as multiples of the last that worked
REUSES = 3  # further steps with one Jacobian, which bring a point back into a curved valley
LONGEST_STEP = 1.5  # prior standard deviations
HOPELESS = 15.0  # a run ends if it trails the best by this much and by LAG of its last gains
LAG = 8
EDGE = 1e-4  # share of a luminosity's prior, beyond which a straight line leads back

Result = TypeVar("Result")


class Optimum(NamedTuple):
    """A peak of the posterior, and the Gaussian that touches it."""

    point: Floats  # for the reparameterised model
    values: Floats  # physical
    log_likelihood: float
    position: Floats  # in the fit's coordinates
    residuals: Floats  # the data's, then each parameter's from its prior
    jacobian: Floats  # [residual, coordinate]
    gradients: Floats  # [physical value, coordinate]

    @property
    def log_density(self) -> float:
        deviates = self.residuals[-len(self.position) :]
        return float(self.log_likelihood - deviates @ deviates / 2)

    @property
    def curvature(self) -> Floats:
        """The inverse covariance of `position`."""
        return self.jacobian.T @ self.jacobian

    @property
    def log_evidence(self) -> float:
        volume = np.linalg.slogdet(self.jacobian[-len(self.position) :])[1]
        return float(self.log_density + volume - np.linalg.slogdet(self.curvature)[1] / 2)


@dataclass
class _Run:
    at: Optimum
    damping: float = 1.0
    gain: float = math.inf
    active: bool = True


class LeastSquares:
    """Fits one model, whose `least_squares` is true, on a pool."""

    def __init__(self, model: Model, pool: Evaluator) -> None:
        self.model, self._pool = model, pool
        self._prior = JointPrior(model)
        fluxes = {each.name for each in model.flux_coordinates}
        self._is_flux = np.array([p.name in fluxes for p in model.sampled])

    def fit(
        self,
        starts: Floats,
        tolerance: float = TOLERANCE,
        iterations: int = MOST_ITERATIONS,
    ) -> Generator[Progress, None, list[Optimum]]:
        """The distinct peaks reached from these points of the reparameterised model, best first.

        One that trails far behind is given as it stood when it was abandoned.
        """
        self._pool.load(self.model.reparameterised())
        positions = self.positions(starts)
        runs = [_Run(at) for at in self._evaluate(positions) if at.log_likelihood > -math.inf]
        if not runs:
            raise InputError(
                "parameters: no start within the priors can produce the data at all; narrow "
                "the ranges that allow impossible models (such as a negative sky)"
            )
        for iteration in range(1, iterations + 1):
            if not (active := [run for run in runs if run.active]):
                break
            self._differentiate(active)
            self._descend(active, tolerance)
            runs = _pruned(runs)
            yield Progress("optimiser", iteration, log_likelihood=runs[0].at.log_likelihood)
        self._differentiate([run for run in runs[:1] if run.gain > 0])
        return [run.at for run in runs]

    def linearise(self, point: Floats) -> Optimum:
        """The residuals and their Jacobian at any point of the reparameterised model."""
        self._pool.load(self.model.reparameterised())
        run = _Run(self._evaluate(self.positions(point[None]))[0])
        self._differentiate([run])
        return run.at

    def in_flux_coordinates(self, values: Floats) -> Floats:
        """The point of the reparameterised model that has these physical values."""
        self._pool.load(self.model.reparameterised())
        point = np.where(self._is_flux, 0, values)
        found = self._pool.evaluate(point[None], np.zeros(1, np.uint64)).values[0]
        return np.where(self._is_flux, values - found, values)

    def positions(self, points: Floats) -> Floats:
        quantiles = self._prior.quantiles(points).clip(1e-12, 1 - 1e-12)
        return np.where(self._is_flux, points, ndtri(quantiles))

    def points(self, positions: Floats) -> Floats:
        return np.where(self._is_flux, positions, self._prior.transform(ndtr(positions)))

    def draw(self, peak: Optimum, count: int, rng: np.random.Generator) -> Floats:
        """Physical values from the peak's Gaussian. They keep within the priors."""
        factor = np.linalg.cholesky(peak.curvature)
        offsets = np.linalg.solve(factor.T, rng.standard_normal((len(factor), count))).T
        values = self.points(peak.position + offsets)
        for i in np.flatnonzero(self._is_flux):
            prior = self.model.sampled[i].prior
            values[:, i] = (peak.values[i] + offsets @ peak.gradients[i]).clip(
                prior.low, prior.high
            )
        return values

    def _evaluate(self, positions: Floats) -> list[Optimum]:
        points = self.points(positions)
        found = self._pool.evaluate(points, np.zeros(len(points), np.uint64))
        deviates = positions.copy()
        for i in np.flatnonzero(self._is_flux):
            deviates[:, i] = _deviate(self.model.sampled[i].prior, found.values[:, i])
        residuals, none = np.hstack([found.residuals, deviates]), np.empty((0, 0))
        rows = zip(points, found.values, found.log_likelihood, positions, residuals, strict=True)
        return [Optimum(*row, none, none) for row in rows]

    def _differentiate(self, runs: Sequence[_Run]) -> None:
        """Forward differences, all in one batch."""
        if not runs:
            return
        steps = [_difference_steps(run.at) for run in runs]
        batch = [run.at.position + np.diag(step) for run, step in zip(runs, steps, strict=True)]
        shifted = iter(self._evaluate(np.concatenate(batch)))
        for run, step in zip(runs, steps, strict=True):
            others = [next(shifted) for _ in step]
            jacobian = (np.array([o.residuals for o in others]) - run.at.residuals).T / step
            jacobian[: -len(step), [o.log_likelihood == -math.inf for o in others]] = 0
            gradients = (np.array([o.values for o in others]) - run.at.values).T / step
            run.at = run.at._replace(jacobian=jacobian, gradients=gradients)

    def _descend(self, runs: Sequence[_Run], tolerance: float) -> None:
        """Each damping gives a trial, which then takes further steps of its own."""
        trials = [(run, run.damping * factor) for run in runs for factor in DAMPINGS]
        solvers = [_solver(run.at, damping) for run, damping in trials]
        latest = [run.at for run, _ in trials]
        best, going = list(latest), list(range(len(trials)))
        for reuse in range(1 + REUSES):
            moves = [_limited(solvers[i] @ latest[i].residuals) for i in going]
            ends = np.array(
                [latest[i].position - move for i, move in zip(going, moves, strict=True)]
            )
            before = [each.log_density for each in best]
            for i, end in zip(going, self._evaluate(ends), strict=True):
                latest[i] = end
                if end.log_density > best[i].log_density:
                    best[i] = end
            going = [
                i
                for i in going
                if latest[i].log_likelihood > -math.inf
                and (
                    best[i].log_density > before[i] + tolerance
                    or (reuse == 0 and best[i] is not latest[i])
                )
            ]
            if not going:
                break
        for index, run in enumerate(runs):
            own = range(index * len(DAMPINGS), (index + 1) * len(DAMPINGS))
            winner = max(own, key=lambda i: best[i].log_density)
            gain = best[winner].log_density - run.at.log_density
            if gain > 0:
                run.at = best[winner]._replace(jacobian=run.at.jacobian, gradients=run.at.gradients)
                run.active = gain > tolerance or (trials[winner][1] > 1 and run.gain > tolerance)
                run.damping, run.gain = max(trials[winner][1], 0.1), gain
            else:
                promise = run.at.residuals @ run.at.jacobian @ (solvers[own[-1]] @ run.at.residuals)
                run.active = bool(promise / 2 > tolerance)
                run.damping *= 100
                run.gain = run.gain if run.active else 0.0


def _deviate(prior: Prior, values: Floats) -> Floats:
    low, middle, high = priors.ppf(prior, [EDGE, 0.5, 1 - EDGE])
    inside = values.clip(low, high)
    return np.asarray(ndtri(priors.cdf(prior, inside)) + 100 * (values - inside) / (middle - low))


def _difference_steps(at: Optimum) -> Floats:
    """Towards the prior's middle, where a coordinate changes its parameter most."""
    size = np.full(len(at.position), 0.1 * DIFFERENCE_STEPS[1])
    if at.jacobian.size:
        size = (1 / np.linalg.norm(at.jacobian, axis=0)).clip(*DIFFERENCE_STEPS)
    return np.where(at.position > 0, -size, size)


def _solver(at: Optimum, damping: float) -> Floats:
    """The matrix from residuals to the step. Damping is in units of the prior's curvature."""
    damped = at.curvature + damping * np.eye(len(at.position))
    return np.asarray(np.linalg.inv(damped) @ at.jacobian.T)


def _limited(move: Floats) -> Floats:
    return np.asarray(move / max(np.abs(move).max() / LONGEST_STEP, 1))


def _pruned(runs: list[_Run]) -> list[_Run]:
    """Best first, without those that have joined a better one."""
    kept: list[_Run] = []
    for run in sorted(runs, key=lambda run: -run.at.log_density):
        gaps = ((o.at.jacobian @ (run.at.position - o.at.position)) for o in kept)
        if any(gap @ gap < len(run.at.position) for gap in gaps):
            continue
        if kept and kept[0].at.log_density - run.at.log_density > HOPELESS + LAG * run.gain:
            run = replace(run, active=False, gain=0.0)
        kept.append(run)
    return kept


def returned(work: Generator[Progress, None, Result]) -> Result:
    """Run it to its end, with no one to show its progress to."""
    while True:
        try:
            next(work)
        except StopIteration as end:
            return cast(Result, end.value)
