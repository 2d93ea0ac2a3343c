import numpy as np
import polars as pl
import pytest

from nearkin import TableRegressor, evaluate

N = 300
DAYS = np.datetime64("2020-01-01") + np.arange(N)


def walk(seed=0):
    steps = np.random.default_rng(seed).normal(size=N)
    return pl.DataFrame({"day": DAYS, "y": steps.cumsum()}).sample(N, shuffle=True, seed=0)


def kinds(result):
    return {finding.kind for finding in result.findings}


@pytest.mark.parametrize("options", [{}, {"k": 3, "folds": "loo"}], ids=str)
def test_a_random_walk_is_said_to_be_flattered(options):
    result = evaluate(walk(), "y", **{"folds": 3} | options)
    assert result.findings[0].kind == "runs_in_time"
    assert "time='day'" in result.findings[0].text
    assert "giveaway" not in kinds(result)
    assert "later dates" in result.summary(200).splitlines()[0]


def test_the_forward_score_is_of_the_latest_training_rows():
    result = evaluate(walk(), "y", k=3, folds=3)
    train = walk()[result.train_rows].sort("day")
    earlier, latest = train[:-48], train[-48:]
    misses = TableRegressor(k=3).fit(earlier, "y").predict(latest) - latest["y"].to_numpy()
    check = result.to_dict()["forward_check"]
    assert (check["column"], check["rows"]) == ("day", 48)
    assert check["forward"] == pytest.approx(np.sqrt(np.mean(misses**2)))
    assert check["forward"] > 2 * check["random"]


def test_a_split_by_time_needs_no_check():
    result = evaluate(walk(), "y", k=3, folds=3, time="day")
    assert result.forward_check is None
    assert not {"giveaway", "runs_in_time"} & kinds(result)


def test_classes_that_come_in_spells():
    result = evaluate({"day": DAYS, "y": np.arange(N) // 27 % 2 == 0}, "y", k=1, folds=3)
    assert "runs_in_time" in kinds(result)


@pytest.mark.parametrize("seed", range(3))
def test_dates_that_do_not_matter_get_no_warning(seed):
    x, noise = np.random.default_rng(seed).normal(size=(2, N))
    result = evaluate({"day": DAYS, "x": x, "y": x + noise}, "y", folds=3)
    assert not result.forward_check.flatters
    assert "runs_in_time" not in kinds(result)


def test_an_age_that_matters_is_no_trend():
    y = np.arange(N) + np.random.default_rng(0).normal(0, 40, N)
    assert evaluate({"BirthDate": DAYS, "y": y}, "y", k=9, folds=2).forward_check is None


def test_the_date_of_the_event_itself_is_still_a_giveaway():
    left = np.random.default_rng(0).random(N) < 0.4
    table = pl.DataFrame({"left_on": DAYS, "y": left}).with_columns(pl.when("y").then("left_on"))
    assert "giveaway" in kinds(evaluate(table, "y", k=3, folds=2))
