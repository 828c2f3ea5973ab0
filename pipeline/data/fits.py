"""FITS files as they come: extensions, compression, spare axes and untidy headers."""

import re
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats
from ..config.units import parse_unit
from ..errors import InputError
from ..files import require_file
from .wcs import read_wcs

HUGE = 1e29  # pipelines mark missing pixels with values such as -1.1e30
POGSON = 2.5 / np.log(10)
SCIENCE = ("SCI", "SCIENCE", "IMAGE")
# What an extension holds, by a word of its name
ROLES = {
    "weight": {"IVAR", "INVVAR", "IVM", "INVERSE", "WHT", "WEIGHT", "WGT"},
    "variance": {"VAR", "VARIANCE", "STAT"},
    "sigma": {
        *("ERR", "ERROR", "ERRORS", "UNC", "UNCERT", "UNCERTAINTY"),
        *("NOISE", "SIGMA", "RMS", "STD", "STDDEV"),
    },
    "mask": {"MASK", "MSK", "DQ", "FLAG", "FLAGS", "BPM", "BADPIX", "QUALITY"},
    "psf": {"PSF"},
    "distortion": {"WCSDVARR", "D2IMARR"},
}
Window = tuple[slice, slice]  # rows, columns


class Versioned(NamedTuple):
    name: str
    version: int

    def __str__(self) -> str:
        return f"{self.name},{self.version}"


Extension = int | str | Versioned | None


def split_extension(path: Path) -> tuple[Path, Extension]:
    """'image.fits[SCI]', 'image.fits[SCI,2]' or 'image.fits[1]' as the file and its extension."""
    match = re.fullmatch(r"(.+)\[\s*([^\[\]]+?)(?:\s*,\s*(\d+))?\s*\]", path.name)
    if match is None or path.exists():
        return path, None
    file, name = path.with_name(match[1]), match[2].strip("'\"")
    if match[3]:
        return file, Versioned(name, int(match[3]))
    return file, int(name) if name.isdecimal() else name


def within(file: Path, extension: Extension) -> Path:
    return file if extension is None else file.with_name(f"{file.name}[{extension}]")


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
    bzip = path.suffix == ".bz2"  # it is slow to unpack, and each step back would start over
    with warnings.catch_warnings(record=True) as heard, ExitStack() as stack:
        warnings.simplefilter("always", AstropyWarning)
        with reading(path):
            hdus = stack.enter_context(fits.open(path, memmap=False, decompress_in_memory=bzip))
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

    path: Path  # with the extension, if the file has other images
    hdu: Any
    primary: Any  # the file's first header
    hdus: Any = None

    @cached_property
    def header(self) -> Any:
        """With the first header's cards, if the extension inherits them."""
        header = self.hdu.header.copy()
        if header.get("INHERIT") is True:
            placed = "CTYPE1" in header  # two WCSs must not be mixed
            for card in self.primary.copy(strip=True).cards:
                mixed = placed and re.match(r"(CD|PC)\d|CDELT|CROTA", card.keyword)
                if card.keyword not in header and not mixed:
                    header.append(card)
        return header

    @property
    def name(self) -> str:
        return str(self.hdu.name).upper()

    @property
    def words(self) -> list[str]:
        return re.findall("[A-Z0-9]+", self.name)

    @property
    def role(self) -> str:
        """A key of `ROLES`, or "" for what may be an image of the sky."""
        return next((role for role, words in ROLES.items() if words & set(self.words)), "")

    @property
    def unit(self) -> Any:
        """The astropy unit in BUNIT; None if there is none that is linear."""
        unit = parse_unit(str(self.header.get("BUNIT") or "?"))
        return unit if hasattr(unit, "bases") else None

    @property
    def others(self) -> list["Plane"]:
        """The file's other images of this shape, less those of another chip or band."""
        planes = _planes(split_extension(self.path)[0], self.hdus)
        place = [plane.hdu for plane in planes].index(self.hdu)
        alike = [p for p in planes[place + 1 :] + planes[:place] if p.hdu.shape == self.hdu.shape]
        if any(plane.name == self.name and plane.hdu.ver != self.hdu.ver for plane in alike):
            alike = [plane for plane in alike if plane.hdu.ver == self.hdu.ver]
        foreign = [set(p.words) for p in alike if not p.role and not set(p.words) <= {*self.words}]
        nearest: dict[str, Plane] = {}  # G, ERR, R, ERR
        for plane in alike:
            if not any(words < set(plane.words) for words in foreign):  # G, R, G_ERR, R_ERR
                nearest.setdefault(plane.name, plane)
        return list(nearest.values())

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
        """Only the window's rows are read. The values are linear, and missing ones NaN."""
        rows, columns = window or self.whole
        # Whole rows take one read. Parts take one each, which unpacks a gzip file from its start.
        wanted = iter((rows, slice(None)))
        index = tuple(next(wanted) if side > 1 else 0 for side in self.hdu.shape)
        with reading(self.path), np.errstate(invalid="ignore"):
            pixels = np.array(self.hdu.section[index][:, columns], dtype=float)
        header = self.hdu.header
        if isinstance(header.get("BLANK"), int) and header["BITPIX"] > 0:
            # astropy leaves it in unsigned and in compressed integers
            step = header.get("BSCALE", 1)
            blank = header["BLANK"] * step + header.get("BZERO", 0)
            pixels[abs(pixels - blank) < abs(step) / 2] = np.nan
        if "BSOFTEN" in header:  # Pan-STARRS stores asinh magnitudes
            if np.any(abs(pixels) > 50):
                raise InputError(
                    f"{self.path}: BSOFTEN says that the pixels are asinh-scaled, but they reach "
                    f"{np.nanmax(pixels):.3g}; if they are linear already, delete that keyword"
                )
            pixels = header.get("BOFFSET", 0) + 2 * header["BSOFTEN"] * np.sinh(pixels / POGSON)
        pixels[~(abs(pixels) < HUGE)] = np.nan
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
        axes = [n for n, side in enumerate(self.hdu.shape[::-1], 1) if side > 1]
        with reading(self.path):
            return read_wcs(self.path, self.header, axes, self.hdus)


