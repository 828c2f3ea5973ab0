"""The further fits that a run's report needs: each half alone, and the thick layer's rivals."""

import json
import math
from collections.abc import Generator
from typing import Any

import numpy as np

from ..arrays import Arrays
from ..inference.evidence import Evidence, estimate_evidence
from ..inference.interfaces import Evaluator, Progress
from . import thick
from .halves import compare_halves
from .model import DustModel


def follow_up(model: DustModel, pool: Evaluator) -> Generator[Progress, None, Arrays]:
    """Keys for summary.json."""
    peak = yield from thick.best_fit(model, pool)
    found: dict[str, Any] = {"halves": (yield from compare_halves(model, pool, peak))}
    if model.components.thick_dust:
        found["thick_layer"] = yield from thick.quick_test(model, pool, peak)
    return {"json": np.array(json.dumps(found))}


def weigh_layer(
    model: DustModel, pool: Evaluator, evidence: Arrays
) -> Generator[Progress, None, Arrays]:
    """The layer's Bayes factor from whole posteriors, in place of the quick test's."""
    seed, own = model.config.sampler.seed, Evidence(*(float(evidence[n]) for n in Evidence._fields))
    if model.noisy:  # both evidences must come from one engine
        own = yield from estimate_evidence(model.without_noise(), pool, seed)
    bare = yield from estimate_evidence(thick.without_layer(model), pool, seed)
    factor = own.log_evidence - bare.log_evidence
    layer = {
        "ln_bayes_factor": factor,
        "error": math.hypot(own.error, bare.error),
        "verdict": thick.verdict(factor),
        "approximate": False,
    }
    return {"json": np.array(json.dumps({"thick_layer": layer}))}
