"""One report on many runs."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import MaskedColumn
from astropy.table import Table as AstropyTable

from ..errors import InputError
from ..store.files import replacing
from . import bayes, latex
from .findings import Summary, Table, compare
from .notation import PERCENTILES, figures, quoted, short_unit
from .page import save_figures, write_page
from .summary import aligned, format_remarks, plain, write_json, write_text

SUMMARY, CATALOGUE, LATEX, PAGE = "sample.json", "sample.ecsv", "sample.tex", "sample.html"
HEADLINE_PARAMETERS = 4  # for a model that names none


def check_vacant(folder: Path) -> None:
    """Only an earlier report may be replaced: a list of targets could well be sample.ecsv."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; -o takes a folder")
    if (folder / SUMMARY).exists() and b'"bayes_factors"' in (folder / SUMMARY).read_bytes():
        return
    if taken := [name for name in (SUMMARY, CATALOGUE, LATEX, PAGE) if (folder / name).exists()]:
        raise InputError(
            f"the report would replace {', '.join(taken)} in {folder}; choose another with -o"
        )


def write_sample(
    folder: Path, summaries: Mapping[Path, Summary], failures: Sequence[str]
) -> Summary:
    """`summaries` are by run folder; `failures` say which runs are missing, and why."""
    runs = _labelled(summaries)
    sample: Summary = {"runs": runs, "bayes_factors": bayes.bayes_factors(runs)}
    examples = {run["model"]: run for run in runs if run["parameters"]}
    findings = {model: compare(model, sample) for model in examples}
    sample["headline"] = _union(
        findings[model].summary.get("headline") or list(run["parameters"])[:HEADLINE_PARAMETERS]
        for model, run in examples.items()
    )
    sample["verdicts"] = [verdict for each in findings.values() for verdict in each.verdicts]
    sample["tables"] = [table for each in findings.values() for table in each.tables]
    sample["warnings"] = [f"Left out: {failure}" for failure in failures]
    sample = dict(plain(sample))
    folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / SUMMARY, sample)
    with replacing(folder / CATALOGUE) as draft, draft.open("w", encoding="utf-8") as file:
        _catalogue(runs).write(file, format="ascii.ecsv")
    write_text(folder / LATEX, _latex(sample))
    pictures = save_figures(folder, [entry for each in findings.values() for entry in each.figures])
    write_page(
        folder / PAGE,
        title=f"A sample of {len(runs)} runs",
        subtitle=f"{sum(run['converged'] for run in runs)} converged",
        summary=sample,
        parts=[*_tables(sample, _headline(sample)), *pictures],
        figures="",
    )
    return sample


def format_sample(sample: Summary) -> str:
    """For a terminal, which has no room for the parameters."""
    tables = _tables(sample, shown={})
    return "\n\n".join(filter(None, [*map(aligned, tables), format_remarks(sample)]))


def _labelled(summaries: Mapping[Path, Summary]) -> list[Summary]:
    """A run goes by its target's name, and also by its folder if that is not enough."""
    names = Counter(summary["name"] for summary in summaries.values())
    folders = Counter(path.resolve().name for path in summaries)
    runs = []
    for path, summary in summaries.items():
        folder = path.resolve().name if folders[path.resolve().name] == 1 else path
        label = summary["name"] + (f" ({folder})" if names[summary["name"]] > 1 else "")
        runs.append({"label": label, "folder": str(path), **summary})
    return runs


def _union(lists: Iterable[Iterable[str]]) -> list[str]:
    return list(dict.fromkeys(item for items in lists for item in items))


def _measures(run: Summary) -> dict[str, float]:
    return {name: value for each in run["verdicts"] for name, value in each["measures"].items()}


def _estimates(run: Summary) -> dict[str, Summary]:
    """A derived quantity takes the place of a parameter of its name, which is one part of it."""
    return {**run["parameters"], **run["derived"]}


