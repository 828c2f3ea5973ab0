"""The whole report on one run, from its folder alone."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from ..store.files import replacing
from ..store.run import FIGURES, PAGE, SUMMARY, Run
from . import cautions, latex, tables
from .estimates import derived_row, summarise
from .findings import Findings, ReportFigure, Summary, examine
from .posterior import Posterior
from .samples_fits import write_samples
from .summary import plain, write_json, write_text

DRAWN = ".drawn"  # lists the last report's figures, to tell them from a user's own
INCOMPLETE = "The model's own part of this summary failed, and is missing."


def write_report(run: Run) -> Summary:
    """Write summary.json first, then the tables, the figures and the page."""
    posterior = Posterior(run)
    summary: Summary = plain(summarise(posterior))
    try:
        findings = Findings() if posterior.empty else examine(posterior)
    except Exception:
        _write_summary(posterior, summary, Findings(warnings=[INCOMPLETE]))
        raise
    summary = _write_summary(posterior, summary, findings)
    write_text(run.path / "summary.tex", latex.parameter_table(summary))
    files = dict(findings.files)
    if not posterior.empty:
        files["samples.fits"] = partial(write_samples, posterior, findings.derived)
    for name, write in files.items():
        with replacing(run.path / name) as draft:
            write(draft)
    _write_page(posterior, summary, findings)
    return summary


def figures(run: Run) -> list[ReportFigure]:
    from .figures import chain_figures

    if (posterior := Posterior(run)).empty:
        return []
    findings, summary = examine(posterior), plain(summarise(posterior))
    return [*findings.figures, *chain_figures(posterior, summary, findings.leading)]


def _write_summary(posterior: Posterior, summary: Summary, findings: Findings) -> Summary:
    converged = cautions.convergence_verdict(summary, posterior.config.sampler.ess)
    verdicts = findings.verdicts
    if not summary["converged"]:
        caveat = "approximate" if summary["approximate"] else "provisional"
        verdicts = [replace(v, answer=f"{v.answer} ({caveat})", tone="neutral") for v in verdicts]
    remarks = {
        "verdicts": [converged, *verdicts],
        "warnings": [*cautions.warnings(summary), *findings.warnings],
        "derived": {name: derived_row(each) for name, each in findings.derived.items()},
    }
    whole: Summary = plain(summary | remarks | posterior.follow_up | findings.summary)
    write_json(posterior.run.path / SUMMARY, whole)
    return whole


def _write_page(posterior: Posterior, summary: Summary, findings: Findings) -> None:
    from .figures import chain_figures
    from .page import save_figures, write_page

    run = posterior.run
    figures = [*findings.figures, *chain_figures(posterior, summary, findings.leading)]
    pictures = save_figures(run.path / FIGURES, figures, cautions.stamp(summary))
    _remove_stale(run.path / FIGURES, [entry.name for entry in figures])
    own, common = pictures[: len(findings.figures)], pictures[len(findings.figures) :]
    results = [
        *[tables.derived(summary)] * bool(summary["derived"]),
        *tables.parameters(summary),
        *own,
        *findings.tables,
        *common,
        *([tables.convergence(summary)] if run.steps else []),
    ]
    write_page(
        run.path / PAGE,
        title=summary["name"],
        subtitle=f"{summary['model']} model, dustlane {summary['version']}",
        summary=summary,
        parts=[*([] if posterior.empty else results), tables.history(summary)],
        figures=f"{FIGURES}/",
    )


def _remove_stale(folder: Path, names: list[str]) -> None:
    listing = folder / DRAWN
    stale = set(listing.read_text().split()).difference(names) if listing.exists() else set()
    for file in folder.iterdir():
        if file.stem in stale and file.suffix in (".png", ".pdf"):
            file.unlink()
    write_text(listing, "\n".join(names))
