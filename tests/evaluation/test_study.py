import datetime
import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from nearkin import TableClassifier, TableRegressor, evaluate, read_table
from nearkin.evaluation import study
from nearkin.evaluation.splits import Splitter
from nearkin.evaluation.validation import plan


def make_table(classify, n=90, seed=0):
    """Whole numbers that tie, a category, gaps, and columns to split by."""
    rng = np.random.default_rng(seed)
    a = rng.integers(0, 5, n)
    y = a + rng.normal(size=n)
    return pl.DataFrame(
        {
            "a": a,
            "b": np.where(rng.random(n) < 0.2, np.nan, rng.integers(0, 3, n) * 100.0),
            "c": rng.choice(list("pqr"), n),
            "day": [datetime.date(2020, 1, 1 + int(day)) for day in rng.integers(0, 28, n)],
            "y": np.array(["low", "mid", "top"])[np.digitize(y, [1.2, 2.8])] if classify else y,
        }
    ).fill_nan(None)


def naive_predictions(
    train, asked, *, k=None, radius=None, weights="uniform", scale=True, drop=False, skip_self=False
):
    """The textbook kNN on columns a, b and c, one row at a time."""
    classify = train["y"].dtype == pl.String
    blind = train["y"].mode().sort()[0] if classify else train["y"].mean()
    train = train.drop_nulls("b") if drop else train
    known, new = (part["a", "b"].to_numpy().astype(float) for part in (train, asked))
    mean, spread = np.nanmean(known, axis=0), np.nanstd(known, axis=0, ddof=1) if scale else 1
    known, new = (np.nan_to_num((part - mean) / spread) for part in (known, new))
    guesses, y = [], train["y"].to_numpy()
    for at, (point, label) in enumerate(zip(new, asked["c"], strict=True)):
        apart = np.sqrt(((known - point) ** 2).sum(axis=1) + 2 * (train["c"] != label).to_numpy())
        if skip_self:
            apart[at] = np.inf
        if radius is None:
            tied = np.isclose(apart, edge := np.sort(apart)[k - 1], rtol=1e-11, atol=0)
            say = ((apart < edge) & ~tied).astype(float)
            say[tied] = (k - say.sum()) / tied.sum()
        else:
            say = (apart <= radius).astype(float)
        if weights == "distance":
            say = say * (apart == 0) if apart.min() == 0 else say / apart
        if not say.any():
            guesses.append(blind)
        elif classify:
            guesses.append(max(sorted(set(y)), key=lambda c: round(say[y == c].sum(), 9)))
        else:
            guesses.append(np.average(y, weights=say))
    return np.array(guesses)


def naive_score(train, asked, **how):
    guesses, truth = naive_predictions(train, asked, **how), asked["y"].to_numpy()
    if train["y"].dtype == pl.String:
        return np.mean(guesses == truth)
    return np.sqrt(np.mean((guesses - truth) ** 2))


def evaluate_with_folds(table, **options):
    """Return the evaluation, and each fold and then the test as a pair of tables."""
    made, name = [], "leave_one_out" if options.get("folds") == "loo" else "folds"
    original = getattr(Splitter, name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Splitter, name, lambda *given: made.extend(original(*given)) or made)
        result = evaluate(table, "y", **options)
    train = table[result.train_rows]
    return result, [*((train[a], train[b]) for a, b in made), (train, table[result.test_rows])]


@settings(max_examples=2)
@pytest.mark.parametrize("classify", [True, False])
@given(seed=st.integers(0, 1000))
def test_every_compared_score_matches_a_naive_one(classify, seed):
    table = make_table(classify, seed=seed).drop("day")
    result, parts = evaluate_with_folds(table, ks=[7, 1, 3], folds=3, seed=seed)
    assert result.sweep.ks == [1, 3, 7]
    for weights, scores in result._study.compared.sweep.by_weights.items():
        expected = [[naive_score(*p, k=k, weights=weights) for p in parts[:-1]] for k in (1, 3, 7)]
        np.testing.assert_allclose([score.folds for score in scores], expected)
    means = result.sweep.scores.mean(axis=1).round(12)
    assert result.best_k == [1, 3, 7][means.argmax() if classify else means.argmin()]

    k = result.best_k
    ways = {
        "uniform": {"k": k},
        "distance": {"k": k, "weights": "distance"},
        "radius": {"radius": result._study.compared.radius},
        "raw": {"k": k, "scale": False},
        "dropped": {"k": k, "drop": True},
        "baseline": {"radius": -1},
    }
    assert result.comparison["key"].to_list() == ["automatic", *ways]
    for line in result.to_dict()["comparison"][1:]:
        *folds, test = [naive_score(*part, **ways[line["key"]]) for part in parts]
        found = [*line["folds"], line["mean"], line["spread"], line["test"]]
        expected = [*folds, np.mean(folds), np.std(folds, ddof=1), test]
        np.testing.assert_allclose(found, expected, atol=1e-12)


