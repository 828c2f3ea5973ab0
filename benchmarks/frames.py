"""How well and how fast `init` prepares survey frames.

python -m benchmarks.frames accuracy LUMPY    seeing and noise, on a folder of lumpy mocks
python -m benchmarks.frames speed             CPU time against the side of a crowded frame
"""

import argparse
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from astropy.io import fits

import dustlane
from dustlane.config.image import ImageSettings
from dustlane.configuration import parse_config
from dustlane.data.survey import prepare
from dustlane.dust.selection import COMPONENTS

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import fields

SEEING = {"g": 1.45, "r": 1.3}  # arcsec, of the mocks' Moffat profiles
PIXEL = 0.5
STARS = 12


def with_stars(source: Path, path: Path, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Write a mock with stars added, and no noise map or PSF; give its true sigma and the stars."""
    with fits.open(source) as hdus:
        image, header, sigma = hdus["SCI"].data, hdus["SCI"].header, hdus["ERR"].data
        light = fields.stars(image.shape, STARS, SEEING[source.stem] / PIXEL, rng)
        own = np.sqrt(light / fields.GAIN)
        fits.writeto(path, image + light + own * rng.standard_normal(image.shape), header)
        return np.hypot(sigma, own), light


def beyond(psf: np.ndarray, radius: float) -> float:
    y, x = np.indices(psf.shape) - np.reshape(psf.shape, (2, 1, 1)) // 2
    return float(psf[np.hypot(x, y) > radius].sum() / psf.sum())


def accuracy(lumpy: Path) -> None:
    rng, errors = np.random.default_rng(0), []
    for source in sorted(lumpy.glob("*/[gr].fits")):
        with TemporaryDirectory() as name:
            folder = Path(name)
            sigma, light = with_stars(source, folder / "a.fits", rng)
            x, y = (fits.getval(folder / "a.fits", f"CRPIX{axis}") for axis in (1, 2))
            data = {"image": "a.fits", "band": source.stem, "size": "whole"}
            config = parse_config(
                {"data": data, "target": {"x": x, "y": y, "distance": 70}}, folder
            )
            seen = prepare(ImageSettings(config.data, config.target), folder, "a").observation
        true_psf = fields.moffat_stamp(SEEING[source.stem] / PIXEL)
        ratio, bright = seen.sigma / sigma, sigma > 1.3 * fields.SKY_NOISE
        errors.append(
            [
                fields.half_maximum_width(seen.psf) / fields.half_maximum_width(true_psf) - 1,
                np.median(ratio[seen.good]) - 1,
                np.median(ratio[seen.good & bright]) - 1,
                light[seen.good].sum() / light.sum(),
                beyond(seen.psf, 8) - beyond(true_psf, 8),
            ]
        )
    print(f"{len(errors)} mocks; errors in per cent: mean, rms, worst")
    names = (
        "FWHM",
        "noise",
        "noise on the bright disc",
        "starlight left unmasked",
        "PSF beyond 4 arcsec",
    )
    for name, error in zip(names, 100 * np.transpose(errors), strict=True):
        print(
            f"{name:26}{error.mean():6.1f}{np.sqrt(np.mean(error**2)):6.1f}{abs(error).max():6.1f}"
        )


def speed() -> None:
    """CPU seconds, on frames with one star in 2,000 pixels."""
    rng = np.random.default_rng(0)
    for side in (512, 1024, 2048):
        shape = side, side
        light = fields.disc(shape, 3, length=30)
        light += fields.stars(shape, side**2 // 2000, 3, rng, (1, 500), reach=15)
        pixels = fields.exposed(light, rng)
        print(
            f"{side} x {side}, all fitted, components stated: {seconds(pixels, 'whole', True):.1f}"
        )
    for size in ("whole", None):
        print(f"size {size or 'chosen'}, components chosen: {seconds(pixels, size, False):.1f}")


def seconds(pixels: np.ndarray, size: str | None, stated: bool) -> float:
    data = {"band": "r", "zero_point": 22.5, "pixel_scale": 0.4, "size": size}
    target = {"x": len(pixels) / 2, "y": len(pixels) / 2, "distance": 50}
    flags = [f"{section}.{key}=false" for section, key in COMPONENTS if stated]
    with TemporaryDirectory() as folder:
        fits.writeto(image := Path(folder, "a.fits"), pixels)
        start = time.process_time()
        dustlane.init(image, folder, {"data": data, "target": target}, overrides=flags)
        return time.process_time() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["accuracy", "speed"])
    parser.add_argument("lumpy", type=Path, nargs="?")
    arguments = parser.parse_args()
    accuracy(arguments.lumpy) if arguments.what == "accuracy" else speed()
