"""All that the dust model takes from its image, as the plain arrays that a run folder keeps."""

import math
from dataclasses import asdict, fields

import numpy as np

from ..arrays import Arrays
from ..data.measure import Measurement
from ..data.observation import Observation
from .config import DustConfig
from .optics import scattering

CM_PER_MPC = 3.0856775814913673e24


def read_data(config: DustConfig) -> Arrays:
    from ..data.image import read_observation

    return describe(config, read_observation(config.images[0]))


def describe(config: DustConfig, observation: Observation) -> Arrays:
    from ..data.measure import measure

    albedo, g = scattering(config, observation)
    area = 4 * math.pi * (config.target.luminosity_distance * CM_PER_MPC) ** 2
    numbers = {
        "albedo": albedo,
        "g": g,
        "kpc_per_arcsec": 1000 * config.target.angular_distance * math.radians(1 / 3600),
        "log_unit_luminosity": math.log10(area * observation.unit_flux),  # of a rate of 1
        **{f"measured_{name}": value for name, value in asdict(measure(observation)).items()},
    }
    return observation.to_arrays() | {name: np.asarray(value) for name, value in numbers.items()}


def measurement(data: Arrays) -> Measurement:
    return Measurement(**{f.name: data[f"measured_{f.name}"].item() for f in fields(Measurement)})
