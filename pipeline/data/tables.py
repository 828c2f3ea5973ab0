"""People's tables: CSV with any common separator, plain columns, ECSV and FITS."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Floats
from ..config.base import SPELLINGS, to_unit
from ..errors import InputError
from ..files import read_text, require_file
from .fits import is_fits, open_fits, reading, split_extension

MAX_BYTES = 64 * 2**20
TITLE_LINES = 500  # how far down the header may stand
MISSING = {"", "-", "--", "na", "n/a", "#n/a", "nan", "null", "none"}
DECIMAL = re.compile(r"[-+]?[\d.,]*\d([.,])\d+([eE][-+]?\d+)?")
DIGIT = re.compile(r"\d")
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*(?!\d)")
NOT_DATA = re.compile(r"#(?!.*[!?]$|N/A)|(totals?|sum|mean|average):?$", re.IGNORECASE)
UNIT = "|".join(forms for unit, forms in SPELLINGS.items() if unit != "s")
Names = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Columns:
    """The wanted columns, as text. `name in table` says whether a column is there."""

    path: Path
    cells: dict[str, list[str]]  # "" where a value is missing
    units: dict[str, str]  # "" where the header gives none
    places: list[str]  # where each row stands, such as "line 7"

    def __len__(self) -> int:
        return len(self.places)

    def __contains__(self, name: str) -> bool:
        return name in self.cells

    def numbers(
        self, name: str, unit: str = "", parse: Callable[[str], float] | None = None
    ) -> Floats:
        """A column in `unit`, NaN where missing. `parse` reads cells that are not plain numbers."""
        scale = 1.0
        if self.units[name] and unit:
            try:
                scale = to_unit(f"1 {self.units[name]}", unit)
            except ValueError:
                if parse is None or not re.search("[:hmsJ]", self.units[name]):
                    raise InputError(
                        f"{self.path}: column {name} is in '{self.units[name]}'; "
                        f"give it in {unit} or a unit convertible to that"
                    ) from None
                scale = 15.0 if self.units[name] in ("h", "hr", "hour", "hours") else 1.0
        values = np.full(len(self), np.nan)
        for row, cell in enumerate(self._with_decimal_points(name)):
            try:
                values[row] = float(cell or "nan") * scale
            except ValueError:
                try:
                    values[row] = parse(cell) if parse else to_unit(cell, unit)
                except ValueError as error:
                    raise self.fault(row, name, str(error)) from None
        return values

    def fault(self, row: int, name: str, fix: str) -> InputError:
        return InputError(
            f"{self.path}, {self.places[row]}: {name} = '{self.cells[name][row]:.60}': {fix}"
        )

    def _with_decimal_points(self, name: str) -> list[str]:
        """In 1,234 or 1.234 the mark may group thousands; the table's other numbers tell."""
        cells = [cell.replace("\N{MINUS SIGN}", "-") for cell in self.cells[name]]
        marks = self._decimal_marks
        for row, cell in enumerate(cells):
            grouped = GROUPED.match(cell)
            if not grouped or marks == {","} == {grouped[1]}:
                cells[row] = cell.replace(",", ".")
            elif marks == {"."}:
                cells[row] = cell.replace(",", "")
            elif "," in marks | {grouped[1]}:
                fix = "it may mark decimals or thousands; use a decimal point and no grouping"
                raise self.fault(row, name, fix)
        return cells

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """Those in numbers that leave no doubt."""
        numbers = (DECIMAL.fullmatch(cell) for column in self.cells.values() for cell in column)
        return {number[1] for number in numbers if number and not GROUPED.fullmatch(number[0])}


def read_table(path: Path, columns: Names, required: Sequence[str], max_rows: int) -> Columns:
    """`columns` maps each wanted name to its other spellings; case and punctuation are ignored.

    Titles, comments, empty rows and totals are skipped. A header such as 'v (km/s)' or 'x_arcmin'
    gives its column a unit, and so does a row of units below the header.
    """
    if is_fits(path):
        return _from_astropy(path, _read_fits(path), columns, required, max_rows)
    text = read_text(path, MAX_BYTES)
    if text.startswith("# %ECSV"):
        return _from_astropy(path, _read_ecsv(path, text), columns, required, max_rows)
    try:
        return _from_text(path, text.splitlines(keepends=True), columns, required, max_rows)
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}") from None


def _read_fits(path: Path) -> Any:
    import astropy.table

    file, extension = split_extension(path)
    require_file(file, MAX_BYTES)
    with open_fits(file) as hdus, reading(file):
        tables = (
            [hdu for hdu in hdus if not hdu.is_image] if extension is None else [hdus[extension]]
        )
        if not tables:
            raise InputError(f"{path} holds no table")
        return astropy.table.Table.read(tables[0])


def _read_ecsv(path: Path, text: str) -> Any:
    import astropy.table

    try:
        return astropy.table.Table.read(text.splitlines(), format="ascii.ecsv")
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not valid ECSV: {str(error).splitlines()[0]}") from None


