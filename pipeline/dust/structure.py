"""The structure field: arms and clumps as a Gaussian process on the cells' residuals.

In units of each cell's noise, the covariance is

    C = s^2 N + sum over terms of a^2 t t' (1 + d) exp(-d),    d^2 = (dx / lx)^2 + (dz / lz)^2

where x runs along the major axis and z across it, and each template t comes from a pilot fit.
Images of one galaxy share its structure, the less the further apart their wavelengths are.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, lapack, solve_triangular

from ..arrays import Floats, Singles


class Term(NamedTuple):
    name: str
    template: str
    kernel: str
    typical: float  # its amplitude in an ordinary spiral
    spread: float  # of its ln amplitude, beyond what all terms share
    most: float


TERMS = (
    Term("knots", "disc", "fine", 0.03, 1.0, 0.5),
    Term("clumps", "clumps", "fine", 0.05, 1.0, 0.5),
    Term("arms", "disc", "broad", 0.05, 0.5, 0.3),
    Term("dust arms", "dust", "broad", 0.08, 0.7, 0.4),
    Term("warp", "shift", "broad", 0.015, 0.5, 0.2),
    Term("lane", "lane", "broad", 0.03, 0.5, 0.3),
    Term("rim", "rim", "broad", 0.003, 0.7, 0.03),
    Term("dust rim", "dust rim", "broad", 0.015, 0.5, 0.2),
    Term("rings", "disc", "even", 0.06, 0.5, 0.3),
    Term("dust rings", "dust", "even", 0.08, 0.7, 0.4),
    Term("twist", "twist", "even", 0.015, 0.5, 0.2),
    Term("ring lane", "lane", "even", 0.03, 0.5, 0.3),
    Term("bulge", "bulge", "even", 0.005, 1.5, 0.15),
    Term("sky", "sky", "sky", 0.003, 2.0, 1.0),
)
TEMPLATES = ("disc", "dust", "clumps", "shift", "twist", "lane", "rim", "dust rim", "bulge", "sky")
SHARED_SPREAD = 2.0  # of ln amplitude, from smooth galaxies to ragged ones
BAND_SPREAD = 0.25  # of ln amplitude, between images of the same stars
NOISE_SPREAD = 0.1  # of ln s
LENGTH_SPREAD = 0.7
FARTHEST = 25  # lengths; beyond, products would underflow, which is slow
# Radii. Longer and stronger structure would stand in for the smooth model, and set it adrift.
LONGEST = (0.08, 0.08, 0.16, 0.8)  # fine and broad, along x and z
SKY_LENGTH = 0.15  # radii
MOST_ITERATIONS = 12
TOLERANCE = 0.2  # gain in ln marginal likelihood

# Which of the two sets of lengths each kernel uses
_SCALES = {"fine": 0, "broad": 1, "even": 1}


class Layout(NamedTuple):
    """The cells of some images, joined end to end."""

    places: Floats  # [x or z, cell], in the galaxy's radii
    templates: Floats  # [template, cell], in units of the noise
    image: np.typing.NDArray[np.intp]  # [cell]
    bands: Floats  # [image]: ln wavelength, increasing by a little at least
    noise: Sequence[Floats]  # [image][cell, cell]


class Strengths(NamedTuple):
    """The field's own parameters, for each image of a layout."""

    amplitudes: Floats  # [term, image]
    noise_scales: Floats  # [image]
    lengths: Floats  # [fine or broad, x or z, image]
    colours: Floats  # [fine or broad, image]: two images correlate as exp(-|difference|)
    nuggets: Floats  # [image]: the structure that differs from cell to cell, as a share of the rest


def _kernel(name: str, layout: Layout, field: Strengths) -> tuple[Singles, Singles, Singles]:
    """The correlation, and the two shares of its distance that the lengths scale."""
    x, z = layout.places.astype(np.float32)
    x = np.abs(x) if name == "even" else x
    if name == "sky":
        lengths, between = np.full((2, len(layout.bands)), SKY_LENGTH), np.eye(len(layout.bands))
    else:
        lengths, colours = field.lengths[_SCALES[name]], field.colours[_SCALES[name]]
        between = np.exp(-np.abs(colours[:, None] - colours))
    # Images with different lengths are joined as by Paciorek & Schervish (2006).
    squares = (lengths[:, :, None] ** 2 + lengths[:, None] ** 2) / 2
    between = between * np.sqrt(lengths[:, :, None] * lengths[:, None] / squares).prod(axis=0)
    along, across = (np.square(np.subtract.outer(each, each)) for each in (x, z))
    for block, a, b in _blocks(layout):
        along[block] *= np.float32(1 / squares[0, a, b])
        across[block] *= np.float32(1 / squares[1, a, b])
    distance = np.minimum(np.sqrt(along + across), FARTHEST)
    correlation = np.exp(-distance)
    distance += 1
    correlation *= distance
    along /= distance
    across /= distance
    for block, a, b in _blocks(layout):
        correlation[block] *= np.float32(between[a, b])
    correlation.flat[:: len(x) + 1] += field.nuggets[layout.image] ** 2 * (name != "sky")
    return correlation, along, across


