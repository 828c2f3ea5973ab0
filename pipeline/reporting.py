"""A run's report, whole or figure by figure."""

from collections.abc import Callable
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING

from .parallel.resources import one_thread
from .report import build
from .report.findings import Summary
from .store.layout import REPORTING
from .store.run import Run, open_run

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _opened(run: Run | str | PathLike[str]) -> Run:
    return open_run(run.path if isinstance(run, Run) else run)


def write_report(run: Run | str | PathLike[str]) -> Summary:
    """Rebuild a run's summary, tables, figures and page from its folder. Returns the summary."""
    first = _opened(run)
    with one_thread():
        summary = build.write_report(first)
        # If a live fit ends meanwhile, its last report must not be left replaced by an older one.
        latest = _opened(run)
        if latest.effort.stage == REPORTING and latest.effort != first.effort:
            return build.write_report(latest)
    return summary


def figures(run: Run | str | PathLike[str]) -> dict[str, Callable[[], "Figure"]]:
    """For each figure of the run's report, by name, a function that draws it. Writes nothing."""
    from .report import style

    def styled(draw: Callable[[], "Figure"]) -> "Figure":
        with style.applied():
            return draw()

    with one_thread():
        return {each.name: partial(styled, each.draw) for each in build.figures(_opened(run))}
