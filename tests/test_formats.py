"""Run folders that a release wrote open whole: to read, to report on and to resume."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from emcee.backends import HDFBackend

import dustlane
from dustlane.cli import main
from dustlane.inference.resolution import at_resolution

STORED = sorted((Path(__file__).parent / "data").glob("format_*/*/chain.h5"))
UNFINISHED = [file for file in STORED if file.parent.name.endswith("unfinished")]
STORED = [file for file in STORED if file not in UNFINISHED]


@pytest.fixture(params=STORED, ids=lambda file: "-".join(file.parts[-3:-1]))
def folder(request, tmp_path):
    return shutil.copytree(request.param.parent, tmp_path / "run")


def test_both_models_and_a_joint_fit_are_kept():
    assert {file.parent.name for file in STORED} == {"dust_disc", "joint", "rotation"}


def test_a_stored_run_gives_its_own_summary_again(folder):
    stored = json.loads((folder / "summary.json").read_text())
    run = dustlane.open_run(folder)
    assert (run.state, run.steps, run.cuts) == ("converged", stored["steps"], stored["cuts"])
    assert run.first_damaged_step() is None
    chain = HDFBackend(folder / "chain.h5", read_only=True).get_chain()
    np.testing.assert_array_equal(chain, run.read("values"))

    assert main(["report", str(folder)]) == 0
    for key in ("converged", "burn_in", "likelihood_calls", "evidence", "cuts"):
        assert run.summary[key] == stored[key]
    for name, parameter in stored["parameters"].items():
        for key in ("p16", "median", "p84", "ess"):
            assert run.summary["parameters"][name][key] == pytest.approx(parameter[key], rel=1e-3)
        assert np.median(run.samples()[name]) == pytest.approx(parameter["median"])


@pytest.mark.parametrize("step", [0, 100])
def test_a_stored_run_goes_on_to_the_same_posterior(folder, step):
    """From the optimiser's end and from a later step, without the input files."""
    before = dustlane.open_run(folder)
    step = min(step, before.steps // 2)
    stored, kept = before.summary["parameters"], before.read("values", 0, step)
    assert main(["truncate", str(folder), "--to", str(step)]) == 0
    run = dustlane.fit(folder / "config.yaml", folder, workers=1)
    assert run.state == "converged"
    np.testing.assert_array_equal(run.read("values", 0, step), kept)
    assert_same_posterior(run, stored)


def assert_same_posterior(run, stored):
    for name, known in stored.items():
        width = (known["p84"] - known["p16"]) / 2
        assert abs(run.summary["parameters"][name]["median"] - known["median"]) < 0.5 * width


@pytest.mark.parametrize("file", UNFINISHED, ids=lambda file: file.parent.name)
def test_an_unfinished_run_keeps_its_priors_and_reaches_its_releases_posterior(file, tmp_path):
    """The config is the user's own, which leaves out all that has a default."""
    folder = shutil.copytree(file.parent, tmp_path / "run")
    stored = json.loads((folder / "summary.json").read_text())
    summary = dustlane.write_report(folder)
    assert not summary["converged"]
    for name, known in stored["parameters"].items():
        assert summary["parameters"][name]["median"] == pytest.approx(known["median"])

    before = dustlane.open_run(folder)
    kept = before.read("values")
    model = at_resolution(before.build_model(), before.recall("resolution"))
    last = model.evaluate(kept[-1, :, : len(model.sampled)], np.zeros(len(kept[-1]), np.uint64))
    np.testing.assert_allclose(last.log_likelihood, before.read("log_likelihood")[-1], atol=0.5)
    run = dustlane.fit(folder / "inputs" / "config.yaml", folder, workers=1)
    assert run.state == "converged"
    np.testing.assert_array_equal(run.read("values", 0, len(kept)), kept)
    assert_same_posterior(run, json.loads((folder / "finished.json").read_text()))
