"""FITS files as they come: extensions, compression, spare axes and untidy headers."""

import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Floats
from ..errors import InputError
from ..files import require_file

HUGE = 1e29  # pipelines mark missing pixels with values such as -1.1e30, or with these:
SENTINELS = (-99, -999, -9999, -99999, -999999, -(2**15), -(2**31))
Window = tuple[slice, slice]  # rows, columns


def split_extension(path: Path) -> tuple[Path, int | str | None]:
    """'image.fits[SCI]' or 'image.fits[1]' as the file and its extension."""
    match = re.fullmatch(r"(.+)\[([^\[\]]+)\]", path.name)
    if match is None or path.exists():
        return path, None
    return path.with_name(match[1]), int(match[2]) if match[2].isdecimal() else match[2]


def is_fits(path: Path) -> bool:
    return bool(re.search(r"\.(fits?|fts|fz)(\.\w+)?$", split_extension(path)[0].name.lower()))


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn astropy's complaints about a damaged file into one InputError."""
    try:
        yield
    except InputError:
        raise
    except (OSError, EOFError, KeyError, TypeError, ValueError, zlib.error) as error:
        cause = str(error).split(". ")[0].split(", ")[0]
        raise InputError(f"{path} is damaged or not FITS ({cause}); get a fresh copy") from None


@contextmanager
def open_fits(path: Path) -> Iterator[Any]:
    """The file's HDUList. Nothing is read until asked for; ask within `reading`."""
    from astropy.io import fits
    from astropy.utils.exceptions import AstropyWarning

    require_file(path)
    with warnings.catch_warnings(record=True) as heard, ExitStack() as stack:
        warnings.simplefilter("always", AstropyWarning)
        with reading(path):
            hdus = stack.enter_context(fits.open(path, memmap=False))
            hdus.verify("silentfix+ignore")
        short = any("truncated" in str(warning.message) for warning in heard)
        # A file that lacks only its padding is whole.
        if short and hdus[-1].fileinfo()["datLoc"] + hdus[-1].size > path.stat().st_size:
            raise InputError(
                f"{path} is damaged: it is truncated, shorter than its header says; "
                "get a fresh copy"
            )
        yield hdus


@dataclass(frozen=True)
class Plane:
    """One image of an open FITS file."""

    path: Path
    hdu: Any
    primary: Any  # the file's first header

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = (side for side in self.hdu.shape if side > 1)
        return rows, columns

    @property
    def whole(self) -> Window:
        return slice(0, self.shape[0]), slice(0, self.shape[1])

    def keyword(self, *names: str) -> Any:
        """The first of these header values, without a comment that strayed inside its quotes."""
        for name in names:
            value = self.hdu.header.get(name, self.primary.get(name))
            if isinstance(value, str):
                value = re.split(r"\s+/\s+(?=\S+\s+\w)|\s{2,}/", value)[0].strip()
            if value not in (None, ""):
                return value
        return None

    def read(self, window: Window | None = None) -> Floats:
        """Only the window's rows are read. Missing pixels are NaN."""
        rows, columns = window or self.whole
        # Whole rows take one read. Parts take one each, which unpacks a gzip file from its start.
        wanted = iter((rows, slice(None)))
        index = tuple(next(wanted) if side > 1 else 0 for side in self.hdu.shape)
        with reading(self.path), np.errstate(invalid="ignore"):
            pixels = np.array(self.hdu.section[index][:, columns], dtype=float)
        pixels[~(abs(pixels) < HUGE) | np.isin(pixels, SENTINELS)] = np.nan
        return pixels

    @cached_property
    def quantum(self) -> float:
        """The largest step to which fpack has rounded the pixels; 0 if it lost nothing."""
        with reading(self.path):
            tiles = getattr(self.hdu, "compressed_data", None)
            if tiles is None or "ZSCALE" not in tiles.names:
                return 0.0
            return float(tiles["ZSCALE"].max())

    @cached_property
    def wcs(self) -> Any:
        """The celestial WCS of the two image axes, or None if there is no usable one."""
        from astropy.wcs import WCS
        from astropy.wcs.utils import wcs_to_celestial_frame

        header = _mended(self.hdu.header)
        if not any(re.match(r"CDELT[12]|(CD|PC)\d+_\d", key) for key in header):
            return None
        try:
            wcs = WCS(
                header, naxis=[n for n, side in enumerate(self.hdu.shape[::-1], 1) if side > 1]
            )
            wcs_to_celestial_frame(wcs)
        except (ValueError, KeyError, MemoryError):  # wcslib's errors for a malformed header
            return None
        # astropy would take ecliptic axes for equatorial ones, and axes with no projection as flat
        known = wcs.is_celestial and re.match(r"(RA--|GLON)-\w{3}", wcs.wcs.ctype[wcs.wcs.lng])
        return wcs if known else None


def _mended(header: Any) -> Any:
    """A copy without the common slips: DEC---TAN, with a dash too many, and 'Degrees'."""
    header = header.copy()
    for key in header["CTYPE*"]:
        if parts := re.fullmatch(r"([A-Z]{2,4})-+([A-Z]{3}.*)", str(header[key])):
            header[key] = f"{parts[1]:-<4}-{parts[2]}"
    for key in header["CUNIT*"]:
        if str(header[key]).lower().startswith("deg"):
            header[key] = "deg"
    return header


@contextmanager
def open_plane(path: Path) -> Iterator[Plane]:
    """The extension named in brackets; else SCI; else the file's first image."""
    file, extension = split_extension(path)
    with open_fits(file) as hdus:
        images = [hdu for hdu in hdus if hdu.is_image and sum(n > 1 for n in hdu.shape) >= 2]
        if extension is None:
            chosen = [hdu for hdu in images if hdu.name.upper() == "SCI"] or images
        elif isinstance(extension, int):
            chosen = [hdu for hdu in images if hdus.index(hdu) == extension]
        else:
            chosen = [hdu for hdu in images if hdu.name.upper() == extension.upper()]
        if not chosen:
            listed = ", ".join(f"[{hdus.index(hdu)}] {hdu.name}" for hdu in images) or "none"
            raise InputError(f"{path} is not an image; the file's images are: {listed}")
        if sum(side > 1 for side in chosen[0].shape) > 2:
            raise InputError(f"{path} is a cube of shape {chosen[0].shape}; save one plane of it")
        yield Plane(path, chosen[0], hdus[0].header)


def read_array(path: Path) -> Floats:
    """The numbers in a file's first array, or in the extension named, with any shape."""
    file, extension = split_extension(path)
    with open_fits(file) as hdus, reading(file):
        chosen = hdus if extension is None else [hdus[extension]]
        for hdu in chosen:
            if hdu.is_image and hdu.data is not None:
                return np.array(hdu.data, float)
    raise InputError(f"{path} holds no array")
