"""A config with its data and model, for use from Python."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import cast

import numpy as np

from . import models
from .arrays import Floats
from .config import load_config
from .errors import InputError
from .models.dust_disc import DustModel
from .models.parameters import in_order
from .schema.common import Config
from .schema.dust import DustConfig


class Problem:
    """`values` below maps the name of each free parameter to a number."""

    def __init__(self, config: Config) -> None:
        self.config = config
        kind = models.kind(config.model)
        self.data = kind.read_data(config)
        self.model = kind.build(config, self.data)
        self.names = tuple(parameter.name for parameter in self.model.sampled)

    def log_likelihood(self, values: Mapping[str, float], seed: int = 0) -> float:
        """The seed matters only to the Monte Carlo engine."""
        point = np.array([in_order(self.names, values)])
        seeds = np.array([seed], np.uint64)
        return float(self.model.evaluate(point, seeds, sheared=False).log_likelihood[0])

    def model_image(self, values: Mapping[str, float]) -> Floats:
        """The expected data on the input image's own pixel grid."""
        return self._on_whole_image.expected(values)

    @cached_property
    def _on_whole_image(self) -> DustModel:
        from .data.image import read_observation

        if not isinstance(self.model, DustModel):
            raise InputError(f"a {self.config.model} model has no image")
        return self.model.on(read_observation(cast(DustConfig, self.config), whole=True))


def load(path: str | Path, overrides: Sequence[str] = ()) -> Problem:
    """Read a config and its data. An override is a string such as "dust.albedo=0.5"."""
    return Problem(load_config(Path(path), overrides))
