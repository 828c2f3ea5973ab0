"""Burn-in, in rounds: explore while the surrogate improves, settle, check the grid, freeze."""

import logging
import math
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from emcee.moves import StretchMove

from ..arrays import Floats
from .checkpoints import cached, pack
from .interfaces import Chain
from .learning import ROUGH, Guide, Seen, depth, final_effort, learn, surprise
from .mixture import Mixture
from .moves import MixtureMove
from .resolution import resolve
from .target import Random, Target, Walkers

CALLS_PER_DIMENSION = 150  # in a round
FEWEST_STEPS = 8
STRETCH_STEPS_PER_DIMENSION = 20
# Exploring ends when the surprise is below this times the rounds spent: the more it has cost,
# the less another round is worth.
TOLERANCE_PER_ROUND = 0.08
MOST_ROUNDS = 40
NOISE_POINTS = 32
NEW_MODE_SHARE = 0.3
STARTS = 96  # explorers of the surrogate that set out from the walkers, and from the outline
# Shares of the steps that ignore the surrogate, and so can enter or leave where it is too low.
PLAIN_SHARE = 0.1
PLAIN_SHARE_LEARNING = 0.35
OUTLINE_SHARE = 0.1  # counted within the last

log = logging.getLogger(__name__)


class Phase(IntEnum):
    EXPLORING = 0
    SETTLING = 1
    FROZEN = 2


class Plan(NamedTuple):
    """How the walkers move from step `start` on. Recording one commits a decision."""

    phase: int
    start: int
    length: int  # of the round
    walkers: Walkers  # at `start`
    guide: Guide | None  # None for the stretch move
    outline: Mixture  # the places where the optimiser and the mode searches found high ground
    round: int = 0
    last_round: int = 0  # known once exploring has ended
    refinements: int = 0
    seen_from: int = 0  # earlier evaluations were made on a coarser grid

    def choose_move(self, target: Target, a: float, random: Random) -> Any:
        if self.guide is None:
            return StretchMove(a)
        learning, lot = self.phase != Phase.FROZEN, random.random()
        if learning and lot < OUTLINE_SHARE:
            return MixtureMove(self.outline)
        density, lessons = self.guide
        if lessons is None or lot < (PLAIN_SHARE_LEARNING if learning else PLAIN_SHARE):
            return MixtureMove(density)
        return lessons.move(target, density)

    def bias(self, position: Floats) -> Floats | float:
        return self.guide.lessons.bias(position) if self.guide and self.guide.lessons else 0.0


