from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import stats

from nearkin import evaluate, read_table
from nearkin.evaluation.findings import models
from nearkin.evaluation.scores import FoldScores, Truth


def table(n=300, noise=0.7, classify=False):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, n))
    y = a + b + noise * rng.normal(size=n)
    return pl.DataFrame({"a": a, "b": b, "y": y > 0 if classify else y})


def findings(table, **options):
    return {f.kind: f for f in evaluate(table, "y", **{"folds": 3} | options).findings}


@pytest.mark.parametrize("classify", [True, False])
def test_an_honest_table_gets_no_warning(classify):
    found = findings(table(classify=classify))
    assert [kind for kind, finding in found.items() if finding.tone == "warning"] == []
    assert {"too_close", "clear_lead"} & found.keys()


def test_the_automatic_models_own_rows_flatter_it_without_a_warning():
    x = np.random.default_rng(0).random((1500, 12))
    y = (x[:, 0] > 0.5) ^ (x[:, 1] > 0.4) ^ (x[:, 2] > 0.3) ^ (x[:, 11] > 0.93)
    found = findings(pl.DataFrame(x[:, :11], orient="row").with_columns(y=y))
    assert found["overfit"].tone == "note"


def test_noise_gets_no_advice():
    assert list(findings(table(noise=1e6), k=20)) == ["no_skill"]


@pytest.mark.parametrize(("k", "kind"), [(1, "overfit"), (150, "underfit")])
def test_a_poor_k(k, kind):
    assert findings(table(), k=k)[kind].title == f"k = {k} {kind}s"


@pytest.mark.parametrize(
    ("classify", "leak"),
    [
        (False, -pl.col("y").exp()),
        (False, pl.col("y").mul(3).round().cast(pl.String)),
        (True, pl.when("y").then(pl.col("a").abs()).otherwise(0)),
        (True, pl.when("y").then(pl.lit("closed"))),
    ],
)
def test_a_column_that_gives_the_target_away(classify, leak):
    result = evaluate(table(classify=classify).with_columns(leak=leak), "y", folds=2)
    assert list(result._study.giveaways) == ["leak"]
    assert "ignore='leak'" in result.findings[0].text


def test_a_sorted_file_gives_nothing_away():
    rows = table(classify=True).with_columns(kind=pl.col("a").rank() % 3).sort("y")
    assert "giveaway" not in findings(rows, k=9)


def test_a_sum_of_columns():
    assert "'a', 'b'" in findings(table(noise=0))["formula"].text.replace("'b', 'a'", "'a', 'b'")


@pytest.mark.parametrize("classify", [True, False])
def test_every_row_twice_scores_as_the_table_does(classify):
    once = table(150, classify=classify).with_columns(name=pl.format("case {}", pl.int_range(150)))
    single, double = (evaluate(rows, "y", folds=2) for rows in (once, pl.concat([once] * 2)))
    assert double.notes[0].startswith("Left out 150 rows as copies")
    assert double.scores.equals(single.scores)
    assert double.comparison.equals(single.comparison)


def test_some_copies_under_other_names_never_cross_the_split():
    source = np.random.default_rng(0).integers(0, 150, 300)
    rows = table(150)[source].with_row_index("id")
    result = evaluate(rows, "y", k=1, folds=2)
    assert sorted(source[[*result.train_rows, *result.test_rows]]) == sorted(set(source))


def test_rows_of_few_kinds_are_all_split_and_their_repeats_counted():
    rows = table(classify=True).with_columns(pl.col("a", "b").round())
    result = evaluate(rows, "y", k=5, folds=2)
    assert len(result.train_rows) + len(result.test_rows) == 300
    known = set(rows[result.train_rows].rows())
    repeats = sum(row in known for row in rows[result.test_rows].rows())
    finding = next(finding for finding in result.findings if finding.kind == "repeats")
    assert finding.text.startswith(f"{repeats} of 60 test rows")


