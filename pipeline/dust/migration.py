"""Runs of format 1, in today's terms."""

import re
from itertools import pairwise

import numpy as np

from ..arrays import Arrays
from ..config.filters import WAVELENGTHS
from ..data.observation import Observation
from .config import DustConfig
from .galaxy import Components
from .observation import describe, exposures


def migrate_data(config: DustConfig, data: Arrays) -> Arrays:
    """The stored pixels, flux scale, albedo and g stand. A new measurement only sizes the grid."""
    section = config.sections[0]
    named = re.search(r"The band is (\w+)", str(data["notes"]))
    band = section.band or (named[1] if named else "")
    known = {"band": band, "wavelength": section.wavelength or WAVELENGTHS[band]}
    observation = Observation.from_arrays({k: np.array(v) for k, v in known.items()} | data)
    dust = config.dust.model_copy(update={key: float(data[key]) for key in ("albedo", "g")})
    migrated = describe(config.model_copy(update={"dust": dust}), [observation])
    parts = Components.of(config, exposures(config, migrated))
    return migrated | {"orderings": np.array(_orderings(config, parts))}


def _orderings(config: DustConfig, parts: Components) -> list[tuple[str, str]]:
    """Dust reached as far as the stars in every band, and only twin discs went by height."""

    def alike(first: str, second: str) -> bool:
        one, other = config.parameters.get(first), config.parameters.get(second)
        return one in (other, second) or other == first

    pairs = [("R_s", "R_d" + suffix) for suffix in parts.dust]
    for (one, profile), (other, other_profile) in pairwise(parts.dust.items()):
        names = ("tau", "h_d", "z_d", "R_d")
        if profile == other_profile and all(alike(name + one, name + other) for name in names):
            pairs.append(("z_d" + one, "z_d" + other))
    return pairs
