"""`dustlane demo`: fit a bundled mock."""

import argparse
from importlib.resources import files
from pathlib import Path

from . import fit


def configure(parser: argparse.ArgumentParser) -> None:
    fit.add_options(parser, default_run="runs/demo, or runs/fgc79")
    parser.add_argument(
        "--fgc79", action="store_true", help="the paper's galaxy, smooth and in the FUV"
    )


def run(arguments: argparse.Namespace) -> int:
    example, folder = ("fgc79_deep", "fgc79") if arguments.fgc79 else ("lumpy", "demo")
    arguments.config = files("dustlane.configs") / example / "config.yaml"
    arguments.output = arguments.output or Path("runs", folder)
    return fit.run(arguments)
