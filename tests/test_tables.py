import astropy.table
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from hypothesis import given
from hypothesis import strategies as st

from dustlane.data.tables import read_table
from dustlane.data.targets import file_stem, read_targets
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
    "commented units": "# name ra dec distance d25 ebv\n# - deg deg kpc arcmin mag\n"
    '"FGC 79" 10.477 41.954 160000 1 0.06\nB 255.5 -0.5 1700250 - -\n',
    "bracketed units": "name ra dec distance d25 ebv\n[] [deg] [deg] [Mpc] [arcmin] [mag]\n"
    '"FGC 79" 10.477 41.954 160 1 0.06\nB 255.5 -0.5 1700.25 - -\n',
    "numbered": "#\tname\tra\tdec\tdistance\td25\tebv\n"
    "0\tFGC 79\t10.477\t41.954\t160\t60\t0.06\n1\tB\t255.5\t-0.5\t1700.25\t\t\n",
    "hours": CLEAN.replace("ra,", "RA (hrs),")
    .replace("10.477", "0.69846667")
    .replace("255.5", "17.0333333"),
    "vizier's own degrees": "_RAJ2000\t_DEJ2000\tName\tRAJ2000\tDEJ2000\tDist\tD25\tE(B-V)\n"
    'deg\tdeg\t \t"h:m:s"\t"d:m:s"\tMpc\tarcsec\tmag\n---\t---\t---\n'
    "10.477\t+41.954\tFGC 79\t00 42\t+41 57\t160\t60\t0.06\n"
    "255.5\t-00.5\tB\t17 02\t-00 30\t1700.25\t\t\n",
    "vizier's sexagesimal": "Name\tRAJ2000\tDEJ2000\tDist\tD25\tE(B-V)\n"
    ' \t"h:m:s"\t"d:m:s"\t\t\t\nFGC 79\t00 41 54.48\t+41 57 14.4\t160\t60\t0.06\n'
    "B\t17 02 00\t-00 30 00\t1700.25\t\t\n",
    "two units": "name,ra_h,ra,dec,dist_pc,dist_Mpc,d25,ebv\n"
    "FGC 79,0,10.477,41.954,1,160,60,0.06\nB,17,255.5,-0.5,1,1700.25,,\n",
    "hyperleda": "objname\tal2000\tde2000\tlogd25\tdistance\tebv\n"
    "FGC 79\t0.69846667\t41.954\t1\t160\t0.06\nB\t17.0333333\t-0.5\t\t1700.25\t\n",
}


def assert_targets(path):
    for row, (name, target) in zip(read_targets(path).rows, TARGETS, strict=True):
        assert row.settings == {"name": name, "target": pytest.approx(target)}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_saved_another_way_gives_the_same_targets(tmp_path, form):
    (tmp_path / "t.csv").write_bytes(SAVED[form].encode())
    assert_targets(tmp_path / "t.csv")


@pytest.mark.parametrize("form", ["ascii.ecsv", "fits", "votable", "ascii.ipac", "ascii.mrt"])
def test_astropy_tables_keep_their_units_and_gaps(tmp_path, form):
    table = astropy.table.Table.read(CLEAN, format="ascii.csv")
    table["d25"] = table["d25"].astype(float).filled(np.nan) / 60
    table["d25"].unit = "arcmin"
    table.write(tmp_path / f"t.{form}", format=form)
    assert_targets(tmp_path / f"t.{form}")


@pytest.mark.filterwarnings("ignore")
def test_a_journals_table_has_a_position_in_seven_columns(tmp_path):
    place = SkyCoord([10.477, 255.5], [41.954, 0.5], unit="deg")
    astropy.table.Table({"Name": ["A", "B"], "place": place}).write(tmp_path / "t", format="mrt")
    (tmp_path / "t").write_text((tmp_path / "t").read_text().replace("+00 30", "-00 30"))
    for row, (_, target) in zip(read_targets(tmp_path / "t").rows, TARGETS, strict=True):
        assert row.settings["target"] == pytest.approx({k: target[k] for k in ("ra", "dec")})


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (
            "PGC,l,b,D,z\nA,1,2,3000,9",
            {"name": "pgc", "ra": "l", "dec": "b", "distance": "D (kpc)"},
        ),
        ("# no header\nA 1 2 3 9", {"name": "1", "ra": "2", "dec": "3", "distance": "4"}),
        ("n;a;d;D [kpc];z\nA;1;2;3000;9", {"name": "1", "ra": "2", "dec": "3", "distance": "4"}),
    ],
)
def test_columns_can_be_named_by_heading_or_number(tmp_path, text, named):
    (tmp_path / "t").write_text(text)
    (row,), notes = read_targets(tmp_path / "t", named)
    assert row.settings == {"name": "A", "target": {"ra": 1, "dec": 2, "distance": 3}}
    assert notes.endswith(("unused: z.", "unused: column 5."))


def test_a_cone_searchs_offset_is_not_taken_for_a_distance(tmp_path):
    (path := tmp_path / "t").write_text("objname,ra,dec,dist,angle\nA,150.1,2.2,0.84,120.3")
    for stated, message in ((["distance"], "conflicts with --distance"), ([], "cone search")):
        with pytest.raises(InputError, match=message):
            read_targets(path, stated=stated)
    assert "distance" not in read_targets(path, {"distance": ""}).rows[0].settings["target"]
    assert read_targets(path, {"distance": "dist"}).rows[0].settings["target"]["distance"] == 0.84


def test_a_redshift_stands_in_for_a_missing_distance(tmp_path):
    (tmp_path / "t").write_text("name,ra,dec,distance,redshift\nA,1,2,50,0.01\nB,1,2,,0.02")
    first, second = (row.settings["target"] for row in read_targets(tmp_path / "t").rows)
    assert ("redshift" in first, second["redshift"]) == (False, 0.02)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1700.25", "far", "line 3: distance = 'far'"),
        ("255.5", "", "line 3: ra = '': each target needs a position"),
        ("B,", "fgc_79,", "a name of its own"),
    ],
)
def test_a_faulty_row_stops_no_other(tmp_path, old, new, message):
    (tmp_path / "t.csv").write_text(CLEAN.replace(old, new))
    sound, faulty = read_targets(tmp_path / "t.csv").rows
    assert (sound.fault, message in faulty.fault) == ("", True)


def test_names_in_any_script_get_files_of_their_own():
    names = ["仙女座", "三角座", "Андромеда 1", "../a b", "座" * 200]
    assert list(map(file_stem, names)) == ["仙女座", "三角座", "Андромеда_1", "a_b", "座" * 33]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name;ra;dec\nA;10,477;41,954", "line 2: ra = '10,477': .* decimals or thousands"),
        (
            "name;ra;dec;distance\nA;10,5;41,954;1.700",
            "distance = '1.700': .* decimals or thousands",
        ),
        (CLEAN.replace(".", ","), "line 2 has 9 values under 6 column names"),
        ("# distance is in kpc\n" + CLEAN, "a comment seems to put column distance in kpc"),
        ("# Sizes in arcmin\n" + CLEAN, "a comment seems to put column d25 in arcmin"),
        ("name ra dec distance d25\n# kpc arcmin\nA 1 2 3 4", "2 units under 5 column names"),
        ("<VOTABLE><RESOURCE>", "is not valid VOTABLE"),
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
