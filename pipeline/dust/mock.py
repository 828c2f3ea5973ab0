"""Mock images, on the pixels and with the response, noise and masks of a config's own."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.io import fits

from ..arrays import Arrays, Floats
from ..data.fits import split_extension
from ..data.geometry import tangent_plane
from ..data.image import open_frame, without_neighbours
from ..data.observation import Observation
from ..data.targets import file_stem
from ..drafts import Draft, Writer, true_values
from ..errors import InputError
from ..parameters import ParameterSet
from .config import DustConfig, Image
from .model import DustModel
from .observation import describe, image_names, naming
from .priors import slots

MOST_COUNTS = 1e15  # a pixel's; doubles hold whole numbers up to here
INSTRUMENT = {
    "name",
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
ANYWHERE = {"ra": 180.0, "dec": 0.0}
OFFSETS = ("dx", "dy", "bg_x", "bg_y")  # 0 unless the truth or the config says otherwise


class Instrument(NamedTuple):
    """One image's pixels, and the keys that describe them to a config that has no header."""

    observation: Observation
    keys: dict[str, Any]


def simulate(
    config: DustConfig, truth: Mapping[str, float], rng: np.random.Generator | None
) -> Draft:
    found = instruments(config)
    observations = [each.observation for each in found]
    values = true_parameters(config, observations, truth)
    target, observations = _placed(config, observed(config, observations, values, rng))
    names = image_names(config, observations)
    files: dict[str, Writer] = {}
    sections = []
    for name, section, seen, each in zip(names, config.sections, observations, found, strict=True):
        ending = f"_{file_stem(name)}" if len(names) > 1 else ""
        data = each.keys | {
            "size": "whole",
            "neighbours": "keep",
            "noise_free": rng is None or None,
        }
        for key, write in _maps(section, seen).items():
            files[f"{key}{ending}.fits"], data[key] = write, Path(f"{key}{ending}.fits")
        if "response" not in data:
            data["unit"] = seen.rate_unit
        if isinstance(section.psf, Path):
            file, extension = split_extension(section.psf)
            copy = f"psf{ending}.fits" + file.suffix * (file.suffix in (".gz", ".fz", ".bz2"))
            files[copy] = partial(shutil.copyfile, file)
            data["psf"] = Path(copy if extension is None else f"{copy}[{extension}]")
        sections.append({key: value for key, value in data.items() if value not in (None, "")})
    listed = isinstance(config.data, list)
    contents = {"data": sections if listed else sections[0], "target": target, "truth": values}
    return Draft(contents, files=files)


def instruments(config: DustConfig) -> list[Instrument]:
    found = []
    for index, settings in enumerate(config.images):
        with naming(config, index), open_frame(settings) as frame:
            observation = without_neighbours(frame.cut_out(), settings)
        keys = settings.data.model_dump(include=INSTRUMENT, exclude_unset=True)
        keys |= {k: c.value for k, c in frame.choices.items() if k in INSTRUMENT and c.value}
        found.append(Instrument(observation, keys | {"band": frame.band_name}))
    return found


def observed(
    config: DustConfig,
    observations: Sequence[Observation],
    values: Mapping[str, float],
    rng: np.random.Generator | None,
    level: int = MOCK_LEVEL,
) -> list[Observation]:
    """By default on a fine grid, so that a mock does not share the errors of the fitted one."""
    fixed = config.model_copy(update={"parameters": values})
    model = DustModel(fixed, describe(config, observations)).using(level=level)
    return [
        replace(seen, data=_noisy(model.expected({}, index), seen.sigma, rng))
        for index, seen in enumerate(observations)
    ]


def _noisy(expected: Floats, sigma: Floats | None, rng: np.random.Generator | None) -> Floats:
    if sigma is not None:
        return expected if rng is None else rng.normal(expected, sigma)
    if not 0 <= expected.min() <= expected.max() < MOST_COUNTS:
        raise InputError(
            f"the truth gives {expected.min():.3g} to {expected.max():.3g} counts a pixel, which "
            f"is not within 0 to {MOST_COUNTS:g}; check log_L, bg and the sky's slopes"
        )
    return expected if rng is None else rng.poisson(expected).astype(float)


def _maps(section: Image, observation: Observation) -> dict[str, Writer]:
    """FITS files, by their key in `data`."""
    maps: Arrays = {"image": np.where(observation.response > 0, observation.data, np.nan)}
    if observation.sigma is None or section.response is not None:
        maps["response"] = observation.response
    if observation.sigma is not None:
        maps["sigma"] = observation.sigma
    if not observation.good.all():
        maps["mask"] = (~observation.good).astype(np.uint8)
    header = fits.Header.fromstring(observation.wcs)
    return {key: fits.PrimaryHDU(pixels, header).writeto for key, pixels in maps.items()}


def true_parameters(
    config: DustConfig, observations: Sequence[Observation], truth: Mapping[str, float]
) -> dict[str, float]:
    """The truth may name a disc or a bulge that the fit lacks."""
    named = config.model_copy(update={"parameters": {**truth, **config.parameters}})
    parameters = ParameterSet(slots(named, describe(config, observations)), config.parameters)
    unstated = {name: 0.0 for name in parameters.names if name.partition(".")[0] in OFFSETS}
    return true_values(parameters, {**unstated, **truth})


def _placed(
    config: DustConfig, observations: list[Observation]
) -> tuple[dict[str, Any], list[Observation]]:
    """The mock's `target`. No one pixel can place it in several cut-outs, so these get a WCS."""
    target = config.target.model_dump(exclude_defaults=True)
    if config.target.x is None and all(each.wcs for each in observations):
        return target, observations
    if len(observations) == 1:
        return target | dict(zip("xy", observations[0].centre + 1, strict=True)), observations
    target = ANYWHERE | {key: value for key, value in target.items() if key not in ("x", "y")}
    position, placed = SkyCoord(target["ra"], target["dec"], unit="deg"), []
    for seen in observations:
        wcs = tangent_plane(position, 1, seen.centre)
        wcs.wcs.cdelt, wcs.wcs.pc = (1, 1), np.linalg.inv(seen.sky_to_pixels) / 3600
        placed.append(replace(seen, wcs=wcs.to_header_string()))
    return target, placed
