"""A summary's numbers as tables, for the terminal and the page."""

import math
from dataclasses import replace

from .findings import Summary, Table
from .notation import SIDES, figures, rounding_of, unit_text

CROWDED = 16  # parameters


def featured(summary: Summary) -> dict[str, Summary]:
    """The parameters for figures and short tables: all, unless nuisance ones would crowd them."""
    rows: dict[str, Summary] = summary["parameters"]
    main = {name: row for name, row in rows.items() if not row["nuisance"]}
    return main if main and len(rows) > CROWDED else rows


def remark(row: Summary) -> str:
    if row["follows_prior"]:
        return "follows prior"
    return f"at prior's {row['at_bound']}" if row["at_bound"] else ""


def parameters(summary: Summary) -> list[Table]:
    """For the page. Nuisance parameters that would crowd the others are folded away."""
    main = featured(summary)
    rest = {name: row for name, row in summary["parameters"].items() if name not in main}
    note = "The best fit is the sample of highest likelihood." * (not summary["approximate"])
    if any("truth" in row for row in main.values()):
        note += " In 'off by', a truth on a 68% limit is 1 sd from the median, and on a 95% one, 2."
    others = replace(estimates(summary, rest), title="Nuisance parameters", folded=True)
    return [replace(estimates(summary, main), note=note.strip()), *[others] * bool(rest)]


def estimates(summary: Summary, rows: dict[str, Summary], brief: bool = False) -> Table:
    """The brief form suits a terminal: in ASCII, and with the chain's diagnostics."""
    truths, mixing = _has_truths(rows), brief and not summary["approximate"]
    header = ["parameter", "median", "68% errors", *["95% interval", "best fit"] * (not brief)]
    header += [*["truth", "off by"] * truths, "unit", *["autocorr.", "ESS"] * mixing, ""]
    cells = []
    for name, row in rows.items():
        line = _cells(row, truths, brief, best=summary["best_fit"]["values"][name])
        line += [figures(row["tau"], ".1f"), figures(row["ess"], ",.0f")] * mixing
        cells.append([name, *line, remark(row)])
    return Table("Parameters" + _caveat(summary), header, cells)


def derived(summary: Summary, brief: bool = False) -> Table:
    rows = summary["derived"]
    truths = _has_truths(rows)
    header = ["derived", "median", "68% errors", *["95% interval"] * (not brief)]
    header += [*["truth", "off by"] * truths, "unit", *["meaning"] * (not brief)]
    cells = [
        [name, *_cells(row, truths, brief), *[row.get("meaning", "")] * (not brief)]
        for name, row in rows.items()
    ]
    note = "The distance's own error is not included."
    note += " A limit holds with 95% probability." * any(row.get("limit") for row in rows.values())
    return Table("Derived quantities" + _caveat(summary), header, cells, note)


def _caveat(summary: Summary) -> str:
    return " (approximate)" if summary["approximate"] else ""


def _has_truths(rows: dict[str, Summary]) -> bool:
    return any("truth" in row for row in rows.values())


def _cells(row: Summary, truths: bool, brief: bool, best: float | None = None) -> list[str]:
    """From the median to the unit."""
    shown = rounding_of(row)
    digits, median = shown.digits, row["median"]
    line = [digits(median), f"-{digits(median - row['p16'])} +{digits(row['p84'] - median)}"]
    line += [f"{digits(row['p2.5'])} to {digits(row['p97.5'])}"] * (not brief)
    if limit := row.get("limit"):
        line = [f"{SIDES[limit['side']]} {digits(limit['value'])}", "95% limit", ""][: len(line)]
    elif row["p2.5"] == row["p97.5"]:
        line[1:] = [""] * (len(line) - 1)
    if best is not None and not brief:
        line.append(digits(best))
    if truths:
        line += [digits(row["truth"]), _offset(row)] if "truth" in row else ["-", "-"]
    return [*line, (_ascii_unit if brief else unit_text)(row["unit"], shown.exponent)]


def _ascii_unit(unit: str, exponent: int) -> str:
    return f"1e{exponent} {unit.removeprefix('1 ')}".strip() if exponent else unit


def _offset(row: Summary) -> str:
    """Scaled by the 68% and 95% limits on the truth's side, as posteriors can be very skewed."""
    offset = row["median"] - row["truth"]
    limits = ("p16", "p2.5") if offset > 0 else ("p84", "p97.5")
    one, two = (abs(row[limit] - row["median"]) for limit in limits)
    if row.get("limit") or not 0 < one < two:
        return "-"
    distance = abs(offset)
    sigmas = distance / one if distance < one else 1 + (distance - one) / (two - one)
    return f"{math.copysign(sigmas, offset):+z.1f} sd"


def convergence(summary: Summary) -> Table:
    header = ["parameter", "tau, walkers", "tau, their mean", "ESS", "tail ESS", "R-hat"]
    header += ["error of p16", "of median", "of p84", "unit"]
    forms = {"tau_walker": ".1f", "tau_mean": ".1f", "ess": ",.0f", "tail_ess": ",.0f"}
    cells = [
        [
            name,
            *(figures(row[key], form) for key, form in (forms | {"r_hat": ".3f"}).items()),
            *(figures(row["mc_error"][key], ".2g") for key in ("p16", "median", "p84")),
            unit_text(row["unit"]),
        ]
        for name, row in summary["parameters"].items()
    ]
    note = "tau is the autocorrelation time. The errors are those from the chain's finite length."
    return Table("Convergence", header, cells, note, folded=len(cells) > CROWDED)


def history(summary: Summary) -> Table:
    rows = [
        ["Steps", f"{summary['steps']:,}, of which {summary['burn_in']:,} are burn-in"],
        ["Walkers", figures(summary["walkers"], "d")],
    ] * (not summary["approximate"])
    rows += [
        ["Likelihood calls", f"{summary['likelihood_calls']:,}"],
        ["CPU time", f"{summary['cpu_seconds']:,.0f} s"],
    ]
    for kind in ("fixed", "tied"):
        if settings := summary.get(kind):
            rows.append(
                [kind.title(), ", ".join(f"{n} = {value}" for n, value in settings.items())]
            )
    rows += [["Input", note] for note in summary.get("notes", ())]
    if best := summary["best_fit"]:
        rows.append(["Highest ln L", figures(best["log_likelihood"], ".2f")])
    if summary["evidence"]:
        rows.append(["ln evidence", evidence(summary)])
    if grid := summary["resolution"]:
        change = f"ln L differs from the next grid's with a scatter of {grid['scatter']:.3f}"
        rows.append(["Model grid", f"{grid['refinements']} refinements; {change}"])
    for search in summary["modes"]:
        found = f"found one with {search['share']:.1%} of the posterior, and sampled it"
        outcome = found if search["found"] else "found no other"
        rows.append(["Mode search", f"at step {search['step']:,}: {outcome}"])
    for cut in summary["cuts"]:
        removed = f"{cut['removed']:,} steps removed" + ", reseeded" * cut["reseed"]
        rows.append(["Cut", f"to step {cut['step']:,} ({removed}): {cut['reason']}"])
    return Table("The run", (), rows)


def evidence(summary: Summary) -> str:
    if not (found := summary["evidence"]):
        return "-"
    if summary["approximate"]:
        return f"{figures(found['log_evidence'], '.1f')} (Laplace's approximation)"
    return f"{figures(found['log_evidence'], '.2f')} +/- {figures(found['error'], '.2f')}"
