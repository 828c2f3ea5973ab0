"""model.fits: the best fit on each cut-out's pixels."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from numpy.typing import NDArray

from ..report.fitsheader import label, printable
from ..report.posterior import Posterior
from .predictions import Predictions


def write_model(
    path: Path,
    posterior: Posterior,
    values: Mapping[str, float],
    predictions: Sequence[Predictions],
) -> None:
    """In a joint fit, each extension's name ends in its image's."""
    hdus: list[Any] = []
    for number, each in enumerate(predictions, 1):
        for name, pixels, header in _planes(posterior, each):
            hdus.append((fits.ImageHDU if hdus else fits.PrimaryHDU)(pixels, header))
            hdus[-1].name, hdus[-1].ver = name + each.image.suffix, number
    columns = [fits.Column(name, "D", array=[value]) for name, value in values.items()]
    table = fits.BinTableHDU.from_columns(columns, name="PARAMETERS")
    fits.HDUList([*hdus, table]).writeto(path, overwrite=True)


def _planes(
    posterior: Posterior, predictions: Predictions
) -> Iterator[tuple[str, NDArray[Any], fits.Header]]:
    seen, expected = predictions.observation, predictions.expected
    header = fits.Header.fromstring(seen.wcs)
    label(header, posterior)
    header["FILTER"] = printable(seen.band)
    for axis, first in enumerate(seen.origin, 1):
        header[f"LTV{axis}"] = -float(first), "pixel here = input image's pixel + this"
    unitless = header.copy()
    header["BUNIT"] = "count" if seen.sigma is None else printable(seen.rate_unit)
    images = {
        "MODEL": expected,
        "DATA": seen.data,
        "RESIDUAL": np.where(seen.good, seen.data - expected, np.nan),
        **{name.upper(): image for name, image in predictions.best.items()},
    }
    if fit := predictions.cells:
        rate = fit.cells.painted(fit.structure * fit.noise / fit.exposure)
        images["STRUCTURE"] = rate * seen.response
    yield from ((name, image, header) for name, image in images.items())
    yield "CHI2", predictions.chi_square, unitless
    yield "MASK", (~predictions.fitted).astype(np.uint8), unitless
