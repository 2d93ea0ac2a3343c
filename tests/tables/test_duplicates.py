"""Duplicates: what is grouped, what is kept apart, and what every grouping must satisfy."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nearkin
from nearkin import TableNeighbors

BYSTANDERS = [("Priya Raman", "88 Station Street"), ("Tomasz Wojcik", "5 Church Close")]


def groups(table, within=None, **options):
    found = TableNeighbors(**options).fit(table).duplicates(within)
    return [sorted(group["row"]) for group in found.partition_by("group")]


def frame(rows, columns):
    return pl.DataFrame(rows, columns.split(), orient="row")


def people(count, seed=0):
    """Different people, with made-up names."""
    random = np.random.default_rng(seed)

    def words(length):
        return ["".join(word) for word in random.choice(list("abdeghiklmnoprstu"), (count, length))]

    table = pl.DataFrame({"first_name": words(6), "surname": words(8), "street": words(9)})
    born = pl.Series(random.integers(0, 12_000, count)).cast(pl.Date)
    return table.with_columns(number=random.integers(1, 200, count), born=born)


def misspelled(cells):
    return cells.str.head(3) + "x" + cells.str.slice(4)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("Ingrid Solheim", "14 Harbour Road"), ("SOLHIEM, Ingrid", "14 Harbour Rd.")),
        (("Ingrid Solheim", "14 Harbour Road"), ("14 Harbour Road", "Ingrid Solheim")),
        (("Ingrid Solheim", "14 Harbour Road"), ("Ingrid Solheim", None)),
        (("Wal-Mart Stores Inc", "Flat 2, 14 Elm Row"), ("Walmart Stores", "14 Elm Row, Flat 2")),
        (("Иванов Пётр", "ул. Ленина 5"), ("ИВАНОВ Петр", "улица Ленина, 5")),
        (
            ("北京大学第一医院", "北京市西城区西什库大街8号"),
            ("北京大学第一医院", "西城区西什库大街8号"),
        ),
    ],
)
def test_the_same_thing_written_differently(first, second):
    assert groups(frame([first, *BYSTANDERS, second], "name address")) == [[0, 3]]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("Acme Storage", "Unit 12, Mill Park"), ("Acme Storage", "Unit 13, Mill Park")),
        (("Acme Storage", "Flat 1, 12 Elm Row"), ("Acme Storage", "Flat 12, 1 Elm Row")),
        (("Ingrid Solheim", "14 Harbour Road"), ("Lars Solheim", "14 Harbour Road")),
        (("Mr J Solheim", "14 Harbour Road"), ("Mrs J Solheim", "14 Harbour Road")),
        (("Kang Logistics Co", "1 Bank Street"), ("Kang Consulting Corp", "1 Bank Street")),
        (("Acme Fund II", "1 Bank Street"), ("Acme Fund III", "1 Bank Street")),
        (("Cola 1.5 L", "Aisle Four"), ("Cola 15 L", "Aisle Four")),
        (("北京大学第一医院", "北京市西城区"), ("北京大学第三医院", "北京市西城区")),
    ],
)
def test_similar_things_stay_apart_until_the_cut_is_widened(first, second, caplog):
    table = frame([first, *BYSTANDERS, second], "name address")
    assert groups(table) == []
    wider = re.search(r"Kept apart 1 pair.*within=([\d.]+) groups", caplog.text)[1]
    assert groups(table, float(wider)) == [[0, 3]]


def test_an_initial_joins_one_relative_alone():
    rows = [(name, "14 Harbour Road") for name in ("J Smith", "John Smith", "Janet Smith")]
    (group,) = groups(frame(rows + BYSTANDERS, "name address"))
    assert len(group) == 2
    assert 0 in group


def test_slips_in_dates_and_codes_are_doubtful():
    rows = [
        ("Ann Lee", "1980-03-04", "LS1 4AB", "0113 496 0123"),
        ("Tom Lee", "2008-01-09", "LS1 4AB", "0113 496 0123"),
        ("Ann Lee", "1980-04-03", "LS14AB", "+44 113 496 0123"),
        ("Uma Rao", "1975-11-30", "YO1 7HH", None),
        ("Uma Rao", "1975-11-30", "YO1 7HG", "01904 555111"),
        ("Kofi Mensah", "1990-06-21", "HU1 2AA", "01482 111222"),
    ]
    found = TableNeighbors().fit(frame(rows, "name born postcode phone")).duplicates()
    assert found["group", "row"].rows() == [(0, 0), (0, 2), (1, 3), (1, 4)]
    assert set(found["verdict"]) == {"doubtful"}


def test_typos_are_grouped_and_relatives_are_not_and_the_cut_can_be_typed_again(caplog):
    table = people(300)
    typed_again = table[:60].with_columns(surname=misspelled(table["surname"][:60]))
    others = people(60, seed=1)
    relatives = table[40:100].with_columns(others["first_name"], others["born"])
    neighbours = table[100:110].with_columns(pl.col("number") + 2, others["born"][:10])
    whole = pl.concat([table, typed_again, relatives, neighbours]).with_row_index("id")
    assert groups(whole) == [[row, 300 + row] for row in range(60)]
    cut = float(re.search(r"within a distance of ([\d.]+), which the data", caplog.text)[1])
    assert groups(whole, cut) == groups(whole)
    assert groups(table) == []


def test_a_date_of_entry_may_differ_but_not_the_date_of_an_order(caplog):
    table = people(100).rename({"born": "date"})
    later = table[:30].with_columns(date=people(30, seed=1)["born"])
    assert groups(pl.concat([table, later])) == []
    typed_again = later.with_columns(misspelled(later["surname"]))
    assert groups(pl.concat([table, typed_again])) == [[row, 100 + row] for row in range(30)]
    assert "Let duplicates differ in 'date'" in caplog.text


@pytest.mark.parametrize("heading", ["born", "dateofbirth"])
def test_a_date_of_birth_may_never_differ(heading, caplog):
    table = people(100)
    namesakes = table[:30].with_columns(misspelled(table["surname"][:30]), people(30, 1)["born"])
    TableNeighbors().fit(pl.concat([table, namesakes]).rename({"born": heading})).duplicates()
    assert "Let duplicates differ" not in caplog.text


def test_a_catalogue_has_variants_and_one_duplicate():
    products = [
        f"{brand} {item} {colour} {size}cm"
        for brand in ("Norvik", "Haldane", "Brightwell")
        for item in ("saucepan", "frying pan", "casserole")
        for colour in ("red", "black", "steel")
        for size in (18, 20, 24)
    ]
    assert groups({"product": [*products, "NORVIK Sauceapn, red, 20 cm"]}) == [[1, 81]]


def test_many_copies_and_many_spellings_make_one_group_each():
    name = "Northwind Traders International"
    spellings = [name[:at] + name[at + 1 :] for at in (2, 3, 4, 5, 6, 12, 13, 14, *range(20, 29))]
    firms = [name] * 100_000 + spellings + ["Globex Inc"] * 50_000 + ["Acme Tools", None, None]
    assert [*map(len, groups({"firm": firms}))] == [100_000 + len(spellings), 50_000]


@settings(max_examples=40, deadline=None)
@given(seed=st.integers(0, 999), count=st.integers(3, 120), within=st.sampled_from([0, 1, 2.5, 40]))
def test_rows_are_within_the_cut_of_their_centre_and_no_pair_is_left_over(seed, count, within):
    points = np.random.default_rng(seed).integers(0, 15, (count, 2)).astype(float)
    points[0], points[1] = -20, 30  # No column is constant.
    found = (
        TableNeighbors(scale="none", columns=["column_1", "column_2"])
        .fit(points)
        .duplicates(within)
    )
    apart = np.linalg.norm(points[:, None] - points, axis=2)
    assert found["row"].is_unique().all()
    for group in found.partition_by("group"):
        assert group.height > 1
        np.testing.assert_allclose(group["distance"], apart[group["row"][0], group["row"]])
        assert group["distance"].max() <= within
    alone = np.setdiff1d(np.arange(count), found["row"])
    assert (apart[np.ix_(alone, alone)] <= within).sum() == len(alone)


def test_a_chain_does_not_become_one_group():
    sizes = [*map(len, groups({"x": np.arange(1000) / 2}, 0.6, scale="none"))]
    assert max(sizes) == 3
    assert sum(sizes) > 990


@pytest.mark.parametrize("width", [2, 5])
def test_numbers_have_duplicates_where_a_few_pairs_are_far_nearer_than_the_rest(width):
    random = np.random.default_rng(0)
    points = random.normal(size=(500, width))
    assert groups(points) == []
    again = points[:20] + random.normal(0, 1e-5, (20, width))
    assert groups(np.vstack([points, again])) == [[row, 500 + row] for row in range(20)]


def test_embeddings_that_nearly_agree():
    vectors = np.random.default_rng(0).normal(size=(60, 16))
    vectors[41] = vectors[7] + 0.001
    assert groups(pl.DataFrame({"embedding": vectors})) == [[7, 41]]


def test_answers_that_repeat_by_chance_belong_to_different_people():
    answers = pl.DataFrame(np.random.default_rng(0).integers(1, 6, (400, 3)))
    survey = answers.with_row_index("id")
    assert groups(pl.concat([survey, survey[9]])) == [[9, 400]]
    assert len(groups(survey, 0)) > 50
    assert set(TableNeighbors().fit(answers).duplicates()["verdict"]) == {"doubtful"}


def test_the_result_keeps_cells_and_labels_and_its_columns_when_empty():
    table = pd.DataFrame({"firm": ["Acme Tools", "Globex", "ACME  Tools, Ltd"]}, [70, 80, 90])
    found = TableNeighbors().fit(table).duplicates()
    assert found.columns == ["group", "row", "distance", "verdict", "firm", "index"]
    assert found["firm", "index"].rows() == [("Acme Tools", 70), ("ACME  Tools, Ltd", 90)]
    assert TableNeighbors().fit(table[:2]).duplicates().schema == found.schema


@pytest.mark.parametrize(("within", "message"), [(-1, "no distance"), (3, "from 0 to 1")])
def test_bad_cuts(within, message):
    with pytest.raises(ValueError, match=message):
        groups(people(5), within)


@pytest.mark.parametrize(
    "name", ["nba_2013.csv", "diabetes.csv", "tables/titanic.csv", "tables/auto_mpg.csv"]
)
def test_real_tables_without_duplicates(shared, name):
    assert groups(nearkin.read_table(shared / "data" / name)) == []
