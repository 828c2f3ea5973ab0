"""A mixture of Student-t densities, and its fit to weighted points."""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Arrays, Floats
from .target import Random

DEGREES_OF_FREEDOM = 12.0
EM_ITERATIONS = 25


def log_sum_exp(terms: Floats) -> Floats:
    """Over the first axis. SciPy's takes five times as long on arrays of this size."""
    top = terms.max(axis=0)
    return np.asarray(top + np.log(np.exp(terms - top).sum(axis=0)))


class Mixture(NamedTuple):
    shares: Floats  # [component]
    centres: Floats  # [component, axis]
    roots: Floats  # [component, axis, axis]: lower Cholesky factors of the scale matrices
    inverses: Floats

    @staticmethod
    def of(shares: Floats, centres: Floats, scales: Floats) -> "Mixture":
        roots = np.linalg.cholesky(scales)
        return Mixture(shares / shares.sum(), centres, roots, np.linalg.inv(roots))

    @staticmethod
    def from_record(record: Arrays) -> "Mixture":
        return Mixture(*(record[name] for name in Mixture._fields))

    def log_terms(self, x: Floats) -> Floats:
        """ln(share x density) of each component, [component, point]."""
        nu, d = DEGREES_OF_FREEDOM, x.shape[1]
        whitened = self.inverses @ (x.T - self.centres[:, :, None])
        distance = np.einsum("kdn,kdn->kn", whitened, whitened)
        constant = math.lgamma((nu + d) / 2) - math.lgamma(nu / 2) - d / 2 * math.log(nu * math.pi)
        log_volume = np.log(np.diagonal(self.roots, axis1=1, axis2=2)).sum(axis=1)
        height = np.log(self.shares) - log_volume + constant
        return np.asarray(height[:, None] - (nu + d) / 2 * np.log1p(distance / nu))

    def log_density(self, x: Floats) -> Floats:
        return log_sum_exp(self.log_terms(x))

    def draw(self, count: int, random: Random) -> Floats:
        nu = DEGREES_OF_FREEDOM
        k = random.choice(len(self.shares), count, p=self.shares)
        z = random.standard_normal((count, self.centres.shape[1]))
        z *= np.sqrt(nu / random.chisquare(nu, (count, 1)))
        return np.asarray(self.centres[k] + np.einsum("nij,nj->ni", self.roots[k], z))


def fit_mixture(x: Floats, weights: Floats, components: int, random: Random) -> Mixture:
    weights = weights / weights.sum()
    size, d = 1 / (weights**2).sum(), x.shape[1]
    overall = np.atleast_2d(np.cov(x.T, aweights=weights))
    overall += 1e-6 * np.diag(np.diag(overall))
    centres = x[random.choice(len(x), components, p=weights)]
    mixture = Mixture.of(np.ones(components), centres, np.array([overall] * components))
    for _ in range(EM_ITERATIONS if components > 1 else 1):
        terms = mixture.log_terms(x)
        member = np.exp(terms - log_sum_exp(terms)) * weights + 1e-300
        shares = member.sum(axis=1)
        centres = member @ x / shares[:, None]
        offsets = x.T - centres[:, :, None]
        scatter = (offsets * member[:, None]) @ offsets.transpose(0, 2, 1)
        prior = d / size
        scales = (scatter + prior * scatter.sum(axis=0) + 1e-9 * overall) / (shares + prior)[
            :, None, None
        ]
        mixture = Mixture.of(shares + 0.01 / components, centres, scales)
    return mixture
