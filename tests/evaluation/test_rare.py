import json

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from sklearn import metrics

from nearkin import evaluate
from nearkin.evaluation.rare import choose_threshold


def claims(n=1200, noise=1.5, seed=0):
    rng = np.random.default_rng(seed)
    a, b, luck = rng.normal(size=(3, n))
    risk = a + b / 2 + noise * luck
    return pl.DataFrame(
        {"a": a, "b": b, "y": np.where(risk > np.quantile(risk, 0.93), "Yes", "No")}
    )


def findings(result):
    return {finding.kind: finding for finding in result.findings}


@pytest.fixture(scope="module")
def result():
    return evaluate(claims(), "y", folds=3)


@pytest.fixture(scope="module")
def tested(result):
    """Which test rows are of the rare class, and its probability for each."""
    test = claims()[result.test_rows]
    return test["y"].to_numpy() == "Yes", result.model.predict_proba(test)[:, 1]


def test_the_rare_class_is_scored_on_the_test_rows(result, tested):
    truth, shares = tested
    [line] = result.rare_classes.to_dicts()
    assert (line["class"], line["rows"]) == ("Yes", truth.sum())
    assert line["share"] == pytest.approx(0.07, abs=0.002)
    assert line["recall"] == metrics.recall_score(truth, result.predictions == "Yes")
    expected = metrics.average_precision_score(truth, shares)
    assert line["average_precision"] == pytest.approx(expected)
    assert json.loads(result.to_json())["rare_classes"] == [line]
    assert f"{expected:.3f}" in repr(result)
    assert f"{line['lift']:.1f}x" in result.to_html()


def test_a_good_ranking_is_skill_and_noise_is_not(result):
    assert "no_skill" not in findings(result)
    assert "ROC AUC" in findings(result)["ranks_only"].text
    assert "ranks best" in findings(result)["best_k"].title
    noise = evaluate(claims(noise=1e6), "y", folds=3)
    assert findings(noise).keys() <= {"no_skill", "uneven_classes"}
    assert "no_skill" in findings(noise)


def test_the_suggested_threshold_does_what_it_says(result, tested):
    truth, shares = tested
    suggested = result.suggested_threshold
    chosen = shares >= suggested.value
    assert suggested.precision == pytest.approx(metrics.precision_score(truth, chosen))
    assert suggested.recall == pytest.approx(metrics.recall_score(truth, chosen))
    assert suggested.accuracy == pytest.approx(np.mean(truth == chosen))
    assert f"threshold={{'Yes': {suggested.value}}}" in result.summary(30)


def test_the_suggestion_can_be_pasted(result):
    suggested = result.suggested_threshold
    again = evaluate(claims(), "y", folds=3, threshold={suggested.label: suggested.value})
    assert again.score == pytest.approx(suggested.accuracy)
    assert again.rare_classes["precision", "recall"].row(0) == (
        suggested.precision,
        suggested.recall,
    )
    assert again.suggested_threshold is None
    assert again.comparison.filter("used")["key"].item() == "threshold"
    assert not {"no_skill", "overfit"} & findings(again).keys()


def test_the_test_rows_do_not_choose_the_threshold(result):
    is_test = pl.int_range(pl.len()).is_in(result.test_rows.tolist())
    changed = claims().with_columns(pl.when(is_test).then(-pl.col("a")).otherwise("a"))
    other = evaluate(changed, "y", folds=3).suggested_threshold
    assert other.value == result.suggested_threshold.value
    assert other.recall < result.suggested_threshold.recall


def test_the_threshold_has_the_best_f1_or_is_none():
    shares = np.repeat([0.02, 0.25, 0.6], [300, 60, 10])
    truth = np.repeat([False, True, False, True], [300, 40, 20, 10])
    assert 0.02 < choose_threshold(truth, shares, shares > 0.5) <= 0.25
    assert choose_threshold(truth, shares, shares > 0.1) is None
    assert choose_threshold(truth, 1 - shares, shares > 0.5) is None


def test_the_figures_draw_the_test_rows(result, tested, tmp_path):
    truth, shares = tested
    recall, precision = result.plot_precision_recall(Figure().add_subplot()).lines[0].get_data()
    area = np.diff(recall) @ precision[1:]
    assert area == pytest.approx(metrics.average_precision_score(truth, shares))
    predicted, _ = result.plot_calibration(Figure().add_subplot()).lines[1].get_data()
    assert predicted[0] < shares.mean() < predicted[-1]
    assert {"precision_recall", "calibration"} < {p.stem for p in result.save_plots(tmp_path)}


@pytest.mark.filterwarnings("error")
def test_several_rare_classes_with_few_or_no_test_rows():
    y = np.repeat(["usual", "often", "seldom", "<few>", "once"], [300, 100, 60, 6, 1])
    x = np.unique(y, return_inverse=True)[1] + np.random.default_rng(0).normal(size=len(y)) / 2
    result = evaluate({"x": x, "y": y}, "y", k=9, folds=2)
    assert result.rare_classes["class"].to_list() == ["seldom", "often", "<few>", "once"]
    assert result.rare_classes.row(-1)[2:] == (0, None, None, None, None)
    assert "'<few>', 'once'" in findings(result)["few_rare_rows"].text
    assert "<few>" not in result.to_html()


@pytest.mark.filterwarnings("error")
def test_the_only_rare_class_has_no_test_row():
    result = evaluate(
        {"x": np.arange(200) ** 1.1, "y": np.arange(200) == 7}, "y", k=3, folds=2, time="x"
    )
    assert "True has no test row" in findings(result)["few_rare_rows"].text
    assert result.suggested_threshold is None
    assert "No test row" in result.plot_calibration(Figure().add_subplot()).texts[0].get_text()


def test_even_classes_have_no_rare_one():
    result = evaluate(claims(100).with_columns(y=pl.col("a") > 0), "y", k=3, folds=2)
    assert result.rare_classes is None
    assert "Rare class" not in repr(result)
