"""Whole fits of targets with known answers."""

import copy
import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from targets import (
    Banana,
    Funnel,
    Gaussian,
    Gridded,
    Noisy,
    Toy,
    TwoModes,
    Unconstraining,
    unit_gaussian,
    with_residuals,
)

import dustlane
from benchmarks.memory import MemoryChain
from dustlane import InputError
from dustlane.config.sampler import SamplerConfig
from dustlane.inference.checkpoints import cached
from dustlane.inference.evidence import estimate_evidence
from dustlane.inference.interfaces import Finished, Progress
from dustlane.inference.least_squares import returned
from dustlane.inference.resolution import at_resolution
from dustlane.inference.sampler import sample
from dustlane.parallel.pools import Pool


def fit(model, chain=None, converges=True, progress=lambda _: None, **settings):
    chain = chain or MemoryChain()
    settings = SamplerConfig(**{"max_steps": 20_000, **settings})
    for event in sample(model, settings, chain, Pool()):
        if isinstance(event, Progress):
            progress(event)
    assert event == Finished(converges)
    return chain


def kept(chain):
    return np.concatenate(chain.read("values", int(chain.recall("burn_in")["steps"])))


def assert_is_solved(model, chain):
    z, error = model.whiten(kept(chain)), 1 / np.sqrt(chain.recall("check")["ess"].min())
    assert np.abs(z.mean(axis=0)).max() < 4 * error
    assert np.abs(z.std(axis=0) - 1).max() < 4 * error
    assert_evidence_is_right(model, chain)


def assert_evidence_is_right(model, chain):
    found = chain.recall("evidence")
    assert found["error"] < 0.1
    assert found["log_evidence"] == pytest.approx(model.log_evidence, abs=4 * found["error"])


@pytest.mark.parametrize(
    "model",
    [
        Gaussian(1),
        Gaussian(2),
        Gaussian(15),
        Banana(15),
        Noisy(6, scatter=0.7),
        with_residuals(Banana(15)),
        with_residuals(Funnel(6)),
    ],
    ids=lambda model: f"{type(model).__name__}-{model.dimension}-{model.least_squares}",
)
def test_the_posterior_and_the_evidence_match_closed_forms(model):
    chain = fit(model, ess=4000)
    assert_is_solved(model, chain)
    check = chain.recall("check")
    assert check["ess"].min() >= 4000
    assert chain.steps - check["burn_in"] > 50 * check["tau"].max()
    assert not chain.recall("modes")["found"]


def test_noise_is_not_taken_for_the_surrogates_error():
    seen = []
    fit(Noisy(3, scatter=1.0), converges=False, max_steps=1, progress=seen.append)
    assert 0 < sum(progress.stage == "burn-in" for progress in seen) < 10


def test_a_lucky_walker_does_not_collapse_a_stretch_ensemble():
    chain = fit(Noisy(3, scatter=60), converges=False, moves="stretch", walkers=16, max_steps=70)
    assert len(np.unique(chain.read("values")[-1], axis=0)) == 16


def test_two_unequal_modes_get_their_shares():
    model = TwoModes(15)
    chain = fit(model, ess=4000)
    assert_is_solved(model, chain)
    assert (kept(chain)[:, 0] < 0).mean() == pytest.approx(model.minor_share, abs=0.025)


def assert_follows_the_prior(chain):
    log_l, tau, r_d, r_s, incl, sigma = kept(chain).T
    limit = 2 / np.sqrt(chain.recall("check")["ess"].min())
    for x, known in [
        (10 ** (log_l - 43), stats.uniform(1, 9)),
        (tau, stats.loguniform(0.05, 10)),
        (r_d, stats.beta(2, 1, loc=15, scale=20)),
        (r_s, stats.beta(1, 2, loc=15, scale=20)),
        (np.sin(np.radians(incl)), stats.truncnorm(-8, 2, loc=0.8, scale=0.1)),
        (sigma, stats.halfnorm(scale=50)),
    ]:
        assert stats.kstest(x, known.cdf).statistic < limit


