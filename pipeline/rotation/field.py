"""A velocity field, from a table or a map, as a clean list of points.

The arrays are `x` (east) and `y` (north) in arcsec, and `v` and `dv` in km/s; `dv` is zero if the
file has no errors. `format` is table, map or manga; `centred` says that the origin is meant as the
galaxy's centre; `dropped` counts velocities that lacked a position or an error. A map adds `owner`,
each pixel's point or -1; `to_sky`, from (column, row, 1) to (x, y); and `wcs`, as header text.
Speeds in the file's `convention` are `stretch` times those in the galaxy's rest frame.
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from ..arrays import Arrays, Bools, Floats
from ..data.tables import read_table
from ..errors import InputError
from .config import RotationConfig

Labels = NDArray[np.intp]

COLUMNS = {
    "x": ["east", "dx"],
    "y": ["north", "dy"],
    "v": ["vel", "velocity", "v_los", "v_obs"],
    "dv": [
        "e_v",
        "v_err",
        "err_v",
        "v_error",
        "vel_err",
        "e_vel",
        "velocity_error",
        "err",
        "error",
        "dvel",
        "uncertainty",
    ],
}
UNITS = {"x": "arcsec", "y": "arcsec", "v": "km/s", "dv": "km/s"}
FEWEST_POINTS, MOST_POINTS = 20, 200_000
SENTINELS = (-999.0, -9999.0, -99999.0)
FASTEST = 3e8  # the speed of light, should the file be in m/s without saying so
LIGHT_SPEED = 299_792.458  # km/s
# In km/s, between the quartiles of any galaxy's velocities:
NARROWEST_SPREAD, WIDEST_SPREAD = 0.1, 3000.0


def read_field(config: RotationConfig) -> Arrays:
    if config.data.map is not None:
        from .maps import read_velocity_map

        field = _clean(config.data.map, read_velocity_map(config))
    elif config.target.x is not None:
        raise InputError("target.x and y are a map's pixels; a table's origin is its centre")
    else:
        assert config.data.table is not None
        field = _clean(config.data.table, _read_table(config.data.table))
    convention = config.data.convention or str(field.get("convention", "optical"))
    # Redshift widens differences of cz by 1 + z, and narrows those of radio velocities.
    beta = np.median(field["v"]) / LIGHT_SPEED
    stretch = {"optical": 1 + beta, "radio": 1 - beta, "rest": 1.0}[convention]
    return field | {"convention": np.array(convention), "stretch": np.array(stretch)}


def _read_table(path: Path) -> Arrays:
    table = read_table(path, COLUMNS, ["x", "y", "v"], MOST_POINTS)
    table.units["dv"] = table.units.get("dv") or table.units["v"]
    columns = {name: table.numbers(name, unit) for name, unit in UNITS.items() if name in table}
    columns.setdefault("dv", np.zeros(len(table)))
    return {**columns, "format": np.array("table"), "centred": np.array(True)}


def _clean(source: Path, raw: Arrays) -> Arrays:
    """`raw` has a value for each row or pixel, and may say which `bin` each belongs to."""
    x, y, v, dv = (raw[name].ravel() for name in UNITS)
    measured = _is_measured(v)
    usable = measured & np.isfinite(x) & np.isfinite(y)
    has_error = np.isfinite(dv) & (dv > 0)
    if has_error[usable].any():
        usable &= has_error
    _check_count(source, int(usable.sum()))
    points = np.column_stack([column[usable] for column in (x, y, v, np.where(has_error, dv, 0))])
    bins = raw["bin"].ravel()[usable] if "bin" in raw else _find_bins(points)
    merged, owner = _merge(points, bins)
    _check_count(source, len(merged))
    _check_is_a_field(source, merged)
    field = {name: value for name, value in raw.items() if name != "bin"}
    field |= dict(zip(UNITS, merged.T.copy(), strict=True))
    field["dropped"] = np.array(np.sum(measured & ~usable))
    if raw["v"].ndim == 2:
        field["owner"] = np.full(raw["v"].shape, -1, np.int32)
        field["owner"][usable.reshape(raw["v"].shape)] = owner
    return field


def _is_measured(v: Floats) -> Bools:
    """Zero, too, is a filler where it is far commoner than any other value."""
    measured: Bools = (np.abs(v) < FASTEST) & ~np.isin(v, SENTINELS)
    repeats = np.unique(v[measured & (v != 0)], return_counts=True)[1]
    if np.sum(v == 0) > 3 * repeats.max(initial=1):
        measured &= v != 0
    return measured


def _find_bins(points: Floats) -> Labels:
    """Label compact patches that repeat one measurement, as a binned map's pixels do."""
    count, each = len(points), np.arange(len(points))
    distance, near = KDTree(points[:, :2]).query(points[:, :2], 9)
    first, column = np.nonzero((points[near, 2:] == points[:, None, 2:]).all(axis=2))
    links = coo_array((np.ones(len(first)), (first, near[first, column])), (count, count))
    patches, labels = connected_components(links, directed=False)
    # Rounded velocities repeat too, but in separate patches or along thin contours.
    if patches > 1.5 * len(np.unique(points[:, 2:], axis=0)):
        return each
    sizes = np.bincount(labels)
    offsets = points[:, :2] - _means(points[:, :2], labels)[labels]
    spread = np.bincount(labels, np.sum(offsets**2, axis=1)) / sizes
    compact = spread <= 0.5 * sizes * np.median(distance[:, 4]) ** 2
    return np.asarray(np.where(compact[labels], labels, patches + each))


def _means(columns: Floats, labels: Labels) -> Floats:
    sums = np.column_stack([np.bincount(labels, column) for column in columns.T])
    return sums / np.bincount(labels)[:, None]


def _merge(points: Floats, bins: Labels) -> tuple[Floats, Labels]:
    """One point a bin, at its centroid, in an order that does not depend on the file's."""
    _, first, labels = np.unique(bins, return_index=True, return_inverse=True)
    merged = np.hstack([_means(points[:, :2], labels).round(6), points[first, 2:]])
    order = np.lexsort(merged.T[[3, 2, 0, 1]])
    return merged[order], np.argsort(order)[labels]


def _check_count(source: Path, count: int) -> None:
    if count < FEWEST_POINTS:
        raise InputError(
            f"{source} has {count} distinct usable velocities; a fit needs {FEWEST_POINTS}"
        )
    if count > MOST_POINTS:
        raise InputError(
            f"{source} has {count:,} velocities, and the limit is {MOST_POINTS:,}; "
            "bin them, or keep every second pixel along each axis"
        )


def _check_is_a_field(source: Path, points: Floats) -> None:
    narrow, wide = np.linalg.eigvalsh(np.cov(points[:, :2].T))
    if narrow <= 1e-6 * wide:
        raise InputError(f"{source}: the positions lie on one line; the model needs a 2-D field")
    spread = np.ptp(np.percentile(points[:, 2], [25, 75]))
    if spread > WIDEST_SPREAD:
        raise InputError(
            f"{source}: the velocities spread over {spread:,.0f} km/s. If they are in m/s, say "
            "so: `data.unit: m/s` for a map, or the headings 'v (m/s)' and 'dv (m/s)' in a table"
        )
    if spread == 0:
        raise InputError(f"{source}: most velocities are equal; mark blank ones as NaN")
    if spread < NARROWEST_SPREAD:
        raise InputError(
            f"{source}: the values spread over only {spread:.2g} km/s, so they are not a galaxy's "
            "velocities; if they are redshifts, multiply them by c"
        )
