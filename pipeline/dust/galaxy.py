"""Which components a dust model has, and the galaxy that its parameters describe."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from rt_core import DustDisc, Galaxy, SersicBulge, StellarDisc
from rt_core.galaxy import Profile

from ..errors import InputError
from .config import DustConfig

DUST = ("tau", "h_d", "z_d", "R_d")
STARS = ("ratio", "h_s", "z_s", "R_s")  # the first disc has no ratio: the others' refer to it
BULGE = ("ratio_b", "r_b", "n_b", "q_b", "R_b")


@dataclass(frozen=True)
class Components:
    """The suffix and the vertical profile of each disc, and whether there is a bulge."""

    stars: dict[str, Profile]
    dust: dict[str, Profile]
    bulge: bool

    @classmethod
    def of(cls, config: DustConfig) -> Self:
        """A component is there if any of its parameters is named."""
        return cls(
            _discs(config, STARS, "stars", config.stars.profile),
            _discs(config, DUST, "dust", config.dust.profile),
            config.stars.bulge or any(name in config.parameters for name in BULGE),
        )

    def galaxy(self, values: Mapping[str, Any], albedo: float, g: float) -> Galaxy:
        stars: list[StellarDisc | SersicBulge] = [
            StellarDisc(
                luminosity=values["ratio" + suffix] if suffix else 1.0,
                scale_length=values["h_s" + suffix],
                scale_height=values["z_s" + suffix],
                radius=values["R_s" + suffix],
                profile=profile,
            )
            for suffix, profile in self.stars.items()
        ]
        if self.bulge:
            stars.append(
                SersicBulge(
                    luminosity=values["ratio_b"],
                    effective_radius=values["r_b"],
                    index=values["n_b"],
                    flattening=values["q_b"],
                    radius=values["R_b"],
                )
            )
        dust = [
            DustDisc(
                tau=values["tau" + suffix],
                scale_length=values["h_d" + suffix],
                scale_height=values["z_d" + suffix],
                radius=values["R_d" + suffix],
                profile=profile,
            )
            for suffix, profile in self.dust.items()
        ]
        return Galaxy(stars=stars, dust=dust, albedo=albedo, g=g)


def _discs(
    config: DustConfig, names: tuple[str, ...], section: str, profiles: Profile | list[Profile]
) -> dict[str, Profile]:
    further = re.compile(rf"(?:{'|'.join(names)})_([2-9]|[1-9]\d+)")
    numbers = {int(found[1]) for name in config.parameters if (found := further.fullmatch(name))}
    suffixes = ["", *(f"_{number}" for number in sorted(numbers))]
    if isinstance(profiles, str):
        return dict.fromkeys(suffixes, profiles)
    if len(profiles) != len(suffixes):
        raise InputError(
            f"{section}.profile lists {len(profiles)} profiles, but the parameters describe "
            f"{len(suffixes)} such discs; give one profile for all, or one for each"
        )
    return dict(zip(suffixes, profiles, strict=True))
