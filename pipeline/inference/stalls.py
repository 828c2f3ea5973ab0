"""Spotting a stalled chain.

With a noisy likelihood, a walker that draws a lucky value can refuse every later proposal.
That shows as walkers that stop moving, and as tau jumping while the ESS stops growing.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ..arrays import Arrays
from .interfaces import Field

SETTLED_TAUS = 15  # on a shorter chain the estimate of tau still rises with the length
TAU_JUMP = 2.0
BARREN_STEPS = 400  # where tau is a few steps, one walker's brief rest doubles it
# A walker has stopped if it has stood still for 100 mean waits between moves, held to this range,
STILL_WAITS = 100
STILL_STEPS = (400, 1000)
STILL_TAUS = 10  # and for long enough to matter: this many tau, or half of the chain
# In heavy noise every walker waits long, so that none stands out.
CROWD_SHARE, CROWD_STEPS = 0.25, 200

_STOPPED, _BARREN = "walkers stopped moving", "the ESS has not grown"


class History(Protocol):
    @property
    def steps(self) -> int: ...

    def read(self, field: Field, start: int = 0, stop: int | None = None) -> NDArray[Any]: ...

    def recall(self, name: str) -> Arrays | None: ...

    def history(self, name: str, start: int = 0) -> list[tuple[int, Arrays]]: ...


class Stall(NamedTuple):
    step: int  # the chain was sound up to here
    reason: str


class _Check(NamedTuple):
    step: int
    tau: float  # the slowest parameter's
    length_in_tau: float  # the ESS of one walker


def find(chain: History) -> Stall | None:
    """The stall that the chain is in, judged since its moves were last frozen."""
    newest = chain.recall("check")
    if newest is None:
        return None
    start = int(newest["start"])
    checks = []
    for step, check in chain.history("check", start):
        tau = float(np.fmax.reduce(check["tau_walker"]))  # a constant parameter has NaN
        if check["start"] == start and tau > 0:
            checks.append(_Check(step, tau, (step - int(check["burn_in"])) / tau))
    signs = (_still_walkers(chain, start, checks), _tau_jump(checks))
    return min((stall for stall in signs if stall), default=None)


def is_stall(reason: str) -> bool:
    """Whether the reason recorded for a cut holds that of a `Stall`."""
    return _STOPPED in reason or _BARREN in reason


def _still_walkers(chain: History, start: int, checks: list[_Check]) -> Stall | None:
    accepted, length = chain.read("accepted"), chain.steps - start
    still = np.where(accepted.any(axis=0), accepted[::-1].argmax(axis=0), chain.steps)
    stopped = chain.steps - int(still.max())
    # Judge by tau before the walker stopped, which the stall has not inflated.
    tau = next((check.tau for check in reversed(checks) if check.step <= stopped), 0.0)
    wait = length * len(still) / max(int(np.count_nonzero(accepted[start:])), 1)
    unusual = float(np.clip(STILL_WAITS * wait, *STILL_STEPS))
    count = np.count_nonzero(still > max(unusual, min(STILL_TAUS * tau, length / 2)))
    if (crowd := np.count_nonzero(still > CROWD_STEPS)) >= max(CROWD_SHARE * len(still), 2):
        count = crowd
    if count == 0:
        return None
    return Stall(
        max(stopped - 1, 0),  # drop the lucky move too
        f"{count} of {len(still)} {_STOPPED}, the first at step {stopped}",
    )


def _tau_jump(checks: list[_Check]) -> Stall | None:
    if not checks:
        return None
    best, now = max(checks, key=lambda check: check.length_in_tau), checks[-1]
    jumped = now.tau >= TAU_JUMP * best.tau and now.step >= best.step + BARREN_STEPS
    if best.length_in_tau < SETTLED_TAUS or not jumped:
        return None
    return Stall(
        best.step,
        f"tau rose from {best.tau:.0f} to {now.tau:.0f} and {_BARREN} since step {best.step}",
    )
