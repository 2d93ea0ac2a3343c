"""Add up, in int16, the cosines between a query's direction and those of a block of rows.

Invariant: every rounding is upwards. A row's sum plus the plan's `allowance` is at least ONE
times its cosine, and where no term is skipped, more than that if the two share a term.
"""

from typing import NamedTuple

import numpy as np

from nearkin.search.kernels.jit import inline, inner
from nearkin.search.kernels.select.sorting import RUN, SPARE, sort, to_key
from nearkin.search.kernels.simd.lanes import (
    Lanes,
    convert,
    full,
    load,
    minimum,
    rint,
    sqrt,
    store,
)
from nearkin.search.kernels.simd.spans import Record, Span, aligned, cast
from nearkin.search.kernels.sparse.inverted import (
    LISTED,
    MOST_NUMBERS,
    ONE,
    STRIP,
    Inverted,
    direction,
    is_extreme,
    is_number,
    shrinkage,
    size_and_norm,
)
from nearkin.search.kernels.sparse.pairs import Csr

BLOCK = 2**15  # The rows whose sums are held at once.
MOST_TERMS = 2048  # The rounding of more could overflow, so a query's others are skipped.
COMMON_SHARE = 64  # A byte for every row costs about as much time as a list of one row in so many.
_STREAMS = 8  # The common terms that are read side by side.
_MARGIN = 1 / 16  # Covers the float64 steps, and makes each rounding strictly upward.
_TINY = 2.0**-100  # So that a skipped term shows even if its square underflows.

TERM = np.dtype([("value", "f8"), ("common", "i8"), ("next", "i8"), ("end", "i8")])
PLAN = np.dtype(
    [
        ("size", "f8"),  # As in `size_and_norm`, but in the filter's coordinates.
        ("norm", "f8"),
        ("shrink", "f8"),
        ("skipped", "f8"),  # The sum of the squares of the terms that are not added up.
        ("n_terms", "i8"),  # Those that are.
        ("n_numbers", "i8"),
        ("is_bounded", "i8"),  # If not, the query is extreme, and every row is measured.
    ]
)


class Workspace(NamedTuple):
    plans: Span  # By query of the batch.
    terms: Span  # Per query, `term_room` of them. The last is the first to be skipped.
    term_room: int
    number_slots: Span  # Per query, MOST_NUMBERS.
    number_values: Span
    sorting: Span
    sorting_room: int
    commons: Span  # Where the codes of the query's common terms start,
    factors: Span  # and minus what they are multiplied by.
    sums: Span


def make_workspace(batch: int, longest: int, n_rows: int) -> Workspace:
    term_room = min(longest, MOST_TERMS)
    sorting_room = longest + 2 * RUN
    return Workspace(
        np.empty(batch, PLAN),
        np.empty(batch * term_room, TERM),
        term_room,
        np.empty(batch * MOST_NUMBERS, np.int32),
        np.empty(batch * MOST_NUMBERS, np.float32),
        np.empty((2 + SPARE) * sorting_room, np.int64),
        sorting_room,
        np.empty(term_room + 1, np.int64),
        np.empty(term_room + 1, np.int16),
        aligned(min(BLOCK, n_rows + STRIP), np.int16),
    )


@inner
def make_plan(index: Inverted, queries: Csr, number: int, work: Workspace, query: int) -> None:
    """Split a query into numbers and terms, and order the terms by weight for their cost."""
    coding, plan = index.embedding, work.plans[query]
    size, norm = size_and_norm(coding, queries, number)
    is_empty = queries.starts[number] == queries.starts[number + 1]
    plan.is_bounded = is_empty or not is_extreme(size)
    if not plan.is_bounded:
        return
    plan.shrink = 1.0 if is_empty else shrinkage(coding.form, size)
    plan.size = size * plan.shrink * plan.shrink
    plan.norm = norm * plan.shrink
    plan.skipped = plan.n_numbers = count = 0
    keys = work.sorting
    entries = keys + work.sorting_room
    for entry in range(queries.starts[number], queries.starts[number + 1]):
        term, value = queries.columns[entry], queries.values[entry]
        length = index.list_starts[term + 1] - index.list_starts[term]
        cost = length if coding.slots[term] == LISTED else index.n_rows // COMMON_SHARE + 1
        if is_number(coding.slots[term]):
            at = query * MOST_NUMBERS + plan.n_numbers
            work.number_slots[at] = coding.slots[term]
            work.number_values[at] = value * coding.unit * plan.shrink
            plan.n_numbers += 1
        elif cost:
            weight = direction(coding, value, 1 / norm)
            keys[count] = to_key(-weight * weight / cost)
            entries[count] = entry
            count += 1
    sort(keys, entries, count, entries + work.sorting_room)
    plan.n_terms = minimum(count, MOST_TERMS)
    for i in range(count):
        term = queries.columns[entries[i]]
        weight = direction(coding, queries.values[entries[i]], 1 / norm)
        if i >= MOST_TERMS:
            plan.skipped += weight * weight + _TINY
            continue
        planned = work.terms[query * work.term_room + i]
        planned.value = weight
        planned.common = coding.slots[term] - MOST_NUMBERS
        planned.next = index.list_starts[term]
        planned.end = index.list_starts[term + 1]


