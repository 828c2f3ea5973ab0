"""emcee moves built on learned densities. With those frozen, each keeps detailed balance."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from emcee import State
from emcee.model import Model as EmceeModel
from emcee.moves import MHMove

from ..arrays import Bools, Floats
from .mixture import Mixture, log_sum_exp
from .target import Random, Target, Walkers

LogDensity = Callable[[Floats], Floats]
Bias = Callable[[Floats], Floats | float]

FRESH_SHARE = 0.5
SHORTEST_STEP = 0.2


def _offer(density: Mixture, x: Floats, terms: Floats, random: Random) -> tuple[Floats, Bools]:
    """For each point, an independent draw from the mixture or a local step within it."""
    kind, size = random.random((2, len(x)))
    fresh = kind < FRESH_SHARE
    return density.step(x, terms, fresh, SHORTEST_STEP**size, random), fresh


class Stride(NamedTuple):
    position: Floats
    log_density: Floats
    fresh: Bools  # whether the offer was an independent draw
    accepted: Bools


def walk(density: Mixture, log_target: LogDensity, x: Floats, random: Random) -> Iterator[Stride]:
    """Independent Metropolis-Hastings chains on `log_target`, with offers from the mixture."""
    terms, height = density.log_terms(x), log_target(x)
    weight = height - log_sum_exp(terms)
    while True:
        offers, fresh = _offer(density, x, terms, random)
        new_terms, new_height = density.log_terms(offers), log_target(offers)
        new_weight = new_height - log_sum_exp(new_terms)
        accepted = new_weight > weight - random.standard_exponential(len(x))
        x, terms = np.where(accepted[:, None], offers, x), np.where(accepted, new_terms, terms)
        height, weight = np.where(accepted, (new_height, new_weight), (height, weight))
        yield Stride(x, height, fresh, accepted)


class MixtureMove(MHMove):  # type: ignore[misc]
    """Offers that are reversible under a mixture: independent draws and local steps."""

    def __init__(self, density: Mixture) -> None:
        super().__init__(self._propose)
        self.density = density

    def _propose(self, coords: Floats, random: Random) -> tuple[Floats, Floats]:
        terms = self.density.log_terms(coords)
        offers, _ = _offer(self.density, coords, terms, random)
        return offers, log_sum_exp(terms) - self.density.log_density(offers)


class SurrogateMove(MHMove):  # type: ignore[misc]
    """Offers the end of a short chain on a cheap surrogate of the posterior.

    That chain is reversible under the surrogate, so the offer is accepted by the ratio of the
    posterior to the surrogate: the surrogate transition method (Liu 2001, Monte Carlo
    Strategies in Scientific Computing, section 9.4.3).
    """

    def __init__(self, density: Mixture, log_surrogate: LogDensity, strides: int) -> None:
        super().__init__(self._propose)
        self.density, self.log_surrogate, self.strides = density, log_surrogate, strides

    def _propose(self, coords: Floats, random: Random) -> tuple[Floats, Floats]:
        strides = walk(self.density, self.log_surrogate, coords, random)
        end = next(islice(strides, self.strides - 1, None))
        return end.position, self.log_surrogate(coords) - end.log_density


def no_bias(position: Floats) -> float:
    return 0.0


class Outcome(NamedTuple):
    walkers: Walkers
    accepted: Bools
    offers: Walkers


def advance(
    target: Target, walkers: Walkers, move: Any, random: Random, bias: Bias = no_bias
) -> Outcome:
    """One step of an emcee move, on the target's ln density plus `bias`."""
    offers: list[Walkers] = []

    def blobs(points: Walkers) -> Floats:
        return np.column_stack([points.log_likelihood, points.values])

    def evaluate(position: Floats) -> tuple[Floats, Floats]:
        offers.append(target.evaluate(position, random))
        return offers[-1].log_density + bias(position), blobs(offers[-1])

    state = State(
        walkers.position.copy(), walkers.log_density + bias(walkers.position), blobs(walkers)
    )
    state, accepted = move.propose(EmceeModel(None, evaluate, map, random), state)
    # The density is recomputed as after a resume, so that its last bit is the same.
    moved = target.walkers(state.coords, state.blobs[:, 1:].copy(), state.blobs[:, 0].copy())
    return Outcome(moved, accepted, Walkers.join(offers))
