"""Python objects in a config, as what a YAML file would hold in their place.

Arrays and tables become files, so that one reader serves both, with the same checks.
"""

from collections.abc import Mapping
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError


def as_written(value: Any, folder: Path | None, key: str = "") -> Any:
    """`key` names the file, in `folder`, that takes an array."""
    if value is None or type(value) in (str, bool, int, float):
        return value
    if isinstance(value, Mapping):
        return {
            name: as_written(inner, folder, f"{key}.{name}".lstrip("."))
            for name, inner in value.items()
        }
    if type(value) in (list, tuple):
        return [as_written(inner, folder, f"{key}.{index}") for index, inner in enumerate(value)]
    if isinstance(value, PathLike):
        return fspath(value)
    if hasattr(value, "dist") and hasattr(value, "kwds"):
        return _distribution(value, key)
    return _astropy_object(value, folder, key)


def _astropy_object(value: Any, folder: Path | None, key: str) -> Any:
    from astropy.io import fits
    from astropy.nddata import CCDData
    from astropy.table import Table
    from astropy.units import Quantity, UnitBase

    if isinstance(value, UnitBase):
        return str(value)
    if isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
        if not isinstance(value, Quantity):
            return value.item()
        return f"{float(value.value)!r} {value.unit}".strip()
    if folder is None:
        raise InputError(f"{key}: a config that is to be written needs a file here")
    file = folder / f"{key.replace('/', '_')}.fits"
    if isinstance(value, Table):
        file = file.with_suffix(".ecsv")
        value.write(file)
    elif isinstance(value, CCDData):
        value.to_hdu().writeto(file, output_verify="silentfix")
    elif isinstance(value, fits.HDUList):
        fits.HDUList([hdu.copy() for hdu in value]).writeto(file, output_verify="silentfix")
    elif isinstance(value, fits.PrimaryHDU | fits.ImageHDU):
        fits.ImageHDU(value.data, value.header).writeto(file, output_verify="silentfix")
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        unit = getattr(value, "unit", None)
        mask = getattr(value, "mask", False)
        pixels = np.where(mask, np.nan, np.asarray(value)) if np.any(mask) else np.asarray(value)
        header = fits.Header({} if unit is None else {"BUNIT": str(unit)})
        fits.writeto(file, pixels.astype(np.uint8) if pixels.dtype == bool else pixels, header)
    else:
        raise InputError(
            f"{key}: a {type(value).__name__} cannot stand in a config; "
            "give an array, an HDU, a Table, a Quantity or a path"
        )
    return str(file)


def _distribution(frozen: Any, key: str) -> dict[str, Any]:
    """A frozen distribution of scipy.stats, by name, so that a run folder can hold it."""
    from scipy import stats

    family = frozen.dist
    known = type(getattr(stats, family.name, None)) is type(family)
    if not (known and isinstance(family, stats.rv_continuous)):
        raise InputError(f"{key}: a prior must be one of scipy.stats' own continuous distributions")
    names = [*(family.shapes or "").replace(",", " ").split(), "loc", "scale"]
    given = {"loc": 0, "scale": 1} | dict(zip(names, frozen.args, strict=False)) | frozen.kwds
    *shapes, loc, scale = (float(given[name]) for name in names)
    return {"prior": "scipy", "family": family.name, "shapes": shapes, "loc": loc, "scale": scale}
