"""`predict` for rare classes, groups and times: thresholds, rankings, sets and reasons."""

import numpy as np
import polars as pl
import pytest
from shell import invoke, records

import nearkin
from nearkin.cli import predictions
from nearkin.table_io.formats import decoding


@pytest.fixture
def claims(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    table = pl.DataFrame(
        {
            "policy": [f"P{n}" for n in range(900)],
            "family": np.arange(900) // 3,
            "year": rng.integers(2001, 2020, 900),
            "risk": rng.normal(size=900).round(3),
        }
    )
    is_large = table["risk"].to_numpy() + rng.normal(size=900) > 1.8
    table = table.with_columns(claim=np.where(is_large, ">=5K", "none"))
    table[:600].write_csv("past.csv")
    table[600:].drop("claim").write_csv("new.csv")
    invoke("fit", "past.csv", "--target", "claim", "-k", 25, "--group", "family", "--time", "year",
           "-o", "m.nearkin")  # fmt: skip
    model = nearkin.TableClassifier(25, group="family", time="year").fit(table[:600], "claim")
    return model, table[600:]


def test_a_threshold_and_sets_are_those_of_python(claims):
    model, new = claims
    asked = ["--threshold", ">=5K=0.15", "--sets", "--coverage", 0.8]
    found = records("predict", "m.nearkin", "new.csv", *asked)
    fitting = ["--target", "claim", "-k", 25, "--group", "family", "--time", "year"]
    assert found == records("predict", "past.csv", "new.csv", *fitting, *asked)
    model.set_params(threshold={">=5K": 0.15})
    assert [row["prediction"] for row in found] == model.predict(new).tolist()
    sets = [" | ".join(model.classes_[row]) for row in model.predict_set(new, 0.8)]
    assert [row["set"] for row in found] == sets


@pytest.mark.parametrize(("top", "number"), [("7", 0), ("none=7", 1)])
def test_the_top_rows_are_the_likeliest_over_all_batches(claims, monkeypatch, top, number):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(predictions, "_ROWS_AT_ONCE", 5)
    model, new = claims
    chances = model.predict_proba(new)[:, number]
    best = np.argsort(-chances, kind="stable")[:7]
    found = records("predict", "m.nearkin", "new.csv", "--top", top)
    assert [row["policy"] for row in found] == new["policy"].gather(best).to_list()
    assert [row[f"p_{model.classes_[number]}"] for row in found] == chances[best].tolist()


def test_a_saved_model_shows_the_drivers_and_everyones_values(claims):
    model, new = claims
    lines = records("predict", "m.nearkin", "new.csv", "--explain")
    expected = model.explain(new)
    for name in ("drivers", "query_risk", "risk", "year", "policy"):
        assert [line[name] for line in lines] == expected[name].to_list()
    shown = invoke("predict", "m.nearkin", "new.csv", "--explain", "--top", 1).stdout
    assert "driven by" in shown and "its values" in shown


def test_far_values_and_new_labels_get_one_remark_however_many_batches(claims, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 1000)
    claims[1].with_columns(risk=pl.col("risk") + 1000).write_csv("far.csv")
    said = invoke("predict", "m.nearkin", "far.csv", "--sets").stderr
    assert said.count("far outside") == 1 and "'risk' in 300 rows" in said


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--threshold 0.2", "not CLASS=P"),
        ("--threshold big=0.2", "no class"),
        ("--top many", "not a count"),
        ("--interval", "--sets"),
        ("--group family", "already fitted"),
    ],
)
def test_a_bad_call(claims, words, message):
    result = invoke("predict", "m.nearkin", "new.csv", *words.split())
    assert result.exit_code == 2 and message in result.stderr
