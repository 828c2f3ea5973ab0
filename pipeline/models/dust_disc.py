"""The dusty-disc model: radiative transfer, PSF, sky and noise."""

import copy
import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rt_core import Galaxy, montecarlo
from rt_core.arrays import Singles
from rt_core.ordinates import Ordinates
from rt_core.rays import Rays

from ..arrays import Arrays, Bools, Floats, Seeds
from ..data.measure import measure
from ..data.observation import Observation
from ..protocol import Evaluation, Parameter, Shear
from ..schema.dust import DustConfig
from . import dust_priors
from .camera import Camera
from .dust_galaxy import Components
from .dust_optics import Extent, Optics
from .noise import Cash, Gaussian
from .parameters import ParameterSet, in_order

FINEST = 4

Values = dict[str, Any]


def read_data(config: DustConfig) -> Arrays:
    from ..data.image import read_observation

    return read_observation(config).to_arrays()


def build(config: DustConfig, data: Arrays) -> "DustModel":
    return DustModel(config, Observation.from_arrays(data))


class DustModel:
    """Expected data = (PSF * galaxy + sky) x response.

    Its shear replaces log_L by the log of the light that reaches the fitted pixels, which the
    data fix however opaque the dust is.
    """

    integrated: tuple[Parameter, ...] = ()

    def __init__(self, config: DustConfig, observation: Observation) -> None:
        self._found = measure(observation)
        slots = dust_priors.slots(config, observation, self._found)
        self.parameters = ParameterSet(slots, config.parameters)
        self.sampled = self.parameters.free
        self.kpc_per_arcsec = dust_priors.kpc_per_arcsec(config)
        self.d25 = config.target.d25 and config.target.d25 * self.kpc_per_arcsec
        self.noisy = config.engine.name == "montecarlo"
        self.parts = montecarlo.batches(config.engine.photons) if self.noisy else 1
        self.shear: Shear | None = None
        if "log_L" in self.parameters.names:
            self.shear = Shear("log_L", *((-0.7, 0.7) if self._found.detected else (-3, 3)))
        self._photons = config.engine.photons
        self._components = Components.of(config)
        self.orderings = dust_priors.orderings(self.parameters, self._components)
        self._log_unit = dust_priors.log_unit_luminosity(config, observation)
        extent = Extent.of(self.parameters, self._components, self._found, self.kpc_per_arcsec)
        self._look_through(Optics(observation, self.kpc_per_arcsec, extent, level=0))

    def _look_through(self, optics: Optics) -> None:
        self.optics = optics
        self.observation = observation = optics.observation
        self._engine = Ordinates(optics.resolution, observation.g)
        self._noise = Cash(observation) if observation.sigma is None else Gaussian(observation)
        y, x = np.unravel_index(self._noise.pixels, observation.data.shape)
        self._offsets = (np.stack([x, y]) - observation.centre[:, None]).astype(np.float32)

    def on(self, observation: Observation, level: int | None = None) -> Self:
        """The same parameters and priors, on other pixels or at another level of resolution."""
        model = copy.copy(self)
        level = self.optics.level if level is None else level
        model._look_through(Optics(observation, self.kpc_per_arcsec, self.optics.extent, level))
        return model

    def refined(self) -> Self | None:
        if self.noisy or self.optics.level == FINEST:
            return None
        return self.on(self.observation, self.optics.level + 1)

    def allowed(self, points: Floats) -> Bools:
        values = self.parameters.expand(points.T)
        allowed = np.ones(len(points), bool)
        for smaller, larger in self.orderings:
            allowed &= values[smaller] <= values[larger]
        return allowed

    def mirrors(self, points: Floats) -> list[Floats]:
        """The other side near: about the same centre, and with the light kept where it is."""
        names = self.parameters.names
        if "incl" not in names:
            return []
        flipped = points.copy()
        flipped[:, names.index("incl")] = 180 - points[:, names.index("incl")]
        values = self.parameters.expand(points.T)
        angle = np.radians(np.broadcast_to(values["pa"], len(points)))
        minor = self.observation.sky_to_pixels @ [np.cos(angle), -np.sin(angle)]
        minor /= np.hypot(*minor)
        gap = (self._found.dx - values["dx"]) * minor[0] + (self._found.dy - values["dy"]) * minor[
            1
        ]
        shifted = flipped.copy()
        for name, direction in zip(("dx", "dy"), minor, strict=True):
            if name in names:
                shifted[:, names.index(name)] += 2 * gap * direction
        return [flipped, shifted]

    def evaluate(self, points: Floats, seeds: Seeds, sheared: bool) -> Evaluation:
        result = Evaluation(np.empty(len(points)), points.copy())
        for row, seed in enumerate(seeds.tolist()):
            values = self.parameters.expand(points[row].tolist())
            self._score(values, self._rays(values, seed), sheared, result, row)
        return result

    def tally(self, point: Floats, seed: int, parts: range) -> NDArray[np.int64]:
        values = self.parameters.expand(point.tolist())
        return self.optics.tally(self.galaxy(values), values["incl"], self._photons, seed, parts)

    def finish(self, point: Floats, tally: NDArray[np.int64], sheared: bool) -> Evaluation:
        result = Evaluation(np.empty(1), point[None].copy())
        rays = self.optics.tallied_rays(tally, self._photons)
        self._score(self.parameters.expand(point.tolist()), rays, sheared, result, 0)
        return result

    def galaxy(self, values: Mapping[str, float]) -> Galaxy:
        """From the values of all parameters, fixed and tied ones too."""
        return self._components.galaxy(values, self.observation.albedo, self.observation.g)

    def expected(self, values: Mapping[str, float], seed: int = 0) -> Floats:
        """The noise-free data on the cut-out, from the free parameters' values."""
        full = self.parameters.expand(in_order(self.parameters.names, values))
        light = self._light(self._rays(full, seed), full, self.optics.camera)
        return np.asarray(np.maximum(light, self._noise.floor) + self._sky(full))

    def components(self, values: Mapping[str, float]) -> dict[str, Floats]:
        """`expected` in parts. The wing is all light that the PSF throws beyond its core."""
        full = self.parameters.expand(in_order(self.parameters.names, values))
        rays = self._rays(full, seed=0)
        direct, scattered = (
            self._light(part, full, self.optics.core_camera) for part in rays.split()
        )
        wing = self._light(rays, full, self.optics.camera) - direct - scattered
        return {"direct": direct, "scattered": scattered, "wing": wing, "sky": self._sky(full)}

    def _rays(self, values: Values, seed: int) -> Rays:
        galaxy = self.galaxy(values)
        if not self.noisy:
            return self._engine.trace(galaxy, values["incl"])
        tally = self.optics.tally(galaxy, values["incl"], self._photons, seed, None)
        return self.optics.tallied_rays(tally, self._photons)

    def _light(self, rays: Rays, values: Values, camera: Camera) -> Floats:
        image = camera.expose(rays, values["pa"], values["dx"], values["dy"])
        return np.asarray(
            10 ** (values["log_L"] - self._log_unit) * self.observation.response * image
        )

    def _sky(self, values: Values) -> Floats:
        y, x = np.indices(self.observation.data.shape) - self.observation.centre[::-1, None, None]
        return np.asarray(_sky_plane(values, x, y) * self.observation.response)

    def _score(
        self, values: Values, rays: Rays, sheared: bool, result: Evaluation, row: int
    ) -> None:
        """Fill one row of the result, turning the shear's coordinate into log_L."""
        image = self.optics.camera.expose(rays, values["pa"], values["dx"], values["dy"])
        light = np.maximum(image, self._noise.floor).take(self._noise.pixels)
        log_rate = values["log_L"] - self._log_unit
        if sheared:
            seen = max(float(light.sum()), 1e-20)
            log_rate = values["log_L"] + math.log10(self._found.rate / seen)
            result.values[row, self.parameters.names.index("log_L")] = log_rate + self._log_unit
        with np.errstate(all="ignore"):  # an absurd luminosity overflows
            light *= np.float32(10 ** min(log_rate, 99))
            light += _sky_plane(values, *self._offsets)
            log_likelihood = self._noise.log_likelihood(light)
        result.log_likelihood[row] = -math.inf if math.isnan(log_likelihood) else log_likelihood


def _sky_plane(values: Values, x: Floats | Singles, y: Floats | Singles) -> Any:
    return values["bg"] + values["bg_x"] * x + values["bg_y"] * y
