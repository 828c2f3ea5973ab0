"""Forecasts, mocks of several bands, and the report on a quick joint fit of one."""

import json
from dataclasses import replace

import numpy as np
import pytest
from astropy import units as u
from astropy.io import fits
from astropy.table import Table
from scipy.integrate import dblquad

import dustlane
from dustlane.cli import main
from dustlane.dust import layer_report, quality
from dustlane.dust.derived import derive, total_light
from dustlane.dust.predictions import predict
from dustlane.report.posterior import Posterior
from dustlane.report.sample import format_sample, write_sample
from rt_core import render

SHAPES = {"h_d": 6, "z_d": 0.3, "R_d": 16, "h_s": 4, "z_s": 0.5, "R_s": 14, "incl": 88, "pa": 90}
OPTICAL = {"shape": [32, 100], "pixel_scale": 1, "psf": 2.5, "band": "r"}
OPTICAL |= {"sigma": 0.05, "zero_point": 22.5}
ULTRAVIOLET = {"shape": [44, 72], "pixel_scale": 1.5, "band": "galex_fuv", "response": 20000}
ONE = {"data": OPTICAL, "target": {"distance": 70}, "truth": SHAPES | {"log_L": 43.9, "tau": 1}}
YOUNG = {"h_young": 5, "z_young": 0.15, "R_young": 14, "log_L.uv": 43.6, "bg.uv": 3e-4}
JOINT = {
    "name": "two bands",
    "data": [ULTRAVIOLET | {"name": "uv"}, OPTICAL],
    "target": {"distance": 70, "d25": 85},
    "dust": {"thick": True},
    "truth": SHAPES | YOUNG | {"log_L.r": 43.9, "bg.r": 0, "tau_V": 0.7, "tau_V_2": 0.3},
}
JOINT["truth"] |= {"z_d_2": 1.6}


@pytest.fixture(scope="module")
def joint(tmp_path_factory):
    root = tmp_path_factory.mktemp("joint")
    return dustlane.fit(dustlane.mock(JOINT, root / "mock"), root / "run", quick=True, workers=1)


def test_a_quick_joint_fit_finds_its_mocks_layer_and_says_that_it_is_approximate(joint):
    summary = joint.summary
    assert (summary["approximate"], summary["converged"], summary["steps"]) == (True, False, 0)
    assert summary["derived"]["thick_share"]["truth"] == pytest.approx(0.3)
    for name, row in summary["derived"].items():
        assert abs(row["median"] - row["truth"]) < 2 * (row["p84"] - row["p16"]), name
    answers = [verdict["answer"] for verdict in summary["verdicts"][1:3]]
    assert answers == ["Yes (approximate)"] * 2
    assert summary["classification"]["100_z_s_over_d25"]["median"] < 1  # of z_young
    assert all(field["inferred"] < 3 for field in summary["structure"].values())
    assert "Approximate" in (joint.path / "summary.tex").read_text()
    drawn = {file.stem for file in joint.path.glob("figures/*.png")}
    assert drawn > {"images_uv", "images_r", "profiles_uv", "profiles_r", "galaxy"}
    assert "traces" not in drawn


def test_the_files_hold_every_band_and_the_derived_quantities(joint):
    with fits.open(joint.path / "model.fits") as hdus:
        hdus.verify("exception")
        assert [hdus[f"MODEL.{name}"].shape for name in ("uv", "r")] == [(44, 72), (32, 100)]
        assert hdus["MODEL.r"].header["APPROX"]
    samples = Table.read(joint.path / "samples.fits")
    assert samples["dust_mass"].unit == u.solMass
    total = np.array(samples["tau_V"] + samples["tau_V_2"])
    assert np.array(samples["derived_tau_V"]) == pytest.approx(total)
    traced = samples[~samples["attenuation.r"].mask]
    assert np.corrcoef(traced["attenuation.r"], traced["log_L.r"])[0, 1] > 0.5


def test_a_sample_has_one_table_of_thick_layers(joint, tmp_path):
    bare = json.loads(json.dumps(joint.summary)) | {"name": "bare"}
    bare["thick_layer"] |= {"verdict": "not detected"}
    bare["derived"]["thick_share"]["limit"] = {"side": "upper", "value": 0.0412}
    sample = write_sample(tmp_path, {joint.path: joint.summary, tmp_path / "b": bare}, [])
    assert "< 0.041" in format_sample(sample)
    table = Table.read(tmp_path / "sample.ecsv")
    assert table["thick_share_upper_limit"].tolist() == [None, 0.0412]
    assert (tmp_path / "sample_dust.pdf").exists()


