"""One stretch of sampling: it follows the sampler's events, and heeds signals and stalls."""

import logging
import math
import time
from collections.abc import Generator
from contextlib import closing
from typing import Literal

from .arrays import Arrays
from .config.sampler import SamplerConfig
from .display import Display
from .inference import stalls
from .inference.interfaces import Finished, Progress
from .inference.sampler import sample
from .model import Model
from .parallel.pools import Pool
from .parallel.signals import StopRequest
from .store import folder
from .store.chain import ChainWriter
from .store.layout import Effort

log = logging.getLogger(__name__)

MOST_STALL_CUTS = 10

Ending = Literal["converged", "max_steps", "stalled"]


class Session:
    def __init__(
        self,
        settings: SamplerConfig,
        chain: ChainWriter,
        pool: Pool,
        stop: StopRequest,
        cpu_start: float,
    ) -> None:
        self._settings, self._chain, self._pool = settings, chain, pool
        self._stop = stop
        self._calls_before = chain.effort.likelihood_calls
        self._cpu_offset = chain.effort.cpu_seconds - cpu_start
        self._progress: Progress | None = None
        self._in_stall = False
        pool.between_rounds = self._pause

    def carry(self, work: Generator[Progress, None, Arrays]) -> Arrays:
        """Do work that lies outside the chain, with the same display, signals and accounts."""
        with closing(Display()) as display:
            try:
                while True:
                    self._progress = next(work)
                    display.show(self._progress)
            except StopIteration as end:
                return dict(end.value)
            finally:
                self._account()

    def run(self, model: Model) -> Ending:
        self._model = model
        self._on_stall = self._settings.on_stall or ("truncate" if model.noisy else "continue")
        with closing(Display()) as display:
            try:
                while isinstance(ending := self._follow(display), stalls.Stall):
                    if not self._recover(ending):
                        return "stalled"
                return ending
            finally:
                self._account()

    def _follow(self, display: Display) -> Ending | stalls.Stall:
        """A stall ends the sampler, whose state in memory a cut would put out of date."""
        for event in sample(self._model, self._settings, self._chain, self._pool, self._cuts()):
            if isinstance(event, Finished):
                return "converged" if event.converged else "max_steps"
            if isinstance(event, Progress):
                self._progress = event
                display.show(event)
            elif stall := self._stall_to_act_on():
                return stall
        raise AssertionError("the sampler's last event is Finished")

    def _stall_to_act_on(self) -> stalls.Stall | None:
        stall = stalls.find(self._chain)
        if stall and self._on_stall != "continue":
            return stall
        if stall:
            self._chain.record("stall", reason=stall.reason)
            if not self._in_stall:
                log.warning("stall: %s; going on", stall.reason)
        self._in_stall = stall is not None
        return None

    def _cuts(self) -> int:
        """Those made for a stall, by the watch or by `truncate --auto`."""
        return sum(stalls.is_stall(cut["reason"]) for cut in self._chain.cuts)

    def _recover(self, stall: stalls.Stall) -> bool:
        cuts = self._cuts()
        if self._on_stall == "truncate" and cuts < MOST_STALL_CUTS:
            log.warning("stall: %s; cutting back to step %d", stall.reason, stall.step)
            folder.cut(self._chain, stall.step, reseed=True, reason=f"stall: {stall.reason}")
            return True
        self._chain.record("stall", reason=stall.reason)
        log.warning("stall: %s; stopping after %d cuts", stall.reason, cuts)
        return False

    def _pause(self) -> None:
        """Between batches of likelihood calls it is safe to commit, and to stop."""
        self._stop.check()
        self._account()
        self._chain.commit_if_due()

    def _account(self) -> None:
        left = self._progress and self._progress.seconds_left
        self._chain.effort = Effort(
            self._calls_before + self._pool.calls,
            self._cpu_offset + time.process_time() + self._pool.worker_cpu_seconds,
            math.nan if left is None else float(left or 0),
            self._progress.stage if self._progress else "starting",
        )