def read_points(target: Target, chain: Chain, start: int, rows: int) -> Walkers:
    """About `rows` steps, evenly spaced from `start` to the last, joined end to end."""
    stride = max(1, (chain.steps - start) // rows)
    spans = (
        [(start, chain.steps)]
        if stride < 4
        else [(s, s + 1) for s in range(start, chain.steps, stride)]
    )
    position, values, log_likelihood = (
        np.concatenate([row for span in spans for row in chain.read(field, *span)[::stride]])
        for field in ("position", "values", "log_likelihood")
    )
    return target.walkers(position, values, log_likelihood)


class BurnIn:
    """Makes each plan from the last, and from the evaluations recorded in the chain."""

    def __init__(self, chain: Chain) -> None:
        self.chain = chain
        self._seen: dict[tuple[int, str], Seen] = {}
        self._read_to = 0

    def remember(self, name: str, target: Target, points: Walkers) -> None:
        """Keep evaluations for the surrogate. It need not learn the walls that `permits` knows."""
        points = points.take(target.permits(target.points(points.position)))
        self.chain.record(
            cached(name), points=np.column_stack([points.position, points.log_density])
        )

    def begin(
        self, target: Target, walkers: Walkers, outline: Mixture, guided: bool, random: Random
    ) -> Plan:
        length = STRETCH_STEPS_PER_DIMENSION * target.dimension
        plan = Plan(Phase.SETTLING, self.chain.steps, length, walkers, None, outline)
        if not guided:
            return plan
        # An early look at the grid spares learning twice. The check that counts comes later.
        best_first = walkers.take(np.argsort(-walkers.log_density, kind="stable"))
        plan = plan._replace(walkers=best_first, guide=Guide(outline))
        return self._afresh(self._resolved(plan, target, random), target)

    def review(self, old: Plan, target: Target, walkers: Walkers, random: Random) -> Plan:
        """The plan that follows a finished round."""
        if old.guide:  # the stretch move could never part the copies that this makes
            walkers = walkers.above(walkers.log_density.max() - 2 * depth(target.dimension))
        plan = old._replace(start=self.chain.steps, walkers=walkers, round=old.round + 1)
        if old.phase == Phase.EXPLORING:
            assert old.guide is not None
            recent = read_points(target, self.chain, old.start, old.length)
            noise = target.noise(walkers.position[:NOISE_POINTS], random)
            missed = surprise(old.guide, Seen(recent.position, recent.log_density), noise)
            log.debug("Step %d: the surrogate fell short by %.2f", plan.start, missed)
            if missed > TOLERANCE_PER_ROUND * plan.round and plan.round < MOST_ROUNDS:
                return self._learned(plan, target, random)
            settling = plan._replace(
                phase=Phase.SETTLING, last_round=plan.round + math.ceil(plan.round / 3)
            )
            return self._learned(settling, target, random)
        if plan.round < plan.last_round:
            return self._learned(plan, target, random)
        plan = self._resolved(plan, target, random)
        if plan.refinements > old.refinements:
            return self._afresh(plan, target) if plan.guide else plan
        log.info("Burn-in ends at step %d", plan.start)
        return self._learned(plan._replace(phase=Phase.FROZEN), target, random)

    def relearn(
        self, old: Plan, target: Target, kept: Walkers, walkers: Walkers, random: Random
    ) -> Plan:
        """Back to exploring, knowing also where the kept chain has been."""
        self.remember("visited", target, kept)
        plan = self._exploring(old._replace(walkers=walkers), target)
        return self._learned(plan._replace(round=old.round // 2), target, random)

    def add_mode(
        self,
        old: Plan,
        target: Target,
        kept: Walkers,
        walkers: Walkers,
        density: Mixture,
        mode: Mixture,
    ) -> Plan:
        """Back to exploring, starting with a round of plain offers from both places."""
        self.remember("visited", target, kept)
        outline = density.joined(mode, NEW_MODE_SHARE)
        return self._exploring(
            old._replace(walkers=walkers, guide=Guide(outline), outline=outline), target
        )

    def _afresh(self, plan: Plan, target: Target) -> Plan:
        self.remember("visited", target, plan.walkers)
        return self._exploring(plan, target)

    def _exploring(self, plan: Plan, target: Target) -> Plan:
        calls = CALLS_PER_DIMENSION * max(target.dimension, 4)
        length = max(FEWEST_STEPS, math.ceil(calls / len(plan.walkers.position)))
        return plan._replace(phase=Phase.EXPLORING, start=self.chain.steps, length=length, round=0)

    def _resolved(self, plan: Plan, target: Target, random: Random) -> Plan:
        resolution, walkers = resolve(target, plan.walkers, plan.refinements, random)
        if resolution is None:
            return plan
        self.chain.record("resolution", **pack(resolution))
        if resolution.refinements == plan.refinements:
            return plan
        guide = plan.guide and Guide(plan.guide.density)
        return plan._replace(
            walkers=walkers, guide=guide, refinements=resolution.refinements, seen_from=plan.start
        )

    def _learned(self, plan: Plan, target: Target, random: Random) -> Plan:
        if plan.guide is None:
            return plan
        starts = np.concatenate([plan.walkers.position[:STARTS], plan.outline.draw(STARTS, random)])
        exploring = plan.phase == Phase.EXPLORING
        effort = final_effort(plan.round) if plan.phase == Phase.FROZEN else ROUGH
        seen = self._recall(plan.seen_from)
        return plan._replace(
            guide=learn(plan.guide, target, seen, starts, exploring, effort, random)
        )

    def _recall(self, start: int) -> Seen:
        for name in ("visited", "offers"):
            for step, record in self.chain.history(cached(name), self._read_to):
                self._seen[step, name] = Seen(record["points"][:, :-1], record["points"][:, -1])
        self._read_to = self.chain.steps
        parts = (self._seen[key] for key in sorted(self._seen) if key[0] >= start)
        return Seen(*map(np.concatenate, zip(*parts, strict=True)))
