"""Reports on run folders whose chains are known processes."""

import json
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from matplotlib import rc_context
from matplotlib.figure import Figure
from scipy import stats

import dustlane
from benchmarks.report import MOCK, TRUTH, write_run
from dustlane.cli import main
from dustlane.dust import findings as dust_disc
from dustlane.dust.planes import draw_sample
from dustlane.dust.predictions import predict
from dustlane.inference import priors
from dustlane.inference.interfaces import Step
from dustlane.report import build, latex, page, style
from dustlane.report.findings import ReportFigure
from dustlane.report.posterior import Posterior
from dustlane.report.sky import draw_compass
from dustlane.report.summary import format_table
from dustlane.store.chain import ChainWriter
from dustlane.store.folder import open_for_fit

NAME = "<b>$(x)_1& é天"
DOCS = Path(__file__).parents[1] / "docs" / "report.md"
WIDTH = {name: 2e-4 * abs(value) for name, value in TRUTH.items()} | {"z_s": 0.01}
FIGURES = {"images", "profiles", "predictive", "galaxy", "classification"}
FIGURES |= {"corner", "intervals", "traces", "autocorrelation"}


def make_run(folder, *overrides, centre=TRUTH, steps=50, tau=3, converged=True):
    problem = dustlane.load(MOCK / "config.yaml", overrides)
    write_run(folder, problem, centre, WIDTH, steps=steps, walkers=32, tau=tau, converged=converged)
    return folder


def strict_json(path):
    return json.loads(path.read_text(), parse_constant=pytest.fail)


@pytest.fixture
def summarise(monkeypatch):
    """A report without the figures and the page, which take most of its time."""
    monkeypatch.setattr(build, "_write_page", lambda *arguments: None)
    return lambda folder: build.write_report(dustlane.open_run(folder))


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    """A run whose inputs are gone, and whose z_s is one sigma above the group's threshold."""
    root = tmp_path_factory.mktemp("report")
    inputs = shutil.copytree(MOCK, root / "inputs")
    d25 = np.degrees(100 * 0.60 / 0.2 / 160e3) * 3600
    overrides = [f"name={json.dumps(NAME)}", f"target.d25={d25}"]
    problem = dustlane.load(inputs / "config.yaml", overrides)
    write_run(root / "first", problem, TRUTH, WIDTH, steps=1500, walkers=32, tau=5)
    shutil.rmtree(inputs)
    folder = shutil.move(root / "first", root / "moved")
    assert main(["report", str(folder)]) == 0
    return folder


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, data):
        self.text.append(data.strip())


def test_the_summary_gives_the_chains_known_distribution(reported):
    summary = strict_json(reported / "summary.json")
    assert (summary["converged"], summary["steps"], summary["burn_in"]) == (True, 1500, 150)
    assert list(summary["parameters"]) == list(TRUTH)
    levels = {"p2.5": 0.025, "p16": 0.16, "median": 0.5, "p84": 0.84, "p97.5": 0.975}
    offsets = [
        (row[key] - stats.norm.ppf(level, TRUTH[name], WIDTH[name])) / row["mc_error"][key]
        for name, row in summary["parameters"].items()
        for key, level in levels.items()
    ]
    assert np.std(offsets) == pytest.approx(1, abs=0.35)
    height = summary["parameters"]["z_s"]
    assert (height["unit"], height["truth"]) == ("kpc", 0.61)
    assert height["tau_walker"] == pytest.approx(5, rel=0.15)
    assert height["ess"] == pytest.approx(1350 * 32 / height["tau"])
    assert summary["classification"]["p_high"] == pytest.approx(stats.norm.cdf(1), abs=0.015)
    assert summary["goodness_of_fit"]["good"]
    assert "truth" in format_table(summary)


def test_a_flat_prior_shifts_a_gaussian_by_its_variance_over_its_mean(reported):
    summary = strict_json(reported / "summary.json")
    (flat,) = (row for row in summary["other_priors"] if row["prior"] == "flat in z_s")
    shift = flat["parameters"]["z_s"]["median"] - summary["parameters"]["z_s"]["median"]
    assert shift == pytest.approx(0.01**2 / 0.61, rel=0.25)
    assert flat["p_high"] > summary["classification"]["p_high"]


def test_the_page_is_self_contained_and_leads_with_the_verdict(reported):
    shown = Page(reported / "report.html")
    assert len(shown.links) > len(FIGURES)
    assert all(link.startswith("data:") for link in shown.links)
    order = [shown.text.index(text) for text in ("Converged?", "A good fit?", "High group?")]
    assert max(order) < shown.text.index("Parameters")
    for suffix in ("png", "pdf"):
        assert {file.stem for file in (reported / "figures").glob(f"*.{suffix}")} == FIGURES


