"""Whether the dust model describes its images, and whether the galaxy's halves agree."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..report.findings import Summary, Table, Verdict
from ..report.notation import figures, rounding, unit_text
from ..report.posterior import Posterior
from .predictions import Predictions
from .predictive import POOR_FIT, joined

LOWEST_CHI_SQUARE = 0.7  # per pixel; below it, the errors are overstated by a fifth or more
WRONG_NOISE = 1.3  # the factor between the stated noise and that found
RAGGED, DWARFED = 25.0, 50.0  # per cent of structure
MOST_SET_ASIDE = 20.0  # per cent of the light
FAINTEST = 5.0  # the galaxy's signal-to-noise ratio
HALO_SIGMA, HALO_SHARE = 4.0, 0.5  # a misfit off the plane: in noise, and of the model's light
DISAGREEMENT = 3.0  # sigma, between the halves
QUESTION = "A good fit?"


def structure(predictions: Sequence[Predictions]) -> dict[str, Summary]:
    """For each image that has a structure field."""
    return {
        each.image.name: {
            "strength": fit.per_cent(np.sqrt(fit.structure_covariance.diagonal())),
            "inferred": fit.per_cent(fit.structure),
            "residuals": fit.per_cent(fit.deviates(fit.expected)),
            "unit": "%",
            "noise_scale": fit.noise_scale,
            "cells": len(fit.kept),
            "outliers": np.count_nonzero(~fit.kept),
            "light_set_aside": 100 * np.average(~fit.kept, weights=fit.light.clip(1e-300)),
        }
        for each in predictions
        if (fit := each.cells)
    }


def goodness_of_fit(predictions: Sequence[Predictions], fields: Mapping[str, Summary]) -> Summary:
    check = joined({each.image.name: each.check for each in predictions})
    signal = math.hypot(*map(_signal_to_noise, predictions))
    doubt = next(_doubts(fields, signal), None)
    halo = next(filter(None, map(_off_plane, predictions)), None)
    return {
        "good": check.p_value >= POOR_FIT and not doubt and not halo,
        "doubt": doubt,
        "off_plane": halo,
        "p_value": check.p_value,
        "worst": check.worst,
        "p_values": check.p_values,
        "signal_to_noise": signal,
        "chi_square": sum(each.chi_square[each.fitted].sum() for each in predictions),
        "pixels": sum(each.fitted.sum() for each in predictions),
    }


def _signal_to_noise(predictions: Predictions) -> float:
    """The galaxy's, by a matched filter, against the noise that was found."""
    if fit := predictions.cells:
        return float(np.linalg.norm(fit.light / fit.noise / fit.white_noise))
    seen = predictions.observation
    noise = (np.sqrt(predictions.expected) if seen.sigma is None else seen.sigma)[seen.good]
    return float(np.linalg.norm(predictions.light[seen.good] / noise))


def _off_plane(predictions: Predictions) -> str | None:
    """Light that the model misses on both sides of the disc, and the field may take for sky."""
    profile = predictions.vertical
    offsets, seen = profile.strip.offsets, profile.data - profile.best["sky"]
    light = sum(part for name, part in profile.best.items() if name != "sky")
    for height in offsets[offsets > 0] if predictions.cells else ():
        sides = np.array([offsets >= height, offsets <= -height])
        found, expected, noise = sides @ seen, sides @ light, np.sqrt(sides @ profile.error**2)
        allowed = np.maximum(HALO_SIGMA * noise, HALO_SHARE * abs(expected))
        if sides.any(1).all() and max(
            (found - expected > allowed).all(), (expected - found > allowed).all()
        ):
            return (
                f"Beyond {height:.2g} arcsec on both sides of the plane, {predictions.image.name} "
                f"has far {'more' if found[0] > expected[0] else 'less'} light than the model."
            )
    return None


def _doubts(fields: Mapping[str, Summary], signal: float) -> Iterator[str]:
    """What no predictive check can object to, as a field that is strong enough explains all."""
    if signal < FAINTEST:
        yield f"The galaxy stands only {signal:.1f} sigma above the noise."
    for name, field in fields.items():
        if not field["inferred"] <= DWARFED:
            yield f"The smooth model misses {field['inferred']:.0f}% (rms) of the light in {name}."
        if field["light_set_aside"] > MOST_SET_ASIDE:
            yield f"Outliers cover {field['light_set_aside']:.0f}% of the light in {name}."


