"""The further fits that a run's report needs: each half alone, and the thick layer's rivals."""

import json
from collections.abc import Generator
from typing import Any

import numpy as np

from ..arrays import Arrays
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
