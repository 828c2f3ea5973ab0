"""The PSF that a field's stars share: an elliptical Moffat core, a shoulder, a power-law wing."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq, least_squares

from ..arrays import Floats
from .stars import FARTHEST, RINGS, WINGS, FieldStars

FEWEST = 2  # stars
MISFIT = 0.03  # the share by which a real star may differ from the model, sample by sample
OUTLIER = 3.0  # a source that fits this many times worse than most is no single star
SEEN = 15.0  # the gain in chi-square that a wing or a shoulder must bring
CORE, WINGED = 4, 7  # how many of a profile's fields describe it so far
ENCLOSED = 0.998  # the stamp ends where it holds this share, or where the rings did


class StarProfile(NamedTuple):
    """In pixels, before the pixel's own blur."""

    core_fwhm: float
    beta: float = 3.0
    stretch_x: float = 0.0  # the ellipticity along x, and along the diagonal
    stretch_xy: float = 0.0
    wing_share: float = 0.0
    wing_width: float = 3.0  # in units of core_fwhm
    wing_beta: float = 1.5  # the wing falls as r^(-2 beta)
    shoulder_share: float = 0.0
    shoulder_width: float = 2.0  # in units of core_fwhm

    def __call__(self, x: Floats | float, y: Floats | float) -> Floats:
        """The share of the light per unit area."""
        e1, e2 = self.stretch_x, self.stretch_xy
        squared = ((1 - e1) * x**2 + (1 + e1) * y**2 - 2 * e2 * x * y) / np.sqrt(1 - e1**2 - e2**2)
        fwhm, core_share = self.core_fwhm, 1 - self.wing_share - self.shoulder_share
        light = core_share * _moffat(squared, fwhm, self.beta)
        if self.wing_share:
            light += self.wing_share * _moffat(x**2 + y**2, self.wing_width * fwhm, self.wing_beta)
        if self.shoulder_share:
            light += self.shoulder_share * _moffat(x**2 + y**2, self.shoulder_width * fwhm, 4)
        return light

    def in_pixels(self, x: Floats, y: Floats, order: int = 3) -> Floats:
        """The share in the pixels at these offsets."""
        nodes, weights = np.polynomial.legendre.leggauss(order)
        light = np.zeros(np.broadcast(x, y).shape)
        for i, j in np.ndindex(order, order):
            light += self(x + nodes[i] / 2, y + nodes[j] / 2) * weights[i] * weights[j] / 4
        return light

    @property
    def fwhm(self) -> float:
        round_ = self._replace(stretch_x=0, stretch_xy=0)
        half = round_(0.0, 0.0) / 2
        return float(2 * brentq(lambda r: round_(r, 0.0) - half, 0, 20 * self.core_fwhm))


def _moffat(squared: Floats | float, fwhm: float, beta: float) -> Floats:
    alpha2 = fwhm**2 / 4 / (2 ** (1 / beta) - 1)
    return np.asarray((beta - 1) / (np.pi * alpha2) * (1 + squared / alpha2) ** -beta)


class FieldPsf(NamedTuple):
    stamp: Floats  # on the image's pixels; sums to 1
    profile: StarProfile
    stars: int


def fit_psf(stars: FieldStars) -> FieldPsf | None:
    """None if too few sources agree with one profile."""
    profile = StarProfile(1.6 * stars.half_light)
    for attempt in range(4):
        if (count := int(stars.unsaturated.sum())) < FEWEST:
            return None
        fit = _Fit(stars, profile)
        profile = _simplest(fit, profile) if attempt else fit.best(profile, CORE)[0]
        stars = fit.recentred(profile, judged=attempt > 0)
    return FieldPsf(_stamp(profile, min(WINGS * stars.half_light, FARTHEST)), profile, count)


def _simplest(fit: "_Fit", start: StarProfile) -> StarProfile:
    """With a wing, and then a shoulder, only if the stars call for them."""
    core = StarProfile(*start[:CORE])
    profile, cost = fit.best(core, CORE)
    winged = core._replace(wing_share=0.03)
    for first, free in ((winged, WINGED), (winged._replace(beta=6, shoulder_share=0.2), len(core))):
        richer, richer_cost = fit.best(first, free)
        if cost - richer_cost > SEEN:
            profile, cost = richer, richer_cost
    return profile


