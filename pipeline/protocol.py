"""All that `inference` and `store` know of a model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from .arrays import Bools, Floats, Seeds


@dataclass(frozen=True)
class Prior:
    """A density on [low, high].

    `uniform` is flat in x, `log` in log x and `linear` in 10^x. `normal` is Gaussian in x, and
    `sine_normal` in sin x, for x in degrees within [0, 90].
    """

    kind: Literal["uniform", "log", "linear", "normal", "sine_normal"]
    low: float = -math.inf
    high: float = math.inf
    mean: float = 0.0
    sd: float = 1.0


@dataclass(frozen=True)
class Parameter:
    """One column of the chain. `label` is TeX for maths mode; `unit` is an astropy string."""

    name: str
    prior: Prior
    unit: str = ""
    label: str = ""
    period: float | None = None  # an angle that is sampled unwrapped, and reported in [0, period)
    nuisance: bool = False  # of no interest in itself: it may follow its prior or lie at a bound


@dataclass(frozen=True)
class Shear:
    """A better coordinate for one parameter: itself plus a function of the others.

    The Jacobian is 1. The best fit's coordinate lies in [low, high].
    """

    name: str
    low: float
    high: float


class Evaluation(NamedTuple):
    log_likelihood: Floats  # [point]; -inf, never NaN
    values: Floats  # [point, sampled + integrated parameters], physical


class Model(Protocol):
    """A likelihood over points [point, sampled parameter]. It can be pickled."""

    @property
    def sampled(self) -> tuple[Parameter, ...]:
        """The parameters that the walkers move in."""

    @property
    def integrated(self) -> tuple[Parameter, ...]:
        """Parameters that the likelihood integrates out and `evaluate` draws."""

    @property
    def shear(self) -> Shear | None: ...

    @property
    def noisy(self) -> bool:
        """Whether the likelihood depends on the seed."""

    def allowed(self, points: Floats) -> Bools:
        """The prior's joint constraints. They never involve the sheared parameter."""

    def evaluate(self, points: Floats, seeds: Seeds, sheared: bool) -> Evaluation:
        """A row's result depends, bit for bit, on that row's point and seed alone.

        If `sheared`, the points hold the shear's coordinate in place of its parameter.
        """

    def mirrors(self, points: Floats) -> list[Floats]:
        """Images of the points under near-symmetries, where another mode may lie."""

    def refined(self) -> Self | None:
        """The same model on a finer numerical grid, if there is one."""


@runtime_checkable
class Ordered(Protocol):
    """A model that names the pairs (a, b) for which its `allowed` demands a <= b."""

    @property
    def orderings(self) -> Sequence[tuple[str, str]]: ...


@runtime_checkable
class Divisible(Protocol):
    """A model whose one evaluation can be shared among workers, if `parts` exceeds 1."""

    @property
    def parts(self) -> int: ...

    def tally(self, point: Floats, seed: int, parts: range) -> NDArray[np.int64]:
        """These parts' work. Tallies are integers, so they add exactly in any order."""

    def finish(self, point: Floats, tally: NDArray[np.int64], sheared: bool) -> Evaluation:
        """What `evaluate` gives for this one point, from the sum of all parts' tallies."""
