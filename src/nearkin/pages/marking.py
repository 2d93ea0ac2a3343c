"""Mark the letters and words in which one text differs from another."""

import re
from difflib import SequenceMatcher, get_close_matches
from itertools import groupby, pairwise
from typing import NamedTuple

_WORD = re.compile(r"[^\W_]+")
_MISSPELT = 0.7  # Words that are this alike are compared by the letter.
_MOST_RESPELT = 8  # Texts with more words apart are no spellings of each other.


class Piece(NamedTuple):
    text: str
    is_marked: bool


def marked(text: str, other: str) -> list[Piece]:
    """Mark what `other` lacks, whatever the order of the words and their case.

    >>> [text for text, is_marked in marked("Solheym, Ingrid K", "INGRID SOLHEIM") if is_marked]
    ['y', 'K']
    """
    words = list(_WORD.finditer(text))
    own = {word[0].lower() for word in words}
    theirs = {word.lower() for word in _WORD.findall(other)}
    unshared = sorted(theirs - own)
    marks = [False] * len(text)
    for word in words:
        lower = word[0].lower()
        if lower in theirs:
            continue
        marks[word.start() : word.end()] = [True] * len(word[0])
        keeps_places = len(lower) == len(word[0])
        if len(unshared) <= _MOST_RESPELT and keeps_places:
            for close in get_close_matches(lower, unshared, 1, _MISSPELT):
                _unmark_shared(marks, word.start(), lower, close)
    for before, after in pairwise(words):  # A marked phrase reads better than its marked words.
        if marks[before.end() - 1] and marks[after.start()]:
            marks[before.end() : after.start()] = [True] * (after.start() - before.end())
    runs = groupby(zip(text, marks, strict=True), key=lambda pair: pair[1])
    return [Piece("".join(letter for letter, _ in run), is_marked) for is_marked, run in runs]


def _unmark_shared(marks: list[bool], start: int, word: str, other: str) -> None:
    for at, _, length in SequenceMatcher(None, word, other, autojunk=False).get_matching_blocks():
        marks[start + at : start + at + length] = [False] * length
