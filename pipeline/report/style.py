"""The look that all figures share."""

import textwrap
from contextlib import AbstractContextManager
from pathlib import Path

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font

from ..arrays import Floats
from ..parameters import Parameter
from .notation import PERCENTILES, code_point, short_unit, unit_text

COLUMN, PAGE = 3.4, 7.1  # widths in inches

# Okabe and Ito's palette, which stays distinct in each kind of colour blindness
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, GREY = "#CC79A7", "#56B4E9", "#777777"
PALETTE = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY, "black")


def applied() -> AbstractContextManager[None]:
    """The house style, whatever the user's own matplotlibrc says."""
    return matplotlib.style.context(["default", Path(__file__).with_name("dustlane.mplstyle")])


def new_figure(width: float, height: float) -> Figure:
    return Figure((width, height), layout="constrained")


def literal(text: str, width: int = 1000) -> str:
    """A user's text, not to be read as mathematics. A letter that the font lacks gets its code."""
    font = get_font(findfont("DejaVu Sans"))
    letters = (
        each if font.get_char_index(ord(each)) else code_point(each)
        for each in " ".join(text.split())
    )
    return textwrap.fill("".join(letters), width, max_lines=2, placeholder="...").replace(
        "$", r"\$"
    )


def symbol(parameter: Parameter) -> str:
    return f"${parameter.label}$" if parameter.label else literal(parameter.name)


def axis_label(parameter: Parameter) -> str:
    return symbol(parameter) + (f" ({unit_text(parameter.unit)})" if parameter.unit else "")


def panel_label(parameter: Parameter, exponent: int) -> str:
    """In two short lines, for a small panel whose axis counts in 10^exponent."""
    power = f" / {unit_text('', exponent)}" if exponent else ""
    return (
        symbol(parameter) + power + (f"\n({short_unit(parameter.unit)})" if parameter.unit else "")
    )


def draw_bands(
    axes: Axes, x: Floats, samples: Floats, colour: str, label: str | None = None
) -> None:
    """The median and the 68% and 95% intervals of samples [draw, x]."""
    draw_percentiles(axes, x, np.percentile(samples, list(PERCENTILES.values()), 0), colour, label)


def draw_percentiles(
    axes: Axes, x: Floats, percentiles: Floats, colour: str, label: str | None = None
) -> None:
    lowest, low, median, high, highest = percentiles
    axes.fill_between(x, lowest, highest, color=colour, alpha=0.2, linewidth=0)
    axes.fill_between(x, low, high, color=colour, alpha=0.35, linewidth=0)
    axes.plot(x, median, color=colour, label=label)
