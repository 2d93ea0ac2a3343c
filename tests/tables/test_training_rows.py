"""Copies, groups, large ties, lone classes and mistyped targets."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import nearkin
from nearkin import TableClassifier, TableRegressor
from nearkin.voting import ties


def noisy_line(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n_rows, 3))
    return x, 100 + 10 * x[:, 0] + 5 * rng.normal(size=n_rows)


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.integers(1, 60), st.integers(1, 4), st.booleans())
def test_distinct_rows_match_a_dictionary(seed, n_rows, width, hashes_collide):
    matrix = np.random.default_rng(seed).choice([0.0, -0.0, 1.0, 2.0, np.nan], (n_rows, width))
    seen = {}
    places = [seen.setdefault(repr((row + 0).tolist()), len(seen)) for row in matrix]
    with pytest.MonkeyPatch.context() as patch:
        if hashes_collide:
            patch.setattr(ties, "_row_hashes", lambda rows: np.zeros(len(rows), np.uint64))
        firsts, found = ties.distinct_rows(matrix)
    assert found.tolist() == places
    assert firsts.tolist() == [places.index(place) for place in range(len(seen))]


@pytest.mark.parametrize("k", [None, 5])
@pytest.mark.parametrize("times", [2, 7, "uneven", "a few"])
def test_copies_change_nothing(k, times, caplog):
    (x, y), (new, _) = noisy_line(150), noisy_line(30, seed=1)
    uneven = np.random.default_rng(0).integers(1, 5, 150)
    counts = {"uneven": uneven, "a few": 1 + (np.arange(150) < 9)}.get(times, times)
    rows = np.repeat(np.arange(150), counts)
    for kind, targets, method in (
        (TableRegressor, y, "predict_interval"),
        (TableClassifier, y > 100, "predict_proba"),
    ):
        plain, copied = kind(k).fit(x, targets), kind(k).fit(x[rows], targets[rows])
        assert_allclose(getattr(copied, method)(new), getattr(plain, method)(new))
    assert f"Left out {len(rows) - 150:,} rows as copies" in caplog.text


def test_a_doubled_table_of_labels_and_row_numbers_is_the_plain_one():
    rng = np.random.default_rng(0)
    table = pl.DataFrame(
        {
            "serial": np.arange(200),
            "guest": [f"guest {n}" for n in range(200)],
            "floor": rng.integers(0, 9, 200),
            "wing": rng.choice(list("abcd"), 200),
            "tip": rng.normal(size=200),
        }
    )
    plain, doubled = (TableRegressor(5).fit(t, "tip") for t in (table, pl.concat([table] * 2)))
    assert doubled.roles_ == plain.roles_
    assert_allclose(doubled.predict(table), plain.predict(table))


@pytest.mark.parametrize("levels", [(12, 40, 3), (6, 8, 3)])
def test_uneven_copies_are_found_among_coarse_columns(levels):
    rng = np.random.default_rng(0)
    x = rng.integers(0, levels, (300, 3))
    y = x[:, 0] + rng.normal(size=300)
    rows = np.repeat(np.arange(300), rng.integers(1, 6, 300))
    plain, copied = TableRegressor(5).fit(x, y), TableRegressor(5).fit(x[rows], y[rows])
    assert_allclose(copied.predict_interval(x + 0.5), plain.predict_interval(x + 0.5))


@pytest.mark.parametrize("shape", ["grid", "indicators", "price list"])
def test_rows_that_repeat_by_chance_all_count(shape, caplog):
    rng = np.random.default_rng(0)
    if shape == "grid":
        x = rng.integers(0, 12, (1500, 3)).astype(float)
        y = x.sum(axis=1) > 16
    elif shape == "indicators":  # so closely tied that their product makes every row look rare
        x = np.repeat(rng.integers(0, 7, (3000, 3)), 4, axis=1).astype(float)
        y = rng.random(3000) < 0.02 + x[:, 0] / 50
    else:
        x = rng.integers(0, 300, (3000, 1)).astype(float)
        y = x[:, 0] % 2 == 0
    model = TableClassifier(1).fit(x, y)
    assert "copies" not in caplog.text
    same = (x[:50, None] == x).all(axis=2)
    assert_allclose(model.predict_proba(x[:50])[:, 1], same @ (y * 1.0) / same.sum(axis=1))


def test_a_list_price_that_is_mostly_paid_keeps_its_count(caplog):
    rng = np.random.default_rng(0)
    product = rng.integers(0, 400, 1200)
    paid = rng.uniform(5, 50, 400)[product] * np.where(rng.random(1200) < 0.2, rng.random(1200), 1)
    model = TableRegressor(1).fit(
        {"product": pl.Series(product).cast(str).cast(pl.Categorical)}, paid
    )
    assert "copies" not in caplog.text
    means = [paid[product == number].mean() for number in product[:20]]
    assert_allclose(model.predict({"product": product[:20]}), means)


def test_equal_rows_of_different_groups_are_no_copies(caplog):
    x, y = noisy_line(100)
    table = pl.DataFrame(np.tile(x, (2, 1)), orient="row").with_columns(case=np.arange(200))
    model = TableRegressor(2, group="case").fit(table, np.tile(y, 2))
    assert "copies" not in caplog.text
    assert_allclose(model.predict(table[:100]), y)


def test_the_heart_table_covers_new_patients(shared):
    table = nearkin.read_table(shared / "data/awkward/heart.csv")
    complete = table.drop_nulls().unique(maintain_order=True)
    cells, patients = table.to_numpy(), complete.to_numpy()
    fits = ((cells[:, None] == patients) | np.isnan(cells[:, None])).all(axis=2)  # Some lost cells.
    held = []
    for part in range(3):
        new = complete[part::3]
        sets = (
            TableClassifier()
            .fit(table.filter(~fits[:, part::3].any(axis=1)), "target")
            .predict_set(new)
        )
        held += sets[np.arange(new.height), new["target"].cast(int)].tolist()
    assert 0.85 < np.mean(held) < 0.97


@pytest.mark.parametrize(("k", "n_groups"), [(None, 150), (5, 150), (None, 3), (5, 1)])
def test_a_groups_rows_do_not_vouch_for_each_other(k, n_groups, tmp_path):
    def visits(n_patients, seed):
        rng = np.random.default_rng(seed)
        traits, outcome = noisy_line(n_patients, seed)
        patient = np.arange(n_patients).repeat(8)
        table = pd.DataFrame(traits[patient] + rng.normal(0, 0.02, (len(patient), 3)))
        table["clinic"] = [f"c{number % n_groups}" for number in patient]
        return table, outcome[patient] + rng.normal(0, 0.1, len(patient))

    (table, y), (new, truth) = visits(150, 0), visits(400, 1)
    model = TableRegressor(k, group="Clinic").fit(table, y)
    assert "clinic" not in model.roles_.used
    model.save(tmp_path / "model")
    intervals = model.predict_interval(new.drop(columns="clinic"))
    assert_array_equal(nearkin.load(tmp_path / "model").predict_interval(new), intervals)
    if n_groups > 1:  # A lone group tells nothing, and must only not fail.
        assert 0.8 < np.mean((intervals[:, 0] <= truth) & (truth <= intervals[:, 1])) < 0.98


@pytest.mark.parametrize("classify", [False, True])
@pytest.mark.parametrize("k", [3, 3000])
def test_large_ties_vote_as_their_rows_do_and_are_summed_up(classify, k, tmp_path):
    rng = np.random.default_rng(0)
    dose, weights = rng.integers(0, 3, 9000) * 2.0, rng.uniform(1, 3, 9000)
    y = rng.integers(0, 3, 9000) if classify else dose + rng.exponential(size=9000)
    asked = np.array([0.0, 0.3, 1.0, 2.9, 4.4])
    kind = TableClassifier if classify else TableRegressor
    kind(k, scale="none").fit({"dose": dose}, y, weights).save(tmp_path / "model")
    model = nearkin.load(tmp_path / "model")

    apart = np.abs(asked[:, None] - dose)
    edges = np.sort(apart, axis=1)[:, [k - 1]]
    nearer, tied = apart < edges, apart == edges
    shares = nearer + tied * (k - nearer.sum(1, keepdims=True)) / tied.sum(1, keepdims=True)
    votes = shares * weights / (shares @ weights)[:, None]
    lines = model.explain({"dose": asked})
    assert_array_equal(np.bincount(lines["query"], lines["count"]), (shares > 0).sum(axis=1))
    if classify:
        assert_allclose(model.predict_proba({"dose": asked}), votes @ (y[:, None] == [0, 1, 2]))
    else:
        assert_allclose(model.predict({"dose": asked}), votes @ y)
    assert_allclose(np.bincount(lines["query"], lines["weight"] * lines["target"]), votes @ y)
    listed = lines.drop_nulls("row")
    assert_allclose(listed["target"], y[listed["row"]])
    assert_allclose(listed["weight"], votes[listed["query"], listed["row"]])
    if k == 3:
        assert lines.height <= 13 * len(asked)


@pytest.mark.parametrize("n_classes", [4, 12, 300])
def test_with_one_row_a_class_the_nearest_row_decides(n_classes):
    x = np.random.default_rng(0).normal(size=(n_classes, 4))
    model = TableClassifier().fit(x, [f"kind {n:03}" for n in range(n_classes)])
    assert_array_equal(model.predict(x + 1e-3), model.classes_)
    assert model.predict_proba(x).min() > 0


@pytest.mark.parametrize(("n_rows", "factor"), [(30, 1000), (300, 10), (300, -50), (1500, 100)])
def test_a_mistyped_target_is_named_and_spoils_nothing(n_rows, factor, caplog):
    (x, y), (new, _) = noisy_line(n_rows), noisy_line(100, seed=1)
    expected = TableRegressor().fit(np.delete(x, 7, axis=0), np.delete(y, 7)).predict(new)
    assert "mistyped" not in caplog.text
    y[7] *= factor
    assert_allclose(TableRegressor().fit(x, y).predict(new), expected, rtol=0.02)
    assert "Left out row 7 (" in caplog.text


@pytest.mark.parametrize("tail", ["lognormal", "pareto", "claims", "follows a column"])
def test_a_heavy_tail_is_no_typo(tail, caplog):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(400, 2))
        y = {
            "lognormal": rng.lognormal(x[:, 0] / 2, 2),
            "pareto": rng.pareto(1.3, 400),
            "claims": rng.lognormal(8, 1.5, 400) * (rng.random(400) < 0.08),
            "follows a column": np.exp(2.5 * x[:, 0]),
        }[tail]
        TableRegressor().fit(x, y)
    assert "mistyped" not in caplog.text
