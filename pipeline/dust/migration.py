"""Runs of format 1, in today's terms."""

import numpy as np

from ..arrays import Arrays
from ..data.observation import Observation
from .config import Dust, DustConfig
from .observation import describe


def migrate_data(config: DustConfig, data: Arrays) -> Arrays:
    """The stored pixels, flux scale, albedo and g stand. A new measurement only sizes the grid."""
    stated = Dust(albedo=float(data["albedo"]), g=float(data["g"]))
    unnamed = {"band": np.array(config.data.band or ""), "wavelength": np.array(np.nan)}
    observation = Observation.from_arrays(unnamed | data)
    return describe(config.model_copy(update={"dust": stated}), observation)
