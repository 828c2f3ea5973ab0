"""The initial guess at a velocity field: its geometry, its local scatter and its outliers.

It uses nothing but the data, so that all variants of the model share what it finds.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares
from scipy.spatial import KDTree

from ..arrays import Arrays, Bools, Floats
from .kernel import Flow, Quadrature, default_knots
from .residuals import spacing

ANGLE_WIDTHS = {"pa": 90.0, "incl": 25.0, "bar_angle": 90.0}
LIMITS = {"incl": (10.0, 85.0)}
MAD_TO_SD = 1.4826
SPEED_SCALE = 300.0  # km/s: the ridge that steadies coefficients with no data
INDEPENDENT_POINTS = 100  # what a correlated field is taken to be worth, against the weak priors
MOST_POINTS = 2000  # in the search for the geometry
OUTLYING = 6.0  # standard deviations
CLEARLY_BETTER = 1.3  # a ratio of scatters
LEAST_SCATTER = 0.5  # km/s


@dataclass(frozen=True)
class Points:
    x: Floats
    y: Floats
    v: Floats
    dv: Floats
    where: Quadrature

    def thinned(self, most: int) -> "Points":
        chosen = np.random.default_rng(0).permutation(len(self.v))[:most]
        return Points(
            self.x[chosen], self.y[chosen], self.v[chosen], self.dv[chosen], self.where.of(chosen)
        )

    @property
    def positions(self) -> Floats:
        return np.column_stack([self.x, self.y])


def initial_guess(data: Arrays, bar: bool = False) -> Arrays:
    """Rough values `guess_*`, and for each point `scatter` and `outlier`."""
    median = float(np.median(data["v"]))
    where = Quadrature.at(data["x"], data["y"])
    points = Points(data["x"], data["y"], data["v"] - median, data["dv"], where)
    geometry, reach = _find_geometry(points.thinned(MOST_POINTS), bool(data.get("centred")))
    terms = default_knots(len(points.v))
    circular = Flow("spline", terms, False, 0, reach, reach).design(geometry, points.where)
    coefficients, weights = _fit_robustly(circular, points)
    if np.sum(circular[:, 1:] ** 2 @ coefficients[1:]) < 0:
        geometry["pa"] += 180
    model = _fit_harmonics(points, geometry, reach, weights)
    outlier, scatter = _find_outliers(points, model)
    guesses = geometry | {
        "pa": geometry["pa"] % 360,
        "v_sys": median + coefficients[0],
        "reach": np.percentile(disc_radii(geometry, points.where)[~outlier], 99),
        "spacing": spacing(points.positions),
    }
    if bar:
        guesses["bar_angle"] = _find_bar(points.thinned(MOST_POINTS), geometry, reach)
    return _rounded(guesses) | {"outlier": outlier, "scatter": scatter.round(2)}


def through_beam(data: Arrays, where: Quadrature) -> Arrays:
    """The geometry again. A beam makes a disc look more face-on, and may displace its centre."""
    v = data["v"] - data["guess_v_sys"]
    points = Points(data["x"], data["y"], v, data["dv"], where).thinned(MOST_POINTS)
    start = {"pa": float(data["guess_pa"]), "incl": 55.0}
    start |= {n: float(data.get(f"light_{n}", data[f"guess_{n}"])) for n in ("x_c", "y_c")}
    reach = float(data["guess_reach"])
    flow = Flow("spline", 4, False, 0, reach, reach)
    light = {} if "flux" in data else {"h_light": reach / 4}
    weights = _fit_robustly(flow.design(start | light, points.where), points)[1]
    found = _fit_disc(flow, points, start, weights, bool(data["centred"]), light)
    radii = disc_radii(found | light, where)[~data["outlier"]]
    # The outermost points also see light from beyond themselves.
    reach = np.percentile(radii, 99) + data["beam"][0] / 4
    return _rounded(found | {"pa": found["pa"] % 360, "reach": reach})


def _rounded(guesses: Mapping[str, float]) -> Arrays:
    """So that another machine's arithmetic gives the same model."""
    return {f"guess_{name}": np.array(float(f"{value:.4g}")) for name, value in guesses.items()}


