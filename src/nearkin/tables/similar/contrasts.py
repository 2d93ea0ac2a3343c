"""Say in which columns rows are alike, and in which they differ.

A column's part is what it adds to the squared distance in the textbook encoding. A column makes
two rows alike by how much less it adds for them than for the query and an average row. So two
rows are alike in being very tall sooner than in being of middling height.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from nearkin.messages import cell_text
from nearkin.schema.columns import GAP_LABEL
from nearkin.schema.table import Table
from nearkin.tables.similar.space import TableSpace

_NAMED = 3  # columns
_ALIKE_SHARE = 0.25  # of the usual part: half as far apart as usual
_NOTABLE_SHARE = 0.1  # of the largest part
_OTHER_CATEGORY = 2.0
_CELLS_AT_ONCE = 2_000_000


class Contrasts:
    """Compares the rows of `table`, which `space` has indexed, column by column."""

    def __init__(self, table: Table, space: TableSpace) -> None:
        self.table = table.as_written
        self.space = space
        self.names = space.roles.used
        self.n_numbers = len(space.roles.numbers)
        self.points, self.gaps = self._encode(space.read(table.frame))
        numbers, labels = np.hsplit(self.points[space.rows], [self.n_numbers])
        with np.errstate(over="ignore"):
            self.means, self.variances = numbers.mean(axis=0), numbers.var(axis=0)
        self.frequencies = [
            np.bincount(column.astype(np.int64), minlength=len(space.schema.labels(name)) + 1)
            / len(column)
            for column, name in zip(labels.T, space.roles.categories, strict=True)
        ]

    def of_pairs(
        self, queries: pl.DataFrame, matrix: np.ndarray, asked: np.ndarray, rows: np.ndarray
    ) -> pl.DataFrame:
        """Return `alike` and `differs` for each of `rows` and the query that `asked` numbers."""
        points, gaps = self._encode(matrix)
        usual = self._usual_parts(points)
        alike, differs = [], []
        for some in self._slices(len(rows), len(self.names)):
            own, other = asked[some], rows[some]
            parts = self._parts(points[own], self.points[other])
            close = (parts <= _ALIKE_SHARE * usual[own]) & ~gaps[own] & ~self.gaps[other]
            with np.errstate(invalid="ignore"):
                alike += _largest(np.where(close, usual[own] - parts, 0), 0)
            differs += _largest(np.where(close, 0, parts), _NOTABLE_SHARE)
        ours, theirs = _Cells(queries, self.names), _Cells(self.table, self.names)
        return pl.DataFrame(
            {
                "alike": [", ".join(self.names[c] for c in columns) for columns in alike],
                "differs": [
                    ", ".join(self._versus(c, theirs[row, c], ours[query, c]) for c in columns)
                    for query, row, columns in zip(asked, rows, differs, strict=True)
                ],
            }
        )

    def of_outliers(self, rows: np.ndarray, neighbours: np.ndarray) -> pl.Series:
        """Name the columns that most part each row from its neighbours, with a typical value."""
        cells, reasons = _Cells(self.table, self.names), []
        for row, others in zip(rows, neighbours, strict=True):
            parts = self._parts(self.points[row], self.points[others])
            phrases = []
            for c in _largest(parts.mean(axis=0, keepdims=True), _NOTABLE_SHARE)[0]:
                unlike = np.argsort(parts[:, c], kind="stable")[-np.count_nonzero(parts[:, c]) :]
                typical = others[unlike[len(unlike) // 2]]
                phrases.append(self._versus(c, cells[row, c], cells[typical, c]))
            reasons.append(", ".join(phrases))
        return pl.Series("why", reasons, pl.String)

    def _versus(self, column: int, one: str, other: str) -> str:
        return f"{self.names[column]} ({one} vs {other})"

    def _encode(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the scaled numbers beside each category's code, and where the gaps are."""
        gaps = np.isnan(matrix)
        for position, name in enumerate(self.space.roles.categories, self.n_numbers):
            if self.space.schema.labels(name)[0] == GAP_LABEL:
                gaps[:, position] = matrix[:, position] == 0
        points = matrix.copy()
        points[:, : self.n_numbers] = self.space.encoder.numbers(matrix)
        return points, gaps

    def _parts(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            parts = (one - other) ** 2
        parts[:, self.n_numbers :] = _OTHER_CATEGORY * (parts[:, self.n_numbers :] > 0)
        return parts

    def _usual_parts(self, points: np.ndarray) -> np.ndarray:
        """Return each column's mean part in the squared distances to all the rows."""
        numbers, labels = np.hsplit(points, [self.n_numbers])
        levels = zip(labels.T.astype(np.int64), self.frequencies, strict=True)
        unlike = [_OTHER_CATEGORY * (1 - frequency[level]) for level, frequency in levels]
        with np.errstate(over="ignore"):
            return np.column_stack([(numbers - self.means) ** 2 + self.variances, *unlike])

    @staticmethod
    def _slices(n_rows: int, width: int) -> Iterator[slice]:
        step = max(_CELLS_AT_ONCE // width, 100)
        return (slice(start, start + step) for start in range(0, n_rows, step))


def _largest(scores: np.ndarray, share: float) -> list[list[int]]:
    """List each row's top columns, among those above 0 that reach `share` of the highest."""
    order = np.argsort(-scores, axis=1, kind="stable")[:, :_NAMED]
    top = np.take_along_axis(scores, order, axis=1)
    counts = ((top > 0) & (top >= share * np.nan_to_num(top[:, :1]))).sum(axis=1)
    return [columns[:count] for columns, count in zip(order.tolist(), counts, strict=True)]


class _Cells:
    """Spells single cells briefly."""

    def __init__(self, frame: pl.DataFrame, names: list[str]) -> None:
        self.columns = [frame[name] for name in names]

    def __getitem__(self, place: tuple[Any, int]) -> str:
        value = self.columns[place[1]][int(place[0])]
        return "empty" if value is None else cell_text(value)
