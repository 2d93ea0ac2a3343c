"""Adding, removing, filtering, saving and loading give what a plain search of the rows gives."""

import pickle
import tempfile
import threading
from pathlib import Path

import naive
import numpy as np
import pytest
import shapes
from checks import assert_same, pairs_of
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from numpy.testing import assert_array_equal
from scipy import sparse

import nearkin
from nearkin import Index
from nearkin.search.segments import snapshot, spec

SEEDS = st.integers(0, 2**32)


def expected_pairs(matrix, eligible):
    """For each query, the (distance, row) of its eligible rows, nearest first."""
    return [
        sorted((distances[row], row) for row in np.flatnonzero(mask))
        for distances, mask in zip(matrix, eligible, strict=True)
    ]


def found_pairs(found):
    return [list(zip(*one, strict=True)) for one in zip(*found, strict=True)]


def names(rows):
    return [f"n°{row}" for row in rows]


def dense(points):
    return points.toarray() if sparse.issparse(points) else points


@pytest.fixture
def never_rebuilt(monkeypatch):
    """Small indexes are rebuilt at once, which would leave the search's own filters untested."""
    monkeypatch.setattr(spec, "_BUILD_COST", 1e15)
    monkeypatch.setattr(snapshot, "_MANY_CHANGES", np.inf)
    monkeypatch.setattr(snapshot, "_MOST_REMOVED", 1)


