"""A model's parameters and their priors, sorted into free, fixed and tied ones."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from .config.base import suggest, to_unit
from .config.parameters import ParameterSpec, PriorSpec
from .errors import InputError

_ANGLE = re.compile(r"arc|deg|mas|rad|['\"]", re.IGNORECASE)
_FACTOR = r"[\d.]+(?:[eE][-+]?\d+)?"
_TIE = re.compile(rf"(?:({_FACTOR}) *\* *)?([^\W\d][\w.+-]*)(?: *([*/]) *({_FACTOR}))?")


@dataclass(frozen=True)
class Prior:
    """A density on [low, high].

    `uniform` is flat in x, `log` in log x and `linear` in 10^x. `normal` is Gaussian in x, and
    `sine_normal` in sin x, for x in degrees within [0, 90]. `scipy` is the distribution of
    scipy.stats that `family` names, with the given `shapes`, at `mean` (loc) and `sd` (scale).
    """

    kind: Literal["uniform", "log", "linear", "normal", "sine_normal", "scipy"]
    low: float = -math.inf
    high: float = math.inf
    mean: float = 0.0
    sd: float = 1.0
    family: str = ""
    shapes: tuple[float, ...] = ()

    def frozen(self) -> Any:
        """The distribution behind a `scipy` prior, before it is cut to the range."""
        from scipy import stats

        return getattr(stats, self.family)(*self.shapes, loc=self.mean, scale=self.sd)


@dataclass(frozen=True)
class Parameter:
    """One column of the chain. `label` is TeX for maths mode; `unit` is an astropy string."""

    name: str
    prior: Prior
    unit: str = ""
    label: str = ""
    period: float | None = None  # an angle that is sampled unwrapped, and reported in [0, period)
    nuisance: bool = False  # of no interest in itself: it may follow its prior or lie at a bound


class Ordering(NamedTuple):
    """The joint constraint ratio x smaller <= larger. A side with no name stands for 1."""

    smaller: str | None
    larger: str | None
    ratio: float = 1.0


@dataclass(frozen=True)
class Slot:
    """A parameter that a model has.

    - `default`: a `Prior`, a fixed value, or the name of a parameter to tie it to.
    - `unit`, `label`: an astropy unit string, and TeX for maths mode.
    - `low`, `high`: its physical limits, which no config may pass.
    - `period`: that of an angle, which is reported from 0 to it.
    - `nuisance`: whether the report leaves it out of its main table.
    - `per_arcsec`: for a length, its value for one arcsec, so that it may be given as an angle.
    """

    name: str
    default: Prior | float | str
    unit: str = ""
    label: str = ""
    low: float = -math.inf
    high: float = math.inf
    period: float | None = None
    nuisance: bool = False
    per_arcsec: float | None = None  # for a length, so that it may be given as an angle

    def number(self, written: float | str) -> float:
        """In the slot's own unit."""
        try:
            return float(to_unit(written, self.unit))
        except ValueError:
            if self.per_arcsec is None or not _ANGLE.search(str(written)):
                raise
            return float(to_unit(written, "arcsec") * self.per_arcsec)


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
        ties = {n: self._root(n) for n, s in self.settings.items() if isinstance(s, str)}
        self.tied = {name: root for name, (root, _) in ties.items()}
        self.factors = {name: factor for name, (_, factor) in ties.items()}

    def expand(self, free: Iterable[Any]) -> dict[str, Any]:
        """Every parameter's value, from the free ones' (numbers or columns) in order."""
        values: dict[str, Any] = dict(zip(self.names, free, strict=True))
        values.update(self.fixed)
        for name, root in self.tied.items():
            values[name] = self.factors[name] * values[root]
        return values

    def orderings(self, pairs: Iterable[tuple[str, str]]) -> tuple[Ordering, ...]:
        """Constraints a <= b on positive parameters, in terms of the free ones."""

        def term(name: str) -> tuple[str | None, float]:
            root, factor = self.tied.get(name, name), self.factors.get(name, 1.0)
            return (None, factor * self.fixed[root]) if root in self.fixed else (root, factor)

        ratios: dict[tuple[str | None, str | None], float] = {}
        for (smaller, lower), (larger, upper) in (map(term, pair) for pair in pairs):
            if smaller != larger:
                ratios[smaller, larger] = max(lower / upper, ratios.get((smaller, larger), 0))
        return tuple(Ordering(*names, ratio) for names, ratio in ratios.items())

    def specs(self) -> dict[str, ParameterSpec]:
        """`written`, as a validated config holds it."""
        return {n: PriorSpec(**s) if isinstance(s, dict) else s for n, s in self.written().items()}

    def written(self) -> dict[str, Any]:
        """The `parameters` section that spells out every prior, fixed value and tie, exactly."""
        return {
            name: written_prior(setting) if isinstance(setting, Prior) else setting
            for name, setting in self.settings.items()
        }

    def _root(self, name: str) -> tuple[str, float]:
        path, product = [name], 1.0
        while isinstance(tie := self.settings[path[-1]], str):
            setting, factor = _parse_tie(tie)
            product *= factor
            if setting in path:
                raise InputError(
                    f"parameters.{name}: the tie {' -> '.join([*path, setting])} is a loop; "
                    "give one of them a number or a prior"
                )
            path.append(setting)
        return path[-1], product

    def _read(self, slot: Slot, spec: ParameterSpec) -> Prior | float | str:
        try:
            if isinstance(spec, PriorSpec):
                return _prior(slot, spec)
            if isinstance(spec, str) and _TIE.fullmatch(spec.strip()):
                return self._tie(slot, spec)
            return _within_limits(slot, slot.number(spec))
        except ValueError as error:
            shown = spec.model_dump(exclude_none=True) if isinstance(spec, PriorSpec) else spec
            raise InputError(f"parameters.{slot.name} = {shown}: {error}") from None

    def _tie(self, slot: Slot, tie: str) -> str:
        other, _ = _parse_tie(tie)
        alike = [name for name, s in self.slots.items() if s.unit == slot.unit and s is not slot]
        if other not in alike:
            names = f", or a name among: {', '.join(alike)}" if alike else ""
            raise ValueError(f"give a number or a prior{names}")
        return tie.strip()


