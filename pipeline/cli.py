"""The `dustlane` command. Each subcommand is a module of `commands` with `configure` and `run`."""

import argparse
import io
import sys
from collections.abc import Sequence
from importlib import import_module

from .errors import Exit, InputError

COMMANDS = {
    "demo": "fit the bundled mock of FGC 79 and write its report",
    "init": "write a commented config with ranges guessed from the data",
    "check": "validate the inputs, draw what will be fitted and estimate the cost",
    "fit": "optimise, sample to convergence and report; run again, it resumes",
    "status": "show a run's progress; safe on a live run",
    "truncate": "cut a chain's tail; the next fit goes on from there",
    "report": "rebuild summary, figures and HTML from run folders",
    "mock": "render an observation from known parameters",
    "submit": "write and submit Slurm jobs",
}


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a target's name may not suit the terminal
        sys.stdout.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="dustlane", description="Fit dusty discs to images and rotation curves to velocities."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose)
        if words[:1] == [name]:  # only the chosen command is imported
            module = import_module(f".commands.{name}", __package__)
            module.configure(command)
    arguments = parser.parse_args(words)
    try:
        return int(module.run(arguments))
    except InputError as error:
        print(f"dustlane: {error}", file=sys.stderr)
        return Exit.BAD_INPUT
    except OSError as error:
        print(f"dustlane: {error}", file=sys.stderr)
        return Exit.FAILED
    except KeyboardInterrupt:
        return Exit.SIGNALLED
