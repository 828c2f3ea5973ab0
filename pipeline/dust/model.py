"""The dusty-disc model: radiative transfer, PSF, sky and noise."""

import copy
import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rt_core import Galaxy
from rt_core.arrays import Singles
from rt_core.ordinates import Ordinates
from rt_core.rays import Rays

from ..arrays import Arrays, Floats, Seeds
from ..data.observation import Observation
from ..model import Evaluation, FluxCoordinate, Model
from ..parameters import ParameterSet, in_order
from . import priors
from .camera import Camera
from .config import DustConfig
from .galaxy import Components
from .imaging import Extent, Imager
from .noise import Cash, Gaussian
from .observation import measurement

FINEST = 4

Values = dict[str, Any]


class DustModel(Model):
    """Expected data = (PSF * galaxy + sky) x response.

    Its flux coordinate is the log of the light that reaches the fitted pixels, which the data fix
    however opaque the dust is.
    """

    least_squares = True

    def __init__(self, config: DustConfig, data: Arrays) -> None:
        observation, self._found = Observation.from_arrays(data), measurement(data)
        self.parameters = ParameterSet(priors.slots(config, data), config.parameters)
        self.sampled = self.parameters.free
        self.kpc_per_arcsec = float(data["kpc_per_arcsec"])
        self.d25 = config.target.d25 and config.target.d25 * self.kpc_per_arcsec
        self.noisy = config.engine.name == "montecarlo"
        self.parts = config.engine.parts
        self._in_flux_coordinates = False
        if "log_L" in self.parameters.names:
            reach = 0.7 if self._found.detected else 3
            self.flux_coordinates = (FluxCoordinate("log_L", -reach, reach),)
        self._photons = config.engine.photons
        self._albedo, self._g = float(data["albedo"]), float(data["g"])
        self._components = Components.of(config)
        self.orderings = priors.orderings(self.parameters, self._components)
        self._log_unit = float(data["log_unit_luminosity"])
        extent = Extent.of(self.parameters, self._components, self._found, self.kpc_per_arcsec)
        self._look_through(Imager(observation, self.kpc_per_arcsec, extent, level=0))

    def _look_through(self, imager: Imager) -> None:
        self.imager = imager
        self.observation = observation = imager.observation
        self._engine = Ordinates(imager.resolution, self._g)
        self._noise = Cash(observation) if observation.sigma is None else Gaussian(observation)
        y, x = np.unravel_index(self._noise.pixels, observation.data.shape)
        self._offsets = (np.stack([x, y]) - observation.centre[:, None]).astype(np.float32)

    def on(self, observation: Observation, level: int | None = None) -> Self:
        """The same parameters and priors, on other pixels or at another level of resolution."""
        model = copy.copy(self)
        level = self.imager.level if level is None else level
        model._look_through(Imager(observation, self.kpc_per_arcsec, self.imager.extent, level))
        return model

    def refined(self) -> Self | None:
        if self.noisy or self.imager.level == FINEST:
            return None
        return self.on(self.observation, self.imager.level + 1)

    def reparameterised(self) -> Self:
        model = copy.copy(self)
        model._in_flux_coordinates = bool(self.flux_coordinates)
        return model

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

    def evaluate(self, points: Floats, seeds: Seeds) -> Evaluation:
        result = self._blank(points)
        for row, seed in enumerate(seeds.tolist()):
            values = self.parameters.expand(points[row].tolist())
            self._score(values, self._rays(values, seed), result, row)
        return result

    def _blank(self, points: Floats) -> Evaluation:
        residuals = np.empty((len(points), len(self._noise.pixels)), np.float32)
        return Evaluation(np.empty(len(points)), points.copy(), residuals)

    def tally(self, point: Floats, seed: int, parts: range) -> NDArray[np.int64]:
        values = self.parameters.expand(point.tolist())
        return self.imager.tally(self.galaxy(values), values["incl"], self._photons, seed, parts)

    def finish(self, point: Floats, tally: NDArray[np.int64]) -> Evaluation:
        result = self._blank(point[None])
        rays = self.imager.tallied_rays(tally, self._photons)
        self._score(self.parameters.expand(point.tolist()), rays, result, 0)
        return result

    def galaxy(self, values: Mapping[str, float]) -> Galaxy:
        """From the values of all parameters, fixed and tied ones too."""
        return self._components.galaxy(values, self._albedo, self._g)

    def expected(self, values: Mapping[str, float], seed: int = 0) -> Floats:
        """The noise-free data on the cut-out, from the free parameters' values."""
        full = self.parameters.expand(in_order(self.parameters.names, values))
        light = self._light(self._rays(full, seed), full, self.imager.camera)
        return np.asarray(np.maximum(light, self._noise.floor) + self._sky(full))

    def components(self, values: Mapping[str, float]) -> dict[str, Floats]:
        """`expected` in parts. The wing is all light that the PSF throws beyond its core."""
        full = self.parameters.expand(in_order(self.parameters.names, values))
        rays = self._rays(full, seed=0)
        direct, scattered = (
            self._light(part, full, self.imager.core_camera) for part in rays.split()
        )
        wing = self._light(rays, full, self.imager.camera) - direct - scattered
        return {"direct": direct, "scattered": scattered, "wing": wing, "sky": self._sky(full)}

    def _rays(self, values: Values, seed: int) -> Rays:
        galaxy = self.galaxy(values)
        if not self.noisy:
            return self._engine.trace(galaxy, values["incl"])
        tally = self.imager.tally(galaxy, values["incl"], self._photons, seed, None)
        return self.imager.tallied_rays(tally, self._photons)

    def _light(self, rays: Rays, values: Values, camera: Camera) -> Floats:
        image = camera.expose(rays, values["pa"], values["dx"], values["dy"])
        return np.asarray(
            10 ** (values["log_L"] - self._log_unit) * self.observation.response * image
        )

    def _sky(self, values: Values) -> Floats:
        y, x = np.indices(self.observation.data.shape) - self.observation.centre[::-1, None, None]
        return np.asarray(_sky_plane(values, x, y) * self.observation.response)

    def _score(self, values: Values, rays: Rays, result: Evaluation, row: int) -> None:
        """Fill one row of the result, turning the flux coordinate into log_L."""
        image = self.imager.camera.expose(rays, values["pa"], values["dx"], values["dy"])
        light = np.maximum(image, self._noise.floor).take(self._noise.pixels)
        log_rate = values["log_L"] - self._log_unit
        if self._in_flux_coordinates:
            seen = max(float(light.sum()), 1e-20)
            log_rate = values["log_L"] + math.log10(self._found.rate / seen)
            result.values[row, self.parameters.names.index("log_L")] = log_rate + self._log_unit
        with np.errstate(all="ignore"):  # an absurd luminosity overflows
            light *= np.float32(10 ** min(log_rate, 99))
            light += _sky_plane(values, *self._offsets)
            log_likelihood, result.residuals[row] = self._noise.score(light)
        result.log_likelihood[row] = -math.inf if math.isnan(log_likelihood) else log_likelihood


def _sky_plane(values: Values, x: Floats | Singles, y: Floats | Singles) -> Any:
    return values["bg"] + values["bg_x"] * x + values["bg_y"] * y
