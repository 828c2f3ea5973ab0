"""model.fits: the best fit on the cut-out's pixels."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from astropy.io import fits

from ..report.fitsheader import label, printable
from ..report.posterior import Posterior
from .predictions import Predictions


def write_model(
    path: Path, posterior: Posterior, values: Mapping[str, float], predictions: Predictions
) -> None:
    observation, expected = predictions.observation, predictions.expected
    header = fits.Header.fromstring(observation.wcs)
    label(header, posterior)
    for axis, first in enumerate(observation.origin, 1):
        header[f"LTV{axis}"] = -float(first), "pixel here = input image's pixel + this"
    unitless = header.copy()
    header["BUNIT"] = "count" if observation.sigma is None else printable(observation.rate_unit)
    images = {
        "DATA": observation.data,
        "RESIDUAL": np.where(observation.good, observation.data - expected, np.nan),
        **{name.upper(): image for name, image in predictions.best.items()},
    }
    model = fits.PrimaryHDU(expected, header)
    model.name = "MODEL"
    columns = [fits.Column(name, "D", array=[value]) for name, value in values.items()]
    fits.HDUList(
        [
            model,
            *(fits.ImageHDU(image, header, name) for name, image in images.items()),
            fits.ImageHDU(predictions.chi_square, unitless, "CHI2"),
            fits.ImageHDU((~observation.good).astype(np.uint8), unitless, "MASK"),
            fits.BinTableHDU.from_columns(columns, name="PARAMETERS"),
        ]
    ).writeto(path, overwrite=True)
