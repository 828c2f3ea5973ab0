"""The dusty-disc model: one galaxy, seen in one image or in several."""

import copy
import math
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from rt_core import Galaxy, montecarlo
from rt_core.arrays import Singles
from rt_core.rays import Rays

from ..arrays import Arrays, Floats, Seeds
from ..data.observation import Observation
from ..model import Evaluation, FluxCoordinate, Model
from ..parameters import ParameterSet, in_order
from . import guesses, priors
from .camera import Placement
from .cells import Cells
from .config import DustConfig
from .galaxy import Components
from .imaging import Extent
from .likelihood import Correlated, Plain
from .observation import Exposure, exposures, reference
from .view import View

if TYPE_CHECKING:
    from ..inference.interfaces import Evaluator, Progress

FINEST = 4
MORE_PHOTONS, MOST_PHOTONS = 4, 10**10
MOST_RESIDUALS = 32_768  # of an image's independent pixels; more are summed in runs
REMEMBERED = 4  # pictures of each image, within one batch

Values = dict[str, Any]
Picture = Callable[[int, Galaxy, float, Placement, int], Singles]


class DustModel(Model):
    """As built, it takes every pixel as independent. `calibrated` gives it its structure field.

    An image's flux coordinate is the log of the light that reaches its fitted pixels, which the
    data fix however opaque the dust is.
    """

    least_squares = True
    has_pilot = True

    def __init__(self, config: DustConfig, data: Arrays) -> None:
        self.config, self.data = config, data
        self.images = exposures(config, data)
        self.main = reference(self.images)
        self.components = Components.of(config, self.images)
        self.parameters = ParameterSet(priors.slots(config, data), config.parameters)
        self.sampled = self.parameters.free
        self.orderings = priors.orderings(self.parameters, data)
        self.kpc_per_arcsec = float(data["kpc_per_arcsec"])
        priors.check_size(self.parameters, self.main, self.kpc_per_arcsec)
        self.d25 = config.target.d25 and config.target.d25 * self.kpc_per_arcsec
        self.needs_pilot = any(image.correlated for image in self.images)
        self.noisy = config.engine.name == "montecarlo"
        self._photons, self.parts = config.engine.photons, config.engine.parts
        self.flux_coordinates = tuple(
            FluxCoordinate(name, *((-0.7, 0.7) if image.found.detected else (-3, 3)))
            for image in self.images
            if (name := "log_L" + image.suffix) in self.parameters.names
            and name not in self.parameters.tied.values()
        )
        self._in_flux_coordinates: frozenset[str] = frozenset()
        self._peaks: list[dict[str, float]] = []
        self.likelihood = Plain()  # of the images that are fitted in cells
        extent = Extent.of(lambda name: priors.span(self.parameters, name), self)
        self._look(extent, 0, [None] * len(self.images))

    def _look(self, extent: Extent, level: int, cells: Sequence[Cells | None]) -> None:
        self.extent, self.level = extent, level
        self.views = [
            View(image, self.main, self.kpc_per_arcsec, extent, level, own, self._sharpest_g(image))
            for image, own in zip(self.images, cells, strict=True)
        ]

    def _sharpest_g(self, image: Exposure) -> float:
        if (name := "g" + image.suffix) not in self.parameters.slots:
            return image.optics.g
        return max(priors.span(self.parameters, name), key=abs)

    def using(
        self,
        *,
        extent: Extent | None = None,
        level: int | None = None,
        cells: Sequence[Cells | None] | None = None,
        likelihood: Plain | None = None,
    ) -> Self:
        """The same parameters and priors, with another grid or likelihood."""
        model = copy.copy(self)
        model.likelihood = likelihood or self.likelihood
        if extent or cells or level is not None:
            cells = cells or [view.cells for view in self.views]
            model._look(extent or self.extent, self.level if level is None else level, cells)
        return model

    def on(self, observations: Sequence[Observation]) -> Self:
        """For pictures of the model on other pixels."""
        model = copy.copy(self)
        pairs = zip(self.images, observations, strict=True)
        model.images = [replace(image, observation=seen) for image, seen in pairs]
        model.main = model.images[[image is self.main for image in self.images].index(True)]
        return model.using(cells=[None] * len(self.images))

    def without_noise(self) -> Self:
        model = copy.copy(self)
        model.noisy, model.parts = False, 1
        return model

    def pilot(self, pool: "Evaluator") -> "Generator[Progress, None, Arrays]":
        from .pilot import run_pilot

        return run_pilot(self.without_noise(), pool)

    def calibrated(self, record: Arrays) -> Self:
        model = copy.copy(self)
        names = record["peak_names"].tolist()
        model._peaks = [dict(zip(names, peak, strict=True)) for peak in record["peaks"].tolist()]
        if not self.needs_pilot:
            return model
        cells = [
            Cells.from_arrays(image.observation, record, image.suffix) if image.correlated else None
            for image in self.images
        ]
        suffixes = [image.suffix for image in self.images if image.correlated]
        likelihood = Correlated.from_arrays([each for each in cells if each], record, suffixes)
        return model.using(
            extent=Extent(*record["extent"].tolist()), cells=cells, likelihood=likelihood
        )

    def variant(self, config: DustConfig, data: Arrays) -> "DustModel":
        """Another model of the same images, with this one's likelihood and grid."""
        other = DustModel(config, data).without_noise()
        other._peaks = self._peaks[:1]
        cells = [
            view.cells and replace(view.cells, observation=image.observation)
            for view, image in zip(self.views, other.images, strict=True)
        ]
        return other.using(
            extent=self.extent, level=self.level, cells=cells, likelihood=self.likelihood
        )

    def stand_in(self) -> Self:
        from .pilot import FULL, lay_cells, rough_model

        if not self.needs_pilot:
            return self
        return cast(Self, rough_model(self, lay_cells(self), FULL.grain))

    def follow_up(self, pool: "Evaluator") -> "Generator[Progress, None, Arrays]":
        from .follow_up import follow_up

        return follow_up(self.without_noise(), pool)

    def weigh_rivals(
        self, pool: "Evaluator", evidence: Arrays
    ) -> "Generator[Progress, None, Arrays] | None":
        from .follow_up import weigh_layer

        return weigh_layer(self, pool, evidence) if self.components.thick_dust else None

    def refined(self) -> Self | None:
        if not self.noisy:
            return None if self.level == FINEST else self.using(level=self.level + 1)
        if (photons := MORE_PHOTONS * self._photons) > MOST_PHOTONS:
            return None
        model = copy.copy(self)
        model._photons, model.parts = photons, montecarlo.batches(photons)
        return model

    def reparameterised(self) -> Self:
        model = copy.copy(self)
        model._in_flux_coordinates = frozenset(each.name for each in self.flux_coordinates)
        return model

    def guesses(self) -> Floats:
        return guesses.starts(self, self._peaks)

    def mirrors(self, points: Floats) -> list[Floats]:
        return guesses.mirrors(self, points)

    def evaluate(self, points: Floats, seeds: Seeds) -> Evaluation:
        """Neighbouring rows share whatever transfer and pictures they have in common."""

        @lru_cache(REMEMBERED * len(self.views))
        def trace(index: int, galaxy: Galaxy, inclination: float, seed: int) -> Rays:
            return self.rays(index, galaxy, inclination, seed)

        @lru_cache(REMEMBERED * len(self.views))
        def picture(index: int, galaxy: Galaxy, incl: float, at: Placement, seed: int) -> Singles:
            return self.views[index].shares(trace(index, galaxy, incl, seed), at)

        rows = zip(points.tolist(), seeds.tolist(), strict=True)
        scored = [self._score(point, seed if self.noisy else 0, picture) for point, seed in rows]
        return Evaluation(*map(np.array, zip(*scored, strict=True)))

    def tally(self, point: Floats, seed: int, parts: range) -> NDArray[np.int64]:
        """All images' tallies, end to end."""
        values = self.parameters.expand(point.tolist())
        return np.concatenate(
            [
                view.imager.tally(
                    self.galaxy(values, i), values["incl"], self._photons, seed, parts
                ).ravel()
                for i, view in enumerate(self.views)
            ]
        )

    def finish(self, point: Floats, tally: NDArray[np.int64]) -> Evaluation:
        start = 0

        def picture(index: int, galaxy: Galaxy, incl: float, at: Placement, seed: int) -> Singles:
            nonlocal start
            imager = self.views[index].imager
            shape = (2, *imager.tally_shape(galaxy, incl))
            own, start = tally[start : start + math.prod(shape)], start + math.prod(shape)
            rays = imager.tallied_rays(own.reshape(shape), self._photons)
            return self.views[index].shares(rays, at)

        return Evaluation(*(np.array([field]) for field in self._score(point.tolist(), 0, picture)))

    def galaxy(self, values: Mapping[str, float], image: int = 0) -> Galaxy:
        """From the values of all parameters, fixed and tied ones too."""
        return self.components.galaxy(values, self.images[image])

    def rays(self, image: int, galaxy: Galaxy, inclination: float, seed: int = 0) -> Rays:
        view = self.views[image]
        if not self.noisy:
            return view.engine.trace(galaxy, inclination)
        tally = view.imager.tally(galaxy, inclination, self._photons, seed, None)
        return view.imager.tallied_rays(tally, self._photons)

    def expand(self, free: Mapping[str, float]) -> Values:
        """The free parameters' values, with the fixed and tied ones added."""
        return self.parameters.expand(in_order(self.parameters.names, free))

    def expected(self, free: Mapping[str, float], image: int = 0) -> Floats:
        """The noise-free data on one image's cut-out."""
        values = self.expand(free)
        rays = self.rays(image, self.galaxy(values, image), values["incl"])
        return self.views[image].expected_image(rays, values)

    def parts_of_image(self, free: Mapping[str, float], image: int = 0) -> dict[str, Floats]:
        """`expected` in parts. The wing is all light that the PSF throws beyond its core."""
        values, view = self.expand(free), self.views[image]
        rays = self.rays(image, self.galaxy(values, image), values["incl"])
        direct, scattered = (
            view.light_image(part, values, view.imager.core_camera) for part in rays.split()
        )
        wing = view.light_image(rays, values) - direct - scattered
        return {
            "direct": direct,
            "scattered": scattered,
            "wing": wing,
            "sky": view.sky_image(values),
        }

    def _score(
        self, point: list[float], seed: int, picture: Picture
    ) -> tuple[float, Floats, Singles]:
        """One row of an Evaluation."""
        values, total = self.parameters.expand(point), 0.0
        residuals: list[Singles] = []
        deviates: list[Floats] = []
        for index, view in enumerate(self.views):
            galaxy, image = self.galaxy(values, index), view.image
            shares = picture(index, galaxy, values["incl"], view.placement(values), seed)
            if (name := "log_L" + image.suffix) in self._in_flux_coordinates:
                seen = max(float(shares.sum()), 1e-20)
                values[name] += math.log10(image.found.rate / seen) + image.log_unit
            with np.errstate(all="ignore"):  # an absurd luminosity overflows, and a sky may be < 0
                rate = shares * np.float32(view.rate(values)) + view.sky(values)
                if view.cells:
                    deviates.append(view.cells.deviates(view.cells.expected(rate)))
                    total += view.cells.log_normalisation
                    total += 0.0 if not view.cells.counted or rate.min() > 0 else -math.inf
                else:
                    log_likelihood, own = view.noise.score(rate)
                    total += log_likelihood
                    residuals.append(_shortened(own))
        with np.errstate(all="ignore"):
            if deviates:
                residuals.append(self.likelihood.whiten(np.concatenate(deviates)))
                total += self.likelihood.constant - np.square(residuals[-1], dtype=float).sum() / 2
        joined = np.concatenate(residuals)
        if not total > -math.inf:
            total, joined = -math.inf, np.zeros_like(joined)
        return total, np.array(in_order(self.parameters.names, values)), joined


def _shortened(residuals: Singles) -> Singles:
    if (run := math.ceil(len(residuals) / MOST_RESIDUALS)) == 1:
        return residuals
    return np.asarray(
        np.add.reduceat(residuals, np.arange(0, len(residuals), run)) / np.float32(run**0.5),
        np.float32,
    )
