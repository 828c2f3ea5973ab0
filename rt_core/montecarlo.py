"""The Monte Carlo engine: photon packets with peel-off, on the analytic density.

An image is a sum over fixed batches, each with its own random stream. The sums are integers, so
they do not depend on how the batches are shared out.
"""

import math
from typing import Any, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from .dispatch import load_kernel
from .galaxy import DustDisc, Galaxy, SersicBulge, StellarDisc


class _Kernel(Protocol):
    BLOCK: int
    KEY_WORDS: int
    STREAM_WORDS: int

    def trace(
        self,
        source: dict[str, Any],
        dust: NDArray[np.void],
        albedo: float,
        g: float,
        sine: float,
        cosine: float,
        first: int,
        stop: int,
        state: NDArray[np.uint32],
        tally: NDArray[np.int64],
    ) -> None: ...


_kernel = cast(_Kernel, load_kernel("rt_core._photons"))

BATCH = 16_384
MAX_PHOTONS = 10**10
COUNTS_PER_PACKET = 2**26  # a pixel overflows only at 13 times the light of MAX_PHOTONS packets
NEGLIGIBLE_DEPTH = 1e-5
DARK = 100  # no light lies where a source has fallen by so many e-folds

_DUST = np.dtype(
    [(name, np.float32) for name in ("amplitude", "per_length", "per_height")]
    + [(name, np.float32) for name in ("hole", "radius", "top")]
    + [("sech2", np.int32)]
)


def batches(photons: int) -> int:
    """The number of batches in an image of so many packets."""
    if not 1 <= photons <= MAX_PHOTONS:
        raise ValueError(f"photons must lie in [1, {MAX_PHOTONS:.0e}], not {photons}")
    return math.ceil(photons / BATCH)


def tally(
    galaxy: Galaxy,
    inclination: float,
    shape: tuple[int, int],
    pixel: float,
    photons: int,
    seed: int,
    parts: range | None = None,
) -> NDArray[np.int64]:
    """The light of the batches `parts` (by default all), as [direct or scattered, y, x].

    The image is centred on the galaxy, with x along the major axis and, for an inclination below
    90 degrees, the near side at low y. Add the tallies of all batches, and pass them to `shares`.
    """
    total = batches(photons)
    parts = range(total) if parts is None else parts
    if parts and not (0 <= parts[0] < total and 0 <= parts[-1] < total):
        raise ValueError(f"{photons} photons make {total} batches, which do not include {parts}")
    if not (0 <= inclination <= 180 and 0 < pixel < math.inf and min(shape) > 0):
        raise ValueError(
            "need an inclination in [0, 180] and a positive pixel and shape, "
            f"not {inclination}, {pixel} and {shape}"
        )

    counts = np.zeros((2, *shape), np.int64)
    dust = np.array([_dust(disc, pixel) for disc in galaxy.dust if not disc.empty], _DUST)
    angle = math.radians(min(inclination, 180 - inclination))
    scene = dust, galaxy.albedo, galaxy.g, math.sin(angle), math.cos(angle)
    luminosity = sum(stars.luminosity for stars in galaxy.stars)
    for number, stars in enumerate(stars for stars in galaxy.stars if stars.luminosity > 0):
        light = photons * (stars.luminosity / luminosity)
        packets = math.ceil(light)
        source = _source(stars, pixel) | {
            "weight": COUNTS_PER_PACKET / 2 * light / packets,  # the mirror image adds the rest
            "key": _random_words(seed, (number,), _kernel.KEY_WORDS),
        }
        stride = _kernel.BLOCK * math.ceil(packets / total / _kernel.BLOCK)
        for batch in parts:
            first, stop = batch * stride, min((batch + 1) * stride, packets)
            state = _random_words(seed, (number, batch), _kernel.STREAM_WORDS)
            _kernel.trace(source, *scene, first, stop, state, counts)

    upright = counts[:, ::-1] if inclination > 90 else counts
    return upright + upright[:, :, ::-1]


def shares(tally: NDArray[np.int64], photons: int) -> NDArray[np.float64]:
    """Each pixel's share of the dust-free flux, from the tally of all batches."""
    return tally / (float(photons) * COUNTS_PER_PACKET)


def _random_words(seed: int, key: tuple[int, ...], size: int) -> NDArray[np.uint32]:
    generator = np.random.PCG64(np.random.SeedSequence(int(seed), spawn_key=key))
    return generator.random_raw(size).astype(np.uint32)


def _dust(disc: DustDisc, pixel: float) -> tuple[float, ...]:
    """The kernel's Dust, cut off where it adds a negligible depth to any ray."""
    length, height, radius = disc.scale_length, disc.scale_height, disc.radius
    sech2 = disc.profile == "sech2"
    amplitude = disc.tau / (height if sech2 else 2 * height)
    deepest = 2 * amplitude * (min(length, radius) + height)
    reach = math.log(max(deepest, 1) / NEGLIGIBLE_DEPTH)  # in scale lengths or heights
    radius = min(radius, reach * length)
    top = reach * height
    bounds = disc.hole_radius / pixel, radius / pixel, top / pixel
    return amplitude * pixel, pixel / length, pixel / height, *bounds, sech2


def _source(stars: StellarDisc | SersicBulge, pixel: float) -> dict[str, Any]:
    """The kernel's Source. A disc's radial law is that of a bulge with index 1 and shape 2."""
    if isinstance(stars, SersicBulge):
        index, shape = stars.index, stars.index * (3 - stars.p)
        scale = stars.effective_radius / stars.b**index
        vertical = {"spheroid": True, "sech2": False, "height": stars.flattening}
    else:
        index, shape, scale = 1.0, 2.0, stars.scale_length
        sech2 = stars.profile == "sech2"
        vertical = {"spheroid": False, "sech2": sech2, "height": stars.scale_height / pixel}
    edge = (stars.radius / scale) ** (1 / index)
    bend, outer_scale = edge, 1.0
    if isinstance(stars, StellarDisc) and stars.break_radius and stars.outer_scale_length:
        bend, outer_scale = min(stars.break_radius / scale, edge), stars.outer_scale_length / scale
    bend, median = min(bend, DARK), shape + 0.5
    log_norm = _log_lower_gamma(shape, bend)
    beyond = min((edge - bend) / outer_scale, DARK - bend)  # in outer scale lengths
    if beyond > 0:
        moment = bend * -math.expm1(-beyond) + outer_scale * math.exp(_log_lower_gamma(2, beyond))
        log_outer = math.log(outer_scale * moment) - bend
        log_norm = float(np.logaddexp(log_norm, log_outer))
        share = math.exp(log_outer - log_norm)
        median = (1 - share) * min(median, bend) + share * (bend + outer_scale * min(beyond, 2))
    steepness = min(shape, math.sqrt(2 * shape))
    return vertical | {
        "scale": scale / pixel,
        "index": index,
        "shape": shape,
        "bend": bend,
        "outer_slope": 1 / outer_scale,
        "log_median": math.log(median),
        "steepness": steepness,
        "v_max": 1 / (1 + (median / (bend + outer_scale * beyond)) ** steepness),
        "log_norm": log_norm,
    }


def _log_lower_gamma(shape: float, edge: float) -> float:
    """ln of the integral of x^(shape - 1) exp(-x) from 0 to `edge` <= DARK, by its power series."""
    series = np.cumprod(edge / (shape + np.arange(250))).sum()
    return (shape - 1) * math.log(edge) - edge + math.log(series)
