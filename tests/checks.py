"""Assertions that the tests of each engine share."""

import naive
import numpy as np
from numpy.testing import assert_array_equal

import nearkin


def assert_same(found, expected):
    assert_array_equal(found[1], expected[1])
    assert_array_equal(found[0], expected[0])


def pairs_of(graph):
    ends = zip(graph.indptr[:-1], graph.indptr[1:], strict=True)
    return [list(zip(graph.data[a:b], graph.indices[a:b], strict=True)) for a, b in ends]


def assert_like_full_matrix(points, queries, k, metric="euclidean", device="cpu", **options):
    """Searching gives, bit for bit, what sorting the full matrix of distances gives.

    This tests the filters where a NumPy formula would round differently or overflow.
    test_metrics.py holds that matrix to the formulas.
    """
    index, own = nearkin.Index(points, metric, device=device, **options), queries is None
    matrix = nearkin.distances(points if own else queries, points, metric, **options)
    expected = naive.nearest(matrix, k, own)
    assert_same(index.search(queries, k), expected)
    radii = np.nan_to_num(expected[0][:, -1], nan=0, posinf=np.inf, neginf=-np.inf)
    assert pairs_of(index.within(queries, radii)) == naive.within(matrix, radii, own)
