"""Figures of how the chain ran."""

import math
from collections.abc import Mapping, Sequence
from itertools import cycle, product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from ..arrays import Floats
from ..inference.convergence import LENGTH_IN_TAU
from ..parameters import Parameter
from .density import TINTS, tint
from .findings import Summary
from .notation import PERCENTILES
from .scale import Scale
from .style import BLUE, GREY, PAGE, PALETTE, RED, draw_percentiles, new_figure, panel_label, symbol

FARTHEST_TRUTH = 15  # posterior widths
TRACED_WALKERS, TRACED_STEPS = 6, 300
INTERVAL_POINTS, INTERVAL_SAMPLES = 20, 40_000


def draw_traces(parameters: Sequence[Parameter], chain: Sequence[Floats], burn_in: int) -> Figure:
    """A few walkers of a chain [parameter, step, walker]."""
    length, count = chain[0].shape
    steps = np.arange(0, length, math.ceil(length / TRACED_STEPS))
    walkers = np.unique(np.linspace(0, count - 1, TRACED_WALKERS).astype(int))
    figure, panels = _grid(len(parameters), 0, length)
    for axes, parameter, column in zip(panels, parameters, chain, strict=True):
        shown = column[np.ix_(steps, walkers)]
        scale = _set_scale(axes, parameter, shown)
        lines = [np.c_[steps + 1, trace] for trace in scale.place(shown).T]
        axes.axvspan(0, burn_in, color="0.9", linewidth=0, zorder=0)
        axes.add_collection(LineCollection(lines, colors=PALETTE, linewidths=0.35), autolim=False)
    return figure


def draw_intervals(
    parameters: Sequence[Parameter],
    kept: Sequence[Floats],
    burn_in: int,
    truths: Mapping[str, float],
) -> Figure:
    """The intervals that each length of the kept chain [parameter, step, walker] gives."""
    steps, walkers = kept[0].shape
    stride = math.ceil(steps * walkers / INTERVAL_SAMPLES)
    rows = math.ceil(steps / stride)
    ends = np.unique(np.ceil(rows * np.linspace(0.01, 1, INTERVAL_POINTS) ** 1.5).astype(int))
    at_step = burn_in + 1 + (ends - 1) * stride
    figure, panels = _grid(len(parameters), burn_in, burn_in + steps)
    for axes, parameter, column in zip(panels, parameters, kept, strict=True):
        levels = list(PERCENTILES.values())
        intervals = np.array(
            [np.percentile(column[: end * stride : stride], levels) for end in ends]
        ).T
        truth = truths.get(parameter.name)
        scale = _set_scale(axes, parameter, intervals, truth)
        draw_percentiles(axes, at_step, scale.place(intervals), BLUE)
        if truth is not None and scale.low <= truth <= scale.high:
            axes.axhline(float(scale.place(truth)), color=RED, linestyle="dashed", linewidth=0.8)
    return figure


def _grid(count: int, first: int, last: int) -> tuple[Figure, list[Axes]]:
    """Panels against step. Their places are fixed: a layout engine would double the cost."""
    columns = min(count, 3)
    rows = math.ceil(count / columns)
    height, foot, head = 0.9, 0.4, 0.05  # inches
    figure = Figure((PAGE, rows * height + foot + head))
    width, gutter = (PAGE - 0.15) / columns, 0.78
    panels = []
    for index in range(count):
        row, column = divmod(index, columns)
        left, bottom = column * width + gutter, foot + (rows - 1 - row) * height
        box = np.array([left, bottom, width - gutter, height - 0.1])
        axes = figure.add_axes(tuple(box / np.tile(figure.get_size_inches(), 2)))
        axes.set(xlim=(first, last), ylim=(0, 1))
        axes.xaxis.set_major_locator(MaxNLocator(3, integer=True))
        if index + columns >= count:
            axes.set_xlabel("step")
        else:
            axes.set_xticks([])
        panels.append(axes)
    return figure, panels


