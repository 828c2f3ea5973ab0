import re
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dustlane.config.reading import overridden, read_contents, to_yaml
from dustlane.config.units import parse_unit
from dustlane.configuration import load_config, parse_config
from dustlane.dust.config import DustConfig
from dustlane.errors import InputError
from dustlane.parameters import ParameterSet, Prior, Slot

EXAMPLE = Path(__file__).parents[1] / "configs" / "fgc79_mock" / "config.yaml"
TEXT = EXAMPLE.read_text()


def load(folder, text, *overrides):
    (folder / "config.yaml").write_bytes(text.encode())
    return load_config(folder / "config.yaml", overrides)


def test_numbers_units_and_paths():
    config = load_config(EXAMPLE, ["target.d25=1.5 arcmin", "engine.photons=2e5"])
    assert config.parameters["bg"].max == 0.001
    assert (config.target.d25, config.engine.photons) == (90, 200_000)
    assert config.data.image == EXAMPLE.parent / "fgc79_mock-fd-cnt.fits"


def test_units_are_read_as_people_write_them():
    written = ["target.distance=160 mpc", "target.d25=1.5'", 'data.psf=5"', "data.response=9 sec"]
    config = load_config(EXAMPLE, written)
    assert (config.target.distance, config.target.d25) == (160, 90)
    assert (config.data.psf, config.data.response) == (5, 9)


@pytest.mark.parametrize(
    ("ra", "dec"),
    [("00:41:54.48", "-00:30:00"), ("0h41m54.48s", "-0d30m"), ("0 41 54.48", "\u22120.5")],
)
def test_sexagesimal_positions_are_not_read_as_base_60_integers(ra, dec):
    target = load_config(EXAMPLE, [f"target.ra={ra}", f"target.dec={dec}"]).target
    assert (target.ra, target.dec) == pytest.approx((10.477, -0.5))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n  ", "\n\t").replace(": ", ":\t"),
        TEXT.replace(": ", ":\u00a0"),
        TEXT.replace("target:", "Target:").replace("ra:", "RA:").replace("galex_fuv", "GALEX_FUV"),
        "---\n" + TEXT + "\nslurm:\nprovenance: {made: elsewhere}\n",
    ],
    ids=["windows", "tabs", "no-break spaces", "letter case", "empty section"],
)
def test_a_config_saved_another_way_is_the_same_config(tmp_path, text):
    assert load(tmp_path, text).model_dump() == load(tmp_path, TEXT).model_dump()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("target.distanse=3", r"target.distanse: no such key; did you mean distance\?"),
        ("distance=3", "distance: no such key; it belongs, indented, under target"),
        ("target.distance=3 kg", "target.distance = 3 kg: expected .* Mpc"),
        ("target.distance=1 500 Mpc", "target.distance = 1 500 Mpc: expected"),
        ("target.distance=-3", "target.distance = -3: it should be greater than or equal to 0.01"),
        ("target.dec=95", "target.dec = 95: .* 90"),
        ("target.dec=", "target: give both ra and dec"),
        ("data.band=galex_fuw", r"data.band = galex_fuw: .* did you mean galex_fuv\?"),
        ("data.response=-5 s", "data.response = -5 s: it should be greater than 0"),
        ("parameters.tau.prior=unifrom", r"parameters.tau.prior = unifrom: .* uniform\?"),
        ("parameters.tau.mx=3", r"parameters.tau.mx: no such key; did you mean max\?"),
        ("parameters.tau=[1, 2]", r"parameters.tau = \[1, 2\]: .*prior: uniform"),
        ("sampler=5", "sampler = 5: expected a section"),
        ("sampler.ess=true", "sampler.ess = true: "),
        ("model=dust_disk", r"did you mean dust_disc\?"),
        ("sampler.ess", "write section.key=value"),
    ],
)
def test_an_error_names_the_key_the_value_and_the_fix(override, message):
    with pytest.raises(InputError, match=message):
        load_config(EXAMPLE, [override])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            TEXT.replace("seed: 1", "seed: 1\n  seed: 2"),
            r"line 39 \(seed: 2\): the key seed is given twice",
        ),
        (TEXT.replace("seed: 1", "seed: 1\n  Seed: 2"), "sampler.seed: given twice"),
        (TEXT.replace("  distance: 160 Mpc\n", ""), "target.distance is missing"),
        (TEXT.replace("\n  dec", "\n\tdec"), "line 14 .* not tabs"),
        ("", "holds no 'key: value' lines"),
        ("#" * 2**21, "the limit"),
    ],
    ids=["repeat", "repeat in capitals", "missing", "mixed indent", "empty", "huge"],
)
def test_a_faulty_file_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text)


