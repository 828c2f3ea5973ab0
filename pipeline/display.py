"""What a running fit says: a bar on a terminal, plain lines elsewhere, and log.txt."""

import logging
import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from tqdm import tqdm

from .inference.interfaces import Progress

log = logging.getLogger(__package__)

_BAR_SECONDS = 0.25
_FIRST_LINE_SECONDS = 10.0
_LAST_LINE_SECONDS = 600.0


class _AboveBar(logging.Handler):
    """Standard error, without tearing a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        if sys.stderr and not getattr(record, "file_only", False):
            with suppress(OSError):  # a closed terminal must not end a fit
                tqdm.write(self.format(record), file=sys.stderr)


class _LogFile(logging.Handler):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))

    def emit(self, record: logging.LogRecord) -> None:
        # A full disk is for the chain to report.
        with suppress(OSError), self._path.open("a", encoding="utf-8") as file:
            print(self.format(record), file=file)


@contextmanager
def logging_to(path: Path) -> Iterator[None]:
    handlers, level = (_LogFile(path), _AboveBar()), log.level
    log.setLevel(logging.INFO)
    for handler in handlers:
        log.addHandler(handler)
    try:
        yield
    except BaseException as error:
        log.error("%s", error, extra={"file_only": True})
        raise
    finally:
        log.setLevel(level)
        for handler in handlers:
            log.removeHandler(handler)


class Display:
    """Lines come ever more rarely, so that a week's job leaves a log that can be read."""

    def __init__(self) -> None:
        self._start = time.monotonic()
        self._bar_due = self._start
        self._line_due = self._start + _FIRST_LINE_SECONDS
        hidden = None if sys.stderr else True  # None: unless on a terminal
        self._bar = tqdm(disable=hidden, leave=False, bar_format="{desc} {bar}", dynamic_ncols=True)

    def show(self, progress: Progress) -> None:
        now = time.monotonic()
        if now >= self._bar_due and not self._bar.disable:
            self._bar_due = now + _BAR_SECONDS
            self._bar.n = progress.step if progress.total else 0
            self._bar.total = max(progress.total or 1, progress.step)
            self._bar.set_description_str(describe(progress))
        if now >= self._line_due:
            gap = min(max((now - self._start) / 10, _FIRST_LINE_SECONDS), _LAST_LINE_SECONDS)
            self._line_due = now + gap
            log.info("%s", describe(progress), extra={"file_only": not self._bar.disable})

    def close(self) -> None:
        self._bar.close()


def describe(progress: Progress) -> str:
    unit = "iteration" if progress.stage in ("pilot", "optimiser") else "step"
    words = [f"{unit} {progress.step}" + (f" of about {progress.total}" if progress.total else "")]
    for label, value, digits in (
        ("ln L", progress.log_likelihood, 1),
        ("acceptance", progress.acceptance, 2),
        ("tau", progress.tau, 1),
        ("ESS", progress.ess, 0),
    ):
        if math.isfinite(value):
            words.append(f"{label} {value:.{digits}f}")
    if progress.seconds_left is not None:
        words.append(f"{timedelta(seconds=round(progress.seconds_left))} left")
    return f"{progress.stage}: {', '.join(words)}"
