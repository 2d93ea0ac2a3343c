"""The inverted index: what it holds, and the kernels that fill it.

A term is a column, numbered among those that have a place here. It is held in one of three ways:
  numbers   a float32 for every row, for the few columns that are often filled with large values
  common    a byte for every row
  listed    a list of the rows that have it, each with an int16

The last two code a row's direction: its entries outside the numbers, divided by their norm.
Rows are numbered among those that are indexed, which leaves out copies and extreme rows.
"""

from typing import NamedTuple

import numpy as np

from nearkin.search.kernels.jit import inline, kernel
from nearkin.search.kernels.simd.lanes import maximum, minimum, rint, sqrt
from nearkin.search.kernels.simd.spans import Span, spans
from nearkin.search.kernels.sparse.pairs import ABSOLUTES, ANGLES, PRODUCTS, Csr

STRIP = 128  # The rows that are added up, and ruled out, together.
MOST_NUMBERS = 32
LISTED = -1  # In `slots`, where numbers count from 0 and common terms from MOST_NUMBERS.
ONE = 16000  # A cosine of 1 in the int16 sums. The rest of their range is for rounding up.
LIST_ONE = 2 * ONE
BYTE_STEPS = 254
_LEAST_SIZE, _GREATEST_SIZE = 2.0**-400, 2.0**80


class Embedding(NamedTuple):
    """How the values of rows and queries become the filter's."""

    form: int
    unit: float  # A power of two that brings typical values near 1.
    slots: Span  # By term.


class Survey(NamedTuple):
    """What has to be known of all rows before any is coded."""

    sizes: Span  # By row: see `size_and_norm`.
    norms: Span
    counts: Span  # By term: how many rows have it,
    lowest: Span  # and its range in their directions, zero included.
    highest: Span


class Inverted(NamedTuple):
    embedding: Embedding
    n_rows: int
    stride: int  # That, in whole strips.
    numbers: Span  # By slot and row.
    codes: Span  # By common term and row, less 128. Rows i and i + 64 of a strip are neighbours.
    origins: Span  # By common term: what the code 0 stands for.
    steps: Span
    list_starts: Span  # By term.
    list_rows: Span
    list_codes: Span
    sizes: Span  # By row, as float32: what `row_size` gives.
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
    size, outside = 0.0, _LEAST_SIZE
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


@inline
def row_size(form: int, size: float) -> float:
    """What a row adds to the lower bound by itself. For products, its rounding error does."""
    return 1.0 if form == ANGLES else sqrt(size) if form == PRODUCTS else size


@kernel
def survey_rows(embedding: Embedding, by_term: Csr, chosen: Span, survey: Survey) -> int:
    """Survey the chosen rows that are not extreme, and invert (~) the others. Count the first."""
    coding, rows = spans(embedding), spans(by_term)
    row_numbers, found = spans(chosen), spans(survey)
    n_rows = 0
    for i in range(len(chosen)):
        row = row_numbers[i]
        size, norm = size_and_norm(coding, rows, row)
        if is_extreme(size):
            row_numbers[i] = ~row
            continue
        found.sizes[n_rows] = size
        found.norms[n_rows] = norm
        n_rows += 1
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            term = rows.columns[entry]
            value = direction(coding, rows.values[entry], 1 / norm)
            found.counts[term] += 1
            found.lowest[term] = minimum(value, found.lowest[term])
            found.highest[term] = maximum(value, found.highest[term])
    return n_rows


@kernel
def fill(inverted: Inverted, by_term: Csr, chosen: Span, survey: Survey, ends: Span) -> None:
    """Code the chosen rows. `ends` comes as the lists' starts, and `codes` as those of zeros."""
    index, rows = spans(inverted), spans(by_term)
    found, list_ends = spans(survey), spans(ends)
    coding = index.embedding
    for i in range(index.n_rows):
        row = spans(chosen)[i]
        inverse_norm = 1 / found.norms[i]
        shrink = shrinkage(coding.form, found.sizes[i])
        index.sizes[i] = row_size(coding.form, found.sizes[i])
        index.norms[i] = found.norms[i] * shrink
        byte = (i & -STRIP) + 2 * (i & 63) + (i >> 6 & 1)
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            term = rows.columns[entry]
            slot = coding.slots[term]
            value = direction(coding, rows.values[entry], inverse_norm)
            if slot == LISTED:
                end = list_ends[term]
                index.list_rows[end] = i
                index.list_codes[end] = np.int32(rint(value * LIST_ONE))
                list_ends[term] = end + 1
            elif slot >= MOST_NUMBERS:
                common = slot - MOST_NUMBERS
                code = int((value - index.origins[common]) / index.steps[common]) + 1
                index.codes[common * index.stride + byte] = code - 128
            else:
                index.numbers[slot * index.stride + i] = rows.values[entry] * coding.unit * shrink
