"""Learning the structure field of a model's images, and their outliers, around one fit."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rt_core import SersicBulge

from ..arrays import Floats, Singles
from ..inference.interfaces import Evaluator
from ..inference.least_squares import LeastSquares, Optimum
from . import structure
from .cells import Footprint
from .likelihood import Correlated, ImageField, Plain, layout_of
from .model import DustModel, Values
from .structure import TEMPLATES, Learner, Strengths

OUTLIER, OUTLIER_RIM = 5.0, 2.5  # standard deviations; the second, beside an outlier
RAGGED = 0.15  # the structure that is allowed for, before any has been learned
GAPS = (0.4, 1.0, 3.0)  # -ln correlation between the ultraviolet's structure and the optical's
MOST_FLAGGINGS = 3
TWINS = 0.03  # in ln wavelength: even two images in one band differ a little
# A cell of counts is Gaussian if structure adds this share to its variance. A deviance depends on
# the noise itself, which a field with that much freedom could then explain away.
STRUCTURED = 0.1
LEAST_DEPTH = 0.04  # radii: even an edge-on disc is corrugated
TILT_STEP = 0.1  # degrees
TWIST_LENGTH = 0.2  # radii, over which the displacement by two arms changes sign


def footprint(model: DustModel, values: Values | None = None) -> Footprint:
    """As measured on the main image, or with the centre and angle of a fit."""
    found = model.main.found
    at = values or {"dx": found.dx, "dy": found.dy, "pa": found.pa}
    east, north = np.linalg.solve(model.main.observation.sky_to_pixels, [at["dx"], at["dy"]])
    radius = found.radius if found.detected else (model.config.target.d25 or 2 * found.radius) / 2
    return Footprint(east, north, at["pa"], radius, found.axis_ratio)


class FieldLearner:
    """Ultraviolet and optical images are learned apart."""

    def __init__(self, model: DustModel, pool: Evaluator, nugget: float = 0.0) -> None:
        self._model, self._pool, self._nugget = model, pool, nugget
        self._cells = [view.cells for view in model.views if view.cells]
        self._indices = [index for index, view in enumerate(model.views) if view.cells]
        images = [model.images[index] for index in self._indices]
        kinds = [image.ultraviolet for image in images]
        self._groups = [
            [n for n, k in enumerate(kinds) if k == kind] for kind in sorted(set(kinds))
        ]
        self._bands = np.log([image.wavelength for image in images])
        self._bands += TWINS * self._bands.argsort(kind="stable").argsort()
        self._blurs = [image.fwhm / footprint(model).radius for image in images]
        self._extra: list[Floats] = []

    def learn(self, peak: Optimum) -> DustModel:
        """The model with the field that suits this fit."""
        model, point = self._model.using(likelihood=Plain()), peak.point
        values = model.parameters.expand(peak.values.tolist())
        fields = [image_field(model, index, values) for index in self._indices]
        pairs = list(zip(self._cells, fields, strict=True))
        residuals = [c.deviates(f.expected) - c.mean_deviates(f.expected) for c, f in pairs]
        linear = self._gaussian_where(model, fields, [np.ones(len(c), bool) for c in self._cells])
        jacobian = LeastSquares(linear, self._pool).linearise(point).jacobian
        edges = np.cumsum([len(each) for each in self._cells])
        freedom = np.split(jacobian[-edges[-1] - len(point) : -len(point)], edges[:-1])
        self._extra = list(map(_first_outliers, residuals, fields, self._blurs))

        found = [self._learn_group(group, fields, residuals, freedom) for group in self._groups]
        layout = layout_of(self._cells, fields, self._bands)
        order = np.concatenate(self._groups).argsort()
        joined = [_joined(found, order, gap) for gap in GAPS[: 1 if len(found) == 1 else None]]
        if len(joined) > 1:
            given = np.concatenate(residuals), np.vstack(freedom), np.concatenate(self._extra)
            joined.sort(key=lambda field: -structure.log_marginal(layout, field, *given))
        fields = [field._replace(extra=own) for field, own in zip(fields, self._extra, strict=True)]
        added = structure.variances(layout, joined[0]).sum(axis=0) + np.concatenate(self._extra)
        model = self._gaussian_where(model, fields, np.split(added > STRUCTURED, edges[:-1]))
        cells = [view.cells for view in model.views if view.cells]
        return model.using(likelihood=Correlated(cells, fields, joined[0]))

    def typical(self, values: Values) -> tuple[DustModel, Floats]:
        """For a forecast: the model with Gaussian cells, and an ordinary spiral's covariance."""
        model = self._model.using(likelihood=Plain())
        fields = [image_field(model, index, values) for index in self._indices]
        found = [self._learner(group, fields).typical() for group in self._groups]
        joined = _joined(found, np.concatenate(self._groups).argsort(), GAPS[1])
        layout = layout_of(self._cells, fields, self._bands)
        linear = self._gaussian_where(model, fields, [np.ones(len(c), bool) for c in self._cells])
        return linear, structure.structure_covariance(layout, joined)

    def _learner(self, group: Sequence[int], fields: Sequence[ImageField]) -> Learner:
        cells = [self._cells[n] for n in group]
        layout = layout_of(cells, [fields[n] for n in group], self._bands[group])
        blur, thickness = max(self._blurs[n] for n in group), self._model.main.found.axis_ratio
        return Learner(layout, blur, thickness, [each.counted for each in cells], self._nugget)

    def _gaussian_where(
        self, model: DustModel, fields: Sequence[ImageField], chosen: Sequence[Any]
    ) -> DustModel:
        cells = [view.cells for view in model.views]
        for index, own, field, where in zip(
            self._indices, self._cells, fields, chosen, strict=True
        ):
            if own.counted:
                cells[index] = replace(own, frozen=where * own.noise(field.expected) ** 2)
        return model.using(cells=cells)

    def _learn_group(
        self,
        group: list[int],
        fields: list[ImageField],
        residuals: list[Floats],
        freedom: list[Floats],
    ) -> Strengths:
        def part(items: Sequence[Any]) -> list[Any]:
            return [items[n] for n in group]

        learner = self._learner(group, fields)
        given = np.concatenate(part(residuals)), np.vstack(part(freedom))
        vector = None
        for _ in range(MOST_FLAGGINGS):
            before = np.concatenate(part(self._extra))
            learned = learner.learn(*given, before, vector)
            vector = learned.vector
            for own, n in enumerate(group):
                surprise, departure = (each[learner.layout.image == own] for each in learned[2:])
                self._extra[n] = _outliers(surprise, departure, fields[n], self._blurs[n])
            if np.array_equal(before > 0, np.concatenate(part(self._extra)) > 0):
                break
        return learned.field


