"""Optimise, burn in, and sample until the chain has converged.

All state lives in the chain's records, and every random number comes from the seed and the
step. No decision depends on the clock or the pool, and only the stop on `ess` and `max_steps`.
"""

import logging
from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple, cast

import numpy as np
from emcee.moves import StretchMove

from ..arrays import Floats
from ..config.sampler import FEWEST_DEFAULT_WALKERS, SamplerConfig
from ..errors import InputError
from ..model import Model
from . import evidence, learning, monitor, priors
from .checkpoints import cached, iterate, made_now, pack, read_points, unpack
from .closing import Closing
from .convergence import LENGTH_IN_TAU
from .exploration import Proposal
from .interfaces import Chain, Diagnosed, Evaluator, Event, Finished, Progress, Step
from .learning import Learning
from .mixture import fitted
from .monitor import Check, Pace
from .moves import advance
from .optimiser import Maxima, Optimiser
from .resolution import Resolution, resolve
from .surrogate import depth
from .target import NormalTarget, Random, Target, Walkers, stream

# The kept chain starts this many tau after the moves are frozen. The paper drops about 8.
SETTLING_LEARNED, SETTLING_STRETCH = 2.0, 8.0
STRETCH_STEPS_PER_DIMENSION = 20  # before the grid is checked, and the kept chain can start
# Learned moves are poor if a kept chain as long as all that went before, and as the shortest
# trial, holds fewer tau than this.
POOR_LENGTH_IN_TAU, SHORTEST_TRIAL = 10, 300
RELEARNED_POINTS = 512  # of a chain, that are evaluated again to teach the surrogate

log = logging.getLogger(__name__)


class Plan(NamedTuple):
    """How the walkers move from step `made` on. Recording one commits a decision."""

    made: int
    start: int  # of the chain that may be kept; before `made` if another version began it
    walkers: Walkers  # at `made`
    proposal: Proposal | None  # None for the stretch move
    refinements: int
    stalls: int  # cuts that these refinements already answer


def walker_count(model: Model, settings: SamplerConfig) -> int:
    """Learned moves need no ensemble, and the chain must be 50 tau long however wide it is."""
    dimension = len(model.sampled)
    if dimension == 0:
        raise InputError("parameters: every parameter is fixed; give at least one a prior")
    if settings.moves == "auto":
        return settings.walkers or FEWEST_DEFAULT_WALKERS
    if settings.walkers and settings.walkers < 2 * dimension:
        raise InputError(
            f"sampler.walkers = {settings.walkers}: with the stretch move, {dimension} free "
            f"parameters need at least {2 * dimension} walkers"
        )
    return settings.walkers or max(64, 4 * dimension)


def sample(
    model: Model, settings: SamplerConfig, chain: Chain, pool: Evaluator, stalls: int = 0
) -> Iterator[Event]:
    """Carry the chain on until it has converged or has `settings.max_steps` steps.

    `stalls` is how often it has been cut for a stall. Each such cut refines a noisy model.
    """
    return _Sampler(model, settings, chain, pool, stalls if model.noisy else 0).run()


