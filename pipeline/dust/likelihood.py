"""The likelihood of the cells of all images together, from their deviates."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import blas, lapack

from ..arrays import Arrays, Bools, Floats, Singles
from . import structure
from .cells import Cells
from .structure import TEMPLATES, Layout, Strengths

ROUGH_STRUCTURE = 0.1  # of the galaxy's light in each cell
ROUGH_TAIL = 2.0  # standard deviations, beyond which a cell pulls no harder
# Structure moves light about, and cannot be the galaxy itself. A Gaussian field does not know that,
# so the share of an image's light that the model may lack or exceed has a soft limit.
FLUX_LEEWAY, FLUX_SOFTNESS = 0.15, 0.04
FLUX_SIGMAS = 3  # of the noise in that share, which the limit also allows


class Plain:
    """Independent cells."""

    constant = 0.0

    def whiten(self, deviates: Floats) -> Singles:
        return deviates.astype(np.float32)


class Rough(Plain):
    """For a first fit: it forgives structure and stars, but knows nothing of their correlation."""

    def __init__(self, signal_to_noise: Floats) -> None:
        self._scale = 1 / np.hypot(1, ROUGH_STRUCTURE * np.maximum(signal_to_noise, 0))

    def whiten(self, deviates: Floats) -> Singles:
        scaled = deviates * self._scale
        return super().whiten(scaled * np.sqrt(2 / (1 + np.hypot(1, scaled / ROUGH_TAIL))))


class ImageField(NamedTuple):
    """What a pilot fit found in one image's cells."""

    places: Floats  # as in a Layout
    templates: Floats
    autocovariance: Floats  # of the pixels' noise
    expected: Floats  # the pilot's data
    extra: Floats  # variance, where a cell is an outlier

    @property
    def light(self) -> Floats:
        """The galaxy's, in units of the noise."""
        return np.asarray(sum(self.templates[TEMPLATES.index(n)] for n in ("disc", "bulge")))


def layout_of(cells: Sequence[Cells], fields: Sequence[ImageField], bands: Floats) -> Layout:
    return Layout(
        np.hstack([each.places for each in fields]),
        np.hstack([each.templates for each in fields]),
        np.arange(len(cells)).repeat([len(each) for each in cells]),
        bands,
        [c.noise_covariance(f.autocovariance) for c, f in zip(cells, fields, strict=True)],
    )


class Correlated(Plain):
    """Gaussian deviates with a frozen covariance C = L L'.

    For counts, ln L is Cash's, plus (r - b)' (1 - C^-1) (r - b) / 2, where r are the roots of the
    deviances and b their expectation. It is bounded above, and is Cash's where there is no
    structure. Completing the square makes it least squares again.
    """

    def __init__(
        self,
        cells: Sequence[Cells],
        fields: Sequence[ImageField],
        strengths: Strengths,
        used: Bools | None = None,
    ) -> None:
        """Only the cells that are `used` count."""
        self.cells, self.fields, self.strengths = cells, fields, strengths
        self._used = slice(None) if used is None else np.flatnonzero(used)
        pairs = zip(cells, fields, strict=True)
        self.mean = np.concatenate([c.mean_deviates(f.expected) for c, f in pairs])
        self.extra = np.concatenate([each.extra for each in fields])
        factor, mean = self.factor(), self.mean[self._used]
        along = factor.T @ mean
        log_determinant = np.log(factor.diagonal()).sum()
        inverse = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
        self._offset = (along - inverse @ mean).astype(np.float32)
        self._whitening = np.asfortranarray(inverse, np.float32)
        self.constant = float((along @ along - mean @ mean) / 2 - log_determinant)
        self._light = self._light_by_image()
        power = np.maximum(np.square(self._light).sum(axis=1), 1e-12)
        self._light /= power[:, None]
        self._leeway = FLUX_LEEWAY + FLUX_SIGMAS / np.sqrt(power)

    def _light_by_image(self) -> Floats:
        """[image, used cell]: the pilot's light over the noise, in that image's sound cells."""
        light = np.concatenate([field.light for field in self.fields]) * (self.extra == 0)
        image = np.arange(len(self.cells)).repeat([len(each) for each in self.cells])
        return np.asarray((light * (image == np.arange(len(self.cells))[:, None]))[:, self._used])

    def to_arrays(self, suffixes: Sequence[str]) -> Arrays:
        """Each image's own arrays take its suffix."""
        arrays: Arrays = self.strengths._asdict()
        for cells, field, suffix in zip(self.cells, self.fields, suffixes, strict=True):
            arrays |= cells.to_arrays(suffix)
            arrays |= {name + suffix: value for name, value in field._asdict().items()}
        return arrays

    @classmethod
    def from_arrays(cls, cells: Sequence[Cells], arrays: Arrays, suffixes: Sequence[str]) -> Self:
        fields = [ImageField(*(arrays[n + each] for n in ImageField._fields)) for each in suffixes]
        return cls(cells, fields, Strengths(*(arrays[name] for name in Strengths._fields)))

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "layout"}

    @cached_property
    def layout(self) -> Layout:
        return layout_of(self.cells, self.fields, np.zeros(len(self.cells)))

    def structure_covariance(self) -> Floats:
        """In units of the cells' noise."""
        return structure.structure_covariance(self.layout, self.strengths)

    def factor(self) -> Floats:
        """L"""
        total = structure.add_noise(
            self.structure_covariance(), self.layout, self.strengths, self.extra
        )
        return structure.cholesky(np.ascontiguousarray(total[self._used][:, self._used]))

    def within(self, used: Bools) -> "Correlated":
        return Correlated(self.cells, self.fields, self.strengths, used)

    def whiten(self, deviates: Floats) -> Singles:
        chosen = deviates[self._used].astype(np.float32)
        whitened = blas.strmv(self._whitening, chosen, lower=True) + self._offset
        lacking = self._light @ deviates[self._used]
        beyond = (lacking - lacking.clip(-self._leeway, self._leeway)) / FLUX_SOFTNESS
        return np.concatenate([whitened, beyond], dtype=np.float32)

    def inferred_structure(self, deviates: Floats) -> Floats:
        """The structure's expected part in these deviates."""
        pull = self._whitening.T @ (self._whitening @ (deviates - self.mean).astype(np.float32))
        return np.asarray(self.structure_covariance() @ pull)
