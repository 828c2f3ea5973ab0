"""What `check` says and draws of each image: data, mask, a first model, noise and PSF."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.colors import AsinhNorm, LogNorm
from matplotlib.patches import Ellipse

from ..arrays import Arrays, Floats
from ..data.measure import Measurement, measure
from ..data.observation import Observation
from ..data.psf import FWHM_PER_SIGMA, core_width
from ..data.smoothing import Binned, SkyPlane, Smoothed, ring_means
from ..drafts import Inspection
from ..inference import priors
from ..report.sky import draw_compass, show_image
from ..report.style import BLUE, GREY, ORANGE, PAGE, SKY, literal, new_figure
from .config import DustConfig
from .model import DustModel
from .observation import Exposure
from .pilot import lay_cells, rough_model

WIDTH = 2 * PAGE  # inches
FAINTEST = 1e-7  # of the PSF's peak


def describe(model: DustModel) -> str:
    lines = []
    for image in model.images:
        own = _lines(image.observation, image.found)
        lines += [f"Image {image.name}:", *(f"  {line}" for line in own)] if image.suffix else own
    return "\n".join([*lines, *_doubts(model)])


def _lines(observation: Observation, found: Measurement) -> list[str]:
    rows, columns = observation.data.shape
    likelihood = "Cash" if observation.sigma is None else "Gaussian"
    unit = f" {observation.rate_unit}".rstrip()
    sky = f"Sky: {found.sky:.3g} a pixel"
    if found.sky_x or found.sky_y:
        sky += f", with slopes of {found.sky_x:.2g} and {found.sky_y:.2g} along x and y"
    lines = [
        *observation.notes.splitlines(),
        f"Cut-out: {columns} x {rows} pixels of {observation.pixel_scale:.3g} arcsec, "
        f"{observation.good.sum()} of them fitted, with the {likelihood} likelihood.",
        f"{sky}.",
        f"Galaxy: {2 * found.radius:.0f} arcsec across at position angle {found.pa:.0f}, "
        f"axis ratio {found.axis_ratio:.2f}, flux {found.rate:.3g}{unit}."
        if found.detected
        else "No galaxy shows at the target's position.",
    ]
    if found.leaves_frame:
        lines.append("The galaxy leaves the frame at both ends, so its radius is not seen.")
    return lines


def _doubts(model: DustModel) -> list[str]:
    """A catalogue's angle that the image plainly contradicts."""
    stated = model.config.target.pa
    seen = None if stated is None else measure(model.main.observation)
    if stated is None or seen is None or not seen.detected:
        return []
    if abs((seen.pa - stated + 90) % 180 - 90) < 15 + 90 * seen.axis_ratio**2:
        return []
    return [f"Look at target.pa: the image suggests {seen.pa:.0f} degrees east of north."]


def inspect(config: DustConfig, data: Arrays, model: DustModel) -> Inspection:
    fast = model.without_noise()
    values = _first_model(rough_model(fast, lay_cells(fast)))
    heights = [_row_height(image.observation) for image in model.images]
    figure = new_figure(WIDTH, sum(heights) + 0.4)
    rows = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    for index, (row, image) in enumerate(zip(rows, model.images, strict=True)):
        _draw(row, image, fast.expected(values, index))
    figure.suptitle(literal(config.name))
    return Inspection("\n".join([describe(model), *_strays(model)]), figure)


def _strays(model: DustModel) -> list[str]:
    """Ranges that plainly miss what the images show, by more than a slack."""
    found, free = model.main.found, {p.name: p.prior for p in model.sampled}
    seen = {f"bg{i.suffix}": (i.found.sky, 3 * i.found.sky_error) for i in model.images}
    if found.detected:
        seen |= {"dx": (found.dx, 3), "dy": (found.dy, 3)}
    if found.detected and "pa" in free:
        turns = round((priors.ppf(free["pa"], np.array([0.5]))[0] - found.pa) / 180)
        seen["pa"] = found.pa + 180 * turns, 5 + 90 * found.axis_ratio**2
    return [
        f"Look at parameters.{name}: the image suggests {value:.3g}, outside its range."
        for name, (value, slack) in seen.items()
        if name in free and not free[name].low - slack < value < free[name].high + slack
    ]


def _first_model(model: DustModel) -> dict[str, float]:
    """The likeliest of the points from which a fit starts."""
    points = model.guesses()
    tried = model.reparameterised().evaluate(points, np.zeros(len(points), np.uint64))
    return dict(
        zip(model.parameters.names, tried.values[tried.log_likelihood.argmax()], strict=True)
    )


def _is_long(observation: Observation) -> bool:
    return bool(observation.data.shape[1] > 2 * observation.data.shape[0])


def _row_height(observation: Observation) -> float:
    """In inches. A long image's four panels stand two by two."""
    rows, columns = observation.data.shape
    if _is_long(observation):
        return max(0.66 * WIDTH * rows / columns + 1.3, 2.6)
    return min(0.14 * WIDTH * rows / columns, 4) + 0.9


