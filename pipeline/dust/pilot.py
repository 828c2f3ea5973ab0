"""The pilot fit: it finds the posterior's peaks, and learns the structure field around the best.

A rough fit from several starts follows the data closely, and gives the field its first templates.
"""

from collections.abc import Generator, Sequence
from dataclasses import astuple, replace
from itertools import compress, count
from typing import NamedTuple

import numpy as np

from ..arrays import Arrays, Floats
from ..inference.interfaces import Evaluator, Progress
from ..inference.least_squares import LeastSquares, Optimum
from . import guesses
from .cells import Cells
from .field_learning import FieldLearner, footprint
from .imaging import Extent
from .likelihood import Correlated, Rough
from .model import DustModel

MOST_CELLS_IN_ALL = 3600
ROUGH_GRAIN, ROUGH_TOLERANCE = 1 / 14, 1.0
SIFTING_TOLERANCE = 15.0  # the many starts go only this far
RIVAL = 25.0  # a peak that is lower by this much in ln posterior is dropped
# In a bright galaxy the finest detail, which no smooth model has right, can outweigh the whole
# shape, and the fit then drifts from the data. If it does, the field takes the larger nugget.
NUGGET, LARGE_NUGGET = 0.03, 0.3
MOST_DRIFT = 0.1


class Care(NamedTuple):
    cells: int  # of one image, at most
    grain: float  # the finest detail along the major axis, in radii
    tolerance: float  # the gain in ln posterior at which a fit ends
    pixels: int  # in the galaxy's radius, beyond which they are binned
    iterations: int  # of one fit, at most
    twice: bool  # whether the field is learned again, around the fit that it gave


FULL, COARSE = Care(1100, 1 / 36, 0.3, 130, 60, True), Care(500, 1 / 16, 1.0, 65, 8, False)

Fitting = Generator[Progress, None, list[Optimum]]


