"""Optimise, burn in, and sample until the chain has converged.

All state lives in the chain's records, and every random number comes from the seed and the
step. No decision depends on the clock or the pool, and only the stop on `ess` and `max_steps`.
"""

import logging
from collections.abc import Generator, Iterator

import numpy as np

from ..config.sampler import FEWEST_DEFAULT_WALKERS, SamplerConfig
from ..errors import InputError
from ..model import Model
from . import monitor, priors
from .burn_in import BurnIn, Phase, Plan, read_points
from .checkpoints import cached, made_now, pack, unpack
from .closing import Closing
from .interfaces import Chain, Diagnosed, Evaluator, Event, Finished, Progress, Step
from .mixture import Mixture
from .monitor import Check, Pace
from .moves import advance
from .optimiser import Optimiser
from .resolution import refine
from .target import NormalTarget, Purpose, Random, Target, Walkers, stream

# The kept chain starts this many tau after the moves are frozen. The paper drops about 8.
SETTLING_GUIDED, SETTLING_STRETCH = 2.0, 8.0
# Learned moves are poor if a kept chain as long as all that went before holds fewer tau than this.
POOR_LENGTH_IN_TAU = 15
SHORTEST_TRIAL = 200
LESSON_POINTS = 10_000

log = logging.getLogger(__name__)


def walker_count(model: Model, settings: SamplerConfig) -> int:
    dimension = len(model.sampled)
    if dimension == 0:
        raise InputError("parameters: every parameter is fixed; give at least one a prior")
    if settings.walkers is None:
        return max(FEWEST_DEFAULT_WALKERS, 4 * dimension)
    if settings.walkers < 2 * dimension:
        raise InputError(
            f"sampler.walkers = {settings.walkers}: {dimension} free parameters need at least "
            f"{2 * dimension} walkers"
        )
    return settings.walkers


def sample(
    model: Model,
    settings: SamplerConfig,
    chain: Chain,
    pool: Evaluator,
) -> Iterator[Event]:
    """Carry the chain on until it has converged or has `settings.max_steps` steps."""
    return _Sampler(model, settings, chain, pool).run()


