"""The pilot fit: it finds the posterior's peaks, and learns the structure field around the best.

A rough fit from several starts gives the first templates. Field and fit are then improved in turn.
"""

import math
from collections.abc import Generator, Sequence
from dataclasses import astuple, replace
from typing import Any

import numpy as np

from rt_core import SersicBulge

from ..arrays import Arrays, Floats, Singles
from ..inference.interfaces import Evaluator, Progress
from ..inference.least_squares import LeastSquares, Optimum
from . import structure
from .cells import Cells, Footprint
from .imaging import Extent
from .likelihood import Correlated, ImageField, Plain, Rough, layout_of
from .model import DustModel, Values
from .structure import TEMPLATES, Learner, Strengths

MOST_CELLS, MOST_CELLS_IN_ALL = 1100, 3600  # of one image, and of all together
ROUGH_GRAIN, GRAIN = 1 / 14, 1 / 36  # the finest detail along the major axis, in radii
ROUGH_TOLERANCE = 1.0
RIVAL = 25.0  # a peak that is lower by this much in ln posterior is dropped
ROUNDS = 2
OUTLIER, OUTLIER_RIM = 5.0, 2.5  # standard deviations; the second, beside an outlier
RAGGED = 0.15  # the structure that is allowed for, before any has been learned
GAPS = (0.4, 1.0, 3.0)  # -ln correlation between the ultraviolet's structure and the optical's

Fitting = Generator[Progress, None, list[Optimum]]


def run_pilot(model: DustModel, pool: Evaluator) -> Generator[Progress, None, Arrays]:
    """All that `DustModel.calibrated` needs."""
    return _Pilot(model, pool).run()


def footprint(model: DustModel, values: Values | None = None) -> Footprint:
    """As measured on the main image, or with the centre and angle of a fit."""
    found = model.main.found
    at = values or {"dx": found.dx, "dy": found.dy, "pa": found.pa}
    east, north = np.linalg.solve(model.main.observation.sky_to_pixels, [at["dx"], at["dy"]])
    radius = found.radius if found.detected else (model.config.target.d25 or 2 * found.radius) / 2
    return Footprint(east, north, at["pa"], radius, found.axis_ratio)


