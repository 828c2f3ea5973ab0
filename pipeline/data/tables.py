"""People's tables: astropy's formats, and text with any common separator."""

import csv
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, product
from pathlib import Path
from typing import Any

from ..config.base import suggest
from ..errors import InputError
from ..files import read_text, require_file
from .columns import Columns, Names, Wanted, is_unit, name_and_unit, tidy
from .fits import is_fits, open_fits, reading, split_extension

__all__ = ["Columns", "is_table", "read_table"]

MAX_BYTES = 64 * 2**20
TITLE_LINES = 500  # how far down the header may stand
SUFFIXES = {".csv", ".tsv", ".ecsv", ".txt", ".dat", ".tbl", ".ipac", ".mrt", ".vot", ".xml"}
# astropy's formats that describe themselves, and how their text shows it
FORMATS = {
    "ascii.ecsv": r"\A# %ECSV",
    "votable": r"\A\s*<(?s:.{0,2000})VOTABLE",
    "ascii.cds": r"^Byte-by-byte Description",
    "ascii.ipac": r"^\|.*\n\|\s*(char|double|int|long|real|float|[cdilrf])\s*\|",
}
DIGIT = re.compile(r"\d")
NUMBER = re.compile(r"[-+]?\.?\d[\d.,: eE+-]*")
NOT_DATA = re.compile(r"#(?!.*[!?]$|N/A)|(totals?|sum|mean|average):?$", re.IGNORECASE)
SEPARATORS = "\t;,| "


def is_table(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def read_table(
    path: Path,
    columns: Names,
    required: Sequence[str],
    max_rows: int,
    named: Mapping[str, str] | None = None,
) -> Columns:
    """`columns` maps each wanted name to its other spellings; case and punctuation are ignored.

    `named` overrules them with a heading or a number from 1, perhaps with a unit, as in
    'V (m/s)'; an empty one leaves the column unused.
    """
    for name in (named or {}).keys() - columns.keys():
        raise InputError(f"{path}: no column is read as {name}; {suggest(name, columns)}")
    wanted = Wanted(path, columns, required, named or {}, max_rows)
    if is_fits(path):
        return _from_astropy(_read_fits(path), wanted)
    text = read_text(path, MAX_BYTES)
    for form, sign in FORMATS.items():
        if re.search(sign, text[: 2**16], re.MULTILINE):
            return _from_astropy(_read_described(path, text, form), wanted)
    try:
        return _from_text(text.splitlines(keepends=True), wanted)
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}") from None


def _read_fits(path: Path) -> Any:
    from astropy.table import Table

    file, extension = split_extension(path)
    require_file(file, MAX_BYTES)
    with open_fits(file) as hdus, reading(file):
        tables = [h for h in hdus if not h.is_image] if extension is None else [hdus[extension]]
        if not tables:
            raise InputError(f"{path} holds no table")
        return Table.read(tables[0])


def _read_described(path: Path, text: str, form: str) -> Any:
    from astropy.table import Table

    try:
        with warnings.catch_warnings(action="ignore"):  # of departures from a standard
            if form == "votable":
                return Table.read(path, format=form, use_names_over_ids=True)
            return Table.read(text.splitlines(), format=form, guess=False)
    except (ValueError, LookupError, TypeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path} is not valid {form.split('.')[-1].upper()}: {cause}") from None


def _from_astropy(table: Any, wanted: Wanted) -> Columns:
    wanted.limit(len(table))
    for name, parts in (("RAJ2000", "RAh RAm RAs"), ("DEJ2000", "DE- DEd DEm DEs")):
        if {*parts.split()} <= {*table.colnames}:  # as journals' tables split a position
            rows = (":".join(map(str, row)) for row in table.iterrows(*parts.split()))
            table[name] = [
                "" if "--" in row[2:] else re.sub(r"^(-+|\+):", _sign, row) for row in rows
            ]
            table.remove_columns(parts.split())
    units = [str(column.unit or "") for column in table.itercols()]
    places = [f"row {row + 1}" for row in range(len(table))]
    return wanted.columns(table.colnames, units, lambda index: table.columns[index], places)


def _sign(cell: re.Match[str]) -> str:
    return "-" if cell[1] == "-" else ""


