"""emcee moves built on a learned density, and one step of the ensemble."""

from typing import Any

import numpy as np
from emcee import State
from emcee.model import Model as EmceeModel
from emcee.moves import MHMove

from ..arrays import Bools, Floats
from .mixture import Mixture
from .target import Random, Target, Walkers


class IndependenceMove(MHMove):  # type: ignore[misc]
    """Each walker is offered a fresh draw from `density`."""

    def __init__(self, density: Mixture) -> None:
        super().__init__(self._propose)
        self.density = density

    def _propose(self, coords: Floats, random: Random) -> tuple[Floats, Floats]:
        offers = self.density.draw(len(coords), random)
        here, there = np.split(self.density.log_density(np.vstack([coords, offers])), 2)
        return offers, here - there


def advance(target: Target, walkers: Walkers, move: Any, random: Random) -> tuple[Walkers, Bools]:
    """One step of an emcee move, and which walkers it moved."""

    def blobs(points: Walkers) -> Floats:
        return np.column_stack([points.log_likelihood, points.values])

    def evaluate(position: Floats) -> tuple[Floats, Floats]:
        offers = target.evaluate(position, random)
        return offers.log_density, blobs(offers)

    state = State(walkers.position.copy(), walkers.log_density.copy(), blobs(walkers))
    state, accepted = move.propose(EmceeModel(None, evaluate, map, random), state)
    # The density is recomputed as after a resume, so that its last bit is the same.
    return target.walkers(
        state.coords, state.blobs[:, 1:].copy(), state.blobs[:, 0].copy()
    ), accepted
