"""Say in which columns rows are alike, and in which they differ.

A column's part is what it adds to the squared distance in the textbook encoding. A column makes
two rows alike by how much less it adds for them than for the query and an average row. So two
rows are alike in being very tall sooner than in being of middling height. A place has one part,
under its latitude.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, zip_longest

import numpy as np
import polars as pl

from nearkin.messages import cell_text, short_texts
from nearkin.schema.names import free_name
from nearkin.schema.table import Table
from nearkin.tables.globe import kilometres_apart
from nearkin.tables.similar.space import TableSpace

_NAMED = 3  # columns
_ALIKE_SHARE = 0.25  # of the usual part: half as far apart as usual
_NOTABLE_SHARE = 0.1  # of the largest part
_OTHER_CATEGORY = 2.0
_CELLS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Reasons:
    texts: list[pl.Series]  # with a phrase for each row
    cited: list[str]  # the table's columns that they name, those of the first rows first


class Contrasts:
    """Compares queries with the rows of `space`, which are given by their positions there."""

    def __init__(self, table: Table, space: TableSpace) -> None:
        self.table = table.as_written
        self.space = space
        self.names = space.roles.used
        self.titles = list(self.names)
        self.n_numbers = len(space.roles.numbers)
        self.place = space.encoder.globe.columns if space.encoder.globe else None
        if self.place:
            self.titles[self.place[0]] = free_name("place", self.table.columns)
        weights = space.encoder.weights
        weights = np.ones(len(self.names)) if weights is None else weights
        self.other_category = _OTHER_CATEGORY * weights[self.n_numbers :] ** 2

    def of_pairs(
        self, queries: pl.DataFrame, matrix: np.ndarray, asked: np.ndarray, found: np.ndarray
    ) -> Reasons:
        """Say `alike` and `differs` for each of `found` and the query that `asked` numbers."""
        usual = self._usual_parts(matrix)
        alike, differs = [], []
        for some in self._slices(len(found), len(self.names)):
            own, other = matrix[asked[some]], self.space.matrix[found[some]]
            parts = self._parts(own, other)
            close = parts <= _ALIKE_SHARE * usual[asked[some]]
            close &= ~self.space.gaps(own) & ~self.space.gaps(other)
            with np.errstate(invalid="ignore"):
                alike += _largest(np.where(close, usual[asked[some]] - parts, 0), 0)
            differs += _largest(np.where(close, 0, parts), _NOTABLE_SHARE)
        ours = [queries[name] for name in self.names]
        theirs = [self.table[name] for name in self.names]
        phrases = []
        for query, position, columns in zip(asked.tolist(), found, differs, strict=True):
            row = int(self.space.rows[position])
            pair = self.space.matrix[position], matrix[query]
            phrases.append(
                ", ".join(self._versus(c, theirs[c][row], ours[c][query], *pair) for c in columns)
            )
        shared = [", ".join(self.titles[c] for c in columns) for columns in alike]
        texts = [pl.Series("alike", shared, pl.String), pl.Series("differs", phrases, pl.String)]
        return Reasons(texts, self._cited([*alike, *differs]))

    def ratios(self, matrix: np.ndarray, asked: np.ndarray, found: np.ndarray) -> np.ndarray:
        """Return (pairs, columns): how far apart each pair is, where an average row is at 1.

        A gap on either side gives NaN.
        """
        own, other = matrix[asked], self.space.matrix[found]
        with np.errstate(invalid="ignore", divide="ignore"):
            ratios = np.sqrt(self._parts(own, other) / self._usual_parts(matrix)[asked])
        if self.place:
            ratios[:, self.place[1]] = ratios[:, self.place[0]]
        return np.where(self.space.gaps(own) | self.space.gaps(other), np.nan, ratios)

    def of_outliers(self, found: np.ndarray, neighbours: np.ndarray) -> Reasons:
        """Name the columns that most part each row from its neighbours, with a typical value."""
        matrix, rows = self.space.matrix, self.space.rows
        reasons, named = [], []
        for position, others in zip(found, neighbours, strict=True):
            own = matrix[[position]]
            parts = np.where(self.space.gaps(own), 0, self._parts(own, matrix[others]))
            named.append(_largest(parts.mean(axis=0, keepdims=True), _NOTABLE_SHARE)[0])
            phrases = []
            for c in named[-1]:
                unlike = np.argsort(parts[:, c], kind="stable")[-np.count_nonzero(parts[:, c]) :]
                typical = others[unlike[len(unlike) // 2]]
                one, other = self.table[self.names[c]].gather(rows[[position, typical]])
                phrases.append(self._versus(c, one, other, matrix[position], matrix[typical]))
            reasons.append(", ".join(phrases))
        return Reasons([pl.Series("why", reasons, pl.String)], self._cited(named))

    def _versus(
        self, column: int, one: object, other: object, values: np.ndarray, others: np.ndarray
    ) -> str:
        """`one` and `other` are two rows' cells, and `values` and `others` the rows as read."""
        if self.place and column == self.place[0]:
            km = kilometres_apart(values[list(self.place)], others[list(self.place)])
            apart = "empty" if np.isnan(km) else f"{short_texts([km])[0]} km away"
            return f"{self.titles[column]} ({apart})"
        if isinstance(one, float) and isinstance(other, float):
            texts = short_texts([one, other])
        else:
            texts = [_brief(one), _brief(other)]
        return f"{self.titles[column]} ({texts[0]} vs {texts[1]})"

    def _cited(self, lists: list[list[int]]) -> list[str]:
        """Every phrase's first column comes before any phrase's second."""
        ranked = dict.fromkeys(chain.from_iterable(zip_longest(*lists)))
        columns = (
            self.place if self.place and c == self.place[0] else [c]
            for c in ranked
            if c is not None
        )
        return [self.names[c] for c in chain.from_iterable(columns)]

    def _parts(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        numbers = self.space.encoder.numbers
        with np.errstate(over="ignore"):
            squares = (numbers(one) - numbers(other)) ** 2
        is_unlike = one[:, self.n_numbers :] != other[:, self.n_numbers :]
        return np.hstack([self._by_column(squares), self.other_category * is_unlike])

    def _usual_parts(self, matrix: np.ndarray) -> np.ndarray:
        """Return each column's mean part in the squared distances to all the rows."""
        space = self.space
        everyone = space.encoder.numbers(space.matrix)
        with np.errstate(over="ignore"):
            offsets = space.encoder.numbers(matrix) - everyone.mean(axis=0)
            parts = [self._by_column(offsets**2 + everyone.var(axis=0))]
        for at, name in enumerate(space.roles.categories):
            codes = space.matrix[:, self.n_numbers + at].astype(np.int64)
            shares = np.bincount(codes, minlength=len(space.schema.labels(name)) + 1) / len(codes)
            own = matrix[:, self.n_numbers + at].astype(np.int64)
            parts.append(self.other_category[at] * (1 - shares[own]))
        return np.column_stack(parts)

    def _by_column(self, squares: np.ndarray) -> np.ndarray:
        """Add up the three coordinates of a place."""
        if self.place:
            latitude, longitude = self.place
            squares[:, latitude] += squares[:, longitude] + squares[:, -1]
            squares[:, longitude] = 0
        return squares[:, : self.n_numbers]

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


def _brief(cell: object) -> str:
    if isinstance(cell, float):
        return short_texts([cell])[0]
    return "empty" if cell is None else cell_text(cell).removesuffix(" 00:00:00")
