"""A table in the textbook encoding, and searches among its rows."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Self

import numpy as np
import polars as pl

from nearkin.forks import cached_property
from nearkin.messages import counted, remark
from nearkin.schema.columns import GAP_LABEL
from nearkin.schema.matrix import MatrixColumns, UnseenLabels, fitted_schema, to_matrix
from nearkin.schema.places import check_place
from nearkin.schema.roles import Roles
from nearkin.schema.table import Table
from nearkin.search import Index, without_own
from nearkin.search.runtime.context import Progress
from nearkin.tables.filters.eligibility import Eligibility
from nearkin.tables.rows.gaps import eligible_rows
from nearkin.tables.settings import Settings
from nearkin.tables.textbook import TextbookEncoder
from nearkin.voting.ties import Points

NO_ROW = -1  # at a distance of infinity, in the places that a short answer leaves empty
Neighbours = tuple[np.ndarray, np.ndarray]  # distances and rows, each as (queries, k)


class TableSpace:
    """`rows` has the table's number for each row that is searched, and `matrix` its values.

    A search returns positions in those, with ties in row order.
    """

    def __init__(
        self, table: Table, roles: Roles, settings: Settings, weights: Mapping[str, float]
    ) -> None:
        frame, self.rows = eligible_rows(table.frame[roles.used], settings.missing)
        if roles.is_only_place and len(placed := frame.drop_nulls()) < len(frame):
            remark(f"Left out {counted(len(frame) - len(placed), 'row')} with no place.")
            self.rows = self.rows[~np.isnan(frame.cast(pl.Float64).to_numpy()).any(axis=1)]
            frame = placed
        self.roles = roles
        self.settings = settings
        self.schema = fitted_schema(table.schema, frame, roles)
        self.matrix = self.read(frame)
        columns = MatrixColumns.of(self.schema, roles)
        self.encoder = TextbookEncoder.fit(self.matrix, columns, settings)
        if weights:
            each = np.array([weights.get(name, 1.0) for name in roles.used])
            self.encoder = self.encoder.weighted(each, len(self.rows))

    @cached_property
    def index(self) -> Index:
        return self.encoder.index(self.matrix, self.settings)

    @cached_property
    def with_indicators(self) -> Self:
        """The same distances, between points that can be averaged."""
        if self.encoder.layout != "mixed":
            return self
        space = copy.copy(self)
        vars(space).pop("index", None)
        space.encoder = self.encoder.with_indicators(len(self.rows))
        return space

    @cached_property
    def euclidean_encoder(self) -> TextbookEncoder:
        """Words, tags and embeddings are scaled for the metric, but contrasts add up squares."""
        if not self.encoder.composites or self.settings.metric in (None, "euclidean", "cosine"):
            return self.encoder
        columns = MatrixColumns.of(self.schema, self.roles)
        encoder = TextbookEncoder.fit(self.matrix, columns, replace(self.settings, metric=None))
        return replace(encoder, weights=self.encoder.weights)

    def read(self, frame: pl.DataFrame, unseen: UnseenLabels | None = None) -> np.ndarray:
        matrix = to_matrix(frame, self.schema, self.roles, unseen)
        if place := self.roles.place:
            degrees = {name: matrix[:, self.roles.used.index(name)] for name in place}
            check_place(pl.DataFrame(degrees, nan_to_null=True), place)
        return matrix

    def gaps(self, matrix: np.ndarray) -> np.ndarray:
        """Mark the cells that were empty. Half a place is none."""
        gaps = np.isnan(matrix)
        for position, name in enumerate(self.roles.categories, len(self.roles.numbers)):
            if self.schema.labels(name)[0] == GAP_LABEL:
                gaps[:, position] = matrix[:, position] == 0
        if globe := self.encoder.globe:
            gaps[:, globe.columns] = gaps[:, globe.columns].any(axis=1, keepdims=True)
        return gaps

    def points(self, matrix: np.ndarray) -> Points:
        return self.encoder.transform(matrix)[0]

    def positions(self, rows: np.ndarray) -> np.ndarray:
        """Return the positions of those of the table's rows that are searched."""
        places = np.searchsorted(self.rows, rows).clip(max=len(self.rows) - 1)
        return places[self.rows[places] == rows]

    def search(
        self,
        index: Index,
        points: "Points | None",
        k: int,
        *,
        allowed: np.ndarray | None = None,
        groups: np.ndarray | None = None,
        query_groups: np.ndarray | None = None,
        progress: Progress | None = None,
    ) -> Neighbours:
        """Search an index of this space's points, for the distances that users see."""
        distances, found = index.search(
            points, k, allowed=allowed, groups=groups, query_groups=query_groups, progress=progress
        )
        return self.encoder.reported(distances, index.metric), found

    def nearest(
        self,
        matrix: np.ndarray,
        k: int,
        eligibility: Eligibility,
        query_keys: np.ndarray,
        progress: Progress | None = None,
    ) -> Neighbours:
        """Return up to k eligible rows for each query."""
        distances = np.full((len(matrix), k), np.inf)
        found = np.full((len(matrix), k), NO_ROW)
        if not eligibility.keys.shape[1]:
            passes = eligibility.passes
            if k := min(k, len(self.rows) if passes is None else int(np.count_nonzero(passes))):
                distances[:, :k], found[:, :k] = self.search(
                    self.index, self.points(matrix), k, allowed=passes, progress=progress
                )
            return distances, found

        # The search itself keeps one column different, however many values that has.
        groups = query_groups = None
        if eligibility.n_different:
            last = eligibility.n_same + int(_variety(query_keys[:, eligibility.n_same :]).argmax())
            labels = np.append(eligibility.keys[:, last], query_keys[:, last])
            groups, query_groups = np.split(
                np.unique(labels, return_inverse=True)[1], [len(self.rows)]
            )
            eligibility = replace(eligibility, keys=np.delete(eligibility.keys, last, axis=1))
            query_keys = np.delete(query_keys, last, axis=1)
        done = 0
        for queries, rows in eligibility.strata(query_keys):
            counts = np.full(len(queries), len(rows))
            if groups is not None and query_groups is not None:
                counts -= _occurrences(query_groups[queries], groups[rows])
            if counts.any():
                index = self.index_of(rows)
                counts = counts.clip(max=k)
                for count in np.unique(counts[counts > 0]):
                    some = queries[counts == count]
                    distances[some, :count], places = self.search(
                        index,
                        self.points(matrix[some]),
                        count,
                        groups=None if groups is None else groups[rows],
                        query_groups=None if query_groups is None else query_groups[some],
                    )
                    found[some, :count] = rows[places]
            if progress:
                progress(done := done + len(queries), len(matrix))
        return distances, found

    def nearest_others(
        self, k: int, eligibility: Eligibility | None, progress: Progress | None
    ) -> Neighbours:
        """Return up to k eligible rows for each of the space's own."""
        if eligibility is None:
            return self.search(self.index, None, k, progress=progress)
        found = self.nearest(self.matrix, k + 1, eligibility, eligibility.keys, progress)
        return without_own(found, np.arange(len(self.rows)))

    def index_of(self, positions: np.ndarray) -> Index:
        if len(positions) == len(self.rows):
            return self.index
        return self.encoder.index(self.matrix[positions], self.settings)


def _variety(keys: np.ndarray) -> np.ndarray:
    return np.array([len(np.unique(column)) for column in keys.T])


def _occurrences(wanted: np.ndarray, values: np.ndarray) -> np.ndarray:
    ordered = np.sort(values)
    return ordered.searchsorted(wanted, "right") - ordered.searchsorted(wanted)
