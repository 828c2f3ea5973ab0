"""`init`, `check` and `mock` for a velocity field."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.table import Table
from scipy.spatial import KDTree

from ..arrays import Arrays, Floats
from ..configuration import parse_config
from ..data.fits import is_fits, open_fits, reading, split_extension
from ..drafts import Draft, Inspection, Writer, true_values
from .choices import beam_key, chosen_keys, describe
from .config import RotationConfig
from .field import UNITS
from .maps import map_hdu, pixel_positions
from .model import RotationModel, read_data
from .priors import expected_shape

COMMENTS = {
    "data.psf": "the beam's FWHM in arcsec, or {major, minor, pa}, {fwhm, beta} or an image",
    "data.convention": "optical, radio or rest",
    "data.blank": "values that stand for no velocity",
    "target": "catalogue values; those left out are taken from the data",
    "target.distance": "Mpc, or give redshift: for radii in kpc, and the enclosed mass",
    "rotation.curve": "spline, arctan or polynomial",
    "rotation.residuals": "or independent, whose intervals are too narrow on real maps",
    "rotation.bar": "true adds a bar's flow",
    "sampler.ess": "effective samples of each parameter",
}
MOMENTS = {"flux": r"\g<1>0", "error": r"e\g<1>1"}  # as in NAME.mom0.fits and NAME.emom1.fits


def draft(source: Path, given: dict[str, Any], stem: str) -> Draft:
    contents = {
        "name": given["name"],
        "model": "rotation",
        "data": {"map" if _holds_an_image(source) else "table": source, **given["data"]},
        **{key: value for key, value in given.items() if key != "data"},
    }
    if "map" in contents["data"]:
        contents["data"] = _other_moments(source) | contents["data"]
    config = parse_config(contents, Path.cwd())
    assert isinstance(config, RotationConfig)
    data = read_data(config)
    model = RotationModel(config, data)
    contents["data"] = chosen_keys(config.data, data)
    contents["target"] = config.target.model_dump(exclude_none=True)
    contents["target"].setdefault("v_sys", round(model.guess["v_sys"]))
    contents["rotation"] = config.rotation.model_dump(include={"curve", "residuals", "bar"})
    contents["rotation"] |= config.rotation.model_dump(exclude_defaults=True)
    contents["sampler"] = {"ess": config.sampler.ess, **given.get("sampler", {})}
    # As keys, the data's own angle and shape would pass for a catalogue's, and count twice.
    axis_ratio, _, origin = expected_shape(model.config, data)
    hints = {
        "target.pa": f"degrees east of north; the velocities suggest {model.guess['pa']:.0f}",
        "target.axis_ratio": f"b/a of the isophotes; {axis_ratio:.2f} by {origin}",
    }
    if config.data.table is not None:
        hints["data.table"] = "x (east) and y (north) in arcsec; v and dv in km/s"
    return Draft(contents, COMMENTS | hints, notes=describe(data, model))


def _holds_an_image(source: Path) -> bool:
    if not is_fits(source):
        return False
    file, extension = split_extension(source)
    with open_fits(file) as hdus, reading(file):
        candidates = hdus if extension is None else [hdus[extension]]
        return any(hdu.is_image and len(hdu.shape) >= 2 for hdu in candidates)


def _other_moments(source: Path) -> dict[str, Path]:
    """The maps that lie beside a first moment."""
    file = split_extension(source)[0]
    beside = {
        key: file.with_name(re.sub(r"(?i)(?<![a-z])(mom(?:ent)?_?)1", form, file.name))
        for key, form in MOMENTS.items()
    }
    return {key: path for key, path in beside.items() if path != file and path.is_file()}


def inspect(config: RotationConfig, data: Arrays, model: RotationModel) -> Inspection:
    from ..inference.priors import ppf
    from .figures import draw_maps

    start = [model.guess.get(p.name, ppf(p.prior, np.array(0.5))) for p in model.sampled]
    row = model.evaluate(np.array([start], float), np.zeros(1, np.uint64)).values[0]
    names = [parameter.name for parameter in (*model.sampled, *model.integrated)]
    values = model.expand(dict(zip(names, row, strict=True)))
    disc = model.flow.velocities(values, model.everywhere)
    return Inspection(describe(data, model), draw_maps(data, model.used, disc, values))


def simulate(
    config: RotationConfig, truth: Mapping[str, float], rng: np.random.Generator | None
) -> Draft:
    """New velocities at the positions, and with the errors, of the config's own."""
    data = read_data(config)
    model = RotationModel(config, data | {"outlier": np.zeros_like(data["outlier"])})
    flow, parameters = model.flow, model.parameters
    optional = [n for profile, names in flow.profiles.items() if profile != "v_rot" for n in names]
    smoothing = {"roughness": 1.0, "r_rise": 1.0}  # which only shape a prior
    defaults = dict.fromkeys(optional, 0.0) | smoothing
    still = {name: value for name, value in defaults.items() if name in parameters.names}
    values = true_values(parameters, still | dict(truth))
    v = flow.velocities(values, model.everywhere)
    if rng is not None:
        v += model.residuals.draw(values, rng)
    # The coefficients mean the same only on the same knots.
    options = config.rotation.model_dump(exclude_defaults=True) | {"reach": flow.reach}
    options |= {"knots": flow.terms} if flow.curve == "spline" else {}
    section, files = _as_files(config, data, v, model.dv)
    target = model.config.target.model_dump(exclude_none=True)
    if data["format"] == "manga":  # its origin is the galaxy's centre
        x, y = 1 + np.linalg.solve(data["to_sky"][:, :2], -data["to_sky"][:, 2])
        target |= {"x": round(x, 4), "y": round(y, 4)}
    truth = {name: value for name, value in values.items() if name not in smoothing}
    contents = {"data": section, "target": target, "rotation": options, "truth": truth}
    return Draft(contents, files=files)


