"""The `dustlane` command. Each subcommand is a module of `commands` with `configure` and `run`."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any

from .errors import Exit, InputError

COMMANDS = {
    "demo": "weigh the dust of a bundled mock galaxy, and test it for a thick layer",
    "init": "write a commented config with ranges guessed from the data",
    "check": "validate the inputs, draw what will be fitted and estimate the cost",
    "fit": "optimise, sample to convergence and report; run again, it resumes",
    "status": "show a run's progress; safe on a live run",
    "truncate": "cut a chain's tail; the next fit goes on from there",
    "report": "rebuild summary, figures and HTML from run folders",
    "mock": "render an observation from known parameters",
    "forecast": "predict the errors that an observation of the config's truth would give",
    "submit": "write and submit Slurm jobs",
}


class _Outlet(io.FileIO):
    """Output whose reader may leave, as `head` does. The command still does all of its work."""

    def write(self, data: Any, /) -> int:
        with suppress(BrokenPipeError):
            return super().write(data)
        return len(data)


def _secure_streams() -> None:
    # A closed stream's number would go to the next file opened, and a library's warnings with it.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    for descriptor, name in enumerate(("stdout", "stderr"), 1):
        stream = getattr(sys, name)
        if stream is getattr(sys, f"__{name}__"):
            if stream:
                stream.flush()
            outlet = io.BufferedWriter(_Outlet(descriptor, "w", closefd=False))
            encoding = getattr(stream, "encoding", None)
            # A target's name may not suit the terminal.
            text = io.TextIOWrapper(outlet, encoding, "backslashreplace", line_buffering=True)
            setattr(sys, name, text)


def main(argv: Sequence[str] | None = None) -> int:
    _secure_streams()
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