class _Sampler:
    plan: Plan
    target: Target
    walkers: Walkers
    latest: Check | None

    def __init__(
        self, model: Model, settings: SamplerConfig, chain: Chain, pool: Evaluator, stalls: int
    ) -> None:
        self.model, self.settings, self.chain = model, settings, chain
        self.pool, self.stalls = pool, stalls
        self.count = chain.read("accepted", -1).size or walker_count(model, settings)
        self.pace = Pace(settings.ess, settings.max_steps)

    def run(self) -> Iterator[Event]:
        chain = self.chain
        if chain.recall(cached("moves")) is None:
            check = chain.recall("check")
            if made_now(chain, "converged") and check and min(check["ess"]) >= self.settings.ess:
                yield Finished(True)
                return
            self._commit((yield from self._inherited_plan()) or (yield from self._first_plan()))
        self._restore()
        if self.stalls > self.plan.stalls:
            self._commit(self._after_stall())
        while True:
            plan, steps = self.plan, chain.steps
            if plan.made < steps == plan.start:
                self._commit(self._on_final_grid())
            tried = steps - plan.made > LENGTH_IN_TAU
            if tried and monitor.is_check_due(steps - plan.start) and (yield from self._check()):
                yield Finished(True)
                return
            if steps >= self.settings.max_steps:
                yield Finished(False)
                return
            yield self._step()

    def _random(self, name: str, iteration: int = 0) -> Random:
        chain = self.chain
        return stream(self.settings.seed, chain.reseeds, chain.steps, iteration, *name.encode())

    def _aim(self, learned: bool, refinements: int) -> None:
        self.target = (NormalTarget if learned else Target)(self.model, self.pool)
        self.target.refine(refinements)

    def _plan(self, walkers: Walkers, proposal: Proposal | None = None) -> Plan:
        now = self.chain.steps
        return Plan(now, now, walkers, proposal, self.target.refinements, self.stalls)

    def _first_plan(self) -> Generator[Progress, None, Plan]:
        self.target = target = NormalTarget(self.model, self.pool)
        optimiser = Optimiser(target, self.chain, self._random)
        peaks = yield from optimiser.search()
        if self.settings.optimiser_repeats:
            yield from optimiser.repeat(self.settings.optimiser_repeats)
        if self.settings.moves == "auto":
            return (yield from self._learn(lambda r: learning.begin(target, peaks.mixture, r)))
        walkers = self._around(peaks)
        self._aim(False, 0)
        plan = self._plan(self.target.adopt(walkers))
        return plan._replace(start=plan.made + STRETCH_STEPS_PER_DIMENSION * target.dimension)

    def _around(self, peaks: Maxima) -> Walkers:
        """Walkers near the highest peak, drawn closer until each is about as high."""
        random, top = self._random("walkers"), peaks.tops.take([0] * self.count)
        walkers, placed = top, np.zeros(self.count, bool)
        for reach in 0.5 ** np.arange(1, 12):
            offsets = reach * random.standard_normal(top.position.shape) @ peaks.factors[0].T
            trial = self.target.evaluate(top.position + offsets, random)
            good = trial.log_density > top.log_density - depth(self.target.dimension)
            walkers, placed = (
                walkers.updated(~placed & np.isfinite(trial.log_density), trial),
                placed | good,
            )
            if placed.all():
                break
        return walkers

    def _inherited_plan(self) -> Generator[Progress, None, Plan | None]:
        """Another version's kept chain goes on, on its own grid. Only the moves are new."""
        chain = self.chain
        check, burn_in = chain.recall("check"), chain.recall("burn_in")
        if not (check and burn_in and check["burn_in"] == burn_in["steps"]):
            return None
        learned = self.settings.moves == "auto"
        self._aim(learned, int((chain.recall("resolution") or {}).get("refinements", 0)))
        walkers = self.target.locate(chain.read("values", -1)[0], self._random("walkers"))
        plan = self._plan(walkers.above(-np.inf))
        if learned:
            kept = self._kept_values(int(check["burn_in"]))
            found = yield from self._learn(lambda r: self._lessons(kept, None, r), regrid=False)
            plan = plan._replace(proposal=found.proposal)
        return plan._replace(start=int(check["start"]))

    def _on_final_grid(self) -> Plan:
        """The end of the stretch move's burn-in."""
        self._resolve(self.walkers)
        if self.target.refinements == self.plan.refinements:
            return self._plan(self.walkers)
        return self._plan(self.target.evaluate(self.walkers.position, self._random("grid")))

    def _after_stall(self) -> Plan:
        """What is left of the chain was chosen for not stalling, so only what follows is kept."""
        if self.target.refine(self.plan.refinements + self.stalls - self.plan.stalls):
            log.info("Going on with less noise in the likelihood")
        if self.target.refinements:
            self.chain.record(
                "resolution", **pack(Resolution(0.0, self.target.refinements, False, 0.0))
            )
        walkers = self.target.evaluate(self.walkers.position, self._random("stall"))
        return self._plan(walkers.above(-np.inf), self.plan.proposal)

    def _kept_values(self, start: int) -> Floats:
        values = self.chain.read("values", max(start, self.chain.steps - 1000))
        values = values.reshape(-1, values.shape[-1])
        return np.asarray(values[self._random("kept").randint(len(values), size=RELEARNED_POINTS)])

    def _lessons(self, values: Floats, old: Learning | None, random: Random) -> Learning:
        """Learning that begins, or begins again, with the points that have these values."""
        target = cast(NormalTarget, self.target)
        position = target.locate(values, random).position
        old = old or learning.begin(target, fitted(position, 4, random), random)
        return old.again(position)._replace(round=0, refinements=target.refinements)

    def _learn(
        self, begin: Callable[[Random], Learning], regrid: bool = True
    ) -> Generator[Progress, None, Plan]:
        target = cast(NormalTarget, self.target)

        def step(old: Learning) -> Learning | None:
            target.refine(old.refinements)
            if old.ready:
                return None
            random = self._random("round", len(old.seen.position))
            if old.learned:
                return learning.polished(old, target, self._random("polish", old.round))
            new = learning.learn(old, target, random)
            # An early look at the grid spares learning twice.
            if regrid and (new.learned or new.round == learning.FEWEST_ROUNDS):
                self._resolve(new.samples)
            if target.refinements > old.refinements:
                return learning.regridded(new, target, self._random("regrid"))
            return new

        def describe(state: Learning) -> Progress:
            return Progress("burn-in", state.round, acceptance=1 - state.rejection)

        state = yield from iterate(
            self.chain,
            "learning",
            Learning,
            lambda: begin(self._random("begin")),
            step,
            describe,
            1,
        )
        log.info("Burn-in ends after %d evaluations", len(state.seen.position))
        random, proposal = self._random("walkers"), state.proposal
        walkers = target.evaluate(proposal.samples(self.count, random), random)
        lowest = np.median(state.samples.log_density) - depth(target.dimension)
        spare = state.samples.take(np.arange(self.count) % len(state.samples.position))
        walkers = walkers.updated(walkers.log_density < lowest, spare.above(lowest))
        return self._plan(walkers, proposal)

    def _relearn(self, values: Floats) -> Generator[Progress, None, None]:
        saved = self.plan.proposal and self.chain.recall(cached("learning"))
        old = unpack(Learning, saved) if saved else None
        self._aim(True, self.plan.refinements)
        self._commit((yield from self._learn(lambda r: self._lessons(values, old, r))))

    def _resolve(self, samples: Walkers) -> None:
        if resolution := resolve(self.target, samples, self._random("resolution")):
            self.chain.record("resolution", **pack(resolution))

    def _commit(self, plan: Plan) -> None:
        if plan.start >= plan.made:
            self.chain.record("burn_in", steps=plan.made)
        self.chain.record(cached("moves"), **pack(plan))
        self._restore()

    def _restore(self) -> None:
        """Read the state back from the chain, so that an unbroken run equals a resumed one."""
        self.plan = plan = unpack(Plan, self.chain.recall(cached("moves")) or {})
        self._aim(plan.proposal is not None, plan.refinements)
        self.walkers = plan.walkers
        if self.chain.steps > plan.made:
            self.walkers = read_points(self.target, self.chain, self.chain.steps - 1, 1)
        self.latest = monitor.last_check(self.chain, plan.start)

    def _step(self) -> Progress:
        chain, proposal = self.chain, self.plan.proposal
        random = stream(self.settings.seed, chain.reseeds, chain.steps)
        move = proposal.move(random) if proposal else StretchMove(self.settings.a)
        self.walkers, accepted = advance(self.target, self.walkers, move, random)
        position, values, log_likelihood, _ = self.walkers
        log_prob = priors.joint_log_density(self.model.sampled, values) + log_likelihood
        chain.append(Step(values, log_prob, log_likelihood, position, accepted))
        frozen = chain.steps > self.plan.start
        return self.pace.progress(chain.steps, accepted.mean(), frozen, self.latest)

    def _check(self) -> Generator[Event, None, bool]:
        """Whether the fit is done. If the moves prove poor, burn-in starts again."""
        plan, chain = self.plan, self.chain
        settling = SETTLING_LEARNED if plan.proposal else SETTLING_STRETCH
        self.latest = latest = monitor.check(chain, plan.start, settling)
        yield Diagnosed()
        if monitor.has_converged(chain, latest, self.settings.ess):
            return made_now(chain, "converged") is not None or (yield from self._close(latest))
        tried = chain.steps - plan.start
        poor = tried < POOR_LENGTH_IN_TAU * np.fmax.reduce(latest.tau_walker)
        if plan.proposal and poor and tried >= max(plan.start, SHORTEST_TRIAL):
            log.info("The moves mix poorly (tau = %.0f): back to burn-in", latest.worst_tau)
            yield from self._relearn(self._kept_values(plan.start))
        return False

    def _close(self, latest: Check) -> Generator[Progress, None, bool]:
        """Record the evidence and finish, unless there is a mode left to sample."""
        plan, chain = self.plan, self.chain
        density, start = plan.proposal and plan.proposal.density, max(latest.burn_in, plan.made)
        closing = Closing(chain, self.target, density, start, latest.worst_ess, self._random)
        if (mode := (yield from closing.search(self.walkers))) is not None:
            yield from self._relearn(np.concatenate([mode, self._kept_values(latest.burn_in)]))
            return False
        offset = float((chain.recall("resolution") or {}).get("offset", 0))
        found = evidence.normalised(closing.integral, self.model, offset)
        log.info("ln evidence = %.2f +- %.2f", *found)
        chain.record("evidence", **pack(found))
        chain.record("converged", steps=chain.steps)
        return True
