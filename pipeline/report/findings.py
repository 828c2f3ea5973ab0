"""What a model adds to the report, through its kind's `examine` and `compare`.

For a sample, `Findings.summary["headline"]` may name the parameters that the table shows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from ..model import kind

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from .posterior import Posterior

Summary = dict[str, Any]


@dataclass(frozen=True)
class Verdict:
    """A question that the page answers first, in plain text."""

    question: str
    answer: str
    detail: str
    tone: Literal["good", "bad", "neutral"] = "neutral"
    measures: dict[str, float] = field(default_factory=dict)  # columns of a sample's table


@dataclass(frozen=True)
class ReportFigure:
    """The figure `figures/<name>`. `draw` is called only once the summary is safe on disk."""

    name: str
    title: str
    caption: str
    draw: Callable[[], "Figure"]


@dataclass(frozen=True)
class Table:
    """Cells of plain text."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""


@dataclass(frozen=True, kw_only=True)
class Findings:
    summary: Summary = field(default_factory=dict)  # further keys of summary.json
    verdicts: Sequence[Verdict] = ()
    warnings: Sequence[str] = ()
    figures: Sequence[ReportFigure] = ()
    tables: Sequence[Table] = ()
    files: dict[str, Callable[[Path], None]] = field(default_factory=dict)  # name -> writer


def examine(posterior: "Posterior") -> Findings:
    return kind(posterior.config.model).examine(posterior) or Findings()


def compare(model: str, sample: Summary) -> Findings:
    return kind(model).compare(sample) or Findings()
