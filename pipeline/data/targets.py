"""A sample's table of targets, and the image that holds each one."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from astropy.coordinates import SkyCoord

from ..config.base import to_degrees
from ..errors import InputError
from .fits import open_plane
from .geometry import pixel_of
from .tables import read_table

COLUMNS = {
    "name": ("target", "galaxy", "object", "objname", "object name", "id"),
    "ra": ("raj2000", "raicrs", "right ascension"),
    "dec": ("dej2000", "decj2000", "deicrs", "de", "declination"),
    "distance": ("dist",),
    "d25": (),
    "ebv": (),
    "image": ("file",),
}
UNITS = {"ra": "deg", "dec": "deg", "distance": "Mpc", "d25": "arcsec", "ebv": "mag"}
PARSERS = {
    "ra": partial(to_degrees, sexagesimal="hourangle"),
    "dec": partial(to_degrees, sexagesimal="deg"),
}
MAX_TARGETS = 10_000


def file_stem(name: str) -> str:
    """A name made safe for file systems and shells."""
    return re.sub(r"[^A-Za-z0-9.+-]+", "_", name).strip("_.-")[:100] or "galaxy"


def read_targets(path: Path) -> list[tuple[dict[str, Any], Path | None]]:
    """Each row's part of a config, and its image if the table names one."""
    table = read_table(path, COLUMNS, ["name", "ra", "dec"], MAX_TARGETS)
    columns = {
        key: table.numbers(key, unit, PARSERS.get(key))
        for key, unit in UNITS.items()
        if key in table
    }
    images = table.cells.get("image", [""] * len(table))
    targets, stems = [], set()
    for row, name in enumerate(table.cells["name"]):
        if not name or file_stem(name).lower() in stems:
            raise table.fault(row, "name", "each target needs a name of its own, for its files")
        stems.add(file_stem(name).lower())
        target = {key: float(x[row]) for key, x in columns.items() if not np.isnan(x[row])}
        for key in {"ra", "dec"} - target.keys():
            raise table.fault(row, key, "each target needs a position")
        image = path.parent / images[row] if images[row] else None
        targets.append(({"name": name, "target": target}, image))
    return targets


class Atlas:
    """Several images, of which each header is read once."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = paths
        self.footprints = {}
        for path in paths if len(paths) > 1 else ():
            with open_plane(path) as plane:
                if plane.wcs is not None:
                    self.footprints[path] = plane.wcs, np.array(plane.shape[::-1])

    def holding(self, ra: Any, dec: Any) -> Path:
        """The image whose centre is nearest to the position, among those that contain it."""
        if len(self.paths) == 1:
            return self.paths[0]
        if not self.paths:
            raise InputError("name an image, on the command line or in the table's image column")
        try:
            position = SkyCoord(PARSERS["ra"](ra), PARSERS["dec"](dec), unit="deg")
        except (TypeError, ValueError):
            raise InputError("to choose among several images, give a valid ra and dec") from None
        offsets = {
            path: (pixel_of(position, wcs) + 0.5) / sides - 0.5
            for path, (wcs, sides) in self.footprints.items()
        }
        inside = [path for path, offset in offsets.items() if np.all(abs(offset) < 0.5)]
        if not inside:
            raise InputError(f"none of the {len(self.paths)} images contains the target")
        return min(inside, key=lambda path: float(np.hypot(*offsets[path])))
