"""Which components a dust model has, and the galaxy that its parameters describe in each image."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

from rt_core import DustDisc, Galaxy, SersicBulge, StellarDisc
from rt_core.galaxy import Profile

from ..errors import InputError
from .config import DustConfig
from .observation import Exposure
from .optics import V_BAND

DUST = ("tau", "tau_V", "h_d", "z_d", "R_d", "R_hole")
STARS = ("ratio", "h_s", "z_s", "R_s")  # the first disc has no ratio: the others' refer to it
BREAK = ("R_break", "h_out")
BULGE = ("ratio_b", "r_b", "n_b", "q_b", "R_b")

Values = Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Components:
    """Discs are given by their parameters' suffix, with their vertical profile."""

    stars: dict[str, Profile]
    dust: dict[str, Profile]
    bulge: bool
    broken: bool  # the first stellar disc has a break
    holes: frozenset[str]  # the dust discs that have one
    thick_stars: bool  # stellar disc 2 is a thick disc
    thick_dust: bool  # dust disc 2 is the layer that is tested for
    young: bool  # the ultraviolet images have a disc of their own
    ultraviolet: bool  # some image is
    depth: str  # the optical depths' name: in the one image's band, or in V
    named: frozenset[str]  # the config's parameters

    @classmethod
    def of(cls, config: DustConfig, images: Sequence[Exposure]) -> Self:
        """A component is there if any of its parameters is named."""
        named = {name.partition(".")[0] for name in config.parameters}
        stars, dust = config.stars, config.dust
        discs = _discs(named | ({"z_d_2"} if dust.thick else set()), DUST, "dust", dust.profile)
        holes = {s for s in discs if "R_hole" + s in named or (dust.hole and not s)}
        holes |= {"_2"} if dust.thick and "" in holes else set()
        kinds = {each.ultraviolet for each in images}
        return cls(
            stars=_discs(
                named | ({"z_s_2"} if stars.thick else set()), STARS, "stars", stars.profile
            ),
            dust=discs,
            bulge=stars.bulge or not named.isdisjoint(BULGE),
            broken=stars.broken or not named.isdisjoint(BREAK),
            holes=frozenset(holes),
            thick_stars=stars.thick,
            thick_dust=dust.thick,
            young=stars.young and len(kinds) == 2,
            ultraviolet=True in kinds,
            depth="tau_V" if len(images) > 1 else "tau",
            named=frozenset(config.parameters),
        )

    def sources(self, image: Exposure) -> dict[str, str | None]:
        """The stellar components that shine in an image, each with its luminosity's name.

        They are "disc" and its like, "young" and "bulge". The others' luminosities refer to the
        first's. Beside a young disc, old stars shine in the ultraviolet only if they are named.
        """
        ratios = {"disc": "ratio_old", "young": "ratio_young"} if self.young else {}
        ratios |= {"disc" + suffix: "ratio" + suffix for suffix in self.stars if suffix}
        ratios |= {"bulge": "ratio_b"} if self.bulge else {}
        first = "young" if self.young and image.ultraviolet else "disc"
        usual = () if first == "young" else ratios.keys() - {"young"}
        return {first: None} | {
            source: name + image.suffix
            for source, name in ratios.items()
            if source != first and (source in usual or name + image.suffix in self.named)
        }

    def orderings(self) -> list[tuple[str, str]]:
        """Pairs (a, b) for which the prior demands a <= b.

        Dust reaches as far as the stars that shine in the ultraviolet. Discs that could swap names
        go by height.
        """
        pairs = [("z_d" + one, "z_d" + other) for one, other in pairwise(self.dust)]
        if self.ultraviolet:
            edge = "R_young" if self.young else "R_break" if self.broken else "R_s"
            pairs += [(edge, "R_d" + suffix) for suffix in self.dust]
        return pairs + ([("z_s", "z_s_2")] if self.thick_stars else [])

    def galaxy(self, values: Values, image: Exposure) -> Galaxy:
        """From the values of all parameters, fixed and tied ones too."""
        stars = [
            self._source(source, values, 1.0 if ratio is None else values[ratio])
            for source, ratio in self.sources(image).items()
        ]
        factor = self.extinction(values, image) if self.depth == "tau_V" else 1.0
        dust = [
            DustDisc(
                tau=factor * values[self.depth + suffix],
                scale_length=values["h_d" + suffix],
                scale_height=values["z_d" + suffix],
                radius=values["R_d" + suffix],
                profile=profile,
                **({"hole_radius": values["R_hole" + suffix]} if suffix in self.holes else {}),
            )
            for suffix, profile in self.dust.items()
        ]
        albedo = values.get("albedo" + image.suffix, image.optics.albedo)
        g = values.get("g" + image.suffix, image.optics.g)
        return Galaxy(stars=stars, dust=dust, albedo=albedo, g=g)

    def extinction(self, values: Values, image: Exposure) -> Any:
        """The optical depth in an image's band over that in V."""
        return image.optics.extinction * (image.wavelength / V_BAND) ** values.get("slope", 0.0)

    def _source(self, source: str, values: Values, luminosity: float) -> StellarDisc | SersicBulge:
        if source == "bulge":
            return SersicBulge(
                luminosity=luminosity,
                effective_radius=values["r_b"],
                index=values["n_b"],
                flattening=values["q_b"],
                radius=values["R_b"],
            )
        suffix = source.removeprefix("disc")
        ending = "_young" if source == "young" else "_s" + suffix
        outer = {}
        if self.broken and source == "disc":
            outer = {"break_radius": values["R_break"], "outer_scale_length": values["h_out"]}
        return StellarDisc(
            luminosity=luminosity,
            scale_length=values["h" + ending],
            scale_height=values["z" + ending],
            radius=values["R" + ending],
            profile=self.stars.get(suffix, self.stars[""]),
            **outer,
        )


def _discs(
    named: set[str], names: tuple[str, ...], section: str, profiles: Profile | list[Profile]
) -> dict[str, Profile]:
    further = re.compile(rf"(?:{'|'.join(names)})_([2-9]|[1-9]\d+)")
    numbers = {int(found[1]) for name in named if (found := further.fullmatch(name))}
    suffixes = ["", *(f"_{number}" for number in sorted(numbers))]
    if isinstance(profiles, str):
        return dict.fromkeys(suffixes, profiles)
    if len(profiles) != len(suffixes):
        raise InputError(
            f"{section}.profile lists {len(profiles)} profiles, but the parameters describe "
            f"{len(suffixes)} such discs; give one profile for all, or one for each"
        )
    return dict(zip(suffixes, profiles, strict=True))
