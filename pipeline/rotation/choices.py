"""What was chosen in reading a velocity field: in words, and as the keys that would choose it."""

from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Arrays
from ..data.fits import split_extension, within
from .config import VelocityColumns, VelocityData
from .model import RotationModel
from .priors import expected_shape

UNIT_NAMES = {1.0: "km/s", 0.001: "m/s"}


def chosen_keys(options: VelocityData, data: Arrays) -> dict[str, Any]:
    """The `data` section that leaves nothing to be chosen."""
    chosen = _chosen(data)
    keys: dict[str, Any] = {}
    if data["format"] == "table":
        keys["columns"] = {
            name: chosen[name] for name in VelocityColumns.model_fields if name in chosen
        } | options.columns.model_dump(exclude_none=True)
    elif data["format"] == "manga":
        keys["tracer"] = chosen["tracer"]
    else:
        assert options.map is not None
        file = split_extension(options.map)[0]
        keys |= {key: within(file, name) for key, name in chosen.items() if name}
        if unit := UNIT_NAMES.get(float(data["unit"])):
            keys["unit"] = unit
    keys |= {"convention": str(data["convention"]), "blank": data["blank"][:, 0].tolist()}
    if "beam" in data:
        keys["psf"] = beam_key(data)
    given = options.model_dump(exclude_defaults=True)
    spelled_out = {key: keys[key] for key in ("map", "columns") if key in keys}
    return given | keys | given | spelled_out  # the first sets the order


def beam_key(data: Arrays) -> Any:
    major, minor, pa = data["beam"].tolist()
    if "beam_beta" in data:
        return {"fwhm": major, "beta": float(data["beam_beta"])}
    return major if major == minor else {"major": major, "minor": minor, "pa": pa}


def describe(data: Arrays, model: RotationModel) -> str:
    guess, options = model.guess, model.config.data
    chosen = _chosen(data)
    errors = f"a median error of {np.median(data['dv']):.3g} km/s"
    blanks = ", ".join(f"{value:g} ({count:.0f} times)" for value, count in data["blank"])
    unit = UNIT_NAMES.get(float(data["unit"]), f"units of {data['unit']:g} km/s")
    for key in ("error", "flux", "mask"):
        if isinstance(path := getattr(options, key), Path):
            chosen[key] = path.name
    axis_ratio, _, source = expected_shape(model.config, data)
    lines = [
        f"{len(data['v'])} velocities, {guess['spacing']:.2g} arcsec apart, with "
        f"{errors if data['dv'].any() else 'no errors'}; {np.sum(~model.used)} set aside as "
        "outliers.",
        _sources(chosen, data),
        f"They are in {unit}, in the {data['convention']} convention. Blank values: "
        f"{blanks or 'NaN alone'}.",
        describe_beam(data),
        f"Initial guess: receding side at {guess['pa']:.0f} deg, v_sys "
        f"{guess['v_sys']:.0f} km/s, centre {guess['x_c']:.2f} arcsec east and "
        f"{guess['y_c']:.2f} north of the origin.",
        f"Inclination: {np.degrees(np.arccos(axis_ratio)):.0f} deg (axis ratio {axis_ratio:.2f}) "
        f"from {source}, which centres the default prior."
        + (source != "the velocities")
        * f" A fit to the velocities alone gives {guess['incl']:.0f}.",
        *flags(data),
    ]
    return "\n".join(filter(None, lines))


def describe_beam(data: Arrays) -> str:
    if "beam" not in data:
        return "No beam: the inner speeds and the inclination will be too low. Give data.psf."
    major, minor, pa = data["beam"]
    size = f"{major:.3g}" if major == minor else f"{major:.3g} x {minor:.3g}"
    angle = "" if major == minor else f" at {pa:.0f} deg"
    fibre = f", through fibres of {data['fibre']:g} arcsec" if data.get("fibre") else ""
    light = "the fluxes" if "flux" in data else "an exponential disc, for want of data.flux"
    return (
        f"Beam: a FWHM of {size} arcsec{angle}, from {data['beam_source']}{fibre}; "
        f"weighted by {light}."
    )


def flags(data: Arrays) -> list[str]:
    """What the file itself warns of."""
    if data.get("critical"):
        return ["The MAPS file's DAPQUAL has the CRITICAL bit: the survey says not to use it."]
    return []


def _chosen(data: Arrays) -> dict[str, str]:
    prefix = "chosen_"
    return {key.removeprefix(prefix): str(data[key]) for key in data if key.startswith(prefix)}


def _sources(chosen: dict[str, str], data: Arrays) -> str:
    used = ", ".join(f"{key} = {name}" for key, name in chosen.items() if name)
    unused = ", ".join(map(str, data.get("unused", ())))
    what = "Columns" if data["format"] == "table" else "Images"
    return used and f"{what}: {used}{unused and f'; unused: {unused}'}."
