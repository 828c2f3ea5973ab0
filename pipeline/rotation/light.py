"""The light that weights the velocities under a beam, as it was before the beam blurred it.

`data["flux"]` is [measurement, east or north or flux].
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..arrays import Arrays, Floats
from .beam import Apertures, Beam, axes, integrate, velocity_apertures
from .kernel import Quadrature

MOST_FITTED = 3000  # fluxes, in the fit of an exponential disc
ITERATIONS = 60
WELL_COVERED = 0.2  # of the most that fluxes bear on any node
HOT_PIXEL = 2.0  # a flux that is more times its model pulls no harder
BACKGROUND = 0.2  # of the median flux: it keeps the noise of fainter ones from growing


def smearing(data: Arrays, light: Mapping[str, float]) -> Quadrature:
    """The mean over each point's beam. With no fluxes, the kernel supplies an exponential disc."""
    beam, apertures = Beam(data), velocity_apertures(data)
    if "flux" not in data:
        nodes, _, (weights,) = integrate(beam, data, apertures)
        return Quadrature.over(nodes, np.ones(len(nodes)), weights)
    nodes, areas, (weights, blur) = integrate(
        beam, data, apertures, _flux_apertures(data, data["flux"])
    )
    brightness = _deconvolve(data["flux"][:, 2], blur, areas, _exponential(light, nodes))
    return Quadrature.over(nodes, brightness, weights)


def fit_exponential(data: Arrays) -> Arrays:
    """`light_*`: the exponential disc that, seen through the beam, best matches the fluxes."""
    from scipy.optimize import least_squares

    chosen = data["flux"][np.random.default_rng(0).permutation(len(data["flux"]))[:MOST_FITTED]]
    nodes, flux, blur = chosen[:, :2], chosen[:, 2] / _typical(chosen[:, 2]), None
    if "beam" in data:
        nodes, _, (blur,) = integrate(Beam(data), data, _flux_apertures(data, chosen))
    reach = float(data["guess_reach"])

    def disc(point: Floats) -> dict[str, float]:
        _, x_c, y_c, pa, axis_ratio, h = point
        return {"x_c": x_c, "y_c": y_c, "pa": pa, "axis_ratio": axis_ratio, "h": h}

    def misfits(point: Floats) -> Floats:
        brightness = np.exp(point[0]) * _exponential(disc(point), nodes)
        seen = brightness if blur is None else blur @ brightness
        return np.asarray(np.arcsinh(seen) - np.arcsinh(flux))

    centre = np.array([data["guess_x_c"], data["guess_y_c"]])
    start = [2.0, *centre, float(data["guess_pa"]), 0.6, reach / 3]
    low = [-10, *(centre - reach / 2), -np.inf, 0.1, reach / 30]
    high = [30, *(centre + reach / 2), np.inf, 1.0, 3 * reach]
    scale = [1, reach / 10, reach / 10, 20, 0.2, reach / 10]
    best = least_squares(misfits, start, bounds=(low, high), x_scale=scale, max_nfev=50).x
    # Rounded, so that another machine's arithmetic gives the same model.
    return {f"light_{name}": np.array(float(f"{x:.3g}")) for name, x in disc(best).items()}


def _flux_apertures(data: Arrays, flux: Floats) -> Apertures:
    return Apertures.at(flux[:, :2]).widened(float(data.get("flux_fibre", 0)))


def _typical(flux: Floats) -> float:
    return float(np.median(flux[flux > 0]))


def _exponential(disc: Mapping[str, float], positions: Floats) -> Floats:
    major, minor = axes(disc["pa"]) @ (positions - [disc["x_c"], disc["y_c"]]).T
    radius = np.hypot(major, minor / disc["axis_ratio"])
    return np.asarray(np.exp(-np.minimum(radius / disc["h"], 30)))


def _deconvolve(flux: Floats, blur: Any, areas: Floats, start: Floats) -> Floats:
    """Richardson and Lucy's iteration. Detail that the beam has erased stays as in `start`.

    A mean over the beam depends chiefly on the light's first moments there, and the blurred
    map's slope and curvature fix those, so the lost detail matters little.
    """
    flux = flux / _typical(flux)
    brightness = start * np.maximum(flux, 0).sum() / (blur @ start).sum()
    # A faint floor lets light grow where the disc has none, as in a companion or an outer ring.
    brightness += 0.01 * BACKGROUND
    measured = np.maximum(flux + BACKGROUND, BACKGROUND / 2)
    # Beyond the map's edge, where few fluxes bear on a node, it changes slowly.
    coverage = blur.sum(axis=0)
    coverage = np.maximum(coverage, WELL_COVERED * areas * np.max(coverage / areas))
    for _ in range(ITERATIONS):
        ratios = np.minimum(measured / (blur @ brightness + BACKGROUND), HOT_PIXEL)
        brightness *= 1 + (ratios - 1) @ blur / coverage
    return np.asarray(brightness)
