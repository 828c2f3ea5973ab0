"""Convergence checks on the kept chain, and the time that is left."""

import logging
import math
import time
from collections import deque
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats
from . import convergence
from .checkpoints import made_now, pack, unpack
from .convergence import LENGTH_IN_TAU, R_HAT_LIMIT
from .interfaces import Chain, Progress

CHECK_GROWTH = 1.06  # of the kept chain, from one check to the next
TAIL_ESS = 400  # the least that Vehtari et al. (2021) advise
BLOCK_STEPS = 1000  # read at once

log = logging.getLogger(__name__)


class Check(NamedTuple):
    """Arrays run over the chain's parameters."""

    start: int  # the step at which the moves were frozen
    burn_in: int
    steps: int
    tau: Floats
    tau_walker: Floats
    tau_mean: Floats
    ess: Floats
    acceptance: float

    @property
    def worst_tau(self) -> float:
        """A constant parameter has none, and does not count."""
        return float(np.fmax.reduce(self.tau))

    @property
    def worst_ess(self) -> float:
        return float(np.fmin.reduce(self.ess))

    def steps_needed(self, ess: int) -> float:
        kept = self.steps - self.burn_in
        return self.burn_in + max(LENGTH_IN_TAU * self.worst_tau, kept * ess / self.worst_ess)


def is_check_due(kept_steps: int) -> bool:
    """The gaps grow with the chain, so that checking stays a small part of a long fit."""
    due = LENGTH_IN_TAU + 1
    while due < kept_steps:
        due = math.ceil(due * CHECK_GROWTH)
    return due == kept_steps


def last_check(chain: Chain, start: int) -> Check | None:
    record = chain.recall("check")
    return unpack(Check, record) if record and record["start"] == start else None


def _read_columns(chain: Chain, start: int) -> NDArray[Any]:
    """[parameter, step, walker], as offsets in single precision to halve the memory."""
    origin = chain.read("values", start, start + 1)[0]
    columns = np.empty((origin.shape[1], chain.steps - start, len(origin)), np.float32)
    scale = np.ptp(origin, axis=0)
    for first in range(start, chain.steps, BLOCK_STEPS):
        block = (chain.read("values", first, first + BLOCK_STEPS) - origin[0]) / np.where(
            scale > 0, scale, 1
        )
        columns[:, first - start : first - start + len(block)] = block.transpose(2, 0, 1)
    return columns


def check(chain: Chain, start: int, settling_in_tau: float) -> Check:
    """Measure and record tau. Burn-in goes on for `settling_in_tau` beyond `start`."""
    if record := made_now(chain, "check"):
        return unpack(Check, record)
    before = last_check(chain, start)
    tau = 0.0 if before is None else np.nan_to_num(np.fmax.reduce(before.tau_walker))
    burn_in = start + min(int(settling_in_tau * tau), (chain.steps - start) // 2)
    columns = _read_columns(chain, burn_in)
    of_walker, of_mean = np.array([convergence.autocorrelation_times(x) for x in columns]).T
    larger = np.maximum(of_walker, of_mean)
    acceptance = float(chain.read("accepted", burn_in).mean())
    result = Check(
        start,
        burn_in,
        chain.steps,
        larger,
        of_walker,
        of_mean,
        columns[0].size / larger,
        acceptance,
    )
    log.debug("Step %d: tau %.1f, ESS %.0f", chain.steps, result.worst_tau, result.worst_ess)
    chain.record("burn_in", steps=burn_in)
    chain.record("check", **pack(result))
    return result


def has_converged(chain: Chain, latest: Check, ess: int) -> bool:
    if not chain.steps > latest.steps_needed(ess):
        return False
    found = [convergence.diagnose(x) for x in _read_columns(chain, latest.burn_in)]
    return not any(d.r_hat > R_HAT_LIMIT or d.tail_ess < min(ess, TAIL_ESS) for d in found)


class Pace:
    """Turns steps into `Progress`. Nothing that it measures feeds back into the chain."""

    def __init__(self, ess: int, max_steps: int) -> None:
        self.ess, self.max_steps = ess, max_steps
        self._times: deque[float] = deque(maxlen=200)
        self._acceptance: deque[float] = deque(maxlen=20)

    def progress(
        self, step: int, acceptance: float, frozen: bool, latest: Check | None
    ) -> Progress:
        self._times.append(time.monotonic())
        self._acceptance.append(acceptance)
        mean = sum(self._acceptance) / len(self._acceptance)
        now = Progress("sampling" if frozen else "burn-in", step, acceptance=mean)
        if latest is None or math.isnan(latest.worst_tau) or len(self._times) < 2:
            return now
        total = min(max(math.ceil(latest.steps_needed(self.ess)), step + 1), self.max_steps)
        pace = (self._times[-1] - self._times[0]) / (len(self._times) - 1)
        return now._replace(
            total=total,
            tau=latest.worst_tau,
            ess=latest.worst_ess,
            seconds_left=pace * (total - step),
        )
