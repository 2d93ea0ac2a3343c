"""Pair the words of two rows, and say for each column what is left over.

A word is paired with an equal one, with several that spell it together, with a misspelling or with
an abbreviation, in that order. The other may stand in any column of the same pool.
"""

from typing import NamedTuple

import numpy as np

from nearkin.search.kernels.jit import inner, kernel

# How two cells differ, from the least to the worst.
GAP = 0  # One of them is empty.
SAME = 1
VARIANT = 2  # a typo, an abbreviation, other spacing, or a word in another column
OMISSION = 3  # One has words that the other lacks.
SLIP = 4  # a small difference that may well be meant, as of Mario and Maria or in a postcode
CONFLICT = 5  # Each has a word that the other lacks.
LOOKALIKE = 6  # Those just miss being a typo, as Chile and China do.
OTHER_NUMBER = 7  # Those are numbers, as in Unit 12 and Unit 13.

# What a word is.
PLAIN, NUMERAL, DIGITS, FILLER, TITLE = range(5)  # A numeral has letters too, as 12b and iii do.

# What a column holds.
TEXT, NAME, CODE, EXACT = range(4)

_UNPAIRED = -1
_VOWELS = tuple(map(ord, "aiou"))  # Dept keeps its e.
_COMMON_ROWS = 3  # A word that so many rows hold is no typo of one with
_COMMON_RATIO = 10  # fewer than so many times more.


class Words(NamedTuple):
    """Row r has the words `ids[starts[r]:starts[r + 1]]`, in the order of its columns."""

    starts: np.ndarray
    ids: np.ndarray
    columns: np.ndarray
    # For each distinct word:
    letter_starts: np.ndarray
    letters: np.ndarray
    kinds: np.ndarray
    counts: np.ndarray  # of the table's rows that hold it
    # For each column:
    roles: np.ndarray
    pools: np.ndarray


class _Side(NamedTuple):
    """The words of one row of the pair."""

    ids: np.ndarray
    columns: np.ndarray
    fates: np.ndarray  # how each differs from its partner, or _UNPAIRED


