"""Make an untouched survey frame ready to fit: noise map, PSF, cut-out and masks."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from astropy.io import fits

from ..arrays import Floats
from ..config.image import ImageSettings
from ..errors import InputError
from .choices import Choice, Choices
from .ellipses import region_text
from .field_psf import FEWEST, FieldPsf, fit_psf
from .fits import Window
from .image import MAX_FITTED, SMALL, Frame, mask_neighbours, open_frame
from .neighbours import find_neighbours
from .noise_map import MeasuredNoise, measure_noise
from .observation import Observation
from .padding import zero_padding
from .psf import FWHM_PER_SIGMA, core_width
from .stars import find_stars

FIELD = 1024  # pixels from the target, within which a large image's stars and noise are measured
EMPTY = 0.02  # an image with no negative pixel and this share of zeros holds single photons
WITNESSES = 5  # stars that it takes to contradict a stated PSF
DOUBTED, REFUSED = 1.2, 2.0  # factors between its width and theirs


class Prepared(NamedTuple):
    observation: Observation  # as the config will give it
    choices: Choices  # by key of `data`. A bare file name is of a file that was made


def prepare(settings: ImageSettings, folder: Path, stem: str) -> Prepared:
    """Make what the settings lack, as files in `folder` whose names begin with `stem`."""
    with open_frame(settings) as frame:
        made, stars = _noise_and_psf(frame, folder, stem)
        found: dict[str, object] = {key: folder / choice.value for key, choice in made.items()}
        found |= {"psf_scale": frame.grid.pixel_scale} if "psf" in made else {}
        frame.config = frame.config._replace(data=frame.config.data.model_copy(update=found))
        observation = frame.cut_out()
    notes = [*map(str, made.values()), observation.notes]
    if stars and "psf" not in made:
        notes += _held_against(stars, observation)
    observation = replace(observation, notes="\n".join(notes).strip())
    if settings.data.size is None and np.prod(frame.grid.shape) > SMALL:
        made["size"] = Choice("Cut-out", "the cut-out, along x and y", _size(observation))

    searched = settings.data.neighbours == "mask"
    shapes = find_neighbours(observation, settings.target) if searched else []
    regions = Path(f"{stem}_mask.reg")
    (folder / regions).write_text(region_text(shapes, observation.origin))
    made["mask"] = Choice("Mask", "edit the regions in DS9", [*settings.data.mask, regions])
    made["neighbours"] = Choice("Neighbours", "the regions hold them already", "keep")
    return Prepared(mask_neighbours(observation, shapes), frame.choices | made)


def _noise_and_psf(frame: Frame, folder: Path, stem: str) -> tuple[Choices, FieldPsf | None]:
    """GALEX images need neither: their noise is Poisson's, and their PSF is known."""
    data, grid = frame.config.data, frame.grid
    if frame.band.psf is not None or data.noise_free:
        return {}, None
    window = _field(frame)
    pixels = frame.read(window)
    pixels[zero_padding(pixels, None)] = np.nan
    photons = not np.any(pixels < 0) and np.mean(pixels == 0) > EMPTY
    needs_noise = not (data.gaussian or data.response or photons)
    try:
        noise = measure_noise(pixels)
    except InputError:
        if needs_noise:
            raise
        return {}, None
    target = grid.centre - [window[1].start, window[0].start]
    sources = find_stars(pixels, noise.sigma, target)
    psf = sources and fit_psf(sources)

    made = {}
    if needs_noise:
        made["sigma"] = _write_noise(noise, frame, window, folder / f"{stem}_sigma.fits")
    if data.psf is None:
        if not psf:
            raise InputError(
                f"the image has fewer than {FEWEST} bright, unsaturated stars to measure the PSF "
                "on; give data.psf: a FITS image, a FWHM such as '0.8 arcsec', or "
                "{fwhm: 0.8, beta: 3}"
            )
        made["psf"] = _write_psf(psf, grid.pixel_scale, folder / f"{stem}_psf.fits")
    return made, psf


def _field(frame: Frame) -> Window:
    """It holds any cut-out that the settings allow."""
    grid, size = frame.grid, frame.config.data.size
    if np.prod(grid.shape) <= 1.5 * MAX_FITTED:
        return grid.around(max(grid.shape))
    stated = np.array(size) / 2 / grid.pixel_scale if isinstance(size, float | tuple) else 0
    return grid.around(np.clip(stated, FIELD, 2 * FIELD))


def _write_noise(noise: MeasuredNoise, frame: Frame, window: Window, path: Path) -> Choice:
    """A map of a part of the image is placed by its WCS; with none, it is padded."""
    sigma, grid, header = noise.sigma.astype(np.float32), frame.grid, fits.Header()
    if grid.wcs is not None:
        header = grid.wcs[window].to_header(relax=True)
    elif sigma.shape != grid.shape:
        sigma = np.full(grid.shape, np.nan, np.float32)
        sigma[window] = noise.sigma
    header["SKYNOISE"] = noise.sky, "sigma of blank sky"
    reason = f"measured: typically {noise.sky:.3g} on blank sky"
    if np.isfinite(noise.gain):
        header["SRCGAIN"] = noise.gain, "variance = SKYNOISE**2 + light / SRCGAIN"
        reason += f", and the light's own at a gain of {noise.gain:.3g}"
    fits.writeto(path, sigma, header, overwrite=True)
    return Choice("Noise map", reason, Path(path.name))


def _write_psf(psf: FieldPsf, pixel_scale: float, path: Path) -> Choice:
    fwhm, reach = psf.profile.fwhm * pixel_scale, len(psf.stamp) // 2 * pixel_scale
    header = fits.Header()
    header["PIXSCALE"] = pixel_scale, "arcsec"
    header["SEEING"] = fwhm, "FWHM in arcsec, before the pixel's own blur"
    header["NSTARS"] = psf.stars
    fits.writeto(path, psf.stamp, header, overwrite=True)
    reason = f"from {psf.stars} stars: seeing of {fwhm:.3g} arcsec, wings to {reach:.0f} arcsec"
    return Choice("PSF image", reason, Path(path.name))


def _held_against(stars: FieldPsf, observation: Observation) -> list[str]:
    """A stated PSF that the field's stars contradict is refused, or remarked on."""
    scale = FWHM_PER_SIGMA * observation.pixel_scale
    stated, seen = (scale * core_width(psf) for psf in (observation.psf, stars.stamp))
    factor = max(stated / seen, seen / stated)
    if stars.stars < WITNESSES or factor < DOUBTED:
        return []
    finding = (
        f"the PSF is {stated / seen:.2g} times as wide as {stars.stars} stars of the field, "
        f"whose FWHM is {stars.profile.fwhm * observation.pixel_scale:.2g} arcsec"
    )
    if factor > REFUSED:
        raise InputError(
            f"data.psf: {finding}. A width is in arcsec, and an image may need data.psf_scale; "
            "or leave data.psf out, and it is built from the stars"
        )
    return [f"Look at data.psf: {finding}. Leave it out to have it built from them."]


def _size(observation: Observation) -> list[str]:
    """The sides of the rectangle about the target that gives this very cut-out."""
    last = np.array(observation.data.shape[::-1]) - 1
    reach: Floats = np.maximum(observation.centre, last - observation.centre)
    return [f"{side:.10g} arcsec" for side in np.ceil(200 * reach * observation.pixel_scale) / 100]
