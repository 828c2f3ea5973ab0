"""The moves run in emcee's own sampler, guided by densities that are wrong on purpose."""

import emcee
import numpy as np
import pytest
from scipy import stats
from targets import Banana, Gaussian, TwoModes

from dustlane.inference.mixture import NU, Mixture, refit
from dustlane.inference.moves import MixtureMove, SurrogateMove, advance
from dustlane.inference.surrogate import Surrogate
from dustlane.inference.target import Target, stream
from dustlane.parallel.pools import Pool

WALKERS, STEPS = 2000, 40
TARGETS = [Gaussian(), Banana(), TwoModes()]


def rough_mixture(model):
    """Two equal components, a little off centre and too wide."""
    x = model.draw(2000, np.random.default_rng(1))
    right = x[:, 0] > x[:, 0].mean()
    parts = [Mixture.around(part + 0.15 * part.std(axis=0), 1.05) for part in (x[right], x[~right])]
    return parts[0].joined(parts[1], 0.5)


def surrogate_move(model, leaps):
    density = rough_mixture(model)
    precision = density.whitening[0].T @ density.whitening[0]

    def log_surrogate(x):
        return 0.85 * model.log_likelihood(x) + 0.4 * np.tanh(x[:, 0] - density.centres[0, 0])

    def slope(x):
        return (density.centres[0] - x) @ precision

    return SurrogateMove(density, log_surrogate, slope, 0.7 * density.roots[0], leaps)


MOVES = {
    "mixture": lambda model: MixtureMove(rough_mixture(model)),
    "hops": lambda model: surrogate_move(model, leaps=0),
    "glide": lambda model: surrogate_move(model, leaps=4),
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
        walkers = advance(target, walkers, emcee.moves.StretchMove(), random).walkers
    assert_follows(model, walkers.values)


def test_gliding_alone_leaves_the_surrogate_as_it_is():
    model, random = Banana(), stream(0)
    far_away = Mixture.from_roots(np.full((1, 15), 1e3), np.eye(15)[None])  # so no hop is taken
    move = SurrogateMove(far_away, model.log_likelihood, lambda x: -x, 0.4 * np.eye(15), leaps=3)
    x = start = model.draw(WALKERS, np.random.default_rng(0))
    for _ in range(STEPS):
        x, _ = move.walk(x, model.log_likelihood(x), random)
    assert abs(np.corrcoef(start[:, 5], x[:, 5])[0, 1]) < 0.2
    assert_follows(model, x)


def test_the_mixture_is_the_sum_of_scipys_student_densities():
    density = rough_mixture(Banana())
    x = density.draw(50, stream(0))
    parts = zip(density.shares, density.centres, density.roots, strict=True)
    known = sum(w * stats.multivariate_t(c, root @ root.T, df=NU).pdf(x) for w, c, root in parts)
    np.testing.assert_allclose(density.log_density(x), np.log(known), rtol=1e-9)


def test_refitting_finds_both_modes():
    model = TwoModes()
    x = model.draw(4000, np.random.default_rng(0))
    density = Mixture.around(x)
    for seed in range(4):
        density = refit(density, x, 3, np.zeros(len(x)), stream(seed))
    divergence = (model.log_likelihood(x) - density.log_density(x)).mean()
    assert divergence < 0.3


def test_the_surrogate_learns_a_banana_and_knows_its_own_slope():
    model, rng = Banana(5), np.random.default_rng(0)
    x, unseen = model.draw(3000, rng), model.draw(500, rng)
    blank = Surrogate.blank(Mixture.around(x), 0.0, stream(0))
    surrogate = blank.trained(x, model.log_likelihood(x), 15, 1500, stream(1))
    error = surrogate.log_density(unseen) - model.log_likelihood(unseen)
    assert np.quantile(np.abs(error), 0.9) < 0.2

    shifts = 1e-2 * np.eye(5)
    rises = [surrogate.log_density(unseen + h) - surrogate.log_density(unseen - h) for h in shifts]
    np.testing.assert_allclose(surrogate.slope(unseen).T, np.array(rises) / 2e-2, atol=0.03)
