"""Turn cells into the rows of a design matrix, of about unit length. Nothing here sees a target."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy import sparse

from nearkin.schema.units import binary_unit
from nearkin.text import Block, TermKind, Texts, Vocabulary

# In longer cells, character n-grams take most of the time and add little.
_LONGEST_SPELLED = 300  # characters, on average
_SHORT_SHARES: dict[TermKind, float] = {
    "words": 0.35,
    "pairs": 0.15,
    "4-grams": 0.35,
    "ends": 0.1,
    "signs": 0.05,
}
_LONG_SHARES: dict[TermKind, float] = {"words": 0.64, "pairs": 0.32, "signs": 0.04}
# The other kinds have so many terms that those of a single cell are not worth their time.
_KEPT_IF_SEEN_ONCE = ("words", "tags")
# Of each kind of term:
MOST_TERMS = 200_000
_MOST_COEFFICIENTS = 3_000_000  # terms times outputs

_LARGEST_VALUE = 1e3  # spreads from the mean, for a wild new vector


@dataclass
class TermVectoriser:
    vocabulary: Vocabulary

    @classmethod
    def fit(cls, cells: pl.Series, n_outputs: int) -> tuple[Self, sparse.csr_array]:
        """Return it with the rows of the distinct `cells`."""
        shares: dict[TermKind, float] = {"tags": 1.0}
        if cells.dtype == pl.String:
            is_short = cells.str.len_chars().to_numpy().mean() <= _LONGEST_SPELLED
            shares = _SHORT_SHARES if is_short else _LONG_SHARES
        texts = Texts(cells)
        most_terms = min(_MOST_COEFFICIENTS // n_outputs, MOST_TERMS)
        blocks = [
            Block.learn(texts, kind, share, 1 if kind in _KEPT_IF_SEEN_ONCE else 2, most_terms)
            for kind, share in shares.items()
        ]
        vocabulary = Vocabulary(tuple(blocks))
        return cls(vocabulary), vocabulary.transform(texts)

    @property
    def width(self) -> int:
        return len(self.vocabulary)

    def times(self, cells: pl.Series, coefficients: np.ndarray) -> np.ndarray:
        """Return the cells' rows times (terms, features)."""
        return self.vocabulary.transform(Texts(cells)) @ coefficients


@dataclass
class EmbeddingVectoriser:
    unit: float  # a power of two, about as large as the largest value
    mean: np.ndarray  # in that unit
    spread: float  # likewise: the vectors' typical distance from their mean
    largest_value: float

    @classmethod
    def fit(cls, vectors: np.ndarray) -> tuple[Self, np.ndarray]:
        """Return it with the rows of the distinct `vectors`."""
        unit = float(binary_unit(np.array([vectors.min(), vectors.max()], np.float64)))
        offsets = vectors / np.float64(unit)
        mean = offsets.mean(axis=0)
        offsets -= mean
        spread = float(np.median(np.linalg.norm(offsets, axis=1))) or 1.0
        vectoriser = cls(unit, mean, spread, _LARGEST_VALUE)
        return vectoriser, vectoriser._rows(vectors)

    @property
    def width(self) -> int:
        return len(self.mean)

    def times(self, cells: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Unlike BLAS, `einsum` adds alike in any batch."""
        return np.einsum("cv,fv->cf", self._rows(cells), np.ascontiguousarray(coefficients.T))

    def _rows(self, vectors: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            rows = (vectors / np.float64(self.unit) - self.mean) / self.spread
        return rows.clip(-self.largest_value, self.largest_value).astype(np.float32, order="C")


Vectoriser = TermVectoriser | EmbeddingVectoriser
