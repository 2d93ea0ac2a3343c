"""The inverted index: what it holds, and the kernels that fill it.

A term is a column, numbered among those that have a place here. It is held in one of three ways:
  numbers   a float32 for every row, for the few columns that are often filled with large values
  common    a byte for every row
  listed    a posting for each row that has it: an int16, and the row's place in its block

The last two code a row's direction: its entries outside the numbers, divided by their norm.
Rows are numbered among those that are indexed, which leaves out copies and extreme rows.

Terms are in tiers by how many rows have them, from 0 for the most. For each of the first tiers, a
large index also holds, like a common term, each direction's norm over the terms up to that tier.

A list is made of runs of postings, each within one block, in the order of the rows. Before each
run stands a header of the same two halves: the number of postings less one, and that of the block.
"""

from typing import NamedTuple

import numpy as np

from nearkin.search.kernels.jit import inline, kernel
from nearkin.search.kernels.simd.lanes import (
    full,
    lane_numbers,
    maximum,
    minimum,
    rint,
    sqrt,
    total,
    where,
)
from nearkin.search.kernels.simd.spans import Record, Span, spans
from nearkin.search.kernels.sparse.pairs import ABSOLUTES, ANGLES, PRODUCTS, Csr
from nearkin.search.kernels.sparse.tidying import row_hash

STRIP = 128  # The rows that are added up, and ruled out, together.
BLOCK = 2**16  # The rows whose sums are held at once.
LOW_HALF = BLOCK - 1
MOST_NUMBERS = 4096
LISTED = -1  # In `slots`, where numbers count from 0 and common terms from MOST_NUMBERS.
ONE = 16000  # A cosine of 1 in the int16 sums. The rest of their range is for rounding up.
LIST_ONE = 2 * ONE
BYTE_STEPS = 254
N_TIERS = 8  # Those with norms. All later ones count as this one.
_LEAST_SIZE, _GREATEST_SIZE = 2.0**-400, 2.0**80

TERM_SURVEY = np.dtype(
    [
        ("lowest", "f8"),  # Its range in the rows' directions, zero included.
        ("highest", "f8"),
        ("length", "i8"),  # Of its list, headers included.
        ("blocks_seen", "i8"),  # One past the latest block that has it.
    ]
)
LIST_END = np.dtype([("end", "i8"), ("header", "i8"), ("blocks_seen", "i8")])
# Where an indexed row is. One load finds all of it.
LOCATION = np.dtype([("start", "i8"), ("end", "i8"), ("row", "i4"), ("position", "i4")])


class Embedding(NamedTuple):
    """How the values of rows and queries become the filter's."""

    form: int
    unit: float  # A power of two that brings typical values near 1.
    slots: Span  # By term.


class RowSurvey(NamedTuple):
    """By row number."""

    sizes: Span  # See `size_and_norm`. NaN for an extreme row.
    norms: Span
    hashes: Span


class Inverted(NamedTuple):
    embedding: Embedding
    n_rows: int
    stride: int  # That, in whole strips.
    n_numbers: int
    n_centred: int
    centres: Span  # By slot: what is taken off the numbers. Zero from `n_centred` on.
    numbers: Span  # By slot and row.
    codes: Span  # By common term and row, less 128. Rows i and i + 64 of a strip are neighbours.
    origins: Span  # By common term: what the code 0 stands for.
    steps: Span
    n_tiers: int  # N_TIERS or 0. Their norms come first among the common terms.
    usual_norms: Span  # By tier.
    tiers: Span  # By term.
    list_starts: Span
    postings: Span
    locations: Span
    sizes: Span  # By row, with the numbers centred. For PRODUCTS, their roots.
    norms: Span
    least_size: float = 0.0
    greatest_size: float = 0.0
    greatest_norm: float = 0.0
    are_alike: bool = False  # There are no numbers, and those three serve well for every row.


@inline
def size_of(form: int, value: float) -> float:
    return abs(value) if form == ABSOLUTES else value * value


@inline
def is_extreme(size: float) -> bool:
    """Whether a row is empty, or too large or small for the bounds. It is then just measured."""
    return not _LEAST_SIZE <= size <= _GREATEST_SIZE


@inline
def is_number(slot: int) -> bool:
    return (slot >= 0) & (slot < MOST_NUMBERS)


@inline
def size_and_norm(embedding: Embedding, rows: Csr, row: int) -> tuple[float, float]:
    """The row's sum of squares or absolute values, and the root of the part outside the numbers."""
    size = 0.0
    outside = 2.0**-500  # Keeps the norm above zero, and is nothing beside any size.
    for entry in range(rows.starts[row], rows.starts[row + 1]):
        part = size_of(embedding.form, rows.values[entry] * embedding.unit)
        size += part
        outside += part * (1 - is_number(embedding.slots[rows.columns[entry]]))
    return size, sqrt(outside)


