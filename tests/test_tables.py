import astropy.table
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dustlane.data.tables import read_table
from dustlane.data.targets import read_targets
from dustlane.errors import InputError

CLEAN = "name,ra,dec,distance,d25,ebv\nFGC 79,10.477,41.954,160,60,0.06\nB,255.5,-0.5,1700.25,,\n"
TARGETS = [
    ("FGC 79", {"ra": 10.477, "dec": 41.954, "distance": 160, "d25": 60, "ebv": 0.06}),
    ("B", {"ra": 255.5, "dec": -0.5, "distance": 1700.25}),
]
SAVED = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
    "title and total": "My sample, with ra and dec\n\n" + CLEAN + ",,,,,\nTotal,1,2,3,4,5\n",
    "commented header": "# name: the galaxy\n# " + CLEAN,
    "thousands": CLEAN.replace("1700.25", '"1,700.25"'),
    "plain columns": 'Name RA (deg) Dec Dist D25 E(B-V)\n"FGC 79" 10.477  41.954 160 60 0.06\n'
    "B 255.5 -0.5 1700.25 NaN -\n",
    "vizier": "#Column\t_RAJ2000\n\nName\t_RAJ2000\t_DEJ2000\tDist\tD25\tE(B-V)\n"
    " \tdeg\tdeg\tMpc\tarcmin\tmag\n---\t---\t---\t---\t---\t---\n"
    "FGC 79\t010.477\t+41.954\t160\t1\t0.06\nB\t255.5\t-00.5\t1700.25\t\t\n",
    "informal units": CLEAN.replace("distance,d25", "dist (mpc),D25 (')").replace(",60,", ",1,"),
    "units and sexagesimal": "Galaxy|RA (J2000)|DEJ2000|distance [kpc]|d25_arcmin|EBV\n"
    "FGC 79|00:41:54.48|+41 57 14.4|160000|1|0.06\nB|17h02m|-00:30:00|1700.25 Mpc|n/a|\n",
}


def assert_targets(path):
    for (row, _), (name, target) in zip(read_targets(path), TARGETS, strict=True):
        assert row == {"name": name, "target": pytest.approx(target)}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_saved_another_way_gives_the_same_targets(tmp_path, form):
    (tmp_path / "t.csv").write_bytes(SAVED[form].encode())
    assert_targets(tmp_path / "t.csv")


@pytest.mark.parametrize("suffix", ["ecsv", "fits"])
def test_astropy_tables_keep_their_units_and_gaps(tmp_path, suffix):
    table = astropy.table.Table.read(CLEAN, format="ascii.csv")
    table["d25"] = table["d25"].astype(float).filled(np.nan) / 60
    table["d25"].unit = "arcmin"
    table.write(tmp_path / f"t.{suffix}")
    assert_targets(tmp_path / f"t.{suffix}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name;ra;dec\nA;10,477;41,954", "line 2: ra = '10,477': .* decimals or thousands"),
        (
            "name;ra;dec;distance\nA;10,5;41,954;1.700",
            "distance = '1.700': .* decimals or thousands",
        ),
        (CLEAN.replace(".", ","), "line 2 has 9 values under 6 column names"),
        (CLEAN.replace("160", "far"), "line 2: distance = 'far'"),
        (CLEAN.replace("255.5", ""), "line 3: ra = '': each target needs a position"),
        (CLEAN.replace("B,", "fgc_79,"), "line 3: .* a name of its own"),
        (CLEAN.replace("dec", "lat"), "has no column dec"),
        (CLEAN.replace("d25", "RA"), "more than one column ra"),
        (CLEAN.replace("distance", "distance (km/s)"), "distance is in 'km/s'"),
        ("name ra dec distance\nNGC 891 35.6 42.3 10\n", "line 2 has 5 values"),
        ("name,ra,dec\n", "no rows"),
        pytest.param("name,ra,dec\n" + "A,1,2\n" * 10_001, "limit of 10,000", id="too long"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_targets(tmp_path / "t.csv")


@given(
    st.lists(st.tuples(*2 * [st.floats(-1e9, 1e9)]), min_size=1, max_size=5),
    st.sampled_from([",", ";", "\t", " ", ", ", " | "]),
)
def test_numbers_come_back_exactly(tmp_path_factory, rows, separator):
    path = tmp_path_factory.mktemp("table") / "t.txt"
    path.write_text("\n".join(separator.join(map(str, row)) for row in [("X", "v"), *rows]))
    table = read_table(path, {"x": [], "v": []}, ["x", "v"], 5)
    assert np.array_equal(np.c_[table.numbers("x"), table.numbers("v")], rows)
