"""The dust model's parameters, their default priors, and the constraints between them."""

import math
from dataclasses import replace
from itertools import pairwise

from ..arrays import Arrays
from ..data.measure import Measurement
from ..data.observation import Observation
from ..errors import InputError
from ..inference.priors import ppf
from ..parameters import Ordering, ParameterSet, Prior, Slot
from .config import DustConfig
from .galaxy import DUST, Components
from .observation import measurement

SHORTEST, LONGEST = 1e-4, 1e5  # kpc


def slots(config: DustConfig, data: Arrays) -> list[Slot]:
    """The defaults are wide ranges around what the image shows."""
    observation, found = Observation.from_arrays(data), measurement(data)
    scale = float(data["kpc_per_arcsec"])
    radius = found.radius
    if config.target.d25 and not found.detected:
        radius = config.target.d25 / 2
    radius *= scale
    seen = float(data["log_unit_luminosity"]) + math.log10(found.rate)
    luminosity = Prior(
        "uniform", round(seen - (0.5 if found.detected else 2), 1), round(seen + 3, 1)
    )

    def length(name: str, low: float, high: float, label: str) -> Slot:
        limits = _rounded(low * radius), _rounded(high * radius)
        prior = Prior("uniform" if name.startswith("R") else "log", *limits)
        return Slot(name, prior, "kpc", label, SHORTEST, LONGEST, per_arcsec=scale)

    dust = [
        Slot("tau", Prior("log", 0.05, 10), "", r"\tau", 0, 1000),
        length("h_d", 0.04, 6, "h_d"),
        length("z_d", 0.002, 0.2, "z_d"),
        length("R_d", 0.5, 2, "R_d"),
    ]
    stars = [
        Slot("ratio", Prior("log", 0.01, 10), "", "L/L_1", 0, 1e6),
        length("h_s", 0.04, 6, "h_s"),
        length("z_s", 0.0005, 0.15, "z_s"),
        length("R_s", 0.5, 2, "R_s"),
    ]
    bulge = [
        Slot("ratio_b", Prior("log", 0.003, 3), "", "L_b/L_1", 0, 1e6),
        length("r_b", 0.01, 0.3, "r_b"),
        Slot("n_b", Prior("uniform", 0.5, 6), "", "n_b", 0.5, 8),
        Slot("q_b", Prior("uniform", 0.3, 1), "", "q_b", 0.1, 1),
        Slot("R_b", "R_s", "kpc", "R_b", SHORTEST, LONGEST, per_arcsec=scale),
    ]
    components = Components.of(config)
    return [
        Slot("log_L", luminosity, "dex(erg/s)", r"\log L", 20, 60),
        *dust,
        *stars[1:],
        *_geometry(found, observation),
        *_sky(found, observation),
        *(_further(slot, suffix) for suffix in list(components.dust)[1:] for slot in dust),
        *(_further(slot, suffix) for suffix in list(components.stars)[1:] for slot in stars),
        *(bulge if components.bulge else []),
    ]


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")


def _further(slot: Slot, suffix: str) -> Slot:
    label = f"{{{slot.label}}}^{{({suffix[1:]})}}"
    if slot.name == "ratio":
        label = f"L_{{{suffix[1:]}}}/L_1"
    return replace(slot, name=slot.name + suffix, label=label)


def _geometry(found: Measurement, observation: Observation) -> list[Slot]:
    # A disc cannot look much flatter than cos(incl), and the angle of a round one is unknown.
    flattest = min(1.5 * found.axis_ratio + 0.2, 1) if found.detected else 1
    tilt = round(math.degrees(math.asin(flattest)))
    turn = 40 if found.detected and found.axis_ratio < 0.6 else 89
    shift = max(4, 0.25 * found.radius / observation.pixel_scale)

    def offset(name: str, middle: float, label: str) -> Slot:
        prior = Prior("uniform", math.floor(middle - shift), math.ceil(middle + shift))
        return Slot(name, prior, "pix", label, -1e5, 1e5)

    angle = Prior("uniform", round(found.pa) - turn, round(found.pa) + turn)
    return [
        Slot("incl", Prior("uniform", 90 - tilt, 90 + tilt), "deg", "i", 0, 180),
        Slot("pa", angle, "deg", r"\mathrm{PA}", -720, 720),
        offset("dx", found.dx, r"\Delta x"),
        offset("dy", found.dy, r"\Delta y"),
    ]


def _sky(found: Measurement, observation: Observation) -> list[Slot]:
    counted = observation.sigma is None
    width = 20 * found.sky_error
    low = max(found.sky - width, 0) if counted else found.sky - width
    digits = 1 - math.floor(math.log10(width))
    level = Prior("uniform", round(low, digits), round(max(found.sky, low) + width, digits))
    from astropy.units import Unit

    unit = observation.rate_unit
    per_pixel = str(Unit(unit) / Unit("pix"))
    across, up = (_rounded(4 * width / side) for side in observation.data.shape[::-1])
    return [
        Slot("bg", level, unit, "b"),
        Slot("bg_x", Prior("uniform", -across, across), per_pixel, "b_x"),
        Slot("bg_y", Prior("uniform", -up, up), per_pixel, "b_y"),
    ]


def span(parameters: ParameterSet, name: str) -> tuple[float, float]:
    """The lowest and the highest value that a parameter can be expected to take."""
    setting = parameters.settings[parameters.tied.get(name, name)]
    if not isinstance(setting, Prior):
        low = high = float(setting)
    elif setting.kind == "normal":
        middle = min(max(setting.mean, setting.low), setting.high)
        low = max(setting.low, middle - 4 * setting.sd)
        high = min(setting.high, middle + 4 * setting.sd)
    elif setting.kind == "scipy":
        low, high = ppf(setting, [1e-4, 1 - 1e-4])
    else:
        low, high = setting.low, setting.high
    factor = parameters.factors.get(name, 1.0)
    return factor * low, factor * high


def orderings(parameters: ParameterSet, components: Components) -> tuple[Ordering, ...]:
    """The prior's joint constraints.

    Dust reaches as far as the first stellar disc. Two dust discs with the same priors could swap
    names, so the later one is taken to be the thicker.
    """
    pairs = [("R_s", "R_d" + suffix) for suffix in components.dust]
    for smaller, larger in pairs:
        low, high = span(parameters, smaller)[0], span(parameters, larger)[1]
        if high < low or (high == low and {smaller, larger} & set(parameters.names)):
            raise InputError(
                f"parameters.{larger} is at most {high:g} kpc and {smaller} at least {low:g} kpc, "
                f"but the model needs {larger} >= {smaller}; widen one of them"
            )

    def alike(first: str, second: str) -> bool:
        tied = not parameters.orderings([(first, second)]) and span(parameters, first) == span(
            parameters, second
        )
        return tied or parameters.settings[first] == parameters.settings[second]

    for (one, profile), (other, other_profile) in pairwise(components.dust.items()):
        if profile == other_profile and all(alike(name + one, name + other) for name in DUST):
            pairs.append(("z_d" + one, "z_d" + other))
    return parameters.orderings(pairs)