@inline
def direction(embedding: Embedding, value: float, inverse_norm: float) -> float:
    scaled = value * embedding.unit
    return (sqrt(abs(scaled)) if embedding.form == ABSOLUTES else scaled) * inverse_norm


@inline
def shrinkage(form: int, size: float) -> float:
    """The factor that gives a row length 1, where the metric asks for that."""
    return 1 / sqrt(size) if form == ANGLES else 1.0


@kernel
def survey_rows(embedding: Embedding, by_term: Csr, first: int, last: int, out: RowSurvey) -> None:
    rows, survey = spans(by_term), spans(out)
    for row in range(first, last):
        size, norm = size_and_norm(spans(embedding), rows, row)
        survey.sizes[row] = np.nan if is_extreme(size) else size
        survey.norms[row] = norm
        survey.hashes[row] = row_hash(rows, row)


@kernel
def survey_terms(
    embedding: Embedding,
    by_term: Csr,
    norms: Span,
    locations: Span,
    first: int,
    last: int,
    out: Span,
) -> None:
    """Fill a TERM_SURVEY of zeros from indexed rows first to last, and finish their locations."""
    coding, rows, terms = spans(embedding), spans(by_term), spans(out)
    for i in range(first, last):
        location = spans(locations)[i]
        location.start = rows.starts[location.row]
        location.end = rows.starts[location.row + 1]
        inverse_norm = 1 / spans(norms)[location.row]
        blocks_seen = i // BLOCK + 1
        for entry in range(location.start, location.end):
            term = terms[rows.columns[entry]]
            value = direction(coding, rows.values[entry], inverse_norm)
            term.lowest = minimum(value, term.lowest)
            term.highest = maximum(value, term.highest)
            term.length += 1 + (term.blocks_seen < blocks_seen)
            term.blocks_seen = blocks_seen


@inline
def _close_run(postings: Span, tail: Record) -> None:
    if tail.blocks_seen:
        postings[tail.header] = (tail.end - tail.header - 2) << 16 | (tail.blocks_seen - 1)


@inline
def _append(index: Inverted, tail: Record, row: int, value: float) -> None:
    block = row // BLOCK
    if tail.blocks_seen <= block:
        _close_run(index.postings, tail)
        tail.header = tail.end
        tail.end += 1
        tail.blocks_seen = block + 1
    index.postings[tail.end] = int(rint(value * LIST_ONE)) << 16 | row & LOW_HALF
    tail.end += 1


@inline
def _set_code(index: Inverted, common: int, row: int, value: float) -> None:
    byte = (row & -STRIP) + 2 * (row & 63) + (row >> 6 & 1)
    code = int((value - index.origins[common]) / index.steps[common]) + 1
    index.codes[common * index.stride + byte] = code - 128


@inline
def _code_tiers(index: Inverted, rows: Csr, row: int, inverse_norm: float) -> None:
    location, tiers = index.locations[row], lane_numbers(np.int64, N_TIERS)
    squares = full(0, np.float64, N_TIERS)
    for entry in range(location.start, location.end):
        value = direction(index.embedding, rows.values[entry], inverse_norm)
        square = full(value * value, np.float64, N_TIERS)
        squares += where(tiers >= index.tiers[rows.columns[entry]], square, 0.0)
    for tier in range(N_TIERS):
        _set_code(index, tier, row, sqrt(total(where(tiers == tier, squares, 0.0))))


@kernel
def fill(
    inverted: Inverted, by_term: Csr, survey: RowSurvey, first: int, last: int, list_ends: Span
) -> None:
    """Code indexed rows first to last, whose codes and numbers come as those of zeros."""
    index, rows = spans(inverted), spans(by_term)
    found, tails = spans(survey), spans(list_ends)
    coding = index.embedding
    for i in range(first, last):
        location = index.locations[i]
        size, norm = found.sizes[location.row], found.norms[location.row]
        inverse_norm = 1 / norm
        shrink = shrinkage(coding.form, size)
        index.norms[i] = norm * shrink
        if index.n_tiers:
            _code_tiers(index, rows, i, inverse_norm)
        for entry in range(location.start, location.end):
            term = rows.columns[entry]
            slot = coding.slots[term]
            value = direction(coding, rows.values[entry], inverse_norm)
            if slot == LISTED:
                _append(index, tails[term], i, value)
            elif slot >= MOST_NUMBERS:
                _set_code(index, slot - MOST_NUMBERS, i, value)
            else:
                number = rows.values[entry] * coding.unit * shrink - index.centres[slot]
                index.numbers[slot * index.stride + i] = number
        size = (norm * shrink) * (norm * shrink)
        for slot in range(index.n_numbers):
            size += size_of(coding.form, np.float64(index.numbers[slot * index.stride + i]))
        index.sizes[i] = sqrt(size) if coding.form == PRODUCTS else size
    for term in range(len(list_ends)):
        _close_run(index.postings, tails[term])
