"""`dustlane init`"""

import shlex
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from ..errors import Exit, InputError
from ..model import DEFAULT_KIND, kind_names

# Shorthands for config keys
OPTIONS = {
    "ra": ("target", "degrees, or a form like 17:03:53.0"),
    "dec": ("target", "degrees, or a form like --dec=-35:16:24"),
    "distance": ("target", "Mpc, or a quantity"),
    "d25": ("target", "the catalogue diameter: arcsec, or a quantity"),
    "ebv": ("target", "the Milky Way's E(B-V)"),
    "x": ("target", "the centre's FITS pixel, counted from 1, in place of ra"),
    "y": ("target", "the same, in place of dec"),
    "band": ("data", "galex_fuv, galex_nuv, u, g, V or r (default: the header's)"),
    "response": ("data", "a map of effective seconds (default: the matching -rrhr file)"),
    "sigma": ("data", "a noise map or a number, for a Gaussian likelihood"),
    "variance": ("data", "a variance map, in place of sigma"),
    "weight": ("data", "a map of 1 / variance, in place of sigma"),
    "mask": ("data", "a FITS mask or DS9 regions, beside the neighbours that are found"),
    "psf": ("data", "a FITS image, or a Gaussian's FWHM"),
    "pixel_scale": ("data", "arcsec, for an image with no WCS"),
    "zero_point": ("data", "the AB magnitude of a rate of 1"),
}


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("images", type=Path, nargs="*", metavar="IMAGE", help="the data; of several, the best")
    add("--targets", type=Path, metavar="TABLE", help="name, ra, dec, distance...: a config each")
    add("--column", action="append", default=[], metavar="KEY=HEADING", help="of that table")
    add("-o", "--output", type=Path, default=Path(), help="a .yaml file, or a folder")
    add("--name", help="the target's name (default: from the file's)")
    add("--model", choices=kind_names(), default=DEFAULT_KIND)
    for key, (_, purpose) in OPTIONS.items():
        add(f"--{key.replace('_', '-')}", help=purpose)
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="set any config key")
    add("--overwrite", action="store_true", help="replace files of the same names")


def run(arguments: Namespace) -> Exit:
    from ..data.targets import Atlas, read_targets
    from ..preparing import names_a_config

    atlas = Atlas(arguments.images)
    if arguments.targets is None:
        path = _write(arguments, atlas, {"name": arguments.name, "target": {}}, None)
        print(f"Next: dustlane check {shlex.quote(str(path))}")
        return Exit.DONE
    if names_a_config(arguments.output):
        raise InputError("with --targets, -o is the folder that takes the configs")
    status = Exit.DONE
    named = dict(column.partition("=")[::2] for column in arguments.column)
    stated = [key for key in OPTIONS if getattr(arguments, key) is not None]
    sample = read_targets(arguments.targets, named, stated)
    print(sample.notes)
    for row in sample.rows:
        try:
            if row.fault:
                raise InputError(row.fault)
            _write(arguments, atlas, row.settings, row.image)
        except InputError as error:  # the rest of the sample goes on
            print(f"dustlane: {row.name}: {error}", file=sys.stderr)
            status = Exit.BAD_INPUT
    return status


def _write(arguments: Namespace, atlas: Any, row: dict[str, Any], image: Path | None) -> Path:
    """A table's values come before the options, which fill its gaps; --set comes before both."""
    from ..preparing import init

    given: dict[str, Any] = {"name": row["name"], "model": arguments.model, "data": {}}
    given["target"] = dict(row["target"])
    for key, (section, _) in OPTIONS.items():
        if (value := getattr(arguments, key)) is not None:
            given[section].setdefault(key, value)
    image = image or atlas.holding(given["target"].get("ra"), given["target"].get("dec"))
    path, notes = init(
        image, arguments.output, given, overrides=arguments.set, overwrite=arguments.overwrite
    )
    print(f"Wrote {path}, for {image}", *notes.splitlines(), sep="\n  ")
    return path
