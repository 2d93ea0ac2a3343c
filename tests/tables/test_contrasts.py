"""Which columns make rows alike, and which make a row strange."""

from datetime import date

import numpy as np
import pytest

from nearkin import TableNeighbors


def test_sharing_a_rare_trait_counts_before_sharing_a_common_one():
    table = {
        "common": ["x"] * 9 + ["y"],
        "rare": ["r", "r"] + ["s"] * 8,
        "born": [date(2000, 1, 1), date(2003, 1, 1)] + [date(2010, 1, 1)] * 8,
        "unknown": [None, None, *range(8)],
        "kg": [50.0, 61.5, 50, 50, 50, 50, 50, 50, 50, 70],
    }
    found = TableNeighbors().fit(table).similar(row=0, k=1, explain=True)
    assert found["alike", "differs"].row(0) == ("born, rare, common", "kg (61.5 vs 50)")


def test_like_compares_only_the_given_columns():
    model = TableNeighbors().fit({"a": [1, 5, 9], "b": [7, 0, 3], "c": ["u", "v", "u"]})
    found = model.similar(like={"a": 1, "c": "w"}, k=1, explain=True)
    assert found["alike", "differs"].row(0) == ("a", "c (u vs w)")


@pytest.mark.parametrize("n_labels", [2, 400])  # one-hot, then numbered
def test_outliers_against_a_naive_search(n_labels):
    random = np.random.default_rng(0)
    numbers, labels = random.normal(size=(600, 3)), random.integers(0, n_labels, 600)
    numbers[17, 1] = 30
    table = dict(zip("abc", numbers.T, strict=True)) | {"label": [f"l{i}" for i in labels]}
    found = TableNeighbors().fit(table).outliers(20, k=4)

    z = numbers / numbers.std(axis=0, ddof=1)
    squares = ((z[:, None] - z) ** 2).sum(axis=2) + 2 * (labels[:, None] != labels)
    means = np.sort(np.sqrt(squares))[:, 1:5].mean(axis=1)
    assert found["row"].to_list() == np.argsort(-means)[:20].tolist()
    np.testing.assert_allclose(found["distance"], np.sort(means)[::-1][:20])
    assert found["why"][0].startswith("b (30 vs ") and "," not in found["why"][0]


def test_row_numbers_hold_when_rows_with_gaps_are_dropped():
    table = {"a": [None, 1, 2, 3, 50], "b": [1.0, 1, 2, 1, 2]}
    found = TableNeighbors(missing="drop").fit(table).outliers(1, k=1)
    assert found["row", "why"].row(0) == (4, "a (50 vs 2)")
