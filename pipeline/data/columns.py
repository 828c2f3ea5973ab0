"""The columns that are wanted of a table: their headings, units and numbers."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Floats
from ..config.base import to_unit
from ..config.units import ALIASES, parse_unit
from ..errors import InputError

MISSING = {"", "-", "--", "---", "na", "n/a", "#n/a", "nan", "null", "none"}
DECIMAL = re.compile(r"[-+]?[\d.,]*\d([.,])\d+([eE][-+]?\d+)?")
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*(?!\d)")
SEXAGESIMAL = re.compile(r"(?i)[-+]?[hd]+:?m+:?s+(\.s+)?|J2000|ICRS")
# Those that may end a heading, or mark a row as one of units
UNIT = "|".join(
    [
        *(ALIASES[unit] for unit in ("deg", "arcmin", "arcsec", "Mpc", "kpc")),
        *(
            r"km ?/?s(ec)?(\^?-1)?",
            r"m ?/s(ec)?|m s\^?-1",
            r"(?<![a-z])(h|hrs?|hours?|rad|mas|pc|pix(el)?s?)",
        ),
    ]
)
IN_PROSE = {"arcsec": "units|positions|offsets|sizes|diameters", "km/s": "units|velocit(?:y|ies)"}
HOW_TO_NAME = "name the columns: --column KEY=HEADING for targets, data.columns for velocities"
Names = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Columns:
    """The wanted columns, as text. `name in table` says whether a column is there."""

    path: Path
    cells: dict[str, list[str]]  # "" where a value is missing
    units: dict[str, str]  # "" where the header gives none
    places: list[str]  # where each row stands, such as "line 7"
    headings: dict[str, str]  # what the file calls them
    unused: list[str]  # its other headings
    remarks: str = ""  # the text above its rows

    def __len__(self) -> int:
        return len(self.places)

    def __contains__(self, name: str) -> bool:
        return name in self.cells

    @property
    def summary(self) -> str:
        used = (
            name + f" from {heading}" * (heading != name) + f" in {unit}" * bool(unit)
            for name, heading in self.headings.items()
            for unit in [self.units[name]]
        )
        return f"Columns used: {', '.join(used)}; unused: {', '.join(self.unused) or 'none':.300}."

    def numbers(
        self,
        name: str,
        unit: str = "",
        parse: Callable[[str], float] | None = None,
        faults: dict[int, str] | None = None,
    ) -> Floats:
        """A column in `unit`, NaN where missing. `parse` reads cells that are not plain numbers.

        A cell that cannot be read is refused, or else entered in `faults` by its row.
        """
        scale = self._scale(name, unit) if unit else 1.0
        values = np.full(len(self), np.nan)
        for row, cell in enumerate(self._with_decimal_points(name)):
            try:
                values[row] = float(cell or "nan") * scale
            except ValueError:
                try:
                    values[row] = parse(cell) if parse else to_unit(cell, unit)
                except ValueError as error:
                    if faults is None:
                        raise self.fault(row, name, str(error)) from None
                    faults.setdefault(row, str(self.fault(row, name, str(error))))
        return values

    def _scale(self, name: str, unit: str) -> float:
        written, heading = self.units[name], self.headings.get(name, name)
        if not written:
            subject = f"{re.escape(heading)}s?|{IN_PROSE.get(unit, 'units')}"
            told = rf"(?i)\b(?:{subject})\b.*?(?:\bin |[(\[]|[:=] *)([a-z][\w/^-]*)"
            for word in re.findall(told, self.remarks):
                if is_unit(word) and _factor(word, unit) not in (None, 1):
                    raise InputError(
                        f"{self.path}: a comment seems to put column {heading} in {word}; "
                        f"state its unit in the heading, as in '{heading} ({word})'"
                    )
            return 1.0
        if unit == "deg" and SEXAGESIMAL.fullmatch(written):
            return 15.0 if written[0] in "hH" else 1.0
        if (scale := _factor(written, unit)) is None:
            raise InputError(
                f"{self.path}: column {name} is in '{written}'; "
                f"give it in {unit} or a unit convertible to that"
            )
        return scale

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


@dataclass(frozen=True)
class Wanted:
    """The columns that are asked of a table."""

    path: Path
    spellings: Names
    required: Sequence[str]
    named: Mapping[str, str]
    max_rows: int

    def find(self, header: Sequence[str]) -> dict[str, list[int]]:
        """Each column's positions: as named, or under the first of its spellings that is there."""
        names = [name_and_unit(heading)[0] for heading in header]

        def positions(word: str) -> list[int]:
            return [i for i, name in enumerate(names) if name == name_and_unit(word)[0] != ""]

        found = {}
        for name, word in self.named.items():
            number = name_and_unit(word)[0]
            exact = [i for i, heading in enumerate(header) if heading == word != ""]
            if number.isdecimal() and not exact:
                exact = [i for i in range(len(header)) if i + 1 == int(number)]
            found[name] = exact or positions(word)
        taken = {index for indices in found.values() for index in indices}
        for name, others in self.spellings.items():
            free = ([i for i in positions(word) if i not in taken] for word in (name, *others))
            indices = next(filter(None, free), [])
            found.setdefault(name, _plainest(header, indices))
        return {name: found[name] for name in self.spellings if found[name]}

    def choose(self, header: Sequence[str]) -> dict[str, int]:
        found, listed = self.find(header), f"(found: {', '.join(header):.200})"
        needed = [*self.required, *(name for name, word in self.named.items() if word)]
        if missing := [self.named.get(name) or name for name in needed if name not in found]:
            raise InputError(
                f"{self.path} has no column {', '.join(dict.fromkeys(missing))}; it needs a header "
                f"line that names {', '.join(self.required)} {listed}, or {HOW_TO_NAME}"
            )
        if repeated := [name for name, indices in found.items() if len(indices) > 1]:
            raise InputError(
                f"{self.path} has more than one column {repeated[0]}; keep one, or {HOW_TO_NAME}"
            )
        return {name: index for name, (index,) in found.items()}

    def columns(
        self,
        header: Sequence[str],
        units: Sequence[str],
        cells: Callable[[int], Iterable[Any]],
        places: list[str],
        remarks: str = "",
    ) -> Columns:
        chosen = self.choose(header)
        if not places:
            raise InputError(f"{self.path} has no rows below its header")
        self.limit(len(places))
        stated = {name: name_and_unit(self.named.get(name, ""))[1] for name in chosen}
        return Columns(
            self.path,
            {name: [tidy(str(cell)) for cell in cells(i)] for name, i in chosen.items()},
            {n: stated[n] or units[i] or name_and_unit(header[i])[1] for n, i in chosen.items()},
            places,
            {name: header[i] for name, i in chosen.items()},
            [word for i, word in enumerate(header) if word and i not in chosen.values()],
            remarks,
        )

    def limit(self, rows: int) -> None:
        if rows > self.max_rows:
            raise InputError(f"{self.path} has more rows than the limit of {self.max_rows:,}")


