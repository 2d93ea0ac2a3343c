"""Rows so few that they wait for their tree. More are quickly appended, and a query scans them."""

import numpy as np

from nearkin.search.engines.single import Question, Reply
from nearkin.search.inputs import common_type
from nearkin.search.kernels.rows import measure_all
from nearkin.search.metrics import Metric

_MOST_ROWS, _MOST_VALUES = 512, 2**15  # Beyond these, building a tree pays.
_VALUES_AT_ONCE = 1024  # Read for measuring.


class _Store:
    """Room for float64 rows. It is only appended to, so each longer `FewRows` can share it."""

    def __init__(self, rows: np.ndarray, capacity: int, metric: Metric) -> None:
        self.rows = np.empty((capacity, rows.shape[1]))
        self.rows[: len(rows)] = rows
        self.filled = len(rows)
        self.metric = metric
        self.space = metric.measuring_space(rows.shape[1])
        self.work_shape = 2 * (_VALUES_AT_ONCE // self.space.stride + 2), self.space.stride


class FewRows:
    """As a `Single`, it gives all rows within the bound, and does not check the query."""

    has_tree = False

    def __init__(self, store: _Store, size: int, dtype: np.dtype) -> None:
        self._store = store
        self._dtype = dtype  # That which the rows came in.
        self.rows = store.rows[:size]

    @staticmethod
    def of(rows: np.ndarray, metric: Metric) -> "FewRows":
        """A copy of checked rows."""
        return FewRows(_Store(rows, len(rows), metric), len(rows), rows.dtype)

    def points(self, chosen: np.ndarray | None = None) -> np.ndarray:
        return (self.rows if chosen is None else self.rows[chosen]).astype(self._dtype)

    def extended(self, new: np.ndarray) -> "FewRows | None":
        """These rows and the new ones, unless they are too many. One thread at a time may ask."""
        store, (size, width) = self._store, self.rows.shape
        end, capacity = size + len(new), min(_MOST_ROWS, _MOST_VALUES // width)
        if end > capacity:
            return None
        if store.filled != size or end > len(store.rows):
            store = _Store(self.rows, capacity, store.metric)
        store.filled = end
        store.rows[size:end] = new
        return FewRows(store, end, common_type(self._dtype, new.dtype))

    def ask(
        self, question: Question, query: np.ndarray, bound: float, eligible: np.ndarray | None
    ) -> Reply:
        store, size = self._store, len(self.rows)
        distances, work = np.empty(size), np.empty(store.work_shape)
        measure_all(np.array(query, float, ndmin=2), self.rows, store.space, work, distances, 0)
        inside = distances <= bound if bound == bound else np.ones(size, bool)
        places = (inside if eligible is None else inside & eligible).nonzero()[0]
        return len(places), distances[places], places, 0