@inline
def allowance(plan: Record) -> float:
    """The most that the skipped terms can add to a sum, by Cauchy-Schwarz."""
    return sqrt(plan.skipped) * (ONE + _MARGIN)


@inline
def skip_terms(work: Workspace, query: int, most: float) -> None:
    """From now on, leave out the costliest terms that together add at most this to a cosine."""
    plan, terms = work.plans[query], work.terms + query * work.term_room
    while plan.n_terms and most > 0:
        value = terms[plan.n_terms - 1].value
        if plan.skipped + value * value > most * most:
            break
        plan.skipped += value * value + _TINY
        plan.n_terms -= 1


@inline
def _above(value: float) -> int:
    return int(rint(value + (0.5 + _MARGIN)))


@inline
def _high_half(a: Lanes, b: Lanes) -> Lanes:
    """The floor of a * b / 65536, which is one instruction."""
    return convert(convert(a, np.int32) * convert(b, np.int32) >> 16, np.int16)


@inline
def _add_strips(codes: Span, work: Workspace, first: int, last: int, base: int, size: int) -> None:
    """Add common terms first to last. The very first starts the sums anew, from `base`."""
    for row in range(0, size, STRIP):
        lower = upper = full(base, np.int16, 64)
        if first:
            lower = load(work.sums + row, 64)
            upper = load(work.sums + (row + 64), 64)
        for i in range(first, last):
            pairs = load(cast(codes + (work.commons[i] + row), np.int16), 64)
            factor = full(work.factors[i], np.int16, 64)
            lower = lower - _high_half(pairs << 8, factor)
            upper = upper - _high_half(pairs & -256, factor)
        store(work.sums + row, lower)
        store(work.sums + (row + 64), upper)


@inline
def _add_common(
    index: Inverted, work: Workspace, terms: Span, n_terms: int, first: int, size: int
) -> None:
    count = base = 0
    for i in range(n_terms):
        value, common = terms[i].value, terms[i].common
        if common < 0:
            continue
        origin, step = index.origins[common], index.steps[common]
        half_factor = _above(value * step * (128 * ONE))
        work.commons[count] = common * index.stride + first
        work.factors[count] = -2 * half_factor
        count += 1
        base += half_factor  # Makes up for the 128 that the codes lack.
        if value < 0:  # Codes are rounded up, which is then the wrong way by up to a step.
            base += _above(value * (origin - step) * ONE)
        elif origin < 0:
            base += _above(value * origin * ONE)
    for start in range(0, count + (count == 0), _STREAMS):
        _add_strips(index.codes, work, start, minimum(start + _STREAMS, count), base, size)


@inline
def _add_list(index: Inverted, term: Record, sums: Span, first: int, last: int) -> None:
    rows, codes = index.list_rows, index.list_codes
    factor = int(rint(term.value * 2**15))
    at, end = term.next, term.end
    while at + 4 <= end and rows[at + 3] < last:
        sums[rows[at] - first] += (codes[at] * factor >> 16) + 2
        sums[rows[at + 1] - first] += (codes[at + 1] * factor >> 16) + 2
        sums[rows[at + 2] - first] += (codes[at + 2] * factor >> 16) + 2
        sums[rows[at + 3] - first] += (codes[at + 3] * factor >> 16) + 2
        at += 4
    while at < end and rows[at] < last:
        sums[rows[at] - first] += (codes[at] * factor >> 16) + 2
        at += 1
    term.next = at


@inner
def add_up(index: Inverted, work: Workspace, query: int, first: int, size: int) -> None:
    """Set `work.sums` for `size` rows from `first`. Each query takes the blocks in order."""
    terms, n_terms = work.terms + query * work.term_room, work.plans[query].n_terms
    _add_common(index, work, terms, n_terms, first, size)
    for i in range(n_terms):
        if terms[i].common < 0:
            _add_list(index, terms[i], work.sums, first, first + size)
