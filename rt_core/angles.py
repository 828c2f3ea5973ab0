"""The fast engine's directions, and the phase function between them."""

from dataclasses import dataclass

import numpy as np

from .arrays import Floats, Singles
from .dispatch import load_kernel

FAN: int = load_kernel("rt_core._ordinates").FAN_SIZE  # polar directions come in sets of this many
GROUP = 4  # and cosine modes in sets of this many


@dataclass(frozen=True)
class Angles:
    """The tables that `Directions` in sweep.pxi and `Phase` in scattering.pxi describe."""

    mu: Singles
    sine: Singles
    weight: Singles
    inward: int
    arc: Singles
    radial: Singles
    turn_in: Singles
    turn_out: Singles
    turn_gain: Singles
    analysis: Singles
    synthesis: Singles
    matrices: Singles
    sample_cosines: Singles
    sample_modes: Singles


def polar_rule(count: int) -> tuple[Floats, Floats]:
    """Cosines in (0, 1), by Gauss's rule in the angle from the plane."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    elevation = np.pi / 4 * (nodes + 1)
    weights = weights * np.cos(elevation)
    return np.sin(elevation), weights / weights.sum()


def azimuth_edges(inward: int, outward: int) -> Floats:
    """From pi down to 0, crowded towards 0, which is how light leaves a compact source."""
    inner = np.linspace(np.pi, np.pi / 2, inward, endpoint=False)
    return np.concatenate([inner, np.pi / 2 * np.linspace(1, 0, outward + 1) ** 1.25])


def cosine_transforms(edges: Floats, modes: int) -> tuple[Floats, Floats]:
    """[bin, mode] matrices from the bins' means to cosine modes, and back.

    The modes are those of the smoothest function that has these means.
    """
    orders = np.arange(8 * len(edges))
    integrals = edges[:, None] * np.sinc(np.outer(edges, orders) / np.pi)
    means = np.diff(integrals, axis=0) / np.diff(edges)[:, None]
    expected = means / (1.0 + orders) ** 4
    analysis = np.linalg.solve(expected @ means.T, expected)
    return analysis[:, :modes].astype(float), means[:, :modes]


def phase_modes(mu: Floats, weight: Floats, g: float, modes: int) -> Floats:
    """[mode, to mu, from mu, even or odd] for the Henyey-Greenstein function."""
    phi = (np.arange(128) + 0.5) * np.pi / 128
    transform = np.cos(np.outer(np.arange(modes), phi)) / len(phi)
    sine = np.sqrt(1 - mu**2)
    across = np.multiply.outer(np.cos(phi), np.outer(sine, sine))
    same, opposite = (
        np.einsum("mp,pij->mij", transform, (1 + g**2 - 2 * g * (across + along)) ** -1.5)
        * ((1 - g**2) * weight / 2)
        for along in (np.outer(mu, mu), -np.outer(mu, mu))
    )
    # What the quadrature misses of the sharp peak goes straight on, so photons are conserved.
    peak = same if g >= 0 else opposite
    signs = np.sign(g or 1) ** np.arange(modes)
    peak += np.multiply.outer(signs, np.diag(1 - (same[0] + opposite[0]).sum(axis=1)))
    return np.stack([(same + opposite) / 2, (same - opposite) / 2], axis=-1)


def build_angles(polar: int, inward: int, outward: int, groups: int, g: float) -> Angles:
    mu, weight = polar_rule(polar)
    edges = azimuth_edges(inward, outward)
    width = -np.diff(edges)
    entry, leave = np.sin(edges[:-1]) / width, np.sin(edges[1:]) / width
    gain = np.where(np.arange(len(width)) == 0, 1.0, 2.0)

    orders = np.arange(GROUP * -(-len(width) // GROUP))
    analysis, synthesis = cosine_transforms(edges, len(orders))

    matrices = phase_modes(mu, weight, g, GROUP * groups)
    matrices = matrices.reshape(groups, GROUP, -1, FAN, len(mu), 2).transpose(0, 2, 4, 1, 5, 3)
    samples = (np.arange(3 * len(width)) + 0.5) * np.pi / (3 * len(width))
    tables = {
        "mu": mu,
        "sine": np.sqrt(1 - mu**2),
        "weight": weight,
        "arc": width / np.pi,
        "radial": abs(entry - leave),
        "turn_in": leave * (gain - 1) + entry,
        "turn_out": leave * gain,
        "turn_gain": gain,
        "analysis": analysis,
        "synthesis": synthesis,
        "matrices": matrices,
        "sample_cosines": np.cos(samples),
        "sample_modes": np.cos(np.outer(samples, orders)),
    }
    singles = {name: np.ascontiguousarray(table, np.float32) for name, table in tables.items()}
    return Angles(inward=inward, **singles)
