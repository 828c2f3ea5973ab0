"""A mock image, on the pixels and with the response, noise and mask of a config's own."""

import shutil
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from ..arrays import Arrays, Floats
from ..data.fits import split_extension
from ..data.image import open_frame, without_neighbours
from ..data.observation import Observation
from ..drafts import Draft, Writer, true_values
from ..errors import InputError
from ..parameters import ParameterSet
from .config import DustConfig
from .model import DustModel
from .observation import describe
from .priors import slots

MOST_COUNTS = 1e15  # a pixel's; doubles hold whole numbers up to here
INSTRUMENT = {
    "pixel_scale",
    "psf",
    "psf_scale",
    "psf_sky",
    "wavelength",
    "zero_point",
    "extinction",
    "residuals",
}
MOCK_LEVEL = 2
OFFSETS = ("dx", "dy", "bg_x", "bg_y")  # 0 unless the truth or the config says otherwise


def simulate(
    config: DustConfig, truth: Mapping[str, float], rng: np.random.Generator | None
) -> Draft:
    with open_frame(config.images[0]) as frame:
        observation = without_neighbours(frame.cut_out(), config.images[0])
    values = _true_values(config, observation, truth)
    image = _observed(_expected(config, observation, values), observation.sigma, rng)
    files = _maps(config, observation, image)
    data: dict[str, Any] = {Path(name).stem: Path(name) for name in files}
    data |= config.sections[0].model_dump(include=INSTRUMENT, exclude_unset=True)
    data |= {k: c.value for k, c in frame.choices.items() if k in INSTRUMENT and c.value}
    data |= {"band": frame.band_name, "size": "whole", "neighbours": "keep"}
    if "response" not in data:
        data["unit"] = observation.rate_unit
    if rng is None:
        data["noise_free"] = True
    if isinstance(config.sections[0].psf, Path):
        file, extension = split_extension(config.sections[0].psf)
        name = "psf.fits" + (file.suffix if file.suffix in (".gz", ".fz", ".bz2") else "")
        files[name] = partial(shutil.copyfile, file)
        data["psf"] = Path(name if extension is None else f"{name}[{extension}]")
    data = {key: value for key, value in data.items() if value not in (None, "")}
    contents = {"data": data, "target": _target(config, observation), "truth": values}
    return Draft(contents, files=files)


def _observed(expected: Floats, sigma: Floats | None, rng: np.random.Generator | None) -> Floats:
    if sigma is not None:
        return expected if rng is None else rng.normal(expected, sigma)
    if not 0 <= expected.min() <= expected.max() < MOST_COUNTS:
        raise InputError(
            f"the truth gives {expected.min():.3g} to {expected.max():.3g} counts a pixel, which "
            f"is not within 0 to {MOST_COUNTS:g}; check log_L, bg and the sky's slopes"
        )
    return expected if rng is None else rng.poisson(expected).astype(float)


def _maps(config: DustConfig, observation: Observation, image: Floats) -> dict[str, Writer]:
    """FITS files, each named after its key in `data`."""
    maps: Arrays = {"image": np.where(observation.response > 0, image, np.nan)}
    if observation.sigma is None or config.sections[0].response is not None:
        maps["response"] = observation.response
    if observation.sigma is not None:
        maps["sigma"] = observation.sigma
    if not observation.good.all():
        maps["mask"] = (~observation.good).astype(np.uint8)
    header = fits.Header.fromstring(observation.wcs)
    return {f"{key}.fits": fits.PrimaryHDU(pixels, header).writeto for key, pixels in maps.items()}


def _true_values(
    config: DustConfig, observation: Observation, truth: Mapping[str, float]
) -> dict[str, float]:
    """The truth may name a disc or a bulge that the fit lacks."""
    named = config.model_copy(update={"parameters": {**truth, **config.parameters}})
    parameters = ParameterSet(slots(named, describe(config, [observation])), config.parameters)
    unstated = {name: 0.0 for name in OFFSETS if name in parameters.names}
    return true_values(parameters, {**unstated, **truth})


def _expected(config: DustConfig, observation: Observation, values: dict[str, float]) -> Floats:
    """On a fine grid, so that the mock does not share the errors of the one that is fitted."""
    model = DustModel(
        config.model_copy(update={"parameters": values}), describe(config, [observation])
    )
    return model.using(level=MOCK_LEVEL).expected({})


def _target(config: DustConfig, observation: Observation) -> dict[str, Any]:
    target = config.target.model_dump(exclude_defaults=True)
    if config.target.x is not None or not observation.wcs:
        target["x"], target["y"] = observation.centre + 1
    return target
