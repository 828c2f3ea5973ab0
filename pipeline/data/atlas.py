"""Many images: which settings go with each, and which of them suit a target."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from astropy.coordinates import SkyCoord

from ..config.base import respell, to_degrees
from ..config.filters import WAVELENGTHS
from ..errors import InputError
from .bands import header_band
from .fits import likeliest, open_planes
from .geometry import pixel_of

NOISE = ("sigma", "variance", "weight")
EACH = ("name", "band", "wavelength", "response", *NOISE, "psf", "pixel_scale", "zero_point")
NOT_FOR_GALEX = (*NOISE, "psf", "psf_scale", "zero_point", "unit")
Settings = dict[str, Any]


class Tile(NamedTuple):
    """An image, as far as its header tells."""

    settings: Settings  # its section of `data`
    band: str  # "" if unknown
    chips: list[tuple[Any, tuple[int, int]]]  # the WCS and the sides of each that has a WCS

    def offset(self, position: Any) -> float:
        """A position's distance from the middle, as a share of the sides; inf if it is outside."""
        shares = [(pixel_of(position, wcs) + 0.5) / sides - 0.5 for wcs, sides in self.chips]
        return min((float(np.hypot(*s)) for s in shares if np.all(abs(s) < 0.5)), default=np.inf)


class Atlas:
    """Images with their settings. Each header is read once.

    In `data`, a list under one of the keys of EACH gives a value for each image in turn. A single
    value serves all images that it can: a band those that name none, and beside other telescopes'
    images, a response only GALEX's and a noise, PSF or zero point only the others.
    """

    def __init__(self, paths: Sequence[Path], data: Mapping[str, Any] | list[Settings]) -> None:
        shared = {} if isinstance(data, list) else dict(data)
        own = [dict(each) for each in data] if isinstance(data, list) else [{} for _ in paths]
        if len(own) != len(paths):
            raise InputError(f"data has {len(own)} sections for {len(paths)} images")
        for key in EACH:
            if isinstance(shared.get(key), list):
                if len(values := shared.pop(key)) != len(paths):
                    raise InputError(
                        f"data.{key} is given {len(values)} times for {len(paths)} images; "
                        "give it once, or once for each image in their order"
                    )
                for section, value in zip(own, values, strict=True):
                    section |= {} if value in ("", None) else {key: value}
        if len(paths) == 1:
            self.tiles = [Tile(shared | own[0] | {"image": str(paths[0])}, "", [])]
            return
        self.tiles = [_tile(path, section) for path, section in zip(paths, own, strict=True)]
        self._share(shared)

    def _share(self, shared: Settings) -> None:
        unnamed = [tile for tile in self.tiles if not tile.band]
        if (band := shared.pop("band", None)) is not None:
            band = respell(str(band), WAVELENGTHS)
            # If all images name their bands, a stated one chooses among them.
            named = [tile for tile in self.tiles if tile.band == band]
            kept = self.tiles if unnamed or not named else named
            self.tiles = [
                Tile(tile.settings | {"band": band}, band, tile.chips)
                if not (unnamed and tile.band)
                else tile
                for tile in kept
            ]
        galex = [tile.band.startswith("galex") for tile in self.tiles]
        mixed = any(galex) and not all(galex)
        for tile, is_galex in zip(self.tiles, galex, strict=True):
            unsuited = (NOT_FOR_GALEX if is_galex else ("response",)) if mixed else ()
            for key, value in shared.items():
                if key not in unsuited:
                    tile.settings.setdefault(key, value)

    def best(self, ra: Any, dec: Any) -> tuple[list[Settings], list[str]]:
        """Of each band, the image that holds a position nearest to its middle; and those that
        hold it too, but are passed over."""
        if len(self.tiles) == len({tile.band for tile in self.tiles}) and None in (ra, dec):
            return [tile.settings for tile in self.tiles], []
        if len(self.tiles) == 1:
            return [self.tiles[0].settings], []
        try:
            position = SkyCoord(to_degrees(ra, "hourangle"), to_degrees(dec, "deg"), unit="deg")
        except (TypeError, ValueError):
            raise InputError(
                "to choose among several images of one band, give a valid ra and dec; "
                "if their bands differ, give --band for each"
            ) from None
        offsets = [tile.offset(position) for tile in self.tiles]
        if min(offsets) == np.inf:
            raise InputError(f"none of the {len(self.tiles)} images contains the target")
        chosen, notes = [], []
        for band in dict.fromkeys(tile.band for tile in self.tiles):
            rivals = sorted((o, i) for i, o in enumerate(offsets) if self.tiles[i].band == band)
            holding = [self.tiles[i].settings for offset, i in rivals if offset < np.inf]
            chosen += holding[:1]
            of_band = f"of band {band}" if band else "whose header names no band"
            if not holding:
                notes.append(f"No image {of_band} has a WCS that contains the target.")
            notes += [
                f"{Path(other['image']).name} is not used: another image {of_band} holds the "
                "target nearer to its middle." + ("" if band else " Is --band needed for each?")
                for other in holding[1:]
            ]
        return chosen, notes


def _tile(path: Path, settings: Settings) -> Tile:
    with open_planes(path) as planes:
        planes = likeliest(planes)
        named = None if "wavelength" in settings else header_band(planes[0])
        stated = settings.get("name") or settings.get("band") or settings.get("wavelength")
        band = respell(str(stated or named or ""), WAVELENGTHS)
        chips = [(plane.wcs, plane.shape[::-1]) for plane in planes if plane.wcs is not None]
    return Tile(({"band": named} if named else {}) | settings | {"image": str(path)}, band, chips)