def test_without_a_likelihood_the_sampler_returns_the_prior():
    model = Unconstraining()
    chain = fit(model)
    assert_follows_the_prior(chain)
    assert_evidence_is_right(model, chain)


def test_without_a_likelihood_the_stretch_move_returns_the_prior():
    chain = fit(Unconstraining(), converges=False, moves="stretch", walkers=256, max_steps=2500)
    assert chain.recall("check")["ess"].min() > 500
    assert_follows_the_prior(chain)


def test_log_prob_is_the_physical_prior_plus_the_likelihood():
    model = Gaussian(2)
    chain = fit(model, converges=False, max_steps=30)
    expected = model.log_likelihood(np.concatenate(chain.read("values"))) + model.log_evidence
    np.testing.assert_allclose(chain.read("log_prob").ravel(), expected, rtol=1e-12)
    assert chain.steps == 30


class Unmirrored(TwoModes):
    def mirrors(self, points):
        return []


@pytest.mark.parametrize("model", [TwoModes(5, 20), Unmirrored(1, 9)], ids=["mirror", "scouts"])
def test_a_mode_that_the_stretch_move_missed_is_found_and_sampled(model):
    chain = fit(model, moves="stretch", walkers=32)
    (step, first), *_, (_, last) = chain.history("modes")
    assert np.ptp(np.sign(chain.read("values", 0, step)[:, :, 0])) == 0
    assert first["found"]
    assert not last["found"]
    assert (kept(chain)[:, 0] < 0).mean() == pytest.approx(model.minor_share, abs=0.04)
    assert_is_solved(model, chain)


class DeepAndNarrow(Toy):
    """A long curved valley whose floor is a millionth of the prior's width, in 8-D."""

    def log_likelihood(self, x):
        z = (x - 3) * 1e4
        z[:, 0] = x[:, 0] - 3
        z[:, 1] = 100 * (x[:, 1] - x[:, 0] ** 2 / 10)
        return unit_gaussian(z) - unit_gaussian(0 * z)


@pytest.mark.parametrize("seed", range(3))
def test_the_optimiser_needs_no_guess_however_wide_the_priors(seed):
    model, chain = DeepAndNarrow(8), MemoryChain()
    fit(model, chain, converges=False, max_steps=1, seed=seed, moves="stretch", walkers=32)
    assert chain.recall("optimum")["log_likelihood"] > -0.5
    assert chain.read("log_likelihood").min() > -30
    assert len(np.unique(chain.read("values")[0, :, 0])) == 32


class Rounded(DeepAndNarrow):
    """With errors in ln L that grow with the misfit, like those of single precision."""

    def log_likelihood(self, x):
        exact = super().log_likelihood(x)
        return exact + 3e-4 * np.sqrt(-exact) * np.sin(1e13 * x.sum(axis=1))


@pytest.mark.parametrize("seed", range(3))
def test_the_optimiser_is_not_stopped_by_rounding_errors(seed):
    chain = fit(Rounded(8), converges=False, max_steps=1, seed=seed, moves="stretch")
    assert chain.recall("optimum")["log_likelihood"] > -2


def test_repeated_evolutions_scatter_far_less_than_the_posterior():
    model = Gaussian(4)
    repeats = fit(model, converges=False, max_steps=1, optimiser_repeats=3).recall("repeats")
    assert len(np.unique(repeats["values"][:, 0])) == 3
    assert np.abs(model.whiten(repeats["values"])).max() < 0.2


