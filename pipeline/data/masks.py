"""Masks from FITS images and from DS9 region files."""

import re
import warnings
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from astropy.wcs.utils import pixel_to_pixel

from ..arrays import Bools, Floats
from ..errors import InputError
from ..files import read_text
from .fits import Plane, Window, is_fits
from .geometry import Grid, tangent_plane, window_shape
from .maps import read_map

MAX_BYTES = 2**20
FRAMES = {"image", "physical", "icrs", "fk5", "j2000", "fk4", "b1950", "galactic", "ecliptic"}
AREAS = {"circle", "ellipse", "box", "polygon", "annulus"}
MARKS = {"text", "point", "line", "vector", "ruler", "compass", "projection", "segment", "global"}


def read_mask(path: Path, image: Plane | None, grid: Grid, window: Window) -> Bools:
    """True where a pixel of the window is to be left out."""
    if is_fits(path):
        return np.asarray(read_map("data.mask", path, grid, window) != 0)
    shapes = _shapes(path, read_text(path, MAX_BYTES))
    frames = {frame for frame, _, _ in shapes}
    whole = np.meshgrid(np.linspace(-1, grid.shape[1], 9), np.linspace(-1, grid.shape[0], 9))
    outlines = {frame: _in_frame(path, frame, image, grid, *whole) for frame in frames}
    pixels = {f: _Pixels(*_in_frame(path, f, image, grid, *np.mgrid[window][::-1])) for f in frames}
    covered = {sign: np.zeros(window_shape(window), dtype=bool) for sign in (True, False)}
    on_image = False
    for frame, included, region in shapes:
        if frame == "sky":
            region = _projected(region, grid)
        if region is not None and _overlaps(region, *outlines[frame]):
            on_image = True
            covered[included][pixels[frame].inside(region)] = True
    if shapes and not on_image:
        raise InputError(
            f"data.mask: all the regions of {path} lie outside the image; "
            "they were drawn for another image, or in another frame"
        )
    if not any(included for _, included, _ in shapes):  # a list of what to exclude, as in CIAO
        return covered[False]
    return covered[True] & ~covered[False]


@lru_cache(2)  # an image is read in several windows
def _shapes(path: Path, text: str) -> list[tuple[str, bool, Any]]:
    return list(_parse(path, text))


def _parse(path: Path, text: str) -> Iterator[tuple[str, bool, Any]]:
    """Each area's kind of frame, whether it is included, and its region.

    The `regions` package skips, with only a warning, what it cannot read, and that includes
    physical coordinates, DS9's default. So it is handed one shape at a time.
    """
    frame = "physical"
    if not text.strip():
        raise InputError(f"data.mask: {path} is empty; save the regions again, or remove the key")
    for number, line in enumerate(text.split("\n"), 1):
        for statement, properties in _statements(line):
            word = re.split(r"[\s(]", statement.lstrip("+- "))[0]
            if word in FRAMES:
                frame = word
            elif word not in MARKS and not statement.endswith("point", 0, statement.find("(")):
                included = statement[0] != "-" and not re.search(r"include\s*=\s*0", properties)
                for region in _regions(statement.lstrip("+- "), frame, f"{path}, line {number}"):
                    yield frame if frame in ("image", "physical") else "sky", included, region


def _statements(line: str) -> Iterator[tuple[str, str]]:
    """Each command and its properties. A semicolon ends both, unless a comment runs on."""
    if line.lstrip().startswith("#"):
        return
    commented = False
    for part in re.sub(r"\{.*?\}+", "#", line.lower()).split(";"):
        command, *properties = map(str.strip, re.split(r"[#{]|\|\|", part))
        if command and (not commented or re.match(rf"[-+]?({'|'.join(AREAS)})\s*\(", command)):
            yield command, " ".join(properties)
        commented |= bool(properties)


