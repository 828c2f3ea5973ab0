"""The sections of a `rotation` config."""

from typing import Literal, Self

from pydantic import Field, model_validator

from ..config.base import (
    Arcsec,
    Declination,
    Degrees,
    InputPath,
    KmPerSecond,
    RightAscension,
    Section,
)
from ..config.common import Config

MAX_ORDER = 16


class VelocityData(Section):
    table: InputPath | None = None
    map: InputPath | None = None  # a FITS image, or a MaNGA MAPS file
    error: InputPath | None = None
    mask: InputPath | None = None
    unit: Literal["km/s", "m/s"] | None = None  # in place of the header's
    convention: Literal["optical", "radio", "rest"] | None = None  # None: the header's, or optical
    pixel_scale: Arcsec | None = Field(None, gt=0)
    tracer: str | None = None  # of a MAPS file: stars, gas or an emission line's name

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.table is None) == (self.map is None):
            raise ValueError("give either `table` or `map`")
        for key in ("error", "mask", "unit", "pixel_scale", "tracer"):
            if self.table is not None and getattr(self, key) is not None:
                raise ValueError(f"`{key}` describes a `map`; remove it to fit a `table`")
        return self


class VelocityTarget(Section):
    """Catalogue values. Those left out are taken from the data."""

    pa: Degrees | None = None
    axis_ratio: float | None = Field(None, gt=0, le=1)
    r_eff: Arcsec | None = Field(None, gt=0)
    v_sys: KmPerSecond | None = None
    ra: RightAscension | None = None
    dec: Declination | None = None
    x: float | None = None  # the centre on a map, in FITS pixels (counted from 1)
    y: float | None = None

    @model_validator(mode="after")
    def _has_whole_position(self) -> Self:
        if (self.ra is None) != (self.dec is None) or (self.x is None) != (self.y is None):
            raise ValueError("give the centre as both `ra` and `dec`, or as both `x` and `y`")
        return self


class Rotation(Section):
    curve: Literal["spline", "polynomial", "arctan"] = "spline"
    order: int | None = Field(None, ge=1, le=MAX_ORDER)
    knots: int | None = Field(None, ge=2, le=MAX_ORDER)
    reach: Arcsec | None = Field(None, gt=0)  # of the last knot; None: that of the data
    bar: bool = False
    expansion: bool | None = None
    residuals: Literal["correlated", "independent"] = "correlated"
    outliers: Literal["reject", "keep"] | None = None
    neighbours: int = Field(20, ge=4, le=63)

    @model_validator(mode="after")
    def _suits_the_curve(self) -> Self:
        for key, curve in (("order", "polynomial"), ("knots", "spline")):
            if getattr(self, key) is not None and self.curve != curve:
                raise ValueError(f"`{key}` needs `curve: {curve}`, but the curve is {self.curve}")
        return self

    @property
    def correlated(self) -> bool:
        return self.residuals == "correlated"

    @property
    def expands(self) -> bool:
        """A bar's flow contains the pattern of an expansion, so by default it takes its place."""
        return not self.bar if self.expansion is None else self.expansion

    @property
    def rejects_outliers(self) -> bool:
        return self.correlated if self.outliers is None else self.outliers == "reject"


class RotationConfig(Config):
    data: VelocityData
    target: VelocityTarget = Field(default_factory=VelocityTarget.model_construct)
    rotation: Rotation = Field(default_factory=Rotation.model_construct)
