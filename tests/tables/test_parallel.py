import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from nearkin import TableImputer, TableRegressor
from nearkin.tables import parallel

X = np.random.default_rng(0).normal(size=(700, 9))


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_the_model_does_not_depend_on_the_threads_and_leaves_them_as_they_were():
    answers = []
    for threads in (1, 2):
        with threadpool_limits(threads, "blas"):
            before = blas_threads()
            answers.append(TableRegressor().fit(X, X[:, 0] * X[:, 1]).predict(X[:50] + 0.1))
            assert blas_threads() == before
    np.testing.assert_array_equal(*answers)


def test_the_threads_return_when_the_first_fit_to_start_is_not_the_last_to_end():
    before, seen = blas_threads(), []
    second_began, first_ended = threading.Event(), threading.Event()

    def second():
        with parallel.one_blas_thread():
            second_began.set()
            first_ended.wait()
            seen.append(blas_threads())

    other = threading.Thread(target=second)
    with parallel.one_blas_thread():
        other.start()
        second_began.wait()
    first_ended.set()
    other.join()
    assert (seen, blas_threads()) == ([{1}], before)


def test_columns_filled_side_by_side_get_the_values_of_one_at_a_time(monkeypatch):
    table = np.where(np.eye(200, 4, dtype=bool), np.nan, X[:200, :4].cumsum(axis=1))
    answers, told = [], []
    for threads in (1, 3):
        monkeypatch.setattr(parallel, "usable_threads", lambda _, threads=threads: threads)
        imputer = TableImputer().fit(table)
        answers.append(imputer.transform(table, progress=lambda *counts: told.append(counts)))
    np.testing.assert_array_equal(*answers)
    assert told == [(1, 4), (2, 4), (3, 4), (4, 4)] * 2


def test_a_failure_ends_the_other_fits_at_their_next_checkpoint(monkeypatch):
    monkeypatch.setattr(parallel, "usable_threads", lambda _: 2)
    started, finished = threading.Event(), []

    def work(task, checkpoint):
        if task == "bad":
            started.wait()
            raise ValueError(task)
        started.set()
        for step in range(6000):
            checkpoint(step, 6000)
            threading.Event().wait(0.01)
        finished.append(task)

    with pytest.raises(ValueError, match="bad"):
        parallel.side_by_side(work, ["long", "bad", "later"], 1, "cpu", list)
    assert finished == []