def test_the_automatic_model_is_fitted_inside_each_fold():
    result, parts = evaluate_with_folds(make_table(False), folds=2, k=3)
    expected = [
        metrics.root_mean_squared_error(
            asked["y"], TableRegressor().fit(train.drop("y"), train["y"]).predict(asked)
        )
        for train, asked in parts
    ]
    automatic = result._study.compared.candidates["automatic"]
    np.testing.assert_allclose([*automatic.validation.folds, automatic.test], expected)


@pytest.mark.parametrize("by", ["group", "time"])
def test_the_models_of_the_folds_get_the_groups_and_times(by):
    result, parts = evaluate_with_folds(make_table(False, 200), folds=2, **{by: "day"})
    assert result.model.get_params()[by] == "day"
    expected = [
        metrics.root_mean_squared_error(
            asked["y"], TableRegressor(**{by: "day"}).fit(train, "y").predict(asked)
        )
        for train, asked in parts
    ]
    line = result.to_dict()["comparison"][0]
    np.testing.assert_allclose([*line["folds"], line["test"]], expected)


def test_leave_one_out_scales_without_the_row():
    result, parts = evaluate_with_folds(make_table(False, 30).drop("day"), folds="loo", ks=[2])
    misses = [naive_score(*part, k=2) for part in parts[:-1]]
    assert len(misses) == len(result.train_rows) == result._study.n_folds
    np.testing.assert_allclose(result.sweep.scores[0], misses)
    assert result._study.compared.sweep.best.mean == pytest.approx(
        np.sqrt(np.mean(np.square(misses)))
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"threshold": {"top": 0.2}},
        {"k": 4, "threshold": {"mid": 0.25, "low": 0.9}},
        {"k": 4},
        {"weights": "gaussian", "missing": "drop"},
        {"metric": "manhattan", "ks": [9]},
    ],
    ids=str,
)
def test_the_leading_score_is_that_of_the_model_that_predicts(options):
    table = make_table(True)
    result = evaluate(table, "y", folds=2, **options)
    train, test = table[result.train_rows], table[result.test_rows]
    model = TableClassifier(**{name: v for name, v in options.items() if name != "ks"})
    guesses = model.fit(train.drop("y"), train["y"]).predict(test)
    np.testing.assert_array_equal(result.predictions, guesses)
    correct = int((guesses == test["y"].to_numpy()).sum())
    assert result.scores.row(0, named=True) == {
        "part": "test",
        "rows": 18,
        "correct": correct,
        "accuracy": pytest.approx(correct / 18),
        "balanced_accuracy": pytest.approx(metrics.balanced_accuracy_score(test["y"], guesses)),
        "roc_auc": pytest.approx(
            metrics.roc_auc_score(test["y"], model.predict_proba(test), multi_class="ovr")
        ),
    }
    assert result.comparison.filter("used")["test"].to_list() == [pytest.approx(result.score)]
    assert f"{correct} of 18" in repr(result).splitlines()[0]
    counts = metrics.confusion_matrix(test["y"], guesses)
    assert result.confusion["rows"].to_list() == counts[counts > 0].tolist()


def test_train_scores_with_and_without_the_row_itself():
    table = make_table(False).drop("day")
    result = evaluate(table, "y", k=3, folds=2)
    train, test = table[result.train_rows], table[result.test_rows]
    asked = [(test, False), (train, True), (train, False)]
    for line, (rows, skip_self) in zip(result.scores.to_dicts(), asked, strict=True):
        pair = rows["y"], naive_predictions(train, rows, k=3, skip_self=skip_self)
        assert line["mse"] == pytest.approx(metrics.mean_squared_error(*pair))
        assert line["rmse"] == pytest.approx(metrics.root_mean_squared_error(*pair))
        assert line["mae"] == pytest.approx(metrics.mean_absolute_error(*pair))
        assert line["r2"] == pytest.approx(metrics.r2_score(*pair))


