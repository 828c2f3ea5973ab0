"""What a model adds to the report, through its kind's `examine` and `compare`.

For a sample, `Findings.summary["headline"]` may name the parameters and derived quantities that
the table shows.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from ..arrays import Floats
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
    folded: bool = False  # on the page, until it is clicked


class Derived(NamedTuple):
    """A function of the parameters.

    Its `draws` are at `Posterior.saved` or, if they are costly, at `Posterior.draws` of any other
    number. A constant has one.
    """

    draws: Floats
    unit: str
    meaning: str
    label: str = ""  # TeX
    truth: float | None = None
    limit: Literal["upper", "lower"] | None = None  # if the data give no more than that


@dataclass(frozen=True, kw_only=True)
class Findings:
    summary: Summary = field(default_factory=dict)  # further keys of summary.json
    derived: Mapping[str, Derived] = field(default_factory=dict)
    leading: Sequence[str] = ()  # the parameters that a crowded corner plot should keep
    verdicts: Sequence[Verdict] = ()
    warnings: Sequence[str] = ()
    figures: Sequence[ReportFigure] = ()
    tables: Sequence[Table] = ()
    files: dict[str, Callable[[Path], None]] = field(default_factory=dict)  # name -> writer


def examine(posterior: "Posterior") -> Findings:
    return kind(posterior.config.model).examine(posterior) or Findings()


def compare(model: str, sample: Summary) -> Findings:
    return kind(model).compare(sample) or Findings()
