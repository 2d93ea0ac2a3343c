"""Pair the words of two rows, and say for each column what is left over.

A word is paired with an equal one, with several that spell it together, with a misspelling or with
an abbreviation, in that order. The other may stand in any column of the same pool.

The same functions run compiled, on spans, and in Python, on lists.
"""

from typing import NamedTuple

import numpy as np

from nearkin.search.kernels.jit import inner, vectorised
from nearkin.search.kernels.simd.spans import Span, spans

# How two cells differ, from the least to the worst.
GAP = 0  # One of them is empty.
SAME = 1
VARIANT = 2  # a typo, an abbreviation, other spacing, or a word in another column
OMISSION = 3  # One has words that the other lacks.
SLIP = 4  # a small difference that may well be meant, as of Mario and Maria or in a postcode
CONFLICT = 5  # Each has a word that the other lacks.
LOOKALIKE = 6  # Those just miss being a typo, as Chile and China do.
OTHER_NUMBER = 7  # Those are numbers, as in Unit 12 and Unit 13.

# What a word is. A numeral has letters too, as 12b and iii do.
PLAIN, NUMERAL, DIGITS, FILLER, TITLE = 1, 2, 4, 8, 16
_NUMBER = NUMERAL | DIGITS
_TELLING = PLAIN | _NUMBER

# What a column holds.
TEXT, NAME, CODE, EXACT = range(4)

_UNPAIRED = -1
_COMMON_ROWS = 3  # A word that so many rows hold is no typo,
_COMMON_RATIO = 10  # unless of one that is so many times commoner.
_VOWELS = tuple(map(ord, "aiou"))  # Dept keeps its e.
_STEPS_IN_PYTHON = 100_000  # pairs of words, which take less time than loading compiled code


class Words(NamedTuple):
    """The words of some rows. Row r has the entries from `starts[r]` to `starts[r + 1]`."""

    starts: Span
    # For each entry:
    ids: Span
    columns: Span
    fates: Span  # how it differs from its partner in the pair at hand, or _UNPAIRED
    # For each distinct word:
    letter_starts: Span
    letters: Span
    kinds: Span
    counts: Span  # of the table's rows that hold it
    # For each column:
    roles: Span
    pools: Span


class _Run(NamedTuple):
    """The entries of a row, or the letters of a word."""

    start: int
    end: int