@pytest.mark.parametrize("moves", ["auto", "stretch"])
@pytest.mark.parametrize(("error", "refinements"), [(0.1, 0), (8, 2)])
def test_the_grid_is_refined_until_the_likelihood_stops_changing(error, refinements, moves):
    model = Gridded(error)
    chain = fit(model, moves=moves, walkers=32, ess=500)
    record = chain.recall("resolution")
    left = error / 10**refinements
    assert (record["refinements"], record["finest"]) == (refinements, False)
    assert record["scatter"] == pytest.approx(0.9 * left, rel=0.5)
    assert at_resolution(model, record).error == pytest.approx(left)
    assert model.whiten(kept(chain))[:, 0].mean() == pytest.approx(left, abs=0.1)


def test_running_out_of_grids_is_recorded():
    record = fit(Gridded(8, finer_grids=1), ess=100).recall("resolution")
    assert (record["refinements"], record["finest"]) == (1, True)
    assert record["scatter"] > 0.3


def test_progress_names_each_stage_and_the_time_left():
    seen = []
    chain = fit(Gaussian(2), ess=10_000, progress=seen.append)
    stages = list(dict.fromkeys(progress.stage for progress in seen))
    assert stages == ["optimiser", "burn-in", "sampling", "mode search"]
    last = [progress for progress in seen if progress.stage == "sampling"][-1]
    assert last.total == pytest.approx(chain.steps, rel=0.3)
    assert last.seconds_left >= 0


def test_too_few_walkers_are_refused():
    with pytest.raises(InputError, match="at least 30 walkers"):
        fit(Gaussian(15), walkers=29, moves="stretch")


def test_priors_that_cannot_produce_the_data_are_refused():
    model = Gaussian(2)
    model.log_likelihood = lambda x: np.full(len(x), -np.inf)
    with pytest.raises(InputError, match="only 0 of"):
        fit(model)


class Killed(Exception):
    pass


class MortalChain(MemoryChain):
    """Dies in place of its n-th write."""

    writes_left = -1

    def _write(self):
        self.writes_left -= 1
        if self.writes_left == -1:
            raise Killed

    def append(self, step):
        self._write()
        super().append(step)

    def record(self, name, **arrays):
        self._write()
        super().record(name, **arrays)


CASES = {
    "auto": (Gridded(8), {"optimiser_repeats": 1}),
    "residuals": (with_residuals(Banana(3)), {}),
    "noisy": (Noisy(2, scatter=0.5), {}),
    "stretch, then a mode": (TwoModes(2, 20), {"moves": "stretch"}),
}


@cache
def unbroken(case):
    model, settings = CASES[case]
    return fit(model, walkers=32, ess=500, **settings)


def assert_same(chain, other):
    for field in ("values", "position", "log_prob", "accepted"):
        np.testing.assert_array_equal(chain.read(field), other.read(field))
    for name in ("evidence", "modes", "check", "burn_in", "optimum", "resolution", "repeats"):
        np.testing.assert_equal(chain.recall(name), other.recall(name))


@pytest.mark.parametrize("case", CASES)
def test_a_chain_killed_again_and_again_equals_an_unbroken_one(case):
    model, settings = CASES[case]
    chain, rng, deaths = MortalChain(), np.random.default_rng(0), 0
    while chain.recall("converged") is None:
        chain.writes_left = rng.integers(12)
        try:
            fit(model, chain, walkers=32, ess=500, **settings)
        except Killed:
            deaths += 1
    assert deaths > 10
    assert_same(chain, unbroken(case))


@pytest.mark.parametrize("case", CASES)
def test_a_cut_chain_grows_back_the_same(case):
    model, settings = CASES[case]
    whole = unbroken(case)
    plan = whole.history(cached("moves"))[-1][0]
    for step in {0, max(plan - 1, 0), plan, plan + 9, whole.history("check")[-1][0]}:
        chain = copy.deepcopy(whole)
        chain.truncate(step, reseed=False, reason="")
        assert_same(fit(model, chain, walkers=32, ess=500, **settings), whole)


