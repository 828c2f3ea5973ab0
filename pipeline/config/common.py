"""The keys that every model's config has."""

from pydantic import Field

from .base import InputPath, Section
from .parameters import ParameterSpec
from .sampler import SamplerConfig
from .slurm import SlurmConfig


class Config(Section):
    name: str = "galaxy"
    model: str
    parameters: dict[str, ParameterSpec] = Field(default_factory=dict)
    truth: dict[str, float] = Field(default_factory=dict)  # a mock's known values
    sampler: SamplerConfig = Field(default_factory=SamplerConfig.model_construct)
    slurm: SlurmConfig = Field(default_factory=SlurmConfig.model_construct)


class PlainConfig(Config):
    """For a model with no schema of its own."""

    data: dict[str, float | list[float] | InputPath] = Field(default_factory=dict)
