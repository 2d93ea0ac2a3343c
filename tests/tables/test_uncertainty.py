"""Intervals and sets: for each class, outside the training rows, and after their last date."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import nearkin
from nearkin import TableClassifier, TableRegressor


def covered(intervals, truth):
    return np.mean((intervals[:, 0] <= truth) & (truth <= intervals[:, 1]))


def rare_classes(n_rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n_rows, 3))
    return x, np.digitize(x[:, 0] + rng.normal(size=n_rows), [-2.5, 2.3])


@pytest.mark.parametrize("k", [None, 15])
def test_sets_cover_each_class_and_are_never_empty(k):
    (x, y), (new, truth) = rare_classes(3000, 0), rare_classes(6000, 1)
    sets = TableClassifier(k).fit(x, y).predict_set(new)
    assert sets.any(axis=1).all()
    for number in range(3):
        assert 0.82 < sets[truth == number, number].mean() < 0.98


def test_a_model_that_is_always_right_gives_one_class():
    x = np.random.default_rng(0).normal(size=(600, 2)) + [[20, 0], [-20, 0]] * 300
    sets = TableClassifier().fit(x[:300], x[:300, 0] > 0).predict_set(x[300:])
    assert sets.tolist() == [[False, True], [True, False]] * 150


@pytest.mark.parametrize("k", [None, 5])
@pytest.mark.parametrize("shape", [lambda x: 3 * x + 50, lambda x: -(x**2)])
def test_outside_the_training_rows_intervals_widen_until_they_hold(k, shape, caplog):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"dose": rng.uniform(0, 10, 400), "other": rng.normal(size=400)})
    model = TableRegressor(k).fit(table, shape(table["dose"]) + rng.normal(0, 0.3, 400))
    new = pd.DataFrame({"dose": [5, 14, 20, 100, 1e6], "other": 0.0})
    caplog.clear()
    intervals = model.predict_interval(new)
    assert covered(intervals[1:], shape(new["dose"][1:])) == 1
    assert (np.diff(np.ptp(intervals, axis=1)) > 0).all()
    (said,) = caplog.messages
    assert "'dose' in 3 rows" in said and "other" not in said
    nearest = model.explain(new).group_by("query", maintain_order=True).first()["distance"]
    assert (np.diff(nearest) > 0).all()
    assert_array_equal(model.predict_interval(new[2:3]), intervals[2:3])


@pytest.mark.parametrize("k", [None, 5])
def test_a_far_row_may_be_of_any_class(k):
    x, y = rare_classes(400, 0)
    model = TableClassifier(k).fit(x * [1, 1, 1e-20], y == 1)
    assert model.predict_set([[0, 0, 1e300], [-40, 0, 0]]).all()


def series(kind, seed, n_rows=260):
    rng = np.random.default_rng(seed)
    noise = rng.normal(0, 5, n_rows)
    drift = {"walk": noise.cumsum(), "trend": 2 * np.arange(n_rows) + noise, "flat": noise}[kind]
    days = pd.date_range("2001-01-01", periods=n_rows, freq="W")
    x = rng.normal(size=n_rows)
    return pd.DataFrame({"week": days, "x": x}), 500 + 10 * x + drift


@pytest.mark.parametrize(("kind", "k"), [("walk", None), ("walk", 5), ("trend", 5), ("flat", 9)])
def test_intervals_hold_on_later_dates(kind, k):
    shares, growths = [], []
    for seed in range(6):
        table, y = series(kind, seed)
        model = TableRegressor(k).fit(table[:220], y[:220])
        shares.append(covered(model.predict_interval(table[220:]), y[220:]))
        widths = np.ptp(model.predict_interval(table.iloc[[220, 259]].assign(x=0.0)), axis=1)
        growths.append(widths[1] / widths[0])
    assert np.mean(shares) > 0.8
    assert np.median(growths) < 2 if kind == "flat" else np.median(growths) > 1.5


@pytest.mark.parametrize("options", [{}, {"ignore": "n"}])
def test_any_number_can_be_the_time_measured_or_not(options, tmp_path):
    table, y = series("trend", 0)
    table = table.drop(columns="week").assign(n=np.arange(260))
    model = TableRegressor(5, time="n", **options).fit(table[:220], y[:220])
    assert ("n" in model.roles_.used) != bool(options)
    model.save(tmp_path / "model")
    intervals = model.predict_interval(table[220:])
    assert covered(intervals, y[220:]) > 0.8
    assert_array_equal(nearkin.load(tmp_path / "model").predict_interval(table[220:]), intervals)
    with pytest.raises(ValueError, match="lack 'n'"):
        model.predict_interval(table[["x"]])


def test_sets_hold_when_the_classes_drift():
    rng = np.random.default_rng(0)
    days, x = pd.date_range("2001-01-01", periods=1200), rng.normal(size=1200)
    table, y = pd.DataFrame({"day": days, "x": x}), x > np.sin(np.arange(1200) / 50)
    sets = TableClassifier(15).fit(table[:900], y[:900]).predict_set(table[900:])
    assert sets[np.arange(300), y[900:].astype(int)].mean() > 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "shop"}, "neither dates nor numbers"),
        ({"time": "rent"}, "is the target"),
        ({"group": "shpo"}, "Did you mean 'shop'"),
    ],
)
def test_a_bad_group_or_time(options, message):
    with pytest.raises(ValueError, match=message):
        TableRegressor(**options).fit({"shop": list("abab"), "rent": [1, 2, 3, 4]}, "rent")


def test_an_interval_holds_where_one_neighbour_has_nearly_all_the_weight():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 4))
    x[:600] = x[600:1200] + rng.normal(0, 0.002, (600, 4))
    model = TableRegressor(10, weights="distance").fit(x, x[:, 0] + rng.normal(size=3000))
    beside_one = x[1200:] + rng.normal(0, 0.002, (1800, 4))
    anywhere = rng.normal(size=(1800, 4))
    for new in (beside_one, anywhere):
        truth = new[:, 0] + rng.normal(size=1800)
        assert 0.8 < covered(model.predict_interval(new), truth) < 0.98
