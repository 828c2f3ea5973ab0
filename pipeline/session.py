"""One stretch of sampling: the sampler with its pool, store, signals and the stall watch."""

import logging
import math
import time
from contextlib import closing
from typing import Literal

from .cluster.signals import StopRequest
from .display import Display
from .inference import stalls
from .inference.interfaces import Progress
from .inference.pools import Pool
from .inference.sampler import sample
from .protocol import Model
from .schema.sampler import SamplerConfig
from .store import folder
from .store.chain import ChainWriter
from .store.layout import Effort

log = logging.getLogger(__name__)

MOST_STALL_CUTS = 10
_STALL = "stall: "  # begins the reason of a cut that the watch made

Outcome = Literal["converged", "max_steps", "stalled"]


class _Stalled(Exception):
    """Unwinds the sampler, whose state in memory a cut would put out of date."""


class Session:
    def __init__(
        self,
        model: Model,
        settings: SamplerConfig,
        chain: ChainWriter,
        pool: Pool,
        stop: StopRequest,
        cpu_start: float,
    ) -> None:
        self._model, self._settings, self._chain, self._pool = model, settings, chain, pool
        self._stop = stop
        self._on_stall = settings.on_stall or ("truncate" if model.noisy else "continue")
        self._calls_before = chain.effort.likelihood_calls
        self._cpu_offset = chain.effort.cpu_seconds - cpu_start
        self._progress: Progress | None = None
        self._in_stall = False
        chain.on_record = self._after_record
        chain.measure = self._effort
        pool.between_rounds = self._pause

    def run(self) -> Outcome:
        with closing(Display()) as self._display:
            while True:
                try:
                    return self._sample()
                except _Stalled as alarm:
                    if not self._recover(alarm.args[0]):
                        return "stalled"

    def _sample(self) -> Outcome:
        chain = self._chain
        if chain.history("check", chain.steps):  # a kill may have come before the watch's turn
            self._after_record("check")
        converged = sample(self._model, self._settings, chain, self._pool, self._show)
        return "converged" if converged else "max_steps"

    def _after_record(self, name: str) -> None:
        if name != "check":
            return
        stall = stalls.find(self._chain)
        if stall and self._on_stall != "continue":
            raise _Stalled(stall)
        if stall:
            self._chain.record("stall", reason=stall.reason)
            if not self._in_stall:
                log.warning("stall: %s; going on", stall.reason)
        self._in_stall = stall is not None

    def _recover(self, stall: stalls.Stall) -> bool:
        cuts = sum(cut["reason"].startswith(_STALL) for cut in self._chain.cuts)
        if self._on_stall == "truncate" and cuts < MOST_STALL_CUTS:
            log.warning("stall: %s; cutting back to step %d", stall.reason, stall.step)
            folder.cut(self._chain, stall.step, reseed=True, reason=_STALL + stall.reason)
            return True
        self._chain.record("stall", reason=stall.reason)
        log.warning("stall: %s; stopping after %d cuts", stall.reason, cuts)
        return False

    def _show(self, progress: Progress) -> None:
        self._progress = progress
        self._display.show(progress)

    def _pause(self) -> None:
        """Between batches of likelihood calls it is safe to commit, and to stop."""
        self._stop.check()
        self._chain.commit_if_due()

    def _effort(self) -> Effort:
        left = self._progress and self._progress.seconds_left
        return Effort(
            self._calls_before + self._pool.calls,
            self._cpu_offset + time.process_time() + self._pool.worker_cpu_seconds,
            math.nan if left is None else float(left or 0),
            self._progress.stage if self._progress else "starting",
        )
