import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from sklearn import metrics

from nearkin.evaluation.ranking import Ranking, is_above_chance

tied_rows = st.lists(st.tuples(st.booleans(), st.integers(0, 5)), min_size=2, max_size=60)


@settings(max_examples=40)
@given(tied_rows)
def test_scores_match_naive_ones_through_ties(rows):
    truth, levels = map(np.array, zip(*rows, strict=True))
    assume(0 < truth.sum() < len(truth))
    shares = levels / 5
    ranking = Ranking.of(truth, shares)
    assert ranking.auc_terms().mean() == pytest.approx(metrics.roc_auc_score(truth, shares))
    expected = metrics.average_precision_score(truth, shares)
    assert ranking.average_precision() == pytest.approx(expected)
    # With ten of each row, the top tenth is whole. A tied row is worth the mean of its tie.
    worth = np.array([truth[shares == share].mean() for share in shares]).repeat(10)
    top = worth[np.argsort(-shares.repeat(10))][: len(truth)]
    assert ranking.lift() == pytest.approx(top.mean() / truth.mean())
    predicted, actual, counts = ranking.calibration()
    assert (np.diff(predicted) > 0).all()
    assert [counts.sum(), actual @ counts] == pytest.approx([len(truth), truth.sum()])
    assert predicted @ counts == pytest.approx(shares.sum())


def test_two_sets_of_rows_together_show_what_neither_does():
    part = (0.68, np.arange(160) < 20)
    assert not is_above_chance([part])
    assert is_above_chance([part, part])
    assert not is_above_chance([part, (0.45, part[1])])


@pytest.mark.parametrize("n_positives", [1, 5, 50])
def test_noise_seldom_beats_chance(n_positives):
    rng = np.random.default_rng(0)
    truth = np.arange(400) < n_positives
    assert sum(Ranking.of(truth, rng.random(400)).beats_chance() for _ in range(300)) <= 5