def _set_scale(
    axes: Axes, parameter: Parameter, values: Floats, truth: float | None = None
) -> Scale:
    scale = Scale.around(parameter, values, truth)
    places, labels = scale.ticks()
    axes.set_yticks(places, labels)
    axes.set_ylabel(panel_label(parameter, scale.exponent), size=7.5)
    inches = 0.06 * max(7, 1 + max(map(len, labels)))  # in line with the others, if there is room
    axes.yaxis.set_label_coords(-inches / (axes.bbox.width / axes.figure.dpi), 0.5)
    return scale


def draw_autocorrelation(
    parameters: Sequence[Parameter], steps: Floats, burn_ins: Floats, taus: Floats
) -> Figure:
    """taus [check, parameter], each estimated at its step from the steps after its burn-in."""
    figure = new_figure(PAGE, 3.2)
    axes = figure.add_subplot(xlabel="step", ylabel="autocorrelation time (steps)")
    looks = cycle(product(("o-", "s--", "^:", "v-."), PALETTE[:-1]))
    for parameter, tau, (look, colour) in zip(parameters, taus.T, looks, strict=False):
        axes.plot(steps, tau, look, color=colour, markersize=2.2, label=symbol(parameter))
    figure.legend(loc="outside right upper", ncols=math.ceil(len(parameters) / 16))
    longest_allowed = np.r_[0, steps - burn_ins] / LENGTH_IN_TAU
    line = axes.plot(np.r_[burn_ins[0], steps], longest_allowed, color="black", linewidth=1.6)
    axes.set_ylim(0, 1.3 * max(np.nanmax(taus, initial=1), longest_allowed[-1]))
    label = f"$N$ = {LENGTH_IN_TAU} autocorrelation times, for $N$ steps after burn-in"
    axes.legend(line, [label], loc="upper left")
    return figure


def draw_optimiser(
    parameters: Sequence[Parameter], rows: Mapping[str, Summary], optima: Floats
) -> Figure:
    """The intervals over the optimiser's results [repeat, parameter], in posterior widths."""
    figure = new_figure(PAGE * 0.8, 0.9 + 0.2 * len(parameters))
    axes = figure.add_subplot(xlabel="distance from the median (half-widths of the 68% interval)")
    table = np.array([[rows[each.name][key] for each in parameters] for key in PERCENTILES])
    median, width = table[2], (table[3] - table[1]) / 2
    width[width == 0] = np.nan
    lowest, low, _, high, highest = (table - median) / width
    place = np.arange(len(parameters))
    wide, narrow = (tint(BLUE, strength) for strength in TINTS)
    axes.hlines(place, lowest, highest, colors=[wide], linewidth=8)
    axes.hlines(place, low, high, colors=[narrow], linewidth=8)
    axes.axvline(0, color=GREY, linewidth=0.5)
    handles: list[Patch | Line2D] = [
        Patch(color=narrow, label="68%"),
        Patch(color=wide, label="95%"),
    ]
    offsets = (optima - median) / width
    handles += axes.plot(
        offsets.ravel(), np.tile(place, len(optima)), "k|", markersize=8, label="optimiser"
    )
    truths = np.array([rows[each.name].get("truth", np.nan) for each in parameters])
    near = abs(truths - median) <= FARTHEST_TRUTH * width
    if near.any():
        handles += axes.plot(
            ((truths - median) / width)[near], place[near], "D", color=RED, label="truth"
        )
    axes.set_yticks(place, [symbol(parameter) for parameter in parameters], size=8)
    axes.set_ylim(len(parameters) - 0.4, -0.6)
    if len(optima) > 1:
        scatter = axes.secondary_yaxis("right", ylabel="optimiser's scatter / half-width")
        scatter.set_yticks(place, [f"{each:.2g}" for each in offsets.std(0, ddof=1)])
    figure.legend(handles=handles, loc="outside upper center", ncols=4)
    return figure
