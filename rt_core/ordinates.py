"""The fast engine: deterministic radiative transfer, with scattering to all orders.

1. The radiation field is solved on (R, z) cells by discrete ordinates (cells, sweep, phase,
   scattering), and reduced to the source that is scattered towards the observer (source).
2. Each stellar component, and each dust disc as a scatterer, is summed over its own quadrature
   nodes (emitters, slices, columns), dimmed by the optical depth to the observer (depth).
3. The nodes' light is gathered into evenly spaced rows (rows, pictures), ready for any pixels
   (pixels).

The names in brackets are files in kernels/ordinates.
"""

from .dispatch import load_kernel
from .factors import FITTED, Factors
from .galaxy import Galaxy
from .rays import Rays
from .resolution import Resolution, choose_angles, choose_nodes

_kernel = load_kernel("rt_core._ordinates")


class Ordinates:
    """Traces any galaxy, with enough directions for an asymmetry up to `g`. Threads may share one.

    A galaxy whose own |g| is larger still conserves photons, but is less accurate.
    """

    def __init__(self, resolution: Resolution, g: float, factors: Factors = FITTED) -> None:
        self.resolution, self.g, self.factors = resolution, g, factors
        angles = choose_angles(resolution.level, g)
        self._tracer = _kernel.Tracer(angles, choose_nodes(resolution), factors)

    def __reduce__(self) -> tuple[type, tuple[Resolution, float, Factors]]:
        return Ordinates, (self.resolution, self.g, self.factors)

    def trace(self, galaxy: Galaxy, inclination: float) -> Rays:
        if not 0 <= inclination <= 180:
            raise ValueError(f"the inclination must lie in [0, 180], not {inclination}")
        x, flux, nodes = self._tracer.trace(galaxy, inclination)
        spacing = self.resolution.row_spacing
        return Rays(x, flux, spacing if inclination <= 90 else -spacing, nodes)
