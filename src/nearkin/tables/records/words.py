"""Turn the words of some columns into vectors, whichever of the columns each stands in.

A word is the unit vector of its 3-grams, times its idf. So a misspelled word is still most of the
right one, and a long word counts no more than a short one or a number.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from nearkin.tables.records.cells import Records
from nearkin.tables.records.fields import Field
from nearkin.tables.records.typos import CommonWords
from nearkin.text import Texts, Vocabulary, idf, places_among

# Words that people add to a name or leave out at will.
TITLES = ("mr", "mrs", "ms", "miss", "mx", "dr", "prof", "sir", "herr", "frau", "mme")
FILLERS = (
    *("the", "and", "of", "inc", "incorporated", "corp", "corporation", "co", "company"),
    *("ltd", "limited", "llc", "llp", "plc", "pty", "gmbh", "ag", "kg", "sa", "sarl", "srl"),
    *("spa", "bv", "nv", "oy"),
)

_OPTIONAL_WEIGHT = 0.5  # of those words
_ASIDE = r"\([^()]*\)"
_ASIDE_WEIGHT = 0.7  # of words in brackets
_MOST_WORDS = 4  # A column of longer cells counts as so many, lest notes outweigh the name.


@dataclass(frozen=True)
class WordEncoder:
    fields: Sequence[Field]
    scales: list[float]  # of each field
    words: pl.Series
    rows_with_word: np.ndarray
    n_rows: int
    common: CommonWords
    grams: Vocabulary

    @classmethod
    def fit(cls, records: Records, fields: Sequence[Field]) -> tuple[Self, csr_array]:
        """Return the encoder, and these rows' vectors."""
        words, parts = _word_weights(records, fields)
        scales = []
        for field, part in zip(fields, parts, strict=True):
            words_a_cell = part.nnz / max(np.count_nonzero(np.diff(part.indptr)), 1)
            scales.append(field.weight * (_MOST_WORDS / max(words_a_cell, _MOST_WORDS)) ** 0.5)
        weights = _weighted_sum(parts, scales)
        rows_with_word = np.bincount(weights.indices, minlength=len(words))
        spellings = Texts(words)
        grams = Vocabulary.learn(spellings, {"3-grams": 1.0})
        encoder = cls(
            fields,
            scales,
            words,
            rows_with_word,
            len(records),
            CommonWords.learn(words, rows_with_word),
            grams,
        )
        weights.data *= encoder._idf(words, rows_with_word)[weights.indices]
        return encoder, weights @ grams.transform(spellings)

    def transform(self, records: Records) -> tuple[csr_array, np.ndarray]:
        """Return (rows, 3-grams), and the squared length of the 3-grams that no fitted row has."""
        words, parts = _word_weights(records, self.fields)
        weights = _weighted_sum(parts, self.scales)
        weights.data *= self._idf(words, self.counts(words))[weights.indices]
        spellings = self.grams.transform(Texts(words))  # (words, 3-grams)
        unseen = 1 - spellings.power(2).sum(axis=1)
        unseen[unseen < 1e-5] = 0  # rounding
        return weights @ spellings, weights.power(2) @ unseen

    def counts(self, words: pl.Series) -> np.ndarray:
        """Return how many of the fitted rows hold each word."""
        places = places_among(self.words, words)
        is_known = places >= 0
        counts = np.zeros(len(words), np.int64)
        counts[is_known] = self.rows_with_word[places[is_known]]
        return counts

    def _idf(self, words: pl.Series, counts: np.ndarray) -> np.ndarray:
        is_optional = words.is_in([*TITLES, *FILLERS]).to_numpy()
        counts = self.common.corrected(words, counts)
        return idf(counts, self.n_rows) * np.where(is_optional, _OPTIONAL_WEIGHT, 1)


def _word_weights(records: Records, fields: Sequence[Field]) -> tuple[pl.Series, list[csr_array]]:
    """Return the sorted words, and which of them each field holds, as (rows, words)."""
    cells = pl.concat([records.text[field.name] for field in fields])
    cells = cells.str.replace_all(r"(\d)(\p{L})", "$1 $2")  # so that 20cm is 20 cm
    with_asides = cells.str.contains("(", literal=True).arg_true()
    without_asides = cells.gather(with_asides).str.replace_all(_ASIDE, " ")
    texts = Texts(pl.concat([cells, without_asides]))
    words, counts = texts.count("words")
    holds = counts.sign()  # (distinct cells, words)
    whole, main = np.split(texts.cell_of_row, [len(cells)])
    weights = holds[whole]
    if len(with_asides):
        outside = whole.copy()
        outside[with_asides.to_numpy()] = main
        weights = _weighted_sum([weights, holds[outside]], [_ASIDE_WEIGHT, 1 - _ASIDE_WEIGHT])
    n_rows = len(records)
    return words, [weights[at * n_rows : (at + 1) * n_rows] for at in range(len(fields))]


def _weighted_sum(parts: Sequence[csr_array], scales: Sequence[float]) -> csr_array:
    first, *others = (part * np.float32(scale) for part, scale in zip(parts, scales, strict=True))
    return sum(others, first)