def _planes(file: Path, hdus: Any) -> list[Plane]:
    images = [
        (index, hdu)
        for index, hdu in enumerate(hdus)
        if hdu.is_image and sum(side > 1 for side in hdu.shape) >= 2
    ]
    names = [(hdu.name.upper(), hdu.ver) for _, hdu in images]

    def extension(index: int, name: str, version: int) -> Extension:
        if not re.fullmatch(r"[A-Z][\w.-]*", name) or names.count((name, version)) > 1:
            return index
        return Versioned(name, version) if [n for n, _ in names].count(name) > 1 else name

    return [
        Plane(
            within(file, extension(index, *name) if names[1:] else None), hdu, hdus[0].header, hdus
        )
        for (index, hdu), name in zip(images, names, strict=True)
    ]


@contextmanager
def open_planes(path: Path) -> Iterator[list[Plane]]:
    """The images that a path may mean: those named in its brackets, or else all."""
    file, extension = split_extension(path)
    with open_fits(file) as hdus:
        planes = chosen = _planes(file, hdus)
        if isinstance(extension, int):
            chosen = [plane for plane in planes if hdus.index(plane.hdu) == extension]
        elif extension is not None:
            wanted = str(extension).upper()
            chosen = [p for p in planes if wanted in (p.name, f"{p.name},{p.hdu.ver}")]
        if not chosen:
            listed = ", ".join(f"[{hdus.index(p.hdu)}] {p.name}" for p in planes) or "none"
            raise InputError(f"{path} is not an image; the file's images are: {listed}")
        yield chosen


def likeliest(planes: list[Plane], roles: Sequence[str] = ()) -> list[Plane]:
    """Those of the first of `roles` that is there; else SCI; else those that have no role."""
    groups = [[plane for plane in planes if plane.role == role] for role in roles]
    groups += [[plane for plane in planes if plane.name == name] for name in SCIENCE]
    chosen = next(filter(None, groups), None) or [p for p in planes if not p.role] or planes
    if sum(side > 1 for side in chosen[0].hdu.shape) > 2:
        raise InputError(
            f"{chosen[0].path} is a cube of shape {chosen[0].hdu.shape}; save one plane of it"
        )
    return [plane for plane in chosen if sum(side > 1 for side in plane.hdu.shape) == 2]


@contextmanager
def open_plane(path: Path, roles: Sequence[str] = ()) -> Iterator[Plane]:
    """The extension named in brackets, or else the first of the likeliest."""
    with open_planes(path) as planes:
        yield likeliest(planes, roles)[0]


def read_array(path: Path) -> Floats:
    """The numbers in a file's first array, or in the extension named, with any shape."""
    file, extension = split_extension(path)
    with open_fits(file) as hdus, reading(file):
        chosen = hdus if extension is None else [hdus[extension]]
        for hdu in chosen:
            if hdu.is_image and hdu.data is not None:
                return np.array(hdu.data, float)
    raise InputError(f"{path} holds no array")
