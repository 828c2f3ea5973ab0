"""Pictures of the data and of the model, all turned so that the disc lies level."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import AsinhNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.ndimage import gaussian_filter, map_coordinates

from rt_core import SersicBulge, render

from ..arrays import Floats
from ..report.notation import common_exponent, unit_text
from ..report.sky import draw_compass
from ..report.style import GREEN, PAGE, literal
from .model import DustModel
from .predictions import Predictions
from .predictive import weighted_deviates
from .profiles import magnitudes

UNKNOWN_UNIT = "image units"
TITLE_WIDTH = 40
COLUMNS = 560  # of a panel's raster
REACH = 1.4  # radii that are shown, of a galaxy that is fitted in cells
CLEAR = 3.0  # the light over the noise, below which a share of it means little
LEFT, GAP, BAR, FOOT, TITLE = 0.5, 0.1, 0.62, 0.38, 0.24  # inches
SHOWN_MAGNITUDES = 8
GALAXY_PIXELS = 50  # in a radius
BLANK = "0.75"


class _Panel(NamedTuple):
    title: str
    image: Floats
    colours: str
    norm: Normalize
    unit: str


def caption(predictions: Predictions) -> str:
    shown = "The data and the best fit"
    shown += ", less the sky's median" * (predictions.observation.sigma is not None)
    if predictions.cells:
        return (
            f"{shown}, and the residuals in the cells that are fitted. The structure is what "
            "the likelihood takes for arms and clumps; what is left should look like noise. Grey "
            "is masked, not fitted, or too faint for a per cent. Green cells were set aside."
        )
    return (
        f"{shown}, and the residuals. Smoothing is by a Gaussian of sigma "
        f"{_smoothing(predictions.expected):g} pixels. Grey is masked, or too faint for a per cent."
    )


def draw_images(name: str, predictions: Predictions) -> Figure:
    seen, expected = predictions.observation, predictions.expected
    sky = 0 if seen.sigma is None else np.median(predictions.best["sky"][seen.good])
    exponent = 0 if seen.sigma is None else common_exponent(expected[seen.good].max() - sky)
    data, model = ((image - sky) / 10.0**exponent for image in (seen.data, expected))
    unit = "counts" if seen.sigma is None else unit_text(seen.rate_unit or UNKNOWN_UNIT, exponent)
    scale = _brightness_scale(data[predictions.fitted], model[predictions.fitted])
    title = literal(f"{name}, {predictions.image.name}" if predictions.image.suffix else name)
    title = title if len(title) <= TITLE_WIDTH else literal(predictions.image.name)
    panels = [
        _Panel(f"Data: {title}", data, "viridis", scale, unit),
        _Panel("Smooth model", model, "viridis", scale, unit),
    ]
    panels += _in_cells(predictions) if predictions.cells else _in_pixels(predictions, panels[0])
    places, length, height = _level(predictions)
    rows, width = len(panels) // 2, (PAGE - LEFT - GAP - 2 * BAR) / 2
    shared = all(a.norm is b.norm for a, b in zip(panels[::2], panels[1::2], strict=True))
    width += BAR / 2 * shared
    tall = width * height / length
    figure = Figure((PAGE, FOOT + rows * (tall + TITLE)))
    for index, panel in enumerate(panels):
        row, column = divmod(index, 2)
        left = LEFT + column * (width + GAP + BAR * (not shared))
        bottom = FOOT + (rows - 1 - row) * (tall + TITLE)
        axes = _axes(figure, left, bottom, width, tall, panel.title)
        colours = colormaps[panel.colours].with_extremes(bad=BLANK)
        image = np.where(seen.good, panel.image, np.nan)
        shown = map_coordinates(image, places, order=0, mode="grid-constant", cval=np.nan)
        colouring = ScalarMappable(panel.norm, colours)
        painted = colouring.to_rgba(np.ma.masked_invalid(shown), bytes=True)
        painted[np.isposinf(shown)] = [*bytes.fromhex(GREEN[1:]), 255]
        axes.imshow(painted, extent=(length, -length, -height, height), aspect="auto")
        _label(axes, row == rows - 1, column == 0, predictions.disc.pa)
        if column or not shared:
            _colour_bar(figure, (left + width + 0.05, bottom, 0.08, tall), colouring, panel.unit)
    sine, cosine = _direction(predictions)
    turned = np.array([[-sine, -cosine], [-cosine, sine]])
    draw_compass(figure.axes[0], replace(seen, sky_to_pixels=turned))
    return figure


def _direction(predictions: Predictions) -> tuple[float, float]:
    angle = math.radians(predictions.disc.pa)
    return math.sin(angle), math.cos(angle)


def _level(predictions: Predictions) -> tuple[Floats, float, float]:
    """The pixels [row or column, y, x] of a panel, and its half-length and half-height in arcsec.

    It holds all independent pixels, as any of them can steer the fit.
    """
    seen, disc = predictions.observation, predictions.disc
    y, x = np.array(np.nonzero(predictions.fitted), float)
    length, height = (abs(each).max() + seen.pixel_scale for each in disc.axes(seen, x, y))
    if predictions.cells:
        blur = predictions.image.fwhm
        length = min(length, REACH * disc.radius + 2 * blur)
        height = min(height, max(0.4, REACH * disc.axis_ratio) * disc.radius + 2 * blur)
    length = max(length, height)
    height = max(height, 0.33 * length)
    major = np.linspace(length, -length, COLUMNS)
    minor = np.linspace(-height, height, round(COLUMNS * height / length))[:, None]
    sine, cosine = _direction(predictions)
    sky = [disc.east + major * sine - minor * cosine, disc.north + major * cosine + minor * sine]
    places = np.tensordot(seen.sky_to_pixels, sky, 1) + seen.centre[:, None, None]
    return places[::-1], length, height


def _in_cells(predictions: Predictions) -> list[_Panel]:
    fit = predictions.cells
    assert fit is not None
    deviates, white = fit.deviates(fit.expected), fit.white_noise
    # An outlier's own noise is unknown, and the others' stands in for it.
    clear = fit.light > CLEAR * fit.noise * np.median(white)
    per_cent = 100 * fit.noise / np.where(clear, fit.light, np.nan)
    raw = (fit.cells.data - fit.expected) / fit.noise
    shares, sigmas = _share_scale((raw * per_cent)[fit.kept]), Normalize(-5, 5)

    def painted(values: Floats) -> Floats:
        return fit.cells.painted(np.where(fit.kept, values, np.inf))

    rms = f"{fit.per_cent(fit.structure):.2g}% rms"
    share = "% of the light"
    return [
        _Panel("Data \N{MINUS SIGN} model", painted(raw * per_cent), "RdBu_r", shares, share),
        _Panel(
            f"Inferred structure: {rms}", painted(fit.structure * per_cent), "RdBu_r", shares, share
        ),
        _Panel("Data \N{MINUS SIGN} model", painted(deviates / white), "RdBu_r", sigmas, "sigma"),
        _Panel(
            "What is left", painted((deviates - fit.structure) / white), "RdBu_r", sigmas, "sigma"
        ),
    ]


def _in_pixels(predictions: Predictions, shown: _Panel) -> list[_Panel]:
    seen, expected, kernel = (
        predictions.observation,
        predictions.expected,
        _smoothing(predictions.expected),
    )
    counts, chi_square = seen.sigma is None, predictions.chi_square

    def smoothed(image: Floats, width: float = kernel) -> Floats:
        return np.asarray(gaussian_filter(np.where(seen.good, image, 0), width, mode="constant"))

    # The kernel's square is a narrower kernel over 4 pi times its variance.
    variance = smoothed(expected if seen.sigma is None else seen.sigma**2, kernel / 2**0.5)
    variance /= 4 * np.pi * kernel**2
    data, model, light = map(smoothed, (seen.data, expected, predictions.light))
    with np.errstate(all="ignore"):  # deep inside a mask
        sigmas = weighted_deviates(data, model, variance, counts)
    per_cent = 100 * (data - model) / np.where(light > CLEAR * np.sqrt(variance), light, np.nan)
    worst = Normalize(0, max(1, np.percentile(chi_square[seen.good], 99.9)))
    mean = smoothed(shown.image) / np.maximum(smoothed(np.ones(expected.shape)), 1e-9)
    return [
        _Panel("Gehrels " * counts + r"$\chi^2$", chi_square, "cividis", worst, "per pixel"),
        _Panel("Smoothed residual", sigmas, "RdBu_r", Normalize(-5, 5), "sigma"),
        shown._replace(title="Smoothed data", image=mean),
        _Panel("Smoothed residual", per_cent, "RdBu_r", _share_scale(per_cent), "% of the light"),
    ]


def _smoothing(image: Floats) -> float:
    """The residual's kernel, in pixels: wide enough to be seen in print."""
    return max(1.5, round(max(image.shape) / 150))


