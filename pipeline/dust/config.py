"""The sections of a `dust_disc` config that describe the model."""

import re
from typing import Annotated, Literal

from pydantic import Field, field_validator

from ..config.base import Section
from ..config.common import Config
from ..config.image import ImageData, ImageSettings, ImageTarget
from .optics import DustMix

MOST_IMAGES = 16

Profile = Literal["exponential", "sech2"]


class Image(ImageData):
    name: str | None = None  # None: its band's
    residuals: Literal["correlated", "independent"] = "correlated"

    @field_validator("name")
    @classmethod
    def _suits_a_parameter(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Za-z0-9_]{1,24}", name):
            raise ValueError("it ends its parameters' names; use up to 24 letters, digits and _")
        return name


class Dust(Section):
    mix: DustMix = "MW"
    thick: bool = False  # add a thick layer as disc 2, and test for it
    hole: bool = False
    albedo: float | None = Field(None, ge=0, le=1)  # None: the band's
    g: float | None = Field(None, ge=-0.9, le=0.9)
    profile: Profile | list[Profile] = "exponential"  # one for all discs, or one each


class Stars(Section):
    profile: Profile | list[Profile] = "exponential"
    bulge: bool = False
    broken: bool = False  # the disc goes on beyond a break
    thick: bool = False  # add a thick disc as disc 2
    young: bool = True  # beside optical images, ultraviolet ones have a disc of their own


class Engine(Section):
    name: Literal["ordinates", "montecarlo"] = "ordinates"
    photons: int = Field(5_000_000, ge=1000, le=10**10)

    @property
    def parts(self) -> int:
        """The batches of photons in one image, which workers can share."""
        from rt_core.montecarlo import batches

        return batches(self.photons) if self.name == "montecarlo" else 1


class DustConfig(Config):
    data: Image | Annotated[list[Image], Field(min_length=1, max_length=MOST_IMAGES)]
    target: ImageTarget
    dust: Dust = Field(default_factory=Dust.model_construct)
    stars: Stars = Field(default_factory=Stars.model_construct)
    engine: Engine = Field(default_factory=Engine.model_construct)

    @property
    def sections(self) -> list[Image]:
        return self.data if isinstance(self.data, list) else [self.data]

    @property
    def images(self) -> list[ImageSettings]:
        return [ImageSettings(section, self.target) for section in self.sections]