class ChangingIndex(RuleBasedStateMachine):
    """Whole numbers tie often and round never, so answers have to be equal."""

    @initialize(
        seed=SEEDS,
        width=st.sampled_from([2, 9]),
        metric=st.sampled_from(["euclidean", "manhattan", "dot"]),
        form=st.sampled_from([np.asarray, np.asarray, sparse.csr_array]),
        build_cost=st.sampled_from([0, 1e5, 1e15, 1e15]),
    )
    def build(self, seed, width, metric, form, build_cost):
        never = {"_MANY_CHANGES": np.inf, "_MOST_REMOVED": 0.75} if build_cost == 1e15 else {}
        self.patch = pytest.MonkeyPatch()
        self.patch.setattr(spec, "_BUILD_COST", build_cost)
        for name, value in never.items():
            self.patch.setattr(snapshot, name, value)
        self.folder = tempfile.TemporaryDirectory()
        self.rng, self.width, self.metric = np.random.default_rng(seed), width, metric
        self.points = self.draw(int(self.rng.choice([0, 1, 30, 700])))
        self.alive = np.ones(len(self.points), bool)
        self.index = Index(form(self.points), metric, ids=names(range(len(self.points))))

    def teardown(self):
        if hasattr(self, "patch"):
            self.patch.undo()
            self.folder.cleanup()

    def draw(self, count):
        return self.rng.integers(-1, 3, (count, self.width)).astype(float)

    @rule(count=st.sampled_from([0, 1, 3, 40, 300]), dtype=st.sampled_from(["i1", "f4", "f8"]))
    def add(self, count, dtype):
        new = self.draw(count)
        rows = [len(self.points) + i for i in range(count)]
        assert self.index.add(new.astype(dtype), ids=names(rows)).tolist() == rows
        self.points, self.alive = np.r_[self.points, new], np.r_[self.alive, np.ones(count, bool)]

    @rule(share=st.sampled_from([0.02, 0.3, 0.3, 0.9, 1]))
    def remove(self, share):
        gone = np.flatnonzero(self.alive & (self.rng.random(len(self.alive)) < share))
        self.index.remove(self.rng.permutation(gone))
        self.alive[gone] = False

    @rule(mmap=st.booleans())
    def save_and_load(self, mmap):
        self.index.save(path := Path(self.folder.name, "index.nearkin"))
        self.index = nearkin.load(path, mmap=mmap)

    @rule()
    def pickle(self):
        self.index = pickle.loads(pickle.dumps(self.index))

    @precondition(lambda self: self.alive.sum() > 1)
    @rule(
        own=st.booleans(),
        share=st.sampled_from([None, 0.05, 0.6]),
        labels=st.sampled_from([None, [0, 1], list("abcdefg"), range(150)]),
        same_group=st.booleans(),
        k=st.sampled_from([1, 4, 100]),
    )
    def search_with_filters(self, own, share, labels, same_group, k):
        own = own and self.alive.sum() < 200
        queries, filters = self.points[self.alive] if own else self.draw(7), {}
        eligible = np.tile(self.alive, (len(queries), 1))
        if own:
            eligible[np.arange(len(queries)), np.flatnonzero(self.alive)] = False
        if share:
            filters["allowed"] = self.rng.random(len(self.alive)) < share
            eligible &= filters["allowed"]
        if labels:
            filters["groups"] = self.rng.choice(labels, len(self.alive))
            asking = filters["groups"][self.alive] if own else self.rng.choice(labels, 7)
            filters |= {} if own else {"query_groups": asking}
            filters["same_group"] = same_group
            eligible &= (asking[:, None] == filters["groups"]) == same_group
        pairs = expected_pairs(naive.distances(queries, self.points, self.metric), eligible)
        asked = None if own else queries
        if eligible.sum(axis=1).min() < k:
            with pytest.raises(ValueError, match="asks for more neighbours"):
                self.index.search(asked, k, **filters)
        else:
            assert found_pairs(self.index.search(asked, k, **filters)) == [p[:k] for p in pairs]
        inside = [[pair for pair in one if pair[0] <= 2] for one in pairs]
        bounded = self.index.search(asked, k, max_distance=2, **filters)
        assert found_pairs(bounded) == [(one + [(np.inf, -1)] * k)[:k] for one in inside]
        assert self.index.count(asked, 2, **filters).tolist() == [len(one) for one in inside]
        if own:  # The graph has a line for each row number.
            lines = iter(inside)
            inside = [next(lines) if alive else [] for alive in self.alive]
        graph = self.index.within(asked, 2, **filters)
        assert graph.shape == (len(inside), len(self.alive))
        assert pairs_of(graph) == inside
        by_row = [sorted(one, key=lambda pair: pair[1]) for one in inside]
        assert pairs_of(self.index.within(asked, 2, order="row", **filters)) == by_row
        if own:
            firsts = np.flatnonzero(filters.get("allowed", self.alive))
            expected = [(i, j, gap) for i in firsts for gap, j in by_row[i] if i < j]
            assert list(zip(*self.index.pairs(2, **filters), strict=True)) == expected

    @invariant()
    def agrees_with_the_reference(self):
        rows, points = np.flatnonzero(self.alive), self.index.points
        assert len(self.index) == len(rows)
        assert_array_equal(self.index.rows, rows)
        assert_array_equal(dense(points), self.points[rows])
        some = self.rng.choice(rows, min(len(rows), 9))
        assert_array_equal(dense(self.index.get(some)), self.points[some])
        assert self.index.ids_of(some).tolist() == names(some)
        assert_array_equal(self.index.rows_of(names(some)), some)
        queries, k = self.draw(self.rng.choice([1, 3])), min(5, len(rows))
        if not k:
            assert self.index.within(queries, 99).nnz == 0
            return
        distances, places = naive.nearest(
            naive.distances(queries, self.points[rows], self.metric), k
        )
        assert_same(self.index.search(queries, k), (distances, rows[places]))


