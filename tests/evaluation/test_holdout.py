import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearkin import evaluate
from nearkin.evaluation.splits import split_rows


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 2)) * [1, 100]
    return pl.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": x[:, 0] + rng.normal(size=60)})


@settings(max_examples=50, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(0, 4), min_size=10, max_size=80), st.floats(0.05, 0.7), st.integers(0, 99)
)
def test_each_class_gives_its_share(classes, test_size, seed):
    classes = np.array(classes)
    train, test = split_rows(len(classes), test_size, seed, classes)
    assert sorted([*train, *test]) == list(range(len(classes)))
    due = np.bincount(classes, minlength=5) * len(test) / len(classes)
    assert (abs(np.bincount(classes[test], minlength=5) - due) < 1).all()


def test_scores_match_the_naive_ones(table):
    result = evaluate(table, "y", k=3, test_size=0.25)
    train, test = (table[rows].to_numpy() for rows in (result.train_rows, result.test_rows))
    apart = (test[:, None, :2] - train[:, :2]) / train[:, :2].std(axis=0, ddof=1)
    guesses = train[np.argsort((apart**2).sum(axis=2))[:, :3], 2].mean(axis=1)
    expected = [np.mean((test[:, 2] - guess) ** 2) for guess in (guesses, train[:, 2].mean())]
    assert len(test) == 15
    np.testing.assert_allclose(result.scores["mse"], expected)


def test_a_test_row_cannot_change_another_prediction(table):
    before = evaluate(table, "y")
    table[int(before.test_rows[0]), "b"] = 1e9
    table[int(before.test_rows[0]), "y"] = 1e9
    np.testing.assert_array_equal(evaluate(table, "y").predictions[1:], before.predictions[1:])


def test_the_seed_picks_the_split(table):
    rows = [evaluate(table, "y", seed=seed).test_rows.tolist() for seed in (1, 1, 2)]
    assert rows[0] == rows[1] != rows[2]


def test_the_target_never_enters_the_distance(table):
    assert evaluate(table, "y", columns=["a", "y"]).model.roles_.used == ["a"]


def test_few_whole_values_are_classes_unless_told(table, caplog):
    table = table.with_columns(y=(pl.col("a") > 0).cast(pl.Int64))
    assert evaluate(table, "y").task == "classify"
    assert "task='regress'" in caplog.text
    assert evaluate(table, "y", task="regress").task == "regress"


@pytest.mark.parametrize(("size", "message"), [(0, "between 0 and 1"), (0.99, "too few")])
def test_bad_test_size(table, size, message):
    with pytest.raises(ValueError, match=message):
        evaluate(table, "y", test_size=size)
