"""Tables for a paper. They need no LaTeX package."""

import unicodedata
from collections.abc import Sequence

from .cautions import stamp
from .findings import Summary
from .notation import SIDES, SPELLED_OUT, Rounding, code_point, rounding_of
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
    return f"${row['label']}$" if row.get("label") else escape(name)


def unit(text: str) -> str:
    from astropy.units import Unit, UnrecognizedUnit

    parsed = Unit(text, parse_strict="silent")
    as_is = text in SPELLED_OUT or isinstance(parsed, UnrecognizedUnit)
    return escape(text) if as_is else str(parsed.to_string("latex_inline"))


def estimate(row: Summary) -> str:
    """The median with its 68% errors, or the limit."""
    shown = rounding_of(row)
    return f"${_value(row, shown)}" + (
        rf" \times 10^{{{shown.exponent}}}$" if shown.exponent else "$"
    )


def _value(row: Summary, shown: Rounding) -> str:
    if limit := row.get("limit"):
        return SIDES[limit["side"]] + shown.digits(limit["value"])
    return errors(row, shown)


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


def _line(name: str, row: Summary, mark: str, best: float | None, truths: bool) -> list[str]:
    shown = rounding_of(row)
    interval = f"[{shown.digits(row['p2.5'])}, {shown.digits(row['p97.5'])}]"
    numbers = [_value(row, shown), "" if row.get("limit") else interval]
    numbers += ["" if x is None else shown.digits(x) for x in (best, *[row.get("truth")] * truths)]
    power = rf"$10^{{{shown.exponent}}}$\," if shown.exponent else ""
    return [symbol(name, row) + mark, power + unit(row["unit"]), *(x and f"${x}$" for x in numbers)]


def _mark(row: Summary) -> str:
    return r"$^\dagger$" if row["follows_prior"] else r"$^\ddagger$" if row["at_bound"] else ""


def parameter_table(summary: Summary) -> str:
    """With a second table for the derived quantities, so that each fits on a page."""
    parameters, derived = featured(summary), summary["derived"]
    truths = any("truth" in row for row in parameters.values())
    rows = [
        _line(name, row, _mark(row), summary["best_fit"]["values"][name], truths)
        for name, row in parameters.items()
    ]
    caption = rf"Posterior of {escape(summary['name'])}: medians with 68\% intervals."
    if any(row["follows_prior"] for row in parameters.values()):
        caption += r" $\dagger$: set mainly by the prior."
    if any(row["at_bound"] for row in parameters.values()):
        caption += r" $\ddagger$: presses on a bound of the prior."
    caveat = rf" \textbf{{{stamp(summary)}.}}" * bool(stamp(summary))
    header = ["Parameter", "Unit", "Median", r"95\% interval", "Best fit", *["Truth"] * truths]
    text = table(caption + caveat, header, rows)
    if not derived:
        return text
    lines = [
        ["Quantity", *header[1:]],
        *(_line(n, row, "", None, truths) for n, row in derived.items()),
    ]
    header, *rows = (line[:4] + line[5:] for line in lines)
    caption = rf"Derived quantities of {escape(summary['name'])}. Limits hold at 95\%."
    return text + table(caption + caveat, header, rows)
