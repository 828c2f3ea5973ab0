"""The corner plot.

All its panels are unit squares in one Axes. With an Axes each, as in the `corner` package, 15
parameters take over four times as long, which would double the cost of a report.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.transforms import Affine2D

from ..arrays import Floats
from ..parameters import Parameter
from .density import BINS, MASSES, TINTS, credible_regions, draw_regions, tint
from .findings import Summary
from .latex import errors
from .notation import rounding, short_unit, unit_text
from .scale import Scale
from .style import BLUE, RED, literal, panel_label, symbol

PITCH = 1.07  # from one panel to the next
SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]])
RIGHT, TOP = 1.7, 0.4  # margins in inches
LETTER, AXIS_TITLE = 0.07, 0.45  # inches across
FONT, LETTERS_IN_PANEL = 10, 9


def draw_corner(
    name: str, parameters: Sequence[Parameter], samples: Floats, rows: Mapping[str, Summary]
) -> Figure:
    """`samples` is [parameter, sample], and `rows` the summary's `parameters`."""
    count = len(parameters)
    truths = [rows[parameter.name].get("truth") for parameter in parameters]
    scales = [Scale.around(*each) for each in zip(parameters, samples, truths, strict=True)]
    placed = [scale.place(column) for scale, column in zip(scales, samples, strict=True)]
    gutter = 0.1 + LETTER * max(len(label) for scale in scales for label in scale.ticks()[1])
    figure, axes = _canvas(count, margin=gutter + AXIS_TITLE)
    regions = [
        [
            region.transformed(Affine2D().translate(*_origin(column, row, count)))
            for region in credible_regions(placed[column], placed[row])
        ]
        for column, row in combinations(range(count), 2)
    ]
    draw_regions(axes, regions, BLUE)
    for index, (parameter, scale) in enumerate(zip(parameters, scales, strict=True)):
        origin = _origin(index, index, count)
        _draw_marginal(axes, origin, placed[index], scale, rows[parameter.name])
        title = _estimate(parameter, rows[parameter.name])
        axes.annotate(
            title,
            (origin[0], origin[1] + 1),
            (0, 7),
            "data",
            "offset points",
            size=FONT,
            annotation_clip=False,
        )
    _draw_truths(axes, scales, truths)
    _draw_frames(axes, parameters, scales, gutter)
    _draw_legend(axes, name, any(truth is not None for truth in truths))
    return figure


def _origin(column: int, row: int, count: int) -> Floats:
    return np.array([PITCH * column, PITCH * (count - 1 - row)])


def _canvas(count: int, margin: float) -> tuple[Figure, Axes]:
    side = count * min(1.4, max(0.72, 4.5 / count))
    legend_room = 1.2 if count <= 3 else 0  # the empty triangle is too small for it
    width, height = margin + side + RIGHT + legend_room, margin + side + TOP
    box = (margin / width, margin / height, side / width, side / height)
    extent = (0, PITCH * (count - 1) + 1)
    figure = Figure((width, height))
    axes = figure.add_axes(box, xlim=extent, ylim=extent)
    axes.set_axis_off()
    return figure, axes


def _draw_marginal(axes: Axes, origin: Floats, placed: Floats, scale: Scale, row: Summary) -> None:
    counts, edges = np.histogram(placed, BINS, (0, 1))
    heights = 0.92 * counts / counts.max()
    outline = np.c_[np.repeat(edges, 2), np.r_[0, np.repeat(heights, 2), 0]]
    face = [tint(BLUE, TINTS[0])]
    axes.add_collection(
        PolyCollection([origin + outline], facecolors=face, edgecolors=BLUE, linewidths=0.8)
    )
    places = scale.place([row["p16"], row["median"], row["p84"]])
    marks = [origin + np.array([[place, 0], [place, 1]]) for place in places]
    axes.add_collection(LineCollection(marks, colors="black", linewidths=0.5, linestyles="dashed"))


def _estimate(parameter: Parameter, row: Summary) -> str:
    rounded = rounding(row["p16"], row["median"], row["p84"])
    value = f"${errors(row, rounded)}$"
    power = f" \N{MULTIPLICATION SIGN} {unit_text('', rounded.exponent)}" * bool(rounded.exponent)
    unit = "" if parameter.unit.startswith("dex") else short_unit(parameter.unit)
    return f"{symbol(parameter)} = {value}{power} {unit}"


def _draw_truths(axes: Axes, scales: Sequence[Scale], truths: Sequence[float | None]) -> None:
    count, lines = len(scales), []
    for index, (scale, truth) in enumerate(zip(scales, truths, strict=True)):
        if truth is not None and scale.low <= truth <= scale.high:
            place = float(scale.place(truth))
            upright = np.array([[place, 0], [place, 1]])
            lines += [_origin(index, row, count) + upright for row in range(index, count)]
            lines += [_origin(column, index, count) + upright[:, ::-1] for column in range(index)]
    axes.add_collection(LineCollection(lines, colors=RED, linewidths=0.8))


def _draw_frames(
    axes: Axes, parameters: Sequence[Parameter], scales: Sequence[Scale], gutter: float
) -> None:
    count, lines = len(scales), []
    inches = axes.get_xlim()[1] / (axes.bbox.width / axes.figure.dpi)
    for index, (parameter, scale) in enumerate(zip(parameters, scales, strict=True)):
        below = [_origin(index, row, count) for row in range(index, count)]
        beside = [_origin(column, index, count) for column in range(index)]
        lines += [origin + SQUARE for origin in below]
        x, y = _origin(index, index, count)
        for place, label in zip(*scale.ticks(), strict=True):
            tick = np.array([[place, 0], [place, 0.04 * inches]])
            lines += [origin + tick for origin in below]
            lines += [origin + tick[:, ::-1] for origin in beside]
            axes.text(x + place, -0.05 * inches, label, rotation=90, ha="center", va="top")
            if index:
                axes.text(-0.05 * inches, y + place, label, ha="right", va="center")
        title = panel_label(parameter, scale.exponent)
        letters = max(map(len, re.sub(r"\\mathrm|\\,|[\\${}_^]", "", title).splitlines()))
        size = FONT * min(1, LETTERS_IN_PANEL / letters)
        axes.text(x + 0.5, -gutter * inches, title, size=size, ha="center", va="top")
        if index:
            axes.text(
                -gutter * inches,
                y + 0.5,
                title,
                size=size,
                rotation=90,
                ha="right",
                va="center",
                multialignment="center",
            )
    axes.add_collection(LineCollection(lines, colors="black", linewidths=0.5, clip_on=False))


def _draw_legend(axes: Axes, name: str, truths: bool) -> None:
    handles = [
        Patch(facecolor=tint(BLUE, strength), edgecolor=BLUE, label=f"{mass:.0%} of the posterior")
        for mass, strength in zip(MASSES[::-1], TINTS[::-1], strict=True)
    ]
    marks = [Line2D([], [], color=RED, label="truth")] if truths else []
    axes.figure.legend(
        handles=[*handles, *marks], title=literal(name, 30), fontsize=FONT, title_fontsize=FONT + 1
    )