@given(
    st.text(min_size=1) | st.sampled_from(["1e3", "007", "no", "12:30", "<b>$(x)_1& #", "a\xa0b"])
)
def test_a_config_survives_being_written_and_read(tmp_path_factory, name):
    contents = {**load_config(EXAMPLE).model_dump(mode="json"), "name": name}
    assert load(tmp_path_factory.mktemp("config"), to_yaml(contents)) == parse_config(contents, "/")


@given(st.integers(0, len(TEXT)), st.integers(0, 12), st.text(" \n:-[]{},#&*!|'\"x1.", max_size=3))
def test_a_mistyped_config_loads_or_gives_one_line(tmp_path_factory, start, length, typed):
    try:
        outcome = load(
            tmp_path_factory.mktemp("c"), TEXT[:start] + typed + TEXT[start + length :]
        ).model
    except InputError as error:
        outcome = str(error)
    assert len(outcome.splitlines()) == 1


SLOTS = [Slot(name, Prior("log", 1, 9), "kpc", low=0) for name in ("h_d", "h_s", "z_s")]


def parameters(*overrides):
    config = load_config(EXAMPLE, ["parameters=", *(f"parameters.{o}" for o in overrides)])
    return ParameterSet(SLOTS, config.parameters)


def test_parameters_are_free_fixed_or_tied():
    assert parameters("h_d=h_s", "z_s=300 pc").expand([4.0]) == pytest.approx(
        {"h_d": 4, "h_s": 4, "z_s": 0.3}
    )


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["h_d=h_s", "h_s=h_d"], "is a loop"),
        (["zs=1"], r"did you mean z_s\?"),
        (["z_s=-1"], "outside the range"),
        (["z_s={prior: log, min: 0, max: 1}"], "needs min > 0"),
        (["z_s={prior: uniform, min: 2, max: 1}"], "min must be below max"),
        (["z_s={prior: normal, mean: nan, sd: 1}"], "must be finite"),
        (["z_s={prior: normal, mean: 1}"], "takes mean and sd"),
    ],
)
def test_a_faulty_parameter_is_refused(overrides, message):
    with pytest.raises(InputError, match=message):
        parameters(*overrides)


def sections(annotation):
    if hasattr(annotation, "model_fields"):
        yield annotation
    for member in get_args(annotation):
        yield from sections(member)


def test_every_key_is_documented():
    pages = "".join(page.read_text() for page in (Path(__file__).parents[1] / "docs").glob("*.md"))
    documented = set(re.findall(r"`(?:\w+\.)?(\w+)[`:]", pages))
    for name in ("data", "target", "dust", "stars", "engine"):
        for section in sections(DustConfig.model_fields[name].annotation):
            assert section.model_fields.keys() - documented == set()


def test_an_override_reaches_a_parameter_with_a_dot_in_its_name():
    written = ["parameters.bg.r=1", "parameters.log_L.r.max=45", "parameters.tau.max=5"]
    assert overridden({"data": [{}]}, [*written, "truth.bg.r=2"]) == {
        "data": [{}],
        "parameters": {"bg.r": 1, "log_L.r": {"max": 45}, "tau": {"max": 5}},
        "truth": {"bg.r": 2},
    }


def test_aliases_are_read_unless_they_expand_past_the_limit(tmp_path):
    lines = ["a0: &a0 [x, x]", *(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]" for n in range(40))]
    (tmp_path / "few.yaml").write_text("\n".join(lines[:2]))
    assert read_contents(tmp_path / "few.yaml")["a1"] == [["x", "x"], ["x", "x"]]
    (tmp_path / "many.yaml").write_text("\n".join(lines))
    with pytest.raises(InputError, match=r"aliases .* past the limit"):
        read_contents(tmp_path / "many.yaml")


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("METR/SEC", "m/s"),
        ("KM S-1", "km/s"),
        ("kms^-1", "km/s"),
        ("(km/s)^2", "km2/s2"),
        ("microJy", "uJy"),
        ("NANOMAGGY", "nanomaggy"),
        ("nMgy", "nanomaggy"),
        ("mJy", "mJy"),
        ("MJY/SR", "MJy/sr"),
        ("1E-17 erg/s/cm^2/Ang", "1e-17 erg / (s cm2 Angstrom)"),
    ],
)
def test_units_as_pipelines_write_them(written, meant):
    assert parse_unit(written) == meant
