"""Write the rows that a settled query has kept into its answer, with their copies spelled out."""

import numpy as np

from nearkin.search.kernels.jit import inline, inner, kernel
from nearkin.search.kernels.select.row_filter import next_copy, row_at
from nearkin.search.kernels.select.selection import (
    NO_ROW,
    POSITION,
    Answers,
    CandidatePool,
    any_copied,
)
from nearkin.search.kernels.select.sorting import sort, sort_by_row, to_distance
from nearkin.search.kernels.simd.lanes import maximum, minimum
from nearkin.search.kernels.simd.spans import Span, copy, prefetch, spans


@inner
def _spell_out(pool: CandidatePool, group: int, keys: Span, tags: Span, kept: int) -> int:
    """Stage the first k rows, now with their copies, and return their number."""
    room = pool.capacity + pool.k
    out_keys, out_tags = pool.stage, pool.stage + room
    count = tie_start = tied = 0
    for i in range(kept):
        position, end = tags[i] & POSITION, count + pool.k - tie_start
        while position >= 0 and count < end:
            out_keys[count], out_tags[count] = keys[i], row_at(pool.rows, position) << 32
            count, position = count + 1, next_copy(pool.row_filter, group, pool.rows, position)
        tied += 1
        tie_ends = i + 1 == kept or keys[i + 1] != keys[i]
        if tied > 1 and (tie_ends or count > 2 * pool.k):
            sort(
                out_keys + tie_start, out_tags + tie_start, count - tie_start, pool.stage + 2 * room
            )
            count = minimum(count, pool.k)
        if tie_ends:
            tie_start, tied = count, 0
            if count == pool.k:
                break
    return count


@inline
def _keep_later(keys: Span, tags: Span, count: int, row: int) -> int:
    """Move the rows after this one to the front, and return their number."""
    kept = 0
    for i in range(count):
        tag = tags[i]
        keys[kept], tags[kept] = keys[i], tag
        kept += tag >> 32 > row
    return kept


@inline
def prefetch_question(answers: Answers, number: int) -> None:
    if answers.bounded:
        prefetch(answers.radii + number)
    if answers.retries:
        prefetch(answers.counts + number)


@inline
def prefetch_answer(pool: CandidatePool, answers: Answers, number: int) -> None:
    if answers.packed:  # They follow each other, which the processor sees by itself.
        return
    size = pool.k - answers.skip_own
    for at in (number * size, number * size + size - 1):
        prefetch(answers.distances + at)
        prefetch(answers.rows + at)


@inline
def deliver(pool: CandidatePool, query: int, answers: Answers, number: int, packed: int) -> int:
    """Write a settled query's rows, after `packed` others if they are packed. Return how many."""
    count, room = pool.states[query].kept, pool.capacity + pool.k
    if answers.counting:
        answers.counts[number] = count
        return 0
    keys = pool.best + query * 2 * (pool.k + 1)
    tags = keys + (pool.k + 1)
    if any_copied(pool, tags, count):
        count = _spell_out(pool, pool.states[query].group, keys, tags, count)
        keys, tags = pool.stage, pool.stage + room
    elif answers.packed:  # Sorting needs room past the end.
        copy(pool.stage, keys, count)
        copy(pool.stage + room, tags, count)
        keys, tags = pool.stage, pool.stage + room
    if answers.retries and (count == pool.k) == answers.packed:
        answers.counts[number] = -1
        return 0
    if answers.later_only:
        count = _keep_later(keys, tags, count, number)
    if answers.packed and answers.by_row:
        sort_by_row(keys, tags, count, pool.stage + 2 * room)
    elif answers.packed:
        sort(keys, tags, count, pool.stage + 2 * room)
    own, written, most = number if answers.skip_own else -1, 0, pool.k - answers.skip_own
    at = packed if answers.packed else number * most
    for i in range(count):
        if tags[i] >> 32 != own and written < most:
            answers.distances[at + written] = to_distance(keys[i])
            answers.rows[at + written] = tags[i] >> 32
            written += 1
    if answers.packed:
        answers.counts[number] = written
    else:
        for i in range(at + written, at + most):
            answers.distances[i], answers.rows[i] = np.nan, NO_ROW
    return written


@kernel
def unpack(
    numbers: Span, counts: Span, piece: tuple[Span, Span], graph: tuple[Span, Span, Span]
) -> None:
    """Copy the packed (distances, rows) of these queries into CSR (data, indices, indptr)."""
    distances, rows, sizes = spans(piece[0]), spans(piece[1]), spans(counts)
    data, indices, starts = spans(graph[0]), spans(graph[1]), spans(graph[2])
    at = 0
    for i in range(len(numbers)):
        target = starts[spans(numbers)[i]]
        for j in range(sizes[i]):
            data[target + j], indices[target + j] = distances[at + j], rows[at + j]
        at += maximum(sizes[i], 0)
