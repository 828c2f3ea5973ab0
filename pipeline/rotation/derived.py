"""The numbers that a paper quotes from a rotation curve, in the galaxy's rest frame."""

import numpy as np

from ..arrays import Floats
from ..report.findings import Derived
from .predictions import Fit

GRAVITY = 4.300917e-6  # kpc (km/s)^2 / solMass
OUTER_SHARE = 90  # per cent of the points lie within the outer radius
STEPS = 200


def derive(fit: Fit) -> dict[str, Derived]:
    target = fit.model.config.target
    per_arcsec, length = (target.kpc_per_arcsec, "kpc") if target.kpc_per_arcsec else (1, "arcsec")
    reach = min(fit.radii[-1], np.abs(fit.offsets[0]).max())  # along the major axis
    outer = float(min(np.percentile(fit.disc_radii, OUTER_SHARE), reach))
    radii = outer * np.linspace(0, 1, STEPS) ** 2
    speeds = fit.profiles(radii)["v_rot"] / fit.data["stretch"]
    peak, r_outer = speeds.max(axis=1), outer * per_arcsec
    found = {
        "v_peak": Derived(peak, "km/s", "The greatest speed within r_outer", r"v_\mathrm{peak}"),
        "v_outer": Derived(speeds[:, -1], "km/s", "The speed at r_outer", r"v_\mathrm{outer}"),
        "r_outer": Derived(
            np.array([r_outer]),
            length,
            "The outermost radius that is well sampled",
            r"r_\mathrm{outer}",
        ),
        "inner_slope": Derived(
            peak / 2 / (half_radii(radii, speeds) * per_arcsec),
            f"km/(s {length})",
            "The mean slope from the centre to half of v_peak",
            r"(\mathrm{d}v/\mathrm{d}r)_0",
        ),
    }
    scale = target.disc_scale or fit.model.light.get("h")
    if scale and 2.2 * scale <= reach:
        source = "the config or header" if target.disc_scale else "the flux map"
        found["v_2.2"] = Derived(
            fit.profiles(np.array([2.2 * scale]))["v_rot"][:, 0] / fit.data["stretch"],
            "km/s",
            f"The speed at 2.2 scale lengths of {scale * per_arcsec:.3g} {length}, from {source}",
            "v_{2.2}",
        )
    if target.kpc_per_arcsec:
        found["enclosed_mass"] = Derived(
            speeds[:, -1] ** 2 * r_outer / GRAVITY,
            "solMass",
            "Within r_outer, if it is spherical: v_outer\N{SUPERSCRIPT TWO} r_outer / G",
            r"M_\mathrm{dyn}",
        )
    return found


def half_radii(radii: Floats, speeds: Floats) -> Floats:
    """Where each curve [draw, radius], which starts from 0, first reaches half of its peak."""
    half, draw = speeds.max(axis=1) / 2, np.arange(len(speeds))
    after = np.maximum(np.argmax(speeds >= half[:, None], axis=1), 1)
    below, above = speeds[draw, after - 1], speeds[draw, after]
    share = np.divide(half - below, above - below, out=np.ones(len(half)), where=above > below)
    return np.asarray(radii[after - 1] + share * (radii[after] - radii[after - 1]))