def lay_cells(model: DustModel, care: Care = FULL) -> list[Cells]:
    """They depend on the images alone, so that all models of these are fitted to the same data."""
    most = min(care.cells, MOST_CELLS_IN_ALL // len(model.images))
    return [
        Cells.around(i.observation, footprint(model), i.fwhm, most, care.pixels)
        for i in model.images
    ]


def rough_model(model: DustModel, cells: Sequence[Cells], grain: float = ROUGH_GRAIN) -> DustModel:
    signal = []
    for image, own in zip(model.images, cells, strict=True):
        found, (x, y) = image.found, own.pixel_positions - image.observation.centre[:, None]
        sky = own.expected((found.sky + found.sky_x * x + found.sky_y * y) * own.binning**2)
        signal.append((own.data - sky) / own.noise(np.maximum(own.data, 1)))
    radius = footprint(model).radius * model.kpc_per_arcsec
    extent = replace(model.extent, grain=grain * radius)
    return model.using(extent=extent, cells=cells, likelihood=Rough(np.concatenate(signal)))


def run_pilot(
    model: DustModel, pool: Evaluator, care: Care = FULL
) -> Generator[Progress, None, Arrays]:
    """All that `DustModel.calibrated` needs."""
    cells, steps = lay_cells(model, care), count(1)

    def fit(model: DustModel, starts: Floats, tolerance: float) -> Fitting:
        fitting = LeastSquares(model, pool).fit(starts, tolerance, care.iterations)
        while True:
            try:
                yield next(fitting)._replace(stage="pilot", step=next(steps))
            except StopIteration as end:
                lowest = end.value[0].log_density - RIVAL - 2 * tolerance
                return [peak for peak in end.value if peak.log_density > lowest]

    few = _two_images(model)
    fitted = rough_model(few, cells if few is model else lay_cells(few, care))
    peaks = yield from fit(fitted, fitted.guesses(), SIFTING_TOLERANCE)
    if few is not model:
        found = [dict(zip(few.parameters.names, peak.point, strict=True)) for peak in peaks[:2]]
        fitted = rough_model(model, cells)
        peaks = yield from fit(fitted, guesses.starts(model, found), SIFTING_TOLERANCE)
    # Weights that come from the data themselves favour a fit that is too faint.
    fitted = fitted.using(likelihood=Rough(np.divide(*_light_and_noise(fitted, peaks[0]))))
    peaks = yield from fit(fitted, np.array([peak.point for peak in peaks]), ROUGH_TOLERANCE)
    record: Arrays = {}
    if model.needs_pilot:
        own = [each if i.correlated else None for each, i in zip(cells, model.images, strict=True)]
        near = model.using(extent=_extent(model, pool, peaks, care), cells=own)
        rough, followed = fitted, peaks[0]
        starts = [peak.point[None] for peak in peaks[:3]] + near.mirrors(followed.point[None])[-1:]
        fitted = FieldLearner(near, pool, NUGGET).learn(followed)
        peaks = yield from fit(fitted, np.concatenate(starts), care.tolerance)
        if (adrift := _drift(rough, followed, peaks[0]) > MOST_DRIFT) or care.twice:
            nugget, around = (LARGE_NUGGET, followed) if adrift else (NUGGET, peaks[0])
            starts = starts if adrift else [peak.point[None] for peak in peaks]
            fitted = FieldLearner(near, pool, nugget).learn(around)
            peaks = yield from fit(fitted, np.concatenate(starts), care.tolerance)
        assert isinstance(fitted.likelihood, Correlated)
        record = fitted.likelihood.to_arrays([i.suffix for i in model.images if i.correlated])
        record["extent"] = np.array(astuple(_extent(model, pool, peaks, care)))
    points = np.array([peak.point for peak in peaks])
    return record | {"peak_names": np.array(model.parameters.names), "peaks": points}


def _two_images(model: DustModel) -> DustModel:
    """The main image and the bluest other one are enough to choose among the starts."""
    others = sorted((i for i in model.images if i is not model.main), key=lambda i: i.wavelength)
    dropped = tuple(image.suffix for image in others[1:])
    if not dropped or any(root.endswith(dropped) for root in model.parameters.tied.values()):
        return model
    kept = [not image.suffix.endswith(dropped) for image in model.images]
    changes = {
        "data": list(compress(model.config.sections, kept)),
        "parameters": {
            n: s for n, s in model.parameters.specs().items() if not n.endswith(dropped)
        },
    }
    few = DustModel(
        model.config.model_copy(update=changes), model.data | {"names": model.data["names"][kept]}
    )
    return few.without_noise() if few.sampled and few.main.name == model.main.name else model


def _light_and_noise(model: DustModel, peak: Optimum) -> tuple[Floats, Floats]:
    """The galaxy's light in all images' cells, and their noise."""
    values, light, noise = model.parameters.expand(peak.values.tolist()), [], []
    for index, view in enumerate(model.views):
        assert view.cells is not None
        rays = model.rays(index, model.galaxy(values, index), values["incl"])
        light.append(
            view.cells.expected(view.rate(values) * view.shares(rays, view.placement(values)))
        )
        noise.append(view.cells.noise(light[-1] + view.cells.expected(view.sky(values))))
    return np.concatenate(light), np.concatenate(noise)


def _drift(model: DustModel, rough: Optimum, final: Optimum) -> float:
    """The rms fractional difference between two fits, where the galaxy is well above the noise."""
    (before, noise), (after, _) = (_light_and_noise(model, peak) for peak in (rough, final))
    scale = np.hypot(before, noise / MOST_DRIFT)
    return float(np.linalg.norm((after - before) / scale) / np.linalg.norm(before / scale))


def _extent(model: DustModel, pool: Evaluator, peaks: Sequence[Optimum], care: Care) -> Extent:
    """The grid need only hold the galaxies that the data allow."""
    fitter, rng = LeastSquares(model, pool), np.random.default_rng(0)
    draws = np.concatenate([fitter.draw(peak, 100, rng) for peak in peaks])
    values = model.parameters.expand(draws.T)
    near = Extent.of(lambda name: tuple(np.percentile(values[name], [2, 98])), model)
    return replace(near, grain=care.grain * footprint(model).radius * model.kpc_per_arcsec)
