"""A mixture of Student-t densities: its fit to points, and steps that leave it invariant."""

import math
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ..arrays import Bools, Floats
from .target import Random

NU = 16.0  # degrees of freedom
EM_ITERATIONS = 5
RENEWED = 0.2  # the share of the components that a refit replaces
DAMPING = 20.0  # of the step that centres a new component, in units of the prior's curvature
STRAYS = 2  # the worst-served samples, which a new component ignores
INERTIA = 2.0  # a component's former shape counts as this many points for each dimension
SHARE_POWER = 0.6  # below 1, so that small components are proposed more often than they deserve


class Smooth(Protocol):
    """A cheap density. The gradient need only be near that of `log_density`."""

    def log_density(self, x: Floats) -> Floats: ...

    def gradient(self, x: Floats) -> Floats: ...


class Curved(Smooth, Protocol):
    def curvature(self, x: Floats, steps: Floats) -> Floats: ...


def log_sum_exp(terms: Floats) -> Floats:
    """Over the first axis. SciPy's takes five times as long on arrays of this size."""
    top = terms.max(axis=0)
    return np.asarray(top + np.log(np.exp(terms - top).sum(axis=0)))


def _choose(weights: Floats, random: Random) -> NDArray[np.intp]:
    """An index along the first axis for each column, with odds as in that column."""
    total = weights.cumsum(axis=0)
    return np.asarray((total[:-1] < total[-1] * random.random(weights.shape[1])).sum(axis=0))


class Mixture(NamedTuple):
    shares: Floats  # [component]
    centres: Floats  # [component, axis]
    factors: Floats  # [component, axis, axis]: square roots of the scale matrices
    whitening: Floats  # their inverses
    log_peaks: Floats  # ln(share x density) at each centre

    @staticmethod
    def from_factors(centres: Floats, factors: Floats, shares: Floats | None = None) -> "Mixture":
        count, d = centres.shape
        shares = np.full(count, 1 / count) if shares is None else shares / shares.sum()
        peak = math.lgamma((NU + d) / 2) - math.lgamma(NU / 2) - d / 2 * math.log(NU * math.pi)
        log_peaks = np.log(shares) + peak - np.linalg.slogdet(factors)[1]
        return Mixture(shares, centres, factors, np.asarray(np.linalg.inv(factors)), log_peaks)

    @staticmethod
    def around(x: Floats, widen: float = 1.0) -> "Mixture":
        """One component, with the points' mean and covariance."""
        covariance = np.atleast_2d(np.cov(x.T))
        covariance += np.diag(1e-9 * covariance.diagonal() + 1e-24)
        return Mixture.from_factors(
            x.mean(axis=0)[None], widen * np.linalg.cholesky(covariance)[None]
        )

    def joined(self, other: "Mixture", share: float) -> "Mixture":
        """With the other's components added, making up `share` of the whole."""
        return Mixture.from_factors(
            np.concatenate([self.centres, other.centres]),
            np.concatenate([self.factors, other.factors]),
            np.concatenate([(1 - share) * self.shares, share * other.shares]),
        )

    def log_terms(self, x: Floats) -> Floats:
        """ln(share x density) of each component, [component, point]."""
        count, d = self.centres.shape
        whitened = (self.whitening.reshape(-1, d) @ x.T).reshape(count, d, -1)
        whitened -= self.whitening @ self.centres[:, :, None]
        distance = np.einsum("kdn,kdn->kn", whitened, whitened)
        return np.asarray(self.log_peaks[:, None] - (NU + d) / 2 * np.log1p(distance / NU))

    def log_density(self, x: Floats) -> Floats:
        return log_sum_exp(self.log_terms(x))

    def draw(self, count: int, random: Random) -> Floats:
        k = random.choice(len(self.shares), count, p=self.shares)
        x = random.standard_normal((count, self.centres.shape[1]))
        x *= np.sqrt(NU / random.chisquare(NU, (count, 1)))
        for index, (centre, factor) in enumerate(zip(self.centres, self.factors, strict=True)):
            x[k == index] = centre + x[k == index] @ factor.T
        return x

    def step(self, x: Floats, terms: Floats, fresh: Bools, size: Floats, random: Random) -> Floats:
        """A step that is reversible under the mixture, from points with their `log_terms`.

        Where `fresh`, it is an independent draw. Elsewhere a component is chosen by its
        responsibility for the point, and the step is that component's t-preconditioned
        Crank-Nicolson step (Grumitt, Karamanis & Seljak 2024, arXiv:2407.07781) of `size` < 1.
        """
        count, d = x.shape
        k = _choose(
            np.where(fresh, self.shares[:, None], np.exp(terms - terms.max(axis=0))), random
        )
        distance = NU * np.expm1((self.log_peaks[k] - terms[k, np.arange(count)]) * 2 / (NU + d))
        local = ~fresh
        size = np.where(fresh, 1, size)
        variance = size**2 * (NU + local * distance) / random.chisquare(NU + local * d)
        kept = np.sqrt(1 - size**2)[:, None] * (x - self.centres[k])
        noise = (self.factors[k] @ random.standard_normal((count, d, 1)))[:, :, 0]
        return np.asarray(self.centres[k] + kept + np.sqrt(variance)[:, None] * noise)