def test_the_check_with_covariance_catches_a_lane_of_the_wrong_thickness(joint):
    posterior = Posterior(joint)
    posterior.best["z_d"] *= 1.5
    predictions = predict(posterior)
    assert quality.goodness_of_fit(predictions, {})["p_value"] < 0.01


def test_a_halo_that_the_model_lacks_is_a_poor_fit_even_if_the_field_takes_it(joint):
    ultraviolet, optical = predict(Posterior(joint))
    profile = optical.vertical
    haloed = replace(optical, vertical=profile._replace(data=profile.data + 4 * profile.error))
    fit = quality.goodness_of_fit([ultraviolet, haloed], {})
    assert fit["p_value"] > 0.01
    assert "r has far more light" in quality.verdict(fit, {}).detail


def test_no_answer_is_yes_where_structure_dwarfs_the_galaxy(joint):
    summary, predictions = joint.summary, predict(Posterior(joint))
    fit = predictions[1].cells
    predictions[1] = replace(predictions[1], cells=replace(fit, structure=fit.light / fit.noise))
    fields = quality.structure(predictions)
    assert fields["r"]["inferred"] == pytest.approx(100)
    judged = quality.goodness_of_fit(predictions, fields)
    assert quality.verdict(judged, fields).answer == "No"
    layer = layer_report.verdict(
        summary["thick_layer"], summary["derived"]["thick_share"], None, judged
    )
    assert layer.answer == "Undecided"


def test_a_forecast_for_a_smooth_galaxy_gives_the_errors_of_its_fit(joint):
    table = dustlane.forecast(JOINT, exposure=1, psf_width=1, structure=0)
    rows = joint.summary["parameters"] | joint.summary["derived"]
    for name in ("z_d", "z_s", "incl", "z_d_2", "dust_mass", "thick_share"):
        assert 0.5 < table[name][0] / ((rows[name]["p84"] - rows[name]["p16"]) / 2) < 1.5, name
    assert table["detectable_thick_share"][0] < 0.3


def test_errors_fall_as_the_root_of_the_exposure_until_structure_rules():
    smooth = dustlane.forecast(ONE, exposure=[100, 400], psf_width=1, structure=0)
    lumpy = dustlane.forecast(ONE, exposure=[100, 400], psf_width=[1, 2])
    assert smooth["z_s"][0] / smooth["z_s"][1] == pytest.approx(2, rel=0.03)
    assert 1 < lumpy["h_s"][0] / lumpy["h_s"][1] < 1.5
    assert smooth["z_d"][0] < lumpy["z_d"][0] < lumpy["z_d"][2]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--exposure", "0"], "exposure is [0.0]"),
        (["--set", "truth={}"], "give the config a `truth`"),
        (
            ["--set", "truth.R_s=14", "--set", "parameters.R_s={prior: log, min: 1, max: 9}"],
            "prior",
        ),
    ],
)
def test_a_forecast_names_bad_input(tmp_path, capsys, words, cause):
    (tmp_path / "plan.yaml").write_text(json.dumps(ONE))
    assert main(["forecast", str(tmp_path / "plan.yaml"), *words]) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("profile", ["exponential", "sech2"])
def test_the_dust_mass_and_depths_are_integrals_of_the_density(tmp_path, profile):
    truth = ONE["truth"] | {"R_hole": 2, "bg": 0}
    config = ONE | {"truth": truth, "dust": {"hole": True, "profile": profile}}
    model = dustlane.load(dustlane.mock(config, tmp_path, overrides=["data.band=V"])).uncalibrated
    point = np.array([[truth.get(name, 0.0)] for name in model.parameters.names])
    found = {name: each.draws[0] for name, each in derive(model, point, point, {}).items()}

    def opacity(z, radius):
        sech2 = np.cosh(z / 0.6) ** -2 / 1.2
        return np.exp(-radius / 6) * (sech2 if profile == "sech2" else np.exp(-z / 0.3) / 0.6)

    def area(above):
        return 4 * np.pi * dblquad(lambda z, r: r * opacity(z, r), 2, 16, above, 10)[0]

    mass = (area(0) * u.kpc**2 / (26_180 * u.cm**2 / u.g)).to_value("solMass")
    assert found["dust_mass"] == pytest.approx(mass, rel=0.02)
    assert found["dust_above_1kpc"] == pytest.approx(area(1) / area(0))
    path = 2 * 14 * opacity(0, np.linspace(2, 16, 10_000)).mean()
    assert found["tau_V_edge_on"] == pytest.approx(path, rel=0.02)
    galaxy = model.galaxy(truth)
    photons = render(galaxy, 88, (30, 40), 1, engine="montecarlo", photons=200_000)
    assert total_light([(galaxy, 88)])[:, 0] == pytest.approx(np.sum(photons, (1, 2)), rel=0.015)
