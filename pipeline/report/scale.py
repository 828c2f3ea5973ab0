"""The axis on which a parameter is drawn."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from ..arrays import Bools, Floats
from ..parameters import Parameter
from .notation import common_exponent

LOG_SPAN = 20  # a parameter with a log prior gets a log axis once it ranges over this factor
PADDING = 0.04
TRUTH_REACH = 2  # in the samples' range
MARGIN = 0.09  # ticks keep this share of the axis from its ends, clear of the next panel's


@dataclass(frozen=True)
class Scale:
    """Maps [low, high] onto [0, 1]."""

    low: float
    high: float
    log: bool

    @classmethod
    def around(cls, parameter: Parameter, samples: Floats, truth: float | None = None) -> Self:
        """Holds all but the farthest samples, and the truth unless it would dwarf them."""
        low, high = np.percentile(samples, [0.1, 99.9]).tolist()
        if truth is not None and max(low - truth, truth - high) <= TRUTH_REACH * (high - low):
            low, high = min(low, truth), max(high, truth)
        log = parameter.prior.kind == "log" and high > LOG_SPAN * low > 0
        if log:
            factor = (high / low) ** PADDING
            start, end = low / factor, high * factor
        else:
            pad = max(PADDING * (high - low), 1e-9 * abs(high)) or 1.0
            start, end = low - pad, high + pad
        # Room beyond a bound would make a posterior that presses on it seem to fall off.
        floor, ceiling = parameter.prior.low, parameter.prior.high
        return cls(
            floor if start < floor < low else start, ceiling if high < ceiling < end else end, log
        )

    @property
    def exponent(self) -> int:
        """The power of ten that the axis's label carries."""
        return 0 if self.log else common_exponent(self.low, self.high)

    def place(self, values: ArrayLike) -> Floats:
        stretch = np.log if self.log else np.asarray
        low, high = stretch([self.low, self.high])
        return np.asarray((stretch(values) - low) / (high - low), float)

    def ticks(self) -> tuple[Floats, list[str]]:
        """Two to four round values: their places, and their labels."""
        if self.log:
            values = self._log_ticks()
            return self.place(values), [f"{value:g}" for value in values]
        inset = MARGIN * (self.high - self.low)
        locator = MaxNLocator(3, steps=[1, 2, 4, 5, 10], min_n_ticks=2)
        values = np.asarray(locator.tick_values(self.low + inset, self.high - inset))
        counted = values / 10.0**self.exponent
        decimals = max(0, -math.floor(math.log10(counted[1] - counted[0]) + 1e-3))
        inside = self._inside(values)
        labels = [f"{value:z.{decimals}f}".replace("-", "\N{MINUS SIGN}") for value in counted]
        return self.place(values[inside]), np.array(labels)[inside].tolist()

    def _inside(self, values: Floats) -> Bools:
        return abs(self.place(values) - 0.5) <= 0.5 - MARGIN + 1e-6

    def _log_ticks(self) -> Floats:
        decades = 10.0 ** np.arange(math.floor(math.log10(self.low)), math.log10(self.high) + 1)
        values = decades if self._inside(decades).sum() > 1 else np.outer(decades, [1, 3]).ravel()
        values = values[self._inside(values)]
        return values[:: math.ceil(len(values) / 4)]
