"""Whole numbers that float64 cannot hold."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from nearkin import Index, distances

BIG = 2**60
FORMS = {
    "int64": lambda numbers: np.array([[1, n] for n in numbers]),
    "negative": lambda numbers: np.array([[1, -n] for n in numbers]),
    "uint64": lambda numbers: np.array([[1, 2**63 + n] for n in numbers], np.uint64),
    "beside floats": lambda numbers: [[0.5, n] for n in numbers],
    "beyond 64 bits": lambda numbers: [[1, n << 10] for n in numbers],
    "pandas": lambda numbers: pd.DataFrame({"a": 0.5, "b": numbers}),
    "polars": lambda numbers: pl.DataFrame({"a": 0.5, "b": numbers}),
    "arrow": lambda numbers: pa.table({"a": [0.5] * len(numbers), "b": numbers}),
    "column of lists": lambda numbers: pd.Series([[0.5, n] for n in numbers]),
    "sparse": lambda numbers: sparse.csr_array([[1, n] for n in numbers]),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_numbers_that_would_become_equal_are_refused(form):
    rows = form([BIG + 1, BIG + 2])
    index = Index(np.zeros((1, 2)))
    for call in (Index, distances, lambda b: distances([0, 0], b), index.add, index.search):
        with pytest.raises(ValueError, match=r"beyond 2\*\*53.*packed=True"):
            call(rows)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_other_rounding_gets_a_remark_and_numbers_that_fit_get_none(form, caplog):
    assert Index(form([BIG, BIG + 4096])).search()[0].min() >= 4096
    assert not caplog.text
    assert Index(form([BIG + 1, BIG + 4097])).search()[0].min() >= 4096
    assert "are rounded" in caplog.text


@pytest.mark.parametrize(("metric", "options"), [("hamming", {}), ("mixed", {"levels": [9]})])
@given(st.integers(-(2**63), 2**63 - 1) | st.sampled_from([-(2**63), 2**63 - 1, 2**53, 2**53 + 1]))
def test_a_label_is_refused_exactly_if_it_would_be_rounded(metric, options, number):
    index = Index([[float(number)]], metric, **options)
    if float(number) == number:
        assert index.search([number])[0] == 0
    else:
        with pytest.raises(ValueError, match=str(number)):
            index.search([number])


def test_large_floats_are_what_they_are(caplog):
    rows = [[1e300, np.nan], [2.0**60, 1]]
    for form in (list, pd.DataFrame):
        assert Index(form(rows), "nan_euclidean").search()[1].tolist() == [[1], [0]]
    assert not caplog.text


def test_the_remedy_for_hashes_tells_them_apart():
    hashes = np.array([[2**63 + 1], [2**63 + 2]], np.uint64)
    assert Index(hashes.view(np.uint8), "hamming", packed=True).search()[0].min() == 2 / 64
