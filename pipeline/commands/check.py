"""`dustlane check`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..errors import Exit, InputError


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("config", type=Path, metavar="CONFIG")
    add("-o", "--output", type=Path, metavar="PICTURE", help="default: CONFIG_check.png, here")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="override a config key")


def run(arguments: Namespace) -> Exit:
    from ..preparing import check
    from ..report import style

    picture = arguments.output or Path(f"{arguments.config.stem}_check.png")
    if picture.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"-o {picture}: name a .png, .pdf or .svg file")
    name, notes, figure = check(arguments.config, arguments.set)
    print(f"{name}: the inputs are valid", *notes.splitlines(), sep="\n  ")
    if figure:
        picture.parent.mkdir(parents=True, exist_ok=True)
        with style.applied():
            figure.savefig(picture)
        print(f"Picture: {picture}")
    return Exit.DONE
