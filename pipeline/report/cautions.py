"""The verdict on convergence, and the warnings that apply to any model."""

from collections.abc import Iterator

from ..inference.convergence import LENGTH_IN_TAU
from ..inference.resolution import TOLERANCE
from .findings import Summary, Verdict


def convergence_verdict(summary: Summary, wanted_ess: int) -> Verdict:
    if summary["converged"]:
        return Verdict("Converged?", "Yes", _progress(summary, wanted_ess), "good")
    if summary["approximate"]:
        detail = "This is a quick fit, with Gaussian errors. dustlane fit goes on to the chain."
        return Verdict("Converged?", "No: approximate", detail)
    detail = f"{_progress(summary, wanted_ess)} dustlane fit resumes it, up to sampler.max_steps."
    return Verdict("Converged?", "No: unfinished run", detail, "bad")


def stamp(summary: Summary) -> str:
    """What a figure or table that travels alone must say of itself."""
    if summary["approximate"]:
        return "Approximate: a quick fit, with Gaussian errors"
    return "" if summary["converged"] else "Unfinished run: not converged"


def _progress(summary: Summary, wanted_ess: int) -> str:
    rows, kept = summary["parameters"].values(), summary["steps"] - summary["burn_in"]
    if not rows:
        return "The chain has no steps yet."
    if any(row["tau"] is None for row in rows) or kept <= 0:
        return f"After {summary['steps']:,} steps, the chain is too young to judge."
    length = kept / max(row["tau"] for row in rows)
    r_hats = [row["r_hat"] for row in rows]
    return (
        f"The {kept:,} steps after burn-in span {length:,.1f} autocorrelation times "
        f"({LENGTH_IN_TAU} needed), and the smallest ESS is {min(row['ess'] for row in rows):,.0f} "
        f"({wanted_ess:,} asked for). "
        + (
            "Some walkers stand still."
            if None in r_hats
            else f"R-hat is at most {max(r_hats):.3f}."
        )
    )


def warnings(summary: Summary) -> Iterator[str]:
    if summary["converged"]:
        yield from _interval_warnings(summary["parameters"])
    elif summary["approximate"]:
        yield (
            "These numbers are approximate: a quick fit's Gaussian errors can be far off where "
            "the posterior is skewed, curved or has several peaks. Quote a full fit."
        )
        yield from _interval_warnings(summary["parameters"])
    else:
        yield "The run is unfinished: the chain has not converged, so do not quote these numbers."
    if (resolution := summary["resolution"]) and resolution["scatter"] >= TOLERANCE:
        yield (
            f"The last refinement of the model's grid still changed ln L with a scatter of "
            f"{resolution['scatter']:.2f}, and there is no finer one; the aim is {TOLERANCE}."
        )
    if summary["stalls"] and (stall := summary["stalls"][-1])["step"] > summary["burn_in"]:
        yield f"The chain last stalled at step {stall['step']:,}: {stall['reason']}."


def _interval_warnings(rows: dict[str, Summary]) -> Iterator[str]:
    rows = {name: row for name, row in rows.items() if not row["nuisance"]}
    if free := [name for name, row in rows.items() if row["follows_prior"]]:
        yield f"Set by the prior more than by the data: {', '.join(free)}."
    if pressed := [f"{name} ({row['at_bound']})" for name, row in rows.items() if row["at_bound"]]:
        yield (
            f"Pressing on a bound of the prior: {', '.join(pressed)}. "
            "Quote a limit, or widen the range if it is not a physical one."
        )
    if split := [name for name, row in rows.items() if row["peaks"] > 1]:
        yield (
            f"More than one peak: {', '.join(split)}. The median may lie between them, where the "
            "posterior is low."
        )
