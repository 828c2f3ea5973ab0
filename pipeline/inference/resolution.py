"""Refine a model's numerical grid until the posterior no longer notices it."""

import logging
from typing import NamedTuple

import numpy as np

from ..arrays import Arrays
from ..model import Model
from .target import Random, Target, Walkers

TOLERANCE = 0.3  # scatter in ln L; a constant offset leaves the posterior unchanged
COMPARED = 64  # walkers; finer grids are dear

log = logging.getLogger(__name__)


class Resolution(NamedTuple):
    scatter: float
    refinements: int
    finest: bool  # no finer grid is left, and `scatter` is that of the last refinement


def refine(model: Model, times: int) -> Model:
    for _ in range(times):
        model = model.refined() or model
    return model


def at_resolution(model: Model, record: Arrays | None) -> Model:
    """The model on the grid that a run chose, from its `resolution` record."""
    return refine(model, 0 if record is None else int(record["refinements"]))


def resolve(
    target: Target, walkers: Walkers, refinements: int, random: Random
) -> tuple[Resolution | None, Walkers]:
    """Leave `target` on a grid that is fine enough, and give the walkers' likelihoods on it.

    There is no figure if the model has no finer grid to be compared with.
    """
    resolution = None
    while (finer := target.model.refined()) is not None:
        coarser = target.model
        target.use(finer)
        compared = target.evaluate(walkers.position[:COMPARED], random)
        change = compared.log_likelihood - walkers.log_likelihood[:COMPARED]
        scatter = float(np.std(change[np.isfinite(compared.log_density)]))
        log.info("A finer grid changes ln L with a scatter of %.3f", scatter)
        if scatter < TOLERANCE:
            target.use(coarser)
            return Resolution(scatter, refinements, finest=False), walkers
        refinements += 1
        rest = target.evaluate(walkers.position[COMPARED:], random)
        walkers = Walkers.join([compared, rest]).above(-np.inf)
        resolution = Resolution(scatter, refinements, finest=True)
    return resolution, walkers
