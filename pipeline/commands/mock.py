"""`dustlane mock`"""

import json
import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..errors import Exit, InputError


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("config", type=Path, metavar="CONFIG")
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="the mock's folder")
    add("--truth", type=Path, metavar="JSON", help="true values, over the config's own")
    add("--seed", type=int, default=0, help="of the noise (default: 0)")
    add("--no-noise", action="store_true", help="write the expected values themselves")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="override a config key")
    add("--overwrite", action="store_true", help="replace files of the same names")


def run(arguments: Namespace) -> Exit:
    from ..preparing import mock

    truth = truth_overrides(arguments.truth) if arguments.truth else []
    path = mock(
        arguments.config,
        arguments.output,
        seed=arguments.seed,
        noise=not arguments.no_noise,
        overrides=[*truth, *arguments.set],
        overwrite=arguments.overwrite,
    )
    print(f"Wrote {path} and its data\nNext: dustlane fit {shlex.quote(str(path))} -o RUN")
    return Exit.DONE


def truth_overrides(path: Path) -> list[str]:
    from ..config.reading import MAX_BYTES
    from ..files import read_text

    try:
        truth = json.loads(read_text(path, MAX_BYTES))
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is not JSON: {error}") from None
    if not isinstance(truth, dict):
        raise InputError(f'{path} must map names to numbers, as in {{"tau": 2.1}}')
    return [f"truth.{name}={json.dumps(value)}" for name, value in truth.items()]
