"""How dust scatters in each band."""

from ..data.bands import needed
from ..data.observation import Observation
from .config import DustConfig

# Albedo and g of Draine's R_V = 3.1 dust
SCATTERING = {
    "galex_fuv": (0.40, 0.66),
    "galex_nuv": (0.50, 0.545),
    "u": (0.640, 0.569),
    "g": (0.672, 0.560),
    "V": (0.677, 0.538),
    "r": (0.676, 0.513),
}


def scattering(config: DustConfig, observation: Observation) -> tuple[float, float]:
    albedo, g = SCATTERING.get(observation.band, (None, None))
    return needed("dust.albedo", config.dust.albedo, albedo), needed("dust.g", config.dust.g, g)
