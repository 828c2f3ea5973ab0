"""A mixture of Student-t densities: its fit to points, and steps that leave it invariant."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..arrays import Bools, Floats
from .target import Random

NU = 16.0  # degrees of freedom
EM_ITERATIONS = 6
SHARE_POWER = 0.7  # below 1, so that small components are offered more often than they deserve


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
    roots: Floats  # [component, axis, axis]: square roots of the scale matrices
    whitening: Floats  # their inverses
    heights: Floats  # ln(share x density) at each centre

    @staticmethod
    def from_roots(centres: Floats, roots: Floats, shares: Floats | None = None) -> "Mixture":
        count, d = centres.shape
        shares = np.full(count, 1 / count) if shares is None else shares / shares.sum()
        peak = math.lgamma((NU + d) / 2) - math.lgamma(NU / 2) - d / 2 * math.log(NU * math.pi)
        heights = np.log(shares) + peak - np.linalg.slogdet(roots)[1]
        return Mixture(shares, centres, roots, np.asarray(np.linalg.inv(roots)), heights)

    @staticmethod
    def around(x: Floats, widen: float = 1.0) -> "Mixture":
        """One component, with the points' mean and covariance."""
        covariance = np.atleast_2d(np.cov(x.T))
        covariance += np.diag(1e-9 * covariance.diagonal() + 1e-24)
        return Mixture.from_roots(
            x.mean(axis=0)[None], widen * np.linalg.cholesky(covariance)[None]
        )

    def joined(self, other: "Mixture", share: float) -> "Mixture":
        """With the other's components added, making up `share` of the whole."""
        return Mixture.from_roots(
            np.concatenate([self.centres, other.centres]),
            np.concatenate([self.roots, other.roots]),
            np.concatenate([(1 - share) * self.shares, share * other.shares]),
        )

    def enclosing(self) -> "Mixture":
        """One component as wide as the whole."""
        mean = self.shares @ self.centres
        spread = np.concatenate([self.roots, (self.centres - mean)[:, :, None]], axis=2)
        covariance = np.einsum("k,kij,klj->il", self.shares, spread, spread)
        return Mixture.from_roots(mean[None], np.linalg.cholesky(covariance)[None])

    def blurred(self, share: float) -> "Mixture":
        """Smoothed alike in all directions, over this share of its greatest width."""
        width = share * np.linalg.norm(self.enclosing().roots[0], 2)
        scales = self.roots @ self.roots.transpose(0, 2, 1) + width**2 * np.eye(self.roots.shape[1])
        return Mixture.from_roots(self.centres, np.linalg.cholesky(scales), self.shares)

    def log_terms(self, x: Floats) -> Floats:
        """ln(share x density) of each component, [component, point]."""
        count, d = self.centres.shape
        whitened = (self.whitening.reshape(-1, d) @ x.T).reshape(count, d, -1)
        whitened -= self.whitening @ self.centres[:, :, None]
        distance = np.einsum("kdn,kdn->kn", whitened, whitened)
        return np.asarray(self.heights[:, None] - (NU + d) / 2 * np.log1p(distance / NU))

    def log_density(self, x: Floats) -> Floats:
        return log_sum_exp(self.log_terms(x))

    def draw(self, count: int, random: Random) -> Floats:
        k = random.choice(len(self.shares), count, p=self.shares)
        return self.centres[k] + self._noise(k, NU / random.chisquare(NU, count), random)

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
        distance = NU * np.expm1((self.heights[k] - terms[k, np.arange(count)]) * 2 / (NU + d))
        local = ~fresh
        size = np.where(fresh, 1, size)
        variance = size**2 * (NU + local * distance) / random.chisquare(NU + local * d)
        kept = np.sqrt(1 - size**2)[:, None] * (x - self.centres[k])
        return np.asarray(self.centres[k] + kept + self._noise(k, variance, random))

    def _noise(self, k: NDArray[np.intp], variance: Floats, random: Random) -> Floats:
        deviates = random.standard_normal((len(k), self.centres.shape[1], 1))
        return np.asarray(np.sqrt(variance)[:, None] * (self.roots[k] @ deviates)[:, :, 0])


def refit(old: Mixture, x: Floats, components: int, shortfall: Floats, random: Random) -> Mixture:
    """Expectation-maximisation from the old mixture's busiest components.

    New ones are seeded at points chosen by `shortfall`, the ln of the density that the points
    follow over the old mixture's.
    """
    count = len(x)
    terms = old.log_terms(x)
    owner = terms.argmax(axis=0)
    members = np.bincount(owner, minlength=len(old.shares))
    kept = np.argsort(-members, kind="stable")[: max(1, components - max(1, components // 6))]
    kept = kept[members[kept] > 0]
    odds = np.minimum(shortfall, np.quantile(shortfall, 0.99))
    seeds = np.argsort(-(odds + random.gumbel(size=count)))[: components - len(kept)]
    mixture = Mixture.from_roots(
        np.concatenate([old.centres[kept], x[seeds]]),
        np.concatenate([old.roots[kept], old.roots[owner[seeds]]]),
        np.concatenate([members[kept], np.full(len(seeds), count / components)]),
    )
    return _maximise(mixture, x)


def _maximise(mixture: Mixture, x: Floats) -> Mixture:
    d, mean = x.shape[1], x.mean(axis=0)
    y = x - mean
    row, column = np.triu_indices(d)
    products = y[:, row] * y[:, column]
    inertia = 2.0 * d  # a component's former shape counts as this many points
    shapes = mixture.roots @ mixture.roots.transpose(0, 2, 1)
    for _ in range(EM_ITERATIONS):
        terms = mixture.log_terms(x)
        share = np.exp(terms - log_sum_exp(terms))
        members = share.sum(axis=1) + 1e-9
        centres = share @ y / members[:, None]
        scatter = np.empty_like(shapes)
        scatter[:, row, column] = scatter[:, column, row] = share @ products
        scatter -= members[:, None, None] * centres[:, :, None] * centres[:, None]
        scales = (scatter + inertia * shapes) / (members + inertia)[:, None, None]
        mixture = Mixture.from_roots(mean + centres, np.linalg.cholesky(scales), members)
    return Mixture.from_roots(mixture.centres, mixture.roots, mixture.shares**SHARE_POWER)
