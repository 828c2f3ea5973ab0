"""Residuals as a nearest-neighbour Gaussian process: who is conditioned on whom."""

import heapq
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats
from .kernel import Groups, Sample

LATENT_NEIGHBOURS = 40


def _tree(positions: Floats) -> Any:
    from scipy.spatial import KDTree  # late: a worker only evaluates

    return KDTree(positions)


def spacing(positions: Floats) -> float:
    """The side of the square that a typical point has to itself; repeated fibres share theirs."""
    distinct = np.unique(positions, axis=0)
    count = min(8, len(distinct) - 1)
    distance = _tree(distinct).query(distinct, [count + 1])[0]
    return float(np.median(distance) * np.sqrt(np.pi / (count - 1.7)))


def coarse_to_fine(positions: Floats) -> NDArray[np.intp]:
    """The maximin order: each point is the one farthest from all those before it.

    Early points then carry the long-range correlation, and late ones the short.
    """
    tree = _tree(positions)
    first = int(tree.query(positions.mean(axis=0))[1])
    gaps = np.hypot(*(positions - positions[first]).T)
    queue = [(-gap, point) for point, gap in enumerate(gaps.tolist()) if point != first]
    heapq.heapify(queue)
    order = [first]
    while queue:
        queued, point = heapq.heappop(queue)
        if -queued > gaps[point]:  # the gap has shrunk since
            heapq.heappush(queue, (-float(gaps[point]), point))
            continue
        order.append(point)
        near = tree.query_ball_point(positions[point], gaps[point])
        gaps[near] = np.minimum(gaps[near], np.hypot(*(positions[near] - positions[point]).T))
    return np.array(order)


def nearest_predecessors(positions: Floats, count: int) -> Groups:
    """For each point, up to `count` of the nearest earlier ones (else -1), then itself."""
    groups = np.full((len(positions), count + 1), -1, np.int32)
    groups[:, -1] = np.arange(len(positions))
    start = 1
    while count and start < len(positions):
        # Among the points up to a tenth further on, most neighbours are predecessors.
        stop = min(len(positions), max(start + start // 10, 2 * count))
        distance, near = _tree(positions[:stop]).query(positions[start:stop], 2 * count)
        later = near >= np.arange(start, stop)[:, None]
        best = np.lexsort((near, distance, later))[:, :count]
        groups[start:stop, :-1] = np.take_along_axis(np.where(later, -1, near), best, axis=1)
        start = stop
    return groups


class Residuals:
    """The scatter of velocities about the disc. With no `neighbours`, it is independent."""

    def __init__(self, x: Floats, y: Floats, v: Floats, dv: Floats, neighbours: int) -> None:
        self.positions, self.dv, self.neighbours = np.column_stack([x, y]), dv, neighbours
        self.order = coarse_to_fine(self.positions) if neighbours else np.arange(len(x))
        self._groups = nearest_predecessors(self.positions[self.order], neighbours)
        self.sample = Sample([column[self.order] for column in (x, y, v, dv)], self._groups)

    def whiten(self, values: Mapping[str, float], residuals: Floats) -> Floats:
        """What each residual adds to its predecessors: unit white noise, if the model holds."""
        members = np.append(residuals[self.order], 0.0)[self._groups]
        surprises = np.empty_like(residuals)
        surprises[self.order] = np.sum(self.sample.weights(values) * members, axis=1)
        return surprises

    def draw(self, values: Mapping[str, float], rng: np.random.Generator) -> Floats:
        from scipy.sparse import csr_array
        from scipy.sparse.linalg import spsolve_triangular

        count, present = len(self.order), self._groups >= 0
        where = np.nonzero(present)[0].astype(np.int32), self._groups[present]
        whitener = csr_array((self.sample.weights(values)[present], where), (count, count))
        residuals = np.empty(count)
        residuals[self.order] = spsolve_triangular(whitener, rng.standard_normal(count))
        return residuals

    def departures(self, values: Mapping[str, float], residuals: Floats) -> tuple[Floats, Floats]:
        """The mean and variance of the true departures from the disc: residuals less noise."""
        near, sample = self._with_truths
        weights = sample.weights({**values, "sigma_los": max(values["sigma_los"], 1e-6)})
        pull = np.sum(weights[:, :-1] * residuals[near], axis=1)
        return -pull / weights[:, -1], weights[:, -1] ** -2

    @cached_property
    def _with_truths(self) -> tuple[NDArray[np.intp], Sample]:
        """Each point's truth is what a further measurement there, free of error, would give."""
        count = len(self.dv)
        near = np.arange(count)[:, None]
        if self.neighbours:
            near = _tree(self.positions).query(self.positions, min(LATENT_NEIGHBOURS, count))[1]
        x, y = np.tile(self.positions.T, 2)
        dv = np.append(self.dv, np.zeros(count))
        groups = np.column_stack([near, count + np.arange(count)])
        return near, Sample([x, y, np.zeros_like(x), dv], groups)