def _spans(layout: Layout) -> list[slice]:
    edges = np.searchsorted(layout.image, np.arange(len(layout.bands) + 1))
    return [slice(*pair) for pair in pairwise(edges)]


def _blocks(layout: Layout) -> list[tuple[tuple[slice, slice], int, int]]:
    spans = list(enumerate(_spans(layout)))
    return [((rows, columns), a, b) for a, rows in spans for b, columns in spans]


def _profiles(layout: Layout, field: Strengths) -> Floats:
    """[term, cell]: each term's standard deviation, with its sign."""
    templates = layout.templates[[TEMPLATES.index(term.template) for term in TERMS]]
    return np.asarray(field.amplitudes[:, layout.image] * templates)


def _members(kernel: str) -> list[int]:
    return [index for index, term in enumerate(TERMS) if term.kernel == kernel]


_KERNELS = tuple(dict.fromkeys(term.kernel for term in TERMS))
# Single precision rounds each element by this share of the diagonal, which must not matter.
_ROUNDING = 2e-6


def structure_covariance(layout: Layout, field: Strengths) -> Floats:
    profiles = _profiles(layout, field).astype(np.float32)
    total = np.zeros((len(layout.image), len(layout.image)), np.float32)
    for name in _KERNELS:
        own = profiles[_members(name)]
        total += _kernel(name, layout, field)[0] * (own.T @ own)
    return np.asarray(total, float)


def add_noise(covariance: Floats, layout: Layout, field: Strengths, extra: Floats) -> Floats:
    """In place. `extra` is the variance that sets outliers aside."""
    covariance.flat[:: len(covariance) + 1] += _ROUNDING * covariance.diagonal() + extra
    for span, noise, scale in zip(_spans(layout), layout.noise, field.noise_scales, strict=True):
        covariance[span, span] += scale**2 * noise
    return covariance


def cholesky(covariance: Floats) -> Floats:
    """The lower factor. It overwrites its argument."""
    factor, failure = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)
    if failure:
        raise np.linalg.LinAlgError("the structure's covariance is not positive definite")
    return np.asarray(factor)


def log_marginal(
    layout: Layout, field: Strengths, residuals: Floats, freedom: Floats, extra: Floats
) -> float:
    """See `Learner.learn` for the arguments."""
    covariance = structure_covariance(layout, field) + freedom @ freedom.T
    factor = cholesky(add_noise(covariance, layout, field, extra))
    whitened = solve_triangular(factor, residuals, lower=True, check_finite=False)
    return float(-whitened @ whitened / 2 - np.log(factor.diagonal()).sum())


def variances(layout: Layout, field: Strengths) -> Floats:
    """[term, cell]"""
    return _profiles(layout, field) ** 2


class Learned(NamedTuple):
    field: Strengths
    vector: Floats  # to start from another time
    surprise: Floats  # each cell's departure from what the others predict, in their sigma
    departure: Floats  # the same, in units of the noise


