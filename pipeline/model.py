"""What a model is, and the registry of the kinds of model that a config may name."""

from collections.abc import Callable, Generator, Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .arrays import Arrays, Bools, Floats, Seeds, Singles
from .errors import InputError
from .parameters import Ordering, Parameter, ParameterSet, Slot

if TYPE_CHECKING:
    from astropy.table import Table

    from .config.common import Config
    from .drafts import Draft, Inspection
    from .inference.interfaces import Evaluator, Progress
    from .report.findings import Findings, Summary
    from .report.posterior import Posterior


class FluxCoordinate(NamedTuple):
    """A better coordinate for a log luminosity: itself plus a function of the other parameters.

    The Jacobian is 1. The best fit's coordinate lies in [low, high].
    """

    name: str
    low: float
    high: float


class Evaluation(NamedTuple):
    log_likelihood: Floats  # [point]; -inf, never NaN
    values: Floats  # [point, sampled + integrated parameters], physical
    # [point, residual], from a `least_squares` model. Whitened: ln L is a constant minus half the
    # sum of their squares, exactly or but for a small and smooth remainder.
    residuals: Singles = np.empty((0, 0), np.float32)


class Model:
    """A likelihood over points [point, sampled parameter]. It can be pickled."""

    sampled: tuple[Parameter, ...]  # the walkers move in these
    integrated: tuple[Parameter, ...] = ()  # the likelihood integrates these out, and draws them
    parameters: ParameterSet  # the free ones, with those that are fixed or tied
    orderings: tuple[Ordering, ...] = ()  # among the sampled parameters
    flux_coordinates: tuple[FluxCoordinate, ...] = ()  # that `reparameterised` offers
    least_squares = False  # whether `evaluate` gives residuals
    has_pilot = False  # whether there is a `pilot` and a `follow_up`
    needs_pilot = False  # whether that changes the likelihood
    noisy = False  # whether the likelihood depends on the seed
    parts = 1  # if more, `tally` and `finish` let workers share one evaluation

    def evaluate(self, points: Floats, seeds: Seeds) -> Evaluation:
        """A row's result depends, bit for bit, on that row's point and seed alone."""
        raise NotImplementedError

    def allowed(self, points: Floats) -> Bools:
        """Whether the points meet the orderings."""
        columns: dict[str | None, Any] = {None: 1.0}
        columns.update(zip((p.name for p in self.sampled), points.T, strict=True))
        allowed = np.ones(len(points), bool)
        for smaller, larger, ratio in self.orderings:
            allowed &= ratio * columns[smaller] <= columns[larger]
        return allowed

    def reparameterised(self) -> Self:
        """The same model, for points that hold each flux coordinate in its parameter's place."""
        return self

    def pilot(self, pool: "Evaluator") -> "Generator[Progress, None, Arrays]":
        """A fit that comes before the chain. A run keeps what it returns, as plain numbers."""
        raise NotImplementedError

    def calibrated(self, record: Arrays) -> Self:
        """The model that is sampled, given what `pilot` returned."""
        return self

    def without_noise(self) -> Self:
        """For a noisy least-squares model, a close one that can be differentiated."""
        return self

    def stand_in(self) -> Self:
        """A model whose calls cost about what the calibrated one's will, had without a pilot."""
        return self

    def follow_up(self, pool: "Evaluator") -> "Generator[Progress, None, Arrays]":
        """Further fits, after the pilot, whose results the report shows."""
        raise NotImplementedError

    def weigh_rivals(
        self, pool: "Evaluator", evidence: Arrays
    ) -> "Generator[Progress, None, Arrays] | None":
        """Bayes factors against simpler models, given the `evidence` record of this one's chain."""
        return None

    def guesses(self) -> Floats:
        """Points of the `reparameterised` model that are worth starting from, the best first."""
        return np.empty((0, len(self.sampled)))

    def mirrors(self, points: Floats) -> list[Floats]:
        """Images of the points under near-symmetries, where another mode may lie."""
        return []

    def refined(self) -> Self | None:
        """The same model on a finer numerical grid, if there is one; if noisy, with less noise."""
        return None

    def tally(self, point: Floats, seed: int, parts: range) -> NDArray[np.int64]:
        """These parts' work. Tallies are integers, so they add exactly in any order."""
        raise NotImplementedError

    def finish(self, point: Floats, tally: NDArray[np.int64]) -> Evaluation:
        """What `evaluate` gives for this one point, from the sum of all parts' tallies."""
        raise NotImplementedError


