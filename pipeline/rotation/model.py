"""A thin disc's velocity field, after M. Peck's "Kinematics 2a - Disk galaxy rotation curves".

The walkers move in the geometry and in the residuals' covariance. The systemic velocity and the
curves' coefficients are linear: they are integrated out, and drawn afterwards for each sample.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Arrays, Bools, Floats, Seeds
from ..errors import InputError
from ..model import Evaluation, Model
from ..parameters import Parameter
from .config import RotationConfig
from .kernel import Flow, Quadrature, default_knots
from .priors import POLYNOMIAL_WIDTH, WIDTHS, rotation_parameters
from .residuals import Residuals

BAR_KNOTS = 5
SMEARED_KNOTS = 12  # a curve that turns over inside the beam needs knots there
OUTLIER_WIDTH = 300.0  # km/s: of the Cauchy distribution that outliers follow
INLIERS_PER_OUTLIER = 99  # the prior on their share is Beta(1, this)


def read_data(config: RotationConfig) -> Arrays:
    from threadpoolctl import threadpool_limits

    from .conflicts import check_against_data
    from .field import read_field
    from .guess import initial_guess, through_beam
    from .light import fit_exponential, smearing

    data = read_field(config)
    with threadpool_limits(1):  # on a busy machine, BLAS threads wait seconds for each other
        data |= initial_guess(data, config.rotation.bar)
        check_against_data(config, data)
        if "flux" in data:
            data |= fit_exponential(data)
        if "beam" in data:
            data |= through_beam(data, smearing(data, _named(data, "light_")))
    return data


class RotationModel(Model):
    def __init__(self, config: RotationConfig, data: Arrays) -> None:
        options = config.rotation
        self.guess, self.light = _named(data, "guess_"), _named(data, "light_")
        self.config = config = _with_catalogue(config, data)
        self.flow = _flow(config, options.reach or self.guess["reach"], data)
        self.parameters = rotation_parameters(config, self.flow, self.guess, data)
        self.integrated = tuple(filter(self._integrates, self.parameters.free))
        self.sampled = tuple(p for p in self.parameters.free if p not in self.integrated)

        self.used: Bools = ~(data["outlier"] & options.rejects_outliers)
        self.x, self.y, self.v, self.dv = (data[name][self.used] for name in ("x", "y", "v", "dv"))
        if options.correlated and not self.dv.any():
            self.dv = data["scatter"][self.used]
        neighbours = options.neighbours if options.correlated else 0
        self.residuals = Residuals(self.x, self.y, self.v, self.dv, neighbours)
        self._log_outliers = 0.0
        if options.rejects_outliers:
            outliers = data["v"][~self.used] - self.guess["v_sys"]
            self._log_outliers = _log_outliers(outliers, len(self.v))

        self.everywhere = Quadrature.at(data["x"], data["y"])  # of all points, outliers too
        if "beam" in data:
            from .light import smearing  # late: a worker only evaluates

            self.everywhere = smearing(data, self.light)
        self._ordered = self.everywhere.of(np.flatnonzero(self.used)[self.residuals.order])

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
            self.flow, self._ordered, values, means, self._sd, seeds
        )
        values_drawn = np.hstack([points, drawn[:, self._drawn]])
        return Evaluation(log_likelihood + self._log_outliers, values_drawn)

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
        return self.flow.velocities(self.expand(free), self.everywhere)[self.used]

    def draw_sides(self, values: Mapping[str, Floats]) -> tuple[Flow, Floats]:
        """Fit each side's rotation curve and v_sys anew, at these samples [sample] of all the rest.

        The result is the flow with two sides, and a draw [sample, coefficient] for it.
        """
        flow = replace(self.flow, sides=True)
        free = np.isin(flow.coefficients, flow.profiles["v_rot"] + flow.profiles["v_app"])
        count = len(values["incl"])
        means = np.zeros((count, len(free)))
        for column in np.flatnonzero(~free):
            means[:, column] = values[flow.coefficients[column]]
        sd = np.where(
            free, POLYNOMIAL_WIDTH if flow.curve == "polynomial" else WIDTHS["v_rot"], 0.0
        )
        sd[0] = self._sd[0]  # one curve for both sides puts much of their difference into v_sys
        seeds = np.arange(count, dtype=np.uint64)
        _, drawn = self.residuals.sample.marginalise(flow, self._ordered, values, means, sd, seeds)
        return flow, drawn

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


def _flow(config: RotationConfig, reach: float, data: Arrays) -> Flow:
    options, r_eff = config.rotation, config.target.r_eff
    knots = options.knots or (SMEARED_KNOTS if "beam" in data else default_knots(len(data["v"])))
    return Flow(
        curve=options.curve,
        terms={"polynomial": options.order or 3, "spline": knots, "arctan": 1}[options.curve],
        expansion=config.expands,
        bar_terms=min(knots, BAR_KNOTS) if options.bar else 0,
        scale=reach if r_eff is None else 1.5 * r_eff,
        reach=reach,
    )


def _log_outliers(velocities: Floats, inliers: int) -> float:
    """ln probability that just these points are outliers, and have these velocities.

    With it the likelihood is a density of all the data, so that its evidence compares with that
    of a model that keeps every point.
    """
    from scipy.special import betaln

    choice = betaln(1 + len(velocities), INLIERS_PER_OUTLIER + inliers) - betaln(
        1, INLIERS_PER_OUTLIER
    )
    return float(choice - np.log(np.pi * (OUTLIER_WIDTH + velocities**2 / OUTLIER_WIDTH)).sum())
