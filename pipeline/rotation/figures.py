"""Pictures of a velocity field, its curves and its residuals."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse
from matplotlib.transforms import Affine2D
from scipy.spatial import KDTree

from ..arrays import Arrays, Bools, Floats
from ..report.style import BLUE, GREEN, GREY, ORANGE, PAGE, PURPLE, RED, draw_bands, new_figure

if TYPE_CHECKING:
    from .predictions import Fit

SPEED = r"km s$^{-1}$"
RASTER = 300  # pixels across a table's picture
PROFILES = {
    "v_rot": (r"$v_\mathrm{rot}$", "black"),
    "v_exp": (r"$v_\mathrm{exp}$", ORANGE),
    "v_2t": (r"$v_\mathrm{2,t}$ (bar, tangential)", GREEN),
    "v_2r": (r"$v_\mathrm{2,r}$ (bar, radial)", PURPLE),
}
SIDES = {"v_receding": ("Receding side", RED), "v_approaching": ("Approaching side", BLUE)}


def draw_maps(data: Arrays, used: Bools, disc: Floats, values: Mapping[str, float]) -> Figure:
    """Data, disc and residuals, with north up and east left."""
    figure = new_figure(PAGE, 3.3)
    panels = figure.subplots(1, 3, sharex=True, sharey=True)
    owner, to_sky = _pixels(data)
    systemic, residuals = values["v_sys"], data["v"] - disc
    amplitude, scatter = (
        np.percentile(np.abs(field[used]), 99) for field in (data["v"] - systemic, residuals)
    )
    fields = {
        "Data": (data["v"] - systemic, amplitude, "RdBu_r"),
        "Model": (disc - systemic, amplitude, "RdBu_r"),
        "Data \N{MINUS SIGN} model": (residuals, scatter, "PuOr_r"),
    }
    images = []
    for axes, (title, (field, limit, colours)) in zip(panels, fields.items(), strict=True):
        picture = np.where(owner >= 0, field[owner], np.nan)
        images.append(axes.imshow(picture, cmap=colours, vmin=-limit, vmax=limit))
        images[-1].set_transform(Affine2D(np.vstack([to_sky, [0, 0, 1]])) + axes.transData)
        axes.set(title=title, xlabel="East (arcsec)", facecolor="0.85")
    _frame(panels[0], data)
    _mark_disc(panels[1], values, float(data["guess_reach"]))
    if "beam" in data:
        _mark_beam(panels[0], *data["beam"])
    for axes in panels[::2]:
        axes.plot(data["x"][~used], data["y"][~used], "x", color="black", ms=2, mew=0.4)
    bar: dict[str, Any] = {"location": "bottom", "extend": "both"}
    label = rf"$v - v_\mathrm{{sys}}$ ({SPEED})"
    figure.colorbar(images[0], ax=panels[:2], label=label, aspect=42, **bar)
    figure.colorbar(images[2], ax=panels[2], label=f"Residual ({SPEED})", aspect=20, **bar)
    return figure


def _pixels(data: Arrays) -> tuple[Any, Floats]:
    """An image of each pixel's point, and its place on the sky. A table's points become cells."""
    if "owner" in data:
        return data["owner"], data["to_sky"]
    positions = np.column_stack([data["x"], data["y"]])
    tree = KDTree(positions)
    cell = 0.7 * np.minimum(tree.query(positions, [5])[0][:, 0], 3 * data["guess_spacing"])
    corner = positions.min(axis=0) - cell.max()
    step = (np.ptp(positions, axis=0).max() + 2 * cell.max()) / RASTER
    distance, owner = tree.query(corner + step * np.indices((RASTER, RASTER)).T)
    return np.where(distance <= cell[owner], owner, -1), np.column_stack([step * np.eye(2), corner])


def _frame(axes: Axes, data: Arrays) -> None:
    x, y = data["x"], data["y"]
    half = 0.52 * max(np.ptp(x), np.ptp(y)) + data["guess_spacing"]
    east, north = (x.min() + x.max()) / 2, (y.min() + y.max()) / 2
    axes.set(xlim=(east + half, east - half), ylim=(north - half, north + half))
    axes.set_ylabel("North (arcsec)")


def _mark_beam(axes: Axes, major: float, minor: float, pa: float) -> None:
    east, north = axes.get_xlim()[0] - 0.7 * major, axes.get_ylim()[0] + 0.7 * major
    axes.add_patch(Ellipse((east, north), major, minor, angle=90 - pa, fill=False, hatch="////"))


def _mark_disc(axes: Axes, values: Mapping[str, float], reach: float) -> None:
    """A circle in the disc, the receding major axis and the bar's axis."""
    pa, flattening = np.radians(values["pa"]), np.cos(np.radians(values["incl"]))
    to_sky = np.array([[np.sin(pa), np.cos(pa)], [np.cos(pa), -np.sin(pa)]]) * [1, flattening]

    def plot(radius: Any, azimuth: Any, style: str) -> None:
        east, north = to_sky @ (np.array([np.cos(azimuth), np.sin(azimuth)]) * radius * reach)
        axes.plot(values["x_c"] + east, values["y_c"] + north, style, color="black", lw=0.6)

    plot(0.6, np.linspace(0, 2 * np.pi, 100), ":")
    plot([0, 0.6], np.zeros(2), "-")
    if "bar_angle" in values:
        plot([-0.4, 0.4], np.radians([values["bar_angle"]] * 2), "--")