def _joined(groups: Sequence[Strengths], order: Any, gap: float) -> Strengths:
    """The ultraviolet images lie below the optical ones in colour, by `gap` at the least."""
    if len(groups) == 2:
        optical, ultraviolet = groups
        below = ultraviolet.colours - ultraviolet.colours.max(axis=1, keepdims=True) - gap
        groups = [optical, ultraviolet._replace(colours=below)]
    return Strengths(
        *(np.concatenate(parts, -1)[..., order] for parts in zip(*groups, strict=True))
    )


def image_field(model: DustModel, index: int, values: Values) -> ImageField:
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
    longer = light_of(stars=[replace(each, radius=1.02 * each.radius) for each in galaxy.stars])
    wider = light_of(dust=[replace(layer, radius=1.05 * layer.radius) for layer in galaxy.dust])
    # An arm or a clump that lies nearer than the mean is displaced across the major axis.
    depth = math.hypot(math.cos(math.radians(values["incl"])), LEAST_DEPTH)
    tilt = values["incl"] + math.copysign(TILT_STEP, 90 - values["incl"])
    tilted = rate * view.shares(model.rays(index, galaxy, tilt), at)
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
        "shift": (moved - light) * np.float32(depth * disc.radius / step),
        "lane": (tilted - light) * np.float32(depth / math.radians(TILT_STEP)),
        "rim": (longer - light) / np.float32(math.log(1.02)),
        "dust rim": (wider - light) / np.float32(math.log(1.05)),
        "bulge": light - of_discs,
        "sky": np.full_like(light, view.image.found.rate / area),
    }
    expected, places = cells.expected(light + sky), cells.places(disc) / disc.radius
    templates = {name: cells.expected(rate) / cells.noise(expected) for name, rate in rates.items()}
    # Clumps are counted, so their scatter goes as the root of the optical depth.
    dimming = np.maximum(-templates["dust"], 0)
    templates["clumps"] = -np.sqrt(dimming * np.abs(templates["disc"] + templates["bulge"]))
    templates["twist"] = templates["shift"] * np.tanh(places[0] / TWIST_LENGTH)
    return ImageField(
        places=places,
        templates=np.array([templates[name] for name in TEMPLATES]),
        autocovariance=cells.autocovariance(light + sky, light),
        expected=expected,
        extra=np.zeros(len(cells)),
    )


def _first_outliers(residuals: Floats, field: ImageField, blur: float) -> Floats:
    surprise = residuals / np.hypot(np.sqrt(field.autocovariance.sum()), RAGGED * field.light)
    surprise /= max(1.4826 * np.median(np.abs(surprise)), 1)
    return _outliers(surprise, residuals, field, blur)


def _outliers(surprise: Floats, departure: Floats, field: ImageField, blur: float) -> Floats:
    """The variance that silences each star or bad pixel, and a star's rim."""
    flagged = np.abs(surprise) > OUTLIER
    gaps = np.hypot(*(field.places[:, flagged, None] - field.places[:, None]))
    flagged |= (surprise > OUTLIER_RIM) & (gaps < 3 * blur).any(axis=0)
    return np.where(flagged, (3 * departure) ** 2, 0)
