"""The errors of a fit that is yet to be made, and the faintest thick layer that it would detect.

The model is linearised at the truth, under the priors that a fit would have and the structure
field of an ordinary spiral.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

import numpy as np
from astropy.table import Column, Table
from scipy.linalg import solve_triangular
from scipy.ndimage import zoom
from scipy.optimize import brentq
from scipy.special import logsumexp

from rt_core import DustDisc

from ..arrays import Floats
from ..config.parameters import PriorSpec
from ..data.image import MAX_FITTED
from ..data.observation import Observation
from ..errors import InputError
from ..inference.least_squares import LeastSquares
from ..inference.priors import ppf
from ..parallel.pools import Pool
from ..parameters import ParameterSet, Prior, Slot, written_prior
from . import guesses, mock
from .config import DustConfig, Engine
from .derived import derive
from .field_learning import FieldLearner, footprint
from .galaxy import DUST
from .model import DustModel
from .observation import describe, exposures
from .pilot import FULL, lay_cells
from .priors import slots
from .structure import cholesky
from .thick import DETECTED, config_without_layer

MOST_CELLS = 2000  # of all images together
ULTRAVIOLET = 1.4  # its structure over the optical's, as young stars are the clumpier
DRAWS, TRACED_DRAWS = 4000, 40
TRIAL_DEPTH = 0.05  # in V, of the layers whose effect is measured
HEIGHTS, DEPTHS = 9, 400  # points of the layer's prior
MOST_SHARE = 0.7  # of the dust: beyond it, a layer's effect is far from linear
PIXEL_POWERS = {"bg": 2, "bg_x": 3, "bg_y": 3, "dx": -1, "dy": -1}  # with which these scale
ROUNDING = 1e-5  # of the structure's variance, which is in single precision
LAYER = {name + "_2" for name in DUST}
LIMIT = "detectable_thick_share"


def forecast(
    config: DustConfig, factors: Sequence[float], blurs: Sequence[float], structure: float
) -> Table:
    observations = [each.observation for each in mock.instruments(config)]
    if not (config.truth.get("tau_2") or config.truth.get("tau_V_2")) and config.dust.thick:
        config = _without_layer(config)
    config = config.model_copy(update={"truth": _whole_truth(config, observations)})
    rows = []
    for blur in blurs:
        seen = [_rescaled(each, blur) for each in observations]
        plan = _Plan(config, seen, blur, structure)
        # A layer at the limit is too slight to change the structure, or the other parameters' work.
        bare = _Plan(_without_layer(config), seen, blur, structure) if plan.layered else plan
        test = _LayerTest(bare, plan)
        for factor in factors:
            errors = plan.errors(factor) | {LIMIT: test.least_share(factor)}
            rows.append({"exposure": factor, "psf_width": blur, **errors})
    table = Table([Column([row[name] for row in rows], name, float) for name in rows[0]])
    for name, (unit, value) in plan.quantities.items():
        table[name].unit = "dex" if unit.startswith("dex") else unit or None
        table[name].meta = {"truth": value, "unit": "dex" if unit.startswith("dex") else unit}
    table.meta["notes"] = [
        f"{LIMIT} is the share of the dust at which a layer of scale height {test.height:.2g} kpc\n"
        f"would be detected (ln B > {DETECTED:g}) about half the time."
    ]
    return table


def _without_layer(config: DustConfig) -> DustConfig:
    truth = {name: value for name, value in config.truth.items() if name not in LAYER}
    return config_without_layer(config).model_copy(update={"truth": truth})


def _whole_truth(config: DustConfig, observations: Sequence[Observation]) -> dict[str, float]:
    """The sky is the image's own, unless the config gives it."""
    if not (truth := dict(config.truth)):
        raise InputError("a forecast needs the galaxy's parameters: give the config a `truth`")
    images = exposures(config, describe(config, observations))
    for image, section in zip(images, config.sections, strict=True):
        sky, counted = "bg" + image.suffix, image.observation.sigma is None
        if (section.image or not counted) and not isinstance(config.parameters.get(sky), float):
            truth.setdefault(sky, max(image.found.sky, 0) if counted else image.found.sky)
    return mock.true_parameters(config, observations, truth)


