"""The dust model's parameters, their default priors, and the constraints between them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..arrays import Arrays
from ..data.measure import Measurement
from ..errors import InputError
from ..inference.priors import ppf
from ..parameters import Ordering, ParameterSet, Prior, Slot
from .config import DustConfig
from .galaxy import Components
from .observation import Exposure, exposures, reference

SHORTEST, LONGEST = 1e-4, 1e5  # kpc
ASTROMETRY = 0.15  # the error of an image's position, in widths of its PSF
LARGEST_GALAXY = 20  # diagonals of the cut-out


def slots(config: DustConfig, data: Arrays) -> list[Slot]:
    """The defaults are wide ranges around what the images show."""
    images = exposures(config, data)
    parts, main, scale = Components.of(config, images), reference(images), data["kpc_per_arcsec"]
    radius = main.found.radius
    if config.target.d25 and not main.found.detected:
        radius = config.target.d25 / 2
    sizes = _Sizes(radius, main.found, float(scale))
    return [
        *(_luminosity(image) for image in images),
        *_dust(parts, sizes, ""),
        *_stars(parts, sizes, ""),
        *_geometry(main),
        *(slot for image in images if image is not main for slot in _astrometry(image)),
        *(slot for image in images for slot in _sky(image)),
        *(slot for suffix in list(parts.dust)[1:] for slot in _dust(parts, sizes, suffix)),
        *_further_light(parts, sizes, images),
        *(slot for slot in _optics(images) if slot.name in config.parameters),
    ]


class _Sizes:
    """Makes the slots of lengths, whose ranges are given in radii of the galaxy."""

    def __init__(self, radius: float, found: Measurement, kpc_per_arcsec: float) -> None:
        self.radius, self._scale = radius * kpc_per_arcsec, kpc_per_arcsec
        self.outer = max(found.outer_radius, radius) * kpc_per_arcsec
        self._room = 3 if found.leaves_frame else 1

    def held(self, name: str, default: Prior | float | str, label: str) -> Slot:
        return Slot(name, default, "kpc", label, SHORTEST, LONGEST, per_arcsec=self._scale)

    def free(self, name: str, low: float, high: float, label: str) -> Slot:
        top = max(high * self.radius, 1.5 * self.outer * (high == 2))  # 2 radii: a rim
        limits = _rounded(low * self.radius), _rounded(top * self._room)
        return self.held(name, Prior("uniform" if name.startswith("R") else "log", *limits), label)


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")


def _numbered(slot: Slot, suffix: str) -> Slot:
    label = f"{{{slot.label}}}^{{({suffix[1:]})}}" if suffix else slot.label
    return replace(slot, name=slot.name + suffix, label=label)


def _own(slot: Slot, image: Exposure) -> Slot:
    """An image's name holds only letters, digits and underscores."""
    name = image.name.replace("_", r"\,")
    label = rf"{slot.label}\,(\mathrm{{{name}}})" if image.suffix else slot.label
    return replace(slot, name=slot.name + image.suffix, label=label)


def _luminosity(image: Exposure) -> Slot:
    seen = image.log_unit + math.log10(image.found.rate)
    least = seen - (0.5 if image.found.detected else 2)
    prior = Prior("uniform", round(least, 1), round(seen + 3 + image.found.leaves_frame / 2, 1))
    return _own(Slot("log_L", prior, "dex(erg/s)", r"\log L", 20, 60), image)


def _dust(parts: Components, sizes: _Sizes, suffix: str) -> list[Slot]:
    depth = Slot(parts.depth, Prior("log", 0.05, 10), "", r"\tau" + parts.depth[3:], 0, 1000)
    if parts.thick_dust and suffix == "_2":
        found = [
            replace(depth, default=Prior("log", 0.005, 5)),
            sizes.held("h_d", "h_d", "h_d"),
            sizes.free("z_d", 0.05, 0.3, "z_d"),
            sizes.held("R_d", "R_d", "R_d"),
        ]
        hole = sizes.held("R_hole", "R_hole", r"R_\mathrm{hole}")
    else:
        found = [
            depth,
            sizes.free("h_d", 0.04, 6, "h_d"),
            sizes.free("z_d", 0.002, 0.2, "z_d"),
            sizes.free("R_d", 0.5 if parts.ultraviolet else 0.15, 2, "R_d"),
        ]
        hole = sizes.free("R_hole", 0.005, 0.5, r"R_\mathrm{hole}")
    found += [replace(hole, low=0.0)] if suffix in parts.holes else []
    return [_numbered(slot, suffix) for slot in found]


def _stars(parts: Components, sizes: _Sizes, suffix: str) -> list[Slot]:
    found = [
        sizes.free("h_s", 0.04, 6, "h_s"),
        sizes.free("z_s", 0.0005, 0.15, "z_s"),
        sizes.free("R_s", 0.5, 2, "R_s"),
    ]
    if parts.thick_stars and suffix == "_2":
        found = [
            sizes.free("h_s", 0.2, 3, "h_s"),
            sizes.free("z_s", 0.02, 0.3, "z_s"),
            sizes.held("R_s", "R_s", "R_s"),
        ]
    if parts.broken and not suffix:
        found[2:] = (
            sizes.held("R_s", _rounded(max(1.6 * sizes.radius, 1.3 * sizes.outer)), "R_s"),
            sizes.free("R_break", 0.2, 1.3, r"R_\mathrm{break}"),
            sizes.free("h_out", 0.02, 1, r"h_\mathrm{out}"),
        )
    return [_numbered(slot, suffix) for slot in found]


