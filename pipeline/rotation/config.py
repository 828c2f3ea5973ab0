"""The sections of a `rotation` config."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, field_validator, model_validator

from ..config.base import (
    Arcsec,
    Declination,
    Degrees,
    InputPath,
    KmPerSecond,
    Mpc,
    RightAscension,
    Section,
    respell,
)
from ..config.common import Config
from ..config.image import HUBBLE_FLOW, ImageTarget, Psf

MAX_ORDER = 16
LIGHT_SPEED = 299_792.458  # km/s
R_EFF_PER_SCALE = 1.678  # of an exponential disc


class EllipticalBeam(Section):
    major: Arcsec = Field(gt=0)  # FWHM
    minor: Arcsec = Field(gt=0)
    pa: Degrees = 0.0


class VelocityColumns(Section):
    """Headings, or numbers that count from 1."""

    x: str | None = None
    y: str | None = None
    v: str | None = None
    dv: str | None = None
    flux: str | None = None


def _form(value: Any) -> str:
    if isinstance(value, EllipticalBeam) or (isinstance(value, Mapping) and "major" in value):
        return "ellipse"
    return "none" if value == "none" else "file"


_None = Annotated[Literal["none"], Tag("none")]
FileOrNone = Annotated[Annotated[InputPath, Tag("file")] | _None, Discriminator(_form)]
AnyBeam = Annotated[
    Annotated[Psf, Tag("file")] | Annotated[EllipticalBeam, Tag("ellipse")] | _None,
    Discriminator(_form),
]


class VelocityData(Section):
    """What is left out is taken from the file; `none` says to do without."""

    table: InputPath | None = None
    columns: VelocityColumns = Field(default_factory=VelocityColumns.model_construct)
    map: InputPath | None = None  # a FITS image, or a MaNGA MAPS file
    error: FileOrNone | None = None
    mask: FileOrNone | None = None
    flux: FileOrNone | None = None
    psf: AnyBeam | None = None
    psf_scale: Arcsec | None = Field(None, gt=0)
    fibre: Arcsec | None = Field(None, gt=0)  # the diameter of a table's apertures
    blank: list[float] | None = None  # values that stand for no velocity
    unit: Literal["km/s", "m/s"] | None = None  # in place of the header's
    convention: Literal["optical", "radio", "rest"] | None = None  # None: the header's, or optical
    pixel_scale: Arcsec | None = Field(None, gt=0)
    tracer: str | None = None  # of a MAPS file: stars, gas or an emission line's name

    @field_validator("error", "mask", "flux", "psf", mode="before")
    @classmethod
    def _none_in_any_case(cls, value: Any) -> Any:
        return respell(value, ["none"]) if isinstance(value, str) else value

    @field_validator("blank", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> Any:
        if value == "none":
            return []
        return value if value is None or isinstance(value, list | tuple) else [value]

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.table is None) == (self.map is None):
            raise ValueError("give either `table` or `map`")
        for key in ("error", "mask", "unit", "tracer", *["pixel_scale"] * (self.flux is None)):
            if self.table is not None and getattr(self, key) not in (None, "none"):
                raise ValueError(f"`{key}` describes a `map`; remove it to fit a `table`")
        if self.map is not None and (self.fibre or self.columns.model_dump(exclude_none=True)):
            key = "fibre" if self.fibre else "columns"
            raise ValueError(f"`{key}` describes a `table`; remove it to fit a `map`")
        return self


class VelocityTarget(Section):
    """Catalogue values. Those left out are taken from the data."""

    pa: Degrees | None = None
    axis_ratio: float | None = Field(None, gt=0, le=1)
    r_eff: Arcsec | None = Field(None, gt=0)
    scale_length: Arcsec | None = Field(None, gt=0)
    v_sys: KmPerSecond | None = None
    distance: Mpc | None = Field(None, ge=0.01, le=1e5)
    redshift: float | None = Field(None, ge=-0.01, le=10)
    ra: RightAscension | None = None
    dec: Declination | None = None
    x: float | None = None  # the centre on a map, in FITS pixels (counted from 1)
    y: float | None = None

    @model_validator(mode="after")
    def _has_whole_position(self) -> Self:
        if (self.ra is None) != (self.dec is None) or (self.x is None) != (self.y is None):
            raise ValueError("give the centre as both `ra` and `dec`, or as both `x` and `y`")
        return self

    @property
    def disc_scale(self) -> float | None:
        """The exponential scale length, in arcsec."""
        return self.scale_length or (self.r_eff and self.r_eff / R_EFF_PER_SCALE)

    @property
    def kpc_per_arcsec(self) -> float | None:
        if self.distance is None and (self.redshift or 0.0) < HUBBLE_FLOW:
            return None
        place = ImageTarget.model_construct(distance=self.distance, redshift=self.redshift)
        return 1000 * place.angular_distance * math.radians(1 / 3600)


class Rotation(Section):
    curve: Literal["spline", "polynomial", "arctan"] = "spline"
    order: int | None = Field(None, ge=1, le=MAX_ORDER)
    knots: int | None = Field(None, ge=2, le=MAX_ORDER)
    reach: Arcsec | None = Field(None, gt=0)  # of the last knot; None: that of the data
    smoothing: Literal["turnover", "straight"] = "turnover"  # what a spline is drawn towards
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
    def rejects_outliers(self) -> bool:
        return self.correlated if self.outliers is None else self.outliers == "reject"


class RotationConfig(Config):
    data: VelocityData
    target: VelocityTarget = Field(default_factory=VelocityTarget.model_construct)
    rotation: Rotation = Field(default_factory=Rotation.model_construct)

    @property
    def expands(self) -> bool:
        """By default only Peck's model does, and one whose config names the coefficients."""
        options = self.rotation
        if options.expansion is not None:
            return options.expansion
        named = any("_exp_" in name for name in (*self.parameters, *self.truth))
        return not options.bar and (named or options.curve == "polynomial")
