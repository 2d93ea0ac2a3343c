"""A real cluster of two worker processes gives `Index`'s answers, bit for bit."""

import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pandas as pd
import pytest
import shapes
from checks import assert_same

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
    with pytest.raises(ValueError, match="empty"):
        DaskIndex(da.from_array(tied[:0]))
    tied[503, 1] = np.nan
    with pytest.raises(ValueError, match="partition 1: points contains NaN in row 3, column 1"):
        DaskIndex(da.from_array(tied, (500, 5)))


def test_indexes_stay_where_they_were_built(client):
    rng = np.random.default_rng(1)
    # Loading the kernels makes a first search look slow enough to be worth moving.
    DaskIndex(da.from_array(rng.normal(size=(400, 5)), (20, 5))).search(np.zeros(5), 3)
    spread = DaskIndex(da.from_array(rng.normal(size=(200_000, 5)), (50_000, 5)))
    futures = [partition.index for partition in spread._partitions]
    homes = client.who_has(futures)
    spread.search(rng.normal(size=(2000, 5)), 3)
    dask.compute(*spread.search(da.from_array(rng.normal(size=(2000, 5)), (500, 5)), 3))
    assert client.who_has(futures) == homes


def test_a_table_model_predicts_over_a_frame_and_travels_once(client, tmp_path):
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
def test_a_worker_killed_during_the_search(client):
    rng = np.random.default_rng(3)
    points, queries = rng.integers(0, 9, (60_000, 5)) * 1.0, rng.integers(0, 9, (4000, 5)) * 1.0
    spread = DaskIndex(da.from_array(points, (10_000, 5)), "canberra")
    killed = []

    def kill_a_busy_worker():
        pids = client.run(os.getpid)
        while not killed and not finished.is_set():
            for worker, keys in client.processing().items():
                if not killed and any("search" in str(key) for key in keys):
                    os.kill(pids[worker], signal.SIGKILL)
                    killed.append(worker)
            time.sleep(0.005)

    finished, killer = threading.Event(), threading.Thread(target=kill_a_busy_worker)
    killer.start()
    try:
        found = spread.search(queries, 5)
    finally:
        finished.set()
        killer.join()
    assert killed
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
