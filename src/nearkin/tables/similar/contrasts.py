"""Say in which columns rows are alike, and in which they differ. `parts.py` measures that.

Words and tags can be both alike and different, and say in which terms.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, zip_longest

import numpy as np
import polars as pl

from nearkin.messages import cell_text, clipped, short_texts
from nearkin.schema.names import free_name
from nearkin.schema.table import Table
from nearkin.tables.globe import kilometres_apart
from nearkin.tables.similar.parts import ColumnParts
from nearkin.tables.similar.space import TableSpace

_NAMED = 3  # columns
_LONGEST_QUOTE = 40  # characters
_NOTABLE_SHARE = 0.1  # of the largest part


@dataclass(frozen=True)
class Reasons:
    texts: list[pl.Series]  # with a phrase for each row
    cited: list[str]  # the table's columns that they name, those of the first rows first


class Contrasts:
    """Compares queries with the rows of `space`, which are given by their positions there."""

    def __init__(self, table: Table, space: TableSpace) -> None:
        self.table = table.as_written
        self.space = space
        self.parts = ColumnParts(space)
        self.names = space.roles.used
        self.titles = list(self.names)
        self.place = self.parts.place
        if self.place:
            self.titles[self.place[0]] = free_name("place", self.table.columns)
        self.of_terms = self.parts.encoder.term_encoders

    def of_pairs(
        self, queries: pl.DataFrame, matrix: np.ndarray, asked: np.ndarray, found: np.ndarray
    ) -> Reasons:
        """Say `alike` and `differs` for each of `found` and the query that `asked` numbers."""
        alike, differs = [], []
        shared: dict[int, list[str]] = {encoder.position: [] for encoder in self.of_terms}
        unshared: dict[int, list[str]] = {encoder.position: [] for encoder in self.of_terms}
        for own, other, usual in self.parts.batches(matrix, asked, found):
            likenesses, differences = self.parts.scores(own, other, usual)
            alike += _largest(likenesses, 0)
            differs += _largest(differences, _NOTABLE_SHARE)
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

    def of_outliers(self, found: np.ndarray, neighbours: np.ndarray) -> Reasons:
        """Name the columns that most part each row from its neighbours, with a typical value."""
        matrix, rows = self.space.matrix, self.space.rows
        reasons, named = [], []
        for position, others in zip(found, neighbours, strict=True):
            own = matrix[np.full(len(others), position)]
            parts = np.where(self.space.gaps(own), 0, self.parts.between(own, matrix[others]))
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
