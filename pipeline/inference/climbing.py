"""Quasi-Newton ascents from many starts at once, so that a pool has whole batches to share.

A climber carries a square root of its inverse Hessian, and takes finite differences along that
root's columns: a fixed fraction of the local width, whatever the scale of the problem. Each
point on the way thus comes with a local Gaussian, and together these outline the posterior's
ridges (the idea of Pathfinder: Zhang et al. 2022, JMLR 23, 306).
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..arrays import Bools, Floats
from .target import Random, Target

DIFFERENCE_STEP = 0.1  # in local widths, at the least
CURVATURE_TO_NOISE = 20.0
NOISE_PROBES = np.array([0.007, 0.01, 0.013])  # in difference steps
CURVATURE_EVERY = 3
STEP_TRIALS = np.array([1, 0.3, 2, 0.07])
LONGEST_STEP, WIDEST = 1.0, 3.0  # in prior widths
SMALL_GAIN = 0.03
BROKEN_PROMISE = 1.0
SHRINKAGE = 0.5
PATIENCE = 3
MOST_ITERATIONS = 150
MERGING_DISTANCE = 2.0  # in local widths
WARM_UP = 4  # iterations before a root means much
TRAIL_DEPTH = 15.0


class Sites(NamedTuple):
    """Points, each with a square root of the local covariance."""

    position: Floats
    log_density: Floats
    root: Floats

    def take(self, index: object) -> "Sites":
        return Sites(*(field[index] for field in self))  # type: ignore[call-overload]

    @staticmethod
    def join(parts: Iterable["Sites"]) -> "Sites":
        return Sites(*map(np.concatenate, zip(*parts, strict=True)))

    def distances(self, position: Floats) -> Floats:
        """[site, point], in each site's own widths."""
        offsets = position.T - self.position[:, :, None]
        return np.asarray(np.linalg.norm(np.linalg.inv(self.root) @ offsets, axis=1))

    def highest(self, depth: float) -> Bools:
        return np.asarray(self.log_density >= self.log_density.max(initial=-np.inf) - depth)


class Ascent(NamedTuple):
    climbers: Sites  # those still on their way
    gradient: Floats  # before their last step
    step: Floats
    reach: Floats  # of the finite differences, in local widths
    idle: Floats  # iterations in a row without a gain
    label: Floats
    trail: Sites  # the high points that any climber has passed
    trail_label: Floats
    peaks: Sites
    iteration: int = 0

    @staticmethod
    def begin(starts: Sites) -> "Ascent":
        count, still = len(starts.position), np.zeros_like(starts.position)
        labels, none = np.arange(count, dtype=float), starts.take(slice(0))
        reach, idle = np.full(count, DIFFERENCE_STEP), np.zeros(count)
        return Ascent(starts, still, still, reach, idle, labels, none, labels[:0], none)

    @property
    def finished(self) -> bool:
        return len(self.label) == 0


def _rises(target: Target, sites: Sites, offsets: Floats, random: Random) -> Floats:
    """The change of ln density at offsets [site, trial, axis]."""
    trials = (sites.position[:, None] + offsets).reshape(-1, target.dimension)
    density = target.evaluate(trials, random).log_density.reshape(offsets.shape[:2])
    return density - sites.log_density[:, None]


def _clear_of_noise(target: Target, sites: Sites, reach: Floats, random: Random) -> Floats:
    """The reach at which the curvature stands well above the ln density's rounding errors.

    Those grow with the depth of the data and with the misfit. Were they taken for curvature, the
    widths would shrink without end.
    """
    offsets = (reach[:, None] * sites.root.mean(axis=2))[:, None] * NOISE_PROBES[:, None]
    rises = _rises(target, sites, np.concatenate([offsets, -offsets], axis=1), random)
    bends = np.nan_to_num(rises.reshape(len(rises), 2, -1).sum(axis=1), neginf=0)
    noise = np.sqrt((bends**2).mean(axis=1) / 6)
    longest = np.minimum(10 * reach, LONGEST_STEP / np.linalg.norm(sites.root, axis=1).max(axis=1))
    return np.asarray(np.sqrt(CURVATURE_TO_NOISE * noise).clip(max=longest).clip(DIFFERENCE_STEP))


def _probe(
    target: Target, sites: Sites, reach: Floats, central: bool, random: Random
) -> tuple[Floats, Floats]:
    """The gradient, and the roots with columns rescaled to the curvature if that is measured."""
    columns, step = sites.root.transpose(0, 2, 1), reach[:, None]
    offsets = step[:, None] * columns
    ahead = _rises(target, sites, offsets, random)
    behind = _rises(target, sites, -offsets, random) if central else -ahead - step**2
    # At a wall of the prior one side is missing, and the only way is away from it.
    open_ahead, open_behind = np.isfinite(ahead), np.isfinite(behind)
    ahead, behind = np.where(open_ahead, ahead, 0), np.where(open_behind, behind, 0)
    both = open_ahead & open_behind
    one_sided = (np.maximum(ahead, 0) - np.maximum(behind, 0)) / step
    slope = np.where(both, (ahead - behind) / (2 * step), one_sided)
    curvature = np.where(both, np.clip(np.abs(ahead + behind) / step**2, 0.1, 1e6), 1)
    gradient = np.asarray(np.linalg.solve(columns, slope[:, :, None])[:, :, 0])
    return gradient, sites.root / np.sqrt(curvature)[:, None]


