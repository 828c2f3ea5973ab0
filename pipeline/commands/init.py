"""`dustlane init`"""

import re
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
    "redshift": ("target", "in place of the distance, or beside it"),
    "d25": ("target", "the catalogue diameter: arcsec, or a quantity"),
    "pa": ("target", "the catalogue's position angle, degrees east of north"),
    "axis_ratio": ("target", "the catalogue's minor axis over its major"),
    "ebv": ("target", "the Milky Way's E(B-V)"),
    "x": ("target", "the centre's FITS pixel, counted from 1, in place of ra"),
    "y": ("target", "the same, in place of dec"),
    "band": ("data", "such as galex_fuv, g or V (default: the header's)"),
    "response": ("data", "a map of effective seconds (default: the matching -rrhr file)"),
    "sigma": ("data", "a noise map or a number (default: the file's own, or measured)"),
    "variance": ("data", "a variance map, in place of sigma"),
    "weight": ("data", "a map of 1 / variance, in place of sigma"),
    "mask": ("data", "a FITS mask or DS9 regions, beside the neighbours that are found"),
    "psf": ("data", "a FITS image, or a Gaussian's FWHM (default: from the field's stars)"),
    "pixel_scale": ("data", "arcsec, for an image with no WCS"),
    "zero_point": ("data", "the AB magnitude of a rate of 1"),
}


def configure(parser: ArgumentParser) -> None:
    parser.epilog = (
        "With several images, give an option from --band on once for all, or once for each in "
        "their order ('' for none)."
    )
    add = parser.add_argument
    add("images", type=Path, nargs="*", metavar="IMAGE", help="the data; of each band, the best")
    add("--targets", type=Path, metavar="TABLE", help="name, ra, dec, distance...: a config each")
    add("-o", "--output", type=Path, default=Path(), help="a .yaml file, or a folder")
    add("--name", help="the target's name (default: from the file's)")
    add("--model", choices=kind_names(), default=DEFAULT_KIND)
    for key, (_, purpose) in OPTIONS.items():
        add(f"--{key.replace('_', '-')}", action="append", help=purpose)
    add("--column", action="append", default=[], metavar="KEY=HEADING", help="of the --targets")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="set any config key")
    add("--overwrite", action="store_true", help="replace files of the same names")


def run(arguments: Namespace) -> Exit:
    from ..data.targets import read_targets
    from ..preparing import names_a_config

    writer = _Writer(arguments)
    if arguments.targets is None:
        path = writer.write({"name": arguments.name, "target": {}}, None)
        print(f"Next: dustlane check {shlex.quote(str(path))}")
        return Exit.DONE
    if names_a_config(arguments.output):
        raise InputError("with --targets, -o is the folder that takes the configs")
    if not all("=" in column for column in arguments.column):
        raise InputError("--column takes a key and a heading, as in --column distance=Dmean")
    named = dict(column.split("=", 1) for column in arguments.column)
    rows, notes = read_targets(arguments.targets, named, writer.stated["target"].keys())
    print(notes)
    status = Exit.DONE
    for row in rows:
        try:
            if row.fault:
                raise InputError(row.fault)
            writer.write(row.settings, row.image)
        except InputError as error:  # the rest of the sample goes on
            print(f"dustlane: {row.name}: {error}", file=sys.stderr)
            status = Exit.BAD_INPUT
    return status


class _Writer:
    """A table's values come before the options, which fill its gaps; --set comes before both."""

    def __init__(self, arguments: Namespace) -> None:
        self.arguments = arguments
        self.stated: dict[str, Any] = {"model": arguments.model, "data": {}, "target": {}}
        for key, (section, _) in OPTIONS.items():
            if values := getattr(arguments, key):
                each = section == "data" and values[1:] and (arguments.images[1:] or key == "mask")
                self.stated[section][key] = values if each else values[-1]
        self.atlas: Any = None

    def write(self, row: dict[str, Any], image: Path | None) -> Path:
        from ..config.reading import overridden
        from ..data.atlas import Atlas
        from ..preparing import init

        arguments = self.arguments
        files, passed_over = [image] if image else arguments.images, []
        # Those that name one image of the config wait until the images are chosen.
        late = [each for each in arguments.set if re.match(r"\s*data\.\d", each)]
        given = self.stated | {"name": row["name"], "target": self.stated["target"] | row["target"]}
        given = overridden(given, [each for each in arguments.set if each not in late])
        if not files:
            raise InputError("name an image, on the command line or in the table's image column")
        if files[1:] and given["model"] == DEFAULT_KIND:
            self.atlas = self.atlas or Atlas(files, given["data"])
            target = given["target"]
            given["data"], passed_over = self.atlas.best(target.get("ra"), target.get("dec"))
            files = [Path(section["image"]) for section in given["data"]]
        path, notes = init(
            files, arguments.output, given, overrides=late, overwrite=arguments.overwrite
        )
        lines = [*passed_over, *notes.splitlines()]
        print(f"Wrote {path}, for {', '.join(map(str, files))}", *lines, sep="\n  ")
        return path
