"""The numbers that a paper quotes from a dust model: masses, depths, attenuations."""

import math
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, gammainc

from rt_core import Galaxy, SersicBulge
from rt_core.ordinates import Ordinates
from rt_core.resolution import Resolution

from ..arrays import Floats
from ..report.findings import Derived
from .galaxy import Components
from .imaging import TOP
from .model import DustModel
from .observation import CM_PER_MPC, Exposure

SOLAR_MASS = 1.98841e33  # g
HEIGHTS = (1, 2)  # kpc
FAR_ULTRAVIOLET = (1300, 1900)  # Angstrom, in the galaxy's frame
LOG_L_PER_SFR = 43.35  # FUV, in erg/s per solMass/yr (Kennicutt & Evans 2012, ARA&A 50, 531)
GRAIN = 1 / 8  # radii; enough for a total flux

Values = Mapping[str, Any]  # of all parameters: numbers, or columns of samples


class _Layer(NamedTuple):
    face_on: Floats  # optical depths in V, through the centre
    edge_on: Floats
    mass: Floats
    above: list[Floats]  # the mass further from the plane than each of HEIGHTS


def derive(
    model: DustModel, samples: Floats, few: Floats, truth: Mapping[str, float]
) -> dict[str, Derived]:
    """Both `samples` and `few` are [free parameter, sample]. Only the few need transfer."""
    parts, expand = model.components, model.parameters.expand
    found = _in_closed_form(model, parts, expand(samples))
    found = {
        name: each._replace(draws=np.broadcast_to(each.draws, samples.shape[1:]))
        for name, each in found.items()
    }
    found |= _by_transfer(model, parts, [expand(row) for row in few.T.tolist()])
    known = _true(model, truth) if truth else {}
    return {name: each._replace(truth=known.get(name)) for name, each in found.items()}


def _true(model: DustModel, truth: Mapping[str, float]) -> dict[str, float]:
    """The truth may have a component that the fit lacks, and may leave parameters out."""
    parameters = model.parameters
    named = model.config.model_copy(update={"parameters": {**model.config.parameters, **truth}})
    parts = Components.of(named, model.images)
    given = [truth.get(name, math.nan) for name in parameters.names]
    values = defaultdict(lambda: math.nan, parameters.expand(given) | dict(truth))
    found = {"thick_share": 0.0} if math.isfinite(values[parts.depth]) else {}
    found |= {n: float(each.draws) for n, each in _in_closed_form(model, parts, values).items()}
    with suppress(ValueError):  # unless the truth is not a whole galaxy
        found |= {n: each.draws.item() for n, each in _by_transfer(model, parts, [values]).items()}
    found |= {name: value for name, value in truth.items() if name not in parameters.slots}
    return {name: value for name, value in found.items() if math.isfinite(value)}


def _in_closed_form(model: DustModel, parts: Components, values: Values) -> dict[str, Derived]:
    layers = [_layer(model, parts, values, suffix) for suffix in parts.dust]
    face_on, edge_on, mass, above = (
        np.sum(np.broadcast_arrays(*each), axis=0) for each in zip(*layers, strict=True)
    )
    hole = ", were there no hole" * bool(parts.holes)
    found = {
        "dust_mass": Derived(
            mass,
            "solMass",
            f"For an extinction of {float(model.data['opacity']):,.0f} cm2/g in V",
            r"M_\mathrm{dust}",
        ),
        "tau_V": Derived(
            face_on, "", f"Face-on through the centre, in V, all discs{hole}", r"\tau_V^\mathrm{f}"
        ),
        "tau_V_edge_on": Derived(edge_on, "", "The same, edge-on", r"\tau_V^\mathrm{e}"),
    }
    if len(layers) > 1:
        meaning = "The share of the dust mass that is not in the thinnest disc"
        found["thick_share"] = Derived(1 - layers[0].mass / mass, "", meaning, r"f_\mathrm{thick}")
    for height, high in zip(HEIGHTS, above, strict=True):
        found[f"dust_above_{height}kpc"] = Derived(
            high / mass,
            "",
            f"The share of the dust mass over {height} kpc from the plane",
            rf"f_{{|z|>{height}\,\mathrm{{kpc}}}}",
        )
    for image in model.images:
        ratios = {s: 1.0 if n is None else values[n] for s, n in parts.sources(image).items()}
        if "bulge" in ratios:
            found["bulge_to_total" + image.suffix] = Derived(
                np.asarray(ratios["bulge"] / sum(ratios.values())),
                "",
                f"The bulge's share of the dust-free light in {image.name}",
                _in_band("B/T", image),
            )
    low, high = FAR_ULTRAVIOLET
    for image in [each for each in model.images if low < each.wavelength < high][:1]:
        found["sfr"] = Derived(
            np.power(10.0, values["log_L" + image.suffix] - LOG_L_PER_SFR),
            "solMass/yr",
            f"Star formation, from the dust-free light in {image.name} (Kennicutt & Evans 2012)",
            r"\mathrm{SFR}",
        )
    return found


