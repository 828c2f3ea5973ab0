"""A config with its data and model, for use from Python."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Floats
from .config.common import Config
from .configuration import Source, load_config
from .errors import InputError
from .inference.joint_prior import JointPrior
from .inference.least_squares import returned
from .model import Model, kind
from .parallel.pools import Pool
from .parallel.resources import one_thread
from .parameters import in_order

Values = Mapping[str, float] | Sequence[float] | Floats


class Problem:
    """A posterior to be explored by any means.

    `names` are the free parameters. `values` below maps each of them to a number in the
    parameter's own unit, or lists the numbers in that order.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        self.data = kind(config.model).read_data(config)
        self.uncalibrated = kind(config.model).build(config, self.data)
        self.names = tuple(parameter.name for parameter in self.uncalibrated.sampled)

    @cached_property
    def model(self) -> Model:
        """If its likelihood is learned from the data, that takes some seconds, once."""
        model = self.uncalibrated
        if not model.needs_pilot:
            return model
        with one_thread():
            return model.calibrated(returned(model.pilot(Pool())))

    def log_likelihood(self, values: Values, seed: int = 0) -> float:
        """The normalised ln likelihood. The seed matters only to the Monte Carlo engine."""
        seeds = np.array([seed], np.uint64)
        return float(self.model.evaluate(self._point(values), seeds).log_likelihood[0])

    def log_prior(self, values: Values) -> float:
        """The normalised ln prior, joint constraints included; -inf outside."""
        return float(self._prior.log_density(self._point(values))[0])

    def prior_transform(self, unit_cube: ArrayLike) -> Floats:
        """Parameters in the order of `names`, which follow the prior if the input is uniform.

        This is what a nested sampler needs. Leading axes, if any, run over points.
        """
        cube = np.asarray(unit_cube, float)
        if cube.shape[-1:] != (len(self.names),):
            raise InputError(f"give one number from 0 to 1 for each of {', '.join(self.names)}")
        return self._prior.transform(cube.reshape(-1, len(self.names))).reshape(cube.shape)

    def model_image(self, values: Values) -> Any:
        """The expected data on the input image's own pixels; for several, a dict by name."""
        return self._image(dict(zip(self.names, self._point(values)[0].tolist(), strict=True)))

    def _point(self, values: Values) -> Floats:
        if isinstance(values, Mapping):
            return np.array([in_order(self.names, values)])
        if np.shape(values) != (len(self.names),):
            raise InputError(f"give one value for each of {', '.join(self.names)}")
        return np.array([values], float)

    @cached_property
    def _prior(self) -> JointPrior:
        return JointPrior(self.uncalibrated)

    @cached_property
    def _image(self) -> Callable[[Mapping[str, float]], Any]:
        return kind(self.config.model).image(self.config, self.uncalibrated)


def load(config: Source, overrides: Sequence[str] = ()) -> Problem:
    """Read a config and its data.

    - `config`: the path of a YAML file, or a mapping that may hold arrays, HDUs, Tables and
      Quantities.
    - `overrides`: strings such as "sampler.seed=2", laid over the config.

    Returns a `Problem`.
    """
    return Problem(load_config(config, overrides))
