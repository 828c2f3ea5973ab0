"""The compiled velocity-field kernel, and the shapes of what it takes."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rt_core.dispatch import load_kernel

from ..arrays import Floats, Seeds

Groups = NDArray[np.int32]  # [point, member]: a point's neighbours, then the point itself

# The fields of the kernel's structs, in order, with what holds in a model that lacks them
GEOMETRY = {"pa": 0.0, "incl": 90.0, "x_c": 0.0, "y_c": 0.0}
GEOMETRY |= {"r_turn": 1.0, "bar_angle": 0.0, "h_light": np.inf}
NOISE = {
    "sigma_los": 0.0,
    "l_los": 1e-6,
    "fine_share": 0.0,
    "white_scale": 1.0,
    "blur_scale": 0.0,
    "l_noise": 1.0,
}
CURVES = {"polynomial": "c_{}_{}", "spline": "s_{}_{}", "arctan": "v_{}_max"}

BENDING = {"v_rot": 1.0, "v_app": 1.0, "v_exp": 0.3, "v_2t": 0.5, "v_2r": 0.5}  # per `roughness`

TURNOVER_SPEED = 300.0  # km/s: the width of the prior on the amplitude of a spline's rise

FAR_AWAY = 1e9  # arcsec: a placeholder here is uncorrelated with every real point


class Quadrature(NamedTuple):
    """Where the disc's velocity is found, and how each point averages over those nodes."""

    nodes: Floats  # [node, east or north or surface brightness]
    weights: Any = None  # sparse [point, node]; None if the nodes are the points

    @classmethod
    def at(cls, x: ArrayLike, y: ArrayLike) -> "Quadrature":
        columns = np.broadcast_arrays(x, y, 1.0)
        return cls(np.column_stack([np.ravel(column) for column in columns]).astype(float))

    @classmethod
    def over(cls, positions: Floats, brightness: Floats, weights: Any) -> "Quadrature":
        """In the types that the kernel takes, and without the nodes that no point sees."""
        seen = np.unique(weights.indices)
        weights = weights[:, seen].astype(np.float32).sorted_indices()
        weights.indices = weights.indices.astype(np.int32)
        weights.indptr = weights.indptr.astype(np.int32)
        return cls(np.column_stack([positions, brightness])[seen], weights)

    def of(self, points: NDArray[Any]) -> "Quadrature":
        """For these points alone, in their order."""
        if self.weights is None:
            return Quadrature(self.nodes[points])
        return self.over(self.nodes[:, :2], self.nodes[:, 2], self.weights[points])


class Kernel(Protocol):
    BLOCK: int
    KNOT_WARP: float

    def marginalise(
        self,
        layout: dict[str, Any],
        quadrature: Quadrature,
        points: Floats,
        groups: Groups,
        geometry: Floats,
        noise: Floats,
        bends: Floats,
        means: Floats,
        sd: Floats,
        seeds: Seeds,
    ) -> tuple[Floats, Floats]: ...

    def design(
        self, layout: dict[str, Any], geometry: Floats, quadrature: Quadrature
    ) -> Floats: ...

    def group_weights(self, points: Floats, groups: Groups, noise: Floats) -> Floats: ...


_kernel = cast(Kernel, load_kernel(f"{__package__}._rotation"))


def _pack(fields: Mapping[str, float], values: Mapping[str, Any], rows: int) -> Floats:
    packed = np.empty((rows, len(fields)))
    for column, (name, default) in enumerate(fields.items()):
        packed[:, column] = values.get(name, default)
    return packed


def default_knots(count: int) -> int:
    return int(np.clip(round(np.sqrt(count) / 3), 3, 10))


def knot_radii(knots: int) -> Floats:
    """From the centre to the last knot, which is at 1."""
    warped = np.linspace(0, 1 / (1 + _kernel.KNOT_WARP), knots + 1)
    return _kernel.KNOT_WARP * warped / (1 - warped)


def _spline_bends(knots: int) -> Floats:
    steps = np.diff(knot_radii(knots))[:, None]
    slopes = np.diff(np.eye(knots + 1)[:, 1:], axis=0) / steps
    lever = steps[:-1] * steps[1:] / (steps[:-1] + steps[1:])
    return np.asarray(np.diff(slopes, axis=0) * lever * np.sqrt(np.arange(1, knots))[:, None])


def _to_coefficients(knots: int) -> Floats:
    """From a spline's values at its knots to its coefficients."""
    flow = Flow("spline", knots, False, 0, 1.0, 1.0)
    basis = flow.design({}, Quadrature.at(0.0, knot_radii(knots)[1:]))[:, 1:]
    return np.asarray(np.linalg.inv(basis), float)


