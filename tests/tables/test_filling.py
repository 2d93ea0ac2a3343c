from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.impute import KNNImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from nearkin import TableImputer


def test_it_beats_the_usual_imputers():
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 600))
    numbers = np.column_stack([a, b, a * b, a + b, noise])
    numbers /= numbers.std(axis=0)
    labels = np.array(["low", "mid", "high"])[np.digitize(a, [-0.5, 0.5])]
    hidden = rng.random((600, 6)) < 0.1
    gappy = np.where(hidden[:, :5], np.nan, numbers)
    table = pl.DataFrame(gappy, orient="row").with_columns(
        label=pl.Series(labels).set(pl.Series(hidden[:, 5]), None)
    )
    filled = TableImputer().fit_transform(table)
    ours, theirs = filled[:, :5].to_numpy(), KNNImputer().fit_transform(gappy)
    assert ((ours - numbers) ** 2).sum() < 0.8 * ((theirs - numbers) ** 2).sum()
    np.testing.assert_array_equal(ours[~hidden[:, :5]], numbers[~hidden[:, :5]])
    assert np.mean((filled["label"].to_numpy() == labels)[hidden[:, 5]]) > 0.85


@pytest.mark.parametrize("n_rows", [40, 130])
def test_it_beats_knn_on_small_noisy_tables(n_rows):
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(n_rows, 2)) @ rng.normal(size=(2, 10)) + rng.normal(
        size=(n_rows, 10)
    )
    numbers /= numbers.std(axis=0)
    gappy = np.where(rng.random(numbers.shape) < 0.1, np.nan, numbers)
    ours, theirs = (imputer.fit_transform(gappy) for imputer in (TableImputer(), KNNImputer()))
    assert ((ours - numbers) ** 2).sum() < ((theirs - numbers) ** 2).sum()


def twins(first, second):
    """Two groups of equal rows, each with a gap."""
    return [first, first, None, second, second, None]


def whole(first, second):
    return [first] * 3 + [second] * 3


@pytest.mark.parametrize(
    ("pair", "dtype"),
    [
        ((1.5, 8.5), pl.Float32),
        (("a", "b"), pl.Categorical),
        (("a", "b"), pl.Enum(["b", "a"])),
        ((True, False), pl.Boolean),
        ((date(2020, 1, 1), date(2024, 5, 5)), pl.Date),
        ((7, 7), pl.Int64),
    ],
)
def test_polars_types_are_kept(pair, dtype):
    table = pl.DataFrame({"x": whole(0.5, 9.5), "v": pl.Series(twins(*pair), dtype=dtype)})
    filled = TableImputer().fit_transform(table)["v"]
    assert (filled.to_list(), filled.dtype) == (whole(*pair), dtype)


@pytest.mark.parametrize(
    ("pair", "dtype", "result"),
    [
        ((1.5, 8.5), "float32", "float32"),
        ((1, 8), "Int64", "Int64"),
        (("a", "b"), "str", "str"),
        ((3, 4), "category", "category"),
        ((True, False), "category", "category"),
        ((True, False), "boolean", "boolean"),
        (("2020-01-01", "2024-05-05"), "datetime64[s, Asia/Tokyo]", "datetime64[s, Asia/Tokyo]"),
    ],
)
def test_pandas_keeps_its_index_and_types(pair, dtype, result):
    def frame(cells, dtype):
        return pd.DataFrame({0: whole(0.5, 9.5), 1: pd.Series(cells, dtype=dtype)}).set_axis(
            list("uuvwxy")
        )

    table = frame(twins(*pair), dtype)
    pd.testing.assert_frame_equal(TableImputer().fit_transform(table), frame(whole(*pair), result))
    assert table[1].isna().sum() == 2


def test_new_rows_are_filled_from_the_training_rows_alone(caplog):
    train = {"id": list("abcdef"), "x": whole(0.5, 9.5), "v": whole(1, 8), "none": [None] * 6}
    new = {"V": [None, 500], "x": [9.5, 9.5], "id": [None, "z"], "none": [None, None]}
    assert TableImputer().fit(train).transform(new) == new | {"V": [8, 500]}
    assert "Left the gaps in 'none'" in caplog.text


def test_a_lone_column_gets_its_mean_or_commonest_value():
    assert TableImputer().fit_transform({"x": [1.5, None, 4.1]}) == {"x": [1.5, 2.8, 4.1]}
    assert TableImputer().fit_transform({"c": ["b", "a", "b", None]})["c"][3] == "b"


def test_a_wide_array_in_a_pipeline():
    x = np.random.default_rng(0).normal(size=(150, 50))
    x[:, 0] = x[:, 49]
    gappy = x.copy()
    gappy[:5, 0] = np.nan
    pipeline = make_pipeline(TableImputer(), LinearRegression()).fit(gappy, x[:, 1])
    np.testing.assert_allclose(pipeline[0].transform(gappy), x, atol=0.05)
