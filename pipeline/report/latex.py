"""Tables for a paper. They need no LaTeX package."""

import unicodedata
from collections.abc import Sequence

from .findings import Summary
from .notation import SPELLED_OUT, Rounding, code_point, rounding
from .tables import featured

ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # else they extend a preceding \\
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}
LAST_LATIN = "\N{LATIN SMALL LETTER Z WITH CARON}"
NOT_IN_OT1 = "«»ÐÞðþĄąĐđĘęĦħĮįĸĿŀŉŊŋŦŧŲų"  # the Latin ones that pdfLaTeX needs a package for


def escape(text: str) -> str:
    """A user's text, which LaTeX must not read as commands."""
    return "".join(map(_character, unicodedata.normalize("NFC", " ".join(text.split()))))


def _character(character: str) -> str:
    if character <= LAST_LATIN and character.isprintable() and character not in NOT_IN_OT1:
        return ESCAPES.get(character, character)
    code = code_point(character)
    if not character.isprintable():
        return code
    # XeTeX and LuaTeX take any letter; pdfTeX would stop at it, so it gets the code point.
    return rf"\ifdefined\Umathchar {character}\else {code}\fi{{}}"


def symbol(name: str, row: Summary) -> str:
    return f"${row['label']}$" if row["label"] else escape(name)


def unit(text: str) -> str:
    from astropy.units import Unit, UnrecognizedUnit

    parsed = Unit(text, parse_strict="silent")
    as_is = text in SPELLED_OUT or isinstance(parsed, UnrecognizedUnit)
    return escape(text) if as_is else str(parsed.to_string("latex_inline"))


def estimate(row: Summary) -> str:
    """The median with its 68% errors."""
    shown = rounding(row["p16"], row["median"], row["p84"])
    return f"${errors(row, shown)}" + (
        rf" \times 10^{{{shown.exponent}}}$" if shown.exponent else "$"
    )


def errors(row: Summary, shown: Rounding) -> str:
    median, digits = row["median"], shown.digits
    return f"{digits(median)}^{{+{digits(row['p84'] - median)}}}_{{-{digits(median - row['p16'])}}}"


def table(caption: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """All arguments are LaTeX already."""
    head, *body = (" & ".join(cells) + r" \\" for cells in (header, *rows))
    lines = [
        r"\begin{table*}",
        r"\centering\small",
        rf"\caption{{{caption}}}",
        r"\renewcommand{\arraystretch}{1.3}",
        rf"\begin{{tabular}}{{l{'c' * (len(header) - 1)}}}",
        *(r"\hline", head, r"\hline", *body, r"\hline"),
        r"\end{tabular}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def parameter_table(summary: Summary) -> str:
    parameters = featured(summary)
    truths = any("truth" in row for row in parameters.values())
    rows = []
    for name, row in parameters.items():
        shown = rounding(row["p16"], row["median"], row["p84"])
        mark = r"$^\dagger$" if row["follows_prior"] else r"$^\ddagger$" if row["at_bound"] else ""
        interval = f"[{shown.digits(row['p2.5'])}, {shown.digits(row['p97.5'])}]"
        best = shown.digits(summary["best_fit"]["values"][name])
        truth = f"${shown.digits(row['truth'])}$" if "truth" in row else ""
        power = rf"$10^{{{shown.exponent}}}$\," if shown.exponent else ""
        cells = [symbol(name, row) + mark, power + unit(row["unit"])]
        rows.append(
            [
                *cells,
                *(f"${each}$" for each in (errors(row, shown), interval, best)),
                *[truth] * truths,
            ]
        )
    caption = rf"Posterior of {escape(summary['name'])}: medians with 68\% intervals."
    if any(row["follows_prior"] for row in parameters.values()):
        caption += r" $\dagger$: set mainly by the prior."
    if any(row["at_bound"] for row in parameters.values()):
        caption += r" $\ddagger$: presses on a bound of the prior."
    if not summary["converged"]:
        caption += r" \textbf{Unfinished run: not converged.}"
    header = ["Parameter", "Unit", "Median", r"95\% interval", "Best fit", *["Truth"] * truths]
    return table(caption, header, rows)
