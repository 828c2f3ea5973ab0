"""Bayes factors, between runs that fit the same data."""

import math
from collections import defaultdict
from collections.abc import Sequence

from .findings import Summary, Table

STRENGTHS = {5.0: "strong", 2.5: "moderate", 1.0: "weak"}  # by the least |ln B|


def bayes_factors(runs: Sequence[Summary]) -> list[Summary]:
    """Each run against the one of fewest parameters among those of the same data."""
    alike = defaultdict(list)
    for run in runs:
        if run["evidence"] and None not in run["evidence"].values():
            alike[run["model"], run["data_fingerprint"]].append(run)
    factors = []
    for group in alike.values():
        simplest, *others = sorted(group, key=lambda run: len(run["parameters"]))
        factors += [_factor(run, simplest) for run in others]
    return factors


def _factor(run: Summary, against: Summary) -> Summary:
    ln_b = run["evidence"]["log_evidence"] - against["evidence"]["log_evidence"]
    error = math.hypot(run["evidence"]["error"], against["evidence"]["error"])
    at_least = abs(ln_b) - 2 * error
    strength = next((word for least, word in STRENGTHS.items() if at_least >= least), None)
    return {
        "run": run["label"],
        "against": against["label"],
        "ln_b": ln_b,
        "error": error,
        "strength": strength or "inconclusive",
        "favours": (run if ln_b > 0 else against)["label"] if strength else None,
        "adds": [name for name in run["parameters"] if name not in against["parameters"]],
    }


def table(factors: Sequence[Summary]) -> Table:
    rows = [
        [
            factor["run"],
            factor["against"],
            f"{factor['ln_b']:+.2f} +/- {factor['error']:.2f}",
            factor["strength"] + (f", for {factor['favours']}" if factor["favours"] else ""),
            ", ".join(factor["adds"]),
        ]
        for factor in factors
    ]
    note = (
        "Only converged runs of the same data are compared. A Bayes factor depends on the "
        "priors of the added parameters: wider ones lower it."
    )
    return Table("Bayes factors", ["run", "against", "ln B", "evidence", "it adds"], rows, note)
