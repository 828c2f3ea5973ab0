"""The base of every config section, and its field types."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)
from pydantic_core import PydanticCustomError

from .units import parse_unit


class Section(BaseModel):
    """Keys and fixed choices are read in any letter case, and an empty section is no section."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _spell_as_declared(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        spelled: dict[str, Any] = {}
        for key, value in given.items():
            name = respell(str(key), cls.model_fields)
            if name not in cls.model_fields:
                raise _key_error(name, f"no such key; {cls._hint(name)}")
            if name in spelled:
                raise _key_error(name, "given twice; keep one")
            field = cls.model_fields[name]
            if isinstance(value, str):
                value = respell(value, _choices(field.annotation))
            if value is not None or field.default_factory is None:
                spelled[name] = value
        return spelled

    @classmethod
    def _hint(cls, key: str) -> str:
        for name, field in cls.model_fields.items():
            if key in getattr(field.annotation, "model_fields", ()):
                return f"it belongs, indented, under {name}"
        return suggest(key, cls.model_fields)


def _key_error(key: str, fix: str) -> PydanticCustomError:
    return PydanticCustomError("key", "{fix}", {"key": key, "fix": fix})


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return [choice for choice in get_args(annotation) if isinstance(choice, str)]
    return [choice for member in get_args(annotation) for choice in _choices(member)]


def respell(word: str, known: Iterable[str]) -> str:
    """The one known word that differs from `word` only in letter case, or else `word`."""
    alike = [other for other in known if other.casefold() == word.casefold()]
    return alike[0] if len(alike) == 1 else word


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about a word that is not among the known ones."""
    known = list(known)
    folded = {other.casefold(): other for other in known}
    near = get_close_matches(word.casefold(), folded, 1)
    return f"did you mean {folded[near[0]]}?" if near else f"use {', '.join(known)}"


def to_unit(value: Any, unit: str) -> Any:
    """A string such as '160 Mpc' as a number in `unit`. A bare number is in `unit` already."""
    if not isinstance(value, str):
        return value
    value = value.replace("\N{MINUS SIGN}", "-")
    try:
        return float(value)
    except ValueError:
        try:
            # astropy would read '1 500 Mpc' as a product, and '1.2.3 Mpc' as 1.2 x 0.3
            number, rest = re.findall(r"^\s*([-+]?[\d.]+(?:[eE][-+]?\d+)?)\s*([^\d\s].*)", value)[0]
            return float((float(number) * parse_unit(rest)).to_value(unit))
        except (IndexError, TypeError, ValueError):
            quantity = f", or a quantity such as '2.5 {unit}'" if unit else " such as 2.5"
            raise ValueError(f"expected a number{quantity}") from None


def to_degrees(value: Any, sexagesimal: Literal["hourangle", "deg"]) -> Any:
    """A sky coordinate: degrees, a quantity, '17h03m53s', or '17:03:53' in the given unit."""
    try:
        return to_unit(value, "deg")
    except ValueError:
        from astropy.coordinates import Angle

        try:
            return float(Angle(value, unit=sexagesimal).deg)
        except (TypeError, ValueError):
            raise ValueError("expected degrees such as 10.477, or a form like 00:41:54.5") from None


def in_unit(unit: str) -> BeforeValidator:
    return BeforeValidator(lambda value: to_unit(value, unit))


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    try:
        return folder / path.expanduser()
    except RuntimeError:
        raise ValueError("no such home folder; give the full path") from None


Degrees = Annotated[float, in_unit("deg")]
Arcsec = Annotated[float, in_unit("arcsec")]
Mpc = Annotated[float, in_unit("Mpc")]
KmPerSecond = Annotated[float, in_unit("km/s")]
RightAscension = Annotated[
    float, Field(ge=0, le=360), BeforeValidator(lambda value: to_degrees(value, "hourangle"))
]
Declination = Annotated[
    float, Field(ge=-90, le=90), BeforeValidator(lambda value: to_degrees(value, "deg"))
]
InputPath = Annotated[Path, AfterValidator(_beside_config)]
