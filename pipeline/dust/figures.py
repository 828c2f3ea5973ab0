"""The dust model beside the data."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import AsinhNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.ndimage import gaussian_filter

from ..arrays import Floats
from ..report.density import TINTS, tint
from ..report.notation import common_exponent, unit_text
from ..report.sky import draw_compass, show_image
from ..report.style import BLUE, GREEN, GREY, ORANGE, PAGE, PURPLE, draw_bands, literal, new_figure
from .predictions import Predictions, Profile
from .predictive import PredictiveCheck, weighted_deviates

UNKNOWN_UNIT = "image units"
TITLE_WIDTH = 36
LOOKS = {
    "direct": ("direct light", ORANGE, "dashed"),
    "scattered": ("scattered light", GREEN, "dashdot"),
    "wing": ("PSF wing", PURPLE, "dotted"),
    "sky": ("sky", GREY, "solid"),
}


def draw_images(name: str, predictions: Predictions) -> Figure:
    observation, expected = predictions.observation, predictions.expected
    counts, good = observation.sigma is None, observation.good
    exponent = 0 if counts else common_exponent(expected[good].max())
    data, model = (image / 10.0**exponent for image in (observation.data, expected))
    unit = "counts" if counts else unit_text(observation.rate_unit or UNKNOWN_UNIT, exponent)
    brightness = _brightness_scale(data[good], model[good])
    chi_square = predictions.chi_square
    worst = Normalize(0, max(1, np.percentile(chi_square[good], 99.9)))
    panels = (
        (f"Data: {literal(name, TITLE_WIDTH)}", data, "viridis", brightness, unit),
        ("Best fit", model, "viridis", brightness, unit),
        ("Gehrels " * counts + r"$\chi^2$", chi_square, "cividis", worst, r"$\chi^2$ per pixel"),
        ("Smoothed residual", _significance(predictions), "coolwarm", Normalize(-5, 5), "sigma"),
    )
    aspect = float(np.clip(good.shape[0] / good.shape[1], 0.3, 1.2))
    figure = new_figure(PAGE, 2 * 2.65 * aspect + 0.95)
    figure.set_layout_engine("compressed")
    grid = figure.subplots(2, 2, sharex=True, sharey=True)
    for axes, (title, image, colours, norm, label) in zip(grid.flat, panels, strict=True):
        shown = show_image(axes, image, observation, cmap=colours, norm=norm)
        bar = figure.colorbar(shown, cax=axes.inset_axes((1.02, 0, 0.035, 1)), label=label)
        bar.set_ticks(_round_levels(norm))
        bar.ax.yaxis.set_major_formatter("{x:g}")
        bar.minorticks_off()
        axes.set(title=title, xlabel="$x$ offset (arcsec)", ylabel="$y$ offset (arcsec)")
        axes.label_outer()
    draw_compass(grid[0, 0], observation)
    return figure


def _brightness_scale(data: Floats, model: Floats) -> Normalize:
    """Linear in the noise, and logarithmic above it."""
    low = min(np.percentile(data, 1), model.min())
    high = max(np.percentile(data, 99.9), model.max())
    noise = np.percentile(abs(data - model), 68)
    return AsinhNorm(max(4 * noise, (high - low) / 300), low, high)


def _round_levels(norm: Normalize) -> list[float]:
    if not isinstance(norm, AsinhNorm):
        levels = MaxNLocator(4, steps=[1, 2, 3, 5]).tick_values(norm.vmin, norm.vmax)  # type: ignore[arg-type]
        return [level for level in levels if 0 <= norm(level) <= 1]
    levels, decades = [0.0], 10.0 ** np.arange(-4, 7)
    for level in np.outer(decades, [1, 2, 5]).ravel():
        if norm(level) - norm(levels[-1]) > 0.16:
            levels.append(level)
    return [level for level in levels if 0 <= norm(level) <= 1]


def smoothing(image: Floats) -> float:
    """The residual's kernel, in pixels: wide enough to be seen in print."""
    return max(1.5, round(max(image.shape) / 150))


def _significance(predictions: Predictions) -> Floats:
    """The residual under a Gaussian kernel, in standard deviations."""
    observation, expected = predictions.observation, predictions.expected
    sigma, kernel = observation.sigma, smoothing(expected)

    def smoothed(image: Floats, width: float = kernel) -> Floats:
        fitted = np.where(observation.good, image, 0)
        return np.asarray(gaussian_filter(fitted, width, mode="constant"))

    # The kernel's square is a narrower kernel over 4 pi times its variance.
    variance = smoothed(expected if sigma is None else sigma**2, kernel / 2**0.5)
    variance /= 4 * np.pi * kernel**2
    with np.errstate(all="ignore"):  # deep inside a mask
        return weighted_deviates(
            smoothed(observation.data), smoothed(expected), variance, sigma is None
        )


