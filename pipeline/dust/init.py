"""`init` for an image of a dusty disc."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from ..config.reading import overridden, to_yaml
from ..configuration import parse_config
from ..data.ellipses import region_text
from ..data.fits import open_plane
from ..data.image import SMALL, mask_neighbours, open_frame
from ..data.measure import Measurement
from ..data.neighbours import find_neighbours
from ..data.observation import Observation
from ..drafts import Draft, parameter_section
from ..errors import InputError
from ..parameters import ParameterSet
from . import observation as observed
from .check import describe
from .config import DustConfig
from .priors import slots

STAMP = 1024**2  # in an image of no more pixels, a target with no position is in the middle
COMMENTS = {
    "data.response": "effective seconds",
    "data.band": "sets wavelength, albedo and g",
    "data.mask": "edit the regions in DS9",
    "data.neighbours": "the regions hold them already",
    "data.size": "the side of the square that is fitted",
    "target.x": "FITS pixels, counted from 1",
    "parameters": "a prior; a number, to fix it; or another's name, to tie it",
    "parameters.log_L": "log10(nu L_nu / erg/s) before dust",
    "parameters.tau": "face-on optical depth through the centre",
    "parameters.h_d": "dust: scale length, kpc",
    "parameters.z_d": "dust: scale height, kpc",
    "parameters.R_d": "dust: radius, kpc; at least R_s",
    "parameters.h_s": "stars: scale length, kpc",
    "parameters.z_s": "stars: scale height, kpc",
    "parameters.R_s": "stars: radius, kpc",
    "parameters.incl": "degrees; 90 is edge-on",
    "parameters.pa": "major axis, degrees east of north",
    "parameters.dx": "the centre's offset from the target, pixels",
    "parameters.bg": "sky rate per pixel",
    "parameters.bg_x": "its slope per pixel",
    "sampler.ess": "effective samples wanted for every parameter",
}


def draft(sources: Sequence[Path], given: dict[str, Any], stem: str) -> Draft:
    source = sources[0]
    if source.suffix.lower() in (".csv", ".ecsv", ".txt", ".dat"):
        raise InputError(
            f"{source} is a table, not an image; for velocities add --model rotation, "
            "and for a list of targets put --targets before it"
        )
    config = _placed(source, given)
    with open_frame(config.images[0]) as frame:
        observation = frame.cut_out()
    searched = config.sections[0].neighbours == "mask"
    circles = find_neighbours(observation, config.target) if searched else []
    observation = mask_neighbours(observation, circles)
    arrays = observed.describe(config, [observation])
    found = observed.exposures(config, arrays)[0].found
    if not found.detected:
        raise InputError(
            "no galaxy shows at the target's position; check the position and the mask"
        )

    regions = f"{stem}_mask.reg"
    data = config.sections[0].model_dump(exclude_defaults=True)
    data |= {"response": frame.response, "band": frame.band_name}
    data |= {"mask": [*config.sections[0].mask, Path(regions)], "neighbours": "keep"}
    if config.sections[0].size is None and np.prod(frame.grid.shape) > SMALL:
        data["size"] = _size(observation)
    parameters = ParameterSet(slots(config, arrays), config.parameters)
    contents = config.model_dump(exclude_defaults=True)
    contents |= {
        "name": config.name,
        "data": _with_units(data),
        "target": _with_units(contents["target"]),
        "parameters": parameter_section(parameters),
        "sampler": config.sampler.model_dump(include={"ess", "seed"}) | contents.get("sampler", {}),
    }
    return Draft(
        contents,
        _comments(contents, found),
        {regions: lambda file: file.write_text(region_text(circles, observation.origin))},
        describe(observation, found),
    )


def _placed(source: Path, given: dict[str, Any]) -> DustConfig:
    """The config of the user's options; if they name no place, the target is in the middle."""

    def parsed(*overrides: str) -> DustConfig:
        image = f"data.image={to_yaml(str(source), inline=True)}"
        return cast(DustConfig, parse_config(overridden(given, [image, *overrides]), Path.cwd()))

    config = parsed()
    if (config.target.ra, config.target.x) != (None, None):
        return config
    with open_plane(source) as plane:
        rows, columns = plane.shape
    if rows * columns > STAMP:
        raise InputError("give the target's position: --ra and --dec, or --x and --y")
    return parsed(f"target.x={(columns + 1) / 2}", f"target.y={(rows + 1) / 2}")


def _size(observation: Observation) -> list[float]:
    """The side, in arcsec, of the square about the target that gives this very cut-out."""
    last = np.array(observation.data.shape[::-1]) - 1
    reach = np.max([observation.centre, last - observation.centre], axis=0)
    return list(np.ceil(200 * reach * observation.pixel_scale) / 100)


def _with_units(section: dict[str, Any]) -> dict[str, Any]:
    units = {
        "ra": "deg",
        "dec": "deg",
        "distance": "Mpc",
        "response": "s",
        "wavelength": "Angstrom",
    }
    units |= dict.fromkeys(("d25", "size", "pixel_scale", "psf", "psf_scale"), "arcsec")
    return {
        key: f"{value:.10g} {units[key]}" if key in units and isinstance(value, float) else value
        for key, value in section.items()
        if value is not None
    }


def _comments(contents: dict[str, Any], found: Measurement) -> dict[str, str]:
    written = {f"{name}.{key}" for name, section in contents.items() for key in section}
    comments = {key: text for key, text in COMMENTS.items() if key in written or key in contents}
    if "target.d25" not in written:
        comments["target.d25"] = (
            f"{2 * found.radius:.0f} arcsec  # as seen here; p_high needs the catalogue's"
        )
    if "target.ebv" not in written:
        comments["target.ebv"] = "0  # the Milky Way's E(B-V); it only scales the luminosity"
    return comments
