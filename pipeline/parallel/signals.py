"""Stopping at a safe moment when a signal asks."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Ctrl-C; a scheduler's cancel, requeue or time limit; its warning; a closed terminal.
STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGHUP)


class Interrupted(KeyboardInterrupt):
    """A signal stopped the fit. The same `fit` resumes it."""


class StopRequest:
    """Notes a signal and leaves it to `check` to raise. A second signal changes nothing."""

    def __init__(self) -> None:
        self.number: int | None = None
        self._at_once = False

    def note(self, number: int, frame: object = None) -> None:
        self.number = self.number or number
        if self._at_once:
            self._at_once = False
            self.check()

    def check(self) -> None:
        if self.number is not None:
            raise Interrupted(f"stopped by {signal.Signals(self.number).name}")

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """For work that may be dropped at any point."""
        self._at_once = True
        try:
            self.check()
            yield
        finally:
            self._at_once = False


@contextmanager
def handled_by(handler: Callable[[int, object], None]) -> Iterator[None]:
    """Only the main thread can handle signals; `nohup` keeps its meaning."""
    numbers = STOPS if threading.current_thread() is threading.main_thread() else ()
    previous = {
        number: signal.signal(number, handler)
        for number in numbers
        if not (number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN)
    }
    try:
        yield
    finally:
        for number, old in previous.items():
            signal.signal(number, signal.SIG_DFL if old is None else old)


def ignore_from_now() -> None:
    """A scheduler repeats its signal, which must not kill a command that is about to leave."""
    for number in STOPS:
        signal.signal(number, signal.SIG_IGN)


@contextmanager
def blocked() -> Iterator[None]:
    """A process started in this block never sees these signals, even while it starts."""
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, STOPS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)
