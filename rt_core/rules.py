"""Quadrature rules on unit intervals, which the kernel stretches to fit each galaxy."""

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


class Heights:
    """An emitter's layers, and the cubic through them at each of `parts` sublayers to a layer."""

    def __init__(self, layers: int, parts: int, tail: float) -> None:
        place = _midpoints(layers * parts) * layers - 0.5
        first = np.clip(np.floor(place) - 1, 0, layers - 4).astype(np.intc)
        cubic = np.vander(place - first, 4) @ np.linalg.inv(np.vander(np.arange(4), 4))
        self.layers = Rule(_midpoints(layers))
        self.sublayers = Rule(_midpoints(layers * parts), 1 / (layers * parts))
        self.first_layer = first
        self.interpolation = cubic.astype(np.float32)
        self.tail = tail
