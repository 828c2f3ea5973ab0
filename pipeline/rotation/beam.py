"""Beam smearing: the nodes on the sky over which each measured velocity is a mean."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..arrays import Arrays, Floats
from ..data.psf import FWHM_PER_SIGMA
from ..errors import InputError

FAINTEST = 1e-4  # of its peak: where a beam ends
NODE_SPACING = 0.9  # of the beam's sigma, far from the centre
# Along the major and minor axes: the spacing at the centre, as a share of that far from it, and
# over how many nodes it grows. An inclined disc's velocities change fastest across the major axis.
REFINEMENT = ((0.25, 5.0), (0.15, 8.0))
MOST_WEIGHTS = 60_000_000
CHUNK = 2000  # positions


class Beam:
    """A Gaussian with the FWHMs and position angle in `data["beam"]`.

    With `beam_beta` it is a Moffat profile instead, and with `beam_image` that image.
    """

    def __init__(self, data: Arrays) -> None:
        major, minor, angle = data["beam"]
        self.sigma = float(minor / FWHM_PER_SIGMA)
        self._image, self._beta = data.get("beam_image"), data.get("beam_beta")
        if self._image is not None:
            self._from_sky = data["beam_to_pixels"]
            self._middle = (np.array(self._image.shape)[:, None] - 1) / 2
            lit = np.nonzero(self._image > FAINTEST * self._image.max()) - self._middle
            self.radius = self.sigma + np.hypot(*np.linalg.solve(self._from_sky, lit[::-1])).max()
            return
        self._from_sky = axes(angle) / np.array([[major], [minor]]) * 2  # to half-widths
        if self._beta is None:
            self.radius = major / 2 * np.sqrt(-np.log2(FAINTEST))
        else:
            reach = (FAINTEST ** (-1 / self._beta) - 1) / (2 ** (1 / self._beta) - 1)
            self.radius = major / 2 * np.sqrt(reach)

    def __call__(self, offsets: Floats) -> Floats:
        """What a source gives at offsets [east or north, ...] from it, relative to the peak."""
        scaled = self._from_sky @ offsets
        if self._image is not None:
            from scipy.ndimage import map_coordinates

            found = map_coordinates(self._image, scaled[::-1] + self._middle, mode="grid-constant")
            return np.asarray(found / self._image.max())
        squared = np.sum(scaled**2, axis=0)
        if self._beta is None:
            return np.asarray(2**-squared)
        return np.asarray((1 + (2 ** (1 / self._beta) - 1) * squared) ** -self._beta)


def axes(pa: float) -> Floats:
    """The matrix from (east, north) to (major, minor), and back."""
    sine, cosine = np.sin(np.radians(pa)), np.cos(np.radians(pa))
    return np.array([[sine, cosine], [cosine, -sine]])


class Apertures(NamedTuple):
    """The patches of sky, such as pixels, bins or fibres, from which measurements were taken."""

    positions: Floats  # [sample, east or north]
    owner: NDArray[np.intp]  # the measurement that each sample belongs to
    shares: Floats

    @classmethod
    def at(cls, positions: Floats, owner: NDArray[np.intp] | None = None) -> "Apertures":
        owner = np.arange(len(positions)) if owner is None else owner
        return cls(positions, owner, 1 / np.bincount(owner)[owner])

    def widened(self, diameter: float | None) -> "Apertures":
        """Each sample becomes a circular fibre, by Gauss's rule in its area."""
        if not diameter:
            return self
        areas, weights = np.polynomial.legendre.leggauss(3)
        turns = np.exp(2j * np.pi * (np.arange(8) + np.arange(3)[:, None] / 2) / 8)
        offsets = (diameter / 2 * np.sqrt((1 + areas[:, None]) / 2) * turns).ravel()
        positions = self.positions[:, None] + np.column_stack([offsets.real, offsets.imag])
        shares = np.outer(self.shares, np.repeat(weights / 16, 8))
        return Apertures(positions.reshape(-1, 2), self.owner.repeat(len(offsets)), shares.ravel())


