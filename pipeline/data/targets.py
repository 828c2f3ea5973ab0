"""A sample's table of targets."""

import re
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import category, normalize

import numpy as np

from ..arrays import Floats
from ..config.base import to_degrees
from ..errors import InputError
from .columns import Columns
from .tables import read_table

COLUMNS = {
    "name": ("target", "galaxy", "object", "objname", "object name", "main_id", "id"),
    "ra": ("raj2000", "raicrs", "right ascension", "ra2000", "al2000"),
    "dec": ("dej2000", "decj2000", "deicrs", "de", "declination", "de2000", "dec2000"),
    "distance": ("dist",),
    "redshift": (),
    "d25": ("logd25",),
    "ebv": (),
    "image": ("file",),
}
ONLY_IF_NAMED = ("pa", "axis_ratio")  # catalogues differ on what they mean
UNITS = {"ra": "deg", "dec": "deg", "distance": "Mpc", "d25": "arcsec", "ebv": "mag"}
UNITS |= {"redshift": "", "pa": "deg", "axis_ratio": ""}
PARSERS = {
    "ra": partial(to_degrees, sexagesimal="hourangle"),
    "dec": partial(to_degrees, sexagesimal="deg"),
}
MAX_TARGETS = 10_000


class TargetRow(NamedTuple):
    name: str
    settings: dict[str, Any]  # its part of a config
    image: Path | None
    fault: str  # why it cannot be used; "" if it can


class TargetList(NamedTuple):
    rows: list[TargetRow]
    notes: str  # the columns that were used, and those that were not


def file_stem(name: str) -> str:
    """A name made safe for file systems and shells. Letters of any script stay."""
    kept = (c if c in ".+-" or category(c)[0] in "LMN" else "_" for c in normalize("NFC", name))
    stem = re.sub("_+", "_", "".join(kept)).strip("_.-")
    return stem.encode()[:100].decode(errors="ignore") or "galaxy"


def read_targets(
    path: Path, named: Mapping[str, str] | None = None, stated: Collection[str] = ()
) -> TargetList:
    """`named` gives keys their headings. `stated` are the keys that options give as well."""
    named = named or {}
    wanted = COLUMNS | {key: () for key in ONLY_IF_NAMED if key in named}
    table = read_table(path, wanted, ["name", "ra", "dec"], MAX_TARGETS, named)
    if "distance" not in named:
        _require_a_true_distance(table, "distance" in stated)
    faults: dict[int, str] = {}
    if "redshift" in table and "redshift" not in named:
        distances = table.cells.get("distance", [""] * len(table))
        for row, distance in enumerate(distances):  # it only stands in for a missing distance
            if distance or "distance" in stated:
                table.cells["redshift"][row] = ""
    columns = {key: _numbers(table, key, faults) for key in UNITS if key in table}
    images = table.cells.get("image", [""] * len(table))
    rows, stems = [], set()
    for row, name in enumerate(table.cells["name"]):
        target = {key: float(x[row]) for key, x in columns.items() if not np.isnan(x[row])}
        for key in sorted({"ra", "dec"} - target.keys(), reverse=True):
            faults.setdefault(row, str(table.fault(row, key, "each target needs a position")))
        if not name or file_stem(name).casefold() in stems:
            fix = "each target needs a name of its own, for its files"
            faults.setdefault(row, str(table.fault(row, "name", fix)))
        if row not in faults:
            stems.add(file_stem(name).casefold())
        image = path.parent / images[row] if images[row] else None
        rows.append(TargetRow(name, {"name": name, "target": target}, image, faults.get(row, "")))
    return TargetList(rows, table.summary)


def _numbers(table: Columns, key: str, faults: dict[int, str]) -> Floats:
    """HyperLEDA's al2000 is in hours, and its and RC3's logd25 is of tenths of an arcminute."""
    heading = table.headings[key].lower()
    if heading == "al2000" and not table.units[key]:
        table.units[key] = "h"
    if heading.startswith("logd25"):
        return 6 * 10 ** table.numbers(key, faults=faults)
    return table.numbers(key, UNITS[key], PARSERS.get(key), faults)


def _require_a_true_distance(table: Columns, also_an_option: bool) -> None:
    """In the result of a cone search, `dist` is the offset from the position that was sought."""
    heading = table.headings.get("distance", "")
    if heading.lower() != "dist" or table.units["distance"]:
        return
    if also_an_option and all(table.cells["distance"]):
        doubt = "conflicts with --distance"
    elif "angle" in map(str.lower, table.unused):
        doubt = "stands beside 'angle'"
    else:
        return
    raise InputError(
        f"{table.path}: the column '{heading}' {doubt}, and may be a cone search's offset. If it "
        f"is in Mpc, pass --column distance={heading}; to leave it unused, pass --column distance="
    )
