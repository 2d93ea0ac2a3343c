"""Filters choose the neighbours and change no distance."""

import pickle
from datetime import date

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nearkin
from nearkin import TableClassifier, TableNeighbors, TableRegressor

KEYS = st.sampled_from([[], [], ["team"], ["pos"], ["team", "pos"]])


def players(seed, count):
    random = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "x": [-9, 9, *random.integers(0, 9, count - 2)],
            "y": random.permutation(count) / 4,
            "age": [20, *random.choice([20, 25, 30, None], count - 1)],
            "team": ["red", *random.choice(["red", "blue", "green", None], count - 1)],
            "pos": random.integers(0, 4, count),
            "pay": random.normal(size=count),
        }
    )


def naive_neighbours(rows, query, oldest, same, different):
    """Return (distance, row) for each eligible row, nearest first."""
    return sorted(
        (((row["x"] - query["x"]) ** 2 + (row["y"] - query["y"]) ** 2) ** 0.5, number)
        for number, row in enumerate(rows)
        if (oldest is None or (row["age"] is not None and row["age"] <= oldest))
        and all(row[name] == query[name] for name in same)
        and all(row[name] != query[name] for name in different)
    )


@settings(max_examples=80)
@given(st.integers(0, 999), st.integers(5, 40), st.sampled_from([None, 10, 20, 25]), KEYS, KEYS)
def test_against_a_naive_search(seed, count, oldest, same, different):
    table, k = players(seed, count), 3
    different = [name for name in different if name not in same]
    where = None if oldest is None else f"AGE <= {oldest}"
    filters = {"where": where, "same": same or None, "different": different or None}
    rows = table.to_dicts()
    everyone = [naive_neighbours(rows, row, oldest, same, different) for row in rows]
    others = [[pair for pair in own if pair[1] != n][:k] for n, own in enumerate(everyone)]

    near = TableNeighbors(columns=["x", "y"], scale="none").fit(table)
    expected = [(n, row) for n, own in enumerate(others) for _, row in own]
    assert near.similar_all(k, **filters)["query", "row"].rows() == expected
    for query, own in (({"row": 2}, others[2]), ({"like": table[2]}, everyone[2][:k])):
        found = near.similar(k=k, **query, **filters)
        assert found["row"].to_list() == [row for _, row in own]
        assert found["distance"].to_list() == pytest.approx([distance for distance, _ in own])

    model = TableRegressor(k, columns=["x", "y"], scale="none").fit(table, "pay")
    if not (own := everyone[2]):
        with pytest.raises(ValueError, match="no training row is left"):
            model.predict(table[2], **filters)
        return
    edge = own[:k][-1][0]
    nearer = [rows[row]["pay"] for distance, row in own if distance < edge]
    tied = [rows[row]["pay"] for distance, row in own if distance == edge]
    places = min(k, len(own))
    mean = (sum(nearer) + (places - len(nearer)) * np.mean(tied)) / places
    assert model.predict(table[2], **filters)[0] == pytest.approx(mean)


SALES = pl.DataFrame(
    {
        "m2": [10.0, 20, 30, 40],
        "date": [date(2020, 1, 1), date(2021, 6, 1), date(2022, 1, 1), date(2022, 5, 1)],
        "year": [1, 2, 3, None],
        "Sale Type": ["select", "it's", "read_csv(", "select"],
        "lift": ["yes", "no", "no", "yes"],
        "fg.": [0.1, 0.2, 0.3, 0.4],
        "sold": ["2020-01-01", "2021-06-01", "2022-01-01", "2022-05-01"],
    }
)


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("date >= '2022-01-01'", [2, 3]),
        ("sold between '2021-01-01' and '2022-01-01 12:00'", [1, 2]),
        ("date > date '2021-06-01' and year is null", [3]),
        ("date >= max(date) - interval '1 year'", [1, 2, 3]),
        ("extract(year from date) = 2022 and year > 1", [2]),
        ("sale_type in ('select', 'it''s')", [0, 1, 3]),
        ("\"Sale Type\" like 'read_csv(%'", [2]),
        ("lift = 'Yes'", [0, 3]),
        ("not lift and fg. > .25", [2]),
        ("year != 2", [0, 2]),
        ("1 = 1", [0, 1, 2, 3]),
    ],
)
def test_conditions(where, rows):
    near = TableNeighbors(columns="m2").fit(SALES)
    assert near.nearest(like={"m2": 0}, where=where)[1].tolist() == rows


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("yeer < 2", "no column 'yeer'. Did you mean 'year'"),
        ("sale_type = flat", "no column 'flat'"),
        ("m2", "not true or false"),
        ("m2 < 'a'", "cannot compare"),
        ("m2 < 2 junk", ""),
        ("m2 <", ""),
        ("", ""),
        ("lift = 'maybe'", "neither"),
        ("m2 in (select m2 from read_csv('{file}'))", "sees only this table"),
        ("m2 in (from READ_CSV('{file}'))", "sees only this table"),
        ("m2 in (from \"read_csv\"('{file}'))", "no column 'read_csv'"),
        ("m2 > 1 /* ' */ and m2 in (select m2 from read_csv('{file}')) /* ' */", ""),
        ("sale_type = E'\\'' or m2 in (select m2 from read_csv('{file}')) --'", ""),
    ],
)
def test_a_bad_condition_gets_its_cause_and_the_columns(where, cause, tmp_path):
    (file := tmp_path / "other.csv").write_text("m2\n20.0\n")
    with pytest.raises(ValueError, match=f"{cause}.*The columns are 'm2', 'date'"):
        TableNeighbors(columns="m2").fit(SALES).similar(row=0, where=where.format(file=file))