class _Fit:
    """Each star has its own flux, small shift, and sky under its stamp and under its rings."""

    def __init__(self, stars: FieldStars, start: StarProfile) -> None:
        self.stars, self.order = stars, 2 if stars.half_light > 1.5 else 3
        x, y = stars.x, stars.y
        in_stamp = np.arange(x.shape[1]) < x.shape[1] - RINGS
        shifts = [start(x - h, y - v) - start(x + h, y + v) for h, v in 0.5 * np.eye(2)]
        level = np.ones(x.shape)
        columns = [level * ~in_stamp, *(column * in_stamp for column in (level, x, y, *shifts))]
        self.others = np.stack(columns, axis=-1)
        self._weigh(stars.errors)
        light = self._solved(start)[0] * self._shape(start)
        self._weigh(np.hypot(stars.errors, np.where(in_stamp, 1, 2) * MISFIT * light))

    def _weigh(self, errors: Floats) -> None:
        self.weights = 1 / errors
        self.design = self.others * self.weights[..., None]
        self.solver = np.linalg.pinv(self.design, rcond=1e-10)
        self.data = self._rest(self.stars.values)

    def _rest(self, values: Floats) -> Floats:
        """In sigma, with what the sky and a shift can explain taken out."""
        weighted = (values * self.weights)[..., None]
        return np.asarray((weighted - self.design @ (self.solver @ weighted))[..., 0])

    def _shape(self, profile: StarProfile) -> Floats:
        x, y = self.stars.x, self.stars.y
        rings = profile._replace(stretch_x=0, stretch_xy=0)(x[:, -RINGS:], 0.0)
        return np.hstack([profile.in_pixels(x[:, :-RINGS], y[:, :-RINGS], self.order), rings])

    def _solved(self, profile: StarProfile) -> tuple[Floats, Floats]:
        """Fluxes as a column, and residuals."""
        model = self._rest(self._shape(profile))
        norm = np.maximum(np.sum(model**2, axis=1), 1e-300)
        flux = (np.sum(model * self.data, axis=1) / norm)[:, None]
        return flux, self.data - flux * model

    def best(self, start: StarProfile, free: int) -> tuple[StarProfile, float]:
        """With the first `free` fields fitted; and its chi-square."""
        low = np.array([0.3, 1.5, -0.5, -0.5, 1e-4, 1.5, 1.2, 1e-4, 1.2])[:free]
        high = np.array([4 * start.core_fwhm, 30, 0.5, 0.5, 0.25, 6, 2.5, 0.5, 4])[:free]

        def residuals(values: Floats) -> Floats:
            profile = StarProfile(*values)
            # Where no star tells, a wing falls as r^-3.
            priors = (profile.wing_beta - 1.5) / 0.1, 2 * np.log(profile.wing_width / 3)
            return np.append(self._solved(profile)[1], priors)

        scale = np.array([start.core_fwhm, 5, 1, 1, 0.1, 5, 1, 0.3, 2])[:free]
        first = np.clip(start[:free], low, high)
        found = least_squares(
            residuals,
            first,
            bounds=(low, high),
            x_scale=scale,
            loss="soft_l1",
            f_scale=2,
            ftol=1e-4,
            max_nfev=20,
        )
        return StarProfile(*found.x.tolist()), 2 * float(found.cost)

    def recentred(self, profile: StarProfile, judged: bool) -> FieldStars:
        """Each source about its own centre; if `judged`, only those that the profile fits."""
        stars = self.stars
        flux, residuals = self._solved(profile)
        left = (stars.values - flux * self._shape(profile)) * self.weights
        shift = (self.solver @ left[..., None])[:, -2:, 0] / np.where(flux > 0, flux, np.inf)
        x, y = stars.x.copy(), stars.y.copy()
        x[:, :-RINGS] -= shift[:, :1].clip(-1, 1)
        y[:, :-RINGS] -= shift[:, 1:].clip(-1, 1)
        # A misfit counts where the star's light is: the sky around would dilute it.
        lit = np.clip(flux * self._shape(profile) * self.weights, 0, 3) ** 2
        misfit = np.sum(lit * residuals**2, axis=1) / np.maximum(lit.sum(axis=1), 1e-300)
        limit = OUTLIER * max(np.median(misfit[stars.unsaturated]), 1) if judged else np.inf
        kept = (flux[:, 0] > 0) & (misfit < limit)
        arrays = x, y, stars.values, stars.errors, stars.unsaturated
        return FieldStars._make([*(array[kept] for array in arrays), stars.half_light])


def _stamp(profile: StarProfile, reach: float) -> Floats:
    offsets = np.arange(-int(reach), int(reach) + 1.0)
    ring = np.rint(np.hypot(offsets, offsets[:, None])).astype(int)
    light = profile.in_pixels(offsets, offsets[:, None], 5) * (ring <= reach)
    enclosed = np.cumsum(np.bincount(ring.ravel(), light.ravel()))
    edge = max(int(np.searchsorted(enclosed, ENCLOSED * enclosed[-1])), int(3 * profile.fwhm))
    inner = abs(offsets) <= edge
    stamp = (light * (ring <= edge))[np.ix_(inner, inner)]
    return np.asarray(stamp / stamp.sum())
