"""`dustlane report`"""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import Exit, InputError

if TYPE_CHECKING:
    from ..store.run import Run

SAMPLE = Path("sample")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="a run folder")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="DIR",
        help=f"the folder for the report on the runs together (for several, by default: {SAMPLE})",
    )


def run(arguments: Namespace) -> Exit:
    from ..cluster.resources import one_thread

    paths = list({path.resolve(): path for path in arguments.runs}.values())
    with one_thread():
        if len(paths) == 1 and arguments.output is None:
            return _report_one(paths[0])
        return _report_many(paths, arguments.output or SAMPLE)


def _rebuild(run: "Run") -> dict[str, Any]:
    """If a live fit converges meanwhile, its report must not be left marked as unfinished."""
    from ..report.build import write_report
    from ..store.run import open_run

    summary = write_report(run)
    latest = open_run(run.path)
    if not summary["converged"] and latest.history("converged", latest.steps):
        return write_report(latest)
    return summary


def _report_one(path: Path) -> Exit:
    from ..report.build import PAGE
    from ..report.summary import format_table
    from ..store.run import open_run

    found = open_run(path)
    print(f"{format_table(_rebuild(found))}\n\nReport: {found.path / PAGE}")
    return Exit.DONE


def _report_many(paths: list[Path], folder: Path) -> Exit:
    from ..report.sample import PAGE, format_sample, write_sample
    from ..store.run import CHAIN, open_run

    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; -o takes a folder")
    summaries: dict[Path, dict[str, Any]] = {}
    failures: list[str] = []
    status = Exit.DONE
    for path in paths:
        if path.resolve() == folder.resolve() and not (path / CHAIN).exists():
            continue  # an earlier report, caught by a wildcard
        try:
            summaries[path] = _rebuild(open_run(path))
            print(f"Reported on {path}", flush=True)
        except Exception as error:  # whatever is wrong with one run, the others are reported
            bad_input = isinstance(error, InputError)
            status = Exit.BAD_INPUT if bad_input and status != Exit.FAILED else Exit.FAILED
            cause = str(error) if bad_input else f"{type(error).__name__}: {error}"
            failures.append(cause if str(path) in cause else f"{path}: {cause}")
            print(f"dustlane: {failures[-1]}", file=sys.stderr)
    if summaries:
        sample = write_sample(folder, summaries, failures)
        print(f"\n{format_sample(sample)}\n\nReport: {folder / PAGE}")
    return status