TestChangingIndex = ChangingIndex.TestCase
TestChangingIndex.settings = settings(max_examples=60, stateful_step_count=20)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "dot", "nan_euclidean"])
@pytest.mark.parametrize("shape", shapes.ALL)
def test_filters_and_segments_on_every_shape_of_data(never_rebuilt, metric, shape):
    rng = np.random.default_rng(0)
    rows = shape(rng, 3030, 12)
    points, queries = rows[:3000], rows[3000:]
    index = Index(points[:2200], metric)
    index.add(points[2200:2900])
    index.add(points[2900:])
    index.remove(np.arange(0, 3000, 3))
    allowed, groups, asking = rng.random(3000) < 0.7, rng.integers(0, 3, 3000), np.arange(30) % 3
    eligible = (np.arange(3000) % 3 > 0) & allowed & (groups != asking[:, None])
    matrix = nearkin.distances(queries, points, metric)
    order = np.argsort(matrix, axis=1, kind="stable")
    for k in (3, 150):
        nearest = np.array([one[mask[one]][:k] for one, mask in zip(order, eligible, strict=True)])
        found = index.search(queries, k, allowed=allowed, groups=groups, query_groups=asking)
        assert_same(found, (np.take_along_axis(matrix, nearest, 1), nearest))


def test_rows_at_an_unknown_distance_come_last_but_do_come(never_rebuilt):
    index = Index([[np.nan, 1], [np.nan, 2], [np.nan, 3], [4, 4], [np.nan, 5]], "nan_euclidean")
    index.add([[np.nan, 0], [1, 1]])
    assert index.search([0, np.nan], 7)[1].tolist() == [[6, 3, 0, 1, 2, 4, 5]]


