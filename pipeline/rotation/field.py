"""A velocity field, from a table or a map, as a clean list of points.

The arrays are `x` (east) and `y` (north) in arcsec, and `v` and `dv` in km/s; `dv` is zero if the
file has no errors. `format` is table, map or manga; `centred` says that the origin is meant as the
galaxy's centre; `dropped` counts velocities that lacked a position or an error. A map adds `owner`,
each pixel's point or -1; `to_sky`, from (column, row, 1) to (x, y); and `wcs`, as header text.
A table adds `row_positions`, `row_owner` and `fibre`. Speeds in the file's `convention` are
`stretch` times those in the galaxy's rest frame. `beam*` and `flux` are there if they are known.

What was chosen is recorded too: `chosen_*` are extensions or headings, `unused` are the others,
`unit` is the file's in km/s, and `blank` is [value, its count].
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from ..arrays import Arrays, Floats
from ..config.base import to_unit
from ..data.columns import Columns
from ..data.fits import open_fits, reading, split_extension, within
from ..data.tables import read_table
from ..errors import InputError
from . import names
from .config import LIGHT_SPEED, RotationConfig
from .flux import near_field, read_flux, shows_a_galaxy
from .manga import is_maps_file, read_maps_file
from .maps import read_velocity_map
from .psf import read_beam

Labels = NDArray[np.intp]

COLUMNS = {
    "x": ["east", "dx"],
    "y": ["north", "dy"],
    "v": ["vel", "velocity", "v_los", "v_obs"],
}
UNITS = {"x": "arcsec", "y": "arcsec", "v": "km/s", "dv": "km/s"}
FEWEST_POINTS, MOST_POINTS = 20, 200_000
FILLERS = (0.0, -99.0, -999.0, -9999.0, -99999.0, -999999.0, -(2.0**15), -(2.0**31))
FASTEST = 3e8  # the speed of light, should the file be in m/s without saying so
# In km/s, between the quartiles of any galaxy's velocities:
NARROWEST_SPREAD, WIDEST_SPREAD = 0.1, 3000.0


def read_field(config: RotationConfig) -> Arrays:
    options = config.data
    source = options.map or options.table
    assert source is not None
    raw = _read_table(source, config) if options.map is None else _read_map(source, config)
    field = _clean(source, raw, options.blank)
    beam = read_beam(options, field)
    field = {name: x for name, x in field.items() if not name.startswith("beam")} | beam
    field = _with_flux(source, config, field)
    convention = options.convention or str(field.get("convention", "optical"))
    # Redshift widens differences of cz by 1 + z, and narrows those of radio velocities.
    beta = np.median(field["v"]) / LIGHT_SPEED
    stretch = {"optical": 1 + beta, "radio": 1 - beta, "rest": 1.0}[convention]
    return field | {"convention": np.array(convention), "stretch": np.array(stretch)}


def _read_map(path: Path, config: RotationConfig) -> Arrays:
    file = split_extension(path)[0]
    with open_fits(file) as hdus, reading(file):
        if is_maps_file(hdus):
            return read_maps_file(config, hdus)
    return read_velocity_map(config)


def _read_table(path: Path, config: RotationConfig) -> Arrays:
    if config.target.x is not None:
        raise InputError("target.x and y are a map's pixels; a table's origin is its centre")
    options = config.data
    named = options.columns.model_dump(exclude_none=True)

    def read() -> Columns:
        wanted = {name: COLUMNS.get(name, []) for name in (*COLUMNS, *named)}
        return read_table(path, wanted, list(wanted), MOST_POINTS, named)

    table = read()
    for name, kind, given in (
        ("dv", names.ERROR, options.error),
        ("flux", names.FLUX, options.flux),
    ):
        key, velocity = f"data.columns.{name}", table.headings["v"]
        sought = name not in named and given is None
        if sought and (heading := names.companion(key, velocity, kind, table.unused)):
            named[name] = heading
    if named.keys() - table.headings.keys():
        table = read()
    raw = {name: table.numbers(name, UNITS[name]) for name in "xyv"}
    raw["dv"] = _errors(table) if "dv" in table else np.zeros(len(table))
    if "flux" in table:
        fluxes = np.column_stack([raw["x"], raw["y"], table.numbers("flux", faults={})])
        raw["flux"] = fluxes[np.isfinite(fluxes).all(axis=1) & ~np.isin(fluxes[:, 2], FILLERS)]
        raw["flux_fibre"] = np.array(options.fibre or 0.0)
    unit = to_unit(f"1 {table.units['v'] or 'km/s'}", "km/s")
    return raw | {
        **{f"chosen_{name}": np.array(heading) for name, heading in table.headings.items()},
        "v": raw["v"] / unit,
        "unit": np.array(unit),
        "unused": np.array(table.unused, str),
        "fibre": np.array(options.fibre or 0.0),
        "format": np.array("table"),
        "centred": np.array(True),
    }


def _errors(table: Columns) -> Floats:
    """In km/s. Errors that state no unit have the velocities'; so do the roots of variances."""
    words, unit = names.words(table.headings["dv"]), table.units["v"] or "km/s"
    power = -0.5 if "ivar" in words else 0.5 if words & {"var", "variance"} else 1
    if power == 1:
        table.units["dv"] = table.units.get("dv") or unit
        return table.numbers("dv", "km/s")
    values = table.numbers("dv", f"({unit})^{1 / power:.0f}")
    return np.asarray(np.where(values > 0, values, np.nan) ** power * to_unit(f"1 {unit}", "km/s"))


