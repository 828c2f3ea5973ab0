"""The test for a thick dust layer: its Bayes factor, and whether other causes would do as well.

All the models that are compared share one structure field, that of the model with the layer.
"""

from collections.abc import Generator, Iterator
from typing import Any

import numpy as np

from ..arrays import Arrays
from ..config.parameters import PriorSpec
from ..inference.interfaces import Evaluator, Progress
from ..inference.least_squares import LeastSquares, Optimum
from .config import DustConfig
from .galaxy import DUST, STARS
from .imaging import wing
from .model import DustModel
from .optics import MIXES, optics

DETECTED, DOUBTFUL = 3.0, 1.0  # ln B: odds of 20 to 1, and of about 3 to 1
STRONGER_WING = 1.2
TOLERANCE = 0.2


def verdict(ln_bayes_factor: float) -> str:
    if ln_bayes_factor > DETECTED:
        return "detected"
    return "undecided" if ln_bayes_factor > DOUBTFUL else "not detected"


def without_layer(model: DustModel) -> DustModel:
    return model.variant(config_without_layer(model.config), model.data)


def config_without_layer(config: DustConfig) -> DustConfig:
    layer = {name + "_2" for name in DUST}
    profile = config.dust.profile
    dust = {
        "thick": False,
        "profile": profile if isinstance(profile, str) else profile[:1] + profile[2:],
    }
    parameters = {n: spec for n, spec in config.parameters.items() if n not in layer}
    changes = {"dust": config.dust.model_copy(update=dust), "parameters": parameters}
    return config.model_copy(update=changes)


def best_fit(model: DustModel, pool: Evaluator) -> Generator[Progress, None, Optimum]:
    return (yield from LeastSquares(model, pool).fit(model.guesses(), TOLERANCE))[0]


def quick_test(
    model: DustModel, pool: Evaluator, peak: Optimum
) -> Generator[Progress, None, dict[str, Any]]:
    """By Laplace's approximation. A layer that is not favoured needs no other explanation."""
    plain = without_layer(model)
    factor = peak.log_evidence - (yield from best_fit(plain, pool)).log_evidence
    others = {}
    if factor > 0:
        instead = yield from best_fit(_with_thick_stars(plain), pool)
        others["a thick stellar disc instead"] = peak.log_evidence - instead.log_evidence
        for name, data in _other_assumptions(model):
            changed = model.variant(model.config, data)
            layered = yield from best_fit(changed, pool)
            bare = yield from best_fit(without_layer(changed), pool)
            others[name] = layered.log_evidence - bare.log_evidence
    return {
        "ln_bayes_factor": factor,
        "error": None,
        "verdict": verdict(factor),
        "approximate": True,
        "alternatives": [
            {"name": name, "ln_bayes_factor": value, "survives": value > min(factor - 1, DETECTED)}
            for name, value in others.items()
        ],
    }


def _with_thick_stars(model: DustModel) -> DustModel:
    """A further disc, which shines in every image, the ultraviolet ones too."""
    config: DustConfig = model.config
    suffix = f"_{max(int(each[1:] or 1) for each in model.components.stars) + 1}"
    radius = model.main.found.radius * model.kpc_per_arcsec
    added: dict[str, Any] = {name + suffix: name for name in STARS[1:]}
    added["z_s" + suffix] = PriorSpec(prior="log", min=0.05 * radius, max=0.3 * radius)
    for image in model.images:
        added["ratio" + suffix + image.suffix] = PriorSpec(prior="log", min=0.001, max=1)
    profile = config.stars.profile
    stars = {} if isinstance(profile, str) else {"profile": [*profile, "exponential"]}
    changes = {
        "parameters": config.parameters | added,
        "stars": config.stars.model_copy(update=stars),
    }
    return model.variant(config.model_copy(update=changes), model.data)


def _other_assumptions(model: DustModel) -> Iterator[tuple[str, Arrays]]:
    psfs = {}
    for image in model.images:
        psf = image.observation.psf
        stronger = np.where(wing(psf), STRONGER_WING * psf, psf)
        psfs["psf" + image.suffix] = stronger * psf.sum() / stronger.sum()
    yield f"a PSF wing {STRONGER_WING - 1:.0%} stronger", model.data | psfs
    for mix in MIXES:
        if mix != model.config.dust.mix:
            grains = {
                key + image.suffix: np.array(value)
                for image in model.images
                for key, value in optics(mix, image.wavelength)._asdict().items()
            }
            yield f"{mix} dust", model.data | grains