def _from_astropy(
    path: Path, table: Any, columns: Names, required: Sequence[str], max_rows: int
) -> Columns:
    _limit(path, len(table), max_rows)
    found = _find(table.colnames, columns)
    _require(path, table.colnames, found, required)
    chosen = {name: table.columns[indices[0]] for name, indices in found.items()}
    return Columns(
        path,
        {name: [_tidy(str(cell)) for cell in column] for name, column in chosen.items()},
        {name: str(c.unit or _name_and_unit(c.name)[1]) for name, c in chosen.items()},
        [f"row {row + 1}" for row in range(len(table))],
    )


def _from_text(
    path: Path, lines: list[str], columns: Names, required: Sequence[str], max_rows: int
) -> Columns:
    _limit(path, sum(map(bool, map(DIGIT.search, lines[TITLE_LINES:]))), max_rows)
    start, separator, header = _header(lines, columns, required)
    found = _find(header, columns)
    _require(path, header, found, required)
    cells: dict[str, list[str]] = {name: [] for name in found}
    units = {name: _name_and_unit(header[index])[1] for name, (index,) in found.items()}
    places: list[str] = []
    for number, row in _split(lines[start:], separator):
        is_rule = not any(cell.strip("-=:` ") for cell in row)
        if is_rule or NOT_DATA.match(row[0]) or row == header:
            continue
        if not places and (stated := _row_of_units(row, found)):
            units |= stated
            continue
        places.append(f"line {start + number}")
        if any(row[len(header) :]) or (len(row) < len(header) and separator == " "):
            raise InputError(
                f"{path}, {places[-1]} has {len(row)} values under {len(header)} column names; "
                "quote values that contain the separator, and write NaN for missing ones"
            )
        for name, (index,) in found.items():
            cells[name].append(_tidy(row[index]) if index < len(row) else "")
    if not places:
        raise InputError(f"{path} has no rows below its header")
    _limit(path, len(places), max_rows)
    return Columns(path, cells, units, places)


def _limit(path: Path, rows: int, max_rows: int) -> None:
    if rows > max_rows:
        raise InputError(f"{path} has more rows than the limit of {max_rows:,}")


def _row_of_units(row: list[str], found: Mapping[str, list[int]]) -> dict[str, str]:
    """The units by column, if the row holds units and no number, as VizieR's second line does."""
    cells = {name: row[i].strip("()[]") for name, (i,) in found.items() if i < len(row) and row[i]}
    has_unit = any(re.fullmatch(UNIT, cell, re.IGNORECASE) for cell in cells.values())
    return cells if has_unit and not any(re.match(r"[-+.]?\d", cell) for cell in row) else {}


def _header(
    lines: list[str], columns: Names, required: Sequence[str]
) -> tuple[int, str, list[str]]:
    """The line number, separator and cells of the line that names the most wanted columns."""
    best, best_score = (0, ",", [line.strip() for line in lines[:1]]), (0, 0, False, 0)
    top = enumerate(islice(lines, TITLE_LINES), 1)
    worded = [(number, line) for number, line in top if re.search("(?i)[a-df-z]", line)]
    for (number, line), separator in product(worded, "\t;,| "):
        for _, row in _split([line.lstrip("#")], separator):
            found = _find(row, columns)
            score = (len(found.keys() & required), len(found), line[:1] != "#", -len(row))
            if found and score > best_score:
                best, best_score = (number, separator, row), score
    return best


def _split(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    if separator == " ":  # a unit in brackets stays with the name before it
        lines = (re.sub(r"\s+(?=[(\[])", "", line.expandtabs()).strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for row in reader:
        yield reader.line_num, [" ".join(cell.split()) for cell in row]


def _tidy(cell: str) -> str:
    return "" if cell.strip().lower() in MISSING else cell.strip()


def _name_and_unit(heading: str) -> tuple[str, str]:
    name, unit = heading.casefold(), ""
    if bracketed := re.fullmatch(r"(.+?)\s*[(\[](?!B-V)(.*)[)\]]", heading, re.IGNORECASE):
        name, unit = bracketed[1].casefold(), bracketed[2].strip()
    elif suffixed := re.fullmatch(f"(.+?)[ _]?({UNIT})", name):
        name, unit = suffixed[1], suffixed[2]
    return re.sub(r"[\W_]", "", name), unit


def _find(header: Sequence[str], columns: Names) -> dict[str, list[int]]:
    """Each wanted column's positions, under the first of its spellings that the header has."""
    names = [_name_and_unit(heading)[0] for heading in header]
    found: dict[str, list[int]] = {}
    for name, others in columns.items():
        for spelling in (_name_and_unit(word)[0] for word in (name, *others)):
            if spelling in names:
                found.setdefault(name, [i for i, other in enumerate(names) if other == spelling])
    return found


def _require(
    path: Path, header: Sequence[str], found: Mapping[str, list[int]], required: Sequence[str]
) -> None:
    if missing := [name for name in required if name not in found]:
        raise InputError(
            f"{path} has no column {', '.join(missing)}; it needs a header line that names "
            f"{', '.join(required)} (found: {', '.join(header):.200})"
        )
    if repeated := [name for name, indices in found.items() if len(indices) > 1]:
        raise InputError(f"{path} has more than one column {repeated[0]}; keep one")
