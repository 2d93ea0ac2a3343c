"""Match rows without names, by the textbook distance."""

import numpy as np
import polars as pl

from nearkin.messages import remark
from nearkin.schema.matrix import UnseenLabels
from nearkin.search.runtime.context import Progress
from nearkin.tables.filters.eligibility import Eligibility
from nearkin.tables.matching.balance import balance
from nearkin.tables.similar.space import Neighbours, TableSpace
from nearkin.voting.ties import distinct_rows


class ByValues:
    """A `Measure` from the rows of `frame` to those of the space."""

    def __init__(self, space: TableSpace, frame: pl.DataFrame) -> None:
        self.space = space
        self.matrix = space.read(frame, unseen := UnseenLabels())
        for name, label in unseen.examples.items():
            remark(f"Some labels in {name!r}, such as {label[:40]!r}, are in one table alone.")
        self.rows = space.rows
        self.blank_rows: np.ndarray = np.all(space.gaps(space.matrix), axis=1)
        self.blank_queries: np.ndarray = np.all(space.gaps(self.matrix), axis=1)
        self.unit = " in km" if space.roles.is_only_place else ""

    def nearest(
        self,
        queries: np.ndarray,
        k: int,
        eligibility: Eligibility,
        keys: np.ndarray,
        progress: Progress | None,
    ) -> Neighbours:
        matrix = self.matrix if len(queries) == len(self.matrix) else self.matrix[queries]
        return self.space.nearest(matrix, k, eligibility, keys, progress)

    def assign(self, queries: np.ndarray, positions: np.ndarray, within: float) -> Neighbours:
        """The smaller side searches the larger, since it is the one that can be used up."""
        from nearkin.tables.matching import assignment  # SciPy is slow to import.

        space, matrix = self.space, self.matrix[queries]
        is_reversed = len(queries) > len(positions)
        if is_reversed:
            asking, index = space.matrix[positions], space.encoder.index(matrix, space.settings)
        else:
            asking, index = matrix, space.index_of(positions)
        points = space.points(asking)
        firsts, twins = distinct_rows(asking)
        pairs = assignment.best_pairs(
            lambda some, k: space.search(index, points[some], k), firsts[twins], len(index), within
        )
        return assignment.turned_round(pairs, len(queries)) if is_reversed else pairs

    def balance(self, queries: np.ndarray, rows: np.ndarray) -> pl.DataFrame:
        return balance(self.space, self.matrix, queries, self.space.positions(rows))
