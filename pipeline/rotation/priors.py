"""The rotation model's parameters and their default priors."""

import math
from collections.abc import Mapping
from dataclasses import replace

from ..arrays import Arrays
from ..errors import InputError
from ..parameters import ParameterSet, Prior, Slot
from .config import RotationConfig
from .kernel import Flow

SPEED = "km/s"
# Widths in km/s. A spline's coefficients are projected speeds: with wide priors on that many
# deprojected ones, the prior's volume alone would pull the disc towards face-on.
WIDTHS = {"v_rot": 500.0, "v_exp": 100.0, "v_2t": 100.0, "v_2r": 100.0}
POLYNOMIAL_WIDTH = 1000.0
SYSTEMIC_WIDTH = 150.0
# Beside a bar, the data cannot measure an expansion; a lasting one would soon empty the disc.
BARRED_EXPANSION_WIDTH = 10.0


def rotation_parameters(
    config: RotationConfig, flow: Flow, guess: Mapping[str, float], data: Arrays
) -> ParameterSet:
    slots = [*_orientation(config, guess, data), *_centre(guess, bool(data["centred"]))]
    if "beam" in data and "flux" not in data:
        # Gas and stars, and a disc and its bulge, differ in size.
        known, reach = config.target.disc_scale, guess["reach"]
        prior = Prior("log", known / 2, 2 * known) if known else Prior("log", reach / 10, reach)
        slots.append(Slot("h_light", prior, "arcsec", r"h_\mathrm{light}", 1e-6, nuisance=True))
    if flow.curve == "arctan":
        prior = Prior("log", guess["spacing"] / 10, 3 * guess["reach"])
        slots.append(Slot("r_turn", prior, "arcsec", r"r_\mathrm{turn}", low=1e-6))
    if flow.bar_terms:
        # A quarter turn only changes the sign of the bar's profiles.
        prior = Prior("uniform", guess["bar_angle"] - 45, guess["bar_angle"] + 45)
        slots.append(Slot("bar_angle", prior, "deg", r"\theta_\mathrm{bar}", period=180.0))
    if len(flow.bends):
        # Unsmoothed, a spline's prior volume would push the centre to where the data are worst.
        prior = Prior("log", 1.0, 100.0)
        slots.append(
            Slot("roughness", prior, SPEED, r"\sigma_\mathrm{bend}", low=1e-3, nuisance=True)
        )
    if flow.curve == "spline" and config.rotation.smoothing == "turnover":
        prior = Prior("log", guess["reach"] / 50, guess["reach"])
        slots.append(Slot("r_rise", prior, "arcsec", r"r_\mathrm{rise}", 1e-6, nuisance=True))
    beam = float(data["beam"][0]) if "beam" in data else 0.0
    slots += [*_residuals(config, guess, beam), *_coefficients(config, flow, guess)]
    parameters = ParameterSet(slots, config.parameters)
    # The sampler must see one of the two equal solutions, `pa` and `pa` + 180.
    slots[0] = replace(slots[0], default=_receding(parameters.settings["pa"], guess["pa"]))
    return ParameterSet(slots, {k: v for k, v in config.parameters.items() if k != "pa"})


def _normal(mean: float, sd: float) -> Prior:
    return Prior("normal", mean=mean, sd=sd)


def expected_shape(config: RotationConfig, data: Arrays) -> tuple[float, float, str]:
    """The axis ratio that centres the prior on sin(incl), that prior's width, and their source."""
    if config.target.axis_ratio is not None:
        return config.target.axis_ratio, 0.1, "the catalogue"
    if "light_axis_ratio" in data:
        return float(data["light_axis_ratio"]), 0.15, "the light"
    return math.cos(math.radians(data["guess_incl"])), 0.2, "the velocities"


def _orientation(config: RotationConfig, guess: Mapping[str, float], data: Arrays) -> list[Slot]:
    """Priors that are centred on the data's own values are wider than a catalogue's."""
    target = config.target
    pa = _normal(guess["pa"], 20.0) if target.pa is None else _normal(target.pa, 10.0)
    axis_ratio, width, _ = expected_shape(config, data)
    sine = math.sqrt(1 - axis_ratio**2)
    incl = Prior("sine_normal", 0.0, 90.0, sine, width)
    return [
        Slot("pa", pa, "deg", r"\mathrm{PA}", period=360.0),
        Slot("incl", incl, "deg", "i", 0.0, 90.0),
    ]


