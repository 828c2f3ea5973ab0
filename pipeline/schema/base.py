"""The base of every config section, and its field types."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationInfo


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def to_unit(value: Any, unit: str) -> Any:
    """A string such as '160 Mpc' as a number in `unit`. A bare number is in `unit` already."""
    if not isinstance(value, str):
        return value
    try:
        return float(value)
    except ValueError:
        import astropy.units as u

        try:
            return float(u.Quantity(value).to_value(unit))
        except (TypeError, ValueError):
            raise ValueError(f"expected a number, or a quantity convertible to {unit}") from None


def _in(unit: str) -> BeforeValidator:
    return BeforeValidator(lambda value: to_unit(value, unit))


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    return folder / path.expanduser()


Degrees = Annotated[float, _in("deg")]
Arcsec = Annotated[float, _in("arcsec")]
Mpc = Annotated[float, _in("Mpc")]
KmPerSecond = Annotated[float, _in("km/s")]
InputPath = Annotated[Path, AfterValidator(_beside_config)]
