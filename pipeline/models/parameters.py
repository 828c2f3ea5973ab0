"""Sort a model's parameters into free, fixed and tied ones."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import InputError
from ..protocol import Parameter, Prior
from ..schema.base import suggest, to_unit
from ..schema.parameters import ParameterSpec, PriorSpec


@dataclass(frozen=True)
class Slot:
    """A parameter that a model has, with its physical limits and what holds by default."""

    name: str
    default: Prior | float | str
    unit: str = ""
    label: str = ""
    low: float = -math.inf
    high: float = math.inf
    period: float | None = None
    nuisance: bool = False


class ParameterSet:
    """The config's `parameters` section laid over a model's slots."""

    def __init__(self, slots: Sequence[Slot], given: Mapping[str, ParameterSpec]) -> None:
        self.slots = {slot.name: slot for slot in slots}
        for name in given.keys() - self.slots.keys():
            hint = suggest(name, self.slots)
            raise InputError(f"parameters.{name}: the model has no such parameter; {hint}")
        self.settings = {
            slot.name: self._read(slot, given[slot.name]) if slot.name in given else slot.default
            for slot in slots
        }
        self.free = tuple(
            Parameter(slot.name, setting, slot.unit, slot.label, slot.period, slot.nuisance)
            for slot, setting in zip(slots, self.settings.values(), strict=True)
            if isinstance(setting, Prior)
        )
        self.names = tuple(parameter.name for parameter in self.free)
        self.fixed = {n: s for n, s in self.settings.items() if not isinstance(s, Prior | str)}
        self.tied = {n: self._root(n) for n, s in self.settings.items() if isinstance(s, str)}

    def expand(self, free: Iterable[Any]) -> dict[str, Any]:
        """Every parameter's value, from the free ones' (numbers or columns) in order."""
        values: dict[str, Any] = dict(zip(self.names, free, strict=True))
        values.update(self.fixed)
        for name, root in self.tied.items():
            values[name] = values[root]
        return values

    def _root(self, name: str) -> str:
        path = [name]
        while isinstance(setting := self.settings[path[-1]], str):
            if setting in path:
                raise InputError(
                    f"parameters.{name}: the tie {' -> '.join([*path, setting])} is a loop; "
                    "give one of them a number or a prior"
                )
            path.append(setting)
        return path[-1]

    def _read(self, slot: Slot, spec: ParameterSpec) -> Prior | float | str:
        try:
            if isinstance(spec, PriorSpec):
                return _prior(slot, spec)
            if isinstance(spec, str) and spec.isidentifier():
                return self._tie(slot, spec)
            return _within_limits(slot, to_unit(spec, slot.unit))
        except ValueError as error:
            shown = spec.model_dump(exclude_none=True) if isinstance(spec, PriorSpec) else spec
            raise InputError(f"parameters.{slot.name} = {shown}: {error}") from None

    def _tie(self, slot: Slot, other: str) -> str:
        alike = [name for name, s in self.slots.items() if s.unit == slot.unit and s is not slot]
        if other not in alike:
            names = f", or a name among: {', '.join(alike)}" if alike else ""
            raise ValueError(f"give a number or a prior{names}")
        return other


def in_order(names: Sequence[str], values: Mapping[str, float]) -> list[float]:
    """The values of these parameters; any others are passed over."""
    try:
        return [float(values[name]) for name in names]
    except KeyError as missing:
        raise InputError(f"no value for {missing}; give one for {', '.join(names)}") from None


def _within_limits(slot: Slot, value: float) -> float:
    if not slot.low <= value <= slot.high or math.isinf(value):
        raise ValueError(f"{value:g} is outside the range {slot.low:g} to {slot.high:g}")
    return value


def _prior(slot: Slot, spec: PriorSpec) -> Prior:
    sine = spec.prior == "sine_normal"
    gaussian = sine or spec.prior == "normal"
    needed = ("mean", "sd") if gaussian else ("min", "max")
    given = spec.model_dump(exclude={"prior"}, exclude_none=True)
    if not set(needed) <= given.keys() or (not gaussian and len(given) > 2):
        raise ValueError(f"a {spec.prior} prior takes {' and '.join(needed)}")
    numbers = {key: to_unit(value, slot.unit) for key, value in given.items()}
    if not all(map(math.isfinite, numbers.values())):
        raise ValueError("a prior's numbers must be finite")
    low = _within_limits(slot, numbers["min"]) if "min" in numbers else slot.low
    high = _within_limits(slot, numbers["max"]) if "max" in numbers else slot.high
    if sine:
        low, high = max(low, 0.0), min(high, 90.0)
    if not low < high:
        raise ValueError("min must be below max; a plain number fixes a parameter")
    if spec.prior == "log" and low <= 0:
        raise ValueError("a log prior needs min > 0")
    if numbers.get("sd", 1.0) <= 0:
        raise ValueError("sd must be positive")
    return Prior(spec.prior, low, high, numbers.get("mean", 0.0), numbers.get("sd", 1.0))
