"""From a config's files to the Observation that is fitted."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
from astropy.coordinates import SkyCoord

from ..arrays import Bools, Floats
from ..config.image import ImageSettings
from ..errors import InputError
from .bands import band_name, band_of, calibrate, flux_density, needed, stated_unit
from .counts import (
    GAUSSIAN,
    NOT_POISSON,
    matching_response,
    recover_response,
    to_counts,
    unquantised,
)
from .ellipses import Ellipse, covered_by
from .extent import NARROWEST, half_sides
from .fits import Plane, Window, open_plane
from .geometry import Grid, bounding_window, locate, tangent_plane, window_shape
from .maps import MAX_PIXELS, read_map
from .masks import read_mask
from .neighbours import find_neighbours
from .observation import Observation
from .psf import make_psf
from .scatter import check_sigma

SMALL = 128**2  # an image of no more pixels is fitted whole
MAX_FITTED = 2048**2
FEWEST_FITTED = 50
SMALLEST_GALAXY = 4  # pixels across


def read_observation(config: ImageSettings, whole: bool = False) -> Observation:
    """The cut-out that is fitted or, if `whole`, the input image's full grid."""
    if config.data.image is None:
        raise InputError(
            "data.image is missing: this config only describes a mock. Make the mock with "
            "`dustlane mock CONFIG -o DIR`, and use DIR/config.yaml"
        )
    with open_frame(config) as frame:
        return frame.whole() if whole else without_neighbours(frame.cut_out(), config)


def without_neighbours(observation: Observation, config: ImageSettings) -> Observation:
    if config.data.neighbours == "keep":
        return observation
    return mask_neighbours(observation, find_neighbours(observation, config.target))


def mask_neighbours(observation: Observation, shapes: list[Ellipse]) -> Observation:
    if not shapes:
        return observation
    masked = observation.without(covered_by(shapes, observation.data.shape))
    count = len({tuple(shape.centre) for shape in shapes})  # spikes share their star's
    note = f"Masked {count} neighbouring source{'s' * (count > 1)}."
    return replace(masked, notes=f"{observation.notes}\n{note}".strip())


@contextmanager
def open_frame(config: ImageSettings) -> Iterator["Frame"]:
    path = config.data.image
    with open_plane(path) if path else nullcontext() as image:
        yield Frame(config, image)


