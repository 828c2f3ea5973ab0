"""What the `parameters` section says of one parameter: a number, a name or a prior."""

from typing import Literal

from .base import Section


class PriorSpec(Section):
    """A prior as written; its numbers may carry units."""

    prior: Literal["uniform", "log", "normal", "linear", "sine_normal"]
    min: float | str | None = None
    max: float | str | None = None
    mean: float | str | None = None
    sd: float | str | None = None


ParameterSpec = PriorSpec | float | str
