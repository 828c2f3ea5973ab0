"""A cheap imitation of the ln posterior, fitted to the values seen during burn-in.

It is top - |r(x)|^2 / 2, with r linear plus a small neural network. As in a least-squares fit,
a narrow curved valley is then just a smooth r passing through zero, and no spurious peak can
rise above `top`. It only steers proposals: its errors cost time, and never bias the chain.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats
from .mixture import Mixture
from .target import Random

Singles = NDArray[np.floating[Any]]

BATCH = 256
LEARNING_RATE = 0.01
# Errors beyond these pull no harder (Huber's loss). Too low a value traps walkers, whereas too
# high a one only wastes an offer.
PULL_LIMITS = (-1.5, 0.5)
WEIGHT_DECAY = 0.04
SPARE_RESIDUALS = 8


class Network(NamedTuple):
    """Each matrix has its biases in the last row."""

    first: Singles
    second: Singles
    third: Singles
    linear: Singles
    height: Singles

    @staticmethod
    def gaussian(d: int, random: Random) -> "Network":
        """Close to a unit Gaussian."""
        width, residuals = 16 * (1 + min(d // 4, 5)), d + SPARE_RESIDUALS

        def layer(inputs: int, outputs: int, gain: float) -> Floats:
            return random.normal(0, gain / np.sqrt(inputs), (inputs + 1, outputs))

        layers = layer(d, width, 0.5), layer(width, width, 1), layer(width, residuals, 0.3)
        return Network(
            *(w.astype(np.float32) for w in (*layers, np.eye(d, residuals), np.zeros(1)))
        )

    def output(self, y: Singles) -> Singles:
        hidden = _squareplus(_apply(self.second, _squareplus(_apply(self.first, y))[0]))[0]
        return self._finish(y, hidden)[0]

    def gradient(self, y: Singles, pull: Callable[[Singles], Singles]) -> "Network":
        """Of a loss whose derivative by each point's output is `pull(output)`."""
        inner, inner_root = _squareplus(_apply(self.first, y))
        outer, outer_root = _squareplus(_apply(self.second, inner))
        output, residual = self._finish(y, outer)
        by_output = pull(output)
        by_residual = -residual * by_output[:, None]
        by_outer = by_residual @ self.third[:-1].T * ((outer + 0.5) / outer_root)
        by_inner = by_outer @ self.second[:-1].T * ((inner + 0.5) / inner_root)
        return Network(
            _by_weights(y, by_inner),
            _by_weights(inner, by_outer),
            _by_weights(outer, by_residual),
            y.T @ by_residual,
            by_output.sum(keepdims=True),
        )

    def _finish(self, y: Singles, hidden: Singles) -> tuple[Singles, Singles]:
        residual = _apply(self.third, hidden) + y @ self.linear
        return self.height - np.einsum("ij,ij->i", residual, residual) / 2, residual


def _squareplus(u: Singles) -> tuple[Singles, Singles]:
    """A smooth ramp through zero, and the root r for which its slope is (ramp + 1/2) / r."""
    root = np.sqrt(u * u + 1)
    return 0.5 * (u + root - 1), root


def _apply(layer: Singles, inputs: Singles) -> Singles:
    return np.asarray(inputs @ layer[:-1] + layer[-1])


def _by_weights(inputs: Singles, by_outputs: Singles) -> Singles:
    return np.concatenate([inputs.T @ by_outputs, by_outputs.sum(axis=0, keepdims=True)])


class Surrogate(NamedTuple):
    centre: Floats
    whitening: Floats
    top: float
    network: Network

    @staticmethod
    def blank(frame: Mixture, top: float, random: Random) -> "Surrogate":
        """The Gaussian of a one-component mixture."""
        network = Network.gaussian(frame.centres.shape[1], random)
        return Surrogate(frame.centres[0], frame.whitening[0].T.copy(), top, network)

    def inputs(self, x: Floats) -> Singles:
        return ((x - self.centre) @ self.whitening).astype(np.float32)

    def log_density(self, x: Floats) -> Floats:
        return self.network.output(self.inputs(x)).astype(float) + self.top

    def trained(
        self, x: Floats, log_density: Floats, depth: float, iterations: int, random: Random
    ) -> "Surrogate":
        """Fitted to these values. Where both lie over `depth` below the top, neither matters."""
        y = self.inputs(x)
        truth = np.maximum(log_density - self.top, -1e4).astype(np.float32)
        floor = float(truth.max()) - depth

        def relevance(output: Singles, wanted: Singles) -> Singles:
            return np.asarray(1 + np.tanh((np.maximum(output, wanted) - floor) / 6))

        before = self.network.output(y)
        odds = (0.02 + relevance(before, truth)) * (1 + np.minimum(np.abs(before - truth), 3.0))
        odds = odds.astype(float)
        batches = random.choice(len(x), (iterations, BATCH), p=odds / odds.sum())

        def gradient(network: Network, batch: Any) -> Network:
            wanted = truth[batch]
            return network.gradient(
                y[batch],
                lambda output: np.clip(output - wanted, *PULL_LIMITS) * relevance(output, wanted),
            )

        return self._replace(network=_adam(self.network, gradient, list(batches)))


def _adam(
    start: Network, gradient: Callable[[Network, Any], Network], batches: Sequence[Any]
) -> Network:
    """Adam (Kingma & Ba 2015), with a rate that ramps up and then falls to zero."""
    weights = np.concatenate([layer.ravel() for layer in start])
    pieces = np.split(weights, np.cumsum([layer.size for layer in start])[:-1])
    network = Network(
        *(piece.reshape(layer.shape) for piece, layer in zip(pieces, start, strict=True))
    )
    decaying = start.first.size + start.second.size + start.third.size
    mean, square = np.zeros_like(weights), np.zeros_like(weights)
    for count, batch in enumerate(batches, 1):
        slope = np.concatenate([layer.ravel() for layer in gradient(network, batch)])
        mean += 0.1 * (slope - mean)
        square += 0.01 * (slope * slope + 1e-12 - square)
        rate = LEARNING_RATE * min(count / 30, 1) * (1 - count / (len(batches) + 1))
        weights -= rate * (1 - 0.99**count) ** 0.5 * mean / np.sqrt(square)
        weights[:decaying] *= 1 - WEIGHT_DECAY * rate
    return network