def _centre(guess: Mapping[str, float], centred: bool) -> list[Slot]:
    """`centred` says that the origin is meant as the galaxy's centre."""
    width = max(min(0.5, guess["reach"] / 5), guess["spacing"] / 4)
    plausible = math.hypot(guess["x_c"], guess["y_c"]) < max(4 * width, guess["reach"] / 10)
    if centred and plausible:
        priors = dict.fromkeys("xy", _normal(0.0, width))
    else:
        width = max(width, guess["reach"] / 10)
        priors = {axis: _normal(guess[f"{axis}_c"], width) for axis in "xy"}
    return [Slot(f"{a}_c", prior, "arcsec", rf"{a}_\mathrm{{c}}") for a, prior in priors.items()]


def _residuals(config: RotationConfig, guess: Mapping[str, float], beam: float) -> list[Slot]:
    sigma = Slot("sigma_los", Prior("normal", 0.0, sd=50.0), SPEED, r"\sigma_\mathrm{los}", low=0.0)
    if not config.rotation.correlated:
        return [sigma]
    spacing, reach = guess["spacing"], max(guess["reach"], 4 * guess["spacing"])
    scale = Prior("normal", 0.0, sd=2.0)
    motion = Prior("log", spacing / 4, reach / 2)
    blur = Prior("log", spacing / 2, max(min(8 * spacing, reach / 3), beam))
    slots = [
        sigma,
        Slot("l_los", motion, "arcsec", r"\ell_\mathrm{los}", low=1e-6),
        # Past a half, the fine term would stand in for a shorter `l_los`.
        Slot("fine_share", Prior("uniform", 0.0, 0.5), "", r"f_\mathrm{fine}", 0.0, 1.0),
        Slot("white_scale", scale, "", r"k_\mathrm{white}", low=0.0),
        Slot("blur_scale", scale, "", r"k_\mathrm{blur}", low=0.0),
        Slot("l_noise", blur, "arcsec", r"\ell_\mathrm{noise}", low=1e-6),
    ]
    return [replace(slot, nuisance=True) for slot in slots]


def _coefficients(config: RotationConfig, flow: Flow, guess: Mapping[str, float]) -> list[Slot]:
    systemic = guess["v_sys"] if config.target.v_sys is None else config.target.v_sys
    slots = [Slot("v_sys", _normal(systemic, SYSTEMIC_WIDTH), SPEED, r"v_\mathrm{sys}")]
    for profile, names in flow.profiles.items():
        for name in names:
            letter, *subscripts = name.split("_")
            width = POLYNOMIAL_WIDTH if letter == "c" else WIDTHS[profile]
            if profile == "v_exp" and flow.bar_terms:
                width = BARRED_EXPANSION_WIDTH
            label = rf"{letter}_\mathrm{{{','.join(subscripts)}}}"
            slots.append(Slot(name, _normal(0.0, width), SPEED, label, nuisance=letter == "s"))
    return slots


def _receding(setting: Prior | float | str, receding: float) -> Prior | float | str:
    """A position angle or its prior, turned by half turns to lie about the receding side."""

    def turn(angle: float) -> float:
        return 180.0 * round((receding - angle) / 180)

    if not isinstance(setting, Prior):
        return setting if isinstance(setting, str) else (setting + turn(setting)) % 360
    if setting.kind == "uniform":
        if setting.high - setting.low >= 180:
            return Prior("uniform", receding - 90, receding + 90)
        shift = turn((setting.low + setting.high) / 2)
        return Prior("uniform", setting.low + shift, setting.high + shift)
    if setting.kind != "normal":
        raise InputError("parameters.pa: an angle takes a uniform or a normal prior")
    shift = turn(setting.mean)
    low, high, mean = setting.low + shift, setting.high + shift, setting.mean + shift
    if setting.sd > 20:  # it would reach the other solution
        low, high = max(low, receding - 90), min(high, receding + 90)
    return Prior("normal", low, high, mean, setting.sd)
