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
WEIGHT_DECAY = 0.02
SPARE_RESIDUALS = 8


class _Pass(NamedTuple):
    inner: Singles
    inner_slope: Singles
    outer: Singles
    outer_slope: Singles
    residual: Singles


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
        return self._level(self._forward(y).residual)

    def slope(self, y: Singles) -> Singles:
        """The output's gradient by the inputs."""
        state = self._forward(y)
        by_inner, _ = self._backward(state, state.residual)
        return np.asarray(-(by_inner @ self.first[:-1].T + state.residual @ self.linear.T))

    def gradient(self, y: Singles, pull: Callable[[Singles], Singles]) -> "Network":
        """By the weights, of a loss whose derivative by each point's output is `pull(output)`."""
        state = self._forward(y)
        by_output = pull(self._level(state.residual))
        by_residual = -state.residual * by_output[:, None]
        by_inner, by_outer = self._backward(state, by_residual)
        return Network(
            _by_weights(y, by_inner),
            _by_weights(state.inner, by_outer),
            _by_weights(state.outer, by_residual),
            y.T @ by_residual,
            by_output.sum(keepdims=True),
        )

    def _level(self, residual: Singles) -> Singles:
        return np.asarray(self.height - np.einsum("ij,ij->i", residual, residual) / 2)

    def _forward(self, y: Singles) -> _Pass:
        inner, inner_slope = _squareplus(_apply(self.first, y))
        outer, outer_slope = _squareplus(_apply(self.second, inner))
        residual = _apply(self.third, outer) + y @ self.linear
        return _Pass(inner, inner_slope, outer, outer_slope, residual)

    def _backward(self, state: _Pass, by_residual: Singles) -> tuple[Singles, Singles]:
        by_outer = by_residual @ self.third[:-1].T * state.outer_slope
        return by_outer @ self.second[:-1].T * state.inner_slope, by_outer


def _squareplus(u: Singles) -> tuple[Singles, Singles]:
    """A smooth ramp through zero, and its slope."""
    root = np.sqrt(u * u + 1)
    ramp = 0.5 * (u + root)
    return ramp - 0.5, ramp / root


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
        return np.add(self.network.output(self.inputs(x)), self.top, dtype=np.float64)

    def slope(self, x: Floats) -> Floats:
        return np.asarray(self.network.slope(self.inputs(x)) @ self.whitening.T)

    def narrowest(self, x: Floats) -> Floats:
        """A root of the inverse of the mean curvature, which is the slope's second moment."""
        slopes = self.network.slope(self.inputs(x)).astype(float)
        curvature = slopes.T @ slopes / len(x) + 0.01 * np.eye(x.shape[1])
        return np.array(np.linalg.inv(self.whitening @ np.linalg.cholesky(curvature)).T, float)

    def trained(
        self, x: Floats, log_density: Floats, depth: float, iterations: int, random: Random
    ) -> "Surrogate":
        """Fitted to these values. Where both lie over `depth` below the top, neither matters."""
        y = self.inputs(x)
        top = float(log_density.max())
        truth = np.maximum(log_density - top, -1e4).astype(np.float32)

        def relevance(output: Singles, wanted: Singles) -> Singles:
            return np.asarray(1 + np.tanh((np.maximum(output, wanted) + depth) / 6))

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

        return self._replace(top=top, network=_adam(self.network, gradient, list(batches)))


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
