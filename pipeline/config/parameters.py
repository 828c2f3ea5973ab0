"""What the `parameters` section says of one parameter: a number, a tie or a prior."""

from typing import Literal

from .base import Section


class PriorSpec(Section):
    """A prior as written; its numbers may carry units."""

    prior: Literal["uniform", "log", "normal", "linear", "sine_normal", "scipy"]
    min: float | str | None = None
    max: float | str | None = None
    mean: float | str | None = None
    sd: float | str | None = None
    family: str | None = None  # these four describe a distribution of scipy.stats
    shapes: list[float] | None = None
    loc: float | str | None = None
    scale: float | str | None = None


ParameterSpec = PriorSpec | float | str
