"""An image made ready for fitting: plain arrays, with units converted."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from ..arrays import Arrays, Bools, Floats


@dataclass(frozen=True, kw_only=True)
class Observation:
    """A cut-out. Images are [y, x], pairs are (x, y), and pixels count from 0."""

    data: Floats  # photons, or the image's own unit where `sigma` is given; always finite
    response: Floats  # data = rate x response: seconds, or 1; 0 where there is no data
    sigma: Floats | None  # None for photon counts; else positive and finite wherever `good`
    good: Bools  # the pixels that are fitted
    psf: Floats  # on these pixels, pixel response included; odd sides, centred; sums to <= 1
    centre: Floats  # the target's position in the cut-out
    origin: Floats  # the cut-out's first pixel in the input image
    sky_to_pixels: Floats  # 2 x 2: (east, north) in arcsec to (x, y) offsets in pixels
    unit_flux: float  # nu F_nu in erg/s/cm2, outside the Milky Way's dust, that gives rate 1
    rate_unit: str  # such as "ct/s"; "" where unknown
    band: str  # the filter's name; "" if only its wavelength is known
    wavelength: float  # Angstrom, as observed
    wcs: str  # the cut-out's WCS as FITS header text; "" if there is none
    notes: str  # what was assumed or recovered while reading, a line each

    @property
    def pixel_scale(self) -> float:
        """Arcsec per pixel."""
        return float(abs(np.linalg.det(self.sky_to_pixels)) ** -0.5)

    def without(self, pixels: Bools) -> Self:
        return replace(self, good=self.good & ~pixels)

    def to_arrays(self) -> Arrays:
        return {name: np.asarray(value) for name, value in vars(self).items() if value is not None}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        values = {name: a if a.ndim else a.item() for name, a in arrays.items()}
        return cls(**{field.name: values.get(field.name) for field in fields(cls)})  # type: ignore[arg-type]
