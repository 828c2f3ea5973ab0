"""A thin disc's velocity field, after M. Peck's "Kinematics 2a - Disk galaxy rotation curves".

The walkers move in the geometry and in the residuals' covariance. The systemic velocity and the
curves' coefficients are linear: they are integrated out, and drawn afterwards for each sample.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..arrays import Arrays, Bools, Floats, Seeds
from ..errors import InputError
from ..model import Evaluation, Model
from ..parameters import Parameter
from .config import RotationConfig
from .kernel import Flow, default_knots
from .priors import rotation_parameters
from .residuals import Residuals

BAR_KNOTS = 5
WILD_WIDTH = 300.0  # km/s: of the Cauchy distribution that wild velocities follow
TAME_PER_WILD = 99  # the prior on their share is Beta(1, this)


def read_data(config: RotationConfig) -> Arrays:
    from threadpoolctl import threadpool_limits

    from .field import read_field
    from .guess import survey

    field = read_field(config)
    with threadpool_limits(1):  # on a busy machine, BLAS threads wait seconds for each other
        return field | survey(field, config.rotation.bar)


class RotationModel(Model):
    def __init__(self, config: RotationConfig, data: Arrays) -> None:
        options = config.rotation
        self.guess = _named(data, "guess_") | _named(data, "light_")
        config = _with_catalogue(config, data)
        self.target = config.target
        self.flow = _flow(config, options.reach or self.guess["reach"], len(data["v"]))
        self.parameters = rotation_parameters(config, self.flow, self.guess, bool(data["centred"]))
        self.integrated = tuple(filter(self._integrates, self.parameters.free))
        self.sampled = tuple(p for p in self.parameters.free if p not in self.integrated)

        self.used: Bools = ~(data["wild"] & options.rejects_outliers)
        self.x, self.y, self.v, self.dv = (data[name][self.used] for name in ("x", "y", "v", "dv"))
        if options.correlated and not self.dv.any():
            self.dv = data["scatter"][self.used]
        neighbours = options.neighbours if options.correlated else 0
        self.residuals = Residuals(self.x, self.y, self.v, self.dv, neighbours)
        self._log_wild = 0.0
        if options.rejects_outliers:
            self._log_wild = _log_wild(data["v"][~self.used] - self.guess["v_sys"], len(self.v))

        names = self.flow.coefficients
        self._drawn = [names.index(parameter.name) for parameter in self.integrated]
        self._sd = np.zeros(len(names))
        self._sd[self._drawn] = [parameter.prior.sd for parameter in self.integrated]
        self._check_is_a_model()

    def evaluate(self, points: Floats, seeds: Seeds) -> Evaluation:
        given: dict[str, Any] = {p.name: p.prior.mean for p in self.integrated}
        given.update((p.name, column) for p, column in zip(self.sampled, points.T, strict=True))
        values = self.expand(given)
        means = np.empty((len(points), len(self._sd)))
        for column, name in enumerate(self.flow.coefficients):
            means[:, column] = values[name]
        log_likelihood, drawn = self.residuals.sample.marginalise(
            self.flow, values, means, self._sd, seeds
        )
        values_drawn = np.hstack([points, drawn[:, self._drawn]])
        return Evaluation(log_likelihood + self._log_wild, values_drawn)

    def mirrors(self, points: Floats) -> list[Floats]:
        """Each centre moved by one spacing: its posterior can have a mode in each fibre."""
        step = self.guess["spacing"]
        axes = np.eye(len(self.sampled))[[p.name in ("x_c", "y_c") for p in self.sampled]]
        return [points + sign * step * axis for axis in axes for sign in (-1, 1)]

    def expand(self, free: Mapping[str, Any]) -> dict[str, Any]:
        """The free parameters' values, with the fixed and tied ones added."""
        return self.parameters.expand(free[name] for name in self.parameters.names)

    def expected(self, free: Mapping[str, float]) -> Floats:
        """The disc's velocity at each point that is used."""
        return self.flow.velocities(self.expand(free), self.x, self.y)

    def _integrates(self, parameter: Parameter) -> bool:
        """A coefficient with any other prior, or one that is tied to, has to be sampled."""
        prior = parameter.prior
        return (
            parameter.name in self.flow.coefficients
            and parameter.name not in self.parameters.tied.values()
            and (prior.kind, prior.low, prior.high) == ("normal", -math.inf, math.inf)
        )

    def _check_is_a_model(self) -> None:
        fixed = self.parameters.fixed
        if fixed.get("incl") in (0, 90):
            raise InputError(
                f"parameters.incl = {fixed['incl']:g}: a thin disc that is exactly face-on or "
                "edge-on has no velocity field; give a value between 0 and 90"
            )
        silent = not self.dv.any() or fixed.get("white_scale") == fixed.get("blur_scale") == 0
        if fixed.get("sigma_los") == 0 and silent:
            raise InputError(
                "parameters.sigma_los = 0 leaves no scatter at all, as the velocities have no "
                "errors; remove it"
            )


def _with_catalogue(config: RotationConfig, data: Arrays) -> RotationConfig:
    """The config, with what the file's header says of the galaxy wherever `target` is silent."""
    stated = _named(data, "catalogue_") | config.target.model_dump(exclude_none=True)
    return config.model_copy(update={"target": config.target.model_copy(update=stated)})


def _named(data: Arrays, prefix: str) -> dict[str, float]:
    return {key.removeprefix(prefix): float(data[key]) for key in data if key.startswith(prefix)}


def _flow(config: RotationConfig, reach: float, count: int) -> Flow:
    options, r_eff = config.rotation, config.target.r_eff
    knots = options.knots or default_knots(count)
    return Flow(
        curve=options.curve,
        terms={"polynomial": options.order or 3, "spline": knots, "arctan": 1}[options.curve],
        expansion=options.expands,
        bar_terms=min(knots, BAR_KNOTS) if options.bar else 0,
        scale=reach if r_eff is None else 1.5 * r_eff,
        reach=reach,
    )


def _log_wild(velocities: Floats, tame: int) -> float:
    """ln probability that just these points are wild, and have these velocities.

    With it the likelihood is a density of all the data, so that its evidence compares with that
    of a model that keeps every point.
    """
    from scipy.special import betaln

    choice = betaln(1 + len(velocities), TAME_PER_WILD + tame) - betaln(1, TAME_PER_WILD)
    return float(choice - np.log(np.pi * (WILD_WIDTH + velocities**2 / WILD_WIDTH)).sum())
