"""`init`, `check` and `mock` for a velocity field."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.table import Table

from ..arrays import Arrays, Floats
from ..configuration import parse_config
from ..data.fits import is_fits, open_fits, reading, split_extension
from ..drafts import Draft, Inspection, true_values
from .config import RotationConfig
from .field import UNITS
from .maps import map_hdu
from .model import RotationModel, read_data

COMMENTS = {
    "target": "catalogue values; those left out are taken from the data",
    "rotation.curve": "spline, arctan or polynomial",
    "rotation.residuals": "or independent, whose intervals are too narrow on real maps",
    "rotation.bar": "true fits a bar's flow in place of the expansion",
    "sampler.ess": "effective samples of each parameter",
}


def draft(source: Path, given: dict[str, Any], stem: str) -> Draft:
    contents = {
        "name": given["name"],
        "model": "rotation",
        "data": {"map" if _holds_an_image(source) else "table": source, **given["data"]},
        **{key: value for key, value in given.items() if key != "data"},
    }
    config = parse_config(contents, Path.cwd())
    assert isinstance(config, RotationConfig)
    data = read_data(config)
    model = RotationModel(config, data)
    contents |= config.model_dump(include={"data", "target"}, exclude_none=True)
    contents["target"].setdefault("v_sys", round(model.guess["v_sys"]))
    contents["rotation"] = config.rotation.model_dump(include={"curve", "residuals", "bar"})
    contents["rotation"] |= config.rotation.model_dump(exclude_defaults=True)
    contents["sampler"] = {"ess": config.sampler.ess, **given.get("sampler", {})}
    # As keys, the data's own angle and shape would pass for a catalogue's, and count twice.
    axis_ratio = model.guess.get("axis_ratio", np.cos(np.radians(model.guess["incl"])))
    hints = {
        "target.pa": f"degrees east of north; the velocities suggest {model.guess['pa']:.0f}",
        "target.axis_ratio": f"b/a of the isophotes; the data suggest {axis_ratio:.2f}",
    }
    if config.data.table is not None:
        hints["data.table"] = "x (east) and y (north) in arcsec; v and dv in km/s"
    return Draft(contents, COMMENTS | hints, notes=_describe(data, model))


def _holds_an_image(source: Path) -> bool:
    if not is_fits(source):
        return False
    file, extension = split_extension(source)
    with open_fits(file) as hdus, reading(file):
        candidates = hdus if extension is None else [hdus[extension]]
        return any(hdu.is_image and len(hdu.shape) >= 2 for hdu in candidates)


def _describe(data: Arrays, model: RotationModel) -> str:
    guess = model.guess
    errors = f"a median error of {np.median(data['dv']):.3g} km/s"
    return (
        f"{len(data['v'])} velocities, {guess['spacing']:.2g} arcsec apart, with "
        f"{errors if data['dv'].any() else 'no errors'}; {np.sum(~model.used)} set aside as wild.\n"
        f"A first look: receding side at {guess['pa']:.0f} deg, inclination {guess['incl']:.0f} "
        f"deg, v_sys {guess['v_sys']:.0f} km/s, centre {guess['x_c']:.2f} arcsec east and "
        f"{guess['y_c']:.2f} north of the origin."
    )


def inspect(config: RotationConfig, data: Arrays, model: RotationModel) -> Inspection:
    from ..inference.priors import ppf
    from .figures import draw_maps

    start = [model.guess.get(p.name, ppf(p.prior, np.array(0.5))) for p in model.sampled]
    row = model.evaluate(np.array([start], float), np.zeros(1, np.uint64)).values[0]
    names = [parameter.name for parameter in (*model.sampled, *model.integrated)]
    values = model.expand(dict(zip(names, row, strict=True)))
    disc = model.flow.velocities(values, data["x"], data["y"])
    return Inspection(_describe(data, model), draw_maps(data, model.used, disc, values))


def simulate(
    config: RotationConfig, truth: Mapping[str, float], rng: np.random.Generator | None
) -> Draft:
    """New velocities at the positions, and with the errors, of the config's own."""
    data = read_data(config)
    model = RotationModel(config, data | {"wild": np.zeros_like(data["wild"])})
    flow, parameters = model.flow, model.parameters
    optional = [n for profile, names in flow.profiles.items() if profile != "v_rot" for n in names]
    defaults = dict.fromkeys(optional, 0.0) | {"roughness": 1.0}  # which only shapes a prior
    still = {name: value for name, value in defaults.items() if name in parameters.names}
    values = true_values(parameters, still | dict(truth))
    v = flow.velocities(values, model.x, model.y)
    if rng is not None:
        v += model.residuals.draw(values, rng)
    # The coefficients mean the same only on the same knots.
    options = config.rotation.model_dump(exclude_defaults=True) | {"reach": flow.reach}
    options |= {"knots": flow.terms} if flow.curve == "spline" else {}
    values.pop("roughness", None)
    contents: dict[str, Any] = {"rotation": options, "truth": values}
    if data["format"] == "map":
        contents["data"] = config.data.model_dump(include={"pixel_scale"}, exclude_none=True)
        contents["data"] |= {"map": Path("velocities.fits"), "convention": "rest"}
        return Draft(contents, files={"velocities.fits": _as_map(data, v, model.dv).writeto})
    contents["data"] = {"table": Path("velocities.csv"), "convention": "rest"}
    contents["target"] = model.target.model_dump(exclude_none=True)
    table = Table([model.x, model.y, v.round(3), model.dv], names=list(UNITS))
    return Draft(contents, files={"velocities.csv": lambda file: table.write(file, format="csv")})


def _as_map(data: Arrays, v: Floats, dv: Floats) -> Any:
    images = {"VEL": v, "VEL_ERR": dv} if dv.any() else {"VEL": v}
    return fits.HDUList([fits.PrimaryHDU(), *(map_hdu(data, *each) for each in images.items())])
