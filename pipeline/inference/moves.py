"""emcee moves built on learned densities. With those frozen, each keeps detailed balance."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from emcee import State
from emcee.model import Model as EmceeModel
from emcee.moves import MHMove

from ..arrays import Bools, Floats
from .mixture import Mixture, log_sum_exp
from .target import Random, Target, Walkers

Function = Callable[[Floats], Floats]
Bias = Callable[[Floats], Floats | float]

FRESH_SHARE = 0.6  # of the mixture's offers; the rest are local steps
SHORTEST_STEP = 0.2
LEAPFROG_STEPS = (0.2, 0.9)  # a range, so that some trajectories suit a narrow funnel
HOPS = 2


def _offer(density: Mixture, x: Floats, terms: Floats, random: Random) -> Floats:
    kind, size = random.random((2, len(x)))
    return density.step(x, terms, kind < FRESH_SHARE, SHORTEST_STEP**size, random)


class MixtureMove(MHMove):  # type: ignore[misc]
    """Offers that are reversible under a mixture: independent draws and local steps."""

    def __init__(self, density: Mixture) -> None:
        super().__init__(self._propose)
        self.density = density

    def _propose(self, coords: Floats, random: Random) -> tuple[Floats, Floats]:
        terms = self.density.log_terms(coords)
        offers = _offer(self.density, coords, terms, random)
        return offers, log_sum_exp(terms) - self.density.log_density(offers)


class SurrogateMove(MHMove):  # type: ignore[misc]
    """Offers the end of a short chain on a cheap surrogate of the posterior.

    That chain hops by the mixture, glides along a Hamiltonian trajectory, and hops again. Being
    a palindrome of reversible steps, it is reversible under the surrogate, and so the offer is
    accepted by the ratio of the posterior to the surrogate (Liu's surrogate transition method).

    `slope` need only be near the gradient of `log_surrogate`. `root` is a square root of the
    inverse mass matrix.
    """

    def __init__(
        self, density: Mixture, log_surrogate: Function, slope: Function, root: Floats, leaps: int
    ) -> None:
        super().__init__(self._propose)
        self.density, self.log_surrogate, self.slope = density, log_surrogate, slope
        self.root, self.leaps = root, leaps

    def _propose(self, coords: Floats, random: Random) -> tuple[Floats, Floats]:
        before = self.log_surrogate(coords)
        offers, after = self.walk(coords, before, random)
        return offers, before - after

    def walk(self, x: Floats, height: Floats, random: Random) -> tuple[Floats, Floats]:
        """The chain on the surrogate, from points and their `log_surrogate` to new ones."""
        x, height = self._hop(x, height, random)
        if self.leaps:
            x, height = self._hop(*self._glide(x, height, random), random)
        return x, height

    def _hop(self, x: Floats, height: Floats, random: Random) -> tuple[Floats, Floats]:
        terms = self.density.log_terms(x)
        weight = height - log_sum_exp(terms)
        for _ in range(HOPS):
            offers = _offer(self.density, x, terms, random)
            new_terms, new_height = self.density.log_terms(offers), self.log_surrogate(offers)
            new_weight = new_height - log_sum_exp(new_terms)
            taken = new_weight > weight - random.standard_exponential(len(x))
            x, terms = np.where(taken[:, None], offers, x), np.where(taken, new_terms, terms)
            height, weight = np.where(taken, (new_height, new_weight), (height, weight))
        return x, height

    def _glide(self, x: Floats, height: Floats, random: Random) -> tuple[Floats, Floats]:
        shortest, longest = LEAPFROG_STEPS
        step = shortest * (longest / shortest) ** random.random((len(x), 1))
        momentum = random.standard_normal(x.shape)
        energy = (momentum**2).sum(axis=1) / 2 - height
        end = x.copy()
        with np.errstate(all="ignore"):  # too long a step diverges, and is refused
            momentum += step / 2 * (self.slope(end) @ self.root)
            for left in reversed(range(self.leaps)):
                end += step * (momentum @ self.root.T)
                momentum += (step if left else step / 2) * (self.slope(end) @ self.root)
            sane = np.abs(momentum).max(axis=1) < 1e3
            end = np.where(sane[:, None], end, x)
            new_height = self.log_surrogate(end)
            new_energy = (momentum**2).sum(axis=1) / 2 - new_height
            taken = sane & (new_energy < energy + random.standard_exponential(len(x)))
        return np.where(taken[:, None], end, x), np.where(taken, new_height, height)


class Outcome(NamedTuple):
    walkers: Walkers
    accepted: Bools
    offers: Walkers


def advance(
    target: Target, walkers: Walkers, move: Any, random: Random, bias: Bias = lambda position: 0.0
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
