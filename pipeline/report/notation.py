"""Numbers and units as people read them."""

import math
import re
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

PERCENTILES = {"p2.5": 2.5, "p16": 16.0, "median": 50.0, "p84": 84.0, "p97.5": 97.5}
SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
SIDES = {"upper": "<", "lower": ">"}  # of a limit
SPELLED_OUT = ("", "deg", "arcsec")  # their symbols are too slight to label an axis


def common_exponent(*values: float) -> int:
    """The power of ten to take out of numbers too small or too large to print in full."""
    size = max(abs(value) for value in values)
    return 0 if size == 0 or 1e-2 <= size < 1e5 else math.floor(math.log10(size))


class Rounding(NamedTuple):
    """Prints numbers in units of 10^exponent, all to the same decimal place."""

    exponent: int
    decimals: int

    def digits(self, value: float) -> str:
        return f"{value / 10.0**self.exponent:z.{self.decimals}f}"

    def __call__(self, value: float) -> str:
        return self.digits(value) + (f"e{self.exponent}" if self.exponent else "")


def rounding(low: float, median: float, high: float) -> Rounding:
    """Two significant figures of the interval's shorter side."""
    exponent = common_exponent(low, high)
    error = min((side for side in (median - low, high - median) if side > 0), default=0.0)
    if not error:
        return Rounding(exponent, 3)
    return Rounding(exponent, min(12, max(0, 1 + exponent - math.floor(math.log10(error)))))


def rounding_of(row: Mapping[str, Any]) -> Rounding:
    """For a row of a summary. A limit keeps two figures."""
    if limit := row.get("limit"):
        return rounding(0, limit["value"], limit["value"])
    return rounding(row["p16"], row["median"], row["p84"])


def figures(value: float | None, form: str = ".3g") -> str:
    """A number, or a dash where there is none."""
    return "-" if value is None else format(value, form)


@cache
def unit_text(unit: str, exponent: int = 0) -> str:
    """An astropy unit string, times 10^exponent, in Unicode."""
    from astropy.units import Unit, UnrecognizedUnit

    parsed = Unit(unit, parse_strict="silent")
    if unit not in SPELLED_OUT and not isinstance(parsed, UnrecognizedUnit):
        unit = parsed.to_string("unicode")
    power = f"10{str(exponent).translate(SUPERSCRIPTS)}" if exponent else ""
    return f"{power} {unit}".strip()


def short_unit(unit: str) -> str:
    """As in km/s. A logarithm's unit is given as that of its argument."""
    text = unit_text(re.sub(r"^dex\((.*)\)$", r"\1", unit))
    return re.sub(r" (\w+)⁻¹", r"/\1", text)


def interval(row: Mapping[str, float]) -> str:
    """The median, and the 68% interval in brackets."""
    shown = rounding(row["p16"], row["median"], row["p84"])
    return f"{shown(row['median'])} ({shown(row['p16'])} to {shown(row['p84'])})"


def quoted(row: Mapping[str, Any], between: str = " ") -> str:
    """The median and its 68% errors, or the limit."""
    shown, median = rounding_of(row), row["median"]
    if limit := row.get("limit"):
        return f"{SIDES[limit['side']]} {shown(limit['value'])}"
    numbers = map(shown.digits, (median, row["p84"] - median, median - row["p16"]))
    text = between.join(sign + each for sign, each in zip(("", "+", "-"), numbers, strict=True))
    return text + f"{between}x 1e{shown.exponent}" * bool(shown.exponent)


def code_point(character: str) -> str:
    return f"(U+{ord(character):04X})"
