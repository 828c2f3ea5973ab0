"""Where a search for the best fit begins: ordinary galaxies, and mirror images."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Floats
from ..inference.joint_prior import JointPrior

if TYPE_CHECKING:
    from .model import DustModel

# In radii of the galaxy
LENGTHS = {"h_s": 0.28, "z_s": 0.035, "R_s": 1.0, "h_d": 0.45, "z_d": 0.018, "R_d": 1.15}
LENGTHS |= {"h_young": 0.35, "z_young": 0.012, "R_young": 1.0, "r_b": 0.08, "R_hole": 0.05}
LENGTHS |= {"R_break": 0.75, "h_out": 0.15, "h_s_2": 0.3, "z_s_2": 0.1, "z_d_2": 0.11}
NUMBERS = {"ratio_b": 0.25, "n_b": 2.0, "q_b": 0.6, "ratio_2": 0.2, "ratio_young": 0.1}
THINNEST = 0.12  # the axis ratio of an edge-on disc
INNERMOST = 0.02  # a guess keeps this share of each prior on either side, or it could hardly move


def starts(model: "DustModel", peaks: Sequence[Mapping[str, float]] = ()) -> Floats:
    """Points of the reparameterised model: at the `peaks` of a like model, or else spread out."""
    prior, names = JointPrior(model), model.parameters.names
    middle = dict(zip(names, prior.transform(np.full((1, len(names)), 0.5))[0], strict=True))
    usual = [middle | each for each in _ordinary(model)]
    chosen = [usual[0] | _ratios_like(peak, names) | dict(peak) for peak in peaks] or usual
    points = np.array([[each[name] for name in names] for each in chosen])
    margin = [1e-6 if peaks and name in peaks[0] else INNERMOST for name in names]
    inside = prior.transform(prior.quantiles(points).clip(margin, np.subtract(1, margin)))
    fluxes = [names.index(each.name) for each in model.flux_coordinates]
    inside[:, fluxes] = points[:, fluxes]
    return inside


def _ratios_like(peak: Mapping[str, float], names: Sequence[str]) -> dict[str, float]:
    """A luminosity ratio that the peak lacks starts at its value in another image."""
    known = {name.partition(".")[0]: x for name, x in peak.items() if name.startswith("ratio")}
    return {name: known[kind] for name in names if (kind := name.partition(".")[0]) in known}


def _ordinary(model: "DustModel") -> list[dict[str, float]]:
    """Nearly edge-on and dusty, and as tilted as the outline allows; each from both sides."""
    found, parts = model.main.found, model.components
    radius = found.radius * model.kpc_per_arcsec
    base = {name: share * radius for name, share in LENGTHS.items()}
    if parts.ultraviolet and not parts.young:
        base["z_s"] = base["z_young"]
    base |= {
        name: NUMBERS[kind]
        for name in model.parameters.names
        if (kind := name.partition(".")[0]) in NUMBERS
    }
    base |= {"dx": found.dx, "dy": found.dy, "pa": found.pa}
    for parameter in model.sampled:
        if parameter.name == "pa" and math.isfinite(
            middle := (parameter.prior.low + parameter.prior.high) / 2
        ):
            base["pa"] += 180 * round((middle - found.pa) / 180)
    for image in model.images:
        sky = {"bg": image.found.sky, "bg_x": image.found.sky_x, "bg_y": image.found.sky_y}
        if image.observation.sigma is None:  # a slope could take the sky below zero
            sky |= {"bg_x": 0, "bg_y": 0}
        base |= {name + image.suffix: value for name, value in (sky | {"log_L": 0}).items()}
    band = model.main.optics.extinction if parts.depth == "tau" else 1.0
    base[parts.depth + "_2"] = 0.1 * band
    tilt = max(math.degrees(math.asin(math.sqrt(max(found.axis_ratio**2 - THINNEST**2, 0)))), 4.5)
    kinds = [{"tilt": 1.5, "depth": 1.2}, {"tilt": 0.8 * tilt, "depth": 0.6}]
    if not parts.ultraviolet:
        kinds.append({"tilt": 2.5, "depth": 1.2, "R_d": 0.4 * radius, "z_d": 0.008 * radius})
    elif not parts.young:  # stars above the dust make a peak of their own
        kinds.append({"tilt": 1.5, "depth": 1.2, "z_s": LENGTHS["z_s"] * radius})
    return [
        base | kind | {"incl": 90 + side * kind["tilt"], parts.depth: kind["depth"] * band}
        for kind in kinds
        for side in (-1, 1)
    ]


def mirrors(model: "DustModel", points: Floats) -> list[Floats]:
    """The other side near: about the same centre, and with the light kept where it is."""
    names, found = model.parameters.names, model.main.found
    if "incl" not in names:
        return []
    flipped = points.copy()
    flipped[:, names.index("incl")] = 180 - points[:, names.index("incl")]
    values = model.parameters.expand(points.T)
    angle = np.radians(np.broadcast_to(values["pa"], len(points)))
    minor = model.main.observation.sky_to_pixels @ [np.cos(angle), -np.sin(angle)]
    minor /= np.hypot(*minor)
    gap = (found.dx - values["dx"]) * minor[0] + (found.dy - values["dy"]) * minor[1]
    shifted = flipped.copy()
    for name, direction in zip(("dx", "dy"), minor, strict=True):
        if name in names:
            shifted[:, names.index(name)] += 2 * gap * direction
    return [flipped, shifted]
