"""All that the dust model takes from its images, as the plain arrays that a run folder keeps."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields
from functools import cached_property

import numpy as np

from ..arrays import Arrays
from ..data.measure import Measurement
from ..data.observation import Observation
from ..data.psf import FWHM_PER_SIGMA, core_width
from ..errors import InputError
from .config import DustConfig
from .optics import LONGEST, SHORTEST, V_BAND, Optics, opacity, optics

CM_PER_MPC = 3.0856775814913673e24
ULTRAVIOLET = 3000.0  # Angstrom in the galaxy's frame; below, young stars give the light


@dataclass(frozen=True, kw_only=True)
class Exposure:
    """One image, with what is known of it before any fit."""

    name: str
    suffix: str  # of its own parameters: "" for a lone image, else such as ".r"
    observation: Observation
    found: Measurement
    optics: Optics
    wavelength: float  # Angstrom, in the galaxy's frame
    log_unit: float  # the log_L of a dust-free source whose rate is 1
    correlated: bool  # whether its likelihood has a structure field

    @property
    def ultraviolet(self) -> bool:
        return self.wavelength < ULTRAVIOLET

    @cached_property
    def fwhm(self) -> float:
        """The PSF's, in arcsec."""
        return FWHM_PER_SIGMA * core_width(self.observation.psf) * self.observation.pixel_scale


def read_data(config: DustConfig) -> Arrays:
    from ..data.image import read_observation
    from ..data.measure import require_plausible

    observations = []
    for index, settings in enumerate(config.images):
        with naming(config, index):
            observations.append(read_observation(settings))
    data = describe(config, observations)
    require_plausible(reference(exposures(config, data)).found, config.target)
    return data


@contextmanager
def naming(config: DustConfig, index: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if len(config.sections) == 1:
            raise
        section = config.sections[index]
        raise InputError(f"image {section.name or section.band or index + 1}: {error}") from None


def describe(config: DustConfig, observations: Sequence[Observation]) -> Arrays:
    """The arrays of a run folder, from one observation for each of the config's images."""
    from ..data.measure import measure
    from .galaxy import Components

    names, target = image_names(config, observations), config.target
    area = 4 * math.pi * (target.luminosity_distance * CM_PER_MPC) ** 2
    data: dict[str, object] = {
        "names": names,
        "kpc_per_arcsec": 1000 * target.angular_distance * math.radians(1 / 3600),
        "opacity": opacity(config.dust.mix),
    }
    for name, seen in zip(names, observations, strict=True):
        wavelength = seen.wavelength / (1 + (target.redshift or 0))
        own = seen.to_arrays() | _optics(config, wavelength)._asdict()
        own |= {f"measured_{key}": value for key, value in asdict(measure(seen, target)).items()}
        own["rest_wavelength"] = wavelength
        own["log_unit_luminosity"] = math.log10(area * seen.unit_flux)
        data |= {key + _suffix(name, names): value for key, value in own.items()}
    arrays = {key: np.asarray(value) for key, value in data.items()}
    pairs = Components.of(config, exposures(config, arrays)).orderings()
    return arrays | {"orderings": np.array(pairs, str).reshape(-1, 2)}


def _optics(config: DustConfig, wavelength: float) -> Optics:
    stated = config.dust.model_dump(include={"albedo", "g"}, exclude_none=True)
    if len(stated) == 2 and len(config.sections) == 1:  # then only the dust's mass needs the table
        wavelength = min(max(wavelength, SHORTEST), LONGEST) if wavelength > 0 else V_BAND
    return optics(config.dust.mix, wavelength)._replace(**stated)


def image_names(config: DustConfig, observations: Sequence[Observation]) -> list[str]:
    pairs = zip(config.sections, observations, strict=True)
    names = [own.name or seen.band or f"{seen.wavelength:.0f}" for own, seen in pairs]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"data: two images are called {name}; give each a `name` of its own")
    return names


def _suffix(name: str, names: Sequence[str]) -> str:
    return f".{name}" if len(names) > 1 else ""


def exposures(config: DustConfig, data: Arrays) -> list[Exposure]:
    names, made = data["names"].tolist(), []
    for name, section in zip(names, config.sections, strict=True):
        suffix = _suffix(name, names)
        own = {key.removesuffix(suffix): data[key] for key in data if key.endswith(suffix)}
        measured = {f.name: own[f"measured_{f.name}"].item() for f in fields(Measurement)}
        made.append(
            Exposure(
                name=name,
                suffix=suffix,
                observation=Observation.from_arrays(own),
                found=Measurement(**measured),
                optics=Optics(*(float(own[key]) for key in Optics._fields)),
                wavelength=float(own["rest_wavelength"]),
                log_unit=float(own["log_unit_luminosity"]),
                correlated=section.residuals == "correlated" and not section.noise_free,
            )
        )
    return made


def reference(images: Sequence[Exposure]) -> Exposure:
    """The image that sets the default priors, and in whose pixels `dx` and `dy` are counted.

    It is the sharpest that shows the galaxy; of about equally sharp ones, the nearest to r.
    """
    shown = [each for each in images if each.found.detected] or images
    sharpest = min(each.fwhm for each in shown)
    sharp = [each for each in shown if each.fwhm <= 1.5 * sharpest]
    return min(sharp, key=lambda each: abs(math.log(each.wavelength / 6200)))
