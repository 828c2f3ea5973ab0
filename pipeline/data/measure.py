"""A galaxy's rough size, shape and brightness, and the plane of the sky around it."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..arrays import Floats
from ..config.image import ImageTarget
from ..errors import InputError
from .ellipses import Ellipse
from .observation import Observation
from .outline import Outline, outline
from .smoothing import Binned, SkyPlane

RADII = (0.1, 500.0)  # kpc; no disc is smaller or larger
D25_RANGE = (0.2, 15.0)  # in measured diameters; a shallow image shows less than the catalogue


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """Rates are in the observation's `rate_unit`."""

    radius: float  # arcsec along the major axis to where the light fades; about D25 / 2
    outer_radius: float  # the same to the faintest isophote that shows; at least `radius`
    outer_height: float  # and along the minor axis
    pa: float  # degrees east of north, in [0, 180)
    axis_ratio: float  # with the PSF's core taken out
    dx: float  # the light's centre from the target's position, in pixels
    dy: float
    rate: float  # the whole galaxy's; positive
    sky: float  # per pixel, at the target
    sky_x: float  # its slope per pixel
    sky_y: float
    sky_error: float  # positive; allows for curvature and for the galaxy's wings
    detected: bool  # if not, the shape is a guess from the cut-out's size
    leaves_frame: bool  # at both ends: the radii are then d25 / 2, or else lower limits


def measure(observation: Observation, target: ImageTarget | None = None) -> Measurement:
    """Good enough to set wide priors and a cut-out. It is no fit.

    The target's `pa` and `axis_ratio` stand in for the measured ones, and its `d25` for the size
    of a galaxy that leaves the frame.
    """
    found = outline(observation)
    if found is None:
        edge = outskirts = light = Ellipse.at(observation.centre, min(observation.data.shape) / 5)
    else:
        edge, outskirts, light = found.edge, found.outskirts, found.light
    blur = found.blur * observation.pixel_scale if found else 0.0
    to_sky = np.linalg.inv(observation.sky_to_pixels)

    def arcsec(ellipse: Ellipse) -> Floats:
        axes = np.sqrt(np.linalg.eigvalsh(to_sky @ ellipse.matrix @ to_sky.T))
        return np.asarray(np.maximum(axes - blur, axes / 2))

    squares, directions = np.linalg.eigh(to_sky @ light.matrix @ to_sky.T)
    # The blur adds 4 sigma^2 to a whole profile, and less to one cut at an isophote.
    minor, major = np.sqrt(np.maximum(squares - 3 * blur**2, squares / 16))
    pa, axis_ratio = np.degrees(np.arctan2(*directions[:, 1])), minor / major
    radius = arcsec(edge)[1]
    leaves_frame = found is not None and found.ends_seen == 0
    if target is not None:
        pa = pa if target.pa is None else target.pa
        axis_ratio = target.axis_ratio or axis_ratio
        if leaves_frame and target.d25:
            radius = max(radius, target.d25 / 2)
    outer_height, outer_radius = np.maximum(arcsec(outskirts), [arcsec(edge)[0], radius])
    sky, blank = _sky(observation, edge)
    rate = _rate(observation, edge, sky, found)
    # With no detection, what the noise in the aperture could hide.
    least = sky.error * (1 if found else np.sqrt(blank * np.pi * edge.semi_axes.prod()))
    dx, dy = light.centre - observation.centre
    return Measurement(
        radius=float(radius),
        outer_radius=float(outer_radius),
        outer_height=float(outer_height),
        pa=float(pa % 180),
        axis_ratio=float(axis_ratio),
        dx=float(dx),
        dy=float(dy),
        rate=float(max(rate, least)),
        sky=sky.level,
        sky_x=sky.slope_x,
        sky_y=sky.slope_y,
        sky_error=sky.error,
        detected=found is not None,
        leaves_frame=leaves_frame,
    )


def require_plausible(found: Measurement, target: ImageTarget) -> None:
    """Refuse a `d25` or a distance that is plainly at odds with the galaxy's measured size."""
    if not found.detected:
        return
    across = 2 * found.radius
    least, most = D25_RANGE[0] * across, D25_RANGE[1] * 2 * found.outer_radius
    if target.d25 and not least < target.d25 < most:
        raise InputError(
            f"target.d25 = {target.d25:g} arcsec, but the galaxy is "
            f"{'over ' * found.leaves_frame}{across:.0f} arcsec across; if it is in another "
            "unit, say so, as in '2.5 arcmin', and check the position and the pixel scale"
        )
    kpc = 1000 * target.angular_distance * np.radians(found.radius / 3600)
    if not RADII[0] < kpc < RADII[1]:
        likely = "a redshift goes under target.redshift" if kpc < 1 else "it is not a velocity"
        raise InputError(
            f"at a target.distance of {target.luminosity_distance:g} Mpc, this galaxy of "
            f"{across:.0f} arcsec would be {2 * kpc:.2g} kpc across. "
            f"The distance is in Mpc: {likely}"
        )


def _aperture_radii(image: Binned, edge: Ellipse, target: Floats) -> Floats:
    x, y = image.offsets
    return edge.padded(edge.semi_axes[0] / 2).radius(x + target[0], y + target[1])


def _sky(observation: Observation, edge: Ellipse) -> tuple[SkyPlane, int]:
    """The plane through the outer half of the pixels beyond the galaxy, and their number."""
    image = Binned.of(observation)
    good, radii = image.exposure > 0, _aperture_radii(image, edge, observation.centre)
    outside = good & (radii >= min(1.0, np.quantile(radii[good], 0.8)))
    far = outside & (radii >= np.median(radii[outside]))
    sky, nearer = SkyPlane.fit(image, far), SkyPlane.fit(image, outside)
    level = max(sky.level, 0.0) if image.variance is None else sky.level
    error = float(np.hypot(sky.error, nearer.level - sky.level))
    return nearer._replace(level=level, error=error), int(far.sum()) * image.step**2


def _rate(observation: Observation, edge: Ellipse, sky: SkyPlane, found: Outline | None) -> float:
    """Masked pixels are filled from those around them, and missing ones from the far side."""
    image = found.smoothed.image if found else Binned.of(observation)
    good, plane = image.exposure > 0, sky.on(image)
    filled = np.where(found.smoothed.covered, found.smoothed.rate, plane) if found else plane
    excess = np.where(good, image.data / np.where(good, image.exposure, 1), filled) - plane
    y, x = np.nonzero(image.present & (_aperture_radii(image, edge, observation.centre) < 1))
    twice = 2 * (edge.centre - image.first) / image.step
    opposite = [twice[1] - y, twice[0] - x]
    paired = ndimage.map_coordinates(image.present, opposite, order=0, mode="grid-constant")
    return float(excess[y, x] @ np.where(paired, 1, 2)) * image.step**2
