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
from scipy.linalg import cho_factor, solve_triangular
from scipy.ndimage import zoom
from scipy.optimize import brentq
from scipy.special import logsumexp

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
from .thick import DETECTED

MOST_CELLS = 2000  # of all images together
DRAWS, TRACED_DRAWS = 4000, 40
TRIAL_DEPTH = 0.05  # in V, of the layers whose effect is measured
HEIGHTS, DEPTHS = 9, 400  # points of the layer's prior
MOST_SHARE = 0.7  # of the dust: beyond it, a layer's effect is far from linear
PIXEL_POWERS = {"bg": 2, "bg_x": 3, "bg_y": 3, "dx": -1, "dy": -1}  # with which these scale
LAYER = {name + "_2" for name in DUST}
LIMIT = "detectable_thick_share"


def forecast(
    config: DustConfig, factors: Sequence[float], blurs: Sequence[float], structure: float
) -> Table:
    observations = [each.observation for each in mock.instruments(config)]
    config, truth = _completed(config, observations)
    rows = []
    for blur in blurs:
        scaled = {n: x * blur ** PIXEL_POWERS.get(n.partition(".")[0], 0) for n, x in truth.items()}
        plan = _Plan(config, [_rescaled(each, blur) for each in observations], scaled)
        rows += [{"exposure": f, "psf_width": blur, **plan.errors(f, structure)} for f in factors]
    table = Table([Column([row[name] for row in rows], name, float) for name in rows[0]])
    for name, (unit, value) in plan.quantities.items():
        table[name].unit = "dex" if unit.startswith("dex") else unit or None
        table[name].meta = {"truth": value, "unit": "dex" if unit.startswith("dex") else unit}
    table.meta["notes"] = [
        f"A thick layer of scale height {plan.layer_height:.2g} kpc is detected (ln B > "
        f"{DETECTED:g}) about half the time at the share in {LIMIT}."
    ]
    return table


def _completed(
    config: DustConfig, observations: Sequence[Observation]
) -> tuple[DustConfig, dict[str, float]]:
    """The sky is the image's unless the truth gives it. A layer that it lacks is not fitted."""
    truth = dict(config.truth)
    if not truth:
        raise InputError("a forecast needs the galaxy's parameters: give the config a `truth`")
    if config.dust.thick and not (truth.get("tau_2") or truth.get("tau_V_2")):
        truth = {name: value for name, value in truth.items() if name not in LAYER}
        parameters = {n: spec for n, spec in config.parameters.items() if n not in LAYER}
        profile = config.dust.profile
        first = profile if isinstance(profile, str) else profile[:1] + profile[2:]
        dust = config.dust.model_copy(update={"thick": False, "profile": first})
        config = config.model_copy(update={"dust": dust, "parameters": parameters})
    images = exposures(config, describe(config, observations))
    for image, section in zip(images, config.sections, strict=True):
        sky, counted = "bg" + image.suffix, image.observation.sigma is None
        if (section.image or not counted) and not isinstance(config.parameters.get(sky), float):
            truth.setdefault(sky, max(image.found.sky, 0) if counted else image.found.sky)
    return config, mock.true_parameters(config, observations, truth)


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
        self, config: DustConfig, observations: Sequence[Observation], truth: dict[str, float]
    ) -> None:
        fast = config.model_copy(update={"engine": Engine.model_construct()})
        seen = mock.observed(fast, observations, truth, np.random.default_rng(0), level=0)
        model = _fitted_model(fast, seen, truth)
        radius = footprint(model).radius * model.kpc_per_arcsec
        cells = lay_cells(model, FULL._replace(cells=min(FULL.cells, MOST_CELLS // len(seen))))
        model = model.using(extent=replace(model.extent, grain=FULL.grain * radius), cells=cells)
        point = np.array([truth[name] for name in model.parameters.names])
        self.values, pool = model.parameters.expand(point.tolist()), Pool()
        self.model, self._structure = FieldLearner(model, pool).typical(self.values)
        ragged = np.repeat([image.correlated for image in model.images], [*map(len, cells)])
        self._structure *= np.outer(ragged, ragged)
        self._fitter = LeastSquares(self.model, pool)
        self._peak = self._fitter.linearise(self._fitter.in_flux_coordinates(point))
        self.layer_height = self.values.get("z_d_2", guesses.LENGTHS["z_d_2"] * radius)
        self._depths, heights = self._layer_prior()
        self._layers = self._effects([self.layer_height, *heights])
        self.quantities: dict[str, tuple[str, float | None]] = {}  # units and true values

    def errors(self, exposure: float, structure: float) -> dict[str, float]:
        count = len(self._peak.position)
        covariance = structure**2 * self._structure
        covariance.flat[:: len(covariance) + 1] += 1 / exposure + 1e-5 * covariance.diagonal()
        factor = cho_factor(covariance, lower=True, overwrite_a=True, check_finite=False)[0]
        columns = np.hstack([self._peak.jacobian[:-count], self._layers])
        whitened = solve_triangular(factor, columns, lower=True, check_finite=False)
        jacobian = np.vstack([whitened[:, :count], self._peak.jacobian[-count:]])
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
        return errors | {LIMIT: self._detectable(jacobian, whitened[:, count:])}

    def _layer_prior(self) -> tuple[Floats, Floats]:
        """Equally likely depths, and heights, as `dust.thick` would have them."""
        config, depth = self.model.config, self.model.components.depth
        layered = config.model_copy(
            update={
                "dust": config.dust.model_copy(update={"thick": True, "profile": "exponential"})
            }
        )
        defaults = {slot.name: slot.default for slot in slots(layered, self.model.data)}
        priors = defaults | {each.name: each.prior for each in self.model.sampled}
        depths, heights = (
            ppf(cast(Prior, priors[name]), (np.arange(points) + 0.5) / points)
            for name, points in ((depth + "_2", DEPTHS), ("z_d_2", HEIGHTS))
        )
        return depths, heights

    def _effects(self, heights: Sequence[float]) -> Floats:
        """[cell, height]: the change that a layer makes, in sigma per unit of its depth."""
        model, values, effects = self.model, self.values, []
        for index, view in enumerate(model.views):
            assert view.cells is not None
            galaxy, band = (
                model.galaxy(values, index),
                model.components.extinction(values, view.image),
            )
            thin, at = galaxy.dust[0], view.placement(values)
            layers = [[replace(thin, tau=TRIAL_DEPTH * band, scale_height=z)] for z in heights]
            bare, *layered = (
                view.cells.deviates(
                    view.cells.expected(np.float32(view.rate(values)) * view.shares(rays, at))
                )
                for dust in ([], *layers)
                for rays in [model.rays(index, replace(galaxy, dust=[thin, *dust]), values["incl"])]
            )
            step = TRIAL_DEPTH * (band if model.components.depth == "tau" else 1)
            effects.append((layered - bare).T / step)
        return np.vstack(effects)

    def _detectable(self, jacobian: Floats, layers: Floats) -> float:
        """Where the Bayes factor of noise-free data passes the mark, the rest integrated out."""
        others = jacobian[:, [each.name not in LAYER for each in self.model.sampled]]
        overlap = others[: len(layers)].T @ layers
        products = layers.T @ layers - overlap.T @ np.linalg.solve(others.T @ others, overlap)
        depths, thin = self._depths[:, None], self.values[self.model.components.depth]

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