class PlainModel(Model):
    """A model given by one function, from all parameters' values and the data to ln likelihood."""

    def __init__(
        self,
        parameters: ParameterSet,
        function: Callable[[dict[str, float], Arrays], float],
        data: Arrays,
    ) -> None:
        self.parameters, self.sampled = parameters, parameters.free
        self._function, self._data = function, data

    def evaluate(self, points: Floats, seeds: Seeds) -> Evaluation:
        found = [self._function(self.parameters.expand(row), self._data) for row in points.tolist()]
        return Evaluation(np.where(np.isnan(found), -np.inf, found), points.copy())


class Kind:
    """All that the pipeline needs of one sort of model.

    A subclass needs only `name`, `slots` and `log_likelihood`. Its config's `data` section then
    maps names to arrays, FITS files or numbers. Pass an instance to `register`.
    """

    name: ClassVar[str]

    def slots(self, data: Arrays) -> Sequence[Slot]:
        """The parameters, with their default priors."""
        raise NotImplementedError

    def log_likelihood(self, values: dict[str, float], data: Arrays) -> float:
        """ln likelihood of the data, from the value of every parameter."""
        raise NotImplementedError

    def schema(self) -> type["Config"]:
        """What the config may hold."""
        from .config.common import PlainConfig

        return PlainConfig

    def read_data(self, config: Any) -> Arrays:
        """All that the model takes from files or measures on them; a run folder keeps a copy."""
        from .data.fits import read_array

        return {
            name: read_array(source) if isinstance(source, Path) else np.asarray(source)
            for name, source in config.data.items()
        }

    def build(self, config: Any, data: Arrays) -> Model:
        """The model, without touching any file."""
        parameters = ParameterSet(self.slots(data), config.parameters)
        return PlainModel(parameters, self.log_likelihood, data)

    def parts(self, config: Any) -> int | None:
        """The `parts` of a model whose calls are slow enough to be worth a rank each."""
        return None

    def image(self, config: Any, model: Any) -> Callable[[Mapping[str, float]], Any]:
        """The function from the free parameters' values to the expected image."""
        raise InputError(f"a {self.name} model has no image")

    def examine(self, posterior: "Posterior") -> "Findings | None":
        """The model's own part of a run's report."""
        return None

    def compare(self, sample: "Summary") -> "Findings | None":
        """Its part of the report on many runs."""
        return None

    def draft(self, sources: Sequence[Path], given: dict[str, Any], stem: str) -> "Draft":
        """For `init`: a config for the data files. `given` is what the user stated, with paths
        from the working folder. Names of new files begin with `stem`."""
        raise InputError(f"init cannot write a config for a {self.name} model")

    def inspect(self, config: Any, data: Arrays, model: Any) -> "Inspection | None":
        """For `check`: what will be fitted."""
        return None

    def simulate(
        self, config: Any, truth: Mapping[str, float], rng: np.random.Generator | None
    ) -> "Draft":
        """For `mock`: the config's sections that change, `truth` among them, and the data files.
        With no `rng` there is no noise."""
        raise InputError(f"a {self.name} model cannot make mocks")

    def forecast(
        self, config: Any, exposures: Sequence[float], blurs: Sequence[float], structure: float
    ) -> "Table":
        """What `dustlane.forecast` returns."""
        raise InputError(f"a {self.name} model has no forecast")

    def migrate_config(self, contents: dict[str, Any]) -> dict[str, Any]:
        """A format-1 run's config, with each default that has changed since spelled out."""
        return contents

    def migrate_data(self, config: Any, data: Arrays) -> Arrays:
        """A format-1 run's data, as `read_data` gives them now."""
        return data


DEFAULT_KIND = "dust_disc"
_kinds: dict[str, Kind | str] = {DEFAULT_KIND: "dust:DustKind", "rotation": "rotation:RotationKind"}


def register(new: Kind) -> None:
    """Let configs name this kind as their `model`. It replaces an earlier one of its name."""
    _kinds[new.name] = new


def kind_names() -> list[str]:
    return list(_kinds)


def kind(name: str) -> Kind:
    """A kind that ships with dustlane is imported only when it is asked for."""
    found = _kinds[name]
    if isinstance(found, str):
        found = _kinds[name] = resolve_name(f"{__package__}.{found}")()
    assert isinstance(found, Kind)
    return found
