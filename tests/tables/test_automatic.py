"""The automatic model, on tables whose truth is known."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone

from nearkin import TableClassifier, TableRegressor
from nearkin.tables.auto import fitting


def rmse(guess, truth):
    return np.sqrt(np.mean((guess - truth) ** 2))


def mixed_table(n_rows, seed=0):
    """Price depends on area and district; the other columns are noise."""
    rng = np.random.default_rng(seed)
    area, district = rng.uniform(20, 120, n_rows), rng.integers(0, 6, n_rows)
    table = pl.DataFrame(
        {
            "flat": [f"flat {seed}-{row}" for row in range(n_rows)],
            "area": area,
            "district": [f"d{number}" for number in district],
            "noise": np.where(rng.random(n_rows) < 0.2, np.nan, rng.normal(size=n_rows)),
            "lift": rng.random(n_rows) < 0.5,
            "same": 1,
        }
    )
    return table, area * (1 + district % 3) + rng.normal(size=n_rows) * area / 20


@pytest.fixture(scope="module")
def priced():
    return TableRegressor().fit(*mixed_table(1500))


@pytest.fixture(scope="module")
def graded():
    table, price = mixed_table(1500)
    return TableClassifier().fit(table, grades(price))


def grades(price):
    blurred = price + np.random.default_rng(5).normal(size=len(price)) * 40
    return np.array(["low", "mid", "high"])[np.digitize(blurred, [100, 180])]


def test_it_comes_close_to_the_noise_and_beats_the_textbook(priced):
    new, truth = mixed_table(1000, seed=1)
    textbook = TableRegressor(k=5).fit(*mixed_table(1500))
    assert rmse(priced.predict(new), truth) < 4.6 < rmse(textbook.predict(new), truth)  # noise: 3.8


def test_neighbours_are_the_nearest_by_a_naive_search(priced):
    (train, _), (new, _) = mixed_table(1500), mixed_table(20, seed=1)
    model = priced._model
    points, asked = (model.knn.encoder.transform(model.read(t))[0] for t in (train, new))
    apart = np.abs(asked[:, None].astype(float) - points).sum(axis=2)
    found = priced.explain(new)["row"].to_numpy().reshape(20, priced.k_)
    np.testing.assert_array_equal(found, np.argsort(apart, axis=1)[:, : priced.k_])


@pytest.mark.parametrize("options", [{}, {"k": 4, "weights": "distance"}, {"missing": "drop"}])
def test_an_explanation_reproduces_its_prediction(options):
    (table, price), (new, _) = mixed_table(300), mixed_table(30, seed=1)
    price[:7] = np.nan
    model = TableRegressor(**options).fit(table, price)
    lines = model.explain(new)
    assert lines.columns[:7] == [
        "query",
        "row",
        "flat",
        "distance",
        "weight",
        "target",
        "adjustment",
    ]
    assert lines["flat"].equals(table["flat"].gather(lines["row"]))
    np.testing.assert_array_equal(lines["target"], price[lines["row"]])
    said = lines["weight"] * (lines["target"] + lines["adjustment"])
    np.testing.assert_allclose(np.bincount(lines["query"], said), model.predict(new), rtol=1e-13)
    np.testing.assert_allclose(np.bincount(lines["query"], lines["weight"]), 1)
    assert model.explain(new[:0]).schema == lines.schema


def test_an_explanation_reproduces_its_vote(graded):
    new, _ = mixed_table(30, seed=1)
    lines = graded.explain(new)
    assert graded.classes_.tolist() == ["high", "low", "mid"]
    votes = [
        np.bincount(lines["query"], lines["weight"] * (lines["target"] == c))
        for c in graded.classes_
    ]
    probabilities = graded.predict_proba(new)  # Smoothing moves them, but not the winner.
    np.testing.assert_array_equal(probabilities.argmax(axis=1), np.argmax(votes, axis=0))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert probabilities.min() > 0
    np.testing.assert_array_equal(graded.classes_[np.argmax(votes, axis=0)], graded.predict(new))
    assert not lines["adjustment"].to_numpy().any()


def test_importances_name_the_columns_that_matter(priced, graded):
    for model in (priced, graded):
        shares = dict(zip(model.feature_names_in_, model.feature_importances_, strict=True))
        assert sum(shares.values()) == pytest.approx(1)
        assert shares["flat"] == shares["same"] == 0
        assert min(shares["area"], shares["district"]) > 10 * max(shares["noise"], shares["lift"])


def test_textbook_importances_follow_the_distance():
    x = np.random.default_rng(0).normal(size=(300, 2)) * [1, 1e4]
    shares = TableRegressor(scale="none").fit(x, x[:, 0]).feature_importances_
    assert shares[1] > 0.9  # Unscaled, the second column decides who is near.


def test_the_seed_decides_the_model_and_the_order_of_rows_does_not():
    (table, price), (new, _) = mixed_table(200), mixed_table(20, seed=1)
    first, again, other = (TableRegressor(seed=s).fit(table, price).predict(new) for s in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)
    backwards = TableRegressor(seed=1).fit(table.reverse(), price[::-1])
    np.testing.assert_allclose(backwards.predict(new), first, rtol=1e-12)


def test_an_answer_does_not_depend_on_the_batch_or_the_kind_of_frame(priced):
    new, _ = mixed_table(12, seed=1)
    together = priced.predict(new)
    np.testing.assert_array_equal([priced.predict(new[row])[0] for row in range(12)], together)
    reordered = pd.DataFrame(new.to_dict(as_series=False)).iloc[:, ::-1].assign(extra=1)
    np.testing.assert_array_equal(priced.predict(reordered), together)


def test_unseen_labels_gaps_and_wild_values_get_sensible_answers(priced):
    new = {"area": [70, None, 1e308], "district": ["moon", None, "d0"], "noise": [None] * 3}
    guesses = priced.predict(new | {"lift": [None] * 3})
    assert (guesses > 60).all()
    assert (guesses < [220, 220, 400]).all()


def test_tied_rows_share_the_place():
    table = {"shop": ["a"] * 1000 + ["b"] * 1000}
    labels = [0] * 300 + [1] * 700 + [0] * 900 + [1] * 100
    shares = TableClassifier().fit(table, labels).predict_proba({"shop": ["a", "b"]})
    np.testing.assert_allclose(shares, [[0.3, 0.7], [0.9, 0.1]], atol=0.01)


@pytest.mark.parametrize("options", [{}, {"k": 3}])
def test_sample_weights_multiply_votes(options):
    table, labels = {"x": [0.5] * 400 + [1.5] * 400}, [0, 1] * 400
    model = TableClassifier(**options).fit(table, labels, sample_weight=[3, 1] * 400)
    np.testing.assert_allclose(model.predict_proba({"x": [0.5]}), [[0.75, 0.25]], atol=0.005)


def test_a_row_of_weight_zero_is_left_out():
    (table, price), (new, _) = mixed_table(200), mixed_table(20, seed=1)
    expected = TableRegressor().fit(table[50:], price[50:]).predict(new)
    price[:50] = 1e9
    model = TableRegressor().fit(table, price, sample_weight=[0] * 50 + [7] * 150)
    np.testing.assert_array_equal(model.predict(new), expected)
    assert model.explain(new)["row"].min() >= 50


def test_hour_weekday_and_season_are_seen():
    rng = np.random.default_rng(0)
    times = [datetime(2020, 1, 1) + timedelta(hours=int(h)) for h in rng.integers(0, 35_000, 2500)]
    load = np.array(
        [(8 <= t.hour < 18) + (t.weekday() > 4) + (t.month in (6, 7, 8)) for t in times]
    )
    model = TableRegressor().fit({"at": times[:2000]}, load[:2000])
    assert rmse(model.predict({"at": times[2000:]}), load[2000:]) < 0.15 * load.std()


def test_thresholds_in_several_columns_at_once():
    x = np.random.default_rng(0).random((4000, 10))
    y = 1.0 * ((x[:, 0] > 0.4) & (x[:, 1] < 0.6) & (x[:, 2] > 0.3)) - (
        (x[:, 3] > 0.5) & (x[:, 4] > 0.5)
    )
    assert (
        rmse(TableRegressor().fit(x[:3000], y[:3000]).predict(x[3000:]), y[3000:]) < 0.25 * y.std()
    )


def test_a_target_that_follows_mixes_of_columns():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(2000, 6))
    x, y = hidden @ np.linalg.qr(rng.normal(size=(6, 6))).Q, hidden[:, 0] * hidden[:, 1]
    model = TableRegressor().fit(x[:1000], y[:1000])
    together = model.predict(x[1000:])
    assert rmse(together, y[1000:]) < 0.3 * y.std()
    alone = [model.predict(row[None])[0] for row in x[1000:1020]]
    np.testing.assert_array_equal(alone, together[:20])


def test_a_small_difference_between_twin_columns():
    size, extra = np.random.default_rng(0).normal(size=(2, 2000))
    x, y = np.column_stack([size, size + extra / 10]), np.abs(extra) < 0.7
    assert TableClassifier().fit(x[:1000], y[:1000]).score(x[1000:], y[1000:]) > 0.92


@pytest.mark.parametrize("useful", [True, False])
def test_over_a_thousand_columns_and_a_hundred_rows(useful):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(400, 1300)), rng.normal(size=400) / 3
    y = noise + useful * x[:, 1233]
    guesses = TableRegressor().fit(x[:100], y[:100]).predict(x[100:])
    assert rmse(guesses, y[100:]) < (1.25 if useful else 1.05) * noise[100:].std()


def test_a_gap_is_guessed_from_the_other_columns_and_may_tell_something_itself():
    rng = np.random.default_rng(0)
    size = rng.normal(size=300)
    x = size[:, None] + rng.normal(size=(300, 3)) / 20
    x[:30, 0] = np.nan
    model = TableRegressor().fit(x, x[:, 1] + 5 * np.isnan(x[:, 0]))
    new = np.array([[1, np.nan, 1], [np.nan, np.nan, -1], [np.nan, 1, 1]])
    np.testing.assert_allclose(model.predict(new), [1, 4, 6], atol=0.25)
    np.testing.assert_array_equal([model.predict(row[None])[0] for row in new], model.predict(new))


def test_a_target_far_from_zero():
    x = np.random.default_rng(0).normal(size=(600, 2))
    y = x[:, 0] * x[:, 1]
    guesses = TableRegressor().fit(x[:400], y[:400] - 1e10).predict(x[400:])
    assert rmse(guesses + 1e10, y[400:]) < 0.3


def test_a_category_with_thousands_of_levels():
    rng = np.random.default_rng(0)
    shop, x = rng.integers(0, 1200, 9000), rng.normal(size=9000)
    y = rng.normal(size=1200)[shop] + x
    table = pl.DataFrame({"shop": shop.astype(str), "x": x})
    assert rmse(TableRegressor().fit(table[:8000], y[:8000]).predict(table[8000:]), y[8000:]) < 0.3


@pytest.mark.parametrize("n_rows", [200, 2000])
def test_noise_is_not_learned(n_rows, caplog):
    rng = np.random.default_rng(n_rows)
    table = pl.DataFrame(rng.normal(size=(n_rows + 2000, 8)), orient="row")
    table = table.with_columns(c=rng.integers(0, n_rows // 5, table.height).astype(str))
    y = rng.normal(size=table.height)
    guesses = TableRegressor().fit(table[:n_rows], y[:n_rows]).predict(table[n_rows:])
    assert rmse(guesses, y[n_rows:]) < 1.05 * y[n_rows:].std()
    shares = TableClassifier().fit(table[:n_rows], y[:n_rows] > 0).predict_proba(table[n_rows:])
    assert rmse(shares[:, 1], y[n_rows:] > 0) < 1.05 * 0.5
    assert caplog.text.count("better than chance") == 2


@pytest.mark.parametrize(
    "serial", [np.arange(200) + 1000, np.arange(200) * 10, np.arange(200) ** 2 + 5000]
)
def test_a_number_that_follows_the_target_is_an_identifier(serial):
    table = {"ref": serial, "x": np.random.default_rng(0).normal(size=200)}
    for model, y in [(TableClassifier(), ["b"] * 90 + ["a"] * 110), (TableRegressor(), range(200))]:
        assert model.fit(table, list(y)).roles_.used == ["x"]


def test_a_target_that_is_never_negative_stays_so():
    x = np.random.default_rng(0).uniform(0, 10, (300, 2))
    model = TableRegressor().fit(x, (x.sum(axis=1) - 1).clip(0) * (x[:, 0] > 0.2))
    new = [[-4, -4], [-3, 0], [5, 5]]
    lines = model.explain(new)
    said = np.bincount(lines["query"], lines["weight"] * (lines["target"] + lines["adjustment"]))
    np.testing.assert_allclose(model.predict(new), said, atol=1e-12)
    assert model.predict(new).min() >= 0 <= model.predict_interval(new).min()


@pytest.mark.parametrize("factor", [2.0**-900, 2.0**900])
def test_units_do_not_matter(factor):
    x = np.random.default_rng(0).normal(size=(100, 2))
    plain, scaled = (
        TableRegressor().fit(x * f, x[:, 0] * f).predict(x[:9] * f) for f in (1, factor)
    )
    np.testing.assert_array_equal(scaled, plain * factor)


def test_one_wild_target_spoils_only_its_neighbourhood():
    x = np.random.default_rng(0).normal(size=(1000, 5))
    y = np.where(np.arange(500) == 7, 1e4, x[:500, 0])
    assert np.median(np.abs(TableRegressor().fit(x[:500], y).predict(x[500:]) - x[500:, 0])) < 0.15


def test_rows_beyond_the_learning_sample_are_neighbours_too(monkeypatch):
    monkeypatch.setattr(fitting, "_MOST_ROWS", 200)
    table, price = mixed_table(600)
    nearest = TableRegressor().fit(table, price).explain(table).unique("query", keep="first")
    assert (nearest["query"] == nearest["row"]).all()


def test_one_class_a_lone_class_and_a_constant_target():
    table, _ = mixed_table(40)
    assert TableClassifier().fit(table, ["a"] * 40).predict_proba(table[:1]).tolist() == [[1]]
    np.testing.assert_allclose(TableRegressor().fit(table, [7] * 40).predict(table), 7)
    model = TableClassifier().fit(table, ["a"] * 20 + ["b"] * 19 + ["c"])
    assert model.predict_proba(table[39])[0, 2] > 0


def test_three_rows_get_a_textbook_answer_and_a_remark(caplog):
    model = TableRegressor().fit({"x": [0.0, 1.0, 3.0]}, [0, 10, 30])
    np.testing.assert_allclose(model.predict({"x": [2]}), [(10 + 30) / 2.5])
    assert "too few rows" in caplog.text


CELLS = [
    st.none() | st.integers(0, 3),
    st.none() | st.floats(allow_infinity=False),
    st.none() | st.sampled_from("abcd"),
    st.none() | st.booleans(),
    st.none() | st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1)),
]


@settings(max_examples=40, phases=[Phase.generate])  # Shrinking would take minutes of fits.
@given(st.data(), st.integers(10, 25))
@pytest.mark.filterwarnings("error")
def test_any_small_table_gets_a_sound_answer(data, n_rows):
    def column(cells):
        return data.draw(st.lists(cells, min_size=n_rows, max_size=n_rows))

    kinds = data.draw(st.lists(st.sampled_from(CELLS), max_size=3))
    table = {f"c{i}": column(kind) for i, kind in enumerate(kinds)}
    table["x"] = [0.5] * (n_rows - 1) + [1.5]
    y = np.array(column(st.integers(0, 4)))
    masses = column(st.sampled_from([1, 1e-6, 50]))
    np.testing.assert_allclose(
        TableClassifier().fit(table, y, masses).predict_proba(table).sum(1), 1
    )
    guesses = TableRegressor().fit(table, y, masses).predict(table)
    assert ((guesses >= 0) & (guesses < 100)).all()


@pytest.mark.parametrize("options", [{}, {"k": 8}])
@pytest.mark.parametrize("coverage", [0.7, 0.9])
def test_intervals_and_sets_cover(options, coverage, priced, graded):
    (table, price), (new, truth) = mixed_table(1500), mixed_table(3000, seed=1)
    if options:
        priced = clone(priced).set_params(**options).fit(table, price)
        graded = clone(graded).set_params(k=60, weights="distance").fit(table, grades(price))
    low, high = priced.predict_interval(new, coverage).T
    assert np.mean((low <= truth) & (truth <= high)) == pytest.approx(coverage, abs=0.03)
    held = graded.predict_set(new, coverage)[grades(truth)[:, None] == graded.classes_]
    least = max(coverage, graded.score(new, grades(truth)))  # since no set is empty
    assert coverage - 0.03 < held.mean() < least + 0.035


def test_rows_beyond_the_learning_sample_set_the_intervals(monkeypatch):
    monkeypatch.setattr(fitting, "_MOST_ROWS", 100)
    x = np.random.default_rng(0).uniform(-3, 3, (7000, 2))
    y = np.sin(3 * x[:, 0] * x[:, 1])
    low, high = TableRegressor().fit(x[:4000], y[:4000]).predict_interval(x[4000:]).T
    assert np.mean((low <= y[4000:]) & (y[4000:] <= high)) == pytest.approx(0.9, abs=0.025)


@pytest.mark.parametrize("options", [{}, {"k": 20}])
def test_intervals_are_wider_where_neighbours_disagree(options):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 800)
    model = TableRegressor(**options).fit(
        {"x": x}, x + rng.normal(size=800) * np.where(x > 0, 1, 0.1)
    )
    calm, noisy = np.diff(model.predict_interval({"x": [-0.7, 0.7]})).ravel()
    assert noisy > 2 * calm


def test_a_textbook_interval_matches_the_naive_one():
    rng = np.random.default_rng(0)
    x, y = rng.random(39), rng.normal(size=39)
    others = np.argsort(np.abs(x[:, None] - x), axis=1)[:, 1]
    reach = np.sort(np.abs(y - y[others]))[35]  # the 36th of 40 is the 90% point
    found = TableRegressor(k=1).fit({"x": x}, y).predict_interval({"x": x[:1]})
    np.testing.assert_allclose(found, [[y[0] - reach, y[0] + reach]])


def test_too_few_rows_rule_nothing_out(caplog):
    table = {"x": [1.5, 2.5, 4.5]}
    assert TableClassifier().fit(table, list("aab")).predict_set(table).all()
    assert np.isinf(TableRegressor().fit(table, [-1, 2, 3]).predict_interval(table)).all()
    assert "too few to rule anything out" in caplog.text


def test_progress_counts_to_the_end():
    calls = []
    TableRegressor().fit(*mixed_table(50), progress=lambda *call: calls.append(call))
    assert calls == [(done, len(calls)) for done in range(1, len(calls) + 1)]
    assert len(calls) > 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: TableRegressor().fit(x, [1, 2, 3], [1, 1]), "shape"),
        (lambda x: TableRegressor().fit(x, [1, 2, 3], [1, -1, 1]), "holds -1"),
        (lambda x: TableRegressor().fit(x, [1, 2, 3], [0, 0, 0]), "zero"),
        (lambda x: TableRegressor(seed=-1).fit(x, [1, 2, 3]), "seed"),
        (lambda x: TableRegressor().fit(x, [1, 2, 3]).predict_interval(x, 90), "between 0 and 1"),
        (lambda x: TableRegressor().fit(sparse.eye_array(3), [1, 2, 3]), "toarray"),
        (lambda x: TableRegressor().explain(x), "not fitted"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call({"x": [1.5, 2.5, 4.5]})
