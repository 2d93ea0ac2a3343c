"""Table models against slow, obvious code."""

import math
import pickle
import statistics
from datetime import date, datetime

import naive
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import GridSearchCV

from nearkin import TableClassifier, TableNeighbors, TableRegressor


def naive_distances(train, query):
    """`train` maps names to lists; columns that start with "c" are categories."""
    squares = [0.0] * len(next(iter(train.values())))
    for name, cells in train.items():
        known = [cell for cell in cells if cell is not None]
        if name.startswith("c"):
            if len(set(cells)) > 1:
                squares = [s + 2 * (c != query[name]) for s, c in zip(squares, cells, strict=True)]
        elif len(set(known)) > 1:
            mean, spread = statistics.mean(known), statistics.stdev(known)
            *cells, asked = (mean if cell is None else cell for cell in [*cells, query[name]])
            squares = [s + ((c - asked) / spread) ** 2 for s, c in zip(squares, cells, strict=True)]
    return [math.sqrt(square) for square in squares]


def naive_shares(distances, k):
    edge = sorted(distances)[k - 1]
    tied = [math.isclose(d, edge, rel_tol=1e-9, abs_tol=1e-12) for d in distances]
    nearer = [d < edge and not t for d, t in zip(distances, tied, strict=True)]
    return np.array(nearer) + np.array(tied) * (k - sum(nearer)) / sum(tied)


def random_table(rng, n_rows, levels):
    def with_gaps(cells):
        return [None if rng.random() < 0.1 else cell for cell in cells]

    return {
        "x": [0, 3, *with_gaps(rng.integers(0, 4, n_rows - 2).tolist())],
        "y": [1, 2, *with_gaps(rng.integers(0, 3, n_rows - 2).tolist())],
        "c": ["v0", "v1", *with_gaps([f"v{i}" for i in rng.integers(0, levels, n_rows - 2)])],
    }


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([(8, 2), (40, 4), (900, 500)]), st.integers(1, 8))
def test_predictions_match_the_naive_ones(seed, shape, k):
    rng = np.random.default_rng(seed)
    train, new = random_table(rng, *shape), pl.DataFrame(random_table(rng, 8, shape[1] + 2))
    y = rng.integers(0, 3, shape[0])
    shares = np.array([naive_shares(naive_distances(train, q), k) for q in new.rows(named=True)])
    options = {"k": k, "columns": list(train)}
    np.testing.assert_allclose(TableRegressor(**options).fit(train, y).predict(new), shares @ y / k)
    model = TableClassifier(**options).fit(train, y)
    votes = shares @ (y[:, None] == model.classes_) / k
    np.testing.assert_allclose(model.predict_proba(new), votes, atol=1e-12)
    np.testing.assert_array_equal(model.predict(new), model.classes_[votes.round(9).argmax(1)])


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("n_labels", [4, 60, 400])
def test_each_way_to_hold_categories_measures_as_one_hot_columns_do(metric, n_labels):
    rng = np.random.default_rng(n_labels)
    x, labels = rng.normal(size=900), np.arange(900) % n_labels
    rows = np.c_[(x - x.mean()) / x.std(ddof=1), labels[:, None] == np.arange(n_labels)]
    model = TableNeighbors(metric=metric).fit({"x": x, "c": labels.astype(str)})
    expected = np.sort(naive.distances(rows[:1], rows[1:], metric)[0])[:40]
    np.testing.assert_allclose(model.nearest(row=0, k=40)[0], expected, rtol=1e-9)


def test_distance_weights():
    model = TableRegressor(2, weights="distance", scale="none").fit({"x": [0, 4, 9]}, [10, 50, 0])
    np.testing.assert_allclose(model.predict({"x": [1, 4]}), [20, 50])