def compare_words(words: Words, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return how these pairs of rows differ, as (pairs, columns)."""
    outcomes = np.zeros((len(first), len(words.roles)), np.int8)
    fates = np.empty((2, np.diff(words.starts).max(initial=0)), np.int8)
    rows = first.astype(np.int64), second.astype(np.int64)
    # A few pairs take less time in Python than the compiler does.
    compare = _compare_pairs if len(first) * fates.size**2 < 1_000_000 else _compiled
    compare(words, *rows, fates, outcomes)
    return outcomes


def _compare_pairs(
    words: Words, first: np.ndarray, second: np.ndarray, fates: np.ndarray, outcomes: np.ndarray
) -> None:
    for pair in range(len(first)):
        a = _side(words, first[pair], fates[0])
        b = _side(words, second[pair], fates[1])
        _pair_equals(words, a, b)
        _pair_joined(words, a, b)
        _pair_joined(words, b, a)
        _pair_misspelled(words, a, b)
        for column in range(len(words.roles)):
            outcomes[pair, column] = _outcome(words, a, b, column)


_compiled = kernel(_compare_pairs)


@inner
def _side(words: Words, row: int, fates: np.ndarray) -> _Side:
    start, end = words.starts[row], words.starts[row + 1]
    for i in range(end - start):
        fates[i] = _UNPAIRED
    return _Side(words.ids[start:end], words.columns[start:end], fates)


@inner
def _spelling(words: Words, word: int) -> slice:
    return slice(words.letter_starts[word], words.letter_starts[word + 1])


@inner
def _is_number(words: Words, word: int) -> bool:
    return bool(NUMERAL <= words.kinds[word] <= DIGITS)


@inner
def _may_pair(words: Words, a: _Side, b: _Side, i: int, j: int) -> bool:
    are_free = a.fates[i] == _UNPAIRED and b.fates[j] == _UNPAIRED
    return bool(are_free and words.pools[a.columns[i]] == words.pools[b.columns[j]])


@inner
def _pair_equals(words: Words, a: _Side, b: _Side) -> None:
    for fate in range(SAME, VARIANT + 1):  # in their own column first
        last_number = -1
        for i in range(len(a.ids)):
            for j in range(len(b.ids)):
                is_in_place = fate == VARIANT or a.columns[i] == b.columns[j]
                if a.ids[i] != b.ids[j] or not is_in_place or not _may_pair(words, a, b, i, j):
                    continue
                a.fates[i] = b.fates[j] = fate
                if fate == SAME and _is_number(words, a.ids[i]):
                    if j < last_number and not _have_same_neighbour(words, a, b, i, j):
                        a.fates[i] = OTHER_NUMBER  # as in Flat 1, 12 Mill Lane and Flat 12, 1
                    last_number = j


@inner
def _have_same_neighbour(words: Words, a: _Side, b: _Side, i: int, j: int) -> bool:
    for step in range(-1, 2, 2):
        if 0 <= i + step < len(a.ids) and 0 <= j + step < len(b.ids):
            word = a.ids[i + step]
            if word == b.ids[j + step] and not _is_number(words, word):
                return True
    return False


@inner
def _pair_joined(words: Words, a: _Side, b: _Side) -> None:
    """Pair a word of `a` with a run of words of `b`, as Walmart with Wal Mart."""
    for i in range(len(a.ids)):
        whole = words.letters[_spelling(words, a.ids[i])]
        for first in range(len(b.ids)):
            j, done = first, 0
            while j < len(b.ids) and done < len(whole) and _may_pair(words, a, b, i, j):
                part = words.letters[_spelling(words, b.ids[j])]
                joins_digits = j > first and _is_number(words, b.ids[j])
                if joins_digits and words.kinds[b.ids[j - 1]] == DIGITS and len(whole) < 6:
                    break  # 1.5 is not 15, but a phone number is spaced at will.
                if _common_start(whole[done:], part) < len(part):
                    break
                done += len(part)
                j += 1
            if done == len(whole):
                a.fates[i] = VARIANT
                for each in range(first, j):
                    b.fates[each] = VARIANT


@inner
def _pair_misspelled(words: Words, a: _Side, b: _Side) -> None:
    for worst in (SLIP, LOOKALIKE):
        for i in range(len(a.ids)):
            for j in range(len(b.ids)):
                if _may_pair(words, a, b, i, j):
                    fate = _relation(words, a.ids[i], b.ids[j], words.roles[a.columns[i]])
                    a.fates[i] = b.fates[j] = fate if fate <= worst else _UNPAIRED


@inner
def _relation(words: Words, one: int, other: int, role: int) -> int:
    """Return how two different words are related, or _UNPAIRED if they are not."""
    short, long = words.letters[_spelling(words, one)], words.letters[_spelling(words, other)]
    if len(short) > len(long):
        short, long = long, short
    if role == EXACT:
        return _UNPAIRED
    if role == CODE:
        if len(short) >= 8 and _common_start(long[len(long) - len(short) :], short) == len(short):
            return VARIANT  # a phone number with its country
        return SLIP if len(long) >= 4 and _are_one_edit_apart(short, long) else _UNPAIRED
    if _is_number(words, one) and _is_number(words, other):
        are_codes = role == TEXT and len(short) >= 5 and words.kinds[one] == DIGITS
        return SLIP if are_codes and _are_one_edit_apart(short, long) else _UNPAIRED
    is_plain = not _is_number(words, one) and not _is_number(words, other)
    if is_plain and _is_abbreviation(short, long):
        is_usual = role == TEXT or words.kinds[one] == FILLER or len(short) == 1
        is_usual |= words.counts[one] >= _COMMON_ROWS and words.counts[other] >= _COMMON_ROWS
        return VARIANT if is_usual and len(short) <= 4 else SLIP  # Togo is not Togoland.
    if len(long) < 3 or words.kinds[one] == TITLE or words.kinds[other] == TITLE:
        return _UNPAIRED
    rarer, commoner = words.counts[one], words.counts[other]
    if rarer > commoner:
        rarer, commoner = commoner, rarer
    if rarer >= _COMMON_ROWS and _COMMON_RATIO * rarer >= commoner:
        return _UNPAIRED
    return _typo(short, long)


@inner
def _typo(short: np.ndarray, long: np.ndarray) -> int:
    start = _common_start(short, long)
    if _are_one_edit_apart(short, long):
        is_replaced = len(short) == len(long) and _common_end(short, long) == len(long) - start - 1
        if len(long) == 3:
            return _UNPAIRED if is_replaced else SLIP
        is_at_end = start == len(long) - 1
        if is_replaced and len(long) == 4:
            return SLIP
        return SLIP if is_at_end and len(long) <= 7 else VARIANT
    if len(short) < 4:
        return _UNPAIRED
    for skipped in range(3):  # The first of two edits takes a letter from one word or from both.
        rest = short[start + (skipped != 1) :], long[start + (skipped != 2) :]
        if _are_one_edit_apart(*rest):
            return SLIP if len(short) >= 8 else LOOKALIKE
    return _UNPAIRED


@inner
def _common_start(one: np.ndarray, other: np.ndarray) -> int:
    n = 0
    while n < len(one) and n < len(other) and one[n] == other[n]:
        n += 1
    return n


@inner
def _common_end(one: np.ndarray, other: np.ndarray) -> int:
    n = 0
    while n < len(one) and n < len(other) and one[len(one) - 1 - n] == other[len(other) - 1 - n]:
        n += 1
    return n


@inner
def _are_one_edit_apart(one: np.ndarray, other: np.ndarray) -> bool:
    """A letter was added, dropped or replaced, or two neighbours were swapped."""
    start = _common_start(one, other)
    end = _common_end(one[start:], other[start:])
    left, right = len(one) - start - end, len(other) - start - end
    if left == 2 and right == 2:
        return bool(one[start] == other[start + 1] and one[start + 1] == other[start])
    return left <= 1 and right <= 1


@inner
def _is_abbreviation(short: np.ndarray, long: np.ndarray) -> bool:
    """The start of a word, or a few of its consonants: Ave, Rd, Blvd, Intl."""
    if len(long) < len(short) + 2 or short[0] != long[0]:
        return False
    if _common_start(short, long) == len(short):
        return True
    found = 0
    for letter in long:
        if found < len(short) and letter == short[found]:
            if found and letter in _VOWELS:
                return False
            found += 1
    is_ended = short[len(short) - 1] == long[len(long) - 1]
    return bool(found == len(short) <= 4 and (is_ended or found > 2))


@inner
def _outcome(words: Words, a: _Side, b: _Side, column: int) -> int:
    worst_a, left_a = _summary(words, a, column)
    worst_b, left_b = _summary(words, b, column)
    worst = worst_a if worst_a > worst_b else worst_b
    if worst_a == GAP or worst_b == GAP:
        return GAP
    numbers = (1 << NUMERAL) | (1 << DIGITS)
    telling = numbers | (1 << PLAIN)
    left = left_a | left_b
    if (left_a & numbers and left_b & numbers) or (left & numbers and words.roles[column] == NAME):
        fate = OTHER_NUMBER  # Rocky is not Rocky 2.
    elif (left_a & telling and left_b & telling) or left_a & left_b & (1 << TITLE):
        fate = CONFLICT
    elif left_a and left_b:
        fate = SLIP
    elif left & telling:
        fate = OMISSION
    else:
        fate = VARIANT if left else SAME
    return fate if fate > worst else worst


@inner
def _summary(words: Words, side: _Side, column: int) -> tuple[int, int]:
    """Return the worst fate of a cell's paired words, and a bit for each kind of unpaired one."""
    worst, left = GAP, 0
    for i in range(len(side.ids)):
        if side.columns[i] == column:
            fate = side.fates[i]
            if fate == _UNPAIRED:
                left |= 1 << int(words.kinds[side.ids[i]])
                fate = SAME
            if fate > worst:
                worst = fate
    return worst, left
