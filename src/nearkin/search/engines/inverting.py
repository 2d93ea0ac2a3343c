"""Build the inverted index of sparse rows, choosing how each column is held."""

from typing import NamedTuple

import numpy as np

from nearkin.search.kernels.simd.spans import aligned
from nearkin.search.kernels.sparse.inverted import (
    BYTE_STEPS,
    LISTED,
    MOST_NUMBERS,
    STRIP,
    Embedding,
    Inverted,
    Survey,
    fill,
    survey_rows,
)
from nearkin.search.kernels.sparse.pairs import Csr
from nearkin.search.kernels.sparse.sums import COMMON_SHARE
from nearkin.search.kernels.sparse.tidying import order_with_copies

_SAMPLED_ROWS = 256
_NUMBER_SHARE = 8  # A column of numbers is filled in at least one row in so many,
_NUMBER_WEIGHT = 2  # with values that are so many times as large as the rarer columns'.
_LEAST_COMMON = 8  # Rows. Any fewer are listed, however small the index.
_ALIKE = 1.001


class IndexedRows(NamedTuple):
    inverted: Inverted
    order: np.ndarray  # As `order_with_copies` gives it.
    positions: np.ndarray  # In that order: of the indexed rows, then of the extreme ones.


def invert(by_term: Csr, n_terms: int, form: int, unit: float) -> IndexedRows:
    order = order_with_copies(by_term)
    positions = np.flatnonzero(order[:-1] >= 0).astype(np.int32)
    number_terms = _number_terms(by_term)
    slots = np.full(n_terms, LISTED, np.int32)
    slots[number_terms] = np.arange(len(number_terms))
    embedding = Embedding(form, unit, slots)

    chosen = order[positions]
    survey = Survey(
        sizes=np.empty(len(chosen)),
        norms=np.empty(len(chosen)),
        counts=np.zeros(n_terms, np.int64),
        lowest=np.zeros(n_terms),
        highest=np.zeros(n_terms),
    )
    survey_rows(embedding, by_term, chosen, survey)
    is_indexed = chosen >= 0
    index = _coded(embedding, len(number_terms), by_term, chosen[is_indexed], survey)
    return IndexedRows(index, order, np.r_[positions[is_indexed], positions[~is_indexed]])


def _number_terms(rows: Csr) -> np.ndarray:
    """The columns that would swamp the others in a row's direction, judged from a sample."""
    step = len(rows.starts) // _SAMPLED_ROWS + 1
    firsts = rows.starts[:-1:step]
    lengths = rows.starts[1::step] - firsts
    entries = np.repeat(firsts - lengths.cumsum() + lengths, lengths) + np.arange(lengths.sum())
    terms, places, counts = np.unique(
        rows.columns[entries], return_inverse=True, return_counts=True
    )
    sizes = np.abs(rows.values[entries])
    is_frequent = counts * _NUMBER_SHARE >= len(firsts)
    rare_sizes = sizes[~is_frequent[places]]
    typical = np.quantile(rare_sizes, 0.5, method="lower") if len(rare_sizes) else 0
    means = np.bincount(places, sizes / counts[places], len(terms))
    heavy = np.flatnonzero(is_frequent & (means / _NUMBER_WEIGHT > typical))
    return terms[heavy[np.argsort(-means[heavy])[:MOST_NUMBERS]]]


def _coded(
    embedding: Embedding, n_numbers: int, by_term: Csr, chosen: np.ndarray, survey: Survey
) -> Inverted:
    """The index of the chosen rows. It gives the common terms their slots in `embedding`."""
    n_rows = len(chosen)
    stride = -(-n_rows // STRIP) * STRIP
    slots = embedding.slots
    is_frequent = survey.counts >= max(n_rows // COMMON_SHARE, _LEAST_COMMON)
    common = np.flatnonzero(is_frequent & (slots == LISTED))
    slots[common] = MOST_NUMBERS + np.arange(len(common))
    origins = survey.lowest[common]
    steps = np.maximum(survey.highest[common] - origins, 2.0**-30) / BYTE_STEPS
    codes_of_zero = np.where(origins < 0, np.floor(-origins / steps) + 1, 0)
    codes = aligned(len(common) * stride, np.int8)
    codes.reshape(len(common), stride)[:] = (codes_of_zero - 128).astype(np.int8)[:, None]
    list_starts = np.r_[0, np.where(slots == LISTED, survey.counts, 0).cumsum()]
    index = Inverted(
        embedding,
        n_rows,
        stride,
        aligned(n_numbers * stride, np.float32, np.zeros),
        codes,
        origins,
        steps,
        list_starts,
        list_rows=np.empty(list_starts[-1], np.int32),
        list_codes=np.empty(list_starts[-1], np.int16),
        sizes=aligned(stride, np.float32, np.zeros),
        norms=aligned(stride, np.float32, np.zeros),
    )
    fill(index, by_term, chosen, survey, list_starts.copy())
    if not n_rows:
        return index
    least, greatest = float(index.sizes[:n_rows].min()), float(index.sizes.max())
    index.sizes[n_rows:] = greatest  # So that the padding seldom seems near.
    return index._replace(
        least_size=least,
        greatest_size=greatest,
        greatest_norm=float(index.norms.max()),
        are_alike=not n_numbers and greatest <= least * _ALIKE,
    )
