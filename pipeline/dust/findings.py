"""The dust model's part of the report."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Literal, cast

import numpy as np

from ..report.estimates import derived_row, fingerprint, percentiles
from ..report.findings import Derived, Findings, ReportFigure, Summary
from ..report.posterior import Posterior
from . import figures, groups, layer_report, pictures, planes, quality
from .derived import derive
from .model import DustModel
from .model_fits import write_model
from .predictions import Predictions, predict
from .predictive import POOR_FIT

HEADLINE = ("dust_mass", "tau_V", "thick_share", "z_d", "z_s", "incl")
LEADING = (
    "tau",
    "tau_V",
    "h_d",
    "z_d",
    "R_d",
    "h_s",
    "z_s",
    "incl",
    "tau_2",
    "tau_V_2",
    "z_d_2",
    "h_young",
    "z_young",
)
TRACED_DRAWS = 200
NEGLIGIBLE_SHARE = 1e-3
SIDE_OF_BOUND: dict[str, Literal["upper", "lower"]] = {"min": "upper", "max": "lower"}


def examine(posterior: Posterior) -> Findings:
    model, predictions = cast(DustModel, posterior.model), predict(posterior)
    best, derived = model.expand(posterior.best), _derived(posterior, model)
    fields = quality.structure(predictions)
    fit = quality.goodness_of_fit(predictions, fields)
    summary = {"goodness_of_fit": fit, "structure": fields, **_setting(model)}
    verdicts = [quality.verdict(fit, fields)]
    warnings: list[str] = []
    tables = [quality.structure_table(fields)] if fields else []
    if posterior.converged or posterior.approximate:
        warnings += quality.warnings(predictions, fit, fields)
    if test := posterior.follow_up.get("thick_layer"):
        share = derived_row(derived["thick_share"])
        test = summary["thick_layer"] = test | {"upper_limit": (share["limit"] or {}).get("value")}
        height = percentiles(posterior.column("z_d_2")) if "z_d_2" in posterior.names else None
        verdicts.append(layer_report.verdict(test, share, height, fit))
        tables += [layer_report.alternatives_table(test)] if test["alternatives"] else []
    if halves := posterior.follow_up.get("halves"):
        warnings += quality.halves_warnings(halves)
        tables.append(quality.halves_table(posterior, halves, best["pa"]))
    group = groups.examine(posterior, model, fit)
    return Findings(
        summary=summary | group.summary,
        derived=derived,
        leading=LEADING,
        verdicts=[*verdicts, *group.verdicts],
        warnings=warnings,
        figures=[*_figures(posterior, predictions, best), *_group_figure(posterior, group.summary)],
        tables=[*tables, *group.tables],
        files={"model.fits": lambda path: write_model(path, posterior, best, predictions)},
    )


def _setting(model: DustModel) -> Summary:
    """Likelihoods of other cells, or of pixels, are of other data: their evidences differ."""
    fitted: list[Any] = []
    notes = []
    for view in model.views:
        seen, prefix = view.observation, f"{view.image.name}: " * bool(view.image.suffix)
        fitted += [image[seen.good] for image in (seen.data, seen.sigma) if image is not None]
        fitted += [view.cells.labels] if view.cells else []
        notes += [prefix + note for note in seen.notes.splitlines()]
    return {
        "fixed": model.parameters.fixed,
        "tied": model.parameters.tied,
        "notes": notes,
        "data_fingerprint": fingerprint(fitted),
    }


def _derived(posterior: Posterior, model: DustModel) -> dict[str, Derived]:
    """Where the data only bound a depth, they only bound what follows from it."""
    few = posterior.draws(min(TRACED_DRAWS, posterior.saved.shape[1] - 1)).T
    found = derive(model, posterior.saved, few, posterior.config.truth)
    depth, limits = model.components.depth, {}
    if depth in posterior.names and (bound := posterior.pressed_bound(depth)):
        limits = dict.fromkeys(("dust_mass", "tau_V", "tau_V_edge_on"), SIDE_OF_BOUND[bound])
    thin = False
    if test := posterior.follow_up.get("thick_layer"):
        thin = test["verdict"] != "detected"
    elif (second := depth + "_2") in posterior.names:
        thin = second in posterior.follows_prior or posterior.pressed_bound(second) == "min"
    for name, each in found.items():
        slight = np.median(each.draws) < NEGLIGIBLE_SHARE and np.ptp(each.draws) > 0
        if name.startswith(("thick_share", "dust_above")) and (thin or slight):
            limits[name] = "upper"
    return {name: each._replace(limit=limits.get(name)) for name, each in found.items()}


def _figures(
    posterior: Posterior, predictions: Sequence[Predictions], best: dict[str, float]
) -> Iterator[ReportFigure]:
    model, name = cast(DustModel, posterior.model), posterior.config.name
    stand_in = " Model images in this report are the fast engine's." if model.noisy else ""
    bands = "" if posterior.approximate else ", with 68% and 95% posterior bands"
    for each in predictions:
        suffix, band = each.image.suffix.replace(".", "_"), f": {each.image.name}"
        yield ReportFigure(
            "images" + suffix,
            "Data, model and residuals" + band * bool(suffix),
            pictures.caption(each) + stand_in,
            partial(pictures.draw_images, name, each),
        )
        yield ReportFigure(
            "profiles" + suffix,
            "Profiles" + band * bool(suffix),
            f"Means over the fitted pixels, less the sky{bands}. Direct light, scattered light and "
            "the PSF's wing add up to the model. Triangles are 2 sigma limits."
            + " The grey band is the scatter that arms and clumps may add."
            * bool(each.cells),
            partial(figures.draw_profiles, each, model.kpc_per_arcsec),
        )
    yield ReportFigure(
        "predictive",
        "Posterior predictive check",
        f"Residuals summed in groups, in the data and in {len(predictions[0].check.replicated)} "
        "images drawn from the model"
        + ", each with its own arms and clumps"
        * any(each.cells for each in predictions)
        + ". Data far to the right are a misfit. The last row decides: the fit is poor if its p "
        f"is below {POOR_FIT}.",
        partial(figures.draw_check, {each.image.name: each.check for each in predictions}),
    )
    yield ReportFigure(
        "galaxy",
        "The galaxy without dust, and face-on",
        "The best fit with no PSF and no noise, as it is inclined and as seen from above.",
        partial(pictures.draw_galaxy, model, best),
    )


def _group_figure(posterior: Posterior, summary: Summary) -> Iterator[ReportFigure]:
    model, truth = cast(DustModel, posterior.model), posterior.config.truth
    if (group := summary.get("classification")) and (disc := groups.ultraviolet_disc(model)):
        samples = disc.coordinates(model.parameters.expand(posterior.thinned), group["d25"])
        known = disc.coordinates(truth, group["d25"]) if truth.keys() >= {*disc, "z_d"} else None
        yield ReportFigure(
            "classification",
            "Classification",
            "The dust's scale height against the ultraviolet light's and against its luminosity "
            "per area, each scaled by D25: the 68% and 95% regions, and the median with 68% "
            "intervals.",
            partial(planes.draw_posterior, posterior.config.name, samples, group, known),
        )


def compare(sample: Summary) -> Findings:
    classified = [run for run in sample["runs"] if run.get("classification")]
    weighed = [run for run in sample["runs"] if "dust_mass" in run.get("derived", ())]
    tested = [run for run in weighed if run.get("thick_layer")]
    masses = ReportFigure(
        "sample_dust",
        "Dust masses and thick layers",
        "Medians with 68% and 95% intervals; arrows are 95% limits. Open symbols are quick or "
        "unfinished runs.",
        partial(planes.draw_masses, weighed),
    )
    classes = ReportFigure(
        "sample_classification",
        "Classification",
        "Medians with 68% intervals. Open symbols are quick or unfinished runs.",
        partial(planes.draw_sample, classified),
    )
    by_label = {run["label"]: run for run in sample["runs"]}
    return Findings(
        summary={"headline": HEADLINE},
        verdicts=[
            layer_report.pair_verdict(factor, by_label[factor["run"]])
            for factor in sample["bayes_factors"]
            if {"tau_2", "tau_V_2"} & set(factor["adds"])
        ],
        tables=[layer_report.sample_table(tested)] if tested else [],
        figures=[*[masses] * bool(weighed), *[classes] * bool(classified)],
    )