def draw_profiles(predictions: Predictions, pa: float, kpc_per_arcsec: float) -> Figure:
    figure = new_figure(PAGE, 3.9)
    grid = figure.subplots(2, 2, sharex="col", sharey="row", height_ratios=(3.5, 1))
    profiles = {"Vertical": (predictions.vertical, pa - 90), "Radial": (predictions.radial, pa)}
    for (upper, lower), (title, (profile, angle)) in zip(grid.T, profiles.items(), strict=True):
        _draw_profile(upper, lower, profile.strip.offsets * kpc_per_arcsec, profile)
        upper.set_title(
            f"{title}, in a strip {2 * profile.strip.half_width * kpc_per_arcsec:.3g} kpc wide"
        )
        lower.set_xlabel(f"offset towards PA {round(angle) % 360}\N{DEGREE SIGN} (kpc)")
    _scale_profiles(grid[0, 0], grid[1, 0], [predictions.vertical, predictions.radial])
    rate = unit_text(predictions.observation.rate_unit or UNKNOWN_UNIT)
    grid[0, 0].set_ylabel(f"surface brightness\n({rate} arcsec⁻²)")
    grid[1, 0].set_ylabel("residual\n(sigma)")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=6)
    return figure


def _draw_profile(upper: Axes, lower: Axes, offsets: Floats, profile: Profile) -> None:
    draw_bands(upper, offsets, np.sum([*profile.components.values()], 0), BLUE, "model")
    for name, samples in profile.components.items():
        label, colour, dashes = LOOKS[name]
        draw_bands(upper, offsets, samples, colour, label)
        upper.lines[-1].set(linestyle=dashes)
    upper.errorbar(
        offsets, profile.data, profile.error, fmt="ko", markersize=1.8, linewidth=0.6, label="data"
    )
    for sigmas, strength in zip((2, 1), TINTS, strict=True):
        lower.axhspan(-sigmas, sigmas, color=tint("0.7", strength), linewidth=0)
    lower.plot(offsets, profile.residual, "ko", markersize=1.8)


def _scale_profiles(upper: Axes, lower: Axes, profiles: list[Profile]) -> None:
    """Logarithmic down to the errors' size; linear below, as sky-subtracted data pass zero."""
    data, error, residual = np.hstack([(each.data, each.error, each.residual) for each in profiles])
    if len(data):
        faintest = 10 ** np.round(np.log10(np.median(error)))
        upper.set_ylim(min(0, 1.5 * data.min()), 1.5 * upper.dataLim.ymax)
        upper.set_yscale("symlog", linthresh=faintest, linscale=0.6)
        lower.set_ylim(np.array([-1, 1]) * max(3.5, 1.2 * abs(residual).max()))


def draw_check(check: PredictiveCheck) -> Figure:
    names = [*check.names, f"largest of all: $p$ = {check.p_value:.2g}"]
    observed, replicated = (np.c_[each, each.max(1)] for each in (check.observed, check.replicated))
    figure = new_figure(PAGE * 0.8, 0.9 + 0.17 * len(names))
    axes = figure.add_subplot(xlabel="discrepancy (sigma)")
    place = np.arange(len(names))
    for tail, strength in zip((2.5, 16), TINTS, strict=True):
        low, high = np.percentile(replicated, [tail, 100 - tail], 0)
        label = f"{100 - 2 * tail:.0f}% of replicas"
        axes.hlines(place, low, high, colors=[tint(BLUE, strength)], linewidth=7, label=label)
    low, median, high = np.percentile(observed, [16, 50, 84], 0)
    axes.errorbar(median, place, xerr=(median - low, high - median), fmt="ko", label="data")
    if high.max() > 20:
        axes.set_xscale("symlog", linthresh=10, linscale=2)
        axes.set_xticks([tick for tick in (0, 5, 10, 30, 100, 1000) if tick < high.max()])
        axes.xaxis.set_major_formatter("{x:g}")
    axes.axhline(len(names) - 1.5, color=GREY, linewidth=0.5)
    axes.set_yticks(place, names)
    axes.set_ylim(len(names) - 0.4, -0.6)
    figure.legend(loc="outside upper right", ncols=3)
    return figure
