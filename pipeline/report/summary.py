"""A summary as JSON and as text."""

import json
import math
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..store.files import replacing
from . import tables
from .findings import Summary, Table

WIDTH = 100


def plain(value: Any) -> Any:
    """In JSON's own types. What is not finite becomes None, as strict JSON has no NaN."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    elif is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    if isinstance(value, Mapping):
        return {key: plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [plain(inner) for inner in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, "utf-8")


def write_json(path: Path, summary: Summary) -> None:
    write_text(path, json.dumps(summary, indent=2, allow_nan=False) + "\n")


def format_table(summary: Summary) -> str:
    """A run's parameters, verdicts and warnings, for a terminal."""
    summary = {"approximate": False, "derived": {}, **summary}  # a run may hold an older one
    effort = "approximate, a quick fit" if summary["approximate"] else f"{summary['steps']:,} steps"
    parts = [f"{summary['name']}: {effort}, {summary['cpu_seconds']:,.0f} CPU s"]
    if summary["evidence"]:
        parts[0] += f", ln evidence {tables.evidence(summary)}"
    if main := tables.featured(summary):
        parts.append(aligned(tables.estimates(summary, main, brief=True)))
    if hidden := len(summary["parameters"]) - len(main):
        parts[-1] += f"\nand {hidden} nuisance parameters, in summary.json"
    if summary["derived"]:
        parts.append(aligned(tables.derived(summary, brief=True)))
    return "\n\n".join([*parts, format_remarks(summary)])


def format_remarks(summary: Summary) -> str:
    return "\n".join(
        textwrap.fill(line, WIDTH, subsequent_indent="  ") for line in _remarks(summary)
    )


def _remarks(summary: Summary) -> Iterator[str]:
    for verdict in summary["verdicts"]:
        yield f"{verdict['question']} {verdict['answer']}. {verdict['detail']}"
    for warning in summary["warnings"]:
        yield f"Warning: {warning}"


def aligned(table: Table) -> str:
    lines = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(
        1, ["-" * width * bool(name) for name, width in zip(lines[0], widths, strict=True)]
    )
    return "\n".join(
        "  ".join([first.ljust(widths[0]), *map(str.rjust, others, widths[1:])]).rstrip()
        for first, *others in lines
    )
