import numpy as np
import polars as pl
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from nearkin.evaluation.splits import Splitter

quick = settings(max_examples=60)
keys = st.lists(st.integers(0, 6), min_size=10, max_size=80).map(np.array)
shares, seeds = st.floats(0.05, 0.9), st.integers(0, 99).map(np.random.default_rng)


@quick
@given(keys, shares, seeds)
def test_each_class_gives_its_share(classes, share, random):
    splitter, rows = Splitter.of_classes(pl.Series(classes)), np.arange(len(classes))
    folds = splitter.folds(rows, 4, random)
    assert sorted(np.concatenate([fold.held for fold in folds])) == rows.tolist()
    train, held = splitter.split(rows, share, random)
    assert sorted([*train, *held]) == rows.tolist()
    counts = np.bincount(classes, minlength=7)
    for part, due in [(held, len(held) / len(rows)), *((fold.held, 1 / 4) for fold in folds)]:
        assert (abs(np.bincount(classes[part], minlength=7) - counts * due) < 1).all()


@quick
@given(keys, shares, seeds)
def test_a_group_stays_on_one_side(groups, share, random):
    assume(len(set(groups)) > 1)
    splitter, rows = Splitter.of_groups(pl.Series("g", groups)), np.arange(len(groups))
    folds = [*splitter.folds(rows, 3, random), *splitter.leave_one_out(rows, 99, random)]
    for train, held in [splitter.split(rows, share, random), *folds]:
        assert 0 < len(held) < len(rows) == len(train) + len(held)
        assert not set(groups[train]) & set(groups[held])


def test_a_giant_group_does_not_swamp_the_test():
    splitter = Splitter.of_groups(pl.Series("g", [0] * 60 + [*range(1, 21)] + [None] * 20))
    for seed in range(10):
        assert len(splitter.split(np.arange(100), 0.25, np.random.default_rng(seed)).held) == 25


@quick
@given(keys, shares, seeds)
def test_time_never_learns_from_the_future(times, share, random):
    assume(len(set(times)) > 1)
    splitter, rows = Splitter.of_times(pl.Series("t", times)), np.arange(len(times))
    test = splitter.split(rows, share, random)
    assert len(test.train) + len(test.held) == len(rows)
    for train, held in [
        test,
        splitter.reshuffled(rows, 0.2, random),
        *splitter.folds(rows, 4, random),
    ]:
        assert times[train].max() < times[held].min()