def _share_scale(per_cent: Floats) -> Normalize:
    sizes = abs(per_cent[np.isfinite(per_cent)])
    usual = np.percentile(sizes, 90) if sizes.size else 50
    limit = next((level for level in (5, 10, 20, 30, 50) if level >= usual), 100)
    return Normalize(-limit, limit)


def _brightness_scale(data: Floats, model: Floats) -> AsinhNorm:
    """Linear in the noise, and logarithmic above it."""
    low = min(np.percentile(data, 1), model.min())
    high = max(np.percentile(data, 99.9), model.max())
    noise = np.percentile(abs(data - model), 68)
    return AsinhNorm(max(4 * noise, (high - low) / 300), low, high)


def _axes(figure: Figure, left: float, bottom: float, wide: float, tall: float, title: str) -> Axes:
    """Placed in inches: a layout engine would double the cost."""
    box = np.array([left, bottom, wide, tall]) / np.tile(figure.get_size_inches(), 2)
    axes = figure.add_axes(tuple(box))
    axes.set_title(title, y=1, pad=3)
    return axes


def _label(axes: Axes, below: bool, beside: bool, pa: float) -> None:
    axes.locator_params("x", nbins=6)
    axes.locator_params("y", nbins=4)
    axes.set(xlabel=f"arcsec towards PA {round(pa) % 360}\N{DEGREE SIGN}" * below)
    axes.set(ylabel="arcsec" * beside)
    for axis, labelled in ((axes.xaxis, below), (axes.yaxis, beside)):
        if not labelled:
            axis.set_ticks([])


