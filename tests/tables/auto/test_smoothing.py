"""Probabilities from the shares of a vote."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearkin.tables.auto.neighbours.smoothing import HeldOutVotes, Smoothing


def test_the_default_adds_one_vote():
    shares = np.array([[1, 0, 0], [0.25, 0.75, 0]])
    found = Smoothing().apply(shares, np.array([1, 4]), None)
    np.testing.assert_allclose(found, [np.array([4, 1, 1]) / 6, np.array([4, 10, 1]) / 15])


def test_the_rule_is_the_documented_one():
    smoothing = Smoothing(k=10, prior=0.03, power=2, base_share=0.5, output_classes=np.array([1]))
    found = smoothing.apply(np.array([[0.2, 0.8]]), np.array([7]), np.array([[0.6]]))
    squares = np.array([0.315, 0.715]) ** 2
    np.testing.assert_allclose(found[0], squares / squares.sum())


def test_a_vote_of_many_tied_rows_keeps_its_shares():
    smoothing = Smoothing(k=8, prior=0.1, power=2, base_share=0.9, output_classes=np.array([0]))
    found = smoothing.apply(np.array([[0.7, 0.3]]), np.array([800]), np.array([[1.0]]))
    np.testing.assert_allclose(found, [[0.7, 0.3]], atol=0.01)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(2, 12), st.floats(0, 1), st.floats(1 / 3, 3), st.integers(0, 99))
def test_no_class_is_impossible_and_the_winner_stays(n_classes, base_share, power, seed):
    rng = np.random.default_rng(seed)
    counts = rng.multinomial(4, np.full(n_classes, 1 / n_classes), 50)  # with many ties
    outputs = rng.permutation(n_classes)[: rng.integers(1, n_classes + 1)]
    base = rng.uniform(-1, 1.5, (50, len(outputs)))
    n_votes = rng.uniform(1, 20, 50)
    smoothing = Smoothing(8, 1e-4, power, base_share, outputs)
    found = smoothing.apply(counts / 4, n_votes, base)
    assert (found > 0).all()
    np.testing.assert_allclose(found.sum(axis=1), 1)
    np.testing.assert_array_equal(found.argmax(axis=1), counts.argmax(axis=1))
    np.testing.assert_array_equal(smoothing.apply(counts[:1] / 4, n_votes[:1], base[:1]), found[:1])


@pytest.mark.parametrize("base_is_right", [True, False])
def test_fitting_leans_on_the_source_that_is_right(base_is_right):
    rng = np.random.default_rng(0)
    right, unrelated = rng.dirichlet(np.ones(3) / 2, (2, 2000))
    truth = rng.multinomial(1, right).argmax(axis=1)
    shares, base = (unrelated, right) if base_is_right else (right, unrelated)
    smoothing = Smoothing.fit(HeldOutVotes(shares, base, truth, np.ones(2000)), 8, np.arange(3))
    assert smoothing.base_share == pytest.approx(0.9 if base_is_right else 0, abs=0.05)
    assert smoothing.power == pytest.approx(1, abs=0.25)
