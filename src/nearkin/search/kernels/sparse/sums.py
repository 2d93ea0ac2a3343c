"""Add up, in int16, the cosines between a query's direction and those of a block of rows.

Invariant: every rounding is upwards. A row's sum plus the query's `allowance` is at least ONE
times its cosine, and more than that if the two share a term.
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
    maximum,
    minimum,
    rint,
    sqrt,
    store,
)
from nearkin.search.kernels.simd.spans import Record, Span, aligned, cast, prefetch
from nearkin.search.kernels.sparse.inverted import (
    BLOCK,
    LOW_HALF,
    MOST_NUMBERS,
    N_TIERS,
    ONE,
    STRIP,
    Inverted,
    direction,
    is_extreme,
    is_number,
    shrinkage,
    size_and_norm,
    size_of,
)
from nearkin.search.kernels.sparse.pairs import Csr

MOST_TERMS = 2048  # The rounding of more could overflow, so a query's others are skipped.
_STREAMS = 8  # The common terms that are read side by side.
_PREFETCHED = 64  # Postings. The processor follows longer runs by itself.
_MARGIN = 1 / 16  # Covers the float64 steps, and makes each rounding strictly upward.
_TINY = 2.0**-100  # So that a skipped term shows even if its square underflows.

TERM = np.dtype(
    [
        ("value", "f8"),
        ("squares", "f8"),  # Of this term and those after it,
        ("tier", "i8"),  # and the latest of their tiers.
        ("common", "i8"),  # Negative if it is listed.
        ("block", "i8"),  # The latest that it was added for, or -1,
        ("start", "i8"),  # and the part of its list that was gone through then.
        ("end", "i8"),
        ("list_end", "i8"),
    ]
)
PLAN = np.dtype(
    [
        ("size", "f8"),  # As in `size_and_norm`, but in the filter's coordinates.
        ("centred_size", "f8"),
        ("norm", "f8"),
        ("shrink", "f8"),
        ("n_terms", "i8"),  # One more holds just the `squares` of any beyond MOST_TERMS.
        ("n_added", "i8"),  # The others are skipped.
        ("margin", "f8"),  # How much of the least cosine within reach the added terms must show.
        ("n_numbers", "i8"),
        ("is_bounded", "i8"),  # If not, the query is extreme, and every row is measured.
    ]
)


class Workspace(NamedTuple):
    plans: Span  # By query of the batch.
    terms: Span  # Per query, `term_room` of them. The last is the first to be skipped.
    term_room: int
    number_slots: Span  # Per query, room for all of the index's numbers.
    number_values: Span
    sorting: Span
    sorting_room: int
    commons: Span  # Where the codes of the query's common terms start,
    factors: Span  # and minus what they are multiplied by.
    sums: Span


def make_workspace(index: Inverted, batch: int, longest: int) -> Workspace:
    term_room = min(longest, MOST_TERMS) + 1
    sorting_room = longest + 2 * RUN
    return Workspace(
        np.empty(batch, PLAN),
        np.empty(batch * term_room, TERM),
        term_room,
        np.empty(batch * index.n_numbers, np.int32),
        np.empty(batch * index.n_numbers, np.float32),
        np.empty((2 + SPARE) * sorting_room, np.int64),
        sorting_room,
        np.empty(term_room, np.int64),
        np.empty(term_room, np.int16),
        aligned(min(BLOCK, index.stride), np.int16),
    )


@inline
def _plan_numbers(index: Inverted, asked: Csr, number: int, work: Workspace, query: int) -> None:
    """List the query's numbers. Those that are centred count even where it has no entry."""
    coding, plan = index.embedding, work.plans[query]
    slots = work.number_slots + query * index.n_numbers
    values = work.number_values + query * index.n_numbers
    for slot in range(index.n_centred):
        slots[slot] = slot
        values[slot] = -index.centres[slot]
    plan.n_numbers = index.n_centred
    for entry in range(asked.starts[number], asked.starts[number + 1]):
        slot = coding.slots[asked.columns[entry]]
        if is_number(slot):
            place = slot if slot < index.n_centred else plan.n_numbers
            plan.n_numbers += slot >= index.n_centred
            slots[place] = slot
            values[place] = asked.values[entry] * coding.unit * plan.shrink - index.centres[slot]
    plan.centred_size = plan.norm * plan.norm
    for place in range(plan.n_numbers):
        plan.centred_size += size_of(coding.form, np.float64(values[place]))


@inline
def _order_terms(index: Inverted, asked: Csr, number: int, keys: Span, room: int) -> int:
    """Write the entries that some row shares after `keys`, the heaviest for their cost first."""
    coding, entries = index.embedding, keys + room
    count = 0
    for entry in range(asked.starts[number], asked.starts[number + 1]):
        term = asked.columns[entry]
        weight = size_of(coding.form, asked.values[entry] * coding.unit)
        keys[count] = to_key(-weight * (1 << index.tiers[term]))
        entries[count] = entry
        is_listed = index.list_starts[term] < index.list_starts[term + 1]
        count += is_listed | (coding.slots[term] >= MOST_NUMBERS)
    sort(keys, entries, count, entries + room)
    return count


