"""The sections of a config that describe an image and its target."""

import re
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from .base import Arcsec, Declination, InputPath, Mpc, RightAscension, Section, in_unit

BandName = Literal["galex_fuv", "galex_nuv", "u", "g", "V", "r"]


def _number_or_file(value: Any) -> str:
    quantity = r"[-+]?[\d.,]+([eE][-+]?\d+)?\s*[a-zA-Z'\"]*"
    is_file = not re.fullmatch(quantity, str(value)) or re.search(r"\.[a-zA-Z]+$", str(value))
    return "file" if is_file else "number"


_Either = Discriminator(_number_or_file)
_File = Annotated[InputPath, Tag("file")]
_Positive = Annotated[float, Field(gt=0)]
MapOrNumber = Annotated[_File | Annotated[_Positive, Tag("number")], _Either]
MapOrSeconds = Annotated[_File | Annotated[_Positive, in_unit("s"), Tag("number")], _Either]
MapOrArcsec = Annotated[_File | Annotated[_Positive, in_unit("arcsec"), Tag("number")], _Either]
Files = Annotated[
    list[InputPath],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
]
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
    neighbours: Literal["mask", "keep"] = "mask"
    size: Annotated[Arcsec, Field(gt=0)] | Literal["whole"] | None = None
    pixel_scale: Arcsec | None = Field(None, gt=0)
    psf: MapOrArcsec | None = None  # an image, or a Gaussian's FWHM
    psf_scale: Arcsec | None = Field(None, gt=0)
    band: BandName | None = None
    wavelength: Annotated[float, in_unit("Angstrom")] | None = Field(None, ge=100)
    zero_point: float | None = Field(None, ge=-100, le=100)
    unit: str | None = None
    extinction: float | None = Field(None, ge=0, le=30)  # A / E(B-V)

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
    distance: Mpc = Field(ge=0.01, le=1e5)
    d25: Arcsec | None = Field(None, gt=0)
    ebv: Annotated[float, in_unit("mag")] = Field(0.0, ge=0, le=10)

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if (self.ra is None) != (self.dec is None):
            raise ValueError("give both ra and dec")
        if (self.x is None) != (self.y is None):
            raise ValueError("give both x and y")
        return self


class ImageSettings(NamedTuple):
    """All that it takes to read one image."""

    data: ImageData
    target: ImageTarget
