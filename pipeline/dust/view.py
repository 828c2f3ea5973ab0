"""One image as the model predicts it: expected data = (PSF * galaxy + sky) x response."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rt_core.arrays import Singles
from rt_core.ordinates import Ordinates
from rt_core.rays import Rays

from ..arrays import Floats
from .camera import Camera, Placement
from .cells import Cells
from .imaging import Extent, Imager
from .noise import Cash, Gaussian
from .observation import Exposure

Values = Mapping[str, Any]

FAINTEST = 1e-30  # for counts: rounding can take the galaxy's light below 0 far out


class View:
    """It is fitted pixel by pixel, or in `cells`."""

    def __init__(
        self,
        image: Exposure,
        main: Exposure,
        kpc_per_arcsec: float,
        extent: Extent,
        level: int,
        cells: Cells | None,
        sharpest_g: float,
    ) -> None:
        self.image, self.observation, self.cells = image, image.observation, cells
        self.imager = Imager(image, kpc_per_arcsec, extent, level, cells)
        self.engine = Ordinates(self.imager.resolution, sharpest_g)
        to_sky = np.linalg.inv(main.observation.sky_to_pixels)
        self._from_main = (
            None if image is main else (self.observation.sky_to_pixels @ to_sky).tolist()
        )
        self._floor = FAINTEST if self.observation.sigma is None else -np.inf

    @cached_property
    def noise(self) -> Cash | Gaussian:
        """The likelihood of independent pixels."""
        seen = self.observation
        return Cash(seen) if seen.sigma is None else Gaussian(seen)

    @cached_property
    def _offsets(self) -> Singles:
        """[x or y, fitted pixel], from the target's position."""
        places: NDArray[Any]
        if self.cells:
            places = self.cells.pixel_positions
        else:
            places = np.array(np.unravel_index(self.noise.pixels, self.observation.data.shape))[
                ::-1
            ]
        return (places - self.observation.centre[:, None]).astype(np.float32)

    def placement(self, values: Values) -> Placement:
        dx, dy = values["dx"], values["dy"]
        if self._from_main is not None:
            own = (values[name + self.image.suffix] for name in ("dx", "dy"))
            dx, dy = (a * dx + b * dy + c for (a, b), c in zip(self._from_main, own, strict=True))
        return Placement(values["pa"], dx, dy)

    def shares(self, rays: Rays, placement: Placement) -> Singles:
        """Each fitted pixel's share of the dust-free flux."""
        picture = np.maximum(self.imager.fitting_camera.expose(rays, placement), self._floor)
        return np.asarray(picture.take(self.cells.pixels if self.cells else self.noise.pixels))

    def sky(self, values: Values) -> Singles:
        """Each fitted pixel's rate."""
        rate: Singles = self._sky_plane(values, *self._offsets)
        return rate * self.cells.binning**2 if self.cells else rate

    def rate(self, values: Values) -> float:
        """That of the whole galaxy, were there no dust."""
        return float(10 ** min(values["log_L" + self.image.suffix] - self.image.log_unit, 99))

    def light_image(self, rays: Rays, values: Values, camera: Camera | None = None) -> Floats:
        """The galaxy's expected data on all the observation's pixels."""
        picture = (camera or self.imager.camera).expose(rays, self.placement(values))
        return np.asarray(self.rate(values) * self.observation.response * picture)

    def sky_image(self, values: Values) -> Floats:
        y, x = np.indices(self.observation.data.shape) - self.observation.centre[::-1, None, None]
        return np.asarray(self._sky_plane(values, x, y) * self.observation.response)

    def expected_image(self, rays: Rays, values: Values) -> Floats:
        return np.maximum(self.light_image(rays, values), self._floor) + self.sky_image(values)

    def _sky_plane(self, values: Values, x: Floats | Singles, y: Floats | Singles) -> Any:
        level, across, up = (float(values[n + self.image.suffix]) for n in ("bg", "bg_x", "bg_y"))
        return level + across * x + up * y
