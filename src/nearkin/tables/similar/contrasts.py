"""Say in which columns rows are alike, and in which they differ.

A column's part is what it adds to the squared distance in the textbook encoding. A column makes
two rows alike by how much less it adds for them than for the query and an average row. So two
rows are alike in being very tall sooner than in being of middling height. A place has one part,
under its latitude. Words and tags can be both alike and different, and say in which terms.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, zip_longest

import numpy as np
import polars as pl

from nearkin.messages import cell_text, clipped, short_texts
from nearkin.schema.names import free_name
from nearkin.schema.table import Table
from nearkin.tables.globe import kilometres_apart
from nearkin.tables.similar.space import TableSpace
from nearkin.voting.ties import Points

_NAMED = 3  # columns
_ALIKE_SHARE = 0.25  # of the usual part: half as far apart as usual
_ALIKE_SHARE_OF_EMBEDDINGS = 0.7  # In many dimensions, even the nearest rows are far apart.
_RELATED_TERMS = 1.8  # a cosine of 0.1, since texts on one subject are still far apart
_LONGEST_QUOTE = 40  # characters
_NOTABLE_SHARE = 0.1  # of the largest part
_OTHER_CATEGORY = 2.0
_CELLS_AT_ONCE = 2_000_000
_CELLS_OF_A_COMPOSITE = 200  # roughly


@dataclass(frozen=True)
class Reasons:
    texts: list[pl.Series]  # with a phrase for each row
    cited: list[str]  # the table's columns that they name, those of the first rows first


class Contrasts:
    """Compares queries with the rows of `space`, which are given by their positions there."""

    def __init__(self, table: Table, space: TableSpace) -> None:
        self.table = table.as_written
        self.space = space
        self.encoder = space.euclidean_encoder
        self.names = space.roles.used
        self.titles = list(self.names)
        self.n_numbers = len(space.roles.numbers)
        self.place = self.encoder.globe.columns if self.encoder.globe else None
        if self.place:
            self.titles[self.place[0]] = free_name("place", self.table.columns)
        weights = self.encoder.weights
        weights = np.ones(len(self.names)) if weights is None else weights
        self.other_category = _OTHER_CATEGORY * weights[self.encoder.categories] ** 2
        self._width = len(self.names) + _CELLS_OF_A_COMPOSITE * len(self.encoder.composites)
        self.of_terms = self.encoder.term_encoders
        is_embedding = np.isin(self.names, space.roles.embeddings)
        self.alike_shares = np.where(is_embedding, _ALIKE_SHARE_OF_EMBEDDINGS, _ALIKE_SHARE)
        self.related = np.full(len(self.names), -np.inf)  # the part up to which terms are named
        for encoder in self.of_terms:
            self.related[encoder.position] = _RELATED_TERMS * weights[encoder.position] ** 2

    def of_pairs(
        self, queries: pl.DataFrame, matrix: np.ndarray, asked: np.ndarray, found: np.ndarray
    ) -> Reasons:
        """Say `alike` and `differs` for each of `found` and the query that `asked` numbers."""
        usual = self._usual_parts(matrix)
        alike, differs = [], []
        shared: dict[int, list[str]] = {encoder.position: [] for encoder in self.of_terms}
        unshared: dict[int, list[str]] = {encoder.position: [] for encoder in self.of_terms}
        for some in self._slices(len(found), self._width):
            own, other = matrix[asked[some]], self.space.matrix[found[some]]
            parts = self._parts(own, other)
            are_known = ~self.space.gaps(own) & ~self.space.gaps(other)
            related = are_known & (parts <= self.related)
            close = are_known & (parts <= self.alike_shares * usual[asked[some]])
            with np.errstate(invalid="ignore"):
                gains = usual[asked[some]] - parts
            gains = np.where(related, gains.clip(np.finfo(float).tiny), np.where(close, gains, 0))
            alike += _largest(gains, 0)
            differs += _largest(np.where(close, 0, parts), _NOTABLE_SHARE)
            for column, (common, apart) in self._terms(other, own).items():
                shared[column] += common
                unshared[column] += apart
        ours = [queries[name] for name in self.names]
        theirs = [self.table[name] for name in self.names]

        def likeness(pair: int, c: int) -> str:
            terms = shared[c][pair] if c in shared else ""
            return f"{self.titles[c]} ({terms})" if terms else self.titles[c]

        def difference(pair: int, c: int) -> str:
            if c in unshared and unshared[c][pair]:
                return f"{self.titles[c]} ({unshared[c][pair]})"
            query, position = int(asked[pair]), found[pair]
            cells = theirs[c][int(self.space.rows[position])], ours[c][query]
            return self._versus(c, *cells, self.space.matrix[position], matrix[query])

        texts = [_phrases("alike", alike, likeness), _phrases("differs", differs, difference)]
        return Reasons(texts, self._cited([*alike, *differs]))

    def ratios(self, matrix: np.ndarray, asked: np.ndarray, found: np.ndarray) -> np.ndarray:
        """Return (pairs, columns): how far apart each pair is, where an average row is at 1.

        Whatever `of_pairs` may call alike is at 0.5 at most, and a gap on either side gives NaN.
        """
        usual = self._usual_parts(matrix)
        shares = np.empty((len(found), len(self.names)))
        for some in self._slices(len(found), self._width):
            own, other = matrix[asked[some]], self.space.matrix[found[some]]
            parts = self._parts(own, other)
            with np.errstate(invalid="ignore", divide="ignore"):
                plain = parts / usual[asked[some]]
            is_alike = (parts <= self.related) | (plain <= self.alike_shares)
            is_gap = self.space.gaps(own) | self.space.gaps(other)
            shares[some] = np.select(
                [is_gap, is_alike], [np.nan, plain.clip(max=_ALIKE_SHARE)], plain
            )
        if self.place:
            shares[:, self.place[1]] = shares[:, self.place[0]]
        return np.sqrt(shares)

    def of_outliers(self, found: np.ndarray, neighbours: np.ndarray) -> Reasons:
        """Name the columns that most part each row from its neighbours, with a typical value."""
        matrix, rows = self.space.matrix, self.space.rows
        reasons, named = [], []
        for position, others in zip(found, neighbours, strict=True):
            own = matrix[np.full(len(others), position)]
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

    def _terms(self, found: np.ndarray, own: np.ndarray) -> dict[int, tuple[list[str], list[str]]]:
        """For each column of words or tags, say what each pair shares and, if it does, what not."""
        if not self.of_terms:
            return {}
        from nearkin.tables.similar.terms import compare_terms  # It imports SciPy, which is slow.

        said = {}
        for encoder in self.of_terms:
            lists = compare_terms(encoder, found, own)
            said[encoder.position] = lists.shared, lists.differences()
        return said

    def _versus(
        self, column: int, one: object, other: object, values: np.ndarray, others: np.ndarray
    ) -> str:
        """`one` and `other` are two rows' cells, and `values` and `others` the rows as read."""
        if self.place and column == self.place[0]:
            km = kilometres_apart(values[list(self.place)], others[list(self.place)])
            apart = "empty" if np.isnan(km) else f"{short_texts([km])[0]} km away"
            return f"{self.titles[column]} ({apart})"
        if self.names[column] in self.space.roles.embeddings:
            is_empty = np.isnan(values[column]) or np.isnan(others[column])
            return self.titles[column] + (" (empty)" if is_empty else "")
        if self.names[column] in self.space.roles.composites:
            texts = [clipped(_brief(cell), _LONGEST_QUOTE) for cell in (one, other)]
        elif isinstance(one, float) and isinstance(other, float):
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
        encoder = self.encoder
        with np.errstate(over="ignore"):
            squares = (encoder.numbers(one) - encoder.numbers(other)) ** 2
        is_unlike = one[:, encoder.categories] != other[:, encoder.categories]
        composites = [
            squared_distances(*(encoder.composite_points(rows, each) for rows in (one, other)))
            for each in encoder.composites
        ]
        categories = self.other_category * is_unlike
        return np.column_stack([self._by_column(squares), categories, *composites])

    def _usual_parts(self, matrix: np.ndarray) -> np.ndarray:
        """Return each column's mean part in the squared distances to all the rows."""
        space = self.space
        everyone = self.encoder.numbers(space.matrix)
        with np.errstate(over="ignore"):
            offsets = self.encoder.numbers(matrix) - everyone.mean(axis=0)
            parts = [self._by_column(offsets**2 + everyone.var(axis=0))]
        for at, name in enumerate(space.roles.categories):
            codes = space.matrix[:, self.n_numbers + at].astype(np.int64)
            shares = np.bincount(codes, minlength=len(space.schema.labels(name)) + 1) / len(codes)
            own = matrix[:, self.n_numbers + at].astype(np.int64)
            parts.append(self.other_category[at] * (1 - shares[own]))
        for each in self.encoder.composites:
            points = self.encoder.composite_points(matrix, each)
            parts.append(
                _mean_squared_distances(points, self.encoder.composite_points(space.matrix, each))
            )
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


def squared_distances(one: Points, other: Points) -> np.ndarray:
    """Return them for each row of `one` and that row of `other`."""
    with np.errstate(over="ignore"):
        return _squared_lengths(one - other)


def _mean_squared_distances(points: Points, everyone: Points) -> np.ndarray:
    middle = everyone.mean(axis=0)
    with np.errstate(over="ignore", invalid="ignore"):
        return _squared_lengths(points) + _squared_lengths(everyone).mean() - 2 * (points @ middle)


def _squared_lengths(points: Points) -> np.ndarray:
    return (points * points).sum(axis=1)


def _phrases(name: str, lists: list[list[int]], phrase: Callable[[int, int], str]) -> pl.Series:
    """`lists` has the columns to name for each pair, and `phrase` takes a pair and a column."""
    texts = [", ".join(phrase(pair, c) for c in columns) for pair, columns in enumerate(lists)]
    return pl.Series(name, texts, pl.String)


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
