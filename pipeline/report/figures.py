"""The figures that every model's report has."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from ..inference.convergence import LENGTH_IN_TAU
from . import chains
from .corner import draw_corner
from .findings import ReportFigure, Summary
from .posterior import Posterior
from .tables import featured

MOST_PANELS, MOST_IN_CORNER = 30, 16


def chain_figures(
    posterior: Posterior, summary: Summary, leading: Sequence[str]
) -> Iterator[ReportFigure]:
    if not posterior.run.steps:
        return
    rows, start = summary["parameters"], posterior.start
    shown = [posterior.names.index(name) for name in featured(summary)][:MOST_PANELS]
    parameters = [posterior.parameters[index] for index in shown]
    first = [index for index in shown if posterior.names[index] in leading]
    paired = (first if len(shown) > MOST_IN_CORNER and first else shown)[:MOST_IN_CORNER]
    samples = posterior.thinned[paired].reshape(len(paired), -1)
    yield ReportFigure(
        "corner",
        "Joint posterior",
        "Each pair's 68% and 95% regions, and each parameter's median and 68% interval."
        + " samples.fits has the other parameters too." * (len(paired) < len(rows))
        + " A truth far outside its posterior is left out, here and below." * bool(posterior.truth),
        partial(
            draw_corner, summary["name"], [posterior.parameters[i] for i in paired], samples, rows
        ),
    )
    kept = [posterior.kept[index] for index in shown]
    yield ReportFigure(
        "intervals",
        "Intervals against step",
        "The median and the 68% and 95% intervals, had the chain ended at that step. "
        "They should level off." + " Dashed lines are the truth." * bool(posterior.truth),
        partial(chains.draw_intervals, parameters, kept, start, posterior.truth),
    )
    yield ReportFigure(
        "traces",
        "Walker traces",
        "A few of the walkers. The shaded steps are burn-in, and are left out of all results.",
        partial(chains.draw_traces, parameters, [posterior.chain[i] for i in shown], start),
    )
    yield _autocorrelation(posterior, [row["tau"] for row in rows.values()], shown)
    if optimiser := summary["optimiser"]:
        optima = np.array([optimiser["values"][each.name] for each in parameters], float).T
        yield ReportFigure(
            "optimiser",
            "Intervals and the optimiser",
            "The posterior's intervals, and where the optimiser ended. The scatter of repeated "
            "fits (sampler.optimiser_repeats) is no measure of the uncertainty.",
            partial(chains.draw_optimiser, parameters, rows, optima),
        )


def _autocorrelation(
    posterior: Posterior, final: list[float | None], shown: list[int]
) -> ReportFigure:
    """The sampler's checks, and last the report's own. The slowest parameter is always drawn."""
    run = posterior.run
    checks: dict[int, tuple[object, ...]] = {
        step: (step, check["burn_in"], check["tau"]) for step, check in run.history("check")
    }
    checks[run.steps] = run.steps, posterior.start, final
    steps, burn_ins, taus = (np.array(each, float) for each in zip(*checks.values(), strict=True))
    shown = sorted({*shown, int(np.nan_to_num(taus[-1]).argmax())})
    parameters = [posterior.parameters[index] for index in shown]
    return ReportFigure(
        "autocorrelation",
        "Autocorrelation time against step",
        "The larger of the single walkers' time and their mean's. The chain is long enough "
        f"once every curve has levelled off below the line of {LENGTH_IN_TAU} times.",
        partial(chains.draw_autocorrelation, parameters, steps, burn_ins, taus[:, shown]),
    )
