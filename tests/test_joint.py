"""Several images of one galaxy, and the dust's optics that join them."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from astropy.cosmology import Planck18
from astropy.io import fits

import dustlane
from dustlane.cli import main
from dustlane.dust.optics import opacity, optics

CONFIGS = Path(__file__).parents[1] / "configs"
JOINT = CONFIGS / "lumpy" / "config.yaml"
MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent)
PAPER = ["data.residuals=independent"]


@pytest.fixture(scope="module")
def joint():
    return dustlane.load(JOINT, PAPER)


@pytest.fixture(scope="module")
def truth(joint):
    still = {name: 0.0 for name in joint.names if name.startswith(("dx", "dy", "bg"))}
    return still | joint.config.truth


def alone(joint, index, **changes):
    contents = joint.config.model_dump(exclude_unset=True)
    return dustlane.load(contents | {"data": contents["data"][index], "truth": {}} | changes)


def test_the_truth_gives_skirts_light_in_both_bands(joint, truth):
    """SKIRT's galaxy has arms and clumps, which change its light by a few per cent."""
    for name, image in joint.model_image(truth).items():
        file = {"r": "r.fits", "galex_fuv": "galaxy-fd-cnt.fits"}[name]
        assert image.sum() == pytest.approx(fits.getdata(JOINT.parent / file).sum(), rel=0.08)


def test_shared_parameters_keep_their_names_and_an_images_own_take_its_name(joint):
    shared = {"tau_V", "tau_V_2", "h_d", "z_d", "z_d_2", "incl", "pa", "dx", "z_young"}
    own = {"log_L.r", "bg.r", "ratio_b.r", "log_L.galex_fuv", "dx.galex_fuv"}
    assert shared | own <= set(joint.names)
    assert {"tau", "log_L", "dx.r", "ratio_b.galex_fuv"}.isdisjoint(joint.names)


def test_independent_images_multiply(joint, truth):
    own = {name.removesuffix(".r"): value for name, value in truth.items()}
    depths = {f"tau{n}": 0.875 * truth[f"tau_V{n}"] for n in ("", "_2")}
    optical = alone(joint, 1).log_likelihood(own | depths)
    own = {name.removesuffix(".galex_fuv"): value for name, value in truth.items()}
    own |= {f"{n}_s": truth[f"{n}_young"] for n in "hzR"}
    depths = {f"tau{n}": 2.64 * truth[f"tau_V{n}"] for n in ("", "_2")}
    ultraviolet = alone(joint, 0, stars={}).log_likelihood(own | depths)
    assert joint.log_likelihood(truth) == pytest.approx(optical + ultraviolet, abs=5)


def test_a_list_of_one_image_is_that_image(joint):
    single = alone(joint, 1)
    listed = alone(joint, slice(1, 2))
    point = single.prior_transform(np.full(len(single.names), 0.4))
    assert listed.names == single.names
    assert listed.log_likelihood(point) == single.log_likelihood(point)


def test_two_images_cannot_share_a_name():
    with pytest.raises(dustlane.InputError, match="two images are called same"):
        dustlane.load(JOINT, ["data.name=same"])


def test_the_extinction_law_and_the_scattering_can_be_fitted(joint, truth):
    free = ["parameters.slope={prior: normal, mean: 0, sd: 0.3}"]
    free += [
        f"parameters.{n}.galex_fuv={{prior: uniform, min: 0.2, max: 0.7}}" for n in ("albedo", "g")
    ]
    problem = dustlane.load(JOINT, PAPER + free)
    usual = truth | {"slope": 0, "albedo.galex_fuv": 0.4, "g.galex_fuv": 0.66}
    assert problem.log_likelihood(usual) == pytest.approx(joint.log_likelihood(truth), abs=1)
    steeper = problem.model.galaxy(problem.model.expand(usual | {"slope": -0.5}), 0)
    assert steeper.dust[0].tau == pytest.approx(2.64 * truth["tau_V"] * (5470 / 1538.6) ** 0.5)


