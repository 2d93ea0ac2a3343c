"""Count the terms of a column: words, pairs of words, character n-grams or tags.

A cell's "ends", its first and last words, and its "signs", the punctuation that folding drops, say
little of what it is about but much of its form: a question, a reply, a quotation.

Each distinct cell is split once, and each distinct word is cut into n-grams once.
"""

from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from nearkin.forks import cached_property
from nearkin.text.folding import MAX_CELL_LENGTH, UNSPACED_LETTER, fold, fold_tags

TermKind = Literal["words", "pairs", "2-grams", "3-grams", "4-grams", "tags", "ends", "signs"]

_GRAM_SIZES = {"2-grams": 2, "3-grams": 3, "4-grams": 4}
# Cutting a word takes time in the square of its length, so n-grams come from this much of it.
_LONGEST_WORD = 256
_WORDS_AT_ONCE = 1 << 17


class Counts(NamedTuple):
    """How often each term, in sorted order, stands in each distinct cell."""

    terms: pl.Series
    matrix: csr_array


class Tokens(NamedTuple):
    """Cell i holds `terms[ids[starts[i]:starts[i + 1]]]`, in the order written."""

    terms: pl.Series
    ids: NDArray[np.int32]
    starts: NDArray[np.int64]

    def counts(self) -> Counts:
        ones = np.ones(len(self.ids), np.float32)
        shape = len(self.starts) - 1, len(self.terms)
        matrix = compact_csr(ones, self.ids.copy(), self.starts, shape)
        matrix.sum_duplicates()
        return Counts(self.terms, matrix)


class Texts:
    """A column of text, or of lists of tags, with what has been worked out about it so far."""

    def __init__(self, cells: pl.Series) -> None:
        if cells.dtype == pl.List:
            cells = cells.cast(pl.List(pl.String)).fill_null([])
        else:
            cells = cells.cast(pl.String).fill_null("")
        self._distinct = cells.unique(maintain_order=True)
        self.cell_of_row = _positions(cells, self._distinct)
        self._counts: dict[TermKind, Counts] = {}

    def __len__(self) -> int:
        return len(self.cell_of_row)

    @property
    def n_distinct(self) -> int:
        return len(self._distinct)

    def count(self, kind: TermKind) -> Counts:
        """Count one kind of term in each distinct cell. The result is shared: do not change it."""
        if kind not in self._counts:
            self._counts[kind] = self._count(kind)
        return self._counts[kind]

    def _count(self, kind: TermKind) -> Counts:
        if kind == "tags":
            tags, starts = _flattened(self._distinct)
            return _tokens(fold_tags(tags.fill_null("")), starts).counts()
        if kind == "words":
            return self._words.counts()
        if kind == "ends":
            return _ends(self._words).counts()
        if kind == "signs":
            signs = self._distinct.str.slice(0, MAX_CELL_LENGTH).str.extract_all(r"[\p{P}\p{S}]")
            return _tokens(*_flattened(signs)).counts()
        if kind == "pairs":
            return _pairs(self._words).counts()
        return _grams(self._spelled_words, _GRAM_SIZES[kind])

    @cached_property
    def _folded(self) -> pl.Series:
        return fold(self._distinct)

    @cached_property
    def _has_unspaced_script(self) -> bool:
        return self._folded.str.contains(UNSPACED_LETTER).any()

    @cached_property
    def _words(self) -> Tokens:
        """Where no spaces show the words, every two adjacent letters stand for one."""
        cells = self._folded
        if self._has_unspaced_script:
            cells = cells.str.replace_all(UNSPACED_LETTER, "$0 $0")
        return _split(cells)

    @cached_property
    def _spelled_words(self) -> Counts:
        """What n-grams are cut from. A Han character says as much as one, and stands alone."""
        if self._has_unspaced_script:
            cells = self._folded.str.replace_all(r"\p{Han}", " $0 ")
            return _split(cells).counts()
        return self.count("words")


def _positions(values: pl.Series, among: pl.Series) -> NDArray[np.int32]:
    """Return where each value stands among distinct ones."""
    places = among.to_frame("value").with_row_index("place")
    found = values.to_frame("value").join(places, on="value", how="left", maintain_order="left")
    return found["place"].cast(pl.Int32).to_numpy(writable=True)


