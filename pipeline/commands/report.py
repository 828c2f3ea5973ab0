"""`dustlane report`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..errors import Exit


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="a run folder")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="DIR",
        help="the folder for the report on all the runs together (default, for several: sample)",
    )


def run(arguments: Namespace) -> Exit:
    from ..report.build import write_report
    from ..report.summary import format_table
    from ..store.run import open_run

    found = open_run(arguments.runs[0])
    print(format_table(write_report(found)))
    print(f"\nReport: {found.path / 'report.html'}")
    return Exit.DONE