def _further_light(parts: Components, sizes: _Sizes, images: Sequence[Exposure]) -> Iterator[Slot]:
    def ratios(source: str, prior: Prior, label: str) -> Iterator[Slot]:
        for image in images:
            if name := parts.sources(image).get(source):
                yield _own(Slot(name.removesuffix(image.suffix), prior, "", label, 0, 1e6), image)

    for suffix in list(parts.stars)[1:]:
        yield from ratios("disc" + suffix, Prior("log", 0.01, 10), f"L_{{{suffix[1:]}}}/L_1")
        yield from _stars(parts, sizes, suffix)
    if parts.bulge:
        yield from ratios("bulge", Prior("log", 0.003, 20), "L_b/L_1")
        yield sizes.free("r_b", 0.01, 0.3, "r_b")
        yield Slot("n_b", Prior("uniform", 0.5, 6), "", "n_b", 0.5, 8)
        yield Slot("q_b", Prior("uniform", 0.3, 1), "", "q_b", 0.1, 1)
        yield sizes.held("R_b", "R_s", "R_b")
    if parts.young:
        yield sizes.free("h_young", 0.04, 6, r"h_\mathrm{young}")
        yield sizes.free("z_young", 0.0005, 0.15, r"z_\mathrm{young}")
        yield sizes.free("R_young", 0.3, 2, r"R_\mathrm{young}")
        yield from ratios("young", Prior("log", 0.003, 3), r"L_\mathrm{young}/L_1")
        yield from ratios("disc", Prior("log", 0.003, 3), r"L_\mathrm{old}/L_1")


def _optics(images: Sequence[Exposure]) -> Iterator[Slot]:
    """These are parameters only if the config names them."""
    yield Slot("slope", 0.0, "", r"\delta", -3, 3)
    for image in images:
        yield _own(Slot("albedo", image.optics.albedo, "", r"\omega", 0, 1), image)
        yield _own(Slot("g", image.optics.g, "", "g", -0.9, 0.9), image)


def _geometry(image: Exposure) -> list[Slot]:
    # A disc cannot look much flatter than cos(incl), and the angle of a round one is unknown.
    found = image.found
    flattest = min(1.5 * found.axis_ratio + 0.2, 1) if found.detected else 1
    tilt = round(math.degrees(math.asin(flattest)))
    turn = 40 if found.detected and found.axis_ratio < 0.6 else 89
    shift = max(4, 0.25 * found.radius / image.observation.pixel_scale)
    angle = Prior("uniform", round(found.pa) - turn, round(found.pa) + turn)
    return [
        Slot("incl", Prior("uniform", 90 - tilt, 90 + tilt), "deg", "i", 0, 180),
        Slot("pa", angle, "deg", r"\mathrm{PA}", -720, 720),
        *(
            _offset(axis, Prior("uniform", math.floor(middle - shift), math.ceil(middle + shift)))
            for axis, middle in (("x", found.dx), ("y", found.dy))
        ),
    ]


def _offset(axis: str, prior: Prior) -> Slot:
    return Slot("d" + axis, prior, "pix", rf"\Delta {axis}", -1e5, 1e5, nuisance=True)


def _astrometry(image: Exposure) -> list[Slot]:
    error = _rounded(ASTROMETRY * image.fwhm / image.observation.pixel_scale)
    return [_own(_offset(axis, Prior("normal", sd=error)), image) for axis in "xy"]


def _sky(image: Exposure) -> list[Slot]:
    from astropy.units import Unit

    found, observation = image.found, image.observation
    width = 20 * found.sky_error
    low = max(found.sky - width, 0) if observation.sigma is None else found.sky - width
    digits = 1 - math.floor(math.log10(width))
    level = Prior("uniform", round(low, digits), round(max(found.sky, low) + width, digits))
    per_pixel = str(Unit(observation.rate_unit) / Unit("pix"))
    across, up = (_rounded(4 * width / side) for side in observation.data.shape[::-1])
    plane = [
        Slot("bg", level, observation.rate_unit, "b"),
        Slot("bg_x", _slope(found.sky_x, across), per_pixel, "b_x"),
        Slot("bg_y", _slope(found.sky_y, up), per_pixel, "b_y"),
    ]
    return [_own(replace(slot, nuisance=True), image) for slot in plane]


def _slope(measured: float, reach: float) -> Prior:
    return Prior(
        "uniform", _rounded(min(2 * measured, 0) - reach), _rounded(max(2 * measured, 0) + reach)
    )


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


def orderings(parameters: ParameterSet, data: Arrays) -> tuple[Ordering, ...]:
    """The prior's joint constraints."""
    pairs = [(a, b) for a, b in data["orderings"].tolist() if {a, b} <= parameters.slots.keys()]
    for smaller, larger in pairs:
        low, high = span(parameters, smaller)[0], span(parameters, larger)[1]
        free = not {smaller, larger}.isdisjoint(parameters.names)
        if (high <= low and free) or (high < low and smaller.startswith("R")):
            raise InputError(
                f"parameters.{larger} is at most {high:g} kpc and {smaller} at least {low:g} kpc, "
                f"but the model needs {larger} >= {smaller}; change one of them"
            )
    return parameters.orderings(pairs)


def check_size(parameters: ParameterSet, image: Exposure, kpc_per_arcsec: float) -> None:
    seen = image.observation
    diagonal = math.hypot(*seen.data.shape) * seen.pixel_scale * kpc_per_arcsec
    if (least := span(parameters, "R_s")[0]) > LARGEST_GALAXY * diagonal:
        raise InputError(
            f"parameters.R_s is at least {least:g} kpc, but at this target.distance the whole "
            f"cut-out is {diagonal:.2g} kpc across; correct the distance or the priors"
        )
