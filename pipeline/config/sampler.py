"""The `sampler` section."""

from typing import Literal

from pydantic import Field

from .base import Section

FEWEST_DEFAULT_WALKERS = 32


class SamplerConfig(Section):
    walkers: int | None = Field(None, ge=4, le=4096)
    ess: int = Field(2000, ge=1)
    seed: int = Field(0, ge=0)
    moves: Literal["auto", "stretch"] = "auto"
    a: float = Field(2.0, gt=1)
    max_steps: int = Field(100_000, ge=1)
    on_stall: Literal["truncate", "stop", "continue"] | None = None
    optimiser_repeats: int = Field(0, ge=0, le=100)
