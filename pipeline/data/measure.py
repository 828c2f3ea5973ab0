"""A galaxy's rough size, shape and brightness, and the level of the sky around it."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Bools
from .observation import Observation
from .outline import Ellipse, Outline, outline


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """Rates are in the observation's `rate_unit`."""

    radius: float  # arcsec along the major axis to where the light fades; about D25 / 2
    pa: float  # degrees east of north, in [0, 180)
    axis_ratio: float  # with the PSF's core taken out
    dx: float  # the light's centre from the target's position, in pixels
    dy: float
    rate: float  # the whole galaxy's; positive
    sky: float  # per pixel
    sky_error: float  # positive; allows for gradients and for the galaxy's wings
    detected: bool  # if not, the shape is a guess from the cut-out's size


def measure(observation: Observation) -> Measurement:
    """Good enough to set wide priors and a cut-out. It is no fit."""
    found = outline(observation)
    if found is None:
        radius = min(observation.data.shape) / 5
        edge = light = Ellipse(observation.centre, radius**2 * np.eye(2))
        blur = 0.0
    else:
        edge, blur = found.ellipse, found.smoothed.resolution
        light = Ellipse.of(found.pixels * (found.smoothed.rate - found.smoothed.sky))
    pixels_to_sky = np.linalg.inv(observation.sky_to_pixels)
    squares, directions = np.linalg.eigh(pixels_to_sky @ light.matrix @ pixels_to_sky.T)
    blur_arcsec = blur * observation.pixel_scale
    # The blur adds 4 sigma^2 to a whole profile, and less to one cut at an isophote.
    minor, major = np.sqrt(np.maximum(squares - 3 * blur_arcsec**2, squares / 16))
    extent = np.sqrt(np.linalg.eigvalsh(pixels_to_sky @ edge.matrix @ pixels_to_sky.T)[1])
    rate, sky, sky_error = _photometry(observation, edge, found)
    dx, dy = light.centre - observation.centre
    return Measurement(
        radius=float(max(extent - blur_arcsec, extent / 2)),
        pa=float(np.degrees(np.arctan2(*directions[:, 1])) % 180),
        axis_ratio=float(minor / major),
        dx=float(dx),
        dy=float(dy),
        rate=rate,
        sky=sky,
        sky_error=sky_error,
        detected=found is not None,
    )


def _photometry(
    observation: Observation, edge: Ellipse, found: Outline | None
) -> tuple[float, float, float]:
    """The galaxy's rate, the sky's, and the sky's error."""
    good = observation.good
    radii = edge.padded(edge.semi_axes[0] / 2).radii(good.shape)
    outside = good & (radii >= min(1.0, np.quantile(radii[good], 0.8)))
    far = outside & (radii >= np.median(radii[outside]))
    sky, error = _mean_rate(observation, far)
    error = float(np.hypot(error, _mean_rate(observation, outside)[0] - sky))
    aperture = radii < 1
    filled = found.smoothed.rate if found else np.full(good.shape, sky)
    rates = np.where(good, observation.data / np.where(good, observation.response, 1), filled)
    aperture &= good | (found.smoothed.covered if found else False)
    least = error if found else error * np.sqrt(far.sum() * max(aperture.sum(), 1))
    return float(max(np.sum(rates[aperture] - sky), least)), sky, error


def _mean_rate(observation: Observation, pixels: Bools) -> tuple[float, float]:
    total, exposure = observation.data[pixels].sum(), observation.response[pixels].sum()
    variance = total + 1 if observation.sigma is None else np.sum(observation.sigma[pixels] ** 2)
    return float(total / exposure), float(np.sqrt(variance) / exposure)
