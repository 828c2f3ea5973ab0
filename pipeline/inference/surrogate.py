"""A cheap imitation of the ln posterior, fitted to the values seen during burn-in.

It is top - |r(x)|^2 / 2, with r linear plus a small neural network. As in a least-squares fit,
a narrow curved valley is then just a smooth r passing through zero, and no spurious peak can
rise above `top`. It only steers proposals: its errors cost time, and never bias the chain.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from rt_core.dispatch import load_kernel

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
SPARE_RESIDUALS = 8  # at least


class _Pass(Protocol):
    """See `_network.pyx`."""

    levels: Singles

    def slopes(self) -> Singles: ...

    def gradients(self, by_level: Singles) -> list[Singles]: ...


_run: Callable[..., _Pass] = load_kernel(f"{__package__}._network").Pass


class Network(NamedTuple):
    """The weights [input, output] of each layer."""

    first: Singles
    second: Singles
    third: Singles
    height: Singles

    @staticmethod
    def gaussian(d: int, random: Random) -> "Network":
        """Close to a unit Gaussian."""
        width, residuals = 16 * (1 + min(d // 4, 5)), 16 * math.ceil((d + SPARE_RESIDUALS) / 16)
        first = random.normal(0, 0.5 / math.sqrt(d), (1 + d, width))
        second = random.normal(0, 1 / math.sqrt(width), (width + 1, width))
        third = random.normal(0, 0.3 / math.sqrt(width), (1 + d + width, residuals))
        third[1 : 1 + d] = np.eye(d, residuals)
        return Network(*(w.astype(np.float32) for w in (first, second, third, np.zeros(1))))

    def output(self, y: Singles) -> Singles:
        return np.concatenate([part.levels for part in self._passes(y)]) + self.height

    def slope(self, y: Singles) -> Singles:
        """The output's gradient by the inputs."""
        return np.concatenate([part.slopes() for part in self._passes(y)])

    def gradient(self, y: Singles, pull: Callable[[Singles], Singles]) -> "Network":
        """By the weights, of a loss whose derivative by each point's output is `pull(output)`."""
        run = _run(self.first, self.second, self.third, y)
        by_output = pull(run.levels + self.height)
        return Network._make([*run.gradients(by_output), by_output.sum(keepdims=True)])

    def shrink(self, factor: float) -> None:
        """In place, and all but the linear part and the height."""
        for weights in (self.first, self.second, self.third[len(self.first) :]):
            weights *= factor

    def _passes(self, y: Singles) -> Iterator[_Pass]:
        for start in range(0, max(len(y), 1), BATCH):
            yield _run(self.first, self.second, self.third, y[start : start + BATCH])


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
        return ((x - self.centre) @ self.whitening).astype(np.float32, order="C")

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
        uses = random.multinomial(iterations * BATCH, odds.astype(float) / odds.sum(dtype=float))
        batches = random.permutation(np.repeat(np.arange(len(x)), uses)).reshape(-1, BATCH)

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
    mean, square = np.zeros_like(weights), np.zeros_like(weights)
    for count, batch in enumerate(batches, 1):
        slope = np.concatenate([layer.ravel() for layer in gradient(network, batch)])
        mean += 0.1 * (slope - mean)
        square += 0.01 * (slope * slope + 1e-12 - square)
        rate = LEARNING_RATE * min(count / 30, 1) * (1 - count / (len(batches) + 1))
        weights -= rate * (1 - 0.99**count) ** 0.5 * mean / np.sqrt(square)
        network.shrink(1 - WEIGHT_DECAY * rate)
    return network
