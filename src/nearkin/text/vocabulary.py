"""tf-idf weights, learned from training rows.

A row's weights depend on its own cell and the vocabulary alone, never on the rest of its batch.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csr_array

from nearkin.text.terms import TermKind, Texts, compact_csr

MAX_TERMS = 1_000_000

# Files hold a kind as its place here, so new kinds go at the end.
_KINDS: tuple[TermKind, ...] = (
    "words",
    "pairs",
    "2-grams",
    "3-grams",
    "4-grams",
    "tags",
    "ends",
    "signs",
)
# 1 + log(1 + rows) for more rows than any table has.
_LARGEST_IDF = 64.0


def idf(counts: np.ndarray, n_rows: int) -> NDArray[np.float32]:
    """Return the weight of what so many of the rows hold."""
    return (1 + np.log((1 + n_rows) / (1 + counts))).astype(np.float32)


def places_among(known: pl.Series, terms: pl.Series) -> NDArray[np.int32]:
    """Return each term's place among the sorted `known` ones, or -1.

    Bisection suits one query as well as a million.
    """
    if known.is_empty():
        return np.full(len(terms), -1, np.int32)
    nearest = known.search_sorted(terms, side="left").clip(0, len(known) - 1)
    is_known = (known.gather(nearest) == terms).to_numpy()
    return np.where(is_known, nearest.to_numpy().astype(np.int32), -1)


@dataclass(frozen=True, eq=False)
class Block:
    """The terms of one kind, in sorted order. `share` is their part of a row's squared length."""

    kind: TermKind
    share: float
    terms: pl.Series
    idf: NDArray[np.float32]
    unseen_idf: float

    @classmethod
    def learn(
        cls, texts: Texts, kind: TermKind, share: float, min_rows: int, max_terms: int
    ) -> Self:
        terms, counts = texts.count(kind)
        rows_of_cell = np.bincount(texts.cell_of_row, minlength=texts.n_distinct)
        holds = csr_array(
            (np.ones(counts.nnz, np.int32), counts.indices, counts.indptr), counts.shape
        )
        rows_with_term = rows_of_cell.astype(np.int32) @ holds
        kept = np.flatnonzero(rows_with_term >= min_rows)
        if len(kept) > max_terms:
            commonest = np.argsort(-rows_with_term[kept], kind="stable")[:max_terms]
            kept = np.sort(kept[commonest])
        weights = idf(rows_with_term[kept], len(texts))
        unseen_idf = float(1 + np.log(1 + len(texts)))
        return cls(kind, share, terms.gather(kept), weights, unseen_idf)

    def weights(self, texts: Texts) -> csr_array:
        """Return (distinct cells, terms)."""
        terms, counts = texts.count(self.kind)
        columns = places_among(self.terms, terms)
        term_idf = np.full(len(columns), self.unseen_idf, np.float32)
        term_idf[columns >= 0] = self.idf[columns[columns >= 0]]

        values = np.log(counts.data)
        values += 1
        values *= term_idf[counts.indices]
        squares = csr_array((np.square(values), counts.indices, counts.indptr), counts.shape)
        squared_lengths = squares @ np.ones(len(terms), np.float32)
        del squares
        scales = np.sqrt(np.float32(self.share) / np.maximum(squared_lengths, 1))
        values *= np.repeat(scales, np.diff(counts.indptr))

        entry_columns = columns[counts.indices]
        values[entry_columns < 0] = 0
        np.maximum(entry_columns, 0, out=entry_columns)
        shape = texts.n_distinct, len(self.terms)
        weights = compact_csr(values, entry_columns, counts.indptr, shape)
        weights.eliminate_zeros()
        return weights


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Turns cells into rows whose dot product is the mean of the blocks' cosines, by their shares.

    >>> firms = Texts(pl.Series(["Acme Ltd", "Globex Ltd", "ACME, Ltd."]))
    >>> vocabulary = Vocabulary.learn(firms, {"words": 1.0})
    >>> rows = vocabulary.transform(firms)
    >>> vocabulary.terms.gather(rows[[2]].indices).to_list()
    ['acme', 'ltd']
    """

    blocks: tuple[Block, ...]

    @classmethod
    def learn(
        cls,
        texts: Texts,
        shares: Mapping[TermKind, float],
        min_rows: int = 1,
        max_terms: int = MAX_TERMS,
    ) -> Self:
        """Keep, of each kind, the `max_terms` commonest terms that stand in `min_rows` or more."""
        return cls(
            tuple(
                Block.learn(texts, kind, share, min_rows, max_terms)
                for kind, share in shares.items()
            )
        )

    def __len__(self) -> int:
        return sum(len(block.terms) for block in self.blocks)

    def transform(self, texts: Texts) -> csr_array:
        """Return (rows, terms). A cell without terms gives zeros.

        Terms outside the vocabulary take their part of the unit length, so that "Acme Zyzzyva" is
        not the same as "Acme".
        """
        distinct = self.transform_distinct(texts)
        return distinct if texts.n_distinct == len(texts) else distinct[texts.cell_of_row]

    def transform_distinct(self, texts: Texts) -> csr_array:
        """Like `transform`, with one row for each distinct cell."""
        parts = [block.weights(texts) for block in self.blocks]
        return parts[0] if len(parts) == 1 else sparse.hstack(parts, format="csr")

    @property
    def terms(self) -> pl.Series:
        """The term of each column of the rows."""
        return pl.concat([block.terms for block in self.blocks])

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return plain arrays, from which `from_arrays` makes the same vocabulary."""
        return {
            "kinds": np.array([_KINDS.index(block.kind) for block in self.blocks], np.int64),
            "shares": np.array([block.share for block in self.blocks]),
            "sizes": np.array([len(block.terms) for block in self.blocks], np.int64),
            "unseen_idf": np.array([block.unseen_idf for block in self.blocks]),
            "idf": np.concatenate([block.idf for block in self.blocks]),
            "terms": np.frombuffer((self.terms + "\n").str.join("").item().encode(), np.uint8),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Raise a ValueError unless the arrays are a vocabulary's."""
        kinds, shares, sizes, unseen_idf, idf = (
            arrays[name] for name in ("kinds", "shares", "sizes", "unseen_idf", "idf")
        )
        terms = pl.Series(arrays["terms"].tobytes().decode().split("\n")[:-1], dtype=pl.String)
        _require(kinds.ndim == 1 and len(kinds) > 0, "kinds")
        _require(kinds.dtype == np.int64 and _is_within(kinds, 0, len(_KINDS) - 1), "kinds")
        _require(kinds.shape == shares.shape == sizes.shape == unseen_idf.shape, "blocks")
        _require(sizes.dtype == np.int64 and _is_within(sizes, 0, len(terms)), "sizes")
        _require(idf.shape == (len(terms),) and sizes.sum() == len(terms), "sizes")
        _require(_is_within(shares, 0, 1), "shares")
        _require(_is_within(np.append(idf, unseen_idf), 1, _LARGEST_IDF), "weights")
        blocks = []
        for number, end in enumerate(np.cumsum(sizes).tolist()):
            part = slice(end - int(sizes[number]), end)
            own = terms[part]
            _require((own[1:] > own[:-1]).all(), "terms")
            block = Block(
                kind=_KINDS[kinds[number]],
                share=float(shares[number]),
                terms=own,
                idf=idf[part].astype(np.float32),
                unseen_idf=float(unseen_idf[number]),
            )
            blocks.append(block)
        return cls(tuple(blocks))


def _is_within(values: np.ndarray, low: float, high: float) -> bool:
    return bool(((values >= low) & (values <= high)).all())


def _require(is_sound: bool, what: str) -> None:
    if not is_sound:
        raise ValueError(f"The {what} of a vocabulary are damaged.")
