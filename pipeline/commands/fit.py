"""`dustlane fit`"""

import errno
import shlex
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..errors import Exit, InputError
from ..fitting import carry_out
from ..parallel import resources, signals


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG")
    add_options(parser)


def add_options(parser: ArgumentParser, default_run: str | None = None) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=default_run is None,
        metavar="RUN",
        help="the run folder" + (f" (default: {default_run})" if default_run else ""),
    )
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="override a config key"
    )
    parser.add_argument(
        "--workers", type=int, metavar="N", help="local processes (default: the allowed cores)"
    )
    parser.add_argument(
        "--quick", action="store_true", help="stop at the best fit, with approximate errors"
    )


def run(arguments: Namespace) -> Exit:
    leads = resources.is_first_rank()  # rank 0 alone speaks, and its status is the job's
    if not leads:  # srun sends TERM once rank 0 has left, and would report that death instead
        signals.ignore_from_now()
    try:
        carry_out(
            arguments.config, arguments.output, arguments.set, arguments.workers, arguments.quick
        )
    except signals.Interrupted as stop:
        signals.ignore_from_now()
        if leads:
            print(f"dustlane: {stop}; the same command resumes the fit", file=sys.stderr)
            return Exit.SIGNALLED
    except (InputError, OSError) as error:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise OSError(
                f"cannot write to {arguments.output} ({error}); what was saved is safe, "
                "so make room and the same command resumes the fit"
            ) from None
        if leads:
            raise
    return conclude(arguments.output) if leads else Exit.DONE


def conclude(path: Path) -> Exit:
    """Print a finished run's result, and what to do if it did not converge."""
    from ..report.summary import format_table
    from ..store.run import PAGE, open_run

    finished = open_run(path)
    print(format_table(finished.summary))
    print(f"\nReport: {path / PAGE}")
    if finished.summary["converged"] or (finished.recall("quick") and not finished.steps):
        return Exit.DONE
    if finished.state == "stalled":
        advice = (
            "the chain stalled. Start a new run with more engine.photons, or go on with "
            f"`dustlane truncate {shlex.quote(str(path))} --auto` or sampler.on_stall=continue"
        )
    else:
        advice = "sampler.max_steps was reached; raise it and fit again to go on"
    print(f"dustlane: not converged: {advice}", file=sys.stderr)
    return Exit.UNCONVERGED
