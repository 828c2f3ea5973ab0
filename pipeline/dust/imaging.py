"""The numerical set-up that turns a galaxy into an image: engine, resolution and camera."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rt_core import Galaxy, SersicBulge, montecarlo
from rt_core.rays import Rays
from rt_core.resolution import STEP, Resolution

from ..arrays import Floats
from ..data.measure import Measurement
from ..data.observation import Observation
from ..data.psf import core_width
from ..parameters import ParameterSet
from .camera import Camera
from .galaxy import Components
from .priors import span

CORE = 2  # FWHM; the PSF beyond is its wing
TOP = 16  # scale heights, above which no light matters


@dataclass(frozen=True, kw_only=True)
class Extent:
    """How large the galaxy can be, in kpc, going by the priors and the image."""

    radius: float
    margin: float  # of dust beyond the stars
    height: float
    cosine: float  # of the most face-on inclination

    @classmethod
    def of(
        cls, parameters: ParameterSet, components: Components, found: Measurement, scale: float
    ) -> "Extent":
        def largest(name: str, suffixes: Iterable[str]) -> float:
            return max(span(parameters, name + suffix)[1] for suffix in suffixes)

        stars, dust = components.stars, components.dust
        radius, rim = largest("R_s", stars), largest("R_d", dust)
        least = span(parameters, "R_s")[0]
        height = TOP * max(largest("z_s", stars), largest("z_d", dust))
        if components.bulge:
            height = max(height, span(parameters, "R_b")[1])
        cosines = [math.cos(math.radians(angle)) for angle in span(parameters, "incl")]
        cosine = max(map(abs, cosines))
        if found.detected:
            edge_on = max(cosines[1], -cosines[0], 0)
            cosine = min(cosine, max(1.3 * found.axis_ratio + 0.1, edge_on))
            radius = min(radius, max(1.4 * found.radius * scale, least))
            least = max(least, min(0.7 * found.radius * scale, radius))
        margin = min(max(rim - least, 0), 2 * radius)
        return cls(radius=radius, margin=margin, height=height, cosine=cosine)


class Imager:
    """Lengths are in kpc; `scale` is kpc per arcsec."""

    def __init__(self, observation: Observation, scale: float, extent: Extent, level: int) -> None:
        self.observation, self.scale, self.extent, self.level = observation, scale, extent, level
        self.pixel = observation.pixel_scale * scale
        self.fwhm = math.sqrt(8 * math.log(2)) * core_width(observation.psf) * self.pixel
        frame = np.array(observation.data.shape[::-1])
        corner = math.hypot(*np.maximum(observation.centre, frame - observation.centre))
        self.reach = 1.2 * corner * self.pixel + 4 * self.fwhm  # no light from beyond matters
        # The PSF's core is sharper than its noise-equivalent width, and pixels set a floor.
        detail = max(0.85 * self.fwhm, 2 * self.pixel)
        self.resolution = Resolution(
            fwhm=detail,
            radius=extent.radius,
            margin=extent.margin,
            cosine=extent.cosine,
            reach=min(self.reach, 2 * (extent.radius + extent.margin) + extent.height),
            row_spacing=detail / 4 / STEP**level,
            level=level,
        )
        self.camera = self._camera_with(observation.psf)

    @cached_property
    def core_camera(self) -> Camera:
        """The camera without the PSF's wing."""
        psf = self.observation.psf
        y, x = (np.arange(side) - side // 2 for side in psf.shape)
        return self._camera_with(psf * (np.hypot(y[:, None], x) * self.pixel <= CORE * self.fwhm))

    def _camera_with(self, psf: Floats) -> Camera:
        growth = STEP**self.level / self.pixel
        return Camera(
            self.observation, psf, self.scale, 0.7 * self.extent.radius * growth, self.fwhm * growth
        )

    def tally(
        self, galaxy: Galaxy, inclination: float, photons: int, seed: int, parts: range | None
    ) -> NDArray[np.int64]:
        """Count photons on pixels so fine that they add no blur, and that just hold the galaxy."""
        components = (*galaxy.stars, *galaxy.dust)
        radius = max(component.radius for component in components)
        height = max(
            part.radius if isinstance(part, SersicBulge) else TOP * part.scale_height
            for part in components
        )
        minor = radius * abs(math.cos(math.radians(inclination))) + height
        rows, columns = (math.ceil(min(half, self.reach) / self._fine) for half in (minor, radius))
        shape = (2 * rows, 2 * columns)
        return montecarlo.tally(galaxy, inclination, shape, self._fine, photons, seed, parts)

    def tallied_rays(self, tally: NDArray[np.int64], photons: int) -> Rays:
        return Rays.from_images(montecarlo.shares(tally, photons), self._fine)

    @property
    def _fine(self) -> float:
        return self.resolution.fwhm / 10