@dataclass(frozen=True)
class Flow:
    """Which motions the disc has. Its velocities are linear in the `coefficients`."""

    curve: str
    terms: int  # of each of the rotation and expansion curves
    expansion: bool
    bar_terms: int  # of each of the bar's two profiles, which are splines
    scale: float  # arcsec: the polynomial's unit of radius
    reach: float  # arcsec: a spline's last knot
    sides: bool = False  # whether v_rot is the receding side's alone, and v_app the other's

    @cached_property
    def profiles(self) -> dict[str, list[str]]:
        """The names of each radial profile's coefficients."""
        profiles = {
            f"v_{part}": [CURVES[self.curve].format(part, k + 1) for k in range(self.terms)]
            for part in ["rot"] + ["app"] * self.sides + ["exp"] * self.expansion
        }
        for part in ("2t", "2r") if self.bar_terms else ():
            profiles[f"v_{part}"] = [f"s_{part}_{k + 1}" for k in range(self.bar_terms)]
        return profiles

    @cached_property
    def coefficients(self) -> list[str]:
        return ["v_sys", *(name for names in self.profiles.values() for name in names)]

    @cached_property
    def bends(self) -> Floats:
        """[bend, coefficient]: how far each knot lies off the line through its neighbours.

        Solid-body and flat curves have no bends, and inner knots may bend most.
        """
        rows = [np.zeros((0, len(self.coefficients)))]
        for profile, names in self.profiles.items():
            if names[0].startswith("s_"):
                rows.append(np.zeros((len(names) - 1, len(self.coefficients))))
                columns = [self.coefficients.index(name) for name in names]
                rows[-1][:, columns] = _spline_bends(len(names)) / BENDING[profile]
        return np.vstack(rows)

    @cached_property
    def layout(self) -> dict[str, Any]:
        return asdict(self) | {"curve": list(CURVES).index(self.curve)}

    def smoothing(self, values: Mapping[str, Any], rows: int) -> Floats:
        """[row, bend, coefficient]: the combinations that the smoothness prior holds to 0 +- 1.

        Each bend has the width `roughness`. With `r_rise`, a rotation curve may besides bend as
        1 - exp(-r / r_rise) does, with any amplitude. The prior then centres on the Polyex curves
        of Giovanelli & Haynes (2002), and not on a straight line, which matters inside the beam.
        """
        roughness = _pack({"roughness": 1.0}, values, rows)
        smoothing = self.bends / roughness[:, :, None]
        if "r_rise" not in values:
            return smoothing
        radii, to_bends = self._knots
        rise = -np.expm1(-radii / _pack({"r_rise": 1.0}, values, rows))
        # Sums in place of matrix products: a row's digits must not depend on the other rows.
        own = np.sum(to_bends * rise[:, None], axis=2) * TURNOVER_SPEED / roughness
        root = np.sqrt(1 + np.sum(own**2, axis=1))[:, None, None]
        for side in range(1 + self.sides):
            block = smoothing[:, side * len(to_bends) : (side + 1) * len(to_bends)]
            along = np.sum(own[:, :, None] * block, axis=1, keepdims=True)
            block -= own[:, :, None] * along / (root * (1 + root))  # (1 + own own^T)^(-1/2)
        return smoothing

    @cached_property
    def _knots(self) -> tuple[Floats, Floats]:
        """Their radii, and the matrix from a curve's values there to its bends."""
        to_bends = _spline_bends(self.terms) @ _to_coefficients(self.terms)
        return self.reach * knot_radii(self.terms)[1:], to_bends

    def design(self, values: Mapping[str, float], where: Quadrature) -> Floats:
        """The derivatives [point, coefficient] of the velocities."""
        return _kernel.design(self.layout, _pack(GEOMETRY, values, 1)[0], where)

    def velocities(self, values: Mapping[str, float], where: Quadrature) -> Floats:
        coefficients = np.array([values[name] for name in self.coefficients])
        return np.asarray(self.design(values, where) @ coefficients)

    def curves(self, values: Mapping[str, float], radii: Floats) -> dict[str, Floats]:
        """Each profile in the plane of the disc, in km/s."""
        # On the major axis of a disc with its bar along it, the columns are the bare bases.
        aligned = {name: values[name] for name in ("incl", "r_turn") if name in values}
        basis = self.design(aligned, Quadrature.at(0.0, radii)) / np.sin(np.radians(values["incl"]))
        disc = basis[:, 1 : 1 + self.terms]
        bar = -basis[:, 1 + self.terms * (1 + self.sides + self.expansion) :][:, : self.bar_terms]
        return {
            profile: (bar if profile.startswith("v_2") else disc) @ [values[n] for n in names]
            for profile, names in self.profiles.items()
        }


class Sample:
    """Velocities, each with the group of points that it is conditioned on.

    In `groups`, -1 stands for a missing neighbour.
    """

    def __init__(self, columns: Sequence[Floats], groups: Groups) -> None:
        """`columns` are x, y, v and dv."""
        self._grouped = len(groups)
        placeholders = np.tile([FAR_AWAY, 0.0, 0.0, 1.0], (_kernel.BLOCK, 1))
        self._points = np.vstack([np.column_stack(columns), placeholders])
        padded = np.pad(groups, ((0, -len(groups) % _kernel.BLOCK), (0, 0)), constant_values=-1)
        self._groups = np.where(padded < 0, len(columns[0]), padded).astype(np.int32, order="C")

    def weights(self, values: Mapping[str, float]) -> Floats:
        """[group, member]: they turn residuals into the last member's standardised surprise."""
        noise = _pack(NOISE, values, 1)[0]
        return _kernel.group_weights(self._points, self._groups, noise)[: self._grouped]

    def marginalise(
        self,
        flow: Flow,
        where: Quadrature,
        values: Mapping[str, Any],
        means: Floats,
        sd: Floats,
        seeds: Seeds,
    ) -> tuple[Floats, Floats]:
        """ln likelihood [row], with the coefficients integrated out, and a draw of them.

        Their priors are normal, with `means` [row, coefficient] and `sd` [coefficient], which may
        be zero. `values` holds a number or a column for each of the other parameters.
        """
        geometry, noise = (_pack(fields, values, len(seeds)) for fields in (GEOMETRY, NOISE))
        seeds = np.ascontiguousarray(seeds, np.uint64)
        return _kernel.marginalise(
            flow.layout,
            where,
            self._points,
            self._groups,
            geometry,
            noise,
            flow.smoothing(values, len(seeds)),
            means,
            sd,
            seeds,
        )