def _parse_tie(tie: str) -> tuple[str, float]:
    """'z_s', '0.5 * z_s', 'z_s * 0.5' or 'z_s / 2' as the name and its factor."""
    match = _TIE.fullmatch(tie.strip())
    assert match is not None
    before, after = float(match[1] or 1), float(match[4] or 1)
    if not (0 < before < math.inf and 0 < after < math.inf):
        raise ValueError("a tie's factor must be positive")
    return match[2], before / after if match[3] == "/" else before * after


def written_prior(prior: Prior) -> dict[str, Any]:
    numbers: dict[str, Any] = {}
    if prior.kind == "scipy":
        numbers = {"family": prior.family, "shapes": list(prior.shapes)}
        numbers |= {"loc": prior.mean, "scale": prior.sd}
    elif "normal" in prior.kind:
        numbers = {"mean": prior.mean, "sd": prior.sd}
    ends = {"min": prior.low, "max": prior.high}
    return {"prior": prior.kind, **numbers} | {k: x for k, x in ends.items() if math.isfinite(x)}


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


def _scipy_prior(slot: Slot, spec: PriorSpec) -> Prior:
    from scipy import stats

    if not isinstance(getattr(stats, spec.family or "", None), stats.rv_continuous):
        raise ValueError("family must name a continuous distribution of scipy.stats")
    if (spec.mean, spec.sd) != (None, None):
        raise ValueError("a scipy prior takes shapes, loc and scale, not mean and sd")
    loc, scale = slot.number(spec.loc or 0), slot.number(1 if spec.scale is None else spec.scale)
    prior = Prior(
        "scipy", -math.inf, math.inf, loc, scale, str(spec.family), (*(spec.shapes or ()),)
    )
    try:
        start, end = map(float, prior.frozen().support())
    except TypeError:
        raise ValueError(f"{spec.family} takes another number of shapes") from None
    low = max(start, slot.low, -math.inf if spec.min is None else slot.number(spec.min))
    high = min(end, slot.high, math.inf if spec.max is None else slot.number(spec.max))
    if not prior.frozen().cdf(low) < prior.frozen().cdf(high):
        raise ValueError(f"that distribution has no weight from {slot.low:g} to {slot.high:g}")
    return replace(prior, low=low, high=high)


def _prior(slot: Slot, spec: PriorSpec) -> Prior:
    if spec.prior == "scipy":
        return _scipy_prior(slot, spec)
    sine = spec.prior == "sine_normal"
    gaussian = sine or spec.prior == "normal"
    needed = ("mean", "sd") if gaussian else ("min", "max")
    given = spec.model_dump(exclude={"prior"}, exclude_none=True)
    if not set(needed) <= given.keys() <= {*needed, "min", "max"}:
        raise ValueError(f"a {spec.prior} prior takes {' and '.join(needed)}")
    numbers = {key: slot.number(value) for key, value in given.items()}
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
