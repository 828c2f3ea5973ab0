"""The sections of a `dust_disc` config that describe the observation."""

from pydantic import Field

from .base import Arcsec, Degrees, InputPath, Mpc, Section


class ImageData(Section):
    image: InputPath
    response: InputPath | None = None
    mask: InputPath | None = None
    band: str | None = None


class ImageTarget(Section):
    ra: Degrees | None = None
    dec: Degrees | None = None
    distance: Mpc = Field(gt=0)
    d25: Arcsec | None = Field(None, gt=0)