@inner
def make_plan(index: Inverted, asked: Csr, number: int, work: Workspace, query: int) -> None:
    """Split the query of that number into numbers and terms."""
    coding, plan = index.embedding, work.plans[query]
    size, norm = size_and_norm(coding, asked, number)
    is_empty = asked.starts[number] == asked.starts[number + 1]
    plan.is_bounded = is_empty or not is_extreme(size)
    if not plan.is_bounded:
        return
    plan.shrink = 1.0 if is_empty else shrinkage(coding.form, size)
    plan.size = size * plan.shrink * plan.shrink
    plan.norm = norm * plan.shrink
    _plan_numbers(index, asked, number, work, query)
    count = _order_terms(index, asked, number, work.sorting, work.sorting_room)
    plan.n_terms = plan.n_added = minimum(count, MOST_TERMS)
    terms, entries = terms_of(work, query), work.sorting + work.sorting_room
    terms[plan.n_terms].squares = squares = 0.0
    # A tier's norm adds to the sums, so it leaves room for the rounding of fewer terms.
    tier = 0 if index.n_tiers and count <= MOST_TERMS // 2 else N_TIERS
    terms[plan.n_terms].tier = N_TIERS
    for i in range(count - 1, -1, -1):
        term = asked.columns[entries[i]]
        planned = terms[minimum(i, MOST_TERMS)]
        planned.value = direction(coding, asked.values[entries[i]], 1 / norm)
        squares += planned.value * planned.value + _TINY
        planned.squares = squares
        planned.tier = tier = minimum(maximum(index.tiers[term], tier), N_TIERS)
        planned.common = coding.slots[term] - MOST_NUMBERS
        planned.block = -1
        planned.end = index.list_starts[term]
        planned.list_end = index.list_starts[term + 1]


@inline
def terms_of(work: Workspace, query: int) -> Span:
    return work.terms + query * work.term_room


@inline
def allowance(work: Workspace, query: int) -> float:
    """The most that the skipped terms can add to a sum, unless a tier's norm stands for them."""
    skipped = terms_of(work, query)[work.plans[query].n_added]
    return sqrt(skipped.squares) * (ONE + _MARGIN) if skipped.tier == N_TIERS else 0.0


@inline
def _usual_excess(index: Inverted, first_skipped: Record) -> float:
    return sqrt(first_skipped.squares) * index.usual_norms[first_skipped.tier]


@inline
def skip_terms(index: Inverted, work: Workspace, query: int, most: float) -> None:
    """Leave out the costliest terms whose bound usually adds at most this to a cosine."""
    plan, terms = work.plans[query], terms_of(work, query)
    while plan.n_added < plan.n_terms and _usual_excess(index, terms[plan.n_added]) > most:
        plan.n_added += 1
    while plan.n_added and _usual_excess(index, terms[plan.n_added - 1]) <= most:
        plan.n_added -= 1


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
    for i in range(n_terms + (terms[n_terms].tier < N_TIERS)):
        value, common = terms[i].value, terms[i].common
        if i == n_terms:  # By Cauchy-Schwarz, this term stands for all that are skipped.
            value, common = sqrt(terms[i].squares), terms[i].tier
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
def _add_posting(sums: Span, posting: int, factor: int) -> None:
    sums[posting & LOW_HALF] += ((posting >> 16) * factor >> 16) + 2


@inline
def _add_run(postings: Span, start: int, end: int, factor: int, sums: Span) -> None:
    while start + 4 <= end:
        _add_posting(sums, postings[start], factor)
        _add_posting(sums, postings[start + 1], factor)
        _add_posting(sums, postings[start + 2], factor)
        _add_posting(sums, postings[start + 3], factor)
        start += 4
    for rest in range(start, end):
        _add_posting(sums, postings[rest], factor)


@inline
def _add_list(postings: Span, term: Record, block: int, sums: Span) -> None:
    factor = int(rint(term.value * 2**15))
    header = term.start if term.block == block else term.end
    term.block = block
    term.start = header
    while header < term.list_end and postings[header] & LOW_HALF <= block:
        end = header + 2 + (postings[header] >> 16 & LOW_HALF)
        if postings[header] & LOW_HALF == block:
            _add_run(postings, header + 1, end, factor, sums)
        header = end
    term.end = header


@inner
def add_up(index: Inverted, work: Workspace, query: int, first: int, size: int) -> None:
    """Set `work.sums` for `size` rows from `first`. A query may not go back to an earlier block."""
    terms, n_terms = terms_of(work, query), work.plans[query].n_added
    for i in range(n_terms):
        next_run = terms[i].end
        for at in range(next_run, minimum(next_run + _PREFETCHED, terms[i].list_end), 16):
            prefetch(index.postings + at)
    _add_common(index, work, terms, n_terms, first, size)
    for i in range(n_terms):
        _add_list(index.postings, terms[i], first // BLOCK, work.sums)