class Frame:
    """An open image with its calibration, from which any window can be read.

    With no image, it is the empty frame that the config describes, for a mock to fill.
    """

    def __init__(self, config: ImageSettings, image: Plane | None) -> None:
        self.config, self.image = config, image
        self.grid = _grid(config, image)
        self.band_name = band_name(config, image)
        self.band = band_of(config, self.band_name, image)
        self.response = config.data.response
        self.notes = []
        if self.response is None and image is not None and not config.data.gaussian:
            self.response = matching_response(image.path)
            if self.response:
                self.notes.append("The response is the -rrhr file beside the image.")
        if self.band_name and not config.data.band:
            self.notes.append(f"The band is {self.band_name}, from the header.")
        if self.grid.wcs is None:
            self.notes.append("With no WCS, north is taken to be +y and east -x.")

    def cut_out(self) -> Observation:
        size, d25, scale = self.config.data.size, self.config.target.d25, self.grid.pixel_scale
        if d25 is not None and d25 < SMALLEST_GALAXY * scale:
            raise InputError(
                f"target.d25 = {d25:g} arcsec is under {SMALLEST_GALAXY} pixels, too small to fit; "
                f"if it is in another unit, say so, as in '{d25:g} arcmin'"
            )
        if isinstance(size, float | tuple):
            return self._fitted(np.array(size) / 2 / scale)
        if size == "whole" or self.image is None or np.prod(self.grid.shape) <= SMALL:
            return self._fitted(max(self.grid.shape))
        longest = max(self.grid.shape)
        return self._fitted(half_sides(self._fitted, self.config.target, scale, longest))

    def whole(self) -> Observation:
        """Only the cut-out has to be fit for use; within it, the two agree."""
        _limit(self.grid.shape, MAX_PIXELS, "crop the image")
        part = self.cut_out()
        window = self.grid.around(max(self.grid.shape))
        data, response, sigma, good = self._pixels(window)
        if sigma is None and response is None:
            response = recover_response(data, good)
            if response is None:
                response = np.full(data.shape, np.median(part.response[part.good]))
        response = np.ones(data.shape) if response is None else response
        (left, bottom), (rows, columns) = part.origin.astype(int), part.data.shape
        inner = np.s_[bottom : bottom + rows, left : left + columns]
        if not np.allclose(data[inner][part.good], part.data[part.good], atol=0.05):
            data = np.rint(data * response)  # a rate image
        data[inner], response[inner] = part.data, part.response
        return self._observation(window, data, response, sigma, good, part.notes)

    def _fitted(self, half_side: float | Floats) -> Observation:
        window = self.grid.around(half_side)
        _limit(window_shape(window), MAX_FITTED, "set a smaller data.size, or bin the image")
        data, response, sigma, good = self._pixels(window)
        self._require_data(good, window)
        notes = list(self.notes)
        if sigma is None:
            data, response = self._counts(data, response, good)
            self._require_data(good & (response > 0), window)
            if self.response is None:
                seconds = np.median(response[good & (response > 0)])
                notes.append(f"One-photon pixels give a response of {seconds:.4g} s.")
        elif not self.config.data.noise_free:
            check_sigma(data, sigma, good)
        response = np.where(np.isnan(data), 0.0, 1.0 if response is None else response)
        trim = bounding_window(response > 0)
        rows, columns = (
            slice(outer.start + inner.start, outer.start + inner.stop)
            for outer, inner in zip(window, trim, strict=True)
        )
        sigma = None if sigma is None else sigma[trim]
        return self._observation(
            (rows, columns), data[trim], response[trim], sigma, good[trim], "\n".join(notes)
        )

    def _pixels(self, window: Window) -> tuple[Floats, Floats | None, Floats | None, Bools]:
        """Image (NaN where there is no data), response, sigma and good pixels, as in the files."""
        data = self.image.read(window) if self.image else np.zeros(window_shape(window))
        response = None
        if self.response is not None:
            response = read_map("data.response", self.response, self.grid, window)
            response = np.where(response > 0, response, 0.0)
            data[response == 0] = np.nan
        sigma = self._sigma(window)
        if sigma is not None:
            data[np.isnan(sigma)] = np.nan
        good = np.isfinite(data)
        for path in self.config.data.mask:
            good &= ~read_mask(path, self.image, self.grid, window)
        return data, response, sigma, good

    def _sigma(self, window: Window) -> Floats | None:
        for key, power in (("sigma", 1.0), ("variance", 0.5), ("weight", -0.5)):
            if (source := getattr(self.config.data, key)) is not None:
                if source == self.config.data.image:
                    raise InputError(
                        f"data.{key} is the image itself; name its extension, "
                        f"as in {source.name}[ERR]"
                    )
                values = read_map(f"data.{key}", source, self.grid, window)
                return np.asarray(np.where(values > 0, values, np.nan) ** power)
        return None

    def _counts(self, data: Floats, response: Floats | None, good: Bools) -> tuple[Floats, Floats]:
        if self.image is None or self.config.data.noise_free:
            if response is None or np.any(data[good] < 0):
                raise InputError(
                    "expected counts need data.response, in seconds, and no negative pixel; "
                    + GAUSSIAN
                )
            return data, response
        name, unit = self.image.path.name, stated_unit(self.config, self.image)
        if flux_density(unit, wavelength=1, pixel_scale=1):
            raise InputError(
                f"{name} {NOT_POISSON}: it is in {unit}. Use the original counts, {GAUSSIAN}"
            )
        if self.image.quantum:
            data = unquantised(data, self.image.quantum, response, good, name)
        return to_counts(data, response, good, name)

    def _require_data(self, good: Bools, window: Window) -> None:
        y, x = np.ogrid[window]
        radius = (self.config.target.d25 or 0) / 2 / self.grid.pixel_scale or NARROWEST / 2
        near = np.hypot(x - self.grid.centre[0], y - self.grid.centre[1]) < radius
        if good.sum() < FEWEST_FITTED or not good[near].any():
            raise InputError(
                f"only {good[near].sum()} pixels at the target have data and are not masked; check "
                "the position, data.size, the response or noise map, and the mask (non-zero is bad)"
            )

    def _observation(
        self,
        window: Window,
        data: Floats,
        response: Floats,
        sigma: Floats | None,
        good: Bools,
        notes: str,
    ) -> Observation:
        config, grid = self.config, self.grid
        origin = np.array([window[1].start, window[0].start], dtype=float)
        unit_flux, rate_unit = calibrate(config, self.band, self.image, grid.pixel_scale)
        return Observation(
            data=np.nan_to_num(data),
            response=np.where(np.isnan(data), 0.0, response),
            sigma=None if sigma is None else np.nan_to_num(sigma, nan=1.0),
            good=good & (response > 0),
            psf=make_psf(config.data, self.band, grid.pixel_scale, data.shape),
            centre=grid.centre - origin,
            origin=origin,
            sky_to_pixels=grid.sky_to_pixels,
            unit_flux=unit_flux,
            rate_unit=rate_unit,
            band=self.band_name or "",
            wavelength=needed("data.wavelength", config.data.wavelength, self.band.wavelength),
            wcs=_header_text(grid.wcs, window),
            notes=notes,
        )


def _grid(config: ImageSettings, image: Plane | None) -> Grid:
    """The image's grid, or the one that a config with no image describes."""
    data, target = config.data, config.target
    if image is not None:
        if target.x is None and target.ra is None:
            raise InputError("give the galaxy's position: target.ra and dec, or target.x and y")
        return locate(target, image.shape, image.wcs, data.pixel_scale)
    assert data.shape is not None
    grid = locate(target.model_copy(update={"ra": None}), data.shape, None, data.pixel_scale)
    if target.ra is None:
        return grid
    position = SkyCoord(target.ra, target.dec, unit="deg")
    return replace(grid, wcs=tangent_plane(position, grid.pixel_scale, grid.centre))


def _header_text(wcs: Any, window: Window) -> str:
    return "" if wcs is None else str(wcs[window].to_header_string(relax=True))


def _limit(shape: tuple[int, int], most: int, fix: str) -> None:
    if shape[0] * shape[1] > most:
        raise InputError(f"{shape[1]} x {shape[0]} pixels are past the limit of {most:,}; {fix}")