def _with_flux(source: Path, config: RotationConfig, field: Arrays) -> Arrays:
    """A file's own fluxes are passed over if they show no galaxy; the config's are refused."""
    given, image = config.data.flux, field.pop("flux_image", None)
    if isinstance(given, Path):
        field["flux"] = read_flux(given, config, field)
        if not shows_a_galaxy(field["flux"]):
            raise InputError(f"data.flux: {given} shows no light where the velocities are")
    elif image is not None and given is None:
        field["flux"] = near_field(image, field["to_sky"], field)
    elif field["format"] == "map" and "chosen_flux" in field:
        path = within(split_extension(source)[0], str(field["chosen_flux"]))
        field["flux"] = read_flux(path, config, field)
    if "flux" in field and shows_a_galaxy(field["flux"]):
        return field
    return {name: value for name, value in field.items() if "flux" not in name}


def _clean(source: Path, raw: Arrays, blank: list[float] | None) -> Arrays:
    """`raw` has a value for each row or pixel, with v in the file's `unit`. It may say which
    `bin` each belongs to, and which are `masked`."""
    fillers = np.array(_find_fillers(raw["v"]) if blank is None else blank, float)
    # The file may hold a filler in single precision.
    counts = [np.isclose(raw["v"], value, rtol=1e-7, atol=0) for value in fillers]
    x, y, v, dv = (raw[name].ravel() for name in UNITS)
    v = v * raw["unit"]
    measured = (np.abs(v) < FASTEST) & ~np.ravel(np.any(counts, axis=0) | raw.get("masked", False))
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
    field = {name: value for name, value in raw.items() if name not in ("bin", "masked")}
    field["blank"] = np.column_stack([fillers, [np.sum(each) for each in counts]])
    field |= dict(zip(UNITS, merged.T.copy(), strict=True))
    field["dropped"] = np.array(np.sum(measured & ~usable))
    if raw["v"].ndim == 2:
        field["owner"] = np.full(raw["v"].shape, -1, np.int32)
        field["owner"][usable.reshape(raw["v"].shape)] = owner
    else:
        order = np.lexsort(points.T)
        field |= {"row_positions": points[order, :2], "row_owner": owner[order]}
    return field


def _find_fillers(v: Floats) -> list[float]:
    """A value that lines a map's edge; and a usual filler, if it is far commoner than any
    velocity or lies far outside their range."""
    fillers = []
    if v.ndim == 2:
        edge = np.concatenate([v[0], v[-1], v[:, 0], v[:, -1]])
        values, counts = np.unique(edge[np.isfinite(edge)], return_counts=True)
        fillers = values[counts > len(edge) / 4].tolist()
    others = v[np.isfinite(v) & ~np.isin(v, [*fillers, *FILLERS])]
    if not others.size:
        return fillers
    commonest = np.unique(others, return_counts=True)[1].max()
    low, high = np.percentile(others, [2, 98])
    for value in FILLERS:
        outside = value != 0 and not 2 * low - high - 100 < value < 2 * high - low + 100
        if value not in fillers and np.sum(v == value) > (0 if outside else 3 * commonest):
            fillers.append(value)
    return fillers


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
