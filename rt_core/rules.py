"""Quadrature rules on unit intervals, which the kernel stretches to fit each galaxy."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from .arrays import Floats

WIDEST = 16  # floats in the widest vector


class Rule:
    """Nodes and weights, padded so that the kernel can read whole vectors."""

    def __init__(self, nodes: Floats, weights: Floats | float = 0.0) -> None:
        self.count = len(nodes)
        self.table = np.zeros((2, self.count + WIDEST), np.float32)
        self.table[0, : self.count] = nodes
        self.table[1, : self.count] = weights


def _midpoints(count: int) -> Floats:
    return (np.arange(count) + 0.5) / count


def edges(cells: int, crowding: float = 0.0) -> Rule:
    """Cell edges on [0, 1]; the last cell is 1 - `crowding` of the first one's width."""
    t = np.linspace(0, 1, cells + 1)
    return Rule((t - crowding * t**5 / 5) / (1 - crowding / 5))


def _tapered(count: int, low: float, high: float, power: int) -> tuple[Floats, Floats]:
    """Nearly even nodes on [0, 1], that close up within `low` and `high` nodes of its ends."""
    fine = 64
    s = _midpoints(count * fine) * count
    spacing = np.ones_like(s)
    if low:
        spacing *= np.tanh(s / low)
    spacing *= np.tanh((count - s) / high) ** power
    place = np.concatenate([[0], np.cumsum(spacing)]) / spacing.sum()
    middle = np.arange(count) * fine + fine // 2
    weights = spacing[middle] + spacing[middle - 1]
    return place[middle], weights / weights.sum()


def inner_slices(count: int) -> Rule:
    """For an even function that ends like a square root, as the chords of a circle do."""
    nodes, weights = _tapered(count, 0, 3.4, 1)
    return Rule(nodes, weights)


def outer_slices(count: int) -> Rule:
    return Rule(*_tapered(count, 3, 1.1, 1))


def chord(count: int) -> Rule:
    """On [-1, 1], crowded at the near end, where only a skin of an opaque disc shines."""
    nodes, weights = _tapered(count, 5, 4, 3)
    return Rule(2 * nodes - 1, 2 * weights)


@lru_cache(maxsize=256)
def gauss(count: int) -> Rule:
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return Rule((nodes + 1) / 2, weights / 2)


class Heights:
    """An emitter's layers, and how each one's light is shared among `parts` sublayers."""

    def __init__(self, layers: int, parts: int) -> None:
        place = _midpoints(layers * parts) * layers - 0.5
        first = np.clip(np.floor(place) - 1, 0, layers - 4).astype(np.intc)
        cubic = np.vander(place - first, 4) @ np.linalg.inv(np.vander(np.arange(4), 4))
        around = first[:, None] + np.arange(4)
        weights = np.bincount(around.ravel(), cubic.ravel())
        self.layers = Rule(_midpoints(layers), weights / (layers * parts))
        self.sublayers = Rule(_midpoints(layers * parts))
        self.first_layer = first
        self.interpolation = (cubic / weights[around]).astype(np.float32)


@dataclass(frozen=True, kw_only=True)
class EmitterRules:
    """What `SliceRules` in slices.pxi and `RowRules` in rows.pxi describe."""

    inner_slices: Rule
    outer_slices: Rule
    chord: Rule
    near_flank: Rule
    far_flank: Rule
    heights: Heights
    entries: int
