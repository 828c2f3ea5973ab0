"""A galaxy's light and dust: the one definition that both engines share.

Lengths are in any one unit. A disc's vertical profile f(z), normalised to unit integral, is
``exp(-|z|/H) / 2H`` (exponential) or ``sech^2(z / 2H) / 4H`` (sech2), H being the scale
height: far from the plane both fall as exp(-|z|/H).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

Profile = Literal["exponential", "sech2"]
PROFILES: tuple[Profile, ...] = get_args(Profile)


def _require(name: str, value: float, low: float, high: float = math.inf) -> None:
    if not (low <= value <= high and math.isfinite(value)):
        raise ValueError(f"{name} must be finite and lie in [{low:g}, {high:g}], not {value}")


def _require_lengths(*lengths: float) -> None:
    for length in lengths:
        if not 0 < length < math.inf:
            raise ValueError(f"lengths must be positive and finite, not {length}")


@dataclass(frozen=True, kw_only=True, slots=True)
class Disc:
    """The shape exp(-R / scale_length) f(z) for R <= radius."""

    scale_length: float
    scale_height: float
    radius: float
    profile: Profile = "exponential"

    def __post_init__(self) -> None:
        _require_lengths(self.scale_length, self.scale_height, self.radius)
        if self.profile not in PROFILES:
            raise ValueError(f"profile must be one of {PROFILES}, not {self.profile!r}")


@dataclass(frozen=True, kw_only=True, slots=True)
class StellarDisc(Disc):
    """Isotropic light. Only the ratios of the components' luminosities matter.

    Beyond `break_radius` the light goes on, without a jump, with `outer_scale_length`. A break at
    or beyond `radius` changes nothing.
    """

    luminosity: float = 1.0
    break_radius: float | None = None
    outer_scale_length: float | None = None

    def __post_init__(self) -> None:
        Disc.__post_init__(self)
        _require("luminosity", self.luminosity, 0)
        if self.break_radius is not None and self.outer_scale_length is not None:
            _require_lengths(self.break_radius, self.outer_scale_length)
        elif self.break_radius is not None or self.outer_scale_length is not None:
            raise ValueError("a break needs both break_radius and outer_scale_length")


@dataclass(frozen=True, kw_only=True, slots=True)
class DustDisc(Disc):
    """Opacity tau exp(-R / scale_length) f(z): tau is the whole central face-on optical depth.

    There is no dust within `hole_radius`; tau is then the value extrapolated to the centre. A hole
    as large as the disc leaves no dust.
    """

    tau: float
    hole_radius: float = 0.0

    def __post_init__(self) -> None:
        Disc.__post_init__(self)
        _require("tau", self.tau, 0)
        _require("hole_radius", self.hole_radius, 0)

    @property
    def empty(self) -> bool:
        return self.tau < 1e-12 or self.hole_radius >= self.radius


@dataclass(frozen=True, kw_only=True, slots=True)
class SersicBulge:
    """An oblate spheroid that projects to a Sersic profile (Prugniel & Simien 1997).

    Its emissivity is proportional to s^-p exp(-b s^(1/index)) for m <= radius, where
    m = hypot(R, z / flattening) and s = m / effective_radius.
    """

    effective_radius: float
    index: float
    radius: float
    flattening: float = 1.0
    luminosity: float = 1.0

    def __post_init__(self) -> None:
        _require_lengths(self.effective_radius, self.radius)
        _require("index", self.index, 0.5, 8)
        _require("flattening", self.flattening, 0.1, 1)
        _require("luminosity", self.luminosity, 0)

    @property
    def b(self) -> float:
        """The constant that puts half the projected light inside the effective radius."""
        return 2 * self.index - 1 / 3 + 0.009876 / self.index

    @property
    def p(self) -> float:
        """The central cusp's slope (Lima Neto, Gerbal & Marquez 1999)."""
        return 1 - 0.6097 / self.index + 0.05463 / self.index**2


@dataclass(frozen=True, kw_only=True, slots=True)
class Galaxy:
    """Light and dust, with the dust's albedo and Henyey-Greenstein asymmetry g."""

    stars: Sequence[StellarDisc | SersicBulge]
    dust: Sequence[DustDisc] = ()
    albedo: float
    g: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "stars", tuple(self.stars))
        object.__setattr__(self, "dust", tuple(self.dust))
        if not any(source.luminosity for source in self.stars):
            raise ValueError("a galaxy needs at least one luminous component")
        _require("albedo", self.albedo, 0, 1)
        _require("g", self.g, -0.9, 0.9)
