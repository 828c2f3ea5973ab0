"""`dustlane submit`"""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import Exit, InputError

if TYPE_CHECKING:
    from ..cluster.jobs import Job
    from ..config.common import Config


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("configs", type=Path, nargs="*", metavar="CONFIG")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("runs"),
        metavar="DIR",
        help="where the run folders go, each named after its config file (default: runs)",
    )
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="override a config key"
    )
    parser.add_argument("--dry-run", action="store_true", help="print the script; submit nothing")
    parser.add_argument(
        "--template", action="store_true", help="print the script for use with plain sbatch"
    )


def run(arguments: Namespace) -> Exit:
    from ..cluster import jobs

    if arguments.template:
        print(jobs.template(), end="")
        return Exit.DONE
    if not arguments.configs:
        raise InputError("submit needs at least one CONFIG")
    for group in _group(jobs.place(arguments.configs, arguments.output), arguments.set):
        fits, configs = list(group), [config for config in group.values() if config]
        slurm, size = configs[0].slurm, max(map(jobs.size, configs))
        if size.ranks < (slurm.ranks or 1):
            print(f"dustlane: asking for {size.ranks} ranks; more would idle", file=sys.stderr)
        for array in jobs.arrays(fits):
            script = jobs.script(array, slurm, size, arguments.set)
            if arguments.dry_run:
                print(script, end="")
            else:
                _announce(jobs.submit(script, jobs.options(array, slurm, size)), array)
    return Exit.DONE


def _announce(job: str, fits: list["Job"]) -> None:
    print(f"Submitted job {job}")
    for index, fit in enumerate(fits):
        print(f"  {job}{f'_{index}' if len(fits) > 1 else ''}  {fit.run}")


def _group(fits: list["Job"], overrides: list[str]) -> list[dict["Job", "Config | None"]]:
    """Fits that ask the same of Slurm share an array.

    A bad config keeps its place, so its task runs if the file is mended in time.
    """
    from ..cluster.jobs import size
    from ..configuration import load_config

    configs: dict[Job, Config | None] = {}
    errors: list[InputError] = []
    for fit in fits:
        try:
            asked = load_config(fit.config, overrides)
        except InputError as error:
            configs[fit] = None
            errors.append(error)
            continue
        if reason := _needless(fit.run, asked):
            print(f"dustlane: {fit.run} is {reason}; not queued", file=sys.stderr)
        else:
            configs[fit] = asked
    needs = {fit: (c.slurm, size(c).ranks > 1) for fit, c in configs.items() if c}
    if errors and not needs:
        raise errors[0]
    for failure in errors:
        print(f"dustlane: {failure}\n  Its task will fail; the others go ahead.", file=sys.stderr)
    groups: dict[object, dict[Job, Config | None]] = {}
    for fit, config in configs.items():
        groups.setdefault(needs.get(fit, next(iter(needs.values()))), {})[fit] = config
    return list(groups.values())


def _needless(path: Path, asked: "Config") -> str | None:
    """Why a job would have nothing to do. In any doubt it is queued, and the fit decides."""
    from ..fitting import is_finished
    from ..store import folder, provenance
    from ..store.run import open_run

    with suppress(InputError, OSError):
        run = open_run(path)
        if run.state == "running":
            return "running"
        if is_finished(run, folder.check_same_settings(run, asked)):
            same_files = provenance.checksums(asked).items() <= run.definition["sha256"].items()
            if same_files and not run.damage():
                return f"finished ({run.state})"
    return None