def _headline(sample: Summary) -> dict[str, Summary]:
    """The parameters to show, each with one run's row for its label and unit."""
    rows = {name: row for run in sample["runs"] for name, row in _estimates(run).items()}
    return {name: rows[name] for name in sample["headline"] if name in rows}


def _tables(sample: Summary, shown: dict[str, Summary]) -> list[Table]:
    results = [_results(sample["runs"], shown)] if shown else []
    factors = [bayes.table(sample["bayes_factors"])] if sample["bayes_factors"] else []
    return [_verdicts(sample["runs"]), *(Table(**t) for t in sample["tables"]), *results, *factors]


def _verdicts(runs: Sequence[Summary]) -> Table:
    """The first column of answers says which runs are unfinished, so the others need not."""
    questions = _union([verdict["question"] for verdict in run["verdicts"]] for run in runs)
    measures, rows = _union(map(_measures, runs)), []
    for run in runs:
        answers = {each["question"]: each["answer"].partition(" (")[0] for each in run["verdicts"]}
        numbers = [figures(_measures(run).get(name)) for name in measures]
        rows.append([run["label"], *(answers.get(each, "-") for each in questions), *numbers])
    return Table("The runs", ["run", *questions, *measures], rows)


def _results(runs: Sequence[Summary], shown: dict[str, Summary]) -> Table:
    units = [
        f"{name} ({short_unit(row['unit'])})" if row["unit"] else name
        for name, row in shown.items()
    ]
    rows = [
        [
            run["label"] + "*" * (not run["converged"]),
            *(quoted(row, "\n") if (row := _estimates(run).get(n)) else "-" for n in shown),
        ]
        for run in runs
    ]
    note = "Medians and 68% errors, or 95% limits. sample.ecsv has every parameter."
    note += " *: a quick fit or an unfinished run." * (not all(run["converged"] for run in runs))
    return Table("Results", ["run", *units], rows, note)


def _latex(sample: Summary) -> str:
    runs, shown = sample["runs"], _headline(sample)
    measures = _union(map(_measures, runs))
    header = ["Target"]
    for name, one in shown.items():
        header.append(latex.symbol(name, one) + f" ({latex.unit(one['unit'])})" * bool(one["unit"]))
    rows = [
        [
            latex.escape(run["label"]) + "$^*$" * (not run["converged"]),
            *(latex.estimate(row) if (row := _estimates(run).get(n)) else "" for n in shown),
            *(figures(_measures(run).get(name)) for name in measures),
        ]
        for run in runs
    ]
    caption = r"Posterior medians with 68\% intervals, or 95\% limits."
    if not all(run["converged"] for run in runs):
        caption += " $*$: a quick fit or an unfinished run."
    return latex.table(caption, [*header, *map(latex.escape, measures)], rows)


def _catalogue(runs: Sequence[Summary]) -> AstropyTable:
    """A row for each run; what a run lacks is masked."""
    units: dict[str, str] = {}
    rows: list[dict[str, Any]] = []
    for run in runs:
        evidence = run["evidence"] or {}
        rows.append(_measures(run))
        rows[-1].update(
            ln_evidence=evidence.get("log_evidence"), ln_evidence_error=evidence.get("error")
        )
        for name, row in _estimates(run).items():
            if limit := row.get("limit"):
                column = f"{name}_{limit['side']}_limit"
                rows[-1][column], units[column] = limit["value"], row["unit"]
            for level in PERCENTILES:
                column = name if level == "median" else f"{name}_{level}"
                rows[-1][column], units[column] = row[level], row["unit"]
    # The name is not first, as a line that began with '#' would be a comment.
    keys = ("model", "name", "folder", "converged", "approximate")
    table = AstropyTable({key: [run[key] for run in runs] for key in keys})
    for column in _union(rows):
        values = np.ma.masked_invalid(np.array([row.get(column) for row in rows], float))
        table[column] = MaskedColumn(values, unit=units.get(column) or None)
    return table
