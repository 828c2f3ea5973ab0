"""`dustlane status`. It reads only the chain's small tables, and imports only what that needs."""

import math
import sys
import time
from argparse import ArgumentParser, Namespace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import Exit, InputError

if TYPE_CHECKING:
    from ..store.run import Run

_RECENT_STEPS = 200
_STATES = {
    "converged": "converged",
    "max_steps": "not converged: sampler.max_steps was reached",
    "stalled": "not converged: stopped at a stall",
    "stopped": "stopped; `dustlane fit` resumes it",
}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("runs", type=Path, nargs="+", metavar="RUN")


def run(arguments: Namespace) -> Exit:
    from ..store.run import open_run

    status = Exit.DONE
    for path in arguments.runs:
        try:
            print(describe(open_run(path)))
        except (InputError, OSError) as error:  # one bad folder does not hide the others
            print(f"dustlane: {error}", file=sys.stderr)
            status = Exit.BAD_INPUT
    return status


def describe(run: "Run") -> str:
    from ..inference import stalls

    state = run.state
    rows = [("step", f"{run.steps} (burn-in {run.burn_in})" if run.steps else "0 (optimiser)")]
    if run.steps:
        acceptance = run.read("accepted", -_RECENT_STEPS)
        rows.append(("acceptance", f"{acceptance.mean():.2f} in the last {len(acceptance)} steps"))
    rows += _convergence(run)
    stall = stalls.find(run)
    rows.append(("stall", f"{stall.reason}; sound up to step {stall.step}" if stall else "none"))
    rows += [
        ("cut", f"{cut['removed']} steps after step {cut['step']} ({cut['reason']})")
        for cut in run.cuts
    ]
    rows.append(("cost", f"{run.likelihood_calls:,} calls, {_span(run.cpu_seconds)} of CPU"))
    if state in ("running", "stopped"):
        left = run.effort.seconds_left
        rows.append(("time left", f"about {_span(left)}" if math.isfinite(left) else "not known"))
        rows.append(("last saved", f"{_span(time.time() - run.file.stat().st_mtime)} ago"))
    if state == "stopped" and (line := run.last_logged):  # tells a failure from a signal
        rows.append(("last logged", line))
    headline = _STATES.get(state, f"running ({run.effort.stage or 'starting'})")
    return "\n".join([f"{run.path}: {headline}", *(f"  {key:<11} {text}" for key, text in rows)])


def _convergence(run: "Run") -> list[tuple[str, str]]:
    import numpy as np

    check = run.recall("check")
    if check is None or np.isnan(check["tau"]).all():
        return [("tau, ESS", "not measured yet")]
    slowest, poorest = np.nanargmax(check["tau"]), np.nanargmin(check["ess"])
    tau, kept = check["tau"][slowest], max(run.steps - run.burn_in, 0)
    wanted = run.setting("sampler", "ess")
    return [
        ("tau", f"{tau:.1f} ({run.names[slowest]}); the kept chain is {kept / tau:.0f} tau long"),
        ("ESS", f"{check['ess'][poorest]:.0f} ({run.names[poorest]}) of {wanted} wanted"),
    ]


def _span(seconds: float) -> timedelta:
    return timedelta(seconds=round(max(seconds, 0)))
