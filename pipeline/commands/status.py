"""`dustlane status`. It imports only what reading a chain needs."""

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
    "quick": "quick fit only; `dustlane fit` carries on",
    "stopped": "stopped; `dustlane fit` resumes it",
}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("runs", type=Path, nargs="+", metavar="RUN")


def run(arguments: Namespace) -> Exit:
    from ..store.run import open_run

    status = Exit.DONE
    for path in arguments.runs:
        try:
            opened = open_run(path)
            problems = opened.damage()
            print(describe(opened, damaged=bool(problems)))
        except (InputError, OSError) as error:  # one bad folder does not hide the others
            problems = [str(error)]
        for problem in problems:
            print(f"dustlane: {problem}", file=sys.stderr)
            status = Exit.BAD_INPUT
    return status


def describe(run: "Run", damaged: bool = False) -> str:
    from ..inference import stalls
    from ..store.lease import live_writer

    if damaged and run.first_damaged_step() is not None:
        return f"{run.path}: damaged"
    state = run.state
    rows = [("step", f"{run.steps} (burn-in {run.burn_in})" if run.steps else "0 (optimiser)")]
    if state == "running" and (writer := live_writer(run.path)):
        rows.append(("writer", str(writer)))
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
    headline += "; has damaged files" * damaged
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
