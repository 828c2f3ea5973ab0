"""The sections of a config that describe an image and its target."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    BeforeValidator,
    Discriminator,
    Field,
    Tag,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticKnownError

from .base import (
    Arcsec,
    Declination,
    Degrees,
    InputPath,
    Mpc,
    RightAscension,
    Section,
    in_unit,
    respell,
    suggest,
)
from .filters import WAVELENGTHS

HUBBLE_DISTANCE = 4430.0  # Mpc
HUBBLE_FLOW = 0.001  # a lower redshift says nothing of the distance


class Moffat(Section):
    fwhm: Arcsec = Field(gt=0)
    beta: float = Field(gt=1, le=100)


def _number_or_file(value: Any) -> str:
    quantity = r"[-+]?[\d.,]+([eE][-+]?\d+)?\s*[a-zA-Z'\"]*"
    is_file = not re.fullmatch(quantity, str(value)) or re.search(r"\.[a-zA-Z]+$", str(value))
    return "file" if is_file else "number"


def _form_of_psf(value: Any) -> str:
    return "moffat" if isinstance(value, Mapping | Moffat) else _number_or_file(value)


_Either = Discriminator(_number_or_file)
_File = Annotated[InputPath, Tag("file")]
_Positive = Annotated[float, Field(gt=0)]
MapOrNumber = Annotated[_File | Annotated[_Positive, Tag("number")], _Either]
MapOrSeconds = Annotated[_File | Annotated[_Positive, in_unit("s"), Tag("number")], _Either]
_Arcsec = Annotated[_Positive, in_unit("arcsec"), Tag("number")]
MapOrArcsec = Annotated[_File | _Arcsec, _Either]
Psf = Annotated[_File | _Arcsec | Annotated[Moffat, Tag("moffat")], Discriminator(_form_of_psf)]
_InOrder = Field(union_mode="left_to_right")
_Listed = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
Files = Annotated[list[InputPath], _Listed]
Length = Annotated[Arcsec, Field(gt=0)]
Side = Annotated[int, Field(ge=8)]


class ImageData(Section):
    image: InputPath | None = None
    shape: tuple[Side, Side] | None = None  # rows and columns, for a mock with no image yet
    response: MapOrSeconds | None = None
    sigma: MapOrNumber | None = None
    variance: MapOrNumber | None = None
    weight: MapOrNumber | None = None
    noise_free: bool = False  # the image holds a mock's expected values
    mask: Files = Field(default_factory=list)
    flags: Annotated[Literal["none"] | InputPath, _InOrder] | None = (
        None  # None: the image's own MASK or DQ
    )
    flag_bits: int | None = Field(None, gt=0, lt=2**63)
    blank: Annotated[list[float], _Listed] | None = None  # the values of missing pixels
    neighbours: Literal["mask", "keep"] = "mask"
    size: Length | Literal["whole"] | tuple[Length, Length] | None = None  # a pair is (x, y)
    pixel_scale: Arcsec | None = Field(None, gt=0)
    psf: Psf | None = None  # an image, a Gaussian's FWHM or a Moffat profile
    psf_scale: Arcsec | None = Field(None, gt=0)
    psf_sky: float | None = None  # the level to take off a PSF image
    wavelength: Annotated[float, in_unit("Angstrom")] | None = Field(None, ge=100)
    band: str | None = None
    zero_point: float | None = Field(None, ge=-100, le=100)
    unit: str | None = None
    extinction: float | None = Field(None, ge=0, le=30)  # A / E(B-V)

    @field_validator("band")
    @classmethod
    def _known_band(cls, band: str | None, info: ValidationInfo) -> str | None:
        """Letter case matters only where it tells two filters apart, as in r and R."""
        band = band and respell(band, WAVELENGTHS)
        if band and band not in WAVELENGTHS and info.data.get("wavelength") is None:
            raise ValueError(
                f"no such choice; {suggest(band, WAVELENGTHS)} "
                "(for another filter, give its wavelength too)"
            )
        return band

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if sum(noise is not None for noise in (self.sigma, self.variance, self.weight)) > 1:
            raise ValueError("give only one of sigma, variance and weight")
        if self.image is None and None in (self.shape, self.pixel_scale):
            raise ValueError("give image; or, for a mock with no image, shape and pixel_scale")
        return self

    @property
    def gaussian(self) -> bool:
        return (self.sigma, self.variance, self.weight) != (None, None, None)


class ImageTarget(Section):
    ra: RightAscension | None = None
    dec: Declination | None = None
    x: float | None = None  # FITS pixels, counted from 1; they take precedence over ra and dec
    y: float | None = None
    redshift: float | None = Field(None, ge=-0.01, le=10)
    distance: Annotated[Mpc, Field(ge=0.01, le=1e5)] | None = Field(None, validate_default=True)
    d25: Arcsec | None = Field(None, gt=0)
    pa: Degrees | None = Field(None, ge=-360, le=360)  # east of north
    axis_ratio: float | None = Field(None, gt=0, le=1)
    ebv: Annotated[float, in_unit("mag")] = Field(0.0, ge=0, le=10)

    @field_validator("distance")
    @classmethod
    def _fits_the_redshift(cls, distance: float | None, info: ValidationInfo) -> float | None:
        z = info.data.get("redshift") or 0.0
        if distance is None and z < HUBBLE_FLOW:
            raise PydanticKnownError("missing")
        rough = HUBBLE_DISTANCE * z * (1 + z) ** 0.6
        if distance is not None and z > 0.02 and not 1 / 3 < distance / rough < 3:
            raise ValueError(f"a redshift of {z:g} means about {rough:.0f} Mpc; correct either")
        return distance

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if (self.ra is None) != (self.dec is None):
            raise ValueError("give both ra and dec")
        if (self.x is None) != (self.y is None):
            raise ValueError("give both x and y")
        return self

    @property
    def luminosity_distance(self) -> float:
        """In Mpc: `distance`, or else the redshift's in the Planck 2018 cosmology."""
        if self.distance is not None:
            return self.distance
        from astropy.cosmology import Planck18

        return float(Planck18.luminosity_distance(self.redshift).to_value("Mpc"))

    @property
    def angular_distance(self) -> float:
        """The angular-diameter distance in Mpc."""
        return self.luminosity_distance / (1 + (self.redshift or 0.0)) ** 2


class ImageSettings(NamedTuple):
    """All that it takes to read one image."""

    data: ImageData
    target: ImageTarget