def test_a_mask_in_the_way_of_every_query_ends_in_a_build_with_rising_progress():
    rng = np.random.default_rng(1)
    points, queries = rng.random((200_000, 2)), rng.random((1000, 2)) * 0.1
    allowed, told = points.sum(axis=1) > 0.7, []
    index = Index(points)
    found = index.search(queries, 2, allowed=allowed, progress=lambda *counts: told.append(counts))
    distances, places = Index(points[allowed]).search(queries, 2)
    assert_same(found, (distances, np.flatnonzero(allowed)[places]))
    assert told == sorted(set(told))
    assert told[-1] == (1000, 1000)
    assert index._snapshot.allowing(allowed).segments[0].eligible is None


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_large_groups_that_surround_their_queries_beside_small_ones(form):
    points = np.random.default_rng(3).integers(0, 40, (3000, 2)) * 1.0
    groups = np.where(points[:, 1] < 3, np.arange(3000) + 2, points[:, 0] // 20)
    matrix = np.where(groups[:, None] == groups, np.inf, naive.distances(points, points))
    index = Index(form(points))
    assert_same(index.search(k=3, groups=groups), naive.nearest(matrix, 3))
    with pytest.raises(ValueError, match="row 0 can have: 0 other"):
        index.search(groups=np.zeros(3000))


def test_a_mask_that_is_changed_in_place_is_read_again():
    index, allowed = Index([[0], [1], [2]]), np.array([False, True, True])
    assert index.search([0], allowed=allowed)[1].item() == 1
    allowed[1] = False
    assert index.search([0], allowed=allowed)[1].item() == 2


def test_a_change_builds_little(monkeypatch):
    built, build = [], spec.IndexSpec.build
    index = Index(np.random.default_rng(2).random((50_000, 3)))
    monkeypatch.setattr(
        spec.IndexSpec, "build", lambda *given: built.append(len(given[1])) or build(*given)
    )
    for row in range(256):
        index.add([row, 0, 0])
        index.remove(row)
    assert sum(built) < 256 * 12
    assert len(index._snapshot.segments) < 10


@pytest.mark.parametrize(
    ("width", "n_added", "rebuilt"), [(2, 8000, True), (2, 80, False), (90, 8000, False)]
)
def test_a_search_builds_at_once_only_where_many_changes_slow_it(width, n_added, rebuilt):
    points = np.random.default_rng(4).random((40_000 + n_added, width))
    index = Index(points[:40_000])
    index.add(points[40_000:])
    assert_same(index.search(points[-90:], 3), Index(points).search(points[-90:], 3))
    assert len(index._snapshot.segments) == (1 if rebuilt else 2)


def test_other_threads_see_each_change_whole():
    """Rows come and go in blocks of eight at one place, so a search has all of a block or none."""
    index, done, seen = Index(np.full((5000, 2), 9.0)), threading.Event(), []

    def read():
        while not done.is_set():
            seen.append(index.search([0, 0], 24)[1][0])

    readers = [threading.Thread(target=read) for _ in range(2)]
    for reader in readers:
        reader.start()
    previous = []
    while len(seen) < 300 and all(reader.is_alive() for reader in readers):
        rows = index.add(np.zeros((8, 2)))
        index.remove(previous)
        previous = rows
    done.set()
    for reader in readers:
        reader.join()
    assert len(seen) >= 300
    for rows in seen:
        blocks, counts = np.unique((rows[rows >= 5000] - 5000) // 8, return_counts=True)
        assert len(blocks) <= 2
        assert (counts == 8).all()


def test_adds_from_several_threads_all_arrive():
    index, given = Index([[0.0]]), {}

    def add(value):
        given[value] = [index.add([value]).item() for _ in range(50)]

    threads = [threading.Thread(target=add, args=[value]) for value in (1, 2, 3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(index) == 151
    assert all((index.points[rows] == value).all() for value, rows in given.items())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda index: index.add([[0, 0], [1, np.inf]]), "infinity in row 1, column 1"),
        (lambda index: index.add([[0, 0, 0]]), "has 3 columns"),
        (lambda index: index.remove([0, 1]), "Row 1 was removed already, so none"),
        (lambda index: index.remove([0, 4]), "Row 4 was never in the index"),
        (lambda index: index.remove([-1]), "Row -1 was never in the index"),
        (lambda index: index.remove([True, False, True, False]), "flatnonzero"),
        (lambda index: index.remove([0.0]), "whole row numbers"),
        (lambda index: index.search([0, 0], allowed=[0, 2]), "True or False"),
        (lambda index: index.search([0, 0], allowed=[True] * 3), "removed rows included"),
        (lambda index: index.search([0, 0], 2, allowed=[True, True, False, False]), "the 1 rows"),
        (lambda index: index.search(allowed=[False, False, True, False]), "row 2 can have: 0"),
        (lambda index: index.search([0, 0], groups=[1, 1, 2, 2]), "go together"),
        (lambda index: index.search(query_groups=[1, 1, 2]), "go together"),
        (lambda index: index.search([0, 0], groups=[1] * 4, query_groups=[1, 2]), "1 queries"),
        (lambda index: index.search([0, 0], groups=[1] * 4, query_groups=["1"]), "all text"),
        (lambda index: index.search(groups=[1, 1, np.nan, 2]), "label is missing"),
        (lambda index: index.search(groups=["a", "a", None, "b"]), "Give every row"),
        (lambda index: index.search(k=2, groups=[1, 1, 2, 2]), "row 2 can have: 1 other"),
    ],
)
def test_a_bad_request_is_explained_and_changes_nothing(call, message):
    index = Index([[0, 0], [1, 1], [2, 2], [3, 3]])
    index.remove(1)
    with pytest.raises(ValueError, match=message):
        call(index)
    assert index.rows.tolist() == [0, 2, 3]
    assert index.add([4, 4]).tolist() == [4]


@pytest.mark.parametrize(
    "labels",
    [
        np.array([2**63 + 1, 2**63 + 1, 2**63 + 2, 5], np.uint64),
        np.array([0.5, 0.5, 0.25, 0.75]),
        np.array(["oak", "oak", "oak ", "ash"], object),
        np.array(["2020-01-01", "2020-01-01", "2020-01-02", "2021-01-01"], "M8[D]"),
        np.array([True, True, False, False]),
    ],
)
def test_groups_have_labels_of_any_kind(labels):
    found = Index([[0], [1], [2], [3]]).search([0], groups=labels, query_groups=labels[:1])
    assert found[1].item() == 2
