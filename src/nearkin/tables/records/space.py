"""Each row as one sparse vector. The distance of two rows is 1 less the cosine of their vectors.

All columns of text share their terms, so a surname in the wrong column still counts. A label, a
code or a number counts as one word does, and a gap adds nothing.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy import sparse
from scipy.sparse import csr_array

from nearkin.forks import cached_property
from nearkin.search import Index
from nearkin.tables.records.cells import Records, first_equals
from nearkin.tables.records.fields import Field
from nearkin.tables.records.grids import Grids
from nearkin.tables.records.words import WordEncoder
from nearkin.text import idf

Block = tuple[csr_array, np.ndarray]  # terms, and the squared length of those that are unknown

_PLACE_WEIGHT = 1.5  # in words
_DECIMALS = 6  # of a distance. The vectors are float32, and equal rows must be at 0.


class RecordSpace:
    """Learns from `records`, and holds their `points`. Queries never change the weights."""

    def __init__(self, records: Records, fields: Sequence[Field]) -> None:
        self.records = records
        self.fields = fields
        text = [field for field in fields if field.kind == "text"]
        pools = [text] * bool(text) + [[field] for field in fields if field.kind == "code"]
        fitted = [WordEncoder.fit(records, pool) for pool in pools]
        self._words = [encoder for encoder, _ in fitted]
        self._labels = {
            field: records.folded(field).rename("label").value_counts().sort("label")
            for field in fields
            if field.kind == "label"
        }
        self._grids = {
            field: (Grids.fit(records.values(field)), _mean_idf(records, field))
            for field in fields
            if field.kind in ("number", "place")
        }
        none = np.zeros(len(records), np.float32)
        self.points = _joined([(terms, none) for _, terms in fitted] + self._others(records))

    @cached_property
    def index(self) -> Index:
        return index_of(self.points)

    def transform(self, records: Records) -> csr_array:
        return _joined(
            [encoder.transform(records) for encoder in self._words] + self._others(records)
        )

    def word_counts(self, words: pl.Series) -> np.ndarray:
        """Return how many rows hold each word in their text."""
        return self._words[0].counts(words)

    def _others(self, records: Records) -> list[Block]:
        blocks = [self._label_block(records, field) for field in self._labels]
        for field, (grids, usual_idf) in self._grids.items():
            weight = field.weight * usual_idf * (_PLACE_WEIGHT if field.kind == "place" else 1)
            terms, unseen = grids.transform(records.values(field))
            blocks.append((terms * np.float32(weight), unseen * weight**2))
        return blocks

    def _label_block(self, records: Records, field: Field) -> Block:
        labels, counts = self._labels[field]
        cells = records.folded(field)
        codes = cells.replace_strict(labels, np.arange(len(labels)), default=len(labels)).to_numpy()
        weights = field.weight * idf(np.append(counts, 0), len(self.records))[codes]
        weights[(cells == "").to_numpy()] = 0
        is_known = codes < len(labels)
        columns = np.where(is_known, codes, 0).astype(np.int32)
        parts = weights * is_known, columns, np.arange(len(cells) + 1, dtype=np.int32)
        return csr_array(parts, shape=(len(cells), len(labels))), weights**2 * ~is_known


def index_of(points: csr_array) -> Index:
    return Index(points, "cosine")


def reported(distances: np.ndarray) -> np.ndarray:
    return distances.round(_DECIMALS)


def are_blank(points: csr_array) -> np.ndarray:
    return np.diff(points.indptr) == 0


def _mean_idf(records: Records, field: Field) -> float:
    """One weight for all of a column's values, so that the nearest value is the best."""
    known = records.numbers[list(field.columns)].drop_nans()
    originals = first_equals(known)
    counts = np.bincount(originals)[originals]
    return float(idf(counts, len(records)).mean()) if len(counts) else 1.0


def _joined(blocks: list[Block]) -> csr_array:
    """What is unknown goes in a last column, where it lengthens a query and meets no row."""
    unseen = np.sqrt(np.sum([squares for _, squares in blocks], axis=0), dtype=np.float32)
    parts = [terms for terms, _ in blocks]
    shape = len(unseen), sum(terms.shape[1] for terms in parts) + 1
    if unseen.any():
        parts.append(csr_array(unseen[:, None]))
    points = parts[0] if len(parts) == 1 else sparse.hstack(parts, "csr")
    points.resize(shape)
    points.eliminate_zeros()
    return points
