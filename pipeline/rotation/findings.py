"""The rotation model's part of the report."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from astropy import table as astropy_table
from astropy.io import fits

from ..arrays import Floats
from ..report.estimates import fingerprint, percentiles
from ..report.findings import Findings, ReportFigure, Summary, Table, Verdict
from ..report.fitsheader import label
from ..report.posterior import Posterior
from .choices import describe_beam, flags
from .derived import derive
from .field import UNITS
from .figures import draw_curves, draw_major_axis, draw_maps, draw_residuals
from .maps import map_hdu
from .predictions import FEWEST_IN_RING, Fit
from .priors import expected_shape

CORRELATED = 0.2  # between neighbours: beyond it, and beyond chance, intervals are too narrow
MANY_OUTLIERS = 0.1
DWARFED = 2.0  # the residuals' rms over the rotation's
RADIAL_SIGN = " Radial speeds have the right sign if the side at pa + 90\N{DEGREE SIGN} is farther."
EDGE_ON = 0.22  # an axis ratio
NEARBY = 1e-3  # a smaller redshift is not worth a remark


def examine(posterior: Posterior) -> Findings:
    fit = Fit(posterior)
    curves = _curve_table(fit)
    summary = _summarise(fit, curves)
    return Findings(
        summary=summary,
        derived=derive(fit),
        verdicts=[
            _judge_rotation(fit, curves),
            _judge_beam(fit),
            _judge_residuals(fit, summary["residuals"]),
        ],
        warnings=list(_warnings(fit)),
        figures=_figures(fit),
        tables=[_page_table(fit, curves)],
        files={
            "curves.ecsv": lambda path: curves.write(path, format="ascii.ecsv"),
            "model.fits": lambda path: _write_model(fit, path),
        },
    )


def _curve_table(fit: Fit) -> Any:
    covered = fit.ring_counts >= FEWEST_IN_RING
    table = astropy_table.Table({"radius": fit.radii[covered], "points": fit.ring_counts[covered]})
    table["radius"].unit, table.meta["converged"] = "arcsec", fit.posterior.converged
    if scale := fit.model.config.target.kpc_per_arcsec:
        table.add_column(scale * fit.radii[covered], 1, "radius_kpc")
        table["radius_kpc"].unit = "kpc"
    sines = np.sin(np.radians([[values["incl"]] for values in fit.draws]))
    rescaled = {
        "v_rot_sin_i": fit.curves["v_rot"] * sines,
        "v_rot_rest": fit.curves["v_rot"] / fit.data["stretch"],
    }
    for name, draws in (fit.curves | rescaled | fit.sides).items():
        rows = [percentiles(at) | {"mean": at.mean(), "sd": at.std()} for at in draws.T[covered]]
        for key in rows[0]:
            heading = name if key == "median" else f"{name}_{key}"
            table[heading] = astropy_table.Column([row[key] for row in rows], unit="km/s")
    return table


def _summarise(fit: Fit, curves: Any) -> Summary:
    summary: Summary = {
        "data_fingerprint": fingerprint(fit.data[name] for name in UNITS),
        "points": {"used": len(fit.model.v), "outliers": int(np.sum(~fit.model.used))},
        "beam": {
            "fwhm": fit.beam if "beam" in fit.data else None,
            "untrusted_within": fit.untrusted_within,
        },
        "centre_modes": fit.centre_modes,
        "residuals": {
            "rms": np.sqrt(np.mean(fit.residuals**2)),
            "rms_over_rotation": fit.misfit,
            "mean_chi_square": np.mean(fit.whitened**2),
            "neighbour_correlation": fit.neighbour_correlation(fit.standardised),
            "unmodelled_correlation": fit.neighbour_correlation(fit.whitened),
        },
        "curves": {name: curves[name].tolist() for name in curves.colnames},
    }
    if fit.model.flow.bar_terms:
        summary["bar_pa"] = percentiles(_bar_on_sky(fit))
    return summary


def _bar_on_sky(fit: Fit) -> Floats:
    """Draws of the bar's position angle, about a median in [0, 180)."""
    pa, incl, azimuth = np.radians([[d["pa"], d["incl"], d["bar_angle"]] for d in fit.draws]).T
    projected = np.arctan2(np.sin(azimuth) * np.cos(incl), np.cos(azimuth))
    angles: Floats = np.degrees(pa + azimuth + np.angle(np.exp(1j * (projected - azimuth))))
    angles += 90 * _bar_is_negative(fit)
    return angles - 180 * float(np.median(angles) // 180)


def _bar_is_negative(fit: Fit) -> bool:
    """Whether `bar_angle` is the bar's minor axis, which fits as well with its speeds reversed."""
    return bool(np.nansum((fit.curves["v_2t"] + fit.curves["v_2r"]) * fit.ring_counts) < 0)


def _judge_rotation(fit: Fit, curves: Any) -> Verdict:
    # The outermost rings are thinly sampled, so the radius is one that encloses most points.
    row = curves[np.abs(curves["radius"] - np.percentile(fit.disc_radii, 75)).argmin()]
    at_rest = ""
    if abs(fit.data["stretch"] - 1) > NEARBY:
        at_rest = (
            f" In the galaxy's rest frame that is {row['v_rot_rest']:.0f} km/s, taking the file's "
            f"velocities for {fit.data['convention']} ones."
        )
    question = "How fast does it turn?"
    if fit.misfit > DWARFED or row["v_rot_p2.5"] <= 0:
        detail = "No rotation stands out from the residuals, so the curves mean little."
        return Verdict(question, "Not measured", detail, "bad")
    return Verdict(
        question,
        f"{row['v_rot']:.0f} km/s",
        f"{row['v_rot_p16']:.0f} to {row['v_rot_p84']:.0f} km/s (68%) at {row['radius']:.3g} "
        f"arcsec, with an inclination of {fit.median['incl']:.0f}\N{DEGREE SIGN} and the receding "
        f"side at {fit.median['pa'] % 360:.0f}\N{DEGREE SIGN}.{at_rest}",
        measures={"v_rot": round(row["v_rot"], 1), "v_rot_radius": round(row["radius"], 3)},
    )


def _judge_beam(fit: Fit) -> Verdict:
    question = "Is beam smearing allowed for?"
    if "beam" in fit.data:
        return Verdict(question, "Yes", describe_beam(fit.data), "good")
    detail = f"Do not trust the speeds within about {fit.untrusted_within:.2g} arcsec."
    return Verdict(question, "No", detail)


def _judge_residuals(fit: Fit, residuals: Summary) -> Verdict:
    question = "Are the residuals described?"
    detail = (
        f"They scatter by {residuals['rms']:.3g} km/s, and neighbours correlate at "
        f"{residuals['neighbour_correlation']:.2f}"
    )
    if fit.model.residuals.neighbours:
        detail += f"; {residuals['unmodelled_correlation']:.2f} is left after the fitted covariance"
    if fit.misfit > 1:
        cause = "check that the file holds velocities, and the priors of v_sys and the centre"
        return Verdict(question, "No", f"{detail}. They exceed the rotation: {cause}.", "bad")
    if _is_correlated(fit):
        return Verdict(question, "No", f"{detail}. The intervals are too narrow.", "bad")
    return Verdict(question, "Yes", f"{detail}.", "good")


def _is_correlated(fit: Fit) -> bool:
    chance = 4 / np.sqrt(len(fit.whitened))
    return bool(fit.neighbour_correlation(fit.whitened) > max(CORRELATED, chance))


def _warnings(fit: Fit) -> Iterator[str]:
    model, data = fit.model, fit.data
    yield from flags(data)
    if "beam" not in data:
        yield (
            f"No beam was modelled. If it is about {fit.beam:.2g} arcsec wide, as the sampling and "
            f"the noise suggest, the speeds within {fit.untrusted_within:.2g} arcsec cannot be "
            "trusted: they are too low, and so is the inclination. Give data.psf."
        )
    if min(model.light.get("axis_ratio", 1), expected_shape(model.config, data)[0]) < EDGE_ON:
        yield (
            "The galaxy is nearly edge-on. Sight lines then cross many radii, which a thin disc "
            "does not describe: its inclination and inner v_rot_sin_i will be too low. Consider "
            "fixing parameters.incl."
        )
    if fit.centre_modes > 1:
        yield (
            f"The centre is multimodal, with {fit.centre_modes} separate peaks: its median may "
            "lie between them. See the pairs plot, and narrow the priors of x_c and y_c if you can."
        )
    if "incl" in fit.posterior.follows_prior:
        yield (
            "The inclination only follows its prior, and the speeds scale as 1 / sin(incl): "
            "they are as good as target.axis_ratio, or that prior, is."
        )
    if not model.residuals.neighbours and _is_correlated(fit):
        yield (
            "The residuals are correlated but were fitted as independent, so the intervals are too "
            "narrow. Use rotation.residuals: correlated."
        )
    if model.flow.bar_terms and model.flow.expansion:
        yield (
            "A bar and an expansion share one pattern on the sky: only the priors divide it among "
            "v_rot, v_exp and the bar."
        )
    if model.flow.bar_terms and _bar_is_negative(fit):
        yield "The bar's speeds are negative, so bar_angle is its minor axis; bar_pa is the major."
    yield from _data_warnings(int(data["outlier"].sum()), fit)


def _data_warnings(outliers: int, fit: Fit) -> Iterator[str]:
    if outliers and fit.model.used.all():
        yield f"{outliers} velocities look like outliers but were fitted; see rotation.outliers."
    elif outliers > MANY_OUTLIERS * len(fit.data["v"]):
        yield f"{outliers} of {len(fit.data['v'])} velocities were set aside as outliers."
    if fit.data["dropped"]:
        yield f"{fit.data['dropped']} velocities were left out for want of a position or an error."
    if not fit.data["dv"].any():
        unused = ", ".join(map(str, fit.data.get("unused", ())))
        hint = unused and f" These parts of the file were not used: {unused}."
        yield f"The velocities came without errors, so the field's scatter stands in.{hint}"


def _true_curves(fit: Fit) -> dict[str, Floats]:
    """A mock's curves, if its truth holds this model's rotation curve."""
    model, truth = fit.model, fit.posterior.config.truth
    needed = {*model.flow.profiles["v_rot"], "incl", "r_turn"} & set(model.parameters.names)
    if not truth or not needed <= truth.keys():
        return {}
    values = model.expand(dict.fromkeys(model.parameters.names, 0.0) | truth)
    return model.flow.curves(values, fit.radii)


def _figures(fit: Fit) -> list[ReportFigure]:
    return [
        ReportFigure(
            "curves",
            "Velocity curves",
            "Medians with 68% and 95% bands, at the radii that have data; and each side fitted "
            "apart, on the same geometry, with its 68% band."
            + (RADIAL_SIGN if len(fit.curves) > 1 else ""),
            lambda: draw_curves(fit, _true_curves(fit)),
        ),
        ReportFigure(
            "major_axis",
            "Along the major axis",
            "The velocities nearest the major axis, the model at the same points, and the "
            "projected rotation curve, which is what would be seen with no beam.",
            lambda: draw_major_axis(fit),
        ),
        ReportFigure(
            "maps",
            "Data, model and residuals",
            "The model is the posterior mean, with its receding major axis (solid), a circle "
            "in its plane (dotted) and any bar (dashed). Crosses mark outliers, set aside.",
            lambda: draw_maps(fit.data, fit.model.used, fit.disc, fit.median),
        ),
        ReportFigure(
            "residuals",
            "The residuals' correlation",
            "Correlation against separation, and the distribution. If the noise model holds, what "
            "is left is uncorrelated and follows a unit normal.",
            lambda: draw_residuals(fit),
        ),
    ]


def _page_table(fit: Fit, curves: Any) -> Table:
    def cell(row: Any, name: str) -> str:
        if np.isnan(row[name]):
            return ""
        return f"{row[name]:.1f} ({row[f'{name}_p16']:.1f} to {row[f'{name}_p84']:.1f})"

    radii = {"radius": "arcsec"} | ({"radius_kpc": "kpc"} if "radius_kpc" in curves.columns else {})
    speeds = [*fit.curves, *fit.sides]
    rows = [
        [*(f"{row[name]:.3g}" for name in radii), *(cell(row, name) for name in speeds)]
        for row in curves[4::5]
    ]
    header = [*(f"Radius ({unit})" for unit in radii.values()), *(f"{n} (km/s)" for n in speeds)]
    return Table("Velocity curves", header, rows, "Medians and 68% intervals; see curves.ecsv.")


def _write_model(fit: Fit, path: Path) -> None:
    """A table of the points and, for a map, images on its own pixels."""
    data, used = fit.data, fit.model.used
    speeds = {"model": fit.disc, "residual": data["v"] - fit.disc}
    for name, values in zip(("v_true", "v_true_sd"), fit.true_velocities, strict=True):
        speeds[name] = np.full(len(used), np.nan)
        speeds[name][used] = values
    points = astropy_table.Table(
        {name: data[name] for name in UNITS} | speeds | {"used": used},
        units=UNITS | dict.fromkeys(speeds, "km/s"),
        meta={"EXTNAME": "POINTS"},
    )
    hdus = fits.HDUList([fits.PrimaryHDU(), fits.table_to_hdu(points)])
    label(hdus[0].header, fit.posterior)
    if "owner" in data:
        for name, values in {"data": data["v"], **speeds}.items():
            hdus.append(map_hdu(data, name.upper(), values))
    hdus.writeto(path, overwrite=True)
