"""The galaxy's two halves, fitted apart. If the errors are true, the results agree."""

from collections.abc import Generator
from typing import Any

import numpy as np

from ..arrays import Floats
from ..inference.interfaces import Evaluator, Progress
from ..inference.least_squares import LeastSquares, Optimum
from .cells import Footprint
from .field_learning import footprint
from .likelihood import Correlated
from .model import DustModel

LEAST_SHARE = 0.2  # of the light in the unmasked pixels; a half with less is not fitted
TOLERANCE = 0.2
DRAWS = 2000


def compare_halves(
    model: DustModel, pool: Evaluator, peak: Optimum
) -> Generator[Progress, None, dict[str, Any]]:
    """For each main parameter, the half towards `pa` and then the other."""
    disc = footprint(model, model.parameters.expand(peak.values.tolist()))
    along = [
        disc.axes(image.observation, *np.indices(image.observation.data.shape)[::-1])[0]
        for image in model.images
    ]
    free = dict(zip(model.parameters.names, peak.values, strict=True))
    main = next(i for i, image in enumerate(model.images) if image is model.main)
    parts = model.parts_of_image(free, main)
    light = (parts["direct"] + parts["scattered"]) * model.main.observation.good
    if not LEAST_SHARE < light[along[main] > 0].sum() / light.sum() < 1 - LEAST_SHARE:
        return {}
    draws, scores = [], []
    for side in (1, -1):
        fitter = LeastSquares(_half(model, [side * each for each in along], side, disc), pool)
        best = (yield from fitter.fit(fitter.in_flux_coordinates(peak.values)[None], TOLERANCE))[0]
        draws.append(fitter.draw(best, DRAWS, np.random.default_rng(side + 1)))
        # In prior deviates a parameter is most nearly Gaussian, and far tails need no draws.
        rows = best.jacobian[-len(best.position) :]
        variance = np.einsum("ij,jk,ik->i", rows, np.linalg.inv(best.curvature), rows)
        scores.append((best.residuals[-len(best.position) :], variance))
    sigma = (scores[0][0] - scores[1][0]) / np.sqrt(scores[0][1] + scores[1][1])
    low, middle, high = np.percentile(draws, [16, 50, 84], axis=1)
    return {
        parameter.name: {
            "values": middle[:, i].tolist(),
            "errors": ((high - low)[:, i] / 2).tolist(),
            "sigma": float(sigma[i]),
        }
        for i, parameter in enumerate(model.sampled)
        if not parameter.nuisance
    }


def _half(model: DustModel, along: list[Floats], side: int, disc: Footprint) -> DustModel:
    observations = [
        view.observation if view.cells else view.observation.without(offsets <= 0)
        for view, offsets in zip(model.views, along, strict=True)
    ]
    half = model.on(observations).using(cells=[view.cells for view in model.views])
    if not isinstance(model.likelihood, Correlated):
        return half
    used = np.concatenate([side * cells.places(disc)[0] > 0 for cells in model.likelihood.cells])
    return half.using(likelihood=model.likelihood.within(used))
