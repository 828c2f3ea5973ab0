"""Noise maps: what they say that they hold, and the sigma that they give."""

from pathlib import Path

import numpy as np

from ..arrays import Floats
from ..errors import InputError
from .fits import Plane, Window
from .geometry import Grid, window_shape
from .maps import open_map, values_on

POWERS = {"sigma": 1.0, "variance": 0.5, "weight": -0.5}  # that turn each kind into sigma
UTYPES = {
    "StdDevUncertainty": "sigma",
    "VarianceUncertainty": "variance",
    "InverseVariance": "weight",
}
# These names are given to maps of several kinds, and to weights of any scale.
LOOSE = {"ERR", "ERROR", "ERRORS", "UNC", "UNCERT", "UNCERTAINTY", "NOISE", "WHT", "WEIGHT", "WGT"}


def noise_kind(plane: Plane, image: Plane | None = None) -> str | None:
    """One of `POWERS`, if the header tells. `image` is the one whose noise this is."""
    return _declared(plane, image)[0] or (plane.role if plane.role in POWERS else None)


def _declared(plane: Plane, image: Plane | None) -> tuple[str | None, str]:
    """The kind, where the header leaves no doubt, and the card that says so."""
    if (utype := plane.header.get("UTYPE")) in UTYPES:
        return UTYPES[utype], f"UTYPE = {utype}"
    for kind in ("variance", "weight"):
        if _unit_ratio(plane, image, kind):
            return kind, f"BUNIT = {plane.header['BUNIT']}"
    if plane.role in POWERS and not LOOSE & set(plane.words):
        return plane.role, f"EXTNAME = {plane.name}"
    return None, ""


def _unit_ratio(plane: Plane, image: Plane | None, kind: str) -> float | None:
    """The unit of the map's sigma over the image's, if the map's unit suits this kind."""
    if image is None or plane.unit is None or image.unit is None:
        return None
    ratio = (plane.unit ** POWERS[kind] / image.unit).decompose()
    return None if ratio.bases or not image.unit.decompose().bases else float(ratio.scale)


def own_noise(image: Plane) -> tuple[str, Plane] | None:
    """The kind and the extension of the noise that an image's own file holds."""
    found = [
        (kind, plane)
        for plane in image.others
        if (kind := noise_kind(plane, image)) and (kind != "weight" or _declared(plane, image)[0])
    ]
    if len(found) > 1:  # JWST's VAR_POISSON is a part of its ERR
        found = [(kind, plane) for kind, plane in found if len(plane.words) == 1] or found
    if len(found) > 1 and len({kind for kind, _ in found}) < len(found):
        return None
    return min(found, key=lambda pair: list(POWERS).index(pair[0]), default=None)


def read_sigma(
    kind: str, source: Path | float, image: Plane | None, grid: Grid, window: Window
) -> Floats:
    """In the image's unit; NaN where the map is not positive."""
    if not isinstance(source, Path):
        return np.full(window_shape(window), source ** POWERS[kind])
    with open_map(source, grid, (kind, *POWERS)) as plane:
        if image and plane.path == image.path:
            raise InputError(
                f"data.{kind} is the image itself; name its extension, as in {source.name}[ERR]"
            )
        declared, card = _declared(plane, image)
        if declared not in (None, kind):
            raise InputError(
                f"data.{kind} = {source.name}: its header ({card}) says that it holds a "
                f"{declared}; give it as data.{declared}"
            )
        values = values_on(f"data.{kind}", plane, grid, window)
        scale = _unit_ratio(plane, image, kind) or 1.0
    return np.asarray(scale * np.where(values > 0, values, np.nan) ** POWERS[kind])