def test_the_learning_curve_matches_a_naive_one(monkeypatch):
    table, splits, original = make_table(False).drop("day"), [], Splitter.reshuffled
    monkeypatch.setattr(
        Splitter, "reshuffled", lambda *a: splits.append(original(*a)) or splits[-1]
    )
    result = evaluate(table, "y", k=3, folds=2)
    train, curve = table[result.train_rows], result.curve
    assert curve.validation.shape == (5, 10)
    assert curve.sizes == [6, 19, 32, 44, 57]
    assert len({tuple(held) for _, held in splits}) == 10
    for at, (rows, held) in enumerate(splits):
        asked = [(held, False), (rows, False), (rows, True)]
        expected = [naive_score(train[rows], train[a], k=3, skip_self=skip) for a, skip in asked]
        found = [part[-1, at] for part in (curve.validation, curve.train, curve.train_left_out)]
        np.testing.assert_allclose(found, expected)


def learned_and_chosen(result, probe):
    document = result.to_dict()
    return {
        **{
            key: document[key]
            for key in ("model", "sweep", "radius", "learning_curve", "columns", "giveaways")
        },
        "comparison": [line | {"test": None} for line in document["comparison"]],
        "train": [document["scores"][part] for part in ("train", "train_left_out")],
        "rows": result.train_rows.tolist(),
        "reasons": result.model.explain(probe).rows(),
    }


@pytest.mark.parametrize(
    ("classify", "options", "sampled"),
    [
        (False, {}, False),
        (True, {}, False),
        (False, {"k": 3, "missing": "drop"}, True),
        (True, {"group": "day"}, False),
        (True, {"time": "day"}, True),
    ],
)
def test_test_rows_change_nothing_that_is_learned_or_chosen(
    classify, options, sampled, monkeypatch
):
    if sampled:
        monkeypatch.setattr(plan, "_rounded", lambda _: 50)
        monkeypatch.setattr(study, "_MOST_TEST_ROWS", 10)
    table = make_table(classify).with_columns(
        flat=pl.lit(1.0), name=pl.int_range(90).cast(pl.String)
    )
    before = evaluate(table, "y", folds=2, **options)
    assert any("sample of 50 training rows" in note for note in before.notes) == sampled
    wild = {"b": None, "c": "unseen", "flat": 7.0, "name": "same"}
    if options.keys() & {"group", "time"} or not classify:  # or else the split reads the classes
        wild["y"] = "another" if classify else -1e12
    trained = pl.int_range(90).is_in(before.train_rows.tolist())
    changed = table.with_columns(
        pl.when(trained).then(name).otherwise(pl.lit(value)).alias(name)
        for name, value in wild.items()
    )
    # Equal rows would be copies, which are left out before the split.
    changed = changed.with_columns(pl.when(trained).then("a").otherwise(pl.int_range(90) + 10**9))
    after = evaluate(changed, "y", folds=2, **options)
    assert after.score != before.score
    assert learned_and_chosen(after, table) == learned_and_chosen(before, table)


def test_groups_and_times_decide_the_test_rows(caplog):
    table = make_table(False)
    by_time, by_group = (
        evaluate(table, "y", k=3, folds=2, **{by: "DAY"}) for by in ("time", "group")
    )
    assert table["day"][by_time.train_rows].max() < table["day"][by_time.test_rows].min()
    assert not set(table["day"][by_group.train_rows]) & set(table["day"][by_group.test_rows])
    assert "day" in by_time.model.roles_.used
    assert by_group.columns["name", "role"].rows()[-1] == ("day", "groups the rows")
    assert "Left out 'day'" in caplog.text


def test_the_seed_picks_the_split_and_repeats_the_study():
    first, again, other = (evaluate(make_table(True, 40), "y", folds=2, seed=s) for s in (1, 1, 2))
    assert first.to_json() == again.to_json()
    assert first.test_rows.tolist() != other.test_rows.tolist()


def test_each_column_has_its_decision():
    table = make_table(False, 40).with_columns(
        pl.when(pl.int_range(40) > 1).then("y"),
        name=pl.int_range(40).cast(pl.String),
        flat=1,
        void=None,
        pair=pl.concat_list("a", "a"),
        record=pl.struct("a"),
    )
    result = evaluate(table, "y", k=2, folds=2, ignore="c")
    assert result.columns["role"].to_list() == [
        *("number", "number", "ignored", "date", "identifier", "constant", "empty"),
        *("embedding", "cannot be measured"),
    ]
    assert result.columns["weight"].sum() == pytest.approx(1)
    assert sorted([*result.train_rows, *result.test_rows]) == list(range(2, 40))
    assert result.notes == ["Skipped 2 rows without a target."]