def _colour_bar(
    figure: Figure, inches: tuple[float, float, float, float], colouring: ScalarMappable, unit: str
) -> None:
    bar, norm = _axes(figure, *inches, ""), colouring.norm
    assert isinstance(norm, Normalize)
    bar.imshow(colouring.cmap(np.linspace(0, 1, 128)[:, None]), extent=(0, 1, 0, 1), aspect="auto")
    levels = _round_levels(norm, least_gap=0.14 / inches[3])
    labels = [f"{level:g}".replace("-", "\N{MINUS SIGN}") for level in levels]
    bar.set_xticks([])
    bar.yaxis.tick_right()
    bar.set_yticks([float(norm(level)) for level in levels], labels)
    bar.set_ylabel(unit, size=7)
    bar.yaxis.set_label_coords(1 + (BAR - 0.27) / inches[2], 0.5)
    bar.yaxis.set_label_position("right")


def _round_levels(norm: Normalize, least_gap: float) -> list[float]:
    if isinstance(norm, AsinhNorm):
        offered = [0, *np.outer(10.0 ** np.arange(-4, 7), [1, 2, 5]).ravel()]
    else:
        offered = list(
            MaxNLocator(4, steps=[1, 2, 3, 5]).tick_values(norm.vmin or 0, norm.vmax or 0)
        )
    levels: list[float] = []
    for level in offered:
        if 0 <= norm(level) <= 1 and (not levels or norm(level) - norm(levels[-1]) > least_gap):
            levels.append(level)
    return levels


def draw_galaxy(model: DustModel, values: Mapping[str, float]) -> Figure:
    """In the main image's band, and in the first of the other kind: ultraviolet or optical."""
    other = [each for each in model.images if each.ultraviolet != model.main.ultraviolet]
    images = [*other[:1], model.main]
    side = 2.0
    strip, wide = (side - TITLE) / 2, PAGE - LEFT - GAP - BAR - side - 0.35
    figure = Figure((PAGE, FOOT + len(images) * (side + TITLE + 0.15) - 0.15))
    for row, image in enumerate(images[::-1]):
        galaxy, incl = model.components.galaxy(values, image), values["incl"]
        discs = [each for each in galaxy.stars if not isinstance(each, SersicBulge)]
        half = 1.15 * max(each.radius for each in discs)
        half = max(half, half * abs(math.cos(math.radians(incl))) * wide / strip)
        views = {
            f"{literal(image.name)}, as it is": (galaxy, incl, half, wide, strip),
            "Without dust": (replace(galaxy, dust=()), incl, half, wide, strip),
            "Face-on, with dust": (galaxy, 0, 1.15 * max(d.radius for d in discs), side, side),
        }
        base = FOOT + row * (side + TITLE + 0.15)
        corners = (LEFT, base + strip + TITLE), (LEFT, base), (LEFT + wide + GAP + 0.35, base)
        rate, maps = 10 ** (values["log_L" + image.suffix] - image.log_unit), []
        for own, angle, reach, across, up in views.values():
            pixel, rows = reach / GALAXY_PIXELS, round(GALAXY_PIXELS * up / across)
            shares = np.add(*render(own, angle, (2 * rows + 1, 2 * GALAXY_PIXELS + 1), pixel))
            per_area = rate * shares.clip(1e-30) * (model.kpc_per_arcsec / pixel) ** 2
            maps.append(magnitudes(image.observation, per_area))
        top = math.floor(np.percentile(maps[1], 0.5))
        for (title, view), corner, shown in zip(views.items(), corners, maps, strict=True):
            _, _, reach, across, up = view
            axes = _axes(figure, *corner, across, up, title)
            extent = (-reach, reach, -reach * up / across, reach * up / across)
            axes.imshow(
                shown,
                cmap="magma_r",
                vmin=top,
                vmax=top + SHOWN_MAGNITUDES,
                extent=extent,
                aspect="auto",
                interpolation="bilinear",
            )
            axes.locator_params(nbins=4)
            axes.set(xlabel="kpc" * (corner[1] == FOOT), ylabel="kpc" * (corner[0] == LEFT))
            if corner[1] > base:
                axes.set_xticks([])
        colouring = ScalarMappable(Normalize(top, top + SHOWN_MAGNITUDES), "magma_r")
        _colour_bar(figure, (PAGE - BAR + 0.05, base, 0.08, side), colouring, "mag arcsec⁻²")
    return figure
