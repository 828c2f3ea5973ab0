"""The thick dust layer in the report: one galaxy's verdict, and a sample's table."""

from collections.abc import Sequence

from ..report.findings import Summary, Table, Verdict
from ..report.notation import interval, quoted

QUESTION = "A thick dust layer?"


def verdict(test: Summary, share: Summary, height: Summary | None, fit: Summary) -> Verdict:
    """`share` and `height` are the percentiles of thick_share and of the layer's scale height."""
    detail = f"ln B = {_factor(test)} against no layer"
    detail += ", by Laplace's approximation." if test["approximate"] else "."
    if test["verdict"] == "detected":
        answer = "Yes"
        detail += f" Its share of the dust is {interval(share)}"
        detail += f", and its scale height {interval(height)} kpc." if height else "."
        if rivals := _rivals(test):
            answer = "Perhaps"
            detail += f" But the evidence fades with {', or with '.join(rivals)}."
        elif test["alternatives"]:
            detail += f" It survives all {len(test['alternatives'])} other explanations tried."
    else:
        answer = "Undecided" if test["verdict"] == "undecided" else "Not detected"
        detail += f" Its share of the dust is below {test['upper_limit']:.2g} (95%)."
    if fit["doubt"]:
        answer, detail = "Undecided", f"{fit['doubt']} For what it is worth, {detail}"
    elif not fit["good"]:
        detail += " As the fit is poor, this is too sure of itself."
    return Verdict(QUESTION, answer, detail, measures={"ln_b_thick": test["ln_bayes_factor"]})


def _factor(test: Summary) -> str:
    error = f" +/- {test['error']:.1f}" if test["error"] else ""
    return f"{test['ln_bayes_factor']:+.1f}{error}"


def _rivals(test: Summary) -> list[str]:
    return [each["name"] for each in test["alternatives"] if not each["survives"]]


def alternatives_table(test: Summary) -> Table:
    rows = [
        [each["name"], f"{each['ln_bayes_factor']:+.1f}", "yes" if each["survives"] else "no"]
        for each in test["alternatives"]
    ]
    return Table(
        "Other explanations of the thick layer",
        ["with", "ln B for the layer", "it survives"],
        [["the model as fitted", _factor(test), ""], *rows],
        "The alternatives are compared by Laplace's approximation.",
    )


def sample_table(runs: Sequence[Summary]) -> Table:
    rows = []
    for run in runs:
        test, found = run["thick_layer"], run["parameters"] | run["derived"]
        answer = next(each["answer"] for each in run["verdicts"] if each["question"] == QUESTION)
        seen = test["verdict"] == "detected"
        rows.append(
            [
                run["label"],
                answer,
                _factor(test) + "*" * test["approximate"],
                quoted(found["thick_share"]),
                quoted(found["z_d_2"]) if seen and "z_d_2" in found else "-",
                quoted(found["dust_mass"]),
                ", ".join(_rivals(test)) if seen else "",
            ]
        )
    header = ["run", "thick layer", "ln B", "thick_share", "z_d_2 (kpc)", "dust_mass (solMass)"]
    note = "Medians with 68% errors, or 95% limits."
    note += " *: by Laplace's approximation." * any("*" in row[2] for row in rows)
    return Table("Thick layers", [*header, "fades with" * any(r[-1] for r in rows)], rows, note)


def pair_verdict(factor: Summary, run: Summary) -> Verdict:
    """From two runs of the same data, with a second disc and without."""
    answer = "Yes" if factor["ln_b"] > 0 else "No"
    answer = f"{answer}: {factor['strength']} evidence" if factor["favours"] else "Undecided"
    detail = (
        f"{factor['run']} over {factor['against']}: "
        f"ln B = {factor['ln_b']:+.2f} +/- {factor['error']:.2f}."
    )
    if doubt := run["goodness_of_fit"].get("doubt"):
        answer, detail = "Undecided", f"{detail} {doubt}"
    if answer.startswith("Yes") and (height := run["parameters"].get("z_d_2")):
        detail += f" Its scale height is {interval(height)} kpc."
    return Verdict("A second dust layer?", answer, detail)