def test_long_codes_are_told_apart():
    table = {"x": [1.0, 2, 3], "code": [2**60, 2**60 + 1, 2**60]}
    assert TableNeighbors(columns="x").fit(table).nearest(row=0, same="code")[1].tolist() == [2]


def houses(seed, count):
    random = np.random.default_rng(seed)
    area, district = random.uniform(0, 10, count), random.integers(0, 30, count)
    price = 20 + np.sin(area) * 5 + random.normal(0, 0.3, count)
    return pl.DataFrame({"area": area, "rooms": area // 3, "district": district, "price": price})


@pytest.mark.parametrize("k", [None, 5])
def test_filtered_predictions_are_explained_and_covered(k):
    train, new = houses(0, 600), houses(1, 600)
    model = TableRegressor(k, ignore="district").fit(train, "price")
    why = model.explain(new[:20], same="district", where="area > 2")
    assert (train["district"][why["row"]] == new["district"][why["query"]]).all()
    assert (train["area"][why["row"]] > 2).all()
    sums = np.bincount(why["query"], why["weight"] * (why["target"] + why["adjustment"]))
    np.testing.assert_allclose(sums, model.predict(new[:20], same="district", where="area > 2"))

    for filters in ({"same": "district"}, {"where": "area > 5"}):
        low, high = model.predict_interval(new, **filters).T
        is_covered = new["price"].is_between(pl.Series(low), pl.Series(high)).to_numpy()
        assert is_covered.mean() > 0.85
        assert "same" in filters or is_covered[new["area"] <= 5].mean() > 0.85


def test_filtered_classes_and_sets():
    train, new = (
        t.with_columns(price=pl.col("price") > 20) for t in (houses(0, 500), houses(1, 500))
    )
    model = TableClassifier(3, ignore="district").fit(train, "price")
    assert model.predict(new, where="price").all()
    sets = model.predict_set(new, same="district")
    assert sets[np.arange(500), new["price"].cast(int)].mean() > 0.85


def test_a_saved_model_filters_by_its_measured_columns_alone(tmp_path):
    train = houses(0, 60)
    model = TableRegressor(2, ignore="district").fit(train, "price")
    model.save(tmp_path / "m.nearkin")
    filters = {"where": "area > 1", "different": "rooms"}
    for copy in (nearkin.load(tmp_path / "m.nearkin"), pickle.loads(pickle.dumps(model))):
        assert (copy.predict(train, **filters) == model.predict(train, **filters)).all()
        with pytest.raises(ValueError, match="cannot go by 'district'"):
            copy.predict(train, same="district")


def test_pooled_rows_pass_or_fail_together():
    x = np.arange(12_000) % 3
    table = pl.DataFrame({"x": x, "other": x % 2, "y": 10.0 * x + np.arange(12_000) % 7})
    model = TableRegressor(5, columns="x").fit(table, "y")
    expected = table.filter(x == 2)["y"].mean()
    assert model.predict({"x": [0]}, where="x > 1")[0] == pytest.approx(expected)
    low, high = model.predict_interval({"x": [2]}, where="x > 1")[0]
    assert low <= 20 and 26 <= high < np.inf
    with pytest.raises(ValueError, match="pools its many equal rows"):
        model.predict({"x": [0]}, where="other = 1")
