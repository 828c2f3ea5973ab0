"""The prior of all sampled parameters together, with the orderings between them."""

import math
from graphlib import TopologicalSorter

import numpy as np
from scipy.special import expit

from ..arrays import Floats
from ..errors import InputError
from ..model import Model
from . import priors

# Quantiles at which an ordered parameter's weight is tabulated, crowded towards both ends
_EDGES = np.concatenate([[0], expit(np.sinh(np.linspace(-4, 4, 8191))), [1]])
_MIDDLES = (_EDGES[1:] + _EDGES[:-1]) / 2


class JointPrior:
    """The independent priors, cut by the orderings and normalised again.

    The orderings form trees. A parameter's marginal is its own prior, weighted by the room that
    each of its values leaves for those above it; these then follow, each within that room.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._priors = [parameter.prior for parameter in model.sampled]
        index = {parameter.name: i for i, parameter in enumerate(model.sampled)}
        self._floor: dict[int, tuple[int, float]] = {}
        limits = {i: [-math.inf, math.inf] for i in index.values()}
        for smaller, larger, ratio in model.orderings:
            if smaller and larger:
                if index[larger] in self._floor:
                    raise InputError(f"parameters.{larger} must exceed two others; fix one of them")
                self._floor[index[larger]] = index[smaller], ratio
            elif larger:
                limits[index[larger]][0] = max(limits[index[larger]][0], ratio)
            elif smaller:
                limits[index[smaller]][1] = min(limits[index[smaller]][1], 1 / ratio)
        needs = {i: self._floor.get(i, ())[:1] for i in limits}
        self._order = list(TopologicalSorter(needs).static_order())
        ordered = {index[name] for pair in model.orderings for name in pair[:2] if name in index}
        self._mass: dict[int, Floats] = {}  # weighted, below each of the edges
        for i in reversed(self._order):
            if i in ordered:
                edges = np.clip(_EDGES, *priors.cdf(self._priors[i], limits[i]))
                weight, x = np.diff(edges), priors.ppf(self._priors[i], _MIDDLES)
                for above, (floor, ratio) in self._floor.items():
                    if floor == i:
                        weight *= self._mass[above][-1] - self._below(above, ratio * x)
                self._mass[i] = np.concatenate([[0], np.cumsum(weight)])
        share = math.prod(mass[-1] for i, mass in self._mass.items() if i not in self._floor)
        if not share > 0:
            raise InputError("parameters: the priors leave no room for the model's constraints")
        self.log_share = math.log(share)  # of the independent priors, that the orderings keep
        self._limits = limits

    def _below(self, i: int, x: Floats) -> Floats:
        return np.interp(priors.cdf(self._priors[i], x), _EDGES, self._mass[i])

    def log_density(self, points: Floats) -> Floats:
        density = priors.joint_log_density(self._model.sampled, points) - self.log_share
        return np.where(self._model.allowed(points), density, -np.inf)

    def transform(self, cube: Floats) -> Floats:
        """Points [point, parameter] that follow the prior, from uniform ones."""
        points = np.empty_like(cube)
        for i in self._order:
            quantile, least, high = cube[:, i], self._least(i, points), self._limits[i][1]
            if (mass := self._mass.get(i)) is not None:
                start = self._below(i, least)
                wanted = np.minimum(start + quantile * (mass[-1] - start), (1 - 1e-12) * mass[-1])
                quantile = np.interp(wanted, mass, _EDGES)
            points[:, i] = np.clip(priors.ppf(self._priors[i], quantile), least, high)
        return points

    def quantiles(self, points: Floats) -> Floats:
        """The inverse of `transform`. A point outside the prior goes to its edge."""
        cube = np.column_stack(
            [priors.cdf(*each) for each in zip(self._priors, points.T, strict=True)]
        )
        for i, mass in self._mass.items():
            start = self._below(i, self._least(i, points))
            cube[:, i] = (self._below(i, points[:, i]) - start) / np.maximum(
                mass[-1] - start, 1e-300
            )
        return cube.clip(0, 1)

    def _least(self, i: int, points: Floats) -> Floats:
        floor, ratio = self._floor.get(i, (i, None))
        above = np.full(len(points), -math.inf) if ratio is None else ratio * points[:, floor]
        return np.maximum(above, self._limits[i][0])
