"""Refine a model's numerical grid until the posterior no longer notices it."""

import logging
from typing import NamedTuple

import numpy as np

from ..arrays import Arrays
from ..model import Model
from .target import Random, Target, Walkers

TOLERANCE = 0.3  # scatter in ln L; a constant offset leaves the posterior unchanged
COMPARED = 48  # walkers; finer grids are dear

log = logging.getLogger(__name__)


class Resolution(NamedTuple):
    scatter: float
    refinements: int
    finest: bool  # no finer grid is left, and `scatter` is that of the last refinement
    offset: float  # what the next grid would add to the ln evidence


def refine(model: Model, times: int) -> Model:
    for _ in range(times):
        model = model.refined() or model
    return model


def at_resolution(model: Model, record: Arrays | None) -> Model:
    """The model on the grid that a run chose, from its `resolution` record."""
    return refine(model, 0 if record is None else int(record["refinements"]))


def compare(target: Target, samples: Walkers, random: Random) -> tuple[Resolution, Walkers] | None:
    """How the next grid differs at samples of the posterior, and the first of them on that grid."""
    level, coarse = target.refinements, samples.take(slice(COMPARED))
    if target.model.noisy or not target.refine(level + 1):
        return None
    fine = target.evaluate(coarse.position, random)
    target.refine(level)
    both = np.isfinite(fine.log_density) & np.isfinite(coarse.log_density)
    change = fine.log_likelihood[both] - coarse.log_likelihood[both]
    scatter = float(change.std())
    log.info("A finer grid changes ln L with a scatter of %.3f", scatter)
    return Resolution(scatter, level, False, float(change.mean()) + scatter**2 / 2), fine


def resolve(target: Target, samples: Walkers, random: Random) -> Resolution | None:
    """Leave `target` on a grid that is fine enough for these samples of its posterior.

    There is no figure if the model has no finer grid to be compared with.
    """
    resolution = None
    while compared := compare(target, samples, random):
        resolution, samples = compared
        if resolution.scatter < TOLERANCE:
            break
        target.refine(target.refinements + 1)
        resolution = Resolution(resolution.scatter, target.refinements, finest=True, offset=0.0)
    return resolution