def refit(old: Mixture, x: Floats, components: int, target: Curved) -> Mixture:
    """Expectation-maximisation on samples of a target, with the least useful components replaced.

    Each new one is a local Gaussian of the target, where the mixture falls shortest of it.
    """
    old = _maximise(old, x)
    terms = old.log_terms(x)
    responsibility = np.exp(terms - log_sum_exp(terms))
    worth = -np.log1p(-np.minimum(responsibility, 1 - 1e-9)).sum(axis=1)  # ln L lost without it
    kept = np.argsort(-worth, kind="stable")[: components - math.ceil(RENEWED * components)]
    centres, factors, shares = old.centres[kept], old.factors[kept], old.shares[kept]
    log_density, total = target.log_density(x), log_sum_exp(terms[kept])
    for _ in range(components - len(kept)):
        seed = [np.argsort(total - log_density)[STRAYS]]
        near = old.whitening[terms[:, seed].argmax()]
        curvature = target.curvature(x[seed], 0.1 / np.linalg.norm(near, axis=0))[0]
        curvature += near.T @ near / 10
        # A damped Newton step centres it across a valley, and leaves it where it is along it.
        damped = curvature + DAMPING * np.eye(len(near))
        centre = x[seed] + np.linalg.solve(damped, target.gradient(x[seed])[0])
        if target.log_density(centre) < log_density[seed]:
            centre = x[seed]
        new = Mixture.from_factors(centre, np.linalg.inv(np.linalg.cholesky(curvature)).T[None])
        total = np.logaddexp(total, new.log_density(x) - math.log(2 * components))
        centres, factors = np.vstack([centres, centre]), np.vstack([factors, new.factors])
        shares = np.append(shares, 0.5 / components)
    return Mixture.from_factors(centres, factors, shares)


def fitted(x: Floats, components: int, random: Random) -> Mixture:
    """To samples alone."""
    centres = x[random.choice(len(x), components, replace=False)]
    density = Mixture.from_factors(centres, Mixture.around(x).factors.repeat(components, axis=0))
    for _ in range(3):
        density = _maximise(density, x)
    return density


def _maximise(mixture: Mixture, x: Floats) -> Mixture:
    d, mean = x.shape[1], x.mean(axis=0)
    y = x - mean
    inertia = INERTIA * d
    shapes = mixture.factors @ mixture.factors.transpose(0, 2, 1)
    for _ in range(EM_ITERATIONS):
        terms = mixture.log_terms(x)
        share = np.exp(terms - log_sum_exp(terms))
        members = share.sum(axis=1) + 1e-9
        centres = share @ y / members[:, None]
        scatter = np.empty_like(shapes)
        for k, (own, centre) in enumerate(zip(share, centres, strict=True)):
            offsets = (y[own > 0.01] - centre) * np.sqrt(own[own > 0.01, None])
            scatter[k] = offsets.T @ offsets
        scales = (scatter + inertia * shapes) / (members + inertia)[:, None, None]
        mixture = Mixture.from_factors(mean + centres, np.linalg.cholesky(scales), members)
    return Mixture.from_factors(mixture.centres, mixture.factors, mixture.shares**SHARE_POWER)