def _draw(row: Any, image: Exposure, expected: Floats) -> None:
    """Data and model are smoothed alike, since single pixels may hold less than a photon."""
    observation, found = image.observation, image.found
    width = core_width(observation.psf)
    plane = SkyPlane(found.sky, found.sky_x, found.sky_y, found.sky_error)
    present = replace(observation, good=observation.response > 0)
    panels = {
        "Data, with the measured outline": present,
        "Fitted pixels (blue is left out)": observation,
        "A first model, before any fit": replace(observation, data=expected),
    }
    smoothed = [Smoothed(Binned.of(panel, step=1), width, plane) for panel in panels.values()]
    norm, ticks = _stretch(smoothed[1], found)
    if _is_long(observation):
        axes = row.subplot_mosaic("abe;cde", width_ratios=[2.2, 2.2, 1])
    else:
        axes = row.subplot_mosaic("abcde")
    for key, (title, panel), each in zip("abc", panels.items(), smoothed, strict=True):
        shown = show_image(axes[key], each.rate - each.sky, panel, cmap="gray_r", norm=norm)
        axes[key].set(title=title, facecolor=SKY, xlabel="x (arcsec)")
    axes["a"].set_ylabel(f"{literal(image.name)}\ny (arcsec)")
    _mark_galaxy(axes["a"], observation, found)
    draw_compass(axes["a"], observation)
    unit = literal(observation.rate_unit) or "image units"
    label = f"Above the sky ({unit}),\nsmoothed by {image.fwhm:.1f} arcsec"
    _colour_bar(axes["b" if _is_long(observation) else "c"], shown, label, ticks)
    _draw_noise(axes["d"], present, unit)
    _draw_psf(axes["e"], observation)


def _colour_bar(axes: Any, shown: Any, label: str, ticks: list[float]) -> None:
    beside = axes.inset_axes((1.03, 0, 0.04, 1))
    axes.figure.colorbar(
        shown, cax=beside, label=label, ticks=ticks, format="%.3g"
    ).minorticks_off()


def _draw_noise(axes: Any, observation: Observation, unit: str) -> None:
    """For photon counts it is the response that sets the noise."""
    values, title = observation.sigma, "Noise"
    if values is None:
        values, title, unit = observation.response, "Response", "s"
    low, high = np.percentile(values[observation.good], [0.1, 99.9]) * [0.95, 1.05]
    shown = show_image(axes, values, observation, cmap="gray_r", norm=LogNorm(low, high))
    axes.set(title=f"{title} ({unit})", facecolor=SKY, xlabel="x (arcsec)")
    ticks = [float(f"{tick:.2g}") for tick in np.geomspace(low / 0.95, high / 1.05, 3)]
    _colour_bar(axes, shown, "", sorted(set(np.clip(ticks, low, high))))


def _draw_psf(axes: Any, observation: Observation) -> None:
    psf = observation.psf
    profile = ring_means(psf) / psf.max()
    radii = np.arange(profile.size, dtype=float)
    gaussian = np.exp(-((radii / core_width(psf)) ** 2) / 2)
    radii *= observation.pixel_scale
    axes.plot(radii, np.where(profile > 0, profile, np.nan), color=BLUE, label="PSF")
    axes.plot(radii, gaussian, ":", color=GREY, label="a Gaussian as sharp")
    axes.set_xscale("symlog", linthresh=FWHM_PER_SIGMA * core_width(psf) * observation.pixel_scale)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set(title="PSF over its peak", xlabel="Radius (arcsec)", yscale="log")
    axes.set(xlim=(0, None), ylim=(FAINTEST, 2))
    axes.legend(loc="lower left")


def _stretch(smoothed: Smoothed, found: Measurement) -> tuple[AsinhNorm, list[float]]:
    """Linear within the noise and logarithmic above it, with round ticks."""
    peak = float(np.percentile(smoothed.rate, 99.9)) - found.sky
    noise = np.sqrt(
        np.median(smoothed.variance[smoothed.covered]) * (found.sky if smoothed.poisson else 1)
    )
    knee = max(2 * noise, peak / 1000, found.sky_error / 2)
    norm = AsinhNorm(knee, vmin=-knee, vmax=max(peak, 2 * knee))
    return norm, [0, *(float(f"{norm.inverse(height):.1g}") for height in (0.5, 0.7, 0.9))]


def _mark_galaxy(axes: Any, observation: Observation, found: Measurement) -> None:
    axes.plot(0, 0, "+", color=ORANGE)
    if found.detected:
        angle = np.radians(found.pa)
        x, y = observation.sky_to_pixels @ [np.sin(angle), np.cos(angle)]
        centre = (found.dx * observation.pixel_scale, found.dy * observation.pixel_scale)
        sides = 2 * found.radius, 2 * found.radius * found.axis_ratio
        tilt = np.degrees(np.arctan2(y, x))
        axes.add_artist(Ellipse(centre, *sides, angle=tilt, fill=False, color=ORANGE))
