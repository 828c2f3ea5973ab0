"""`dustlane report`"""

import os
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from ..errors import Exit, InputError
from ..report.findings import Summary

SAMPLE = Path("sample")


class _Failure(NamedTuple):
    status: Exit
    cause: str


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="a run folder")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="DIR",
        help=f"the folder for the report on the runs together (for several, by default: {SAMPLE})",
    )
    parser.add_argument(
        "--workers", type=int, metavar="N", help="runs at a time (default: the allowed cores)"
    )


def run(arguments: Namespace) -> Exit:
    from ..parallel.resources import allowed_cores, one_thread
    from ..store.run import CHAIN

    if (workers := arguments.workers) is not None and workers < 1:
        raise InputError(f"--workers {workers}: give at least 1")
    folders = (path.parent if path.name == CHAIN else path for path in arguments.runs)
    paths = list({path.resolve(): path for path in folders}.values())
    with one_thread():
        if len(paths) == 1 and arguments.output is None:
            return _report_one(paths[0])
        output = arguments.output or SAMPLE
        if len(paths) > 1 and not (output / CHAIN).exists():  # a wildcard may catch an old report
            paths = [path for path in paths if path.resolve() != output.resolve()]
        return _report_many(paths, output, workers or allowed_cores())


def _report_one(path: Path) -> Exit:
    from ..report.summary import format_table
    from ..store.run import PAGE

    if _is_read_only(path):
        raise InputError(
            f"{path} is read-only; copy it to rebuild its report, or give -o DIR for its tables"
        )
    print(f"{format_table(_rebuild(path))}\n\nReport: {path / PAGE}")
    return Exit.DONE


def _is_read_only(path: Path) -> bool:
    return path.is_dir() and not os.access(path, os.W_OK)


def _rebuild(path: Path) -> Summary:
    from ..reporting import write_report
    from ..store.repair import repair
    from ..store.run import open_run

    run = open_run(path)
    run.verify()
    repair(run)
    return write_report(run)


def _rebuild_aside(path: Path) -> Summary:
    """A read-only run's summary, from a report in a scratch folder that links to its files."""
    from ..store.run import CHAIN, CONFIG, DATA

    with TemporaryDirectory(prefix="dustlane-") as scratch:
        for name in (CHAIN, CONFIG, DATA):
            Path(scratch, name).symlink_to((path / name).absolute())
        try:
            return _rebuild(Path(scratch))
        except InputError as error:
            raise InputError(str(error).replace(scratch, str(path))) from None


def _attempt(path: Path) -> Summary | _Failure:
    """Whatever is wrong with one run, the others are reported."""
    try:
        return _rebuild_aside(path) if _is_read_only(path) else _rebuild(path)
    except InputError as error:
        status, cause = Exit.BAD_INPUT, str(error)
    except Exception as error:
        status, cause = Exit.FAILED, f"{type(error).__name__}: {error}"
    return _Failure(status, cause if str(path) in cause else f"{path}: {cause}")


def _report_many(paths: list[Path], folder: Path, workers: int) -> Exit:
    from joblib import Parallel, delayed

    from ..report.sample import PAGE, check_vacant, format_sample, write_sample

    check_vacant(folder)
    summaries: dict[Path, Summary] = {}
    failures: list[_Failure] = []
    pool = Parallel(min(workers, len(paths)), return_as="generator")
    for path, result in zip(paths, pool(map(delayed(_attempt), paths)), strict=True):
        if isinstance(result, _Failure):
            failures.append(result)
            print(f"dustlane: {result.cause}", file=sys.stderr)
        else:
            summaries[path] = result
            print(f"Reported on {path}", flush=True)
    if summaries:
        sample = write_sample(folder, summaries, [failure.cause for failure in failures])
        print(f"\n{format_sample(sample)}\n\nReport: {folder / PAGE}")
    return min((failure.status for failure in failures), default=Exit.DONE)
