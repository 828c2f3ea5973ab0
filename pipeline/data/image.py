"""From a config's files to the Observation that is fitted."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from astropy.coordinates import SkyCoord

from ..arrays import Bools, Floats
from ..config.image import ImageSettings
from ..errors import InputError
from .bands import band_name, band_of
from .blanks import find_blanks
from .calibration import calibrate, flux_density, stated_unit
from .choices import STATED, Choice, Choices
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
from .fits import Plane, Window, likeliest, open_planes, split_extension
from .flags import own_flags, read_flags, require_galaxy_in_view
from .geometry import Grid, bounding_window, holding, locate, tangent_plane, window_shape
from .maps import MAX_PIXELS, read_map
from .masks import read_mask
from .neighbours import find_neighbours
from .noise import POWERS, own_noise, read_sigma
from .observation import Observation
from .padding import zero_padding
from .psf import choose_psf
from .scatter import check_sigma
from .wcs import has_stale_sip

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
    if config.data.image is None:
        yield Frame(config, None)
        return
    with open_planes(config.data.image) as planes:
        planes, target = likeliest(planes), config.target
        if target.x is None and target.ra is not None:
            planes = holding(planes, SkyCoord(target.ra, target.dec, unit="deg"))
        yield Frame(config, planes[0])


class Frame:
    """An open image with its calibration, from which any window can be read.

    With no image, it is the empty frame that the config describes, for a mock to fill.
    `config` is completed by what the file holds; `choices` is complete after a cut-out is read.
    """

    def __init__(self, config: ImageSettings, image: Plane | None) -> None:
        self.config, self.image = config, image
        self.grid = _grid(config, image)
        self.band_name = band_name(config, image)
        self.band = band_of(config, self.band_name, image)
        self.choices: Choices = {}
        self.notes = []
        if image is not None:
            self._choose_maps(image)
        self.response = self.config.data.response
        if self.band_name and not config.data.band:
            self.choices["band"] = Choice(
                f"Band {self.band_name}", "from the header", self.band_name
            )
        if self.grid.wcs is None:
            self.notes.append("With no WCS, north is taken to be +y and east -x.")
        if image and config.target.x is None and config.target.ra is None:
            self.notes.append("With no position, the target is taken to be in the middle.")
        if image and has_stale_sip(image.header):
            self.notes.append("The SIP coefficients are not applied, since CTYPE has no -SIP.")
        if image and "BSOFTEN" in image.header:
            self.notes.append("The asinh scaling of the pixels (BSOFTEN) is undone.")

    def _choose_maps(self, image: Plane) -> None:
        """The extension, and the response, noise and flags that the config leaves to the file."""
        data, found = self.config.data, {}

        def extension(plane: Plane) -> str:
            return f"extension {split_extension(plane.path)[1]}"

        if split_extension(image.path)[1] is not None:
            reason = STATED if image.path == data.image else "of the file's several"
            found["image"] = Choice(f"Image from {extension(image)}", reason, image.path)
        if data.response is None and not data.gaussian:
            photons = self.band.zero_point and not flux_density(stated_unit(data, image), 1, 1)
            if response := matching_response(image.path):
                found["response"] = Choice(
                    "Response from the -rrhr file", "beside the image", response
                )
            elif not photons and (noise := own_noise(image)):
                kind, plane = noise
                found[kind] = Choice(f"Noise from {extension(plane)}", f"as a {kind}", plane.path)
        if data.flags is None and (flags := own_flags(image)):
            found["flags"] = Choice(f"Flags from {extension(flags)}", "the image's own", flags.path)
        self.choices |= found
        update = {key: choice.value for key, choice in found.items()}
        self.config = self.config._replace(data=data.model_copy(update=update))

    def read(self, window: Window) -> Floats:
        """The image's pixels, with NaN for its blank values."""
        if self.image is None:
            return np.zeros(window_shape(window))
        pixels, stated = self.image.read(window), self.config.data.blank
        values = find_blanks(pixels) if stated is None else stated
        with np.errstate(over="ignore"):  # a file may hold them in single precision
            blank = np.isin(pixels, [*values, *np.array(values, np.float32)])
        self.choices.pop("blank", None)
        if values:
            subject = f"{blank.sum()} pixels of {' or '.join(f'{v:g}' for v in values)} are blank"
            self.choices["blank"] = Choice(subject, STATED if stated else "not being noise", values)
        return np.where(blank, np.nan, pixels)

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
        data, response, sigma, good = self._pixels(window, judged=True)
        notes = list(self.notes)
        if missing := np.isnan(data).sum():
            notes.append(f"{missing} pixels have no data.")
        if sigma is None:
            data, response = self._counts(data, response, good)
            self._require_data(good & (response > 0), window)
            if self.response is None:
                seconds = np.median(response[good & (response > 0)])
                notes.append(f"One-photon pixels give a response of {seconds:.4g} s.")
        else:
            notes.append(f"The noise is {np.median(sigma[good]):.3g} a pixel (the median sigma).")
            if not self.config.data.noise_free:
                softened = self.image is not None and "BSOFTEN" in self.image.header
                check_sigma(data, sigma, good, " once its asinh scaling is undone" * softened)
        response = np.where(np.isnan(data), 0.0, 1.0 if response is None else response)
        trim = bounding_window(response > 0)
        rows, columns = (
            slice(outer.start + inner.start, outer.start + inner.stop)
            for outer, inner in zip(window, trim, strict=True)
        )
        sigma = None if sigma is None else sigma[trim]
        seen = self._observation((rows, columns), data[trim], response[trim], sigma, good[trim], "")
        return replace(seen, notes="\n".join([*map(str, self.choices.values()), *notes]))

    def _pixels(
        self, window: Window, judged: bool = False
    ) -> tuple[Floats, Floats | None, Floats | None, Bools]:
        """Image (NaN where there is no data), response, sigma and good pixels, as in the files.

        If `judged`, they are refused unless the target shows in them.
        """
        data = self.read(window)
        response = None
        if self.response is not None:
            response = read_map("data.response", self.response, self.grid, window)
            response = np.where(response > 0, response, 0.0)
            data[response == 0] = np.nan
        sigma = self._sigma(window)
        if sigma is not None:
            data[np.isnan(sigma)] = np.nan
        self.choices.pop("padding", None)
        photons = sigma is None and np.sum(data == 1) > np.sum(data > 1)  # so few that 0 is usual
        if (
            self.config.data.blank != []
            and not photons
            and (padding := zero_padding(data, sigma)).any()
        ):
            subject = f"{padding.sum()} pixels of 0 are left out"
            self.choices["padding"] = Choice(subject, "as padding; `blank: []` keeps them")
            data[padding] = np.nan
        good = np.isfinite(data)
        masks = list(self._masks(window))
        for _, masked in masks:
            good &= ~masked
        if judged:
            self._require_data(good, window)
            centre = self.grid.centre - [window[1].start, window[0].start]
            rate = data if response is None else data / np.where(response > 0, response, 1)
            for key, masked in masks:
                require_galaxy_in_view(rate, masked, centre, key)
        return data, response, sigma, good

    def _masks(self, window: Window) -> Iterator[tuple[str, Bools]]:
        data = self.config.data
        if isinstance(data.flags, Path):
            flagged = read_flags(data.flags, data.flag_bits, self.grid, window)
            choice = self.choices.get("flags", Choice("Flags from data.flags", ""))
            self.choices["flags"] = choice._replace(reason=f"leaving out {flagged.sum()} pixels")
            yield "data.flags", flagged
        for path in data.mask:
            yield "data.mask", read_mask(path, self.image, self.grid, window)

    def _sigma(self, window: Window) -> Floats | None:
        for kind in POWERS:
            if (source := getattr(self.config.data, kind)) is not None:
                return read_sigma(kind, source, self.image, self.grid, window)
        return None

    def _counts(self, data: Floats, response: Floats | None, good: Bools) -> tuple[Floats, Floats]:
        if self.image is None or self.config.data.noise_free:
            if response is None or np.any(data[good] < 0):
                raise InputError(
                    "expected counts need data.response, in seconds, and no negative pixel; "
                    + GAUSSIAN
                )
            return data, response
        name, unit = self.image.path.name, stated_unit(self.config.data, self.image)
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
                + ("; data.flags: none ignores the file's own" if "flags" in self.choices else "")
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
        unit_flux, rate_unit, of_flux = calibrate(config, self.band, self.image, grid.pixel_scale)
        psf, of_psf = choose_psf(config.data, self.band, grid.pixel_scale, data.shape)
        self.choices |= of_flux | of_psf
        return Observation(
            data=np.nan_to_num(data),
            response=np.where(np.isnan(data), 0.0, response),
            sigma=None if sigma is None else np.nan_to_num(sigma, nan=1.0),
            good=good & (response > 0),
            psf=psf,
            centre=grid.centre - origin,
            origin=origin,
            sky_to_pixels=grid.sky_to_pixels,
            unit_flux=unit_flux,
            rate_unit=rate_unit,
            band=self.band_name or "",
            wavelength=self.band.wavelength,
            wcs=_header_text(grid.wcs, window),
            notes=notes,
        )


def _grid(config: ImageSettings, image: Plane | None) -> Grid:
    """The image's grid, or the one that a config with no image describes."""
    data, target = config.data, config.target
    if image is not None:
        if (target.x, target.ra, data.pixel_scale) == (None, None, None) and image.wcs is not None:
            raise InputError("give the galaxy's position: target.ra and dec, or target.x and y")
        return replace(
            locate(target, image.shape, image.wcs, data.pixel_scale), version=image.hdu.ver
        )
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
