"""A real cluster of two worker processes gives `Index`'s answers, bit for bit."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shapes
from checks import assert_same, pairs_of
from numpy.testing import assert_array_equal

import nearkin
from nearkin import Index

pytest.importorskip("distributed")

import dask
import dask.array as da
import dask.dataframe as dd
from distributed import Client, LocalCluster

from nearkin.distributed import DaskIndex, predict

UNEVEN = (700, 0, 3, 1, 250, 0, 40, 2, 2, 1, 1, 200)


@pytest.fixture(scope="module")
def client():
    Index([[0.0] * 5]).search([0.0] * 5)  # Compiled here once, not in each worker.
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster) as started:
        yield started


@pytest.fixture
def tied():
    return shapes.whole_numbers(np.random.default_rng(0), sum(UNEVEN), 5)


@pytest.mark.parametrize("k", [1, 7, 1199])
def test_ties_and_uneven_empty_and_tiny_partitions(client, tied, k):
    spread, whole = DaskIndex(da.from_array(tied, (UNEVEN, 2))), Index(tied)
    queries = tied[::9] + np.arange(5) % 2
    assert len(spread) == len(whole)
    assert_same(spread.search(queries, k), whole.search(queries, k))
    lazy = spread.search(da.from_array(queries, ((100, 0, 34), 5)), k)
    assert all(isinstance(part, da.Array) and part.shape == (134, k) for part in lazy)
    assert_same(dask.compute(*lazy), whole.search(queries, k))
    assert_same(dask.compute(*spread.search(k=k)), whole.search(k=k))


@pytest.mark.parametrize("form", ["numpy", "lazy", "own"])
@pytest.mark.parametrize("masked", [None, np.asarray, da.from_array])
def test_bounds_and_masks(client, tied, form, masked):
    spread, whole = DaskIndex(da.from_array(tied, (UNEVEN, 5))), Index(tied)
    queries = None if form == "own" else tied[::9] + np.arange(5) % 2
    asked = da.from_array(queries, ((100, 0, 34), 5)) if form == "lazy" else queries
    radii = np.arange(len(tied if queries is None else queries)) % 3 if masked else 1.5
    allowed = masked and (np.arange(len(tied)) % 3 > 0) & (np.arange(len(tied)) // 250 != 3)
    given = {"allowed": masked and masked(allowed)}
    found = dask.compute(
        spread.search(asked, 6, **given),
        spread.search(asked, 6, max_distance=radii, **given),
        spread.count(asked, radii, **given),
        *(spread.within(asked, radii, order=order, **given) for order in ("distance", "row")),
    )
    assert_same(found[0], whole.search(queries, 6, allowed=allowed))
    assert_same(found[1], whole.search(queries, 6, max_distance=radii, allowed=allowed))
    assert_array_equal(found[2], whole.count(queries, radii, allowed=allowed), strict=True)
    for graph, order in zip(found[3:], ("distance", "row"), strict=True):
        expected = whole.within(queries, radii, order=order, allowed=allowed)
        assert (type(graph), graph.shape) == (type(expected), expected.shape)
        assert pairs_of(graph) == pairs_of(expected)


def test_too_few_rows_and_bad_bounds(client, tied):
    spread, two = DaskIndex(da.from_array(tied[:4], (2, 5))), [True, False, False, True]
    assert spread.search(tied[0], 5, max_distance=np.inf, allowed=two)[1].tolist() == [
        [0, 3, -1, -1, -1]
    ]
    assert spread.within(tied[:0]).shape == (0, 4)
    for call, message in [
        (lambda: spread.search(tied[0], 3, allowed=two), "the 2 rows that are allowed"),
        (lambda: spread.count(tied[0], allowed=[True]), "each of the 4 rows"),
        (lambda: spread.count(radius=[1, 2]), "each of the 4 queries"),
        (lambda: spread.search(max_distance=-1), "max_distance=-1 is not a distance"),
        (lambda: spread.within(order="far"), "no order 'far'"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_frames_match_columns_by_name_and_metrics_take_options(client, tied):
    frame = pd.DataFrame(tied, columns=list("abcde"))
    rows = dd.from_pandas(frame, npartitions=5)
    spread = DaskIndex(
        rows.map_partitions(lambda part: part.loc[300:]), "minkowski", w=[1, 2, 3, 4, 5]
    )
    expected = Index(tied[300:], "minkowski", w=[1, 2, 3, 4, 5]).search(tied, 4)
    assert_same(spread.search(frame[list("edcba")], 4), expected)
    assert_same(dask.compute(*spread.search(rows[list("edcba")], 4)), expected)
    with pytest.raises(ValueError, match="no column 'a'"):
        spread.search(frame[list("edcb")])


def test_one_query_and_none(client, tied):
    spread = DaskIndex(da.from_array(tied, (500, 5)))
    assert_same(spread.search(tied[3], 2), Index(tied).search(tied[3], 2))
    assert spread.search(tied[:0], 2)[1].shape == (0, 2)


def test_bad_input_names_its_place(client, tied):
    spread = DaskIndex(da.from_array(tied, (500, 5)))
    with pytest.raises(ValueError, match="k <= 1199"):
        spread.search(k=1200)
    with pytest.raises(ValueError, match="has 4 columns"):
        spread.search(da.from_array(tied[:, :4]))
    with pytest.raises(TypeError, match="Give a Dask array"):
        DaskIndex(tied)
    with pytest.raises(ValueError, match="Did you mean 'cosine'"):
        DaskIndex(da.from_array(tied), "cosin")
    with pytest.raises(ValueError, match=r"^device='gpu' is no device"):
        DaskIndex(da.from_array(tied), device="gpu")
    with pytest.raises(ValueError, match=r"In partition .*use device='cpu'"):  # The workers decide.
        DaskIndex(da.from_array(tied), device="cuda:99")
    with pytest.raises(ValueError, match="empty"):
        DaskIndex(da.from_array(tied[:0]))
    tied[503, 1] = np.nan
    with pytest.raises(ValueError, match="partition 1: points contains NaN in row 3, column 1"):
        DaskIndex(da.from_array(tied, (500, 5)))


def test_queries_that_float64_would_make_equal_are_refused(client):
    spread = DaskIndex(da.ones((4, 2), chunks=2), "hamming")
    frame = pd.DataFrame({"hash": [2**60, 2**60 + 1], "size": [0.5, 1.5]})
    for queries in (np.full((1, 2), 2**60 + 1), frame, dd.from_pandas(frame, npartitions=1)):
        with pytest.raises(ValueError, match=r"beyond 2\*\*53"):
            dask.compute(spread.search(queries))


@pytest.fixture
def no_balancing(client):
    """Stop Dask from moving tasks and data of its own accord, which it does by the clock."""

    async def stealing(dask_scheduler, action):
        await getattr(dask_scheduler.extensions["stealing"], action)()

    client.run_on_scheduler(stealing, action="stop")
    client.amm.stop()
    yield
    client.amm.start()
    client.run_on_scheduler(stealing, action="start")


def test_a_search_sends_no_index_to_another_worker(client, no_balancing):
    def index_holders():
        return {key: held for key, held in client.who_has().items() if key not in others}

    rng = np.random.default_rng(1)
    others = set(client.who_has())
    # Beside indexes this small, Dask left to itself would run a search where its queries are.
    spread = DaskIndex(da.from_array(rng.normal(size=(400, 5)), (100, 5)))
    built = {key: held for key, held in index_holders().items() if str(key).startswith("build")}
    assert [len(held) for held in built.values()] == [1] * 4
    queries = rng.normal(size=(20_000, 5))
    spread.search(queries, 3)
    dask.compute(*spread.search(da.from_array(queries, (5000, 5)), 3))
    dask.compute(*spread.search(k=3))
    distances, _ = dask.persist(*spread.search(k=3))
    assert distances.min().compute() > 0
    assert {key: index_holders()[key] for key in built} == built


def test_the_index_shows_only_documented_names(client):
    page = (Path(__file__).parents[2] / "docs/large-indexes.md").read_text(encoding="utf-8")
    shown = {name for name in dir(DaskIndex(da.ones((2, 2)))) if not name.startswith("_")}
    assert shown == set(re.findall(r"`spread\.(\w+)", page))


def test_a_table_model_predicts_over_a_frame_and_travels_once(client, no_balancing, tmp_path):
    rng = np.random.default_rng(2)
    frame = pd.DataFrame({"x": rng.normal(size=400), "soil": rng.choice(["clay", "sand"], 400)})
    frame.index *= 2
    target = np.where(frame.x + (frame.soil == "clay") > 0.5, "oak", "ash")
    rows = dd.from_pandas(frame, npartitions=12)
    rows, kept = rows.map_partitions(lambda part: part.loc[200:]), frame.loc[200:]

    class Counted(nearkin.TableClassifier):
        def __setstate__(self, state):
            vars(self).update(state)
            with (tmp_path / "arrivals").open("a") as log:
                print(os.getpid(), file=log)

    model = Counted(k=3).fit(frame, target)
    found = predict(model, rows).compute()
    assert found.index.equals(kept.index)
    assert found.tolist() == model.predict(kept).tolist()
    arrivals = (tmp_path / "arrivals").read_text().split()
    assert all(arrivals.count(str(pid)) <= 1 for pid in client.run(os.getpid).values())
    chances = predict(model, rows, probabilities=True).compute()
    assert list(chances.columns) == ["ash", "oak"]
    assert chances.to_numpy().tolist() == model.predict_proba(kept).tolist()
    with pytest.raises(ValueError, match=r"nearkin\.distributed\.predict"):
        model.predict(rows)
    regressor = nearkin.TableRegressor(k=3).fit(frame, frame.x)
    assert predict(regressor, rows).compute().tolist() == regressor.predict(kept).tolist()


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX processes")
def test_a_worker_killed_during_the_search(client, no_balancing):
    rng = np.random.default_rng(3)
    points, queries = rng.integers(0, 9, (6000, 5)) * 1.0, rng.integers(0, 9, (400, 5)) * 1.0
    others = set(client.who_has())
    spread = DaskIndex(da.from_array(points, (1000, 5)), "canberra")

    def die_on_searching():
        Index.search = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)
        return os.getpid()

    holders = client.who_has()
    victim = next(holders[key][0] for key in set(holders) - others if str(key).startswith("build"))
    pid = client.run(die_on_searching, workers=[victim])[victim]
    found = spread.search(queries, 5)
    assert pid not in client.run(os.getpid, on_error="ignore").values()
    assert_same(found, Index(points, "canberra").search(queries, 5))


def test_what_is_missing_is_named():
    for code, remedy in [
        ("import sys; sys.modules['dask'] = None; import nearkin.distributed", "nearkin[dask]"),
        (
            "import dask.array as a, nearkin.distributed as d; d.DaskIndex(a.ones((2, 2)))",
            "Start one with dask.distributed.Client()",
        ),
    ]:
        assert (
            remedy
            in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
        )


def test_a_recall_holds_over_the_partitions(client):
    rows = shapes.curved(np.random.default_rng(0), 20_500, 64).astype("f4")
    points, queries = rows[500:], rows[:500]
    Index(points[:10_000], recall=0.8).search(k=1)  # Compiled here once, not in each worker.
    index = DaskIndex(da.from_array(points, chunks=(10_000, -1)), recall=0.8)
    for asked, found in [(queries, index.search(queries, 5)), (None, index.search(k=1))]:
        distances = np.asarray(found[0])
        true_distances, _ = Index(points).search(asked, distances.shape[1])
        assert np.mean(distances <= true_distances[:, -1:]) >= 0.79
    assert (distances > true_distances).any()
    with pytest.raises(ValueError, match="recall=95"):
        DaskIndex(da.from_array(points), recall=95)
