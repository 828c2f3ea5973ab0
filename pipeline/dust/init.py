"""`init` for images of a dusty disc."""

import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

from ..config.image import ImageSettings
from ..configuration import parse_config
from ..data.atlas import Atlas
from ..data.choices import Choice
from ..data.extent import NO_GALAXY, NoGalaxyError
from ..data.fits import open_plane
from ..data.measure import require_plausible
from ..data.survey import Prepared, prepare
from ..data.tables import is_table
from ..drafts import Draft, parameter_section
from ..errors import InputError
from . import observation as observed
from .check import describe
from .config import DustConfig
from .model import DustModel
from .selection import choose

STAMP = 1024**2  # in an image of no more pixels, a target with no position is in the middle
COMMENTS = {
    "data.response": "effective seconds",
    "data.band": "sets the wavelength, and so the dust's albedo and g",
    "data.size": "of the cut-out that is fitted",
    "target.x": "FITS pixels, counted from 1",
    "stars.broken": "the disc goes on beyond a break, with another scale length",
    "stars.thick": "a second, thicker disc",
    "dust.hole": "no dust near the centre",
    "parameters": "a prior; a number, to fix it; or another's name, to tie it",
    "parameters.log_L": "log10(nu L_nu / erg/s) before dust",
    "parameters.tau": "face-on optical depth through the centre",
    "parameters.tau_V": "face-on optical depth through the centre, in V",
    "parameters.h_d": "dust: scale length, kpc",
    "parameters.z_d": "dust: scale height, kpc",
    "parameters.R_d": "dust: radius, kpc",
    "parameters.h_s": "stars: scale length, kpc",
    "parameters.z_s": "stars: scale height, kpc",
    "parameters.R_s": "stars: radius, kpc",
    "parameters.R_break": "stars: where the scale length changes, kpc",
    "parameters.h_out": "stars: scale length beyond the break, kpc",
    "parameters.ratio_2": "thick disc: its light over the thin one's",
    "parameters.ratio_b": "bulge: its light over the disc's",
    "parameters.r_b": "bulge: half-light radius, kpc",
    "parameters.incl": "degrees; 90 is edge-on",
    "parameters.pa": "major axis, degrees east of north",
    "parameters.dx": "the centre's offset from the target, pixels",
    "parameters.bg": "sky rate per pixel",
    "parameters.bg_x": "its slope per pixel",
    "sampler.ess": "effective samples wanted for every parameter",
}
UNITS = {"ra": "deg", "dec": "deg", "pa": "deg", "distance": "Mpc", "response": "s"}
UNITS |= dict.fromkeys(("d25", "size", "pixel_scale", "psf", "psf_scale"), "arcsec")
UNITS |= {"wavelength": "Angstrom"}


def draft(sources: Sequence[Path], given: dict[str, Any], stem: str) -> Draft:
    for source in sources:
        if is_table(source):
            raise InputError(
                f"{source} is a table, not an image; for velocities add --model rotation, "
                "and for a list of targets put --targets before it"
            )
    sections = [tile.settings for tile in Atlas(sources, given["data"]).tiles]
    config = _placed(given | {"data": sections if sections[1:] else sections[0]})
    with TemporaryDirectory() as folder:
        prepared = _prepared(config, Path(folder), stem)
        files = {
            file.name: partial(Path.write_bytes, data=file.read_bytes())
            for file in sorted(Path(folder).iterdir())
        }
    arrays = observed.describe(config, [each.observation for each in prepared])
    images = observed.exposures(config, arrays)
    if not any(image.found.detected for image in images):
        raise NoGalaxyError(f"{NO_GALAXY}; check the position and the mask")
    require_plausible(observed.reference(images).found, config.target)

    chosen, verdicts = choose(config, arrays)
    if chosen:
        stated = config.model_dump(exclude_unset=True)
        config = _parsed(stated | {name: stated.get(name, {}) | chosen[name] for name in chosen})
        arrays = observed.describe(config, [each.observation for each in prepared])
    model = DustModel(config, arrays)
    data = [
        _with_units(
            section.model_dump(exclude_defaults=True)
            | {
                key: choice.value
                for key, choice in each.choices.items()
                if choice.value is not None
            }
        )
        for section, each in zip(config.sections, prepared, strict=True)
    ]
    contents = config.model_dump(exclude_defaults=True)
    contents |= {
        "name": config.name,
        "data": data if data[1:] else data[0],
        "target": _with_units(contents["target"]),
        "parameters": parameter_section(model.parameters),
        "sampler": config.sampler.model_dump(include={"ess", "seed"}) | contents.get("sampler", {}),
    }
    DustModel(_parsed(contents), arrays)  # what is written must load
    return Draft(
        contents,
        _comments(contents, prepared, model),
        files,
        "\n".join([describe(model), *verdicts]),
    )


