"""Bits that come eight to a byte."""

import naive
import numpy as np
import pytest
from checks import assert_same, pairs_of
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from nearkin import Index, distances, load

METRICS = ["hamming", "jaccard"]


def families(rng, n_rows, n_bytes, density=0.5):
    """Near copies of a few rows, with some exact copies and some rows of no bits or of all."""
    parents = rng.random((12, 8 * n_bytes)) < density
    parents[0], parents[1] = False, True
    flips = rng.random((n_rows, 8 * n_bytes)) < rng.choice([0, 0.02, 0.2], (n_rows, 1))
    return parents[rng.integers(12, size=n_rows)] ^ flips


@settings(max_examples=60)
@given(
    seed=st.integers(0, 2**32),
    metric=st.sampled_from(METRICS),
    n_rows=st.sampled_from([1, 15, 17, 300, 2500]),
    n_bytes=st.sampled_from([1, 3, 4, 5, 8, 9, 32, 130]),
    density=st.sampled_from([0.03, 0.5, 0.97]),
    k=st.integers(1, 120),
)
def test_answers_are_those_of_the_bits(seed, metric, n_rows, n_bytes, density, k):
    bits = families(np.random.default_rng(seed), n_rows + 7, n_bytes, density)
    codes = np.packbits(bits, axis=1)
    matrix = naive.distances(bits[:7], bits[7:], metric)
    assert_array_equal(distances(codes[:7], codes[7:], metric, packed=True), matrix)
    index = Index(codes[7:], metric, packed=True)
    expected = naive.nearest(matrix, min(k, n_rows))
    assert_same(index.search(codes[:7], min(k, n_rows)), expected)
    for radius in (0, expected[0][:, -1], np.inf):
        assert pairs_of(index.within(codes[:7], radius)) == naive.within(matrix, radius)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("mmap", [False, True])
def test_they_stay_packed_through_changes_and_files(metric, mmap, tmp_path):
    bits = np.random.default_rng(0).random((3000, 256)) < 0.3
    codes = np.packbits(bits, axis=1)
    index = Index(codes[:2990], metric, packed=True)
    index.add(codes[2990:])
    index.save(tmp_path / "index")
    assert (tmp_path / "index").stat().st_size < 3 * codes.nbytes
    index = load(tmp_path / "index", mmap=mmap)
    assert_array_equal(index.points, codes, strict=True)
    expected = naive.nearest(naive.distances(bits[:5], bits, metric), 4)
    assert_same(index.search(codes[:5].tolist(), 4), expected)


@pytest.mark.parametrize("row", [np.int8([3, -1]), [3, 256], [3, 0.5]])
def test_what_is_no_byte_is_refused(row):
    with pytest.raises(ValueError, match=r"points holds .* takes bytes"):
        Index(np.array([row]), "hamming", packed=True)
    with pytest.raises(ValueError, match=r"queries holds .* takes bytes"):
        Index(np.uint8([[1, 2]]), "jaccard", packed=True).search(row)


def test_other_metrics_take_no_packed_bits():
    with pytest.raises(ValueError, match="packed is hamming's and jaccard's"):
        Index(np.uint8([[1, 2]]), packed=True)
    with pytest.raises(ValueError, match="neither True nor False"):
        Index(np.uint8([[1, 2]]), "hamming", packed="no")