def disc_radii(geometry: Mapping[str, float], where: Quadrature) -> Floats:
    """Radii in the plane of the disc: the speeds of a solid body that turns at unit rate.

    Under a beam they are those of the light's centroid.
    """
    columns = Flow("polynomial", 1, True, 0, 1.0, 1.0).design(geometry, where)
    radii: Floats = np.hypot(columns[:, 1], columns[:, 2]) / np.sin(np.radians(geometry["incl"]))
    return radii


def _robust_sd(residuals: Floats) -> float:
    return MAD_TO_SD * float(np.median(np.abs(residuals)))


def _expected_scatter(residuals: Floats, dv: Floats) -> Floats:
    """The errors, widened by whatever of the residuals' bulk they do not explain."""
    excess = max(_robust_sd(residuals) ** 2 - float(np.median(dv)) ** 2, LEAST_SCATTER**2)
    return np.sqrt(dv**2 + excess)


def _robust_weights(residuals: Floats, dv: Floats) -> Floats:
    """Factors for residuals that make least squares follow a Cauchy loss."""
    return 1 / np.hypot(_expected_scatter(residuals, dv), residuals / 2.4)


def _solve(design: Floats, v: Floats, weights: Floats) -> Floats:
    weighted = design * weights[:, None]
    precision = weighted.T @ weighted + np.eye(design.shape[1]) / SPEED_SCALE**2
    return np.asarray(np.linalg.solve(precision, weighted.T @ (v * weights)), float)


def _fit_robustly(
    design: Floats, points: Points, weights: Floats | None = None
) -> tuple[Floats, Floats]:
    """Iteratively reweighted least squares: the coefficients and the last weights."""
    if weights is None:
        weights = _robust_weights(points.v, points.dv)
    for _ in range(8):
        coefficients = _solve(design, points.v, weights)
        weights = _robust_weights(points.v - design @ coefficients, points.dv)
    return coefficients, weights


def _find_geometry(points: Points, centred: bool) -> tuple[dict[str, float], float]:
    """The disc in circular rotation that fits best, and the radius of the field."""
    middle = np.median(points.positions, axis=0)
    offsets = points.positions - middle
    radius = float(np.percentile(np.hypot(*offsets.T), 95))
    plane = np.column_stack([np.ones(len(offsets)), offsets / radius])
    (_, east, north), weights = _fit_robustly(plane, points)
    start = {"pa": np.degrees(np.arctan2(east, north)), "incl": 55.0}
    start |= {"x_c": middle[0], "y_c": middle[1]}
    flow = Flow("spline", min(5, default_knots(len(offsets))), False, 0, radius, 1.3 * radius)
    found = _fit_disc(flow, points, start, weights, centred, {})
    return found, float(np.percentile(disc_radii(found, points.where), 99))


def _fit_disc(
    flow: Flow,
    points: Points,
    start: dict[str, float],
    weights: Floats,
    centred: bool,
    fixed: dict[str, float],
) -> dict[str, float]:
    """A stated centre stands unless another fits clearly better: a solid body's may be anywhere."""
    free = _fit_geometry(flow, points, start, weights, fixed)
    if not centred or np.hypot(free["x_c"], free["y_c"]) < flow.reach / 10:
        return free
    origin, angles = {"x_c": 0.0, "y_c": 0.0}, {name: free[name] for name in ("pa", "incl")}
    held = _fit_geometry(flow, points, angles, weights, fixed | origin) | origin

    def scatter(geometry: dict[str, float]) -> float:
        design = flow.design(geometry | fixed, points.where)
        return _robust_sd(points.v - design @ _fit_robustly(design, points)[0])

    return held if scatter(held) < CLEARLY_BETTER * scatter(free) else free


def _fit_geometry(
    flow: Flow,
    points: Points,
    start: dict[str, float],
    weights: Floats,
    fixed: dict[str, float] | None = None,
) -> dict[str, float]:
    """Robust least squares with weak priors about `start`."""
    origin = np.array(list(start.values()))
    widths = np.array([ANGLE_WIDTHS.get(name, flow.reach / 4) for name in start])
    bounds = (np.array([LIMITS.get(name, (-np.inf, np.inf)) for name in start]).T - origin) / widths
    worth = np.sqrt(min(1.0, INDEPENDENT_POINTS / len(points.v)))

    def geometry(shifts: Floats) -> dict[str, float]:
        return dict(zip(start, origin + shifts * widths, strict=True))

    def residuals(shifts: Floats) -> Floats:
        design = flow.design(geometry(shifts) | (fixed or {}), points.where)
        return points.v - design @ _solve(design, points.v, weights)

    def misfits(shifts: Floats) -> Floats:
        return np.append(worth * weights * residuals(shifts), shifts)

    shifts = np.zeros(len(start)).clip(*bounds)
    for _ in range(5):
        shifts = least_squares(misfits, shifts, bounds=bounds, ftol=1e-4, max_nfev=30).x
        weights = _robust_weights(residuals(shifts), points.dv)
    return geometry(shifts)


