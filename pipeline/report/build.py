"""The whole report on one run, from its folder alone."""

from functools import partial
from pathlib import Path

import numpy as np

from ..arrays import Floats
from ..inference.convergence import LENGTH_IN_TAU
from ..store.files import replacing
from ..store.run import SUMMARY, Run
from . import cautions, latex, tables
from .estimates import summarise
from .findings import Findings, Plate, Summary, examine
from .posterior import Posterior
from .samples_fits import write_samples
from .summary import plain, write_json, write_text

PAGE = "report.html"
FIGURES = "figures"
DRAWN = ".drawn"  # lists the last report's figures, to tell them from a user's own
MOST_CORNER_PARAMETERS = 20


def write_report(run: Run) -> Summary:
    """Write summary.json first, then the tables, the figures and the page."""
    posterior = Posterior(run)
    summary, findings = _write_summary(posterior)
    write_text(run.path / "summary.tex", latex.parameter_table(summary))
    samples = {"samples.fits": partial(write_samples, posterior, summary)} if run.steps else {}
    for name, write in (samples | findings.files).items():
        with replacing(run.path / name) as draft:
            write(draft)
    _write_page(posterior, summary, findings)
    return summary


def _write_summary(posterior: Posterior) -> tuple[Summary, Findings]:
    summary: Summary = plain(summarise(posterior))
    findings = Findings(warnings=["The model's own part of this summary failed and is missing."])
    try:
        findings = examine(posterior) if posterior.run.steps else Findings()
    finally:
        converged = cautions.convergence_verdict(summary, posterior.config.sampler.ess)
        summary["verdicts"] = [converged, *findings.verdicts]
        summary["warnings"] = [*cautions.warnings(summary), *findings.warnings]
        summary = plain(summary | findings.summary)
        write_json(posterior.run.path / SUMMARY, summary)
    return summary, findings


def _write_page(posterior: Posterior, summary: Summary, findings: Findings) -> None:
    from .page import save_plates, write_page

    run = posterior.run
    plates = [*findings.plates, *(_plates(posterior, summary) if run.steps else [])]
    pictures = save_plates(run.path / FIGURES, plates, unfinished=not summary["converged"])
    _remove_stale(run.path / FIGURES, [plate.name for plate in plates])
    own = len(findings.plates)
    parts = [tables.estimates(summary), *pictures[:own], *findings.tables, *pictures[own:]]
    write_page(
        run.path / PAGE,
        title=summary["name"],
        subtitle=f"{summary['model']} model, dustlane {summary['version']}",
        summary=summary,
        parts=[
            *([*parts, tables.convergence(summary)] if run.steps else []),
            tables.history(summary),
        ],
        figures=f"{FIGURES}/",
    )


def _remove_stale(folder: Path, names: list[str]) -> None:
    listing = folder / DRAWN
    stale = set(listing.read_text().split()).difference(names) if listing.exists() else set()
    for file in folder.iterdir():
        if file.stem in stale and file.suffix in (".png", ".pdf"):
            file.unlink()
    write_text(listing, "\n".join(names))


def _plates(posterior: Posterior, summary: Summary) -> list[Plate]:
    from . import chains, corner

    parameters, rows, start = posterior.parameters, summary["parameters"], posterior.start
    crowded = len(parameters) > MOST_CORNER_PARAMETERS
    paired = posterior.model.sampled if crowded else parameters
    samples = posterior.thinned.reshape(len(parameters), -1)[: len(paired)]
    plates = [
        Plate(
            "corner",
            "Joint posterior",
            "Each pair's 68% and 95% regions, and each parameter's median and 68% interval.",
            partial(corner.draw_corner, summary["name"], paired, samples, rows),
        ),
        Plate(
            "intervals",
            "Intervals against step",
            "The median and the 68% and 95% intervals, had the chain ended at that step. "
            "They should level off. A dashed line is the truth.",
            partial(chains.draw_intervals, parameters, posterior.kept, start, posterior.truth),
        ),
        Plate(
            "traces",
            "Walker traces",
            "A few of the walkers. The shaded steps are burn-in, and are left out of all results.",
            partial(chains.draw_traces, parameters, posterior.chain, start),
        ),
        Plate(
            "autocorrelation",
            "Autocorrelation time against step",
            "The larger of the single walkers' time and their mean's. The chain is long enough "
            f"once every curve has levelled off below the line of {LENGTH_IN_TAU} times.",
            partial(chains.draw_autocorrelation, parameters, *_tau_history(posterior, rows)),
        ),
    ]
    if optimiser := summary["optimiser"]:
        optima = np.array([optimiser["values"][name] for name in posterior.names], float).T
        plates.append(
            Plate(
                "optimiser",
                "Intervals and the optimiser",
                "The posterior's intervals, and where the optimiser ended. The scatter of repeated "
                "fits (sampler.optimiser_repeats) is no measure of the uncertainty.",
                partial(chains.draw_optimiser, parameters, rows, optima),
            )
        )
    return plates


def _tau_history(posterior: Posterior, rows: dict[str, Summary]) -> list[Floats]:
    """The sampler's checks and the report's own: their steps, burn-ins and taus."""
    run = posterior.run
    checks: dict[int, tuple[object, ...]] = {
        step: (step, each["burn_in"], each["tau"]) for step, each in run.history("check")
    }
    checks[run.steps] = run.steps, posterior.start, [row["tau"] for row in rows.values()]
    return [np.array(column, float) for column in zip(*checks.values(), strict=True)]