def verdict(fit: Summary, fields: Mapping[str, Summary]) -> Verdict:
    measures = {"p_fit": fit["p_value"]}
    like = f"those of images drawn from the model (posterior predictive p = {fit['p_value']:.2g})"
    shares = ", ".join(f"{field['inferred']:.2g}% in {name}" for name, field in fields.items())
    allowed = f" Arms and clumps are allowed for: {shares}." * bool(fields)
    if fit["good"]:
        detail = f"The residuals look like {like}.{allowed}"
        return Verdict(QUESTION, "Yes", detail, "good", measures)
    if fit["p_value"] >= POOR_FIT and fit["signal_to_noise"] < FAINTEST:
        return Verdict(QUESTION, "Undecided", fit["doubt"], measures=measures)
    excess = f"The residuals exceed {like}, most of all in '{fit['worst']}'.{allowed}"
    return Verdict(QUESTION, "No", fit["doubt"] or fit["off_plane"] or excess, "bad", measures)


def warnings(
    predictions: Sequence[Predictions], fit: Summary, fields: Mapping[str, Summary]
) -> Iterator[str]:
    if not fit["good"] and fit["signal_to_noise"] >= FAINTEST:
        yield (
            "The model does not describe the data, so the intervals may be too narrow or biased. "
            "Look in the residuals for an unmasked source, a bulge, a second disc or a wrong PSF."
        )
    for name, field in fields.items():
        if not 1 / WRONG_NOISE < field["noise_scale"] < WRONG_NOISE:
            yield (
                f"The noise in {name} is {field['noise_scale']:.2g} times what is stated for it. "
                "The fit uses what it found."
            )
        if RAGGED < field["inferred"] <= DWARFED:
            yield (
                f"The structure in {name} is {field['inferred']:.0f}% of the light. If it is alike "
                "in both halves, a further component would describe it, and narrow the intervals."
            )
    for each in predictions:
        chi_square = each.chi_square[each.fitted]
        low = chi_square.mean() < min(LOWEST_CHI_SQUARE, 1 - 4 * np.sqrt(2 / len(chi_square)))
        if low and not each.cells and each.observation.sigma is not None:
            yield (
                f"Chi-square per pixel is only {chi_square.mean():.2f} in {each.image.name}: the "
                "errors are overstated, or neighbouring pixels share their noise."
            )


def structure_table(fields: Mapping[str, Summary]) -> Table:
    header = ["image", "strength", "inferred", "residuals", "noise / stated", "cells", "outliers"]
    rows = [
        [
            name,
            *(f"{field[key]:.1f}%" for key in ("strength", "inferred", "residuals")),
            f"{field['noise_scale']:.2f}",
            *(f"{field[key]:,}" for key in ("cells", "outliers")),
        ]
        for name, field in fields.items()
    ]
    note = (
        "Rms shares of the galaxy's light. The strength is what the likelihood allows for, "
        "'inferred' is what shows in this image, and the residuals include the noise. Outliers are "
        "cells that were set aside."
    )
    return Table("Structure", header, rows, note)


def halves_warnings(halves: Mapping[str, Summary]) -> Iterator[str]:
    sigmas = {name: abs(row["sigma"]) for name, row in halves.items()}
    if apart := [f"{name} ({gap:.1f} sigma)" for name, gap in sigmas.items() if gap > DISAGREEMENT]:
        yield (
            f"The galaxy's two halves disagree on {', '.join(apart)}. It is lopsided or warped, or "
            "the intervals are too narrow: quote the difference as well."
        )


def halves_table(posterior: Posterior, halves: Mapping[str, Summary], pa: float) -> Table:
    units, rows = {each.name: each.unit for each in posterior.parameters}, []
    for name, row in halves.items():
        value, error = max(row["values"], key=abs), min(row["errors"])
        shown = rounding(value - error, value, value + error)
        turns = posterior.turns[posterior.names.index(name)]
        pairs = zip(row["values"], row["errors"], strict=True)
        rows.append(
            [
                name,
                *(
                    f"{shown.digits(x + turns)} \N{PLUS-MINUS SIGN} {shown.digits(e)}"
                    for x, e in pairs
                ),
                unit_text(units[name], shown.exponent),
                figures(row["sigma"], "+z.1f"),
                "disagree" * (abs(row["sigma"]) > DISAGREEMENT),
            ]
        )
    sides = [f"towards PA {round(pa + turn) % 360}\N{DEGREE SIGN}" for turn in (0, 180)]
    note = "Each half is fitted alone, with Gaussian errors."
    return Table("The two halves", ["parameter", *sides, "unit", "sigma", ""], rows, note)
