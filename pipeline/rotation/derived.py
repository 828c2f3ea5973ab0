"""The numbers that a paper quotes from a rotation curve, in the galaxy's rest frame."""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from ..report.estimates import percentiles
from ..report.findings import Summary, Table
from .predictions import Fit

GRAVITY = 4.300917e-6  # kpc (km/s)^2 / solMass
OUTER_SHARE = 90  # per cent of the points lie within the outer radius
STEPS = 200


class DerivedQuantity(NamedTuple):
    draws: Floats
    unit: str
    meaning: str


def derive(fit: Fit) -> dict[str, DerivedQuantity]:
    target = fit.model.config.target
    per_arcsec, length = (target.kpc_per_arcsec, "kpc") if target.kpc_per_arcsec else (1, "arcsec")
    outer = float(np.percentile(fit.disc_radii, OUTER_SHARE))
    radii = outer * np.linspace(0, 1, STEPS) ** 2
    speeds = fit.profiles(radii)["v_rot"] / fit.data["stretch"]
    peak, r_outer = speeds.max(axis=1), outer * per_arcsec
    found = {
        "v_peak": DerivedQuantity(peak, "km/s", "The greatest speed within r_outer"),
        "v_outer": DerivedQuantity(speeds[:, -1], "km/s", "The speed at r_outer"),
        "r_outer": DerivedQuantity(
            np.array([r_outer]), length, f"The radius that holds {OUTER_SHARE}% of the points"
        ),
        "inner_slope": DerivedQuantity(
            peak / 2 / (half_radii(radii, speeds) * per_arcsec),
            f"km/(s {length})",
            "The mean slope from the centre to half of v_peak",
        ),
    }
    scale = target.disc_scale or fit.model.light.get("h")
    if scale and 2.2 * scale <= fit.radii[-1]:
        source = "the config or header" if target.disc_scale else "the flux map"
        found["v_2.2"] = DerivedQuantity(
            fit.profiles(np.array([2.2 * scale]))["v_rot"][:, 0] / fit.data["stretch"],
            "km/s",
            f"The speed at 2.2 scale lengths of {scale * per_arcsec:.3g} {length}, from {source}",
        )
    if target.kpc_per_arcsec:
        found["enclosed_mass"] = DerivedQuantity(
            speeds[:, -1] ** 2 * r_outer / GRAVITY,
            "solMass",
            "Within r_outer, if it is spherical: v_outer\N{SUPERSCRIPT TWO} r_outer / G",
        )
    return found


def half_radii(radii: Floats, speeds: Floats) -> Floats:
    """Where each curve [draw, radius], which starts from 0, first reaches half of its peak."""
    half, draw = speeds.max(axis=1) / 2, np.arange(len(speeds))
    after = np.maximum(np.argmax(speeds >= half[:, None], axis=1), 1)
    below, above = speeds[draw, after - 1], speeds[draw, after]
    share = np.divide(half - below, above - below, out=np.ones(len(half)), where=above > below)
    return np.asarray(radii[after - 1] + share * (radii[after] - radii[after - 1]))


def summarise(derived: dict[str, DerivedQuantity]) -> Summary:
    return {name: percentiles(each.draws) | {"unit": each.unit} for name, each in derived.items()}


def page_table(derived: dict[str, DerivedQuantity]) -> Table:
    def value(draws: Floats) -> str:
        low, median, high = (f"{float(f'{x:.3g}'):g}" for x in np.percentile(draws, [16, 50, 84]))
        return median if len(draws) == 1 else f"{median} ({low} to {high})"

    rows = [[name, value(each.draws), each.unit, each.meaning] for name, each in derived.items()]
    note = "Medians and 68% intervals, in the rest frame, without the distance's own error."
    if "enclosed_mass" not in derived:
        note += " Give target.distance or target.redshift for kpc and the enclosed mass."
    return Table("Derived quantities", ["Quantity", "Value", "Unit", "Meaning"], rows, note)
