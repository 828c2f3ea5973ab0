"""The dust model's part of the report."""

from collections.abc import Iterator
from functools import partial
from typing import Literal, cast

import numpy as np

from ..report.estimates import fingerprint
from ..report.findings import Derived, Findings, ReportFigure, Summary, Verdict
from ..report.notation import interval
from ..report.posterior import Posterior
from . import figures, groups, planes
from .derived import derive
from .model import DustModel
from .model_fits import write_model
from .predictions import Predictions, predict
from .predictive import POOR_FIT

HEADLINE = ("log_L", "tau", "z_d", "z_s", "incl")
TRACED_DRAWS = 200
NEGLIGIBLE_SHARE = 1e-3
SIDE_OF_BOUND: dict[str, Literal["upper", "lower"]] = {"min": "upper", "max": "lower"}
LOWEST_CHI_SQUARE = 0.7  # per pixel; below it, the errors are overstated by a fifth or more


def examine(posterior: Posterior) -> Findings:
    model = cast(DustModel, posterior.model)
    observation, predictions = model.images[0].observation, predict(posterior)
    fit = _goodness_of_fit(predictions)
    group = (
        groups.classify(posterior, model, model.d25)
        if model.d25 and len(model.images) == 1
        else None
    )
    others = groups.under_other_priors(posterior, model)
    height = model.parameters.tied.get("z_s", "z_s")
    measured = height in posterior.names and height not in posterior.follows_prior
    verdicts = [_fit_verdict(fit), groups.verdict(group, others, measured, fits=fit["good"])]
    fitted = [
        image[observation.good]
        for image in (observation.data, observation.sigma)
        if image is not None
    ]
    best = model.parameters.expand(posterior.best.values())
    return Findings(
        summary={
            "goodness_of_fit": fit,
            **({"classification": group} if group else {}),
            "other_priors": others,
            "fixed": model.parameters.fixed,
            "tied": model.parameters.tied,
            "notes": observation.notes.splitlines(),
            "data_fingerprint": fingerprint(fitted),
        },
        derived=_derived(posterior, model),
        verdicts=verdicts,
        warnings=list(_warnings(fit, observation.sigma is not None)) if posterior.converged else [],
        figures=list(_figures(posterior, predictions, best["pa"], group)),
        tables=[groups.priors_table(posterior, others, group)] if others else [],
        files={"model.fits": lambda path: write_model(path, posterior, best, predictions)},
    )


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
        if name.startswith(("thick_share", "dust_above")):
            slight = np.median(each.draws) < NEGLIGIBLE_SHARE and np.ptp(each.draws) > 0
            limits |= {name: "upper"} if thin or slight else {}
    return {name: each._replace(limit=limits.get(name)) for name, each in found.items()}


def _goodness_of_fit(predictions: Predictions) -> Summary:
    check = predictions.check
    return {
        "good": check.p_value >= POOR_FIT,
        "p_value": check.p_value,
        "worst": check.worst,
        "p_values": check.p_values,
        "chi_square": np.nansum(predictions.chi_square),
        "pixels": predictions.observation.good.sum(),
    }


def _fit_verdict(fit: Summary) -> Verdict:
    measures = {"p_fit": fit["p_value"]}
    p_value = f"posterior predictive p = {fit['p_value']:.2g}"
    if fit["good"]:
        detail = f"The residuals look like those of images drawn from the model ({p_value})."
        return Verdict("A good fit?", "Yes", detail, "good", measures)
    detail = (
        f"The residuals exceed those of images drawn from the model ({p_value}), "
        f"most of all in '{fit['worst']}'."
    )
    return Verdict("A good fit?", "No", detail, "bad", measures)


def _warnings(fit: Summary, gaussian: bool) -> Iterator[str]:
    if not fit["good"]:
        yield (
            "The model does not describe the image within its noise, so the intervals are too "
            "narrow and may be biased. Look in the residual for an unmasked source, a bulge, a "
            "second disc or a wrong PSF."
        )
    expected_scatter = np.sqrt(2 / fit["pixels"])
    per_pixel = fit["chi_square"] / fit["pixels"]
    if gaussian and per_pixel < min(LOWEST_CHI_SQUARE, 1 - 4 * expected_scatter):
        yield (
            f"Chi-square per pixel is only {per_pixel:.2f}: the errors are overstated, "
            "or neighbouring pixels share their noise."
        )


def _figures(
    posterior: Posterior, predictions: Predictions, pa: float, group: Summary | None
) -> Iterator[ReportFigure]:
    model, name = cast(DustModel, posterior.model), posterior.config.name
    kernel = figures.smoothing(predictions.expected)
    replicas = len(predictions.check.replicated)
    stand_in = " Model images in this report are the fast engine's." if model.noisy else ""
    yield ReportFigure(
        "images",
        "Data, model and residuals",
        "The best fit, on the image's own pixels; masked ones are blank. The last panel is data "
        f"minus model under a Gaussian of sigma {kernel:g} pixels.{stand_in}",
        partial(figures.draw_images, name, predictions),
    )
    yield ReportFigure(
        "profiles",
        "Profiles",
        "Means over the unmasked pixels across and along the disc, with 68% and 95% posterior "
        "bands. The four components add up to the model. The scale is linear below its lowest "
        "power of ten.",
        partial(figures.draw_profiles, predictions, pa, model.kpc_per_arcsec),
    )
    yield ReportFigure(
        "predictive",
        "Posterior predictive check",
        f"Residuals summed in groups of pixels, in the data and in {replicas} noisy images drawn "
        "from the posterior. Data far to the right are a misfit. The last row decides: the fit is "
        f"poor if its p is below {POOR_FIT}.",
        partial(figures.draw_check, predictions.check),
    )
    if group:
        samples = groups.coordinates(model.parameters.expand(posterior.thinned), group["d25"])
        known = posterior.config.truth.keys() >= {"z_s", "z_d", "log_L"}
        truth = groups.coordinates(posterior.config.truth, group["d25"]) if known else None
        yield ReportFigure(
            "classification",
            "Classification",
            "The dust's scale height against the light's and against the luminosity per area, each "
            "scaled by D25: the 68% and 95% regions, and the median with 68% intervals.",
            partial(planes.draw_posterior, name, samples, group, truth),
        )


def compare(sample: Summary) -> Findings:
    runs = [run for run in sample["runs"] if run.get("classification")]
    entry = ReportFigure(
        "sample_classification",
        "Classification",
        "Medians with 68% intervals. Open symbols are unfinished runs.",
        partial(planes.draw_sample, runs),
    )
    by_label = {run["label"]: run for run in sample["runs"]}
    layers = [
        _layer_verdict(factor, by_label[factor["run"]])
        for factor in sample["bayes_factors"]
        if "tau_2" in factor["adds"]
    ]
    return Findings(
        summary={"headline": HEADLINE}, verdicts=layers, figures=[entry] if runs else []
    )


def _layer_verdict(factor: Summary, run: Summary) -> Verdict:
    answer = "Yes" if factor["ln_b"] > 0 else "No"
    answer = f"{answer}: {factor['strength']} evidence" if factor["favours"] else "Undecided"
    detail = (
        f"{factor['run']} over {factor['against']}: "
        f"ln B = {factor['ln_b']:+.2f} +/- {factor['error']:.2f}."
    )
    if answer.startswith("Yes") and (height := run["parameters"].get("z_d_2")):
        detail += f" Its scale height is {interval(height)} kpc."
    return Verdict("A second dust layer?", answer, detail)
