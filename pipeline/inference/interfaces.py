"""What the sampler needs from a pool and from a store, and the events that it yields."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, TypeVar

from numpy.typing import ArrayLike, NDArray

from ..arrays import Arrays, Bools, Floats, Seeds

if TYPE_CHECKING:  # `dustlane status` must not load the config's libraries
    from ..model import Evaluation, Model

Result = TypeVar("Result")


class Evaluator(Protocol):
    """Evaluates a resident model. Results do not depend on the number of workers."""

    def load(self, model: "Model") -> None:
        """Make `model` the one that `evaluate` uses."""

    def evaluate(self, points: Floats, seeds: Seeds, residuals: bool = True) -> "Evaluation":
        """Without `residuals`, the workers need not send them."""

    def map(self, jobs: Sequence[Callable[[], Result]]) -> list[Result]:
        """The results of jobs that need no model, and that can be pickled."""


class Step(NamedTuple):
    """The ensemble after one step; the first axis of each field is the walker."""

    values: Floats  # physical parameters: emcee's `chain`
    log_prob: Floats  # ln prior + ln likelihood of the physical parameters
    log_likelihood: Floats
    position: Floats  # the sampler's own coordinates
    accepted: Bools


Field = Literal["values", "log_prob", "log_likelihood", "position", "accepted"]


class Chain(Protocol):
    """Steps, and named records tagged with the number of steps at which they were made.

    A crash or a cut leaves a prefix of the `append` and `record` calls. A sampler that keeps
    its whole state here therefore resumes exactly.
    """

    @property
    def steps(self) -> int: ...

    @property
    def reseeds(self) -> int:
        """How many cuts have asked for fresh random numbers; part of each step's seed."""

    def append(self, step: Step) -> None: ...

    def read(self, field: Field, start: int = 0, stop: int | None = None) -> NDArray[Any]:
        """[step, walker, ...]"""

    def record(self, name: str, **arrays: ArrayLike) -> None:
        """Replaces a record of that name at this step.

        The newest record `burn_in`, with the array `steps`, sets the attribute of that name.
        """

    def recall(self, name: str) -> Arrays | None:
        """The newest record of that name."""

    def history(self, name: str, start: int = 0) -> list[tuple[int, Arrays]]:
        """The records of that name made at step `start` or later, oldest first, with its step."""

    def truncate(self, step: int, *, reseed: bool, reason: str) -> None:
        """Keep `step` steps and the records made up to then."""


class Progress(NamedTuple):
    """Where a fit stands. `tau` and `ess` are the worst parameter's, at the last check."""

    stage: Literal["pilot", "optimiser", "burn-in", "sampling", "mode search"]
    step: int  # the iteration, while optimising
    total: int | None = None  # the projected last step
    acceptance: float = math.nan
    tau: float = math.nan
    ess: float = math.nan
    seconds_left: float | None = None
    log_likelihood: float = math.nan  # the optimiser's best so far


class Diagnosed(NamedTuple):
    """A `check` record has just been made, so this is the time to look for a stall."""


class Finished(NamedTuple):
    converged: bool  # else `max_steps` was reached


Event = Progress | Diagnosed | Finished
