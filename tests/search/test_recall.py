"""An index with a recall finds that share of the true neighbours, less 0.01, at exact distances."""

import pickle

import naive
import numpy as np
import pytest
import shapes
from checks import assert_same
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors import safe_open

import nearkin
from nearkin import Index
from nearkin.search.engines.recall.tuning import cells_needed

ROWS, WIDTH = 12_000, 48
RANDOM = np.random.default_rng(0)
POINTS, QUERIES = np.split(shapes.curved(RANDOM, ROWS + 3000, WIDTH).astype("f4"), [ROWS])
ELSEWHERE = {
    "noise": RANDOM.normal(size=QUERIES.shape),
    "shifted": QUERIES + 2 * RANDOM.normal(size=WIDTH),
    "central": QUERIES / 50,
    "between": (QUERIES + QUERIES[::-1]) / 2,
}


@pytest.fixture(scope="module")
def index():
    return Index(POINTS, recall=0.9)


def share_found(index, queries, k, at_once=None, **filters):
    """The recall against the exact search, which other tests hold to the naive one."""
    exact = exact_twin(index)
    parts = [queries] if at_once is None else np.array_split(queries, len(queries) // at_once)
    distances = np.concatenate([index.search(part, k, **filters)[0] for part in parts])
    return np.mean(distances <= exact.search(queries, k, **filters)[0][:, -1:])


def exact_twin(index):
    """An exact index of the same rows under the same numbers."""
    points = np.zeros((index.rows[-1] + 1, index.points.shape[1]), index.points.dtype)
    points[index.rows] = index.points
    twin = Index(points, index.metric)
    twin.remove(np.setdiff1d(twin.rows, index.rows))
    return twin


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
def test_rows_are_missed_but_distances_are_true_and_in_order(metric):
    index = Index(POINTS, metric, recall=0.8)
    assert 0.79 <= share_found(index, QUERIES, 10) < 1
    assert 0.79 <= share_found(index, None, 10) < 1
    distances, rows = (part[:40] for part in index.search(QUERIES, 10))
    matrix = naive.distances(QUERIES[:40], POINTS, metric)
    np.testing.assert_allclose(distances, np.take_along_axis(matrix, rows, 1), rtol=1e-11)
    assert (np.lexsort((rows, distances)) == np.arange(10)).all()
    assert (np.diff(np.sort(rows)) > 0).all()


@pytest.mark.parametrize("recall", [0.5, 0.95, 0.99])
@pytest.mark.parametrize("k", [1, 30])
def test_each_recall_is_reached(recall, k):
    index = Index(POINTS, recall=recall)
    assert share_found(index, None, k) >= recall - 0.01
    assert share_found(index, QUERIES, k) >= recall - 0.01
    assert share_found(index, QUERIES[:200], k, at_once=1) >= recall - 0.01


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
@pytest.mark.parametrize("kind", ELSEWHERE)
def test_queries_from_elsewhere(metric, kind):
    index = Index(POINTS, metric, recall=0.95)
    assert share_found(index, ELSEWHERE[kind], 10) >= 0.94
    assert share_found(index, ELSEWHERE[kind][:400], 10, at_once=20) >= 0.94


@pytest.mark.parametrize("shape", shapes.ALL)
def test_every_shape_of_data(shape):
    rows = np.random.default_rng(1).permutation(shape(np.random.default_rng(0), 11_100, WIDTH))
    index = Index(rows[100:], recall=0.9)
    assert share_found(index, rows[:100], 5) >= 0.89
    assert share_found(index, rows[:1500], 5) >= 0.89


def test_clumps_of_many_cells_each():
    clumps = 1e4 * np.random.default_rng(0).normal(size=(4, WIDTH))
    assert 0.89 <= share_found(Index(POINTS + clumps[np.arange(ROWS) % 4], recall=0.9), None, 5) < 1


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
def test_a_few_queries_between_small_clumps(metric):
    """All neighbours come from one clump, so finding a wrong one looks as steady as the right."""
    random = np.random.default_rng(0)
    clumps = random.normal(size=(ROWS // 30, WIDTH)).repeat(30, axis=0)
    clumps[::20] = random.normal(size=clumps[::20].shape)  # Strays, which have no near neighbours.
    index = Index(clumps + random.normal(size=clumps.shape) / 100, metric, recall=0.95)
    for scale in (0.05, 3):
        assert share_found(index, scale * ELSEWHERE["noise"][:300], 10, at_once=10) >= 0.94


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine", "dot"])
@pytest.mark.parametrize("scale", [0.25, 0.5, 1])
def test_a_few_queries_amid_clumps_with_loose_edges(metric, scale):
    """Their distances are no larger than those of the loose rows, but no centre stands out."""
    random = np.random.default_rng(0)
    clumps = random.normal(size=(50, 100))[random.integers(0, 50, ROWS)]
    points = clumps + random.normal(size=clumps.shape) * random.uniform(0.3, 1.5, (ROWS, 1))
    index = Index(points, metric, recall=0.95)
    assert share_found(index, scale * random.normal(size=(300, 100)), 10, at_once=10) >= 0.94


def test_a_few_queries_along_the_mean_of_clumps_under_dot():
    random = np.random.default_rng(0)
    clumps = 1 + random.normal(size=(40, WIDTH)).repeat(ROWS // 40, axis=0)
    index = Index(clumps + random.normal(size=clumps.shape) / 2, "dot", recall=0.95)
    assert share_found(index, 1 + ELSEWHERE["noise"][:300] / 20, 10, at_once=10) >= 0.94


@pytest.mark.parametrize("kind", ["half", "one side", "few"])
def test_masks(index, kind):
    allowed = {
        "half": np.arange(ROWS) % 2 == 0,
        "one side": POINTS[:, 0] > 0.5,
        "few": np.arange(ROWS) % 1000 == 0,
    }[kind]
    assert share_found(index, QUERIES, 10, allowed=allowed) >= 0.89
    assert share_found(index, QUERIES[:300], 10, at_once=10, allowed=allowed) >= 0.89
    assert share_found(index, None, 1, allowed=allowed) >= 0.89
    assert allowed[index.search(QUERIES, 10, allowed=allowed)[1]].all()


def test_groups_that_surround_their_rows(index):
    groups = Index(QUERIES[:150]).search(POINTS)[1].ravel()
    assert share_found(index, None, 3, groups=groups) >= 0.89
    assert (groups[index.search(k=3, groups=groups)[1]] != groups[:, None]).all()


def test_adds_and_removals():
    index = Index(POINTS, recall=0.9)
    index.add(ELSEWHERE["between"])
    index.remove(np.flatnonzero(POINTS[:, 0] > np.quantile(POINTS[:, 0], 0.85)))
    before = index.search(QUERIES[:50], 10)
    for queries, k in [(QUERIES, 10), (None, 1), (QUERIES[:300], 10)]:
        assert share_found(index, queries, k) >= 0.89
    assert np.isin(index.search(QUERIES, 10)[1], index.rows).all()
    assert_same(index.search(QUERIES[:50], 10), before)  # Searches between them change nothing.
    index.add(POINTS + 1)
    assert 0.89 <= share_found(index, None, 10) < 1


@pytest.mark.parametrize("queries", [None, QUERIES, ELSEWHERE["between"][:100]])
@pytest.mark.parametrize("allowed", [None, POINTS[:, 1] > 0])
def test_threads_change_nothing(queries, allowed):
    indexes = (Index(POINTS, recall=0.8, threads=threads) for threads in (1, 3))
    assert_same(*(index.search(queries, 7, allowed=allowed) for index in indexes))


WIDE_POINTS, WIDE_QUERIES = np.split(shapes.curved(RANDOM, ROWS + 3000, 128).astype("f4"), [ROWS])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
def test_wide_rows_are_clustered_and_screened_by_their_projection(metric, tmp_path):
    index = Index(WIDE_POINTS, metric, recall=0.9)
    assert index._snapshot.segments[0].engine.packed.screen
    assert 0.89 <= share_found(index, None, 10) < 1
    assert 0.89 <= share_found(index, WIDE_QUERIES, 10) < 1
    assert share_found(index, WIDE_QUERIES[:100], 10, at_once=1) >= 0.89
    noise = np.random.default_rng(0).normal(size=WIDE_QUERIES.shape)
    assert share_found(index, noise, 10) >= 0.89
    assert share_found(index, noise[:100], 10, at_once=1) >= 0.89
    assert_same(index.search(noise[0], 1000), Index(WIDE_POINTS, metric).search(noise[0], 1000))
    index.save(tmp_path / "saved")
    mapped = nearkin.load(tmp_path / "saved", mmap=True)
    assert_same(mapped.search(WIDE_QUERIES, 5), index.search(WIDE_QUERIES, 5))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
@pytest.mark.parametrize("points", [POINTS, WIDE_POINTS])
def test_a_lone_query_is_answered_as_in_a_small_batch(metric, points):
    index = Index(points, metric, recall=0.6)
    queries = np.r_[points[:20] + points[20:40], points[:20] * 1.1, points[:5] * 0]
    for removed in ([], range(0, ROWS, 50)):
        index.remove(removed)
        for k in (3, 30):
            answers = zip(*(index.search(query, k) for query in queries), strict=True)
            assert_same([np.concatenate(part) for part in answers], index.search(queries, k))
    with pytest.raises(ValueError, match="queries contains NaN in row 0, column 0"):
        index.search(queries[0] * np.nan)


def test_radius_searches_and_large_k_stay_exact(index):
    exact = Index(POINTS)
    for queries in (QUERIES[:200], ELSEWHERE["between"][:200], None):
        ours, theirs = index.within(queries, 1.5), exact.within(queries, 1.5)
        assert_same((ours.data, ours.indices), (theirs.data, theirs.indices))
    assert_same(index.search(QUERIES[:20], 1000), exact.search(QUERIES[:20], 1000))


@pytest.mark.parametrize(
    ("points", "metric", "recall"),
    [
        (POINTS, "manhattan", 0.5),
        (POINTS, "euclidean", 1),
        (POINTS[:, :8], "euclidean", 0.5),
        (POINTS[:500], "euclidean", 0.5),
        (RANDOM.normal(size=POINTS.shape), "euclidean", 0.95),
    ],
)
def test_where_there_is_nothing_to_gain_it_is_exact(points, metric, recall):
    found = Index(points, metric, recall=recall).search(points[:400], 10)
    assert_same(found, Index(points, metric).search(points[:400], 10))


def test_measure_recall(index):
    assert index.measure_recall(QUERIES[:1000]) == share_found(index, QUERIES[:1000], 10) < 1
    assert index.measure_recall(k=4) == pytest.approx(share_found(index, None, 4), abs=0.02)
    assert Index(POINTS).measure_recall(QUERIES[:5]) == 1
    with pytest.raises(ValueError, match="empty"):
        index.measure_recall(QUERIES[:0])


def test_copies_of_an_index_answer_alike(index, tmp_path):
    index.save(tmp_path / "saved")
    for copy in (
        nearkin.load(tmp_path / "saved"),
        nearkin.load(tmp_path / "saved", mmap=True),
        Index(POINTS, recall=0.9, path=tmp_path / "built"),
        pickle.loads(pickle.dumps(index)),
    ):
        assert copy.recall == 0.9
        for queries in (QUERIES, QUERIES[:9]):
            assert_same(copy.search(queries, 5), index.search(queries, 5))


def test_a_file_from_another_cpu_answers_alike(index, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("nearkin.search.storage.cache.INSTRUCTION_SET", "abacus")
        index.save(tmp_path / "saved")
    assert_same(nearkin.load(tmp_path / "saved").search(QUERIES, 5), index.search(QUERIES, 5))


@pytest.mark.parametrize(("recall", "number"), [(None, "1"), (0.9, "2")])
def test_only_a_recall_needs_format_2(tmp_path, recall, number):
    Index(POINTS[:9], recall=recall).save(tmp_path / "saved")
    with safe_open(tmp_path / "saved", "numpy") as file:
        assert file.metadata()["nearkin"] == number


@pytest.mark.parametrize("recall", [0, 95, -0.5, np.nan, "0.9", True])
def test_a_recall_is_a_share(recall):
    with pytest.raises(ValueError, match=r"such as 0\.95"):
        Index(POINTS[:9], recall=recall)


def test_gaps_are_reported_by_their_row(index):
    rows = POINTS.copy()
    rows[7000, 3] = np.nan
    with pytest.raises(ValueError, match="points contains NaN in row 7000, column 3"):
        Index(rows, recall=0.9)
    with pytest.raises(ValueError, match="queries contains NaN in row 7000, column 3"):
        index.search(rows)


def test_progress_ends_at_the_total(index):
    told = []
    index.search(QUERIES, 5, progress=lambda done, total: told.append((done, total)))
    assert told[-1] == (len(QUERIES), len(QUERIES))


def test_the_drop_ins_pass_it_on(index):
    expected = index.search(k=5)
    for name in ("NearestNeighbors", "KNeighborsTransformer", "KNeighborsClassifier",
                 "KNeighborsRegressor", "LocalOutlierFactor"):  # fmt: skip
        model = getattr(nearkin, name)(n_neighbors=5, recall=0.9).fit(POINTS, np.arange(ROWS) % 2)
        assert_same(model.kneighbors(), expected)
    graph = nearkin.kneighbors_graph(POINTS, 5, recall=0.9)
    np.testing.assert_array_equal(graph.indices, expected[1].ravel())


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(0, 99), st.integers(1, 20), st.floats(0.05, 1), st.floats(0.05, 0.95))
def test_tuning_takes_enough_cells_for_its_sample(seed, k, recall, closeness):
    ranks = np.minimum(np.random.default_rng(seed).geometric(closeness, (256, k)) - 1, 49)
    needed = cells_needed(ranks, 50, recall)
    assert np.mean(ranks < needed) >= recall - 1e-12
    assert needed >= cells_needed(ranks, 50, recall / 2)
