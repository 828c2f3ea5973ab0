"""`dustlane forecast`"""

import math
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import Exit, InputError
from .mock import truth_overrides

if TYPE_CHECKING:
    from astropy.table import Table

FACTORS = ("exposure", "psf_width")


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("config", type=Path, metavar="CONFIG")
    add("--truth", type=Path, metavar="JSON", help="true values, over the config's own")
    add("--exposure", type=float, nargs="+", metavar="X", help="factors (default: 0.25 1 4)")
    add("--psf-width", type=float, nargs="+", metavar="X", help="factors (default: 1 0.5)")
    add("--structure", type=float, metavar="X", help="arms and clumps (default: 1, as is usual)")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="override a config key")
    add("-o", "--output", type=Path, metavar="FILE", help="also write the table, as ECSV")
    add("--overwrite", action="store_true", help="replace a file of that name")


def run(arguments: Namespace) -> Exit:
    from ..forecasting import forecast
    from ..store.files import replacing

    if (output := arguments.output) and output.exists() and not arguments.overwrite:
        raise InputError(f"{output} exists; choose another output with -o, or pass --overwrite")
    truth = truth_overrides(arguments.truth) if arguments.truth else []
    given = {n: x for n in (*FACTORS, "structure") if (x := getattr(arguments, n)) is not None}
    table = forecast(arguments.config, [*truth, *arguments.set], **given)
    print(_formatted(table))
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        with replacing(output) as draft, draft.open("w", encoding="utf-8") as file:
            table.write(file, format="ascii.ecsv")
    return Exit.DONE


def _formatted(table: "Table") -> str:
    from ..report.findings import Table as Cells
    from ..report.summary import aligned

    rows = []
    for name, column in table.columns.items():
        truth, form = column.meta.get("truth"), "g" if name in FACTORS else "#.2g"
        cells = ["none" if math.isnan(x) else format(x, form).rstrip(".") for x in column]
        rows.append(
            [name, "" if truth is None else f"{truth:.4g}", *cells, column.meta.get("unit", "")]
        )
    header, *rows = rows
    header[1] = "truth"
    title = f"{table.meta['name']}: 1 sigma errors, against factors on the exposure and the PSF"
    return "\n\n".join([title, aligned(Cells("", header, rows)), *table.meta.get("notes", ())])