def _as_files(
    config: RotationConfig, data: Arrays, v: Floats, dv: Floats
) -> tuple[dict[str, Any], dict[str, Writer]]:
    """A `data` section and its files, in the form of the config's own and with its beam."""
    section: dict[str, Any] = {"convention": "rest"}
    files: dict[str, Writer] = {}
    pixel = np.sqrt(abs(np.linalg.det(data["to_sky"][:, :2]))) if "to_sky" in data else None
    if "beam_image" in data:
        section |= {"psf": Path("psf.fits"), "psf_scale": pixel or config.data.psf_scale}
        files["psf.fits"] = fits.PrimaryHDU(data["beam_image"]).writeto
    elif "beam" in data:
        section |= {"psf": beam_key(data)} | config.data.model_dump(
            include={"fibre"}, exclude_none=True
        )
    if pixel is None:
        table = Table([data["x"], data["y"], v.round(3), dv], names=list(UNITS))
        if "flux" in data:
            table["flux"] = _nearest_flux(data, np.column_stack([data["x"], data["y"]]))
        files["velocities.csv"] = lambda file: table.write(file, format="csv")
        return {"table": Path("velocities.csv"), **section}, files
    images = {"VEL": v, "VEL_ERR": dv} if dv.any() else {"VEL": v}
    hdus = fits.HDUList([fits.PrimaryHDU(), *(map_hdu(data, *each) for each in images.items())])
    if "flux" in data:
        positions = np.dstack([*pixel_positions(data["to_sky"], data["owner"].shape)])
        flux = np.where(data["owner"] >= 0, _nearest_flux(data, positions), np.nan)
        hdus.append(fits.ImageHDU(flux, fits.Header.fromstring(str(data["wcs"])), "FLUX"))
    files["velocities.fits"] = hdus.writeto
    scale = {} if str(data["wcs"]) else {"pixel_scale": round(pixel, 6)}
    return {"map": Path("velocities.fits"), **scale, **section}, files


def _nearest_flux(data: Arrays, positions: Floats) -> Floats:
    return np.asarray(data["flux"][KDTree(data["flux"][:, :2]).query(positions)[1], 2])
