"""A velocity field's points: x (east) and y (north) in arcsec, v and dv in km/s."""

import numpy as np

from ..arrays import Arrays
from ..schema.rotation import RotationConfig


def read_field(config: RotationConfig) -> Arrays:
    from astropy.table import Table

    table = Table.read(config.data.table)
    return {n: np.array(table[n], float) for n in ("x", "y", "v", "dv")} | {
        "centred": np.array(True)
    }
