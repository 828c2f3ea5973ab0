"""The dust model's profiles beside the data's, and its predictive check."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..arrays import Floats
from ..data.observation import Observation
from ..report.density import TINTS, tint
from ..report.notation import PERCENTILES
from ..report.style import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PAGE,
    PURPLE,
    RED,
    draw_percentiles,
    literal,
    new_figure,
)
from .predictions import Predictions
from .predictive import PredictiveCheck, joined
from .profiles import Profile, magnitudes

LOOKS = {
    "model": ("model", BLUE, "solid"),
    "direct": ("direct light", ORANGE, "dashed"),
    "scattered": ("scattered light", GREEN, "dashdot"),
    "wing": ("PSF wing", PURPLE, "dotted"),
}
MOST_MAGNITUDES = 12
WIDEST_RESIDUAL = 60  # per cent


def draw_profiles(predictions: Predictions, kpc_per_arcsec: float) -> Figure:
    figure = Figure((PAGE, 3.7))
    margins = {"left": 0.085, "right": 0.99, "bottom": 0.1, "top": 0.875}
    spacing = margins | {"wspace": 0.03, "hspace": 0.06, "height_ratios": (3, 1.2)}
    grid = figure.subplots(2, 2, sharex="col", sharey="row", gridspec_kw=spacing)
    seen, pa = predictions.observation, predictions.disc.pa
    profiles = {"Vertical": (predictions.vertical, pa - 90), "Radial": (predictions.radial, pa)}
    data, error = np.hstack([(p.data - p.best["sky"], p.error) for p, _ in profiles.values()])
    if not len(data):
        return figure
    faintest = np.percentile(error, 20) / 2
    brightest = 2 * max(data.max(), 10 * faintest)
    faintest = max(faintest, brightest / 10 ** (0.4 * MOST_MAGNITUDES))
    spreads = []
    for (upper, lower), (title, (profile, angle)) in zip(grid.T, profiles.items(), strict=True):
        offsets, width = profile.strip.offsets * kpc_per_arcsec, profile.strip.half_width
        _draw_light(upper, offsets, profile, seen, faintest / 100)
        spreads.append(_draw_residuals(lower, offsets, profile))
        upper.set_title(
            f"{title}, in a strip {2 * width * kpc_per_arcsec:.3g} kpc wide", y=1, pad=3
        )
        lower.set_xlabel(f"offset towards PA {round(angle) % 360}\N{DEGREE SIGN} (kpc)")
    grid[0, 0].set(ylim=magnitudes(seen, np.array([faintest, brightest])), ylabel="AB mag arcsec⁻²")
    limit = min(max(spreads), WIDEST_RESIDUAL)
    grid[1, 0].set(ylim=(-limit, limit), ylabel="residual (%)")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="upper center", ncols=6)
    return figure


def _draw_light(
    axes: Axes, offsets: Floats, profile: Profile, seen: Observation, floor: float
) -> None:
    def shown(rate: Floats) -> Floats:
        return magnitudes(seen, np.maximum(rate, floor))

    lights = {name: draws for name, draws in profile.components.items() if name != "sky"}
    for name, draws in {"model": np.sum([*lights.values()], 0), **lights}.items():
        label, colour, dashes = LOOKS[name]
        levels = shown(np.percentile(draws, list(PERCENTILES.values()), 0))
        if len(draws) > 1:
            draw_percentiles(axes, offsets, levels, colour, label)
        else:
            axes.plot(offsets, levels[2], color=colour, label=label)
        axes.lines[-1].set(linestyle=dashes)
    if profile.best["sky"].min(initial=np.inf) > profile.error.max(initial=0):
        axes.plot(offsets, shown(profile.best["sky"]), color=GREY, linewidth=0.6, label="sky")
    data, error = profile.data - profile.best["sky"], profile.error
    clear, middle = data > error, shown(data)
    bars = np.array([middle - shown(data + error), shown(data - error) - middle])[:, clear]
    axes.errorbar(offsets[clear], middle[clear], bars, fmt="ko", ms=1.8, lw=0.6, label="data")
    axes.plot(offsets[~clear], shown(data.clip(0) + 2 * error)[~clear], "v", color=GREY, ms=2.2)


def _draw_residuals(axes: Axes, offsets: Floats, profile: Profile) -> float:
    """As a share of the galaxy's light, where that shows. Returns the range that they need."""
    light = sum(part for name, part in profile.best.items() if name != "sky")
    per_cent = 100 / np.where(light > 2 * profile.error, light, np.nan)
    residual = (profile.data - profile.best["sky"] - light) * per_cent
    scatter, error = profile.scatter * per_cent, profile.error * per_cent
    axes.fill_between(offsets, -scatter, scatter, color="0.85", linewidth=0)
    axes.axhline(0, color=GREY, linewidth=0.5)
    axes.errorbar(offsets, residual, error, fmt="ko", markersize=1.8, linewidth=0.6)
    sizes = (np.maximum(abs(residual), scatter) + error)[np.isfinite(residual)]
    return 1.3 * float(np.percentile(sizes, 85)) if sizes.size else WIDEST_RESIDUAL


def draw_check(checks: Mapping[str, PredictiveCheck]) -> Figure:
    """The images share the rows."""
    whole = joined(checks)
    names = list(dict.fromkeys(name for check in checks.values() for name in check.names))
    figure = new_figure(PAGE * 0.8, 0.9 + 0.17 * (len(names) + 1))
    axes = figure.add_subplot(xlabel="discrepancy (sigma)")
    pooled = [
        np.hstack(
            [c.replicated[:, c.names.index(name)] for c in checks.values() if name in c.names]
        )
        for name in names
    ]
    pooled.append(whole.replicated.max(1))
    for tail, strength in zip((2.5, 16), TINTS, strict=True):
        low, high = np.array([np.percentile(each, [tail, 100 - tail]) for each in pooled]).T
        look = {"colors": [tint(BLUE, strength)], "label": f"{100 - 2 * tail:.0f}% of replicas"}
        axes.hlines(np.arange(len(pooled)), low, high, linewidth=7, **look)  # type: ignore[arg-type]

    def mark(observed: Floats, rows: Floats, colour: str, label: str | None) -> None:
        low, median, high = np.percentile(observed, [16, 50, 84], 0)
        bars = (median - low, high - median)
        axes.errorbar(median, rows, xerr=bars, fmt="o", color=colour, markersize=3, label=label)

    colours = cycle(("black", RED, GREEN, PURPLE, ORANGE))
    for index, (image, check) in enumerate(checks.items()):
        rows = np.array([*map(names.index, check.names)]) + 0.6 * (
            (index + 0.5) / len(checks) - 0.5
        )
        label = f"data: {literal(image, 24)}" if len(checks) > 1 else "data"
        mark(check.observed, rows, next(colours), label)
    mark(whole.observed.max(1, keepdims=True), np.array([len(names)]), "black", None)
    if (highest := whole.observed.max()) > 20:
        axes.set_xscale("symlog", linthresh=10, linscale=2)
        axes.set_xticks([tick for tick in (0, 5, 10, 30, 100, 1000) if tick < highest])
        axes.xaxis.set_major_formatter("{x:g}")
    axes.axhline(len(names) - 0.5, color=GREY, linewidth=0.5)
    axes.set_yticks(range(len(pooled)), [*names, f"largest of all: p = {whole.p_value:.2g}"])
    axes.set_ylim(len(pooled) - 0.4, -0.6)
    figure.legend(loc="outside upper right", ncols=4)
    return figure