def test_the_heart_table_gets_an_honest_score(shared):
    result = evaluate(read_table(shared / "data" / "awkward" / "heart.csv"), "target", folds=2)
    assert 300 <= len(result.train_rows) + len(result.test_rows) <= 305  # of 302 patients
    assert 0.7 < result.score < 0.93


def test_more_rows_help_only_where_the_curve_still_falls():
    assert "more_rows" in findings(table(noise=0), k=5)
    assert "enough_rows" in findings(table(1500, noise=2), k=30)


def test_scales_that_matter():
    rows = table().with_columns(pl.col("b") * 1000)
    assert "worse with raw columns" in findings(rows, k=5)["scaling"].title
    assert "better_model" in findings(rows, k=5, scale="none")


def test_a_rare_class_that_is_missed():
    assert "uneven_classes" in findings(table().with_columns(pl.col("y") > 2), k=40)


@pytest.mark.parametrize("wrong", [0, 1, 36, 154])
def test_the_interval_is_wilsons(wrong):
    target = Truth.read(pl.Series([True, False]), True, np.arange(2))
    interval = target.interval((np.arange(154) < wrong).astype(float), None)
    expected = stats.binomtest(154 - wrong, 154).proportion_ci(method="wilson")
    np.testing.assert_allclose(interval, expected, atol=1e-3)


def test_equal_models_are_seldom_told_apart():
    rng, fold_ids = np.random.default_rng(0), np.arange(200) % 5
    target = Truth.read(pl.Series([True, False]), True, np.arange(2))

    def model(error_rate):
        return FoldScores.of(target, (rng.random(200) < error_rate) * 1.0, fold_ids, pooled=False)

    assert sum(model(0.3).lead_over(model(0.3)) != 0 for _ in range(400)) <= 20
    assert sum(model(0.1).lead_over(model(0.35)) for _ in range(100)) >= 95


@pytest.mark.parametrize(("factor", "lead"), [(1.002, 0), (1.02, 1)])
def test_a_sure_but_trifling_difference_is_no_lead(factor, lead):
    target = Truth.read(pl.Series([0.0, 1.0]), False, np.arange(2))
    losses, fold_ids = np.random.default_rng(0).random(5000), np.arange(5000) % 5
    one, other = (
        FoldScores.of(target, x, fold_ids, pooled=False) for x in (losses, losses * factor)
    )
    assert one.lead_over(other) == lead


@pytest.mark.parametrize(("swing", "words"), [(0, "overfits"), (1, "is a little behind")])
def test_a_small_steady_loss_is_no_overfit_beside_a_larger_one_within_chance(swing, words):
    study = evaluate(table(), "y", k=8, ks=[1, 8], folds=3)._study
    best = study.compared.sweep.by_k[8]

    def worse(factors):
        return FoldScores.of(study.target, best.losses * factors, best.fold_ids, pooled=False)

    sweep = replace(study.compared.sweep, by_weights={"uniform": [worse(1.03), best]})
    swings = 1 + swing * np.array([0.9, -0.3, 0])[best.fold_ids]
    erratic = worse(swings)
    candidates = {key: study.compared.candidates[key] for key in ("uniform", "baseline")}
    candidates["rival"] = replace(candidates["uniform"], key="rival", validation=erratic)
    compared = replace(study.compared, sweep=sweep, candidates=candidates)
    study = replace(study, compared=compared)
    assert next(models.best_other_model(study)).kind == "too_close"
    assert f"k = 1 {words}" in next(models.choice_of_k(study)).text

    study.model.k_ = 1
    compared = replace(compared, chosen=replace(compared.chosen, validation=worse(1.03)))
    compared.candidates["rival"] = replace(candidates["rival"], validation=worse(2 - swings))
    study = replace(study, compared=compared)
    assert [f.kind for f in models.poor_k(study)] == ["overfit"]
    assert "too_close" not in [f.kind for f in models.best_other_model(study)]