def _from_text(lines: list[str], wanted: Wanted) -> Columns:
    """Titles, comments, empty rows and totals are skipped. A row of units may follow the header."""
    wanted.limit(sum(map(bool, map(DIGIT.search, lines[TITLE_LINES:]))))
    start, separator, header = _header(lines, wanted)
    wanted.choose(header)
    units, rows = [""] * len(header), dict[int, list[str]]()
    for number, row in _split(lines[start:], separator):
        if not any(cell.strip("-=:` ") for cell in row) or row == header:
            continue
        if not rows and (stated := _row_of_units(row, len(header))):
            units = stated
        elif (
            not rows
            and row[0] == "#"
            and row[2:]
            and all(is_unit(c.strip("()[]")) for c in row[1:])
        ):
            raise InputError(
                f"{wanted.path}, line {start + number} has {len(row) - 1} units under "
                f"{len(header)} column names; write - for a column that has none"
            )
        elif not NOT_DATA.match(row[0]):
            rows[start + number] = row
    if all(len(row) == len(header) + 1 for row in rows.values()) and _counts_rows(rows.values()):
        rows = {number: row[1:] for number, row in rows.items()}
    marked = not header[0] and lines[start - 1][0] == "#" and not _counts_rows(rows.values())
    if marked and all(len(row) == len(header) - 1 for row in rows.values()):
        header, units = header[1:], units[1:]  # the '#' heads no column
    for number, row in rows.items():
        if any(row[len(header) :]) or (len(row) < len(header) and separator == " "):
            raise InputError(
                f"{wanted.path}, line {number} has {len(row)} values under {len(header)} column "
                "names; quote values that contain the separator, and write NaN for missing ones"
            )
    above = lines[: min(rows, default=1) - 1]
    return wanted.columns(
        header,
        units,
        lambda index: (row[index] if index < len(row) else "" for row in rows.values()),
        [f"line {number}" for number in rows],
        "".join(line[:1000] for number, line in enumerate(above, 1) if number != start),
    )


def _counts_rows(rows: Iterable[list[str]]) -> bool:
    """Whether the first column only numbers the rows, as one under '#' or no heading does."""
    first = [row[0].partition(".")[0] for row in rows]
    return any(first == [str(n + base) for n in range(len(first))] for base in (0, 1)) and bool(
        first[1:]
    )


def _row_of_units(row: list[str], width: int) -> list[str]:
    """Each column's unit, if the row holds units and no number, as VizieR's second line does."""
    cells = [tidy(cell.strip("#()[] ")) for cell in (row[1:] if row[0] == "#" else row)]
    if row[0] == "#" and len(cells) < width:
        cells.insert(0, "")
    if cells[1:] and len(cells) > width and cells[0].lower().startswith("unit"):
        del cells[0]
    units = sum(map(is_unit, cells))
    prose = row[0].startswith("#") and (len(cells) != width or 2 * units < sum(map(bool, cells)))
    if not units or prose or any(NUMBER.fullmatch(cell) for cell in cells):
        return []
    return cells + [""] * width


def _header(lines: list[str], wanted: Wanted) -> tuple[int, str, list[str]]:
    """The line number, separator and cells of the line that names the most wanted columns."""
    if all(name_and_unit(wanted.named.get(name, ""))[0].isdecimal() for name in wanted.required):
        return _header_by_numbers(lines, len(wanted.required))
    best, best_score = (0, ",", [line.strip() for line in lines[:1]]), (0, 0, False, 0)
    top = enumerate(islice(lines, TITLE_LINES), 1)
    worded = [(number, line) for number, line in top if re.search(r"[^\W\d_eE]", line)]
    for (number, line), separator in product(worded, SEPARATORS):
        for _, row in _split([line.lstrip("#")], separator):
            found = wanted.find(row)
            score = (
                len(found.keys() & wanted.required),
                len(found),
                line[:1] != "#",
                -sum(map(bool, row)),
            )
            if found and score > best_score:
                best, best_score = (number, separator, row), score
    return best


def _header_by_numbers(lines: list[str], fewest: int) -> tuple[int, str, list[str]]:
    """The first of up to two lines, just above the numbers, that have their width; or none."""
    for (first, line), separator in product(enumerate(lines[:TITLE_LINES]), SEPARATORS):
        row = next(_split([line], separator), (0, [""]))[1]
        if len(row) >= fewest and line[0] != "#" and len([*filter(NUMBER.fullmatch, row)]) > 1:
            above = [n for n in range(first) if lines[n].strip("-=|, \t\r\n")][-2:]
            for number in above:
                for _, header in _split([lines[number].lstrip("#")], separator):
                    if len(header) == len(row):
                        return number + 1, separator, header
            return first, separator, [f"column {n + 1}" for n in range(len(row))]
    return 0, ",", []


def _split(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    def joined(line: str) -> str:
        """A unit in brackets stays with the name before it, unless the line holds units alone."""
        return line if re.match(r"#?\s*[-(\[]", line) else re.sub(r"\s+(?=[(\[])", "", line)

    if separator == " ":
        lines = (joined(line.expandtabs()).strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for row in reader:
        yield reader.line_num, [" ".join(cell.split()) for cell in row]
