"""samples.fits"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.units import Unit

from .findings import Derived
from .fitsheader import label
from .posterior import Posterior


def write_samples(posterior: Posterior, derived: Mapping[str, Derived], path: Path) -> None:
    """What is too costly to derive for every sample is NaN in the other rows."""
    saved, rows = posterior.saved, posterior.saved.shape[1]
    columns = {p.name: (p.unit, x) for p, x in zip(posterior.parameters, saved, strict=True)}
    for name, each in derived.items():
        column = np.full(rows, np.nan)
        whole = len(each.draws) in (1, rows)
        column[slice(None) if whole else posterior.drawn_rows(len(each.draws))] = each.draws
        columns[f"derived_{name}" if name in columns else name] = each.unit, column
    table = fits.BinTableHDU.from_columns(
        [fits.Column(n, "D", _fits_unit(unit), array=x) for n, (unit, x) in columns.items()],
        name="SAMPLES",
    )
    label(table.header, posterior)
    table.header["THIN"] = posterior.thin, "every walker at every THIN-th step"
    table.writeto(path, overwrite=True)


def _fits_unit(unit: str) -> str:
    try:
        return str(Unit(unit).to_string("fits"))
    except ValueError:  # the standard has no way to write it; summary.json has it
        return ""