def _plainest(header: Sequence[str], indices: list[int]) -> list[int]:
    """Of columns of one name: VizieR's own _RAJ2000, then x_arcsec, then x rather than x_pix."""
    units = {i: name_and_unit(header[i])[1] for i in indices}
    preferred = (
        [i for i in indices if header[i].startswith("_")],
        [i for i in indices if str(parse_unit(units[i])) in ("arcsec", "deg", "km / s", "Mpc")],
        [i for i in indices if not units[i]],
    )
    return next(filter(None, preferred), indices) if indices[1:] else indices


def _factor(written: str, unit: str) -> float | None:
    """Hours are an angle where one is wanted."""
    found = parse_unit(written)
    if found == "h" and unit == "deg":
        return 15.0
    return float(found.to(unit)) if hasattr(found, "bases") and found.is_equivalent(unit) else None


def is_unit(word: str) -> bool:
    return bool(re.fullmatch(UNIT, word, re.IGNORECASE) or SEXAGESIMAL.fullmatch(word))


def tidy(cell: str) -> str:
    return "" if cell.strip().lower() in MISSING else cell.strip()


@lru_cache(4096)
def name_and_unit(heading: str) -> tuple[str, str]:
    name, unit = heading.casefold(), ""
    if bracketed := re.fullmatch(r"(.*?)\s*[(\[](?!B-V)(.*)[)\]]", heading, re.IGNORECASE):
        name, unit = bracketed[1].casefold(), bracketed[2].strip()
    elif suffixed := re.fullmatch(f"(.*?)[ _/]?({UNIT})", name):
        name, unit = suffixed[1], suffixed[2]
    return re.sub(r"[\W_]", "", name), unit