@pytest.mark.parametrize("shape", [(30, 3), (900, 500)])  # one-hot, then numbered
def test_similar_rows_match_the_naive_ones(shape):
    train = random_table(np.random.default_rng(1), *shape)
    model = TableNeighbors().fit(train)
    expected = naive_distances(train, {name: cells[7] for name, cells in train.items()})
    distances, rows = model.nearest(row=7, k=6)
    assert 7 not in rows
    np.testing.assert_allclose(distances, sorted(np.delete(expected, 7))[:6])
    np.testing.assert_allclose(distances, np.array(expected)[rows])
    assert model.similar_all(6).filter(query=7)["row"].to_list() == rows.tolist()


def test_a_file_sorted_by_label_is_not_biased():
    table, labels = {"x": [0] * 10 + [9]}, ["a"] * 3 + ["b"] * 8
    model = TableClassifier(3).fit(table, labels)
    np.testing.assert_allclose(model.predict_proba({"x": [0]}), [[0.3, 0.7]])


def test_many_levels_stay_small():
    rng = np.random.default_rng(0)
    table = pl.DataFrame(
        {"c": rng.integers(0, 8000, 20_000).astype(str), "x": rng.normal(size=20_000)}
    )
    model = TableRegressor(1).fit(table, np.arange(20_000))
    assert model.predict(table[:20]).tolist() == list(range(20))
    assert len(pickle.dumps(model)) < 3_000_000


@pytest.mark.parametrize("factor", [1e-200, 1e200])
def test_the_unit_does_not_matter(factor):
    x = np.array([1.0, 2.0, 4.0, 8.0])
    plain, scaled = (TableNeighbors().fit({"x": v}).nearest(row=0)[0] for v in (x, x * factor))
    np.testing.assert_allclose(scaled, plain)


def test_pandas_polars_and_arrays_agree():
    cells = {
        "n": [1, None, 3, 7, 4],
        "c": ["a", "b", None, "a", "b"],
        "ok": [True, False, None, True, True],
        "on": [datetime(2024, 1, day) for day in (1, 9, 3, 20)] + [None],
    }
    y = [1.0, 2.0, 4.0, 8.0, 16.0]
    expected = TableRegressor(2).fit(pl.DataFrame(cells), y).predict(cells)
    frame = pd.DataFrame(cells)
    zoned = frame.assign(on=frame["on"].dt.tz_localize("Asia/Tokyo"))
    for table in (
        frame,
        frame.convert_dtypes(),
        frame.astype({"c": "category"}),
        zoned,
        pl.DataFrame(cells).rows(),
    ):
        np.testing.assert_allclose(
            TableRegressor(2).fit(table, pd.Series(y)).predict(table), expected
        )
    np.testing.assert_allclose(TableRegressor(2).fit(frame, y).predict(cells), expected)


def test_pandas_categories_of_numbers_are_categories():
    table = pd.DataFrame({"c": pd.Categorical([1, 2, 900, 1])})
    np.testing.assert_allclose(TableNeighbors().fit(table).nearest(row=0)[0] ** 2, [0, 2, 2])


def test_grid_search():
    table = pd.DataFrame({"x": np.r_[0:10, 50:60] / 3, "c": ["u", "v"] * 10})
    search = GridSearchCV(TableClassifier(), {"k": [1, 3]}, cv=2).fit(
        table, ["a"] * 10 + ["b"] * 10
    )
    assert search.best_score_ == 1


def test_columns_match_by_name():
    model = TableClassifier(1).fit(
        {"x": [0, 9], "on": [date(2020, 1, 1), date(2024, 1, 1)]}, ["a", "b"]
    )
    assert model.predict({"z": [1], "ON": [datetime(2023, 5, 5)], "x": [8]}).tolist() == ["b"]
    assert model.predict(pl.DataFrame(schema={"x": pl.Int64, "on": pl.Date})).shape == (0,)
    with pytest.raises(ValueError, match="lack 'on'"):
        model.predict({"x": [8]})
    with pytest.raises(ValueError, match="held numbers"):
        model.predict({"x": ["many"], "on": [None]})
    with pytest.raises(ValueError, match="3 features"):
        model.predict(np.ones((1, 3)))


