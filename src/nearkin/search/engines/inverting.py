"""Build the inverted index of sparse rows, choosing how each column is held."""

from typing import NamedTuple

import numpy as np

from nearkin.search.engines.number_columns import choose_numbers
from nearkin.search.kernels.simd.spans import aligned
from nearkin.search.kernels.sparse.inverted import (
    BLOCK,
    BYTE_STEPS,
    LIST_END,
    LISTED,
    LOCATION,
    MOST_NUMBERS,
    N_TIERS,
    STRIP,
    TERM_SURVEY,
    Embedding,
    Inverted,
    RowSurvey,
    fill,
    survey_rows,
    survey_terms,
)
from nearkin.search.kernels.sparse.pairs import Csr
from nearkin.search.kernels.sparse.tidying import order_with_copies
from nearkin.search.runtime.threads import Threads, run_over, run_tasks, split_range, usable_threads

ENTRY_COST = 2  # Rough nanoseconds for one pass over an entry.
_LEAST_PART = 2**14  # Rows. Shorter runs would slow the search.
_COMMON_SHARE = 24  # A byte for every row takes as long as a list of one row in so many.
_FIRST_TIER_SHARE = 6  # Each tier after it has terms in half as many rows.
_LEAST_COMMON = 8  # Rows. Any fewer are listed, however small the index.
_ALIKE = 1.001


class IndexedRows(NamedTuple):
    inverted: Inverted
    order: np.ndarray  # As `order_with_copies` gives it.
    positions: np.ndarray  # In that order: of the indexed rows, then of the extreme ones.


def invert(by_term: Csr, n_terms: int, form: int, unit: float, threads: Threads) -> IndexedRows:
    number_terms, centres = choose_numbers(by_term, form, unit)
    slots = np.full(n_terms, LISTED, np.int32)
    slots[number_terms] = np.arange(len(number_terms))
    embedding = Embedding(form, unit, slots)

    n_rows = len(by_term.starts) - 1
    survey = RowSurvey(np.empty(n_rows), np.empty(n_rows), np.empty(n_rows, np.int64))
    run_over(
        lambda first, last: survey_rows(embedding, by_term, first, last, survey),
        n_rows,
        ENTRY_COST * len(by_term.values),
        threads,
    )
    order = order_with_copies(by_term, survey.hashes)
    positions = np.flatnonzero(order[:-1] >= 0).astype(np.int32)
    is_extreme = np.isnan(survey.sizes[order[positions]])
    indexed = positions[~is_extreme]
    locations = np.empty(len(indexed), LOCATION)
    locations["position"] = indexed
    locations["row"] = order[indexed]
    inverted = _coded(embedding, centres, by_term, survey, locations, threads)
    return IndexedRows(inverted, order, np.concatenate([indexed, positions[is_extreme]]))


def _parts(n_rows: int, n_entries: int, n_terms: int, threads: Threads) -> list[tuple[int, int]]:
    """Stretches of rows, one to a thread. Each has its own runs, and working memory by term."""
    worthwhile = min(n_rows // _LEAST_PART, n_entries // (8 * n_terms))
    count = min(worthwhile, usable_threads(threads)) if worthwhile > 1 else 1
    return split_range(n_rows, count)


def _coded(
    embedding: Embedding,
    centres: np.ndarray,
    by_term: Csr,
    survey: RowSurvey,
    locations: np.ndarray,
    threads: Threads,
) -> Inverted:
    """The index of the rows at `locations`."""
    n_terms = len(embedding.slots)
    parts = _parts(len(locations), len(by_term.values), n_terms, threads)
    terms = np.zeros((len(parts), n_terms), TERM_SURVEY)
    run_tasks(
        lambda i: survey_terms(embedding, by_term, survey.norms, locations, *parts[i], terms[i]),
        range(len(parts)),
        len(parts),
    )
    inverted = _allocate(embedding, centres, locations, terms)
    list_ends = np.zeros(terms.shape, LIST_END)
    list_ends["end"] = inverted.list_starts[:-1] + terms["length"].cumsum(0) - terms["length"]
    run_tasks(
        lambda i: fill(inverted, by_term, survey, *parts[i], list_ends[i]),
        range(len(parts)),
        len(parts),
    )
    return _with_ranges(inverted) if len(locations) else inverted


def _allocate(
    embedding: Embedding, centres: np.ndarray, locations: np.ndarray, terms: np.ndarray
) -> Inverted:
    """An index that is ready to be filled. The common terms get their slots in `embedding`."""
    n_rows = len(locations)
    stride = -(-n_rows // STRIP) * STRIP
    slots = embedding.slots
    lengths = terms["length"].sum(0)
    is_frequent = lengths >= max(n_rows // _COMMON_SHARE, _LEAST_COMMON)
    common = np.flatnonzero(is_frequent & (slots == LISTED))
    n_tiers = N_TIERS if n_rows > BLOCK else 0  # A search skips little before its second block.
    tiers = np.frexp(n_rows / _FIRST_TIER_SHARE / np.maximum(lengths, 1))[1].clip(0)
    tiers[slots != LISTED] = N_TIERS  # Numbers are no part of a direction.
    slots[common] = MOST_NUMBERS + n_tiers + np.arange(len(common))

    origins = np.append(np.zeros(n_tiers), terms["lowest"][:, common].min(0))
    peaks = np.append(np.ones(n_tiers), terms["highest"][:, common].max(0))
    steps = np.maximum(peaks - origins, 2.0**-30) / BYTE_STEPS
    codes_of_zero = np.where(origins < 0, np.floor(-origins / steps) + 1, 0)
    list_starts = np.append(0, np.where(slots == LISTED, lengths, 0).cumsum())
    return Inverted(
        embedding,
        n_rows,
        stride,
        len(centres),
        int(np.count_nonzero(centres)),
        centres,
        _repeated((-centres).astype(np.float32), stride),
        _repeated((codes_of_zero - 128).astype(np.int8), stride),
        origins,
        steps,
        n_tiers,
        np.ones(N_TIERS + 1),
        tiers.astype(np.int8),
        list_starts,
        postings=np.empty(list_starts[-1], np.int32),
        locations=locations,
        sizes=aligned(stride, np.float32, np.zeros),
        norms=aligned(stride, np.float32, np.zeros),
    )


def _repeated(values: np.ndarray, times: int) -> np.ndarray:
    table = aligned(len(values) * times, values.dtype)
    table.reshape(len(values), times)[:] = values[:, None]
    return table


def _with_ranges(inverted: Inverted) -> Inverted:
    least = float(inverted.sizes[: inverted.n_rows].min())
    greatest = float(inverted.sizes.max())
    inverted.sizes[inverted.n_rows :] = greatest  # So that the padding seldom seems near.
    for tier in range(inverted.n_tiers):
        codes = inverted.codes[tier * inverted.stride :][: inverted.n_rows : inverted.n_rows // 999]
        inverted.usual_norms[tier] = (np.quantile(codes + 128.0, 0.9) + 1) / BYTE_STEPS
    return inverted._replace(
        least_size=least,
        greatest_size=greatest,
        greatest_norm=float(inverted.norms.max()),
        are_alike=not inverted.n_numbers and greatest <= least * _ALIKE,
    )