def velocity_apertures(data: Arrays) -> Apertures:
    if "owner" in data:
        rows, columns = np.nonzero(data["owner"] >= 0)
        positions = np.column_stack([columns, rows, np.ones(len(rows))]) @ data["to_sky"].T
        return Apertures.at(positions.astype(float), data["owner"][rows, columns].astype(np.intp))
    return Apertures.at(data["row_positions"], data["row_owner"]).widened(float(data["fibre"]))


def integrate(beam: Beam, data: Arrays, *sets: Apertures) -> tuple[Floats, Floats, list[Any]]:
    """Nodes [node, east or north], their areas, and for each set a sparse matrix [measurement,
    node] that turns their surface brightness into what is measured.

    The nodes form a grid along the initial guess's axes, which grows smoothly finer towards its
    centre, so that the trapezoidal rule keeps its accuracy. Only those under a beam are made.
    """
    from scipy.sparse import csr_array

    centre = np.array([data["guess_x_c"], data["guess_y_c"]])
    frame = axes(float(data["guess_pa"]))
    positions = np.vstack([each.positions for each in sets]).round(6)
    samples, rows = np.unique(positions, axis=0, return_inverse=True)  # the sets share most
    along = frame @ (samples - centre).T
    step = NODE_SPACING * min(beam.sigma, max(float(data["guess_reach"]) / 6, beam.sigma / 3))
    (major, d_major), (minor, d_minor) = grid = [
        _graded_axis(np.abs(offsets).max() + beam.radius, step, *refinement)
        for offsets, refinement in zip(along, REFINEMENT, strict=True)
    ]
    first, stop = (
        np.array([np.searchsorted(grid[k][0], along[k] + sign * beam.radius) for k in (0, 1)])
        for sign in (-1, 1)
    )
    _check_size(int(np.prod(stop - first, axis=0).sum()))
    found = []
    for chunk in np.array_split(np.arange(len(samples)), len(samples) // CHUNK + 1):
        sample, i, j = _windows(chunk, first, stop)
        response = beam(frame @ (along[:, sample] - [major[i], minor[j]]))
        entries = sample.astype(np.int32), j * len(major) + i, response * d_major[i] * d_minor[j]
        found.append([column[response > FAINTEST] for column in entries])
    sample, cell, weight = map(np.concatenate, zip(*found, strict=True))
    del found
    cells = np.unique(cell)
    node = np.searchsorted(cells, cell).astype(np.int32)
    weight /= np.bincount(sample, weight)[sample]
    by_sample = csr_array((weight, (sample, node)), (len(samples), len(cells)))
    matrices, start = [], 0
    for each in sets:
        members = rows.ravel()[start : start + len(each.owner)]
        shape = each.owner.max() + 1, len(samples)
        matrices.append(csr_array((each.shares, (each.owner, members)), shape) @ by_sample)
        start += len(members)
    j, i = np.divmod(cells, len(major))
    return centre + np.column_stack([major[i], minor[j]]) @ frame, d_major[i] * d_minor[j], matrices


def _graded_axis(extent: float, step: float, finest: float, width: float) -> tuple[Floats, Floats]:
    """Nodes from -extent to extent, and the length that each stands for."""
    half = np.ceil(extent / step + width)
    u = np.arange(-half, half + 1)
    crowding = np.tanh(u / width)
    nodes = step * (u - (1 - finest) * width * crowding)
    return nodes, step * (1 - (1 - finest) * (1 - crowding**2))


def _windows(
    samples: NDArray[np.intp], first: NDArray[np.intp], stop: NDArray[np.intp]
) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.intp]]:
    """Each sample, repeated for every pair of indices from its `first` up to its `stop`."""
    counts = np.prod(stop[:, samples] - first[:, samples], axis=0)
    sample = samples.repeat(counts)
    rank = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
    j, i = np.divmod(rank, stop[0, sample] - first[0, sample])
    return sample, first[0, sample] + i, first[1, sample] + j


def _check_size(weights: int) -> None:
    if weights > MOST_WEIGHTS:
        raise InputError(
            f"smearing this field takes {weights:,} weights, and the limit is {MOST_WEIGHTS:,}; "
            "keep every second pixel along each axis, or crop the wings of the PSF"
        )
