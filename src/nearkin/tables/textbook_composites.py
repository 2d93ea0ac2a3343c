"""Words, tags and embeddings in the textbook encoding.

Each is scaled so that two unrelated cells add about 2 to the squared distance, as two categories
do, and as two z-scores do on average. With the Manhattan metric they add about 2 to the distance.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy import sparse

from nearkin.schema.composites import Composite
from nearkin.schema.units import binary_unit
from nearkin.text import TermKind, Texts, Vocabulary

# In short cells, letters are compared too, which forgives typos and endings. Any two long ones
# share most of their 3-grams.
_LONGEST_SPELLED = 100  # characters, on average
_ROUNDING = 1e-5  # of the float32 weights, in a squared length
_LARGEST_VALUE = 1e300  # A wild new value must stay finite.


@dataclass
class TermEncoder:
    """A cell's tf-idf weights, followed by indicators as if the column were a category.

    The indicator has whatever part of the unit length the vocabulary leaves over. So words that
    training lacked move a row away from all rows alike, and a gap is a value of its own.
    """

    composite: Composite
    position: int  # in the matrix
    vocabulary: Vocabulary
    metric: str
    # The cells that it was fitted to, and their points, since taking text apart is slow.
    _fitted: tuple[np.ndarray, sparse.csr_array] | None = field(default=None, repr=False)

    @classmethod
    def fit(cls, matrix: np.ndarray, composite: Composite, position: int, metric: str) -> Self:
        cells, rows = composite.distinct(matrix, position)
        texts = Texts(cells.gather(np.sort(rows[rows >= 0])))  # Its distinct cells keep this order.
        shares: dict[TermKind, float] = {"tags": 1.0}
        if composite.kind == "words":
            is_short = (cells.str.len_chars().mean() or 0) <= _LONGEST_SPELLED
            shares = {"words": 0.5, "3-grams": 0.5} if is_short else {"words": 1.0}
        encoder = cls(composite, position, Vocabulary.learn(texts, shares), metric)
        codes = np.unique(composite.categories(matrix, position)[rows >= 0]).astype(np.int64)
        if composite.n_known not in codes:  # which stands for many cells
            encoder._fitted = np.append(codes, encoder._gap), encoder._points(texts, codes)
        return encoder

    @property
    def width(self) -> int:
        return len(self.vocabulary) + self._gap + 1

    @property
    def _gap(self) -> int:
        return self.composite.n_known + 1

    def transform(self, matrix: np.ndarray) -> sparse.csr_array:
        codes = self.composite.categories(matrix, self.position).astype(np.int64)
        if self._fitted is not None:
            fitted_codes, points = self._fitted
            places = fitted_codes.searchsorted(codes)
            if np.array_equal(fitted_codes[places], codes):
                return points[places]
        cells, rows = self.composite.distinct(matrix, self.position)
        cell_codes = np.empty(len(cells), np.int64)
        cell_codes[rows[rows >= 0]] = codes[rows >= 0]
        return self._points(Texts(cells), cell_codes)[rows]  # A gap's -1 takes the last.

    def _points(self, texts: Texts, codes: np.ndarray) -> sparse.csr_array:
        """Return a row for each distinct cell, and then one for a gap."""
        terms = self.vocabulary.transform_distinct(texts).astype(np.float64)
        terms.resize(len(codes) + 1, terms.shape[1])
        squares = terms.power(2).sum(axis=1)
        is_whole = squares > 1 - _ROUNDING
        terms.data /= np.repeat(np.sqrt(np.where(is_whole, squares, 1)), np.diff(terms.indptr))
        rest = np.sqrt(np.where(is_whole, 0, 1 - squares))
        parts = rest, np.append(codes, self._gap), np.arange(len(rest) + 1)
        indicators = sparse.csr_array(parts, shape=(len(rest), self._gap + 1))
        points = sparse.hstack([terms, indicators], format="csr")
        points.eliminate_zeros()
        if self.metric == "manhattan":
            points.data **= 2  # They then sum to 1.
        elif self.metric not in ("euclidean", "cosine"):
            points.data[:] = 1  # The other metrics count tags, as they count categories.
        return points


@dataclass
class EmbeddingEncoder:
    """The vectors on one scale and not centred, so that their angles stay as they are.

    A gap is at the mean, which is near to all rows, so an indicator moves it a spread away.
    """

    composite: Composite
    position: int  # in the matrix
    mean: np.ndarray
    spread: float  # the vectors' typical distance from their mean
    is_scaled: bool

    @classmethod
    def fit(
        cls, matrix: np.ndarray, composite: Composite, position: int, metric: str, is_scaled: bool
    ) -> Self:
        vectors, rows = composite.distinct(matrix, position)
        if not len(vectors):
            return cls(composite, position, np.zeros(vectors.shape[1]), 1.0, is_scaled)
        shares = np.bincount(rows[rows >= 0]) / np.count_nonzero(rows >= 0)
        unit = float(binary_unit(np.array([vectors.min(), vectors.max()], np.float64)))
        offsets = vectors / np.float64(unit)
        mean = np.einsum("i,ij->j", shares, offsets)  # BLAS would sum differently on each CPU.
        offsets -= mean
        if metric == "manhattan":
            spread = np.sum(shares * np.abs(offsets, out=offsets).sum(axis=1))
        else:
            spread = np.sqrt(np.sum(shares * np.square(offsets, out=offsets).sum(axis=1)))
        spread = float(spread) * unit if len(vectors) > 1 else 0.0
        return cls(composite, position, mean * unit, spread or 1.0, is_scaled)

    @property
    def width(self) -> int:
        return len(self.mean) + 1

    def transform(self, matrix: np.ndarray) -> np.ndarray:
        vectors, rows = self.composite.distinct(matrix, self.position)
        points = np.zeros((len(vectors) + 1, self.width))
        points[:-1, :-1] = vectors
        points[-1] = np.append(self.mean, self.spread)
        if self.is_scaled:
            with np.errstate(over="ignore"):
                points /= self.spread
            points.clip(-_LARGEST_VALUE, _LARGEST_VALUE, out=points)
        return points[rows]  # A gap's -1 takes the last.


CompositeEncoder = TermEncoder | EmbeddingEncoder