def compare_words(words: Words, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return how these pairs of two different rows differ, as (pairs, columns)."""
    n_columns = len(words.roles)
    outcomes = np.zeros(len(first) * n_columns, np.int8)
    lengths = np.diff(words.starts)
    if lengths[first] @ lengths[second] > _STEPS_IN_PYTHON:
        _compare_compiled(words, first.astype(np.int64), second.astype(np.int64), outcomes)
    else:
        lists = Words(*(array.tolist() for array in words))
        _compare(lists, first.tolist(), second.tolist(), len(first), n_columns, outcomes)
    return outcomes.reshape(-1, n_columns)


@vectorised
def _compare_compiled(words: Words, first: Span, second: Span, outcomes: Span) -> None:
    n_columns = len(words.roles)
    _compare(spans(words), spans(first), spans(second), len(first), n_columns, spans(outcomes))


@inner
def _compare(
    words: Words, first: Span, second: Span, n_pairs: int, n_columns: int, outcomes: Span
) -> None:
    for pair in range(n_pairs):
        a, b = _unpaired_row(words, first[pair]), _unpaired_row(words, second[pair])
        _pair_equals(words, a, b)
        _pair_joined(words, a, b)
        _pair_joined(words, b, a)
        _pair_misspelled(words, a, b)
        for column in range(n_columns):
            outcomes[pair * n_columns + column] = _outcome(words, a, b, column)


@inner
def _unpaired_row(words: Words, row: int) -> _Run:
    for i in range(words.starts[row], words.starts[row + 1]):
        words.fates[i] = _UNPAIRED
    return _Run(words.starts[row], words.starts[row + 1])


@inner
def _spelling(words: Words, entry: int) -> _Run:
    word = words.ids[entry]
    return _Run(words.letter_starts[word], words.letter_starts[word + 1])


@inner
def _kind(words: Words, entry: int) -> int:
    return int(words.kinds[words.ids[entry]])


@inner
def _may_pair(words: Words, i: int, j: int) -> bool:
    if words.fates[i] != _UNPAIRED or words.fates[j] != _UNPAIRED:
        return False
    return bool(words.pools[words.columns[i]] == words.pools[words.columns[j]])


@inner
def _pair_equals(words: Words, a: _Run, b: _Run) -> None:
    for fate in range(SAME, VARIANT + 1):  # in their own column first
        last_number = -1
        for i in range(a.start, a.end):
            for j in range(b.start, b.end):
                if words.ids[i] != words.ids[j] or not _may_pair(words, i, j):
                    continue
                if fate == SAME and words.columns[i] != words.columns[j]:
                    continue
                words.fates[i] = words.fates[j] = fate
                if fate == SAME and _kind(words, i) & _NUMBER:
                    if j < last_number and not _have_same_neighbour(words, a, b, i, j):
                        words.fates[i] = OTHER_NUMBER  # Flat 1, 12 Elm Row and Flat 12, 1 Elm Row
                    last_number = j


@inner
def _have_same_neighbour(words: Words, a: _Run, b: _Run, i: int, j: int) -> bool:
    for step in range(-1, 2, 2):
        left, right = i + step, j + step
        are_inside = a.start <= left < a.end and b.start <= right < b.end
        if are_inside and words.ids[left] == words.ids[right] and not _kind(words, left) & _NUMBER:
            return True
    return False


@inner
def _pair_joined(words: Words, a: _Run, b: _Run) -> None:
    """Pair a word of `a` with a run of words of `b`, as Walmart with Wal Mart."""
    for i in range(a.start, a.end):
        whole = _spelling(words, i)
        for first in range(b.start, b.end):
            j, rest = first, whole
            while j < b.end and _size(rest) and _may_pair(words, i, j):
                joins_digits = j > first and _kind(words, j - 1) & _kind(words, j) & DIGITS
                if joins_digits and _size(whole) < 5:
                    break  # 1.5 is not 15, but a phone number is spaced at will.
                part = _spelling(words, j)
                is_last = j == first + 1 and _size(rest) == _size(part) + 1
                if is_last and _kind(words, i) == PLAIN and _size(whole) >= 7:
                    rest = _after(rest, 1)  # A letter was typed for the space.
                if _common_start(words.letters, rest, part) < _size(part):
                    break
                rest = _after(rest, _size(part))
                j += 1
            if not _size(rest):
                words.fates[i] = VARIANT
                for each in range(first, j):
                    words.fates[each] = VARIANT


@inner
def _pair_misspelled(words: Words, a: _Run, b: _Run) -> None:
    for worst in (SLIP, LOOKALIKE):
        for i in range(a.start, a.end):
            for j in range(b.start, b.end):
                if _may_pair(words, i, j):
                    is_shorter = _size(_spelling(words, i)) <= _size(_spelling(words, j))
                    fate = _relation(words, i if is_shorter else j, j if is_shorter else i)
                    words.fates[i] = words.fates[j] = fate if fate <= worst else _UNPAIRED


@inner
def _relation(words: Words, i: int, j: int) -> int:
    """Return how a word is related to another that is no shorter, or else _UNPAIRED."""
    short, long, letters = _spelling(words, i), _spelling(words, j), words.letters
    role = words.roles[words.columns[i]]
    kind, other_kind = _kind(words, i), _kind(words, j)
    if role == EXACT or kind & other_kind & TITLE:
        return _UNPAIRED
    if role == CODE:
        if _common_end(letters, short, long) == _size(short) >= 8:
            return VARIANT  # a phone number with its country
        return SLIP if _size(long) >= 4 and _are_one_edit_apart(letters, short, long) else _UNPAIRED
    if kind & _NUMBER and other_kind & _NUMBER:
        are_postcodes = role == TEXT and _size(short) >= 5 and kind & other_kind & DIGITS
        return SLIP if are_postcodes and _are_one_edit_apart(letters, short, long) else _UNPAIRED

    rarer, commoner = words.counts[words.ids[i]], words.counts[words.ids[j]]
    if rarer > commoner:
        rarer, commoner = commoner, rarer
    may_be_short_for = kind == other_kind or (kind == PLAIN and other_kind == FILLER)
    may_be_short_for &= words.columns[i] == words.columns[j]
    if may_be_short_for and _is_abbreviation(letters, short, long):
        is_usual = role == TEXT or kind == FILLER or _size(short) == 1 or rarer >= _COMMON_ROWS
        return VARIANT if is_usual and _size(short) <= 4 else SLIP  # Togo is not Togoland.
    if rarer >= _COMMON_ROWS and _COMMON_RATIO * rarer >= commoner:
        return _UNPAIRED
    return _typo(letters, short, long)


@inner
def _typo(letters: Span, short: _Run, long: _Run) -> int:
    """The shorter the word, the likelier it is that one edit makes another word."""
    start = _common_start(letters, short, long)
    size = _size(long)
    if _are_one_edit_apart(letters, short, long):
        is_replaced = _size(short) == size and _common_end(letters, short, long) == size - start - 1
        if size <= 2 or (size == 3 and is_replaced):
            return _UNPAIRED
        if size == 3 or (size == 4 and is_replaced) or (size <= 7 and start == size - 1):
            return SLIP
        return VARIANT
    if _size(short) >= 4 and start < _size(short):
        for skipped in range(3):  # The first of two edits takes a letter of one word or of both.
            rest = _after(short, start + (skipped != 1))
            if _are_one_edit_apart(letters, rest, _after(long, start + (skipped != 2))):
                return SLIP if _size(short) >= 7 else LOOKALIKE
    return _UNPAIRED


@inner
def _size(run: _Run) -> int:
    return run.end - run.start


@inner
def _after(run: _Run, count: int) -> _Run:
    return _Run(run.start + count, run.end)


@inner
def _common_start(letters: Span, a: _Run, b: _Run) -> int:
    n = 0
    while n < _size(a) and n < _size(b) and letters[a.start + n] == letters[b.start + n]:
        n += 1
    return n


@inner
def _common_end(letters: Span, a: _Run, b: _Run) -> int:
    n = 0
    while n < _size(a) and n < _size(b) and letters[a.end - 1 - n] == letters[b.end - 1 - n]:
        n += 1
    return n


@inner
def _are_one_edit_apart(letters: Span, a: _Run, b: _Run) -> bool:
    """A letter was added, dropped or replaced, or two neighbours were swapped."""
    start = _common_start(letters, a, b)
    a, b = _after(a, start), _after(b, start)
    end = _common_end(letters, a, b)
    if _size(a) == _size(b) == end + 2:
        is_moved_on = letters[a.start] == letters[b.start + 1]
        return bool(is_moved_on and letters[a.start + 1] == letters[b.start])
    return _size(a) <= end + 1 and _size(b) <= end + 1


@inner
def _is_abbreviation(letters: Span, short: _Run, long: _Run) -> bool:
    """The start of a word, or a few of its consonants: Ave, Rd, Blvd, Intl."""
    start = _common_start(letters, short, long)
    if _size(long) < _size(short) + 2 or not start:
        return False
    if start == _size(short):
        return True
    found = short.start + 1
    for at in range(long.start + 1, long.end):
        letter = letters[at]
        if found < short.end and letter == letters[found] and letter not in _VOWELS:
            found += 1
    if found < short.end or _size(short) > 4:
        return False
    return _size(short) > 2 or _common_end(letters, short, long) > 0


@inner
def _outcome(words: Words, a: _Run, b: _Run, column: int) -> int:
    worst_a, left_a = _summary(words, a, column)
    worst_b, left_b = _summary(words, b, column)
    if worst_a == GAP or worst_b == GAP:
        return GAP
    left = left_a | left_b
    if left_a & _NUMBER and left_b & _NUMBER:
        fate = OTHER_NUMBER
    elif left & _NUMBER and words.roles[column] == NAME:
        fate = OTHER_NUMBER  # Rocky is not Rocky 2.
    elif (left_a & _TELLING and left_b & _TELLING) or left_a & left_b & TITLE:
        fate = CONFLICT
    elif left_a and left_b:
        fate = SLIP
    elif left & _TELLING:
        fate = OMISSION
    else:
        fate = VARIANT if left else SAME
    worst = worst_a if worst_a > worst_b else worst_b
    if fate == OMISSION and worst == SLIP and words.roles[column] == NAME:
        return CONFLICT
    return fate if fate > worst else worst


@inner
def _summary(words: Words, row: _Run, column: int) -> tuple[int, int]:
    """Return the worst fate of a cell's paired words, and the kinds of its unpaired ones."""
    worst, left = GAP, 0
    for i in range(row.start, row.end):
        if words.columns[i] == column:
            fate = words.fates[i]
            if fate == _UNPAIRED:
                left |= _kind(words, i)
                fate = SAME
            if fate > worst:
                worst = fate
    return worst, left