def test_the_targets_name_stays_text(reported):
    shown = Page(reported / "report.html")
    assert NAME in shown.text
    assert "b" not in shown.tags
    assert r"\textless{}b\textgreater{}\$(x)\_1\& é" in (reported / "summary.tex").read_text(
        "utf-8"
    )
    for file, hdu in (("model.fits", 0), ("samples.fits", 1)):
        assert fits.getval(reported / file, "OBJECT", hdu).encode().decode("unicode_escape") == NAME


@pytest.mark.parametrize("name", ["<b>$(x)_1&", r"_$\oops{$", r"\$a$"])
def test_a_name_is_drawn_as_it_is_written(reported, tmp_path, name):
    run = strict_json(reported / "summary.json") | {"label": name}
    with style.applied(), rc_context({"svg.fonttype": "none"}):
        draw_sample([run]).savefig(tmp_path / "sample.svg")
    assert name in Page(tmp_path / "sample.svg").text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_table_compiles_without_packages(reported, tmp_path):
    odd = latex.escape("\\input{x} #%^~ [*] \N{GREEK SMALL LETTER ALPHA} Ångström\x7f")
    odd += "\n".join(latex.escape(chr(code)) for code in range(0x250))
    body = (reported / "summary.tex").read_text("utf-8")
    source = rf"\documentclass{{article}}\begin{{document}}{odd} {body}\end{{document}}"
    (tmp_path / "paper.tex").write_text(source, "utf-8")
    command = ["pdflatex", "-halt-on-error", "paper.tex"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0


def test_model_fits_is_skirts_image_at_the_same_place_on_the_sky(reported):
    expected = fits.getdata(MOCK / "fgc79_mock-fd-expected.fits")
    original = WCS(fits.getheader(MOCK / "fgc79_mock-fd-cnt.fits"))
    with fits.open(reported / "model.fits") as hdus:
        hdus.verify("exception")
        y, x = np.nonzero(hdus["MASK"].data == 0)
        row, column = original.world_to_array_index(WCS(hdus[0].header).pixel_to_world(x, y))
        assert np.array_equal(column, x - hdus[0].header["LTV1"])
        assert hdus[0].data[y, x] == pytest.approx(expected[row, column], rel=0.05)
        parts = sum(hdus[name].data for name in ("DIRECT", "SCATTERED", "WING", "SKY"))
        assert parts == pytest.approx(hdus[0].data)
        assert np.array_equal(np.isnan(hdus["CHI2"].data), hdus["MASK"].data == 1)


def test_the_samples_file_holds_the_kept_chain_with_units(reported):
    samples = Table.read(reported / "samples.fits")
    assert samples["z_s"].unit == "kpc"
    assert len(samples) == 1350 // samples.meta["THIN"] * 32
    assert samples["z_s"].std() == pytest.approx(0.01, rel=0.03)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_documented_snippets_open_the_chain_with_its_names(reported, tmp_path, monkeypatch):
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs" / "a").symlink_to(reported)
    monkeypatch.chdir(tmp_path)
    found = {}
    for snippet in re.findall(r"```python\n(.*?)```", DOCS.read_text("utf-8"), re.DOTALL):
        exec(snippet, found)
    posterior = found["data"].posterior
    assert list(posterior.data_vars) == list(TRUTH)
    assert posterior["incl"].shape == (32, 1350)
    assert float(posterior["incl"].mean()) == pytest.approx(TRUTH["incl"], abs=0.01)
    assert (tmp_path / "samples.ecsv").exists()


def test_every_summary_key_is_documented(reported):
    summary, docs = strict_json(reported / "summary.json"), DOCS.read_text("utf-8")
    parts = ("classification", "goodness_of_fit", "best_fit")
    keys = [*summary, *summary["parameters"]["tau"], *(key for p in parts for key in summary[p])]
    assert [key for key in keys if f"`{key}`" not in docs] == []


def test_a_dust_layer_of_the_wrong_thickness_is_a_poor_fit(tmp_path, summarise):
    summary = summarise(make_run(tmp_path, centre=TRUTH | {"z_d": 1.1}))  # adds 78 to chi^2
    assert summary["goodness_of_fit"]["p_value"] < 0.01
    assert "A good fit? No" in format_table(summary)


def test_the_profiles_run_across_and_along_the_disc(reported):
    (predictions,) = predict(Posterior(dustlane.open_run(reported)))
    widths = []
    for profile in (predictions.vertical, predictions.radial):
        light = profile.components["direct"].mean(0)
        widths.append(np.sqrt(np.average(profile.strip.offsets**2, weights=light)))
        offsets = (profile.data - sum(profile.components.values())[0]) / profile.error
        assert offsets.std() == pytest.approx(1, abs=0.35)
    assert widths[1] > 4 * widths[0]


def test_compass_and_profiles_follow_a_transposed_image(reported, tmp_path):
    for name in ("cnt", "rrhr"):
        image, header = fits.getdata(MOCK / f"fgc79_mock-fd-{name}.fits", header=True)
        wcs = WCS(header)
        wcs.wcs.crpix, wcs.wcs.pc = wcs.wcs.crpix[::-1], wcs.pixel_scale_matrix[:, ::-1]
        wcs.wcs.cdelt = 1, 1
        fits.writeto(tmp_path / f"{name}.fits", image.T, wcs.to_header())
    files = [f"data.image={tmp_path / 'cnt.fits'}", f"data.response={tmp_path / 'rrhr.fits'}"]
    swapped = {"dx": "dy", "dy": "dx", "bg_x": "bg_y", "bg_y": "bg_x"}
    centre = {name: TRUTH[swapped.get(name, name)] for name in TRUTH}
    folders = reported, make_run(tmp_path / "run", *files, centre=centre)
    upright, turned = (predict(Posterior(dustlane.open_run(folder)))[0] for folder in folders)
    assert turned.vertical.data == pytest.approx(upright.vertical.data, rel=0.03)
    axes = Figure().add_subplot()
    draw_compass(axes, turned.observation)
    letters = {text.get_text(): np.round(text.get_position(), 1) for text in axes.texts}
    assert np.sign([letters["N"], letters["E"]]).tolist() == [[1, 0], [0, -1]]


def test_a_monte_carlo_run_is_reported_without_following_a_photon(tmp_path, summarise):
    folder = make_run(tmp_path, "engine.name=montecarlo", "engine.photons=10000000000")
    assert summarise(folder)["goodness_of_fit"]["good"]


def test_the_report_uses_the_runs_grid_and_lists_its_history(tmp_path, summarise):
    folder = make_run(tmp_path, converged=False)
    with ChainWriter(folder / "chain.h5") as chain:
        chain.truncate(40, reseed=True, reason="tau jumped")
        chain.record("resolution", scatter=0.1, refinements=1, finest=False)
        chain.record("repeats", values=np.outer([1, 2, 3], np.ones(15)), log_likelihood=[0, 0, 0])
    summary = summarise(folder)
    assert [(cut["step"], cut["removed"]) for cut in summary["cuts"]] == [(40, 10)]
    assert summary["resolution"]["scatter"] == 0.1
    assert summary["optimiser"]["scatter"]["tau"] == 1
    finer = dustlane.load(MOCK / "config.yaml").model.refined()
    expected = finer.expected(summary["best_fit"]["values"])
    assert fits.getdata(folder / "model.fits") == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("steps", [0, 1])
def test_a_run_that_has_hardly_begun_is_reported_as_unfinished(tmp_path, caplog, steps):
    folder = make_run(tmp_path, steps=steps, converged=False)
    (folder / "figures").mkdir()
    (folder / "figures" / "mine.png").touch()
    assert main(["report", str(folder)]) == 0
    assert strict_json(folder / "summary.json")["converged"] is False
    assert "No: unfinished run" in Page(folder / "report.html").text
    assert "Unfinished" in (folder / "summary.tex").read_text()
    assert {file.stem for file in folder.glob("figures/*.png")} == {"mine"} | (
        FIGURES if steps else set()
    )
    assert not caplog.records


def test_a_figure_that_no_longer_applies_is_removed(reported, tmp_path):
    folder = shutil.copytree(reported, tmp_path / "run")
    with ChainWriter(folder / "chain.h5") as chain:
        chain.truncate(0, reseed=False, reason="start again")
    assert main(["report", str(folder)]) == 0
    assert not list(folder.glob("figures/*.p*"))


def make_rotation_run(tmp_path, converged=True):
    rng = np.random.default_rng(0)
    x, y = rng.uniform(-10, 10, (2, 80))
    Table({"x": x, "y": y, "v": rng.normal(10 * y, 5), "dv": 0 * x + 5}).write(tmp_path / "v.csv")
    (tmp_path / "v.yaml").write_text(
        "{model: rotation, data: {table: v.csv}, truth: {pa: 0.5},"
        " target: {pa: 1, axis_ratio: 0.7, r_eff: 10},"
        " rotation: {curve: polynomial, order: 1, residuals: independent}}"
    )
    problem = dustlane.load(tmp_path / "v.yaml")
    centre = {each.name: 0 for each in (*problem.model.sampled, *problem.model.integrated)}
    width = dict.fromkeys(centre, 0.1)
    centre |= {"pa": -0.05, "incl": 45, "sigma_los": 2, "c_rot_1": 210}
    return write_run(
        tmp_path / "run", problem, centre, width, steps=200, walkers=32, tau=2, converged=converged
    )


@pytest.mark.parametrize("converged", [False, True])
def test_a_rotation_run_says_in_each_file_whether_it_converged(tmp_path, summarise, converged):
    folder = make_rotation_run(tmp_path, converged)
    _, *verdicts = summarise(folder)["verdicts"]
    assert ["provisional" in verdict["answer"] for verdict in verdicts] == [not converged] * 3
    assert fits.getval(folder / "model.fits", "CONVERGE") is converged
    assert Table.read(folder / "curves.ecsv").meta["converged"] is converged


@pytest.mark.parametrize("converges", [False, True])
def test_a_slow_report_does_not_replace_that_of_a_fit_which_has_ended(
    tmp_path, summarise, monkeypatch, converges
):
    folder, examine = make_rotation_run(tmp_path, converged=False), build.examine

    def overtaken(posterior):
        monkeypatch.setattr(build, "examine", examine)
        with ChainWriter(folder / "chain.h5") as chain:
            chain.append(Step(*(chain.read(field, 0, 1)[0] for field in Step._fields)))
            if converges:
                chain.record("converged", steps=201)
            chain.settle()
        summarise(folder)
        return examine(posterior)

    monkeypatch.setattr(build, "examine", overtaken)
    assert main(["report", str(folder)]) == 0
    summary = strict_json(folder / "summary.json")
    assert (summary["steps"], summary["converged"]) == (201, converges)


def test_an_angle_is_reported_within_its_period(tmp_path, summarise):
    angle = summarise(make_rotation_run(tmp_path))["parameters"]["pa"]
    found = [angle[key] for key in ("p16", "median", "p84", "truth")]
    assert found == pytest.approx([359.85, 359.95, 360.05, 360.5], abs=0.01)


def test_a_chain_of_prior_draws_follows_the_prior_and_decides_nothing(tmp_path, summarise):
    problem = dustlane.load(MOCK / "config.yaml", ["parameters.bg_x=0", "parameters.bg_y=0"])
    points = priors.draw(problem.model, 100 * 32, np.random.default_rng(1)).reshape(100, 32, -1)
    with open_for_fit(tmp_path, problem.config, problem.data, problem.model) as chain:
        for values in points:
            chain.append(Step(values, np.zeros(32), np.zeros(32), values, np.ones(32, bool)))
        chain.record("converged", steps=100)
    summary = summarise(tmp_path)
    assert all(row["peaks"] == 1 for row in summary["parameters"].values())
    assert all(row["follows_prior"] for row in summary["parameters"].values())
    assert "High group? Undecided" in format_table(summary)
    threshold = 0.002 * summary["classification"]["d25"]
    exact = np.log(3 / threshold) / np.log(3 / 0.01)
    assert summary["classification"]["p_high"] == pytest.approx(exact, abs=0.03)


def test_a_median_between_two_peaks_is_warned_of(tmp_path, summarise):
    problem = dustlane.load(MOCK / "config.yaml")
    rng = np.random.default_rng(2)
    points = rng.normal(list(TRUTH.values()), list(WIDTH.values()), (50, 32, len(TRUTH)))
    points[:, ::2, list(TRUTH).index("z_s")] -= 6 * WIDTH["z_s"]
    with open_for_fit(tmp_path, problem.config, problem.data, problem.model) as chain:
        for values in points:
            chain.append(Step(values, np.zeros(32), np.zeros(32), values, np.ones(32, bool)))
        chain.record("converged", steps=50)
    assert "More than one peak: z_s. " in summarise(tmp_path)["warnings"][-1]


def test_a_run_whose_config_was_edited_is_refused(tmp_path, capsys):
    config = make_run(tmp_path) / "config.yaml"
    config.write_text(config.read_text().replace("distance: 160", "distance: 80"))
    assert main(["report", str(tmp_path)]) == 2
    assert "target.distance was 160" in capsys.readouterr().err


def test_a_mock_with_no_sky_at_all_is_a_good_fit(tmp_path, summarise):
    dark = ["data.psf=4 arcsec"]
    dark += [
        f"{part}.{name}=0" for part in ("parameters", "truth") for name in ("bg", "bg_x", "bg_y")
    ]
    problem = dustlane.load(dustlane.mock(MOCK / "config.yaml", tmp_path / "mock", overrides=dark))
    folder = write_run(tmp_path / "run", problem, TRUTH, WIDTH, steps=50, walkers=32, tau=3)
    assert summarise(folder)["goodness_of_fit"]["good"]
    assert np.isfinite(fits.getdata(folder / "model.fits")).all()


def test_a_failure_in_the_models_part_leaves_the_summary(tmp_path, monkeypatch):
    folder = make_run(tmp_path)
    monkeypatch.setattr(dust_disc, "predict", lambda posterior: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        build.write_report(dustlane.open_run(folder))
    summary = strict_json(folder / "summary.json")
    assert list(summary["parameters"]) == list(TRUTH)
    assert "failed" in summary["warnings"][-1]


def test_one_failed_figure_does_not_stop_the_others(tmp_path, caplog):
    figures = [
        ReportFigure("a", "", "", lambda: 1 / 0),
        ReportFigure("b", "", "", lambda: Figure((1, 1))),
    ]
    page.save_figures(tmp_path, figures)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["b.pdf", "b.png"]
    assert "Could not draw the figure a" in caplog.text


@pytest.mark.usefixtures("summarise")
def test_a_sample_survives_a_broken_run_and_compares_only_the_same_data(tmp_path, capsys):
    (tmp_path / "other.reg").write_text("image\ncircle(20,20,5)\n")
    second = {"tau_2": 0.01, "h_d_2": 10, "z_d_2": 2, "R_d_2": 25}
    layer = ["parameters.tau_2={prior: log, min: 0.001, max: 1}"]
    layer += [f"parameters.{name}={value}" for name, value in second.items() if name != "tau_2"]
    problem = dustlane.load(MOCK / "config.yaml", layer)
    width = WIDTH | {"tau_2": 1e-4}
    runs = {
        make_run(tmp_path / "one"): -100.0,
        write_run(
            tmp_path / "two", problem, TRUTH | second, width, steps=50, walkers=32, tau=3
        ): -93,
        make_run(tmp_path / "masked", f"data.mask={tmp_path / 'other.reg'}"): -10.0,
    }
    for folder, log_evidence in runs.items():
        with ChainWriter(folder / "chain.h5") as chain:
            chain.record("evidence", log_evidence=log_evidence, error=0.1)
    broken = shutil.copytree(tmp_path / "one", tmp_path / "broken")
    (broken / "chain.h5").write_bytes(b"not a chain")
    output = tmp_path / "sample"
    assert main(["report", str(broken), *map(str, runs), "-o", str(output), "--workers=1"]) == 2
    assert "broken" in capsys.readouterr().err
    (factor,) = strict_json(output / "sample.json")["bayes_factors"]
    assert (factor["ln_b"], factor["adds"]) == (7, ["tau_2"])
    table = Table.read(output / "sample.ecsv")
    assert list(table["tau_2"].mask) == [True, False, True]
    assert list(table["z_s"]) == pytest.approx([0.61] * 3, abs=0.002)
    assert "Yes: strong evidence" in Page(output / "sample.html").text
    assert (output / "sample_classification.pdf").exists()


def test_workers_share_a_sample_and_keep_its_order(tmp_path, capsys):
    runs = [make_run(tmp_path / name, f"name={name}", steps=0, converged=False) for name in "cab"]
    output = tmp_path / "sample"
    output.mkdir()
    words = [runs[0], tmp_path / "missing", runs[1] / "chain.h5", *runs[1:], output, "-o", output]
    assert main(["report", *map(str, words), "--workers=2"]) == 2
    assert capsys.readouterr().err.count("is not a run folder") == 1
    assert list(Table.read(output / "sample.ecsv")["name"]) == ["c", "a", "b"]
    assert all((run / "report.html").exists() for run in runs)


@pytest.mark.usefixtures("summarise")
def test_a_sample_replaces_its_own_earlier_report_but_not_a_list_of_targets(tmp_path, capsys):
    words = ["report", str(make_run(tmp_path / "run", steps=0)), "-o", str(tmp_path)]
    (tmp_path / "sample.ecsv").write_text("mine")
    assert main(words) == 2
    assert "would replace sample.ecsv" in capsys.readouterr().err
    assert (tmp_path / "sample.ecsv").read_text() == "mine"
    (tmp_path / "sample.ecsv").unlink()
    assert main(words) == main(words) == 0
