"""What `check` says and draws of an image: data, mask, and a first model."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.colors import AsinhNorm
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse

from ..arrays import Arrays, Floats
from ..data.measure import Measurement
from ..data.observation import Observation
from ..data.psf import FWHM_PER_SIGMA, core_width
from ..data.smoothing import Binned, Smoothed
from ..drafts import Inspection
from ..inference import priors
from ..report.sky import draw_compass, show_image
from ..report.style import ORANGE, PAGE, SKY, literal, new_figure
from .config import DustConfig
from .model import DustModel

TRIED_PIXELS = 3e6  # models are tried until they add up to this many pixels
FEWEST_TRIES, MOST_TRIES = 10, 300


def describe(observation: Observation, found: Measurement) -> str:
    rows, columns = observation.data.shape
    likelihood = "Cash" if observation.sigma is None else "Gaussian"
    unit = f" {observation.rate_unit}".rstrip()
    lines = [
        *observation.notes.splitlines(),
        f"Cut-out: {columns} x {rows} pixels of {observation.pixel_scale:.3g} arcsec, "
        f"{observation.good.sum()} of them fitted, with the {likelihood} likelihood.",
        f"Galaxy: {2 * found.radius:.0f} arcsec across at position angle {found.pa:.0f}, "
        f"axis ratio {found.axis_ratio:.2f}, {found.rate:.3g}{unit}; sky {found.sky:.3g} a pixel."
        if found.detected
        else "No galaxy shows at the target's position.",
    ]
    return "\n".join(lines)


def inspect(config: DustConfig, data: Arrays, model: DustModel) -> Inspection:
    observation = model.images[0].observation
    found = model.main.found
    fast = model.without_noise()
    figure = _draw(observation, found, _first_model(fast, found))
    figure.suptitle(literal(config.name))
    return Inspection("\n".join([describe(observation, found), *_strays(model, found)]), figure)


def _measured(found: Measurement, model: DustModel) -> dict[str, float]:
    """The measurement as values of the free parameters, with the angle turned towards its prior."""
    values = {"pa": found.pa, "dx": found.dx, "dy": found.dy, "bg": found.sky, "bg_x": 0, "bg_y": 0}
    free = {parameter.name: parameter.prior for parameter in model.sampled}
    if "pa" in free:
        values["pa"] += 180 * round((priors.ppf(free["pa"], np.array([0.5]))[0] - found.pa) / 180)
    return {name: value for name, value in values.items() if name in free}


def _strays(model: DustModel, found: Measurement) -> list[str]:
    """Ranges that plainly miss what the image shows."""
    slack = {"pa": 5 + 90 * found.axis_ratio**2, "dx": 3, "dy": 3, "bg": 3 * found.sky_error}
    values = _measured(found, model) if found.detected else {}
    return [
        f"Look at parameters.{p.name}: the image suggests {values[p.name]:.3g}, outside its range."
        for p in model.sampled
        if p.name in values.keys() & slack.keys()
        and not p.prior.low - slack[p.name] < values[p.name] < p.prior.high + slack[p.name]
    ]


def _first_model(model: DustModel, found: Measurement) -> Floats:
    """The likeliest of some draws from the prior, each set to the measured place and brightness."""
    observation = model.images[0].observation
    tries = int(np.clip(TRIED_PIXELS / observation.data.size, FEWEST_TRIES, MOST_TRIES))
    points = priors.draw(model, tries, np.random.default_rng(0))
    measured = _measured(found, model)
    for column, parameter in enumerate(model.sampled):
        if parameter.name in measured:
            prior = parameter.prior
            points[:, column] = np.clip(measured[parameter.name], prior.low, prior.high)
        elif parameter.name == "log_L":
            points[:, column] = 0
    tried = model.reparameterised().evaluate(points, np.zeros(tries, np.uint64))
    best = tried.values[tried.log_likelihood.argmax()]
    return model.expected(dict(zip(model.parameters.names, best, strict=True)))


def _draw(observation: Observation, found: Measurement, expected: Floats) -> Figure:
    """Data and model are smoothed alike, since single pixels may hold less than a photon."""
    width = core_width(observation.psf)
    panels = {
        "Data, with the measured outline": replace(observation, good=observation.response > 0),
        "Fitted pixels (blue is left out)": observation,
        "A first model, before any fit": replace(observation, data=expected),
    }
    smoothed = [Smoothed(Binned.of(panel, step=1), width) for panel in panels.values()]
    norm, ticks = _stretch(smoothed[1], found)
    figure, axes = _three_panels(*observation.data.shape)
    for ax, (title, panel), image in zip(axes, panels.items(), smoothed, strict=True):
        shown = show_image(ax, image.rate - found.sky, panel, cmap="gray_r", norm=norm)
        ax.set(title=title, facecolor=SKY, xlabel="x (arcsec)", ylabel="y (arcsec)")
        ax.label_outer()
    _mark_galaxy(axes[0], observation, found)
    draw_compass(axes[0], observation)
    unit = literal(observation.rate_unit) or "image units"
    fwhm = FWHM_PER_SIGMA * width * observation.pixel_scale
    label = f"Pixel value above the sky ({unit}),\nsmoothed by {fwhm:.1f} arcsec"
    figure.colorbar(shown, ax=axes, label=label, ticks=ticks, format="%g").minorticks_off()
    return figure


def _stretch(smoothed: Smoothed, found: Measurement) -> tuple[AsinhNorm, list[float]]:
    """Linear within the noise and logarithmic above it, with round ticks."""
    peak = float(np.percentile(smoothed.rate, 99.9)) - found.sky
    noise = np.sqrt(
        np.median(smoothed.variance[smoothed.covered]) * (found.sky if smoothed.poisson else 1)
    )
    knee = max(2 * noise, peak / 100, found.sky_error)
    norm = AsinhNorm(knee, vmin=-knee, vmax=max(peak, 2 * knee))
    return norm, [0, *(float(f"{norm.inverse(height):.1g}") for height in (0.5, 0.7, 0.9))]


def _three_panels(rows: int, columns: int) -> tuple[Figure, Any]:
    """Side by side, or stacked for a long image."""
    if columns > 2 * rows:
        figure, layout = new_figure(PAGE, 2.2 * PAGE * rows / columns + 1.6), (3, 1)
    else:
        figure, layout = new_figure(1.4 * PAGE, min(0.37 * PAGE * rows / columns, 5) + 1), (1, 3)
    return figure, figure.subplots(*layout, sharex=True, sharey=True)


def _mark_galaxy(axes: Any, observation: Observation, found: Measurement) -> None:
    axes.plot(0, 0, "+", color=ORANGE)
    if found.detected:
        angle = np.radians(found.pa)
        x, y = observation.sky_to_pixels @ [np.sin(angle), np.cos(angle)]
        centre = (found.dx * observation.pixel_scale, found.dy * observation.pixel_scale)
        sides = 2 * found.radius, 2 * found.radius * found.axis_ratio
        tilt = np.degrees(np.arctan2(y, x))
        axes.add_artist(Ellipse(centre, *sides, angle=tilt, fill=False, color=ORANGE))
