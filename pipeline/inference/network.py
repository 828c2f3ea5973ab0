"""A small neural network for regression: a linear map plus two hidden layers.

It is trained by SOAP (Vyas et al. 2024, arXiv:2409.11321), which is Adam in the eigenbasis of each
layer's gradients. scikit-learn's network has neither that nor a gradient by its inputs.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats, Singles

LEARNING_RATE = 0.02  # at its peak; it falls to zero
WARM_UP = 20  # batches over which the rate rises
MOMENTUM, MEMORY = 0.9, 0.98  # Adam's two decay rates; the second also serves the eigenbases
BASIS_EVERY = 40  # batches between two eigendecompositions
RIDGE = 1e-5  # on the last layer's weights, for each point


def _with_ones(x: Singles) -> Singles:
    return np.concatenate([x, np.ones((len(x), 1), np.float32)], axis=1)


def normal_matrix(units: Singles, weights: Singles) -> Floats:
    weighted = units * np.sqrt(weights, dtype=float)[:, None]
    return np.asarray(weighted.T @ weighted + RIDGE * weights.sum() * np.eye(units.shape[1]))


class Pass(NamedTuple):
    """What each layer reads, [point, input], and the network's outputs."""

    first: Singles
    second: Singles
    last: Singles
    outputs: Singles


class Network(NamedTuple):
    """The weights [input, output] of each layer. The last reads [inputs, 1, hidden units]."""

    first: Singles
    second: Singles
    last: Singles

    @staticmethod
    def blank(inputs: int, width: int, outputs: int, random: np.random.RandomState) -> "Network":
        """Random hidden layers, and outputs that begin as copies of the inputs."""
        first = random.normal(0, 0.5 / math.sqrt(inputs), (inputs + 1, width))
        second = random.normal(0, 1 / math.sqrt(width), (width + 1, width))
        last = random.normal(0, 0.1 / math.sqrt(width), (inputs + 1 + width, outputs))
        last[: inputs + 1] = np.eye(inputs + 1, outputs)
        return Network(*(weights.astype(np.float32) for weights in (first, second, last)))

    def run(self, inputs: Singles) -> Pass:
        first = _with_ones(inputs)
        second = _with_ones(np.tanh(first @ self.first))
        last = np.concatenate([first, np.tanh(second @ self.second)], axis=1)
        return Pass(first, second, last, last @ self.last)

    def _backwards(self, run: Pass, by_outputs: Singles) -> tuple[Singles, Singles, Singles]:
        """A function's derivatives by each hidden layer's sums, and by the linear map's inputs."""
        linear = len(self.first)
        by_last = by_outputs @ self.last.T
        by_second = by_last[:, linear:] * (1 - np.square(run.last[:, linear:]))
        by_first = (by_second @ self.second[:-1].T) * (1 - np.square(run.second[:, :-1]))
        return by_first, by_second, by_last[:, : linear - 1]

    def by_inputs(self, run: Pass, by_outputs: Singles) -> Singles:
        """The gradient by the inputs of a function that has this one by the outputs."""
        by_first, _, direct = self._backwards(run, by_outputs)
        return by_first @ self.first[:-1].T + direct

    def by_weights(self, run: Pass, by_outputs: Singles) -> "Network":
        by_first, by_second, _ = self._backwards(run, by_outputs)
        return Network(run.first.T @ by_first, run.second.T @ by_second, run.last.T @ by_outputs)

    def solved(self, inputs: Singles, wanted: Singles, weights: Singles) -> "Network":
        """With the last layer that gives these outputs best, by weighted least squares."""
        units = self.run(inputs).last
        last = np.linalg.solve(
            normal_matrix(units, weights), units.T * weights.astype(float) @ wanted
        )
        return self._replace(last=last.astype(np.float32))

    def trained(
        self, gradient: Callable[["Network", Any], "Network"], batches: Sequence[Any]
    ) -> "Network":
        """After one step down the `gradient` of each batch."""
        network = Network(*(weights.copy() for weights in self))
        optimisers = [_Soap(*weights.shape) for weights in network]
        for count, batch in enumerate(batches):
            rate = LEARNING_RATE * min((count + 1) / WARM_UP, 1) * (1 - count / len(batches))
            slopes = gradient(network, batch)
            for weights, slope, optimiser in zip(network, slopes, optimisers, strict=True):
                weights -= rate * optimiser.direction(slope, count)
        return network


class _Soap:
    """One layer's running means."""

    def __init__(self, rows: int, columns: int) -> None:
        self.mean, self.square = np.zeros((2, rows, columns), np.float32)
        self.moments = [np.zeros((size, size), np.float32) for size in (rows, columns)]
        self.left, self.right = (np.eye(size, dtype=np.float32) for size in (rows, columns))

    def direction(self, gradient: Singles, count: int) -> Singles:
        if count % 4 == 0:
            for moment, side in zip(self.moments, (gradient, gradient.T), strict=True):
                moment *= MEMORY**4
                moment += side @ side.T
        if count % BASIS_EVERY == 8:
            left, right = (np.linalg.eigh(moment)[1] for moment in self.moments)
            turn_left, turn_right = left.T @ self.left, self.right.T @ right
            self.mean = turn_left @ self.mean @ turn_right
            self.square = np.square(turn_left) @ self.square @ np.square(turn_right)
            self.left, self.right = left, right
        turned = self.left.T @ gradient @ self.right
        self.mean += (1 - MOMENTUM) * (turned - self.mean)
        self.square += (1 - MEMORY) * (np.square(turned) + 1e-20 - self.square)
        step = self.mean / np.sqrt(self.square / (1 - MEMORY ** (count + 1)))
        return np.asarray(self.left @ step @ self.right.T)