def _layer(model: DustModel, parts: Components, values: Values, suffix: str) -> _Layer:
    depth = values[parts.depth + suffix]
    if parts.depth == "tau":
        depth = depth / parts.extinction(values, model.main)
    hole = values["R_hole" + suffix] if suffix in parts.holes else 0.0
    depth, length, height, rim, hole = np.broadcast_arrays(
        depth, *(values[name + suffix] for name in ("h_d", "z_d", "R_d")), hole
    )
    inner, outer = np.minimum(hole, rim) / length, rim / length
    area = 2 * np.pi * (length * CM_PER_MPC / 1000) ** 2 * (gammainc(2, outer) - gammainc(2, inner))
    mass = depth * area / model.data["opacity"] / SOLAR_MASS
    edge_on = depth * length / height * (np.exp(-inner) - np.exp(-outer))
    if parts.dust[suffix] == "sech2":
        return _Layer(depth, edge_on / 2, mass, [2 * mass * expit(-z / height) for z in HEIGHTS])
    return _Layer(depth, edge_on, mass, [mass * np.exp(-z / height) for z in HEIGHTS])


def _by_transfer(model: DustModel, parts: Components, draws: list[Values]) -> dict[str, Derived]:
    attenuations, shares = {}, {}
    for image in model.images if draws else ():
        views = [(parts.galaxy(values, image), values["incl"]) for values in draws]
        direct, scattered = total_light(views)
        attenuations["attenuation" + image.suffix] = Derived(
            -2.5 * np.log10(direct + scattered),
            "mag",
            f"Of the whole galaxy in {image.name}, as it is inclined",
            _in_band("A", image),
        )
        shares["scattered_share" + image.suffix] = Derived(
            scattered / (direct + scattered),
            "",
            f"Of the light that reaches us in {image.name}",
            _in_band(r"f_\mathrm{sca}", image),
        )
    return attenuations | shares


def total_light(views: list[tuple[Galaxy, float]]) -> Floats:
    """[direct or scattered, view]: the shares of the dust-free flux, whatever the frame holds."""
    radius = max(source.radius for galaxy, _ in views for source in galaxy.stars)
    parts = [part for galaxy, _ in views for part in (*galaxy.stars, *galaxy.dust)]
    rim = max(part.radius for part in parts)
    top = max(p.radius if isinstance(p, SersicBulge) else TOP / 2 * p.scale_height for p in parts)
    cosine = max(abs(math.cos(math.radians(inclination))) for _, inclination in views)
    resolution = Resolution(
        fwhm=GRAIN * radius,
        radius=radius,
        reach=rim * cosine + top + GRAIN * radius,
        row_spacing=GRAIN * radius / 4,
    )
    engine = Ordinates(resolution, max(abs(galaxy.g) for galaxy, _ in views))
    halves = [[part.flux.sum() for part in engine.trace(*view).split()] for view in views]
    return np.asarray(2 * np.array(halves, float).T)


def _in_band(symbol: str, image: Exposure) -> str:
    name = "".join(each if each.isalnum() and each.isascii() else r"\," for each in image.name)
    return rf"{symbol}\,(\mathrm{{{name}}})"
