"""`dustlane demo`: fit the bundled mock of FGC 79."""

import argparse
from importlib.resources import files
from pathlib import Path

from . import fit


def configure(parser: argparse.ArgumentParser) -> None:
    fit.add_options(parser, default_run=Path("runs/demo"))
    parser.set_defaults(config=files("dustlane.configs") / "fgc79_deep" / "config.yaml")


def run(arguments: argparse.Namespace) -> int:
    return fit.run(arguments)
