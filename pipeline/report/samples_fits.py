"""samples.fits"""

import math
from pathlib import Path

from astropy.io import fits
from astropy.units import Unit

from .findings import Summary
from .fitsheader import label
from .posterior import Posterior

MOST_SAMPLES = 500_000


def write_samples(posterior: Posterior, summary: Summary, path: Path) -> None:
    """Thinning by half the shortest autocorrelation time loses next to nothing."""
    shortest = min(row["tau"] or 1 for row in summary["parameters"].values())
    thin = max(int(shortest / 2), math.ceil(posterior.kept[0].size / MOST_SAMPLES))
    columns = [
        fits.Column(parameter.name, "D", _fits_unit(parameter.unit), array=samples[::thin].ravel())
        for parameter, samples in zip(posterior.parameters, posterior.kept, strict=True)
    ]
    table = fits.BinTableHDU.from_columns(columns, name="SAMPLES")
    label(table.header, posterior)
    table.header["THIN"] = thin, "every walker at every THIN-th step"
    table.writeto(path, overwrite=True)


def _fits_unit(unit: str) -> str:
    try:
        return str(Unit(unit).to_string("fits"))
    except ValueError:  # the standard has no way to write it; summary.json has it
        return ""
