"""What scikit-learn, threads and the stated limits ask of every table model."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

from nearkin import TableClassifier, TableImputer, TableRegressor


def cannot_apply(model):
    if isinstance(model, TableImputer):
        return {}
    return {
        "check_sample_weight_equivalence_on_dense_data": (
            "A weight multiplies a row's vote, so that only the weights' ratios matter. "
            "Repeated rows would take more of the k places, or count once as copies."
        )
    }


@parametrize_with_checks(
    [TableClassifier(), TableRegressor(), TableClassifier(3), TableRegressor(3), TableImputer()],
    expected_failed_checks=cannot_apply,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.sampled_from([None, 1, 7]), st.sampled_from([2**-40, 128, 2**40]))
def test_only_the_ratios_of_weights_matter_and_zero_leaves_a_row_out(seed, k, factor):
    rng = np.random.default_rng(seed)
    table = pl.DataFrame({"x": rng.normal(size=60), "label": rng.choice(list("abc"), 60)})
    y, weights = table["x"][:40].to_numpy() + rng.normal(size=40), rng.choice([0, 1, 2, 20], 40)
    kept, model = np.flatnonzero(weights), TableRegressor(k)
    found = clone(model).fit(table[:40], y, weights * factor).predict(table[40:])
    expected = model.fit(table[kept], y[kept], weights[kept]).predict(table[40:])
    np.testing.assert_allclose(found, expected)


def test_a_weight_multiplies_a_vote():
    model = TableRegressor(2).fit({"x": [0.5, 1.5, 2.5]}, [10, 20, 90], [100, 300, 600])
    np.testing.assert_allclose(model.predict({"x": [0]}), [17.5])


@pytest.mark.parametrize("k", [None, 2])
@pytest.mark.parametrize("weight", [1e-300, 1e300])
@pytest.mark.filterwarnings("error")
def test_extreme_weights_give_finite_answers(k, weight):
    x = np.random.default_rng(0).normal(size=(40, 2))
    model = TableRegressor(k).fit(x, x[:, 0], weight * np.logspace(-8, 8, 40))
    assert np.isfinite(model.predict(x)).all()


def test_measurements_are_not_classes_but_half_stars_are():
    table = {"x": np.arange(8) / 3}
    assert TableClassifier().fit(table, [0.5, 4.5] * 4).classes_.tolist() == [0.5, 4.5]
    with pytest.raises(ValueError, match=r"continuous, with values such as 0\.25"):
        TableClassifier().fit(table, np.arange(8) / 4)
    with pytest.raises(ValueError, match="infinity"):
        TableClassifier().fit(table, [0, np.inf] * 4)


def test_columns_of_unequal_length():
    with pytest.raises(ValueError, match="differ in length"):
        TableImputer().fit({"a": [1, 2, 3], "b": [1, 2]})


@pytest.mark.parametrize("wrap", [np.asarray, pd.DataFrame, lambda x: dict(enumerate(x.T))])
def test_too_many_columns_are_refused(wrap):
    with pytest.raises(ValueError, match="100,001 columns, and the limit is 100,000"):
        TableRegressor().fit(wrap(np.zeros((2, 100_001))), [1, 2])


def test_too_many_categories_or_classes_are_refused():
    table = pl.select(
        shop=pl.format("shop {}", pl.int_range(1_000_001)), x=pl.int_range(1_000_001) / 3
    )
    with pytest.raises(ValueError, match="'shop' has 1,000,001 categories"):
        TableRegressor(columns="shop").fit(table, table["x"])
    with pytest.raises(ValueError, match="1,000,001 classes, and the limit is 100,000"):
        TableClassifier().fit(table[["x"]], table["shop"])


@pytest.mark.parametrize("k", [None, 4])
def test_threads_share_a_model(k):
    """The first calls also race to work out what a model leaves until it is needed."""
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"x": rng.normal(size=300), "c": rng.choice(list("abc"), 300)})
    gappy = table.with_columns(x=pl.when(pl.col("x") < 1).then("x"))
    y = table["x"].to_numpy() + rng.normal(size=300)

    def calls():
        number, label = TableRegressor(k).fit(table, y), TableClassifier(k).fit(table, y > 0)
        imputer = TableImputer().fit(gappy)
        return [
            lambda: number.predict_interval(table),
            lambda: number.feature_importances_,
            lambda: label.predict_set(table),
            lambda: label.explain(table)["weight"],
            lambda: imputer.transform(gappy)["x"],
        ]

    expected = [call() for call in calls()]
    with ThreadPoolExecutor(6) as pool:
        futures = [[pool.submit(call) for _ in range(6)] for call in calls()]
    for group, answer in zip(futures, expected, strict=True):
        for future in group:
            np.testing.assert_array_equal(future.result(), answer)