def test_tags_and_embeddings_that_do_not_help_are_listed_as_such():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    tags = ["|".join(rng.choice(list("abcdefghijklmnop"), 4, replace=False)) for _ in x]
    table = {"x": x, "tags": tags, "vector": rng.normal(size=(200, 8)).tolist(), "y": 2 * x}
    roles = evaluate(table, "y", folds=2).columns["role"].to_list()
    assert roles == ["number", "tags that do not help", "embeddings that do not help"]


def test_examples_reproduce_their_predictions():
    table = make_table(False, 50).with_columns(pl.when(pl.int_range(50) > 4).then("y"))
    result = evaluate(table, "y", folds=2)
    assert sorted(example.row for example in result._study.examples) == result.test_rows.tolist()
    for example in result._study.examples:
        why = example.neighbours
        assert why["target"].to_list() == table["y"][why["row"]].to_list()
        mean = (why["weight"] * (why["target"] + why["adjustment"])).sum()
        assert (example.prediction, example.actual) == pytest.approx(
            (mean, table["y"][example.row])
        )


def test_crowded_ties_shrink_the_study(monkeypatch):
    monkeypatch.setattr(plan, "_ROWS_HOWEVER_SLOW", 100)
    monkeypatch.setattr(plan, "_MOST_TIED_PAIRS", 10_000)
    rng = np.random.default_rng(0)
    table = {"code": [f"c{n}" for n in rng.integers(0, 200, 500)], "y": rng.normal(size=500)}
    assert "sample of 100 training rows" in evaluate(table, "y", k=3, folds=2).notes[0]


X = np.random.default_rng(0).normal(size=40)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("table", "options"),
    [
        ({"x": [1, 2, 4], "y": ["a", "b", "a"]}, {}),
        ({"x": X[:12], "y": X[:12]}, {"k": 9}),
        ({"x": [0] * 9 + [1, 2, 3], "y": X[:12]}, {"folds": "loo"}),
        ({"x": X, "y": ["only"] * 40}, {}),
        ({"x": X, "y": [2.5] * 40}, {"radius": 0}),
        ({"x": X, "y": [f"class {n}" for n in range(40)]}, {}),
        ({"x": X * 1e300, "y": X * 1e300}, {}),
        ({"x": X, "z": np.where(X > 0.7, X, np.nan), "y": X > 0}, {"missing": "drop"}),
        ({"x": X, "t": [1, 2, 3, None] * 10, "y": X}, {"time": "t", "test_size": 0.3}),
    ],
)
def test_awkward_tables(table, options):
    result = evaluate(table, "y", **options)
    assert np.isfinite(result.comparison["mean", "spread", "test"].to_numpy()).all()
    assert len(json.loads(result.to_json())["predictions"]["row"]) == len(result.test_rows)
    assert "nan" not in repr(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test_size": 0}, "between 0 and 1"),
        ({"test_size": 0.99}, "too few"),
        ({"folds": 1}, "2 to 100"),
        ({"ks": [0]}, "whole numbers"),
        ({"ks": [500]}, "up to 57"),
        ({"radius": float("nan")}, "not a distance"),
        ({"group": "y"}, "is the target"),
        ({"group": "nope"}, "no column 'nope'"),
        ({"group": "two"}, "only 2 values"),
        ({"time": "c"}, "neither dates nor numbers"),
        ({"time": "day", "group": "c"}, "Use one"),
        ({"time": "day", "folds": "loo"}, "future"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        evaluate(make_table(False).with_columns(two=pl.col("a") % 2), "y", k=3, **options)


def test_progress_rises_to_its_total():
    calls = []
    evaluate(make_table(True, 40), "y", folds=2, progress=lambda *call: calls.append(call))
    assert calls == sorted(calls)
    assert calls[-1][0] == calls[-1][1] > calls[-2][0] > 10


def test_points_are_given_away_in_the_nba_table(shared):
    result = evaluate(read_table(shared / "data" / "nba_2013.csv"), "pts", folds=2)
    assert next(iter(result._study.giveaways)) == "fg"
    assert {"giveaway", "formula"} <= {finding.kind for finding in result.findings}
