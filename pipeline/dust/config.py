"""The sections of a `dust_disc` config that describe the model."""

from typing import Literal

from pydantic import Field

from ..config.base import Section
from ..config.common import Config
from ..config.image import ImageData, ImageSettings, ImageTarget

Profile = Literal["exponential", "sech2"]


class Dust(Section):
    albedo: float | None = Field(None, ge=0, le=1)  # None: the band's
    g: float | None = Field(None, ge=-0.9, le=0.9)
    profile: Profile | list[Profile] = "exponential"  # one for all discs, or one each


class Stars(Section):
    profile: Profile | list[Profile] = "exponential"
    bulge: bool = False


class Engine(Section):
    name: Literal["ordinates", "montecarlo"] = "ordinates"
    photons: int = Field(5_000_000, ge=1000, le=10**10)

    @property
    def parts(self) -> int:
        """The batches of photons in one image, which workers can share."""
        from rt_core.montecarlo import batches

        return batches(self.photons) if self.name == "montecarlo" else 1


class DustConfig(Config):
    data: ImageData
    target: ImageTarget
    dust: Dust = Field(default_factory=Dust.model_construct)
    stars: Stars = Field(default_factory=Stars.model_construct)
    engine: Engine = Field(default_factory=Engine.model_construct)

    @property
    def images(self) -> list[ImageSettings]:
        return [ImageSettings(self.data, self.target)]
