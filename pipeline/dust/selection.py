"""Which components an image resolves, by the evidence of quick fits.

The richest model gives the structure field. Components are then dropped one at a time, the
weakest first, until each that is left is strongly favoured.
"""

from typing import Any

from ..arrays import Arrays
from ..inference.least_squares import LeastSquares, returned
from ..parallel.pools import Pool
from ..parallel.resources import one_thread
from .config import DustConfig
from .model import DustModel
from .observation import describe, exposures, reference
from .pilot import COARSE, run_pilot

COMPONENTS = {
    ("stars", "bulge"): "a bulge",
    ("stars", "broken"): "a break in the stellar disc",
    ("stars", "thick"): "a thick stellar disc",
    ("dust", "hole"): "a central hole in the dust",
}
NEEDED = 3.0  # ln Bayes factor
RESOLVED = 4  # PSF widths across the galaxy's radius

Key = tuple[str, str]


def choose(config: DustConfig, data: Arrays) -> tuple[dict[str, dict[str, bool]], list[str]]:
    """The keys to set, by section, and a line on each. Keys that the config sets are left alone."""
    images = exposures(config, data)
    main = reference([each for each in images if not each.ultraviolet] or images)
    candidates = [
        key for key in COMPONENTS if key[1] not in getattr(config, key[0]).model_fields_set
    ]
    if main.ultraviolet or main.found.radius < RESOLVED * main.fwhm or not candidates:
        return {}, []
    section = config.sections[[each is main for each in images].index(True)]
    alone = {
        "data": section.model_copy(update={"residuals": "correlated", "noise_free": False}),
        "dust": config.dust.model_copy(update={"thick": False, "profile": "exponential"}),
        "stars": config.stars.model_copy(update={"profile": "exponential"}),
        "parameters": {},
    }
    single = config.model_copy(update=alone)
    with one_thread():
        kept, factors = _eliminate(single, describe(single, [main.observation]), candidates)
    chosen: dict[str, dict[str, bool]] = {}
    for name, key in kept:
        chosen.setdefault(name, {})[key] = True
    return chosen, [
        f"{'With' if key in kept else 'Without'} {COMPONENTS[key]}: ln B = {factors[key]:+.0f}."
        for key in candidates
    ]


def _having(config: DustConfig, keys: list[Key]) -> DustConfig:
    changes: dict[str, Any] = {
        name: getattr(config, name).model_copy(update={k: True for n, k in keys if n == name})
        for name in ("stars", "dust")
    }
    return config.model_copy(update=changes)


def _eliminate(
    config: DustConfig, data: Arrays, kept: list[Key]
) -> tuple[list[Key], dict[Key, float]]:
    pool, richest = Pool(), DustModel(_having(config, kept), data).without_noise()
    model = richest.calibrated(returned(run_pilot(richest, pool, COARSE)))

    def evidence(keys: list[Key]) -> float:
        variant = model.variant(_having(config, keys), data)
        fitting = LeastSquares(variant, pool).fit(
            variant.guesses(), COARSE.tolerance, COARSE.iterations
        )
        return returned(fitting)[0].log_evidence

    current = evidence(kept)
    factors = {key: current - evidence([k for k in kept if k != key]) for key in kept}
    for rank, key in enumerate(sorted(kept, key=factors.__getitem__)):
        others = [k for k in kept if k != key]
        if rank and factors[key] < NEEDED:  # it may have stood in for one that has now gone
            factors[key] = current - evidence(others)
        if factors[key] < NEEDED:
            kept, current = others, current - factors[key]
    return kept, factors