def _parsed(contents: dict[str, Any]) -> DustConfig:
    return cast(DustConfig, parse_config(contents, Path.cwd()))


def _placed(given: dict[str, Any]) -> DustConfig:
    """The config of the user's options; if they name no place, the target is in the middle.

    Pixels are the first image's. They give the others a position on the sky.
    """
    config = _parsed(given)
    target = config.target.model_dump(exclude_none=True, exclude_defaults=True)
    if config.target.ra is None and config.target.x is None:
        with open_plane(cast(Path, config.sections[0].image)) as plane:
            rows, columns = plane.shape
        if rows * columns > STAMP:
            raise InputError("give the target's position: --ra and --dec, or --x and --y")
        target |= {"x": (columns + 1) / 2, "y": (rows + 1) / 2}
        config = _parsed(given | {"target": target})
    if config.target.x is None or len(config.sections) == 1:
        return config
    with ExitStack() as stack:
        planes = [stack.enter_context(open_plane(cast(Path, s.image))) for s in config.sections]
        if all(plane.wcs is not None for plane in planes):
            position = planes[0].wcs.pixel_to_world(target.pop("x") - 1, target.pop("y") - 1).icrs
            target |= {"ra": position.ra.deg, "dec": position.dec.deg}
        elif len({plane.shape for plane in planes}) > 1:
            raise InputError("images of different shapes need a WCS each, to find the target")
    return _parsed(given | {"target": target})


def _prepared(config: DustConfig, folder: Path, stem: str) -> list[Prepared]:
    """An image in which the galaxy does not show is cut out as widely as the others."""
    if len(config.sections) == 1:
        return [prepare(config.images[0], folder, stem)]
    labels = _labels(config)
    prepared: dict[int, Prepared] = {}

    def add(index: int, settings: ImageSettings) -> None:
        try:
            prepared[index] = prepare(settings, folder, f"{stem}_{labels[index]}")
        except InputError as error:
            raise type(error)(f"{cast(Path, settings.data.image).name}: {error}") from None

    for index, settings in enumerate(config.images):
        with suppress(NoGalaxyError):
            add(index, settings)
    if not prepared:
        raise NoGalaxyError(f"{NO_GALAXY} in any image; check the position")
    seen = [each.observation for each in prepared.values()]
    size = max(max(each.data.shape) * each.pixel_scale for each in seen)
    for index, settings in enumerate(config.images):
        if index not in prepared:
            add(index, settings._replace(data=settings.data.model_copy(update={"size": size})))
            prepared[index].choices["size"] = Choice("Cut-out", "as wide as the others", size)
    return [prepared[index] for index in sorted(prepared)]


def _labels(config: DustConfig) -> list[str]:
    """For the names of each image's files, which some disks tell apart in any letter case."""
    labels = [re.sub(r"\W", "_", each.name or each.band or "") for each in config.sections]
    folded = [label.lower() for label in labels]
    return [
        label if label and folded.count(label.lower()) == 1 else f"{label}{number}"
        for number, label in enumerate(labels, 1)
    ]


def _with_units(section: dict[str, Any]) -> dict[str, Any]:
    return {
        key: f"{value:.10g} {UNITS[key]}" if key in UNITS and isinstance(value, float) else value
        for key, value in section.items()
        if value is not None
    }


def _comments(
    contents: dict[str, Any], prepared: list[Prepared], model: DustModel
) -> dict[str, str]:
    """Of several images' like parameters, the first has the comment."""
    comments = {"parameters": COMMENTS["parameters"]}
    first = model.images[0].suffix
    for name in ("target", "stars", "dust", "parameters", "sampler"):
        for key in contents.get(name, ()):
            if text := COMMENTS.get(f"{name}.{key.removesuffix(first)}"):
                comments[f"{name}.{key}"] = text
    sections = contents["data"] if prepared[1:] else [contents["data"]]
    for index, (section, each) in enumerate(zip(sections, prepared, strict=True)):
        for key in section:
            choice = each.choices.get(key)
            text = choice.reason if choice and choice.value is not None else None
            if text := text or COMMENTS.get(f"data.{key}"):
                comments[f"data.{index}.{key}" if prepared[1:] else f"data.{key}"] = text
    if "d25" not in contents["target"]:
        across = 2 * model.main.found.radius
        comments["target.d25"] = (
            f"{across:.0f} arcsec  # as seen here; p_high needs the catalogue's"
        )
    if "ebv" not in contents["target"]:
        comments["target.ebv"] = "0  # the Milky Way's E(B-V); it only scales the luminosity"
    return comments
