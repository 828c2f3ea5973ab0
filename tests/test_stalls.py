"""The stall watch, on chains with a planted stall and on healthy ones."""

import numpy as np
import pytest
import toys
from targets import Noisy

import dustlane
from benchmarks.kills import write_small_galaxy
from benchmarks.memory import MemoryChain
from dustlane import session
from dustlane.cli import main
from dustlane.config.sampler import SamplerConfig
from dustlane.inference import stalls
from dustlane.inference.interfaces import Step
from dustlane.inference.sampler import sample
from dustlane.parallel.pools import Pool
from dustlane.store.chain import ChainWriter

LUCKY = [
    "sampler.walkers=16",
    "sampler.ess=1000",
    "sampler.max_steps=6000",
    "sampler.moves=stretch",
]


def plant(file, steps, tau_at, stops_at=None):
    rng, zeros = np.random.default_rng(0), np.zeros(8)
    chain = ChainWriter.create(file, ["x"])
    for number in range(1, steps + 1):
        accepted = rng.random(8) < 0.3
        if stops_at and number >= stops_at:
            accepted[5] = number == stops_at
        chain.append(Step(zeros[:, None], zeros, zeros, zeros[:, None], accepted))
        if number % 250 == 0:
            chain.record("check", start=0, burn_in=0, tau_walker=[tau_at(number)])
    return chain


def test_a_walker_that_stops_is_dated_to_its_last_move(tmp_path):
    stall = stalls.find(plant(tmp_path / "chain.h5", 1500, lambda step: 10, stops_at=900))
    assert stall == (899, "1 of 8 walkers stopped moving, the first at step 900")


def test_heavy_noise_is_a_stall_though_no_walker_stands_out():
    chain, settings = MemoryChain(), SamplerConfig(moves="stretch", walkers=16, max_steps=1500)
    list(sample(Noisy(4, scatter=3.5), settings, chain, Pool()))
    assert "walkers stopped moving" in stalls.find(chain).reason


def test_a_jump_in_tau_is_dated_to_the_best_ess(tmp_path):
    stall = stalls.find(plant(tmp_path / "chain.h5", 1500, lambda step: 20 if step <= 1000 else 70))
    assert stall.step == 1000
    assert "from 20 to 70" in stall.reason


def test_a_brief_jump_in_tau_is_no_stall(tmp_path):
    chain = plant(tmp_path / "chain.h5", 750, lambda step: 3 if step <= 500 else 9)
    assert stalls.find(chain) is None


def test_tau_that_rises_on_a_short_chain_is_no_stall(tmp_path):
    assert stalls.find(plant(tmp_path / "chain.h5", 1500, lambda step: step / 9)) is None


def fit(folder, name, *overrides, model="Lucky"):
    with toys.fitting(model):
        return dustlane.fit(
            write_small_galaxy(folder), folder / name, overrides=overrides, workers=1
        )


def test_a_noisy_fit_cuts_its_stall_as_one_would_by_hand(tmp_path, capsys):
    run = fit(tmp_path, "automatic", *LUCKY)
    (cut,) = run.cuts
    assert (run.state, cut["reseed"]) == ("converged", True)
    np.testing.assert_allclose(run.read("values", run.burn_in).std(axis=(0, 1)), 1, atol=0.1)

    stopped = fit(tmp_path, "manual", *LUCKY, "sampler.on_stall=stop")
    assert (stopped.state, stopped.cuts) == ("stalled", [])
    main(["status", str(stopped.path)])
    assert f"sound up to step {cut['step']}" in capsys.readouterr().out
    assert main(["truncate", str(stopped.path), "--auto"]) == 0
    manual = fit(tmp_path, "manual", *LUCKY, model="Luckless")
    np.testing.assert_array_equal(manual.read("values"), run.read("values"))


def test_cuts_are_bounded_and_continue_goes_on(tmp_path, monkeypatch):
    monkeypatch.setattr(session, "MOST_STALL_CUTS", 0)
    stalled = fit(tmp_path, "run", *LUCKY)
    assert stalled.state == "stalled"
    limit = f"sampler.max_steps={stalled.steps + 300}"
    run = fit(tmp_path, "run", *LUCKY, limit, "sampler.on_stall=continue", model="Luckless")
    assert (run.state, run.cuts) == ("max_steps", [])
    assert run.history("stall")


@pytest.mark.parametrize("seed", range(20))
def test_a_healthy_run_raises_no_alarm(tmp_path, seed):
    model, moves = ("Ball", "stretch") if seed % 4 == 0 else ("real", "auto")
    settings = [f"sampler.seed={seed}", f"sampler.moves={moves}", "sampler.ess=1500"]
    run = fit(tmp_path, "run", *settings, "sampler.on_stall=stop", model=model)
    assert run.state == "converged"