class Learner:
    """Finds the field of images that show the same stars, by the marginal likelihood.

    The model's parameters are linearised and integrated out. Newton's method uses the average
    information matrix (Gilmour, Thompson & Cullis 1995, Biometrics 51, 1440).
    """

    def __init__(
        self,
        layout: Layout,
        blur: float,
        thickness: float,
        counted: Sequence[bool],
        nugget: float = 0.0,
    ) -> None:
        """`blur` is the PSF's width and `thickness` the disc's apparent one, in radii."""
        self.layout, self._images = layout, len(layout.bands)
        self._nuggets = np.full(len(layout.bands), nugget)
        images = self._images
        typical = np.log([term.typical for term in TERMS]).repeat(images)
        fine = max(blur, 0.015)
        lengths = [fine, fine, math.hypot(0.09, blur), math.hypot(2.5 * thickness, blur)]
        self._mean = np.concatenate([typical, np.zeros(images), np.log([*lengths, 0.03, 0.02])])
        most = np.log([term.most for term in TERMS]).repeat(images)
        longest = np.log(np.maximum(LONGEST, 1.5 * np.array(lengths)))
        self._most = np.concatenate([most, np.full(images, np.inf), longest, [5, 5]])
        on_galaxy = np.array([term.kernel != "sky" for term in TERMS], float)
        terms = SHARED_SPREAD**2 * np.outer(on_galaxy, on_galaxy)
        terms += np.diag([term.spread**2 for term in TERMS])
        own = np.diag(np.where(on_galaxy, BAND_SPREAD, 1.0).repeat(images) ** 2)
        spreads = [1e-3 if each else NOISE_SPREAD for each in counted]
        others = np.diag(np.square([*spreads, *[LENGTH_SPREAD] * 4, 1.5, 1.5]))
        covariance = block_diag(np.kron(terms, np.ones((images, images))) + own, others)
        self._precision = np.linalg.inv(covariance)

    def typical(self) -> Strengths:
        """Those of an ordinary spiral."""
        return self.strengths(self._mean)

    def strengths(self, vector: Floats) -> Strengths:
        images, values = self._images, np.exp(vector)
        amplitudes, scales, lengths, rates = np.split(
            values, np.cumsum([len(TERMS) * images, images, 4])
        )
        return Strengths(
            amplitudes.reshape(-1, images),
            scales,
            lengths.reshape(2, 2, 1).repeat(images, 2),
            rates[:, None] * (self.layout.bands - self.layout.bands.min()),
            self._nuggets,
        )

    def learn(
        self, residuals: Floats, freedom: Floats, extra: Floats, start: Floats | None = None
    ) -> Learned:
        """`freedom` [cell, parameter] is how the residuals move with each unit-normal parameter."""
        vector = self._mean if start is None else start
        best, step = -math.inf, np.zeros(len(vector))
        for _ in range(MOST_ITERATIONS):
            trial = np.minimum(vector + step, self._most)
            score, gradient, information, inverse = self._score(trial, residuals, freedom, extra)
            offset = trial - self._mean
            score -= offset @ self._precision @ offset / 2
            if score < best:
                step /= 3
                continue
            vector, best, diagonal, pull = (
                trial,
                score,
                inverse.diagonal().copy(),
                inverse @ residuals,
            )
            gradient -= self._precision @ offset
            uncertainty = np.linalg.inv(information + self._precision)
            free = (vector < self._most) | (gradient < 0)
            step = np.zeros(len(vector))
            step[free] = np.linalg.solve(
                (information + self._precision)[free][:, free], gradient[free]
            )
            if step @ gradient / 2 < TOLERANCE:
                break
            step /= max(np.abs(step).max() / 1.2, 1)
        # A variance that is itself uncertain is larger on average than at its likeliest.
        widened, terms = vector.copy(), slice(len(TERMS) * self._images)
        widened[terms] += np.minimum(uncertainty.diagonal()[terms], 0.25)
        departure = pull / diagonal
        surprise = departure / np.sqrt(np.maximum(1 / diagonal - extra, 1e-6))
        return Learned(self.strengths(np.minimum(widened, self._most)), vector, surprise, departure)

    def _score(
        self, vector: Floats, residuals: Floats, freedom: Floats, extra: Floats
    ) -> tuple[float, Floats, Floats, Floats]:
        """ln marginal likelihood, its gradient and information by `vector`, and C's inverse."""
        layout, field, spans = self.layout, self.strengths(vector), _spans(self.layout)
        profiles = _profiles(layout, field).astype(np.float32)
        kernels = {name: _kernel(name, layout, field) for name in _KERNELS}
        parts = {
            n: k[0] * (profiles[_members(n)].T @ profiles[_members(n)]) for n, k in kernels.items()
        }
        covariance = freedom @ freedom.T
        covariance += sum(parts.values())
        factor = cholesky(add_noise(covariance, layout, field, extra))
        log_determinant = 2 * np.log(factor.diagonal()).sum()
        inverse = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
        inverse += np.tril(inverse, -1).T
        pull = inverse @ residuals
        pull32 = pull.astype(np.float32)
        excess = np.outer(pull32, pull32)  # the gradient by C, doubled
        excess -= inverse.T.astype(np.float32)

        gradient, moves = np.zeros(len(vector)), np.zeros((len(vector), len(pull)))
        images, first_length = self._images, (len(TERMS) + 1) * self._images
        for name, (correlation, along, across) in kernels.items():
            weighted = correlation * excess
            for term in _members(name):
                profile = profiles[term]
                slopes = profile * (weighted @ profile)
                spread = [
                    profile * ((profile * pull32)[span] @ correlation[span]) for span in spans
                ]
                for image, span in enumerate(spans):
                    gradient[term * images + image] = slopes[span].sum()
                    moves[term * images + image] = spread[image]
                    moves[term * images + image, span] += np.sum(spread, axis=0)[span]
            if name == "sky":
                continue
            for axis, share in enumerate((along, across)):
                share *= parts[name]
                gradient[first_length + 2 * _SCALES[name] + axis] += np.vdot(share, excess) / 2
                moves[first_length + 2 * _SCALES[name] + axis] += share @ pull32
            colours, index = field.colours[_SCALES[name]], first_length + 4 + _SCALES[name]
            for (rows, columns), a, b in _blocks(layout):
                if gap := abs(colours[a] - colours[b]):
                    block = parts[name][rows, columns]
                    gradient[index] -= gap * np.einsum("ij,ij", block, excess[rows, columns]) / 2
                    moves[index, rows] -= gap * (block @ pull32[columns])
        for image, (span, noise) in enumerate(zip(spans, layout.noise, strict=True)):
            index, variance = len(TERMS) * images + image, field.noise_scales[image] ** 2
            gradient[index] = variance * np.einsum("ij,ij", noise, excess[span, span])
            moves[index, span] = 2 * variance * (noise @ pull[span])
        score = -(residuals @ pull + log_determinant) / 2
        return float(score), gradient, moves @ inverse @ moves.T / 2, inverse
