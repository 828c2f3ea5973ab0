"""The dust model's parameters, their default priors, and the constraints between them."""

import math
from dataclasses import replace
from itertools import pairwise

from ..data.measure import Measurement, measure
from ..data.observation import Observation
from ..errors import InputError
from ..protocol import Prior
from ..schema.dust import DustConfig
from .dust_galaxy import DUST, Components
from .parameters import ParameterSet, Slot

CM_PER_MPC = 3.0856775814913673e24
SHORTEST, LONGEST = 1e-4, 1e5  # kpc


def kpc_per_arcsec(config: DustConfig) -> float:
    return 1000 * config.target.distance * math.radians(1 / 3600)


def log_unit_luminosity(config: DustConfig, observation: Observation) -> float:
    """The log_L of a dust-free source whose rate is 1."""
    area = 4 * math.pi * (config.target.distance * CM_PER_MPC) ** 2
    return math.log10(area * observation.unit_flux)


def slots(
    config: DustConfig, observation: Observation, found: Measurement | None = None
) -> list[Slot]:
    """The defaults are wide ranges around what the image shows."""
    found = found or measure(observation)
    radius = found.radius
    if config.target.d25 and not found.detected:
        radius = config.target.d25 / 2
    radius *= kpc_per_arcsec(config)
    seen = log_unit_luminosity(config, observation) + math.log10(found.rate)
    luminosity = Prior(
        "uniform", round(seen - (0.5 if found.detected else 2), 1), round(seen + 3, 1)
    )

    def length(name: str, low: float, high: float, label: str) -> Slot:
        limits = _rounded(low * radius), _rounded(high * radius)
        prior = Prior("uniform" if name.startswith("R") else "log", *limits)
        return Slot(name, prior, "kpc", label, SHORTEST, LONGEST)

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
        Slot("R_b", "R_s", "kpc", "R_b", SHORTEST, LONGEST),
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
        return float(setting), float(setting)
    if setting.kind != "normal":
        return setting.low, setting.high
    middle = min(max(setting.mean, setting.low), setting.high)
    return max(setting.low, middle - 4 * setting.sd), min(setting.high, middle + 4 * setting.sd)


def orderings(parameters: ParameterSet, components: Components) -> list[tuple[str, str]]:
    """Pairs (a, b) for which the prior demands a <= b.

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
        tied = parameters.tied.get(first, first) == parameters.tied.get(second, second)
        return tied or parameters.settings[first] == parameters.settings[second]

    for (one, profile), (other, other_profile) in pairwise(components.dust.items()):
        if profile == other_profile and all(alike(name + one, name + other) for name in DUST):
            pairs.append(("z_d" + one, "z_d" + other))
    roots = [(parameters.tied.get(a, a), parameters.tied.get(b, b)) for a, b in pairs]
    return [(a, b) for a, b in dict.fromkeys(roots) if a != b]
