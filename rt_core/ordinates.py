"""The fast engine: deterministic radiative transfer, with scattering to all orders.

1. The radiation field is solved on (R, z) cells by discrete ordinates (cells, sweep,
   scattering), and reduced to the source that is scattered towards the observer (source).
2. Each stellar component, and each dust disc as a scatterer, is summed over its own quadrature
   nodes (emitters, slices), dimmed by the optical depth to the observer (depth).
3. The nodes' light is gathered into evenly spaced rows (rows), ready for any pixels (pixels).

The names in brackets are files in kernels/ordinates.
"""

from .dispatch import load_kernel
from .galaxy import Galaxy
from .rays import Rays
from .resolution import Resolution, choose_angles, choose_nodes

_kernel = load_kernel("rt_core._ordinates")


class Ordinates:
    """Traces galaxies whose dust has the asymmetry `g`. Threads may share one."""

    def __init__(self, resolution: Resolution, g: float) -> None:
        self.resolution = resolution
        self.g = g
        self._tracer = _kernel.Tracer(choose_angles(resolution.level, g), choose_nodes(resolution))

    def __reduce__(self) -> tuple[type, tuple[Resolution, float]]:
        return Ordinates, (self.resolution, self.g)

    def trace(self, galaxy: Galaxy, inclination: float) -> Rays:
        if galaxy.g != self.g:
            raise ValueError(f"this engine was made for g = {self.g}, not {galaxy.g}")
        if not 0 <= inclination <= 180:
            raise ValueError(f"the inclination must lie in [0, 180], not {inclination}")
        x, flux, direct_slices = self._tracer.trace(galaxy, inclination)
        spacing = self.resolution.row_spacing
        return Rays(x, flux, spacing if inclination <= 90 else -spacing, direct_slices)
