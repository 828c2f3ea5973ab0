"""The planes in which galaxies are compared: one posterior, or a sample's."""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.path import Path
from matplotlib.ticker import LogLocator

from ..arrays import Floats
from ..report.density import TINTS, credible_regions, draw_regions, tint
from ..report.findings import Summary
from ..report.style import BLUE, PAGE, PALETTE, RED, literal, new_figure
from .groups import DUST, LIGHT, STARS, THRESHOLD

MARKERS = "osD^"
ARROWS = {"upper": "<", "lower": ">", None: "o"}
MOST_ROWS = 50
LEGEND_COLUMNS, LABEL_WIDTH = 3, 32


def draw_posterior(
    name: str, samples: Mapping[str, Floats], group: Summary, truth: Mapping[str, Floats] | None
) -> Figure:
    figure, panels = _planes(1)
    for key, axes in panels.items():
        _draw_density(axes, samples[key].ravel(), samples[DUST].ravel())
    entries = [(_draw_point(panels, group, "black", "o", filled=True), name)]
    if truth:
        marks = [axes.plot(truth[key], truth[DUST], "D", color=RED) for key, axes in panels.items()]
        entries.append((marks[0][0], "truth"))
    _finish(figure, panels, entries)
    return figure


def draw_sample(runs: Sequence[Summary]) -> Figure:
    """Each run has its own symbol while the symbols last."""
    looks = list(product(MARKERS, PALETTE))
    named = len(runs) <= len(looks)
    figure, panels = _planes(-(-len(runs) // LEGEND_COLUMNS) if named else 0)
    entries = []
    for index, run in enumerate(runs):
        marker, colour = looks[index if named else 0]
        mark = _draw_point(panels, run["classification"], colour, marker, run["converged"])
        entries.append((mark, _label(run)))
    _finish(figure, panels, entries if named else [])
    return figure


def _label(run: Summary) -> str:
    caveat = "(quick) " if run.get("approximate") else "(unfinished) "
    return str(caveat * (not run["converged"]) + run["label"])


def draw_masses(runs: Sequence[Summary]) -> Figure:
    """A row for each run, the heaviest first. Names are left out if there is no room."""
    runs = sorted(runs, key=lambda run: -run["derived"]["dust_mass"]["median"])
    labels = {"dust_mass": r"dust mass ($M_\odot$)", "thick_share": "thick layer's share"}
    shown = [name for name in labels if any(name in run["derived"] for run in runs)]
    figure = new_figure(PAGE, 0.8 + 0.2 * min(len(runs), MOST_ROWS))
    panels = figure.subplots(1, len(shown), sharey=True, squeeze=False)[0]
    for axes, name in zip(panels, shown, strict=True):
        found = [
            (y, run["derived"][name], run) for y, run in enumerate(runs) if name in run["derived"]
        ]
        measured = [(y, row) for y, row, _ in found if not row["limit"]]
        for ends, strength in zip((("p2.5", "p97.5"), ("p16", "p84")), TINTS, strict=True):
            limits = ([row[end] for _, row in measured] for end in ends)
            axes.hlines([y for y, _ in measured], *limits, colors=[tint(BLUE, strength)], lw=5)
        for y, row, run in found:
            limit = row["limit"] or {"side": None, "value": row["median"]}
            face = "black" if run["converged"] else "white"
            axes.plot(limit["value"], y, ARROWS[limit["side"]], color="black", mfc=face, ms=4.5)
        truths = [(row["truth"], y) for y, row, _ in found if "truth" in row]
        axes.plot(*np.reshape(truths, (-1, 2)).T, "|", color=RED, ms=9)
        axes.set(xlabel=labels[name], **{"xscale": "log"} if name == "dust_mass" else {"xlim": 0})
    low, high = panels[0].get_xlim()
    panels[0].set_xlim(10 ** np.floor(np.log10(low)), 10 ** np.ceil(np.log10(high)))
    panels[0].xaxis.set_minor_formatter("")
    named = runs if len(runs) <= MOST_ROWS else []
    panels[0].set_yticks(
        range(len(named)), [literal(run["label"], 2 * LABEL_WIDTH) for run in named]
    )
    panels[0].set_ylim(len(runs) - 0.4, -0.6)
    return figure


def _planes(legend_rows: int) -> tuple[Figure, dict[str, Axes]]:
    figure = new_figure(PAGE, 2.8 + 0.2 * legend_rows)
    left, right = figure.subplots(1, 2, sharey=True)
    left.set(xscale="log", yscale="log")
    left.set(xlabel=r"$100\,z_\mathrm{s}\,/\,D_{25}$", ylabel=r"$100\,z_\mathrm{d}\,/\,D_{25}$")
    right.set_xlabel(r"$\log_{10}\,L\,/\,D_{25}^2$ (erg s⁻¹ kpc⁻²)")
    right.locator_params("x", nbins=5)
    return figure, {STARS: left, LIGHT: right}


def _draw_density(axes: Axes, x: Floats, y: Floats) -> None:
    log_x = axes.get_xscale() == "log"
    points = np.array(np.broadcast_arrays(np.log10(x) if log_x else x, np.log10(y))).T
    low, high = np.percentile(points, [0.1, 99.9], 0)
    if not (high > low).all():  # a fixed parameter has no region, only a bar
        return
    low, size = low - 0.05 * (high - low), 1.1 * (high - low)
    regions = []
    for region in credible_regions(*((points - low) / size).T):
        vertices = low + size * np.asarray(region.vertices)
        regions.append(Path(np.where([log_x, True], 10**vertices, vertices), region.codes))
    draw_regions(axes, [regions], BLUE)
    axes.update_datalim(regions[0].vertices)


def _draw_point(
    panels: Mapping[str, Axes], group: Summary, colour: str, marker: str, filled: bool
) -> Artist:
    def errors(row: Summary) -> list[list[float]]:
        return [[row["median"] - row["p16"]], [row["p84"] - row["median"]]]

    for key, axes in panels.items():
        x, y = group[key], group[DUST]
        bars = axes.errorbar(
            x["median"], y["median"], errors(y), errors(x), marker, color=colour, linewidth=0.7
        )
        bars.lines[0].set(markersize=4.5, markerfacecolor=colour if filled else "white")
    return bars.lines[0]


def _finish(figure: Figure, panels: Mapping[str, Axes], entries: list[tuple[Artist, str]]) -> None:
    axes = panels[STARS]
    (left, bottom), (right, top) = axes.dataLim.get_points()
    axes.set_xlim(min(left / 1.4, THRESHOLD / 2.5), max(right * 1.4, THRESHOLD * 2.5))
    axes.set_ylim(bottom / 1.5, top * 1.7)
    axes.axvline(THRESHOLD, color="black", linestyle="dashed", linewidth=0.8)
    for text, side, shift in (("low", "right", -3), ("high group", "left", 3)):
        at = axes.get_xaxis_transform()
        axes.annotate(text, (THRESHOLD, 0.95), (shift, 0), at, "offset points", ha=side, size=7)
    for axis in (axes.xaxis, axes.yaxis):
        low, high = axis.get_view_interval()
        subs = (1, 2, 3, 5, 7) if high < 10 * low else (1, 2, 5) if high < 300 * low else (1,)
        axis.set_major_locator(LogLocator(subs=subs))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")
    if entries:
        marks = [mark for mark, _ in entries]
        legend = figure.legend(
            marks, ["-"] * len(marks), loc="outside lower center", ncols=LEGEND_COLUMNS
        )
        for label, (_, name) in zip(legend.get_texts(), entries, strict=True):
            # Set afterwards, since a legend drops a label that starts with an underscore.
            label.set_text(literal(name, LABEL_WIDTH))