def draw_curves(fit: "Fit", truth: Mapping[str, Floats]) -> Figure:
    several = len(fit.curves) > 1
    figure = new_figure(PAGE * 0.75, 4.4 if several else 3.0)
    heights = [3, 2][: 1 + several]
    panels = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for name, draws in fit.curves.items():
        axes, (label, colour) = panels[0 if name == "v_rot" else 1], PROFILES[name]
        draw_bands(axes, fit.radii, draws, colour, label)
        if name in truth:
            axes.plot(
                fit.radii, truth[name], ":", color=GREEN, label="Truth" if name == "v_rot" else None
            )
    for name, draws in fit.sides.items():
        (label, colour), (low, median, high) = SIDES[name], np.percentile(draws, [16, 50, 84], 0)
        panels[0].fill_between(fit.radii, low, high, color=colour, alpha=0.15, linewidth=0)
        panels[0].plot(fit.radii, median, "--", color=colour, label=label)
    if "beam" in fit.data:
        panels[0].axvline(fit.beam, color=GREY, linestyle=":", label="Beam FWHM")
    else:
        edge = min(fit.untrusted_within, fit.radii[-1])
        panels[0].axvspan(0, edge, color=GREY, alpha=0.12, linewidth=0, label="Smeared")
    _add_kpc(panels[0], fit, "Radius")
    for axes in panels:
        axes.axhline(0, color=GREY, linewidth=0.5)
        axes.set_ylabel(f"Speed ({SPEED})")
        axes.legend()
    panels[-1].set(xlabel="Radius in the disc (arcsec)", xlim=(0, None))
    return figure


def _add_kpc(axes: Axes, fit: "Fit", name: str) -> None:
    if scale := fit.model.config.target.kpc_per_arcsec:
        top = axes.secondary_xaxis(
            "top", (lambda x: np.multiply(x, scale), lambda x: np.divide(x, scale))
        )
        top.set_xlabel(f"{name} (kpc)")
        axes.tick_params(top=False, which="both")


def draw_major_axis(fit: "Fit") -> Figure:
    figure = new_figure(PAGE * 0.75, 4.2)
    speeds, residuals = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    model, (along, across) = fit.model, fit.offsets
    slit = np.abs(across) <= max(0.6 * model.guess["spacing"], np.percentile(np.abs(across), 5))
    x, dv, systemic = along[slit], model.dv[slit], fit.median["v_sys"]
    dots: dict[str, Any] = {"fmt": "o", "color": "black", "ms": 2, "elinewidth": 0.5}
    speeds.errorbar(x, model.v[slit] - systemic, dv, label="Data", **dots)
    seen = fit.disc[model.used][slit] - systemic
    speeds.plot(x, seen, "s", color=ORANGE, ms=3.5, mfc="none", mew=0.7, label="Model, as seen")
    radii = np.linspace(0, min(np.abs(x).max(), fit.radii[-1]), 80)
    sines = np.sin(np.radians([[values["incl"]] for values in fit.draws]))
    projected = fit.profiles(radii)["v_rot"] * sines
    both = np.hstack([-projected[:, ::-1], projected])
    draw_bands(speeds, np.append(-radii[::-1], radii), both, BLUE, r"$v_\mathrm{rot} \sin i$")
    speeds.set_ylabel(rf"$v - v_\mathrm{{sys}}$ ({SPEED})")
    speeds.legend(loc="upper left")
    _add_kpc(speeds, fit, "Offset")
    residuals.errorbar(x, fit.residuals[slit], dv, **dots)
    residuals.axhline(0, color=GREY, linewidth=0.5)
    residuals.set(xlabel="Offset towards the receding side (arcsec)", ylabel="Residual")
    return figure


def draw_residuals(fit: "Fit") -> Figure:
    figure = new_figure(PAGE, 2.6)
    correlation, spread = figure.subplots(1, 2)
    separation, residuals, whitened = fit.correlogram
    series = [("Residuals", ORANGE, residuals, fit.standardised)]
    if fit.model.residuals.neighbours:
        series.append(("After the fitted correlation", BLUE, whitened, fit.whitened))
    edges = np.linspace(-6, 6, 49)
    for label, colour, curve, values in series:
        correlation.plot(separation, curve, "o-", color=colour, label=label)
        spread.stairs(np.histogram(values.clip(-6, 6), edges, density=True)[0], edges, color=colour)
    correlation.axhline(0, color=GREY, linewidth=0.5)
    correlation.set(xlabel="Separation (arcsec)", ylabel="Correlation", xlim=(0, None))
    correlation.legend()
    spread.plot(edges, np.exp(-(edges**2) / 2) / np.sqrt(2 * np.pi), "k:", label="Unit normal")
    spread.set(xlabel="Residual / its expected scatter", ylabel="Density", yscale="log")
    spread.set_ylim(min(1e-3, 1 / len(fit.residuals)), 2)
    spread.legend(loc="upper right")
    return figure