def test_a_redshift_gives_two_distances_and_rest_frame_wavelengths(joint):
    target = joint.config.target.model_dump(include={"ra", "dec"}) | {"redshift": 0.04}
    near, far = alone(joint, 1).model, alone(joint, 1, target=target).model
    assert far.kpc_per_arcsec == pytest.approx(Planck18.kpc_proper_per_arcmin(0.04).value / 60)
    brighter = 2 * np.log10(Planck18.luminosity_distance(0.04).value / 70)
    assert far.main.log_unit - near.main.log_unit == pytest.approx(brighter)
    assert far.main.optics.extinction > 1.03 * near.main.optics.extinction


@pytest.mark.parametrize(
    ("mix", "name"), [("MW", "MW_3.1_60_D03"), ("LMC", "LMCavg_20"), ("SMC", "SMCbar_0")]
)
def test_the_optics_follow_draines_tables(shared, mix, name):
    lines = (shared / "dust" / f"kext_albedo_WD_{name}.dat").read_text().splitlines()
    rows = [line.split()[:5] for line in lines if line[1:2] == "." and len(line.split()) >= 5]
    table = np.array([row for row in rows if row[1][0].isdigit()], float)
    microns, albedo, g, _, absorption = table[table[:, 0].argsort()].T
    extinction = absorption / (1 - albedo)
    assert opacity(mix) == pytest.approx(np.interp(0.547, microns, extinction), rel=0.002)
    for at in (0.12, 0.3, 0.44, 0.9, 2.2, 4.5):
        found = optics(mix, 1e4 * at)
        assert found.extinction * opacity(mix) == pytest.approx(
            np.interp(at, microns, extinction), rel=0.08
        )
        assert found[1:] == pytest.approx(
            [np.interp(at, microns, y) for y in (albedo, g)], abs=0.04
        )


def test_dust_discs_go_by_height_whatever_their_priors():
    second = "parameters.tau_2={prior: log, min: 0.01, max: 3}"
    problem = dustlane.load(CONFIGS / "fgc79_mock" / "config.yaml", [second])
    points = problem.prior_transform(np.random.default_rng(0).random((500, len(problem.names))))
    thin, thick = (points[:, problem.names.index(name)] for name in ("z_d", "z_d_2"))
    assert (thin <= thick).all()


def test_only_ultraviolet_stars_must_lie_within_the_dust(joint, truth):
    assert joint.log_prior(truth | {"R_s": truth["R_d"] + 2}) > -np.inf
    assert joint.log_prior(truth | {"R_young": truth["R_d"] + 2}) == -np.inf


def test_priors_for_a_galaxy_far_larger_than_the_image_are_refused():
    with pytest.raises(dustlane.InputError, match="distance"):
        dustlane.load(CONFIGS / "fgc79_mock" / "config.yaml", ["target.distance=0.16"])


@pytest.mark.skipif(not MPIEXEC, reason="needs mpiexec; the mpich wheel has one")
def test_a_quick_fit_finds_the_layer_and_its_chain_is_the_same_resumed_or_under_mpi(
    tmp_path, truth
):
    held = ("h_s", "z_s", "R_s", "r_b", "n_b", "q_b", "h_young", "R_young", "R_d", "pa", "h_d")
    held += tuple(name for name in truth if name.startswith(("dx", "dy", "bg")))
    fixed = [f"--set=parameters.{name}={truth[name]}" for name in held]

    def command(run, steps):
        return [
            "fit",
            str(JOINT),
            "-o",
            str(tmp_path / run),
            *fixed,
            f"--set=sampler.max_steps={steps}",
        ]

    assert main([*command("a", 6), "--quick", "--workers=1"]) == 0
    summary = dustlane.open_run(tmp_path / "a").summary
    assert summary["approximate"]
    assert summary["thick_layer"]["verdict"] == "detected"
    assert abs(summary["halves"]["z_d"]["sigma"]) < 3
    for steps in (6, 12):
        assert main([*command("a", steps), "--workers=1"]) == 3
    ranks = subprocess.run(
        [MPIEXEC, "-n", "3", sys.executable, "-m", "dustlane", *command("b", 12)]
    )
    assert ranks.returncode == 3
    resumed, unbroken = (dustlane.open_run(tmp_path / run).read("values") for run in "ab")
    assert len(resumed) == 12
    np.testing.assert_array_equal(resumed, unbroken)