def _bfgs(root: Floats, step: Floats, gradient_drop: Floats) -> Floats:
    """The BFGS update in product form, with Powell's damping to keep it positive."""
    if not step.any():
        return root
    s, y = np.linalg.solve(root, step), root.T @ gradient_drop
    if s @ y < 0.2 * (s @ s):
        y = s + 0.8 * (s @ s) / (s @ s - s @ y) * (y - s)
    return np.asarray(root + np.outer(step, s / np.sqrt((s @ s) * (s @ y)) - y / (s @ y)))


def _bounded(roots: Floats) -> Floats:
    """Where the density curves upwards, the updates would widen a root without end."""
    left, widths, right = np.linalg.svd(roots)
    return np.asarray(left * np.minimum(widths, WIDEST)[:, None] @ right)


def climb(old: Ascent, target: Target, random: Random) -> Ascent:
    """One iteration. A climber stops at a peak, or where it meets a higher one's trail."""
    here = old.climbers
    central = old.iteration % CURVATURE_EVERY == 0
    reach = old.reach
    if central and old.iteration:  # the first roots are mere guesses
        reach = _clear_of_noise(target, here, reach, random)
    gradient, roots = _probe(target, here, reach, central, random)
    roots = _bounded(np.array(list(map(_bfgs, roots, old.step, old.gradient - gradient))))
    newton = np.einsum("nij,nkj,nk->ni", roots, roots, gradient)
    newton /= np.maximum(np.linalg.norm(newton, axis=1, keepdims=True) / LONGEST_STEP, 1)
    rises = _rises(target, here, STEP_TRIALS[:, None] * newton[:, None], random)
    gain = np.maximum(rises.max(axis=1), 0)
    step = np.where(gain > 0, STEP_TRIALS[rises.argmax(axis=1)], 0)[:, None] * newton
    # Where the promised gain fails to come, the local Gaussian is too wide to be trusted.
    promised = (np.einsum("nij,ni->nj", roots, gradient) ** 2).sum(axis=1) / 2
    misled = (gain < SMALL_GAIN) & (promised > BROKEN_PROMISE)
    roots[misled] *= SHRINKAGE
    there = Sites(here.position + step, here.log_density + gain, roots)

    trail, trail_label = old.trail, old.trail_label
    idle = np.zeros_like(old.idle)
    if old.iteration >= WARM_UP:
        trail, trail_label = Sites.join([trail, there]), np.concatenate([trail_label, old.label])
        high = trail.highest(TRAIL_DEPTH)
        trail, trail_label = trail.take(high), trail_label[high]
        idle = np.where(gain < SMALL_GAIN, old.idle + np.where(misled, 0.25, 1), 0)
    ahead = (trail_label != old.label[:, None]) & (trail.log_density > there.log_density[:, None])
    merged = (ahead & (there.distances(trail.position) < MERGING_DISTANCE)).any(axis=1)
    arrived = (idle >= PATIENCE) | (old.iteration >= MOST_ITERATIONS)
    going = ~(merged | arrived)
    return Ascent(
        climbers=there.take(going),
        gradient=gradient[going],
        step=step[going],
        reach=reach[going],
        idle=idle[going],
        label=old.label[going],
        trail=trail,
        trail_label=trail_label,
        peaks=Sites.join([old.peaks, there.take(arrived & ~merged)]),
        iteration=old.iteration + 1,
    )


def measure_widths(target: Target, sites: Sites, random: Random) -> Sites:
    """Correct the roots, which BFGS knows well only along its path, in random directions."""
    for _ in range(8):
        turn = np.linalg.qr(random.standard_normal(sites.root.shape))[0]
        turned = sites._replace(root=sites.root @ turn)
        sites = sites._replace(root=_probe(target, turned, np.ones(len(turn)), True, random)[1])
    return sites


def spread_out(sites: Sites, most: int) -> Sites:
    """The highest site, then each time the one farthest from those chosen."""
    chosen, nearest = [int(sites.log_density.argmax())], np.full(len(sites.position), np.inf)
    while len(chosen) < most:
        nearest = np.minimum(nearest, sites.take(chosen[-1:]).distances(sites.position)[0])
        if nearest.max() < MERGING_DISTANCE:
            break
        chosen.append(int(nearest.argmax()))
    return sites.take(chosen)