class _Sampler:
    plan: Plan
    target: Target
    walkers: Walkers
    latest: Check | None

    def __init__(
        self,
        model: Model,
        settings: SamplerConfig,
        chain: Chain,
        pool: Evaluator,
    ) -> None:
        self.model, self.settings, self.chain = model, settings, chain
        self.pool = pool
        self.count = chain.read("accepted", -1).size or walker_count(model, settings)
        self.burn_in = BurnIn(chain)
        self.pace = Pace(settings.ess, settings.max_steps)
        self._setup: tuple[int, bool] | None = None

    def run(self) -> Iterator[Event]:
        if self.chain.recall(cached("plan")) is None:
            check = self.chain.recall("check")
            if (
                made_now(self.chain, "converged")
                and check
                and min(check["ess"]) >= self.settings.ess
            ):
                yield Finished(True)
                return
            self._commit(self._inherited_plan() or (yield from self._first_plan()))
        self._restore()
        while True:
            plan, steps = self.plan, self.chain.steps
            if plan.phase == Phase.FROZEN:
                if monitor.is_check_due(steps - plan.start) and (yield from self._check()):
                    yield Finished(True)
                    return
            elif plan.start + plan.length == steps < self.settings.max_steps:
                self._commit(self.burn_in.review(plan, self.target, self.walkers, self._random()))
            if steps >= self.settings.max_steps:
                yield Finished(False)
                return
            yield self._step()

    def _random(self) -> Random:
        return stream(self.settings.seed, self.chain.reseeds, self.chain.steps, Purpose.LEARNING)

    def _inherited_plan(self) -> Plan | None:
        """The stretch move learns nothing, so another version's kept chain simply goes on."""
        check = self.chain.recall("check")
        if self.settings.moves != "stretch" or check is None:
            return None
        refinements = int((self.chain.recall("resolution") or {}).get("refinements", 0))
        target = Target(refine(self.model, refinements), self.pool)
        walkers = read_points(target, self.chain, self.chain.steps - 1, 1)
        outline = Mixture.around(walkers.position)
        start = int(check["start"])
        return Plan(Phase.FROZEN, start, 0, walkers, None, outline, refinements=refinements)

    def _first_plan(self) -> Generator[Progress, None, Plan]:
        guided = self.settings.moves == "auto"
        target: Target
        target = normal = NormalTarget(self.model, self.pool)
        optimiser = Optimiser(normal, self.chain, self.settings.seed)
        walkers, outline = yield from optimiser.start(self.count, one_peak=not guided)
        if self.settings.optimiser_repeats:
            yield from optimiser.repeat(self.settings.optimiser_repeats)
        if not guided:
            target = Target(self.model, self.pool)
            walkers = target.adopt(walkers)
        return self.burn_in.begin(target, walkers, outline, guided, self._random())

    def _commit(self, plan: Plan) -> None:
        steps = self.chain.steps
        self.chain.record("burn_in", steps=plan.start if plan.phase == Phase.FROZEN else steps // 2)
        self.chain.record(cached("plan"), **pack(plan))
        self._restore()

    def _restore(self) -> None:
        """Read the state back from the chain, so that an unbroken run equals a resumed one."""
        self.plan = plan = unpack(Plan, self.chain.recall(cached("plan")) or {})
        if (setup := (plan.refinements, plan.guide is None)) != self._setup:
            self._setup, model = setup, refine(self.model, plan.refinements)
            reparameterise = self.settings.moves == "auto"
            self.target = (
                NormalTarget(model, self.pool, reparameterise)
                if plan.guide
                else Target(model, self.pool)
            )
        steps = self.chain.steps
        self.walkers = (
            plan.walkers
            if steps == plan.start
            else read_points(self.target, self.chain, steps - 1, 1)
        )
        self.latest = monitor.last_check(self.chain, plan.start)

    def _step(self) -> Progress:
        guide, frozen = self.plan.guide, self.plan.phase == Phase.FROZEN
        random = stream(self.settings.seed, self.chain.reseeds, self.chain.steps)
        move = self.plan.choose_move(self.target, self.settings.a, random)
        outcome = advance(self.target, self.walkers, move, random, self.plan.bias)
        if guide and not frozen:
            self.burn_in.remember("offers", self.target, outcome.offers)
        self.walkers, accepted, _ = outcome
        position, values, log_likelihood, _ = self.walkers
        log_prob = priors.joint_log_density(self.model.sampled, values) + log_likelihood
        self.chain.append(Step(values, log_prob, log_likelihood, position, accepted))
        return self.pace.progress(self.chain.steps, accepted.mean(), frozen, self.latest)

    def _check(self) -> Generator[Event, None, bool]:
        """Whether the fit is done. If the moves prove poor, burn-in starts again."""
        plan, chain = self.plan, self.chain
        settling = SETTLING_GUIDED if plan.guide else SETTLING_STRETCH
        self.latest = latest = monitor.check(chain, plan.start, settling)
        yield Diagnosed()
        if monitor.has_converged(chain, latest, self.settings.ess):
            return made_now(chain, "converged") is not None or (yield from self._close(latest))
        tried = chain.steps - plan.start
        poor = tried < POOR_LENGTH_IN_TAU * np.fmax.reduce(latest.tau_walker)
        if plan.guide and poor and tried >= max(plan.start, SHORTEST_TRIAL):
            log.info("The moves mix poorly (tau = %.0f): back to burn-in", latest.worst_tau)
            kept = read_points(self.target, chain, plan.start, LESSON_POINTS // self.count)
            self._commit(
                self.burn_in.relearn(plan, self.target, kept, self.walkers, self._random())
            )
        return False

    def _close(self, latest: Check) -> Generator[Progress, None, bool]:
        """Record the evidence and finish, unless there is a mode left to sample."""
        closing = Closing(self.chain, self.target, self.plan, latest, self.settings.seed)
        mode = yield from closing.search(self.walkers)
        if mode is None:
            self.chain.record("evidence", **pack(closing.evidence()))
            self.chain.record("converged", steps=self.chain.steps)
            return True
        normal = closing.normal
        walkers = closing.convert(self.walkers)
        self._commit(
            self.burn_in.add_mode(self.plan, normal, closing.kept, walkers, closing.density, mode)
        )
        return False