def test_what_is_left_out(caplog):
    n = 40
    rng = np.random.default_rng(0)
    table = {
        "who": [f"p{i}" for i in range(n)],
        "instant": rng.permutation(n) + 1,
        "CustomerID": rng.permutation(n) * 977,
        "same": [1] * n,
        "year": np.arange(n) + 1980,
        "price": rng.permutation(n) * 977,
        "team_id": ["a", "b"] * (n // 2),
    }
    near = TableNeighbors().fit(table)
    assert near.roles_.used == ["year", "price", "team_id"]
    near.similar(row=0)
    assert "'who', 'instant', 'CustomerID' (identifier); 'same' (constant)" in caplog.text
    assert TableNeighbors(columns=["instant", "year"]).fit(table).roles_.used == ["instant", "year"]


def test_rows_without_a_target_are_skipped(caplog):
    model = TableRegressor().fit({"x": [1, 2, 4]}, [1, np.nan, 3])
    assert (model.k_, model.predict({"x": [2.5]})[0]) == (2, pytest.approx(2))
    assert "Skipped 1 row" in caplog.text


def test_dropping_gaps_keeps_row_numbers():
    model = TableNeighbors(missing="drop").fit({"x": [None, 1, 5, 2], "y": [1, 1, 1, 2]})
    assert sorted(model.nearest(row=0)[1]) == [1, 2, 3]
    assert sorted(model.nearest(row=1)[1]) == [2, 3]
    assert TableRegressor(1, missing="drop").fit({"x": [None, 1, 5]}, [7, 8, 9]).predict(
        {"x": [5]}
    ) == [9]


PEOPLE = {"name": ["Ann", "Bo", "Ann", "Cy"], "age": [30, 41, 52, 31], "distance": [5, 1, 2, 90]}


def test_lookup_by_name():
    model = TableNeighbors().fit(PEOPLE)
    assert model.similar(" BO", k=1).columns == [*PEOPLE, "distance_2", "row"]
    with pytest.raises(ValueError, match=r"row 0 \(age 30.*row 2 \(age 52"):
        model.similar("ann")
    with pytest.raises(ValueError, match="Did you mean 'Ann'"):
        model.similar("Anne")


def test_like_measures_only_the_given_columns():
    assert TableNeighbors().fit(PEOPLE).similar(like={"Age": 32}, k=1)["name"].item() == "Cy"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: TableNeighbors().fit(PEOPLE).similar("Bo", k=4), "3 rows"),
        (lambda: TableNeighbors().fit(PEOPLE).similar(row=4), "0 to 3"),
        (lambda: TableNeighbors().fit(PEOPLE).similar(like={"name": "Bo"}), "leaves out"),
        (lambda: TableNeighbors().fit(PEOPLE).similar(), "exactly one"),
        (lambda: TableNeighbors().similar("Bo"), "fit"),
        (lambda: TableNeighbors(ignore="aeg").fit(PEOPLE), "no column 'aeg'"),
        (lambda: TableNeighbors().fit({"x": [1, np.inf]}), "holds inf"),
        (lambda: TableNeighbors().fit({"x": [1, 1]}), "No column"),
        (lambda: TableNeighbors().fit({"x": []}), "no rows"),
        (lambda: TableNeighbors().fit("people.csv"), "read_table"),
        (lambda: TableRegressor().fit(PEOPLE, list("abab")), "no mean"),
        (lambda: TableRegressor().fit(PEOPLE, [1, 2]), "2 values for 4 rows"),
        (lambda: TableClassifier(k=0).fit(PEOPLE, list("abab")), "k=0"),
        (lambda: TableClassifier(weights="far").fit(PEOPLE, list("abab")), "uniform"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_row_numbers_from_r_are_left_out_and_a_name_comes_before_them():
    table = {"rownames": [231655, 86582, 7], "name": ["ash", "elm", "oak"], "m": [9, 20, 30]}
    model = TableRegressor(k=1).fit(table, [1, 2, 3])
    assert (model.roles_.used, model.roles_.identifiers) == (["m"], ["name", "rownames"])
    assert model.explain({"m": [19]})["name"].to_list() == ["elm"]