def _rescaled(seen: Observation, blur: float) -> Observation:
    """With the PSF and the pixels `blur` times as wide, and the same depth per area."""
    if blur == 1:
        return seen
    old = np.array(seen.data.shape)
    new = np.maximum(np.rint(old / blur), 8)
    if new.prod() > MAX_FITTED:
        raise InputError(f"psf_width {blur:g} needs too many pixels; set a smaller data.size")

    def resampled(image: Floats) -> Floats:
        return np.asarray(zoom(image, new / old, order=0, mode="nearest", grid_mode=True))

    return replace(
        seen,
        data=resampled(seen.data) * blur**2,
        response=resampled(seen.response),
        sigma=None if seen.sigma is None else resampled(seen.sigma) * blur,
        good=resampled(seen.good.astype(float)) > 0,
        centre=(seen.centre + 0.5) * (new / old)[::-1] - 0.5,
        sky_to_pixels=seen.sky_to_pixels / blur,
    )


class _Plan:
    """One set of images. A longer exposure only lowers their noise."""

    def __init__(
        self, config: DustConfig, observations: Sequence[Observation], blur: float, structure: float
    ) -> None:
        truth = {
            name: value * blur ** PIXEL_POWERS.get(name.partition(".")[0], 0)
            for name, value in config.truth.items()
        }
        fast = config.model_copy(update={"engine": Engine.model_construct()})
        seen = mock.observed(fast, observations, truth, np.random.default_rng(0), level=0)
        model = _fitted_model(fast, seen, truth)
        self.radius = footprint(model).radius * model.kpc_per_arcsec
        self.layered = "_2" in model.components.dust
        cells = lay_cells(model, FULL._replace(cells=min(FULL.cells, MOST_CELLS // len(seen))))
        extent = replace(model.extent, grain=FULL.grain * self.radius)
        model = model.using(extent=extent, cells=cells)
        point = np.array([truth[name] for name in model.parameters.names])
        self.values, pool = model.parameters.expand(point.tolist()), Pool()
        self.model, self._structure = FieldLearner(model, pool).typical(self.values)
        strengths = [i.correlated * (ULTRAVIOLET if i.ultraviolet else 1) for i in model.images]
        ragged = structure * np.repeat(strengths, [*map(len, cells)])
        self._structure *= np.outer(ragged, ragged)
        self._fitter = LeastSquares(self.model, pool)
        self._peak = self._fitter.linearise(self._fitter.in_flux_coordinates(point))
        self.quantities: dict[str, tuple[str, float | None]] = {}  # units and true values

    def whitened(self, exposure: float, further: Floats) -> tuple[Floats, Floats]:
        """The Jacobian, with the priors' rows, and further changes [cell, change]."""
        count, covariance = len(self._peak.position), self._structure.copy()
        covariance.flat[:: len(covariance) + 1] += 1 / exposure + ROUNDING * covariance.diagonal()
        columns = np.hstack([self._peak.jacobian[:-count], further])
        found = solve_triangular(cholesky(covariance), columns, lower=True, check_finite=False)
        return np.vstack([found[:, :count], self._peak.jacobian[-count:]]), found[:, count:]

    def errors(self, exposure: float) -> dict[str, float]:
        jacobian, _ = self.whitened(exposure, np.empty((len(self._structure), 0)))
        peak = self._peak._replace(jacobian=jacobian)
        draws = self._fitter.draw(peak, DRAWS, np.random.default_rng(0)).T
        errors = {}
        for parameter, column in zip(self.model.sampled, draws, strict=True):
            if not parameter.nuisance:
                errors[parameter.name] = _half_width(column)
                self.quantities[parameter.name] = parameter.unit, self.values[parameter.name]
        for name, each in derive(self.model, draws, draws[:, :TRACED_DRAWS], self.values).items():
            own = f"derived_{name}" if name in errors else name
            errors[own], self.quantities[own] = _half_width(each.draws), (each.unit, each.truth)
        return errors


class _LayerTest:
    """Adds a layer to the `bare` plan: the other plan's, or else that of `dust.thick`."""

    def __init__(self, bare: _Plan, plan: _Plan) -> None:
        self._bare, model = bare, plan.model
        self.height = plan.values.get("z_d_2", guesses.LENGTHS["z_d_2"] * plan.radius)
        dust = model.config.dust.model_copy(update={"thick": True, "profile": "exponential"})
        defaults = slots(model.config.model_copy(update={"dust": dust}), model.data)
        priors = {s.name: s.default for s in defaults} | {p.name: p.prior for p in model.sampled}
        self._depths, heights = (
            ppf(cast(Prior, priors[name]), (np.arange(points) + 0.5) / points)
            for name, points in ((model.components.depth + "_2", DEPTHS), ("z_d_2", HEIGHTS))
        )
        images = range(len(model.images))
        self._effects = np.vstack([self._effect(i, [self.height, *heights]) for i in images])

    def _effect(self, index: int, heights: Sequence[float]) -> Floats:
        """[cell, height]: the change that a layer makes, in sigma per unit of its depth."""
        model, values, view = self._bare.model, self._bare.values, self._bare.model.views[index]
        galaxy, band = model.galaxy(values, index), model.components.extinction(values, view.image)

        def deviates(*layers: DustDisc) -> Floats:
            assert view.cells is not None
            rays = model.rays(index, replace(galaxy, dust=[*galaxy.dust, *layers]), values["incl"])
            rate = np.float32(view.rate(values)) * view.shares(rays, view.placement(values))
            return view.cells.deviates(view.cells.expected(rate))

        layers = [replace(galaxy.dust[0], tau=TRIAL_DEPTH * band, scale_height=z) for z in heights]
        step = TRIAL_DEPTH * (band if model.components.depth == "tau" else 1)
        return np.asarray((np.array([*map(deviates, layers)]) - deviates()).T / step)

    def least_share(self, exposure: float) -> float:
        """Where the Bayes factor of noise-free data passes the mark, the rest integrated out."""
        others, layers = self._bare.whitened(exposure, self._effects)
        overlap = others[: len(layers)].T @ layers
        products = layers.T @ layers - overlap.T @ np.linalg.solve(others.T @ others, overlap)
        depths, thin = self._depths[:, None], self._bare.values[self._bare.model.components.depth]

        def excess(share: float) -> float:
            true = thin * share / (1 - share)
            gains = depths * true * products[0, 1:] - depths**2 * products.diagonal()[1:] / 2
            return float(logsumexp(gains)) - math.log(gains.size) - DETECTED

        return float(brentq(excess, 0, MOST_SHARE)) if excess(MOST_SHARE) > 0 else math.nan


def _fitted_model(
    config: DustConfig, observations: Sequence[Observation], truth: Mapping[str, float]
) -> DustModel:
    """What the fit would hold fixed is fixed at the truth. The sky's priors are the defaults."""
    data = describe(config, observations)
    stated = {
        name: spec
        for name, spec in config.parameters.items()
        if not (name.partition(".")[0] in PIXEL_POWERS and isinstance(spec, PriorSpec))
    }
    parameters = ParameterSet(slots(config, data), stated)
    specs = {**truth, **{name: parameters.specs()[name] for name in parameters.tied}}
    for each in parameters.free:
        prior, value = each.prior, truth[each.name]
        if not prior.low < value < prior.high:
            if each.name in stated:
                raise InputError(
                    f"truth.{each.name} = {value:g} is not inside its prior, "
                    f"{prior.low:g} to {prior.high:g}; change either"
                )
            prior = _moved(prior, value, parameters.slots[each.name])
        specs[each.name] = PriorSpec(**written_prior(prior))
    model = DustModel(config.model_copy(update={"parameters": specs}), data)
    for smaller, larger in data["orderings"].tolist():
        if truth[smaller] > truth[larger] and not {smaller, larger}.isdisjoint(parameters.names):
            raise InputError(f"truth.{larger} is below {smaller}, which a fit would not allow")
    return model


def _moved(prior: Prior, value: float, slot: Slot) -> Prior:
    """A default prior, as wide as before but about a truth that it missed."""
    if prior.kind == "log" and value > 0:
        factor = math.sqrt(prior.high / prior.low)
        low, high = value / factor, value * factor
    else:
        half = (prior.high - prior.low) / 2
        prior, low, high = replace(prior, kind="uniform"), value - half, value + half
    return replace(prior, low=max(low, slot.low), high=min(high, slot.high))


def _half_width(draws: Floats) -> float:
    return float(np.ptp(np.percentile(draws, [16, 84])) / 2)
