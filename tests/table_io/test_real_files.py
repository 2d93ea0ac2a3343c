"""Public files, awkward and clean, from the folder beside the repository."""

import json
from pathlib import Path

import polars as pl
import pytest

from nearkin import read_table

DATA = Path(__file__).parents[3] / "shared" / "data"
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="the public data is not here")


def messy_cases():
    if not DATA.is_dir():
        return []
    expected = json.loads((DATA / "messy" / "expected.json").read_text())
    return [
        pytest.param(name, case, id=f"{name} {case.get('sheet', '')}")
        for name, entry in expected.items()
        for case in [entry, *entry.get("other_sheets", [])]
    ]


@pytest.mark.parametrize(("name", "case"), messy_cases())
def test_messy_file_reads_as_expected(name, case):
    table = read_table(DATA / "messy" / name, sheet=case.get("sheet"))
    ours = {
        title: title if case["header_line"] else f"column_{position}"
        for position, title in enumerate(case["columns"], 1)
    }
    assert table.columns == list(ours.values())
    assert table.height == case["rows"]
    assert [c.name for c in table if c.dtype.is_numeric()] == [ours[n] for n in case["numeric"]]
    assert [c.name for c in table if c.is_null().all()] == case["empty_columns"]
    gaps = sum(c.null_count() for c in table.drop(case["empty_columns"]))
    assert gaps == case["missing_cells"]
    for spot in case["spot"]:
        assert table[spot["row"], spot["column_index"]] == spot["value"]


def test_namibia_is_not_a_gap():
    cities = read_table(DATA / "large" / "world_cities.csv")
    assert any((c == "NA").any() for c in cities if c.dtype == pl.String)


@pytest.mark.parametrize("name", ["nba_2013.csv", "tables/titanic.csv", "tables/sonar.csv"])
def test_clean_file_reads_as_polars_reads_it(name):
    expected = pl.read_csv(DATA / name, infer_schema_length=None, null_values="NA")
    assert read_table(DATA / name).equals(
        expected.with_columns(pl.col(pl.String).str.strip_chars())
    )


@pytest.mark.parametrize(
    ("name", "shape", "numeric"),
    [
        ("nba_1997.csv", (441, 30), ["Rk", "PTS"]),
        ("iris.tab", (150, 5), ["sepal length"]),
        ("cpu.arff", (209, 8), ["MYCT", "class"]),
        ("diabetes.arff", (768, 9), ["preg"]),
        ("cars_v3.csv", (1300, 13), ["max_power"]),
        ("fifa18_personal.csv", (960, 15), ["Value", "Wage"]),
        ("heart.csv", (1025, 14), ["target"]),
        ("eurostat.tsv", (11, 21), [str(year) for year in range(2000, 2020)]),
        ("seeds_uci2.txt", (210, 8), ["column_8"]),
        ("StarWars.csv", (418, 38), ["RespondentID"]),
    ],
)
def test_awkward_file_reads_as_a_person_sees_it(name, shape, numeric):
    table = read_table(DATA / "awkward" / name)
    assert table.shape == shape
    assert all(dtype.is_numeric() for dtype in table[numeric].dtypes)