@pytest.mark.parametrize("moves", ["auto", "stretch"])
def test_a_chain_without_its_caches_keeps_its_samples(moves):
    model = Gaussian(2)
    chain = fit(model, converges=False, max_steps=130, ess=20_000, moves=moves)
    before, start = chain.read("values"), chain.recall("check")["start"]
    chain.forget(cached(""))
    fit(model, chain, ess=6000, moves=moves)
    np.testing.assert_array_equal(chain.read("values", 0, 130), before)
    assert chain.recall("check")["start"] == start
    assert_is_solved(model, chain)


@pytest.mark.parametrize("model", [with_residuals(Banana(12)), TwoModes(3)], ids=["bent", "modes"])
def test_the_evidence_without_a_chain_matches_closed_forms(model):
    found = returned(estimate_evidence(model, Pool()))
    assert found.error < 0.2
    assert found.log_evidence == pytest.approx(model.log_evidence, abs=0.05 + 4 * found.error)


def test_the_evidence_is_that_of_the_finer_grid():
    model = Gridded(0.1)  # which adds 0.505 to it on the first grid, and 0.05 on the next
    found = fit(model).recall("evidence")["log_evidence"]
    assert found == pytest.approx(model.log_evidence + 0.05, abs=0.1)


def test_higher_limits_carry_on_the_same_chain_and_a_reseed_does_not():
    model = Gaussian(2)
    chain = fit(model, converges=False, max_steps=20)
    short = fit(model, chain, ess=100).steps
    assert fit(model, chain, ess=20_000).steps > short
    assert_same(chain, fit(model, ess=20_000))

    before = chain.read("values")
    chain.truncate(short, reseed=True, reason="")
    after = fit(model, chain, ess=20_000).read("values")
    np.testing.assert_array_equal(after[:short], before[:short])
    assert (after[short] != before[short]).any()


def test_a_finished_fit_costs_nothing_to_run_again():
    model, _ = CASES["noisy"]
    pool, chain = Pool(), copy.deepcopy(unbroken("noisy"))
    assert [*sample(model, SamplerConfig(walkers=32, ess=500), chain, pool)][-1].converged
    assert pool.calls == 0


def test_a_full_dust_fit_reaches_the_reference_posterior():
    """The reference is a long chain of another sampler, which nautilus confirms."""
    folder = Path(__file__).parents[1] / "configs" / "fgc79_mock"
    problem = dustlane.load(folder / "config.yaml")
    reference = json.loads((folder / "posterior.json").read_text())
    chain = fit(problem.model, seed=1)
    samples = dict(zip(problem.names, kept(chain).T, strict=True))
    assert len(samples) == 15
    for name, known in reference.items():
        found = np.percentile(samples[name], [16, 50, 84])
        expected = [known[key] for key in ("p16", "median", "p84")]
        np.testing.assert_allclose(found, expected, atol=0.15 * (known["p84"] - known["p16"]))
    assert np.mean(samples["tau"] > reference["tau"]["p97.5"]) == pytest.approx(0.025, abs=0.012)
    assert chain.recall("evidence")["log_evidence"] == pytest.approx(-7643.75, abs=0.25)


class Quieter(Noisy):
    def refined(self):
        return Quieter(self.dimension, self.scatter / 2)


def test_after_a_stall_the_noise_is_less_and_only_what_follows_is_kept():
    model = Quieter(2, scatter=1.0)
    chain = fit(model, converges=False, max_steps=80)
    assert chain.recall("resolution") is None
    chain.truncate(60, reseed=True, reason="")
    assert [*sample(model, SamplerConfig(), chain, Pool(), stalls=1)][-1].converged
    assert chain.recall("burn_in")["steps"] >= 60
    assert at_resolution(model, chain.recall("resolution")).scatter == 0.5
    points = np.concatenate(chain.read("values", 60))
    noise = chain.read("log_likelihood", 60).ravel() - model.log_likelihood(points)
    assert noise.std() == pytest.approx(0.5, abs=0.05)
    assert_is_solved(model, chain)
