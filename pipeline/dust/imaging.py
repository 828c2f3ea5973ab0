"""The numerical set-up that turns a galaxy into an image: engine, resolution and camera."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from rt_core import Galaxy, SersicBulge, montecarlo
from rt_core.rays import Rays
from rt_core.resolution import STEP, Resolution

from ..arrays import Bools, Floats
from ..data.observation import Observation
from ..data.psf import FWHM_PER_SIGMA, core_width
from .camera import Camera, Grain
from .cells import Cells
from .observation import Exposure

if TYPE_CHECKING:
    from .model import DustModel

CORE = 2  # FWHM; the PSF beyond is its wing
TOP = 16  # scale heights, above which no light matters


@dataclass(frozen=True)
class Extent:
    """How large the galaxy can be, in kpc."""

    radius: float
    margin: float  # of dust beyond the stars
    height: float
    grain: float = 0.0  # finer detail along the major axis is left out

    @classmethod
    def of(cls, span: Callable[[str], tuple[float, ...]], model: "DustModel") -> "Extent":
        """From each parameter's range, and from what the main image shows."""
        parts, found, scale = model.components, model.main.found, model.kpc_per_arcsec
        stars = ["_s" + suffix for suffix in parts.stars] + ["_young"] * parts.young
        dust = ["_d" + suffix for suffix in parts.dust]
        radius, rim = (max(span("R" + each)[1] for each in discs) for discs in (stars, dust))
        least = span("R_s")[0]
        height = TOP * max(span("z" + each)[1] for each in stars + dust)
        if parts.bulge:
            height = max(height, span("R_b")[1])
        if found.detected and not found.leaves_frame:
            radius = min(radius, max(1.4 * found.radius * scale, found.outer_radius * scale, least))
            least = max(least, min(0.7 * found.radius * scale, radius))
        return cls(radius, min(max(rim - least, 0), 2 * radius), height)


class Imager:
    """Lengths are in kpc; `scale` is kpc per arcsec."""

    def __init__(
        self, image: Exposure, scale: float, extent: Extent, level: int, cells: Cells | None
    ) -> None:
        self.observation, self.cells, self._pa = image.observation, cells, image.found.pa
        self.scale, self.extent, self.level = scale, extent, level
        self.pixel, self.fwhm = self.observation.pixel_scale * scale, image.fwhm * scale
        frame = np.array(self.observation.data.shape[::-1])
        corner = math.hypot(*np.maximum(self.observation.centre, frame - self.observation.centre))
        self.reach = 1.2 * corner * self.pixel + 4 * self.fwhm  # no light from beyond matters
        # The PSF's core is sharper than its noise-equivalent width, and pixels set a floor.
        self._detail = max(0.85 * self.fwhm, 2 * self.pixel)
        across = max(self._detail, 2 * self.pixel * (cells.binning if cells else 1))
        along = max(across, extent.grain)
        self.resolution = Resolution(
            fwhm=along,
            fwhm_across=across,
            radius=extent.radius,
            reach=min(self.reach, 2 * (extent.radius + extent.margin) + extent.height),
            row_spacing=across / 4 / STEP**level,
            level=level,
        )

    @cached_property
    def camera(self) -> Camera:
        """For all the observation's pixels."""
        return self._camera(self.observation, self.observation.psf)

    @cached_property
    def fitting_camera(self) -> Camera:
        if self.cells is None:
            return self.camera
        return self._camera(self.cells.cut_out, self.cells.cut_out.psf, self.cells.binning)

    @cached_property
    def core_camera(self) -> Camera:
        """The camera without the PSF's wing."""
        return self._camera(self.observation, self.observation.psf * ~wing(self.observation.psf))

    def _camera(self, observation: Observation, psf: Floats, binning: int = 1) -> Camera:
        growth = STEP**self.level / self.pixel
        finest = self.resolution.fwhm / STEP**self.level
        grain = Grain(finest / self.pixel, self._pa) if finest > self._detail else None
        extent, margin = 0.7 * self.extent.radius * growth, self.fwhm * growth
        return Camera(observation, psf, self.scale, extent, margin, binning, grain)

    def tally_shape(self, galaxy: Galaxy, inclination: float) -> tuple[int, int]:
        """Pixels so fine that they add no blur, and that just hold the galaxy."""
        components = (*galaxy.stars, *galaxy.dust)
        radius = max(component.radius for component in components)
        height = max(
            part.radius if isinstance(part, SersicBulge) else TOP * part.scale_height
            for part in components
        )
        minor = radius * abs(math.cos(math.radians(inclination))) + height
        rows, columns = (math.ceil(min(half, self.reach) / self._fine) for half in (minor, radius))
        return 2 * rows, 2 * columns

    def tally(
        self, galaxy: Galaxy, inclination: float, photons: int, seed: int, parts: range | None
    ) -> NDArray[np.int64]:
        shape = self.tally_shape(galaxy, inclination)
        return montecarlo.tally(galaxy, inclination, shape, self._fine, photons, seed, parts)

    def tallied_rays(self, tally: NDArray[np.int64], photons: int) -> Rays:
        return Rays.from_images(montecarlo.shares(tally, photons), self._fine)

    @property
    def _fine(self) -> float:
        return self._detail / 10


def wing(psf: Floats) -> Bools:
    y, x = (np.arange(side) - side // 2 for side in psf.shape)
    return np.asarray(np.hypot(y[:, None], x) > CORE * FWHM_PER_SIGMA * core_width(psf))