def _regions(shape: str, frame: str, place: str) -> list[Any]:
    from regions import Regions

    if re.split(r"[\s(]", shape)[0] not in AREAS:
        raise InputError(
            f"data.mask: {place}: '{shape:.60}' is none of the shapes {', '.join(sorted(AREAS))} "
            f"or the frames {', '.join(sorted(FRAMES))}"
        )
    if frame == "physical" and re.search(r"[:'\"]|\dd", shape):  # CIAO's sky regions name no frame
        raise InputError(f"data.mask: {place} is in sky coordinates; put a line 'fk5' above it")
    if re.fullmatch(r"(box|ellipse)\s*\(([^,]+,){3}[^,]+\)", shape):
        shape = shape[:-1] + ",0)"  # the angle is optional
    try:
        with warnings.catch_warnings(action="error"):
            found = list(
                Regions.parse(f"{frame.replace('physical', 'image')}\n{shape}", format="ds9")
            )
    except (ValueError, TypeError, IndexError, KeyError, Warning):
        found = []
    cornerless = shape.startswith("polygon") and len(re.findall(r"[^\s,()]+", shape)) < 7
    if not found or cornerless or re.search("nan|inf", shape):
        raise InputError(
            f"data.mask: {place}: '{shape:.80}' is not a valid region in the {frame} frame"
        )
    return found


def _upright(grid: Grid) -> Any:
    """The view in which DS9 defines a sky region's angle, whatever the image's own handedness."""
    return tangent_plane(grid.wcs.pixel_to_world(*grid.centre), grid.pixel_scale, np.zeros(2))


def _projected(region: Any, grid: Grid) -> Any:
    """A sky region in the upright view; None if it lies on the far side of the sky."""
    position = region.vertices[0] if hasattr(region, "vertices") else region.center
    if position.separation(grid.wcs.pixel_to_world(*grid.centre)).deg > 60:
        return None
    if hasattr(region, "angle"):  # it counts from the axes of the region's own frame
        north = position.icrs.position_angle(position.directional_offset_by(0, 1e-6))
        region = region.copy(center=position.icrs, angle=region.angle + north)
    return region.to_pixel(_upright(grid))


def _in_frame(
    path: Path, frame: str, image: Plane | None, grid: Grid, x: Floats, y: Floats
) -> tuple[Floats, Floats]:
    """Image pixels in the coordinates, counted from 0, that a frame's regions are tested in."""
    if frame == "sky":
        if grid.wcs is None:
            raise InputError(
                f"data.mask: {path} is in sky coordinates and the image has no WCS; "
                "save the regions in image coordinates"
            )
        x, y = pixel_to_pixel(grid.wcs, _upright(grid), x, y)
    elif frame == "physical" and image is not None:  # image = LTM physical + LTV, counted from 1
        x = (x + 1 - (image.keyword("LTV1") or 0)) / (image.keyword("LTM1_1") or 1) - 1
        y = (y + 1 - (image.keyword("LTV2") or 0)) / (image.keyword("LTM2_2") or 1) - 1
    return x, y


def _overlaps(region: Any, x: Floats, y: Floats) -> bool:
    left, right, bottom, top = region.bounding_box.extent
    return bool(left < x.max() and right > x.min() and bottom < y.max() and top > y.min())


class _Pixels:
    """A window's pixels in a frame's coordinates. A region meets only rows and columns near it."""

    def __init__(self, x: Floats, y: Floats) -> None:
        self.x, self.y = x, y
        self.spans = [(x.min(axis), x.max(axis), y.min(axis), y.max(axis)) for axis in (1, 0)]

    def inside(self, region: Any) -> tuple[Any, Any]:
        """The rows and columns of those that it contains."""
        from regions import PixCoord

        left, right, bottom, top = region.bounding_box.extent
        rows, columns = (
            np.flatnonzero(
                (x_low <= right) & (x_high >= left) & (y_low <= top) & (y_high >= bottom)
            )
            for x_low, x_high, y_low, y_high in self.spans
        )
        x, y = self.x[rows[:, None], columns], self.y[rows[:, None], columns]
        inside = (x >= left) & (x <= right) & (y >= bottom) & (y <= top)
        inside[inside] = region.contains(PixCoord(x[inside], y[inside]))
        found = np.nonzero(inside)
        return rows[found[0]], columns[found[1]]
