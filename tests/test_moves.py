"""The moves run in emcee's own sampler, guided by densities that are wrong on purpose."""

from types import SimpleNamespace

import emcee
import numpy as np
import pytest
from scipy import stats
from targets import Banana, Gaussian, TwoModes, with_residuals

from dustlane.inference.mixture import NU, Mixture, fitted
from dustlane.inference.moves import MixtureMove, SurrogateMove, advance, trajectory
from dustlane.inference.surrogate import Seen, Surrogate
from dustlane.inference.target import NormalTarget, Target, stream
from dustlane.parallel.pools import Pool

WALKERS, STEPS = 2000, 40
TARGETS = [Gaussian(), Banana(), TwoModes()]


def rough_mixture(model):
    """Two equal components, a little off centre and too wide."""
    x = model.draw(2000, np.random.default_rng(1))
    right = x[:, 0] > x[:, 0].mean()
    parts = [Mixture.around(part + 0.15 * part.std(axis=0), 1.05) for part in (x[right], x[~right])]
    centres, factors = (np.concatenate([part[i] for part in parts]) for i in (1, 2))
    return Mixture.from_factors(centres, factors)


def surrogate_move(model, trajectories):
    density = rough_mixture(model)
    precision = density.whitening[0].T @ density.whitening[0]

    def log_surrogate(x):
        return 0.85 * model.log_likelihood(x) + 0.4 * np.tanh(x[:, 0] - density.centres[0, 0])

    def slope(x):
        return (density.centres[0] - x) @ precision

    return SurrogateMove(
        SimpleNamespace(log_density=log_surrogate, gradient=slope),
        density,
        0.7 * density.factors[0],
        4,
        trajectories,
    )


MOVES = {
    "mixture": lambda model: MixtureMove(rough_mixture(model)),
    "jumps": lambda model: surrogate_move(model, 0),
    "trajectories": lambda model: surrogate_move(model, 2),
}


def assert_follows(model, x):
    """Each row is an independent sample."""
    z = model.whiten(x)
    assert min(stats.kstest(column, "norm").pvalue for column in z.T) > 1e-4
    assert (z**2).mean() == pytest.approx(1, abs=4 * np.sqrt(2 / z.size))
    exact = model.draw(20_000, np.random.default_rng(2))
    assert stats.ks_2samp(x[:, 0], exact[:, 0]).pvalue > 1e-3


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize("model", TARGETS, ids=lambda model: type(model).__name__)
def test_a_move_leaves_the_target_as_it_is(model, move):
    start = model.draw(WALKERS, np.random.default_rng(0))
    sampler = emcee.EnsembleSampler(
        WALKERS, 15, model.log_likelihood, moves=MOVES[move](model), vectorize=True
    )
    state = emcee.State(start, random_state=np.random.RandomState(0).get_state())
    end = sampler.run_mcmc(state, STEPS).coords
    assert sampler.acceptance_fraction.mean() > 0.2
    assert_follows(model, end)


@pytest.mark.parametrize("model", TARGETS, ids=lambda model: type(model).__name__)
def test_the_stretch_move_leaves_the_target_as_it_is(model):
    target, random = Target(model, Pool()), stream(0)
    walkers = target.evaluate(model.draw(1000, np.random.default_rng(0)), random)
    for _ in range(200):
        walkers = advance(target, walkers, emcee.moves.StretchMove(), random)[0]
    assert_follows(model, walkers.values)


def test_trajectories_leave_a_density_as_it_is_though_the_gradient_is_wrong():
    model, random = Banana(), stream(0)
    smooth = SimpleNamespace(log_density=model.log_likelihood, gradient=lambda x: -x)
    x = start = model.draw(WALKERS, np.random.default_rng(0))
    for _ in range(STEPS):
        x = trajectory(smooth, 0.4 * np.eye(15), 3, x, random)
    assert abs(np.corrcoef(start[:, 5], x[:, 5])[0, 1]) < 0.2
    assert_follows(model, x)


def test_the_mixture_is_the_sum_of_scipys_student_densities():
    density = rough_mixture(Banana())
    x = density.draw(50, stream(0))
    parts = zip(density.shares, density.centres, density.factors, strict=True)
    known = sum(w * stats.multivariate_t(c, root @ root.T, df=NU).pdf(x) for w, c, root in parts)
    np.testing.assert_allclose(density.log_density(x), np.log(known), rtol=1e-9)


def test_refitting_finds_both_modes():
    model = TwoModes()
    x = model.draw(4000, np.random.default_rng(0))
    density = fitted(x, 4, stream(0))
    divergence = (model.log_likelihood(x) - density.log_density(x)).mean()
    assert divergence < 0.3


@pytest.mark.parametrize("model", [Banana(5), with_residuals(Banana(5))], ids=["sum", "residuals"])
def test_the_surrogate_learns_a_banana_and_knows_its_own_gradient(model):
    target, random, rng = NormalTarget(model, Pool()), stream(0), np.random.default_rng(0)
    x, unseen = (target.position(model.draw(count, rng)) for count in (2000, 500))
    seen = Seen.first(*target.observe(x[:1], random)).extended(*target.observe(x, random))
    surrogate = Surrogate.blank(target, 48, random).trained(seen, 1000, random)
    surrogate = surrogate._replace(doubt=0 * surrogate.doubt)
    error = surrogate.log_density(unseen) - target.evaluate(unseen, random).log_density
    assert np.quantile(np.abs(error), 0.9) < 0.2

    shifts = 4e-4 * np.eye(5)
    rises = [surrogate.log_density(unseen + h) - surrogate.log_density(unseen - h) for h in shifts]
    np.testing.assert_allclose(surrogate.gradient(unseen).T, np.array(rises) / 8e-4, atol=0.7)