def _fit_harmonics(
    points: Points, geometry: dict[str, float], reach: float, weights: Floats
) -> Floats:
    """Velocities with free first and third harmonics, so that a bar's flow makes no outliers."""
    terms = default_knots(len(points.v))
    flow = Flow("spline", terms, True, min(terms - 1, 6), reach, reach)
    tangential = slice(-2 * flow.bar_terms, -flow.bar_terms)
    design = flow.design(geometry, points.where)
    skewed = flow.design(geometry | {"bar_angle": 45.0}, points.where)
    design[:, -flow.bar_terms :] = skewed[:, tangential]
    return design @ _fit_robustly(design, points, weights)[0]


def _find_bar(points: Points, geometry: dict[str, float], reach: float) -> float:
    """The azimuth of the best bar's major axis, along which the rotation is slowest."""
    terms = min(5, default_knots(len(points.v)))
    flow = Flow("spline", terms, False, terms, reach, reach)
    weights = _fit_robustly(flow.design(geometry, points.where), points)[1]

    def fit(angle: float) -> tuple[float, float]:
        found = _fit_geometry(flow, points, geometry | {"bar_angle": angle}, weights)
        design = flow.design(found, points.where)
        coefficients = _solve(design, points.v, weights)
        misfit = np.sum((weights * (points.v - design @ coefficients)) ** 2)
        strength = (design**2).sum(axis=0)[-2 * terms :] @ coefficients[-2 * terms :]
        return misfit, (found["bar_angle"] + (90 if strength < 0 else 0)) % 180

    return min(fit(angle) for angle in (15.0, 45.0, 75.0))[1]


def _find_outliers(points: Points, model: Floats) -> tuple[Bools, Floats]:
    """Values that stand out from their neighbours or far from the disc; and the local scatter."""
    residuals = points.v - model
    amplitude = float(np.ptp(np.percentile(model, [5, 95]))) / 2
    outlier = np.abs(residuals) > np.maximum(
        OUTLYING * _expected_scatter(residuals, points.dv), 0.3 * amplitude
    )
    # Each pass peels the rim off a clump of outliers.
    for _ in range(10):
        near = _inlying_neighbours(points, outlier)
        jumps = residuals - np.median(residuals[near[:, :12]], axis=1)
        local = MAD_TO_SD * np.median(np.abs(jumps[near]), axis=1)
        scatter = np.maximum(local, _scaled_errors(jumps, points.dv))
        # No model is exact where the field is steep.
        leeway = 0.1 * model[near[:, :12]].std(axis=1)
        found = outlier | (np.abs(jumps) > OUTLYING * np.hypot(scatter, leeway))
        if found.sum() in (outlier.sum(), len(outlier)):
            break
        outlier = found
    return outlier, np.maximum(np.sqrt(np.mean(jumps[near] ** 2, axis=1)), LEAST_SCATTER)


def _inlying_neighbours(points: Points, outlier: Bools, count: int = 32) -> NDArray[np.intp]:
    """[point, neighbour], nearest first, without the point itself."""
    inliers = np.flatnonzero(~outlier)
    near = KDTree(points.positions[inliers]).query(points.positions, min(count + 1, len(inliers)))[
        1
    ]
    return np.asarray(inliers[np.where(outlier[:, None], near[:, :-1], near[:, 1:])])


def _scaled_errors(jumps: Floats, dv: Floats) -> Floats:
    """The jumps' usual size at each error. Smooth noise has jumps well below its errors."""
    ratio = _robust_sd(jumps / dv) if dv.all() else 0.0
    return np.minimum(max(ratio, 0.3) * dv, _expected_scatter(jumps, dv)).clip(
        max(_robust_sd(jumps), LEAST_SCATTER)
    )