def compact_csr(
    values: NDArray[np.float32],
    columns: NDArray[np.int32],
    starts: NDArray[np.integer],
    shape: tuple[int, int],
) -> csr_array:
    """SciPy would widen the columns to the type of the starts, and double their memory."""
    fits = len(values) <= np.iinfo(np.int32).max
    return csr_array((values, columns, starts.astype(np.int32 if fits else np.int64)), shape)


def _starts(lengths: NDArray[np.integer]) -> NDArray[np.int64]:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def _flattened(lists: pl.Series) -> tuple[pl.Series, NDArray[np.int64]]:
    lengths = lists.list.len()
    return lists.filter(lengths > 0).explode(), _starts(lengths.to_numpy())


def _split(cells: pl.Series) -> Tokens:
    return tokens_of(cells.str.split(" "))


def tokens_of(lists: pl.Series) -> Tokens:
    """Return the sorted distinct words of some lists, each word's number, and the lists' starts."""
    return _tokens(*_flattened(lists))


def _tokens(tokens: pl.Series, starts: NDArray[np.int64]) -> Tokens:
    """Number the tokens, without the empty ones."""
    is_kept = tokens != ""
    tokens = tokens.filter(is_kept)
    terms = tokens.unique().sort()
    return Tokens(terms, _positions(tokens, terms), _starts(is_kept.to_numpy())[starts])


def _pairs(words: Tokens) -> Tokens:
    lengths = np.diff(words.starts)
    has_next = np.ones(len(words.ids), bool)
    has_next[words.starts[1:][lengths > 0] - 1] = False
    first = np.flatnonzero(has_next)
    # A space sorts before any letter, so these keys sort as the pairs' texts do.
    base = max(len(words.terms), 1)
    keys = words.ids[first].astype(np.int64) * base + words.ids[first + 1]
    distinct, ids = np.unique(keys, return_inverse=True)
    terms = words.terms.gather(distinct // base) + " " + words.terms.gather(distinct % base)
    return Tokens(terms, ids.astype(np.int32), _starts(np.maximum(lengths - 1, 0)))


def _ends(words: Tokens) -> Tokens:
    """Give a cell its first word as "^word", and its last as "word$"."""
    has_words = np.diff(words.starts) > 0
    firsts = "^" + words.terms.gather(words.ids[words.starts[:-1][has_words]])
    lasts = words.terms.gather(words.ids[words.starts[1:][has_words] - 1]) + "$"
    cell_by_cell = np.arange(2 * len(firsts)).reshape(2, -1).T.ravel()
    return _tokens(pl.concat([firsts, lasts]).gather(cell_by_cell), _starts(2 * has_words))


def _grams(words: Counts, size: int) -> Counts:
    """Cells by words, times words by n-grams."""
    batches = [
        _grams_of_words(words.terms.slice(start, _WORDS_AT_ONCE), size)
        for start in range(0, max(len(words.terms), 1), _WORDS_AT_ONCE)
    ]
    terms = pl.concat([batch.terms for batch in batches]).unique().sort()
    ids = np.concatenate([_positions(batch.terms, terms)[batch.ids] for batch in batches])
    starts = _starts(np.concatenate([np.diff(batch.starts) for batch in batches]))
    matrix = words.matrix @ Tokens(terms, ids, starts).counts().matrix
    matrix.sort_indices()
    return Counts(terms, matrix)


def _grams_of_words(words: pl.Series, size: int) -> Tokens:
    padded = " " + words.str.slice(0, _LONGEST_WORD) + " "
    lengths = np.maximum(padded.str.len_chars().to_numpy().astype(np.int64) - size + 1, 1)
    starts = _starts(lengths)
    word_of_gram = np.repeat(np.arange(len(words)), lengths)
    offsets = np.arange(starts[-1]) - starts[word_of_gram]
    cuts = pl.DataFrame({"word": padded.gather(word_of_gram), "offset": offsets})
    grams = cuts.select(pl.col("word").str.slice(pl.col("offset"), size)).to_series()
    terms = grams.unique()
    return Tokens(terms, _positions(grams, terms), starts)