def lay_cells(model: DustModel) -> list[Cells]:
    """They depend on the images alone, so that all models of these are fitted to the same data."""
    most = min(MOST_CELLS, MOST_CELLS_IN_ALL // len(model.images))
    return [Cells.around(i.observation, footprint(model), i.fwhm, most) for i in model.images]


def rough_model(model: DustModel, cells: Sequence[Cells], grain: float = ROUGH_GRAIN) -> DustModel:
    signal = []
    for image, own in zip(model.images, cells, strict=True):
        found, (x, y) = image.found, own.pixel_positions - image.observation.centre[:, None]
        sky = own.expected((found.sky + found.sky_x * x + found.sky_y * y) * own.binning**2)
        signal.append((own.data - sky) / own.noise(np.maximum(own.data, 1)))
    radius = footprint(model).radius * model.kpc_per_arcsec
    extent = replace(model.extent, grain=grain * radius, cosine=model.extent.cosine / 2)
    return model.using(extent=extent, cells=cells, likelihood=Rough(np.concatenate(signal)))


class _Pilot:
    def __init__(self, model: DustModel, pool: Evaluator) -> None:
        self.model, self.pool, self.cells = model, pool, lay_cells(model)
        self.chosen = [i for i, image in enumerate(model.images) if image.correlated]
        kinds = [model.images[i].ultraviolet for i in self.chosen]
        self.groups = [[n for n, k in enumerate(kinds) if k == kind] for kind in sorted(set(kinds))]
        self._vectors: dict[int, Floats] = {}
        self._extra: list[Floats] = []
        self._iterations = 0

    def run(self) -> Generator[Progress, None, Arrays]:
        model = rough_model(self.model, self.cells)
        peaks = yield from self._fit(model, model.guesses(), ROUGH_TOLERANCE)
        record: Arrays = {}
        cells = [own if i in self.chosen else None for i, own in enumerate(self.cells)]
        for turn in range(ROUNDS if self.chosen else 0):
            model = model.using(extent=self._extent(model, peaks), cells=cells)
            likelihood = self._learn(model, peaks[0])
            model = model.using(likelihood=likelihood)
            starts = [peak.point[None] for peak in peaks[:3]]
            starts += [] if turn else model.mirrors(peaks[0].point[None])[-1:]
            peaks = yield from self._fit(model, np.concatenate(starts), 0.3)
            peaks = [peak for peak in peaks if peak.log_density > peaks[0].log_density - RIVAL]
            record = self._record(likelihood, self._extent(model, peaks))
        names, points = self.model.parameters.names, [peak.point for peak in peaks]
        return record | {"peak_names": np.array(names), "peaks": np.array(points)}

    def _fit(self, model: DustModel, starts: Floats, tolerance: float) -> Fitting:
        fitting = LeastSquares(model, self.pool).fit(starts, tolerance)
        while True:
            try:
                progress = next(fitting)
            except StopIteration as end:
                return list(end.value)
            self._iterations += 1
            yield progress._replace(stage="pilot", step=self._iterations)

    def _extent(self, model: DustModel, peaks: Sequence[Optimum]) -> Extent:
        """The grid need only hold the galaxies that the data allow."""
        fitter, rng = LeastSquares(model, self.pool), np.random.default_rng(0)
        rivals = [peak for peak in peaks if peak.log_density > peaks[0].log_density - RIVAL]
        draws = np.concatenate([fitter.draw(peak, 100, rng) for peak in rivals])
        values = model.parameters.expand(draws.T)
        near = Extent.of(lambda name: tuple(np.percentile(values[name], [2, 98])), model)
        return replace(
            near,
            cosine=min(1.2 * near.cosine + 0.02, self.model.extent.cosine),
            grain=GRAIN * footprint(model).radius * model.kpc_per_arcsec,
        )

    def _record(self, likelihood: Correlated, extent: Extent) -> Arrays:
        record = {"extent": np.array(astuple(extent)), **likelihood.strengths._asdict()}
        for index, field in zip(self.chosen, likelihood.fields, strict=True):
            suffix = self.model.images[index].suffix
            record |= self.cells[index].to_arrays(suffix) | field.to_arrays(suffix)
        return record

    def _learn(self, model: DustModel, peak: Optimum) -> Correlated:
        cells = [self.cells[index] for index in self.chosen]
        plain = LeastSquares(model.using(likelihood=Plain()), self.pool).linearise(peak.point)
        values = model.parameters.expand(plain.values.tolist())
        fields = [survey_field(model, index, values) for index in self.chosen]
        total, count = sum(map(len, cells)), len(peak.point)
        edges = np.cumsum([len(each) for each in cells])[:-1]
        residuals = np.split(plain.residuals[-total - count : -count], edges)
        residuals = [
            r - c.mean_deviates(f.expected)
            for r, c, f in zip(residuals, cells, fields, strict=True)
        ]
        freedom = np.split(plain.jacobian[-total - count : -count], edges)
        disc = footprint(model, values)
        blurs = [model.images[index].fwhm / disc.radius for index in self.chosen]
        if not self._extra:
            self._extra = list(map(_first_outliers, residuals, fields, blurs))
        bands = np.log([model.images[index].wavelength for index in self.chosen])
        bands += 0.03 * bands.argsort(kind="stable").argsort()  # even twin images differ a little

        found = []
        for key, group in enumerate(self.groups):

            def part(items: Sequence[Any], group: Sequence[int] = group) -> list[Any]:
                return [items[n] for n in group]

            layout = layout_of(part(cells), part(fields), bands[group])
            learner = Learner(
                layout, max(part(blurs)), disc.axis_ratio, [c.counted for c in part(cells)]
            )
            for _ in range(3):
                before = np.concatenate(part(self._extra))
                learned = learner.learn(
                    np.concatenate(part(residuals)),
                    np.vstack(part(freedom)),
                    before,
                    self._vectors.get(key),
                )
                self._vectors[key] = learned.vector
                for own, n in enumerate(group):
                    here = layout.image == own
                    self._extra[n] = _outliers(
                        learned.surprise[here], learned.departure[here], fields[n], blurs[n]
                    )
                if np.array_equal(before > 0, np.concatenate(part(self._extra)) > 0):
                    break
            found.append(learned.field)
        fields = [
            field._replace(extra=extra) for field, extra in zip(fields, self._extra, strict=True)
        ]
        order = np.concatenate(self.groups).argsort()
        layout, extra = layout_of(cells, fields, bands), np.concatenate(self._extra)
        joined = [_joined(found, order, gap) for gap in GAPS[: 1 if len(found) == 1 else None]]
        if len(joined) > 1:
            given = np.concatenate(residuals), np.vstack(freedom), extra
            joined.sort(key=lambda field: -structure.log_marginal(layout, field, *given))
        return Correlated(cells, fields, joined[0])


def _joined(groups: Sequence[Strengths], order: Any, gap: float) -> Strengths:
    """The ultraviolet images lie below the optical ones in colour, by `gap` at the least."""
    if len(groups) == 2:
        optical, ultraviolet = groups
        below = ultraviolet.colours - ultraviolet.colours.max(axis=1, keepdims=True) - gap
        groups = [optical, ultraviolet._replace(colours=below)]
    return Strengths(
        *(np.concatenate(parts, -1)[..., order] for parts in zip(*groups, strict=True))
    )


def survey_field(model: DustModel, index: int, values: Values) -> ImageField:
    """The templates of one image's structure, and its noise, around these values."""
    view, galaxy = model.views[index], model.galaxy(values, index)
    cells, at, disc = view.cells, view.placement(values), footprint(model, values)
    assert cells is not None
    rate, rays = np.float32(view.rate(values)), model.rays(index, galaxy, values["incl"])
    light, sky = rate * view.shares(rays, at), view.sky(values)

    def light_of(**changes: Any) -> Singles:
        return rate * view.shares(model.rays(index, replace(galaxy, **changes), values["incl"]), at)

    discs = [source for source in galaxy.stars if not isinstance(source, SersicBulge)]
    share = sum(s.luminosity for s in discs) / sum(s.luminosity for s in galaxy.stars)
    of_discs = np.float32(share) * light_of(stars=discs) if share < 1 else light
    dustier = light_of(dust=[replace(layer, tau=1.1 * layer.tau) for layer in galaxy.dust])
    angle, step = math.radians(disc.pa), 0.05 * view.image.fwhm
    dx, dy = step * view.observation.sky_to_pixels @ [-math.cos(angle), math.sin(angle)]
    moved = rate * view.shares(rays, at._replace(dx=at.dx + dx, dy=at.dy + dy))
    area = (
        math.pi
        * disc.radius**2
        * disc.axis_ratio
        / (view.observation.pixel_scale * cells.binning) ** 2
    )
    rates = {
        "disc": of_discs,
        "dust": (dustier - light) / np.float32(math.log(1.1)),
        "shift": (moved - light) * np.float32(disc.radius / step),
        "bulge": light - of_discs,
        "sky": np.full_like(light, view.image.found.rate / area),
    }
    expected = cells.expected(light + sky)
    return ImageField(
        places=cells.places(disc) / disc.radius,
        templates=np.array([cells.expected(rates[name]) for name in TEMPLATES])
        / cells.noise(expected),
        autocovariance=cells.autocovariance(light + sky, light),
        expected=expected,
        extra=np.zeros(len(cells)),
    )


def _first_outliers(residuals: Floats, field: ImageField, blur: float) -> Floats:
    light = field.templates[[TEMPLATES.index("disc"), TEMPLATES.index("bulge")]].sum(axis=0)
    surprise = residuals / np.hypot(np.sqrt(field.autocovariance.sum()), RAGGED * light)
    surprise /= max(1.4826 * np.median(np.abs(surprise)), 1)
    return _outliers(surprise, residuals, field, blur)


def _outliers(surprise: Floats, departure: Floats, field: ImageField, blur: float) -> Floats:
    """The variance that silences each star or bad pixel, and a star's rim."""
    flagged = np.abs(surprise) > OUTLIER
    gaps = np.hypot(*(field.places[:, flagged, None] - field.places[:, None]))
    flagged |= (surprise > OUTLIER_RIM) & (gaps < 3 * blur).any(axis=0)
    return np.where(flagged, (3 * departure) ** 2, 0)
