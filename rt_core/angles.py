"""The fast engine's directions, and the transforms between them and cosine modes."""

from dataclasses import dataclass

import numpy as np

from .arrays import Floats, Singles

GROUP = 4  # the kernel takes cosine modes in sets of this many


@dataclass(frozen=True)
class Angles:
    """The tables that `Directions` in sweep.pxi and `Phase` in phase.pxi describe."""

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
    groups: int  # of cosine modes that are kept from order to order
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


def build_angles(polar: int, inward: int, outward: int, groups: int) -> Angles:
    mu, weight = polar_rule(polar)
    edges = azimuth_edges(inward, outward)
    width = -np.diff(edges)
    entry, leave = np.sin(edges[:-1]) / width, np.sin(edges[1:]) / width
    gain = np.where(np.arange(len(width)) == 0, 1.0, 2.0)

    orders = np.arange(GROUP * -(-len(width) // GROUP))
    analysis, synthesis = cosine_transforms(edges, len(orders))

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
        "sample_cosines": np.cos(samples),
        "sample_modes": np.cos(np.outer(samples, orders)),
    }
    singles = {name: np.ascontiguousarray(table, np.float32) for name, table in tables.items()}
    return Angles(inward=inward, groups=groups, **singles)
