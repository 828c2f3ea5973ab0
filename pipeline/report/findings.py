"""What a model adds to the report.

The module `report/<model name>.py`, if there is one, provides `examine(posterior) -> Findings`,
and may provide `compare(sample) -> Findings` for the report on many runs. There,
`Findings.summary["headline"]` may name the parameters that the sample's table shows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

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
class Plate:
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
    plates: Sequence[Plate] = ()
    tables: Sequence[Table] = ()
    files: dict[str, Callable[[Path], None]] = field(default_factory=dict)  # name -> writer


def _ask(model: str, name: str, subject: object) -> Findings:
    module = f"{__package__}.{model}"
    hook = getattr(import_module(module), name, None) if find_spec(module) else None
    return hook(subject) if hook else Findings()


def examine(posterior: "Posterior") -> Findings:
    return _ask(posterior.config.model, "examine", posterior)


def compare(model: str, sample: Summary) -> Findings:
    return _ask(model, "compare", sample)
