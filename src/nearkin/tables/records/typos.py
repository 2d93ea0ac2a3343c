"""Find the common word that a rare one is probably a typo of.

A typo is rare, so its idf would let it outweigh all the words that are spelled right.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

_SHORTEST, _LONGEST = 5, 30  # letters of a typo
_MOST_ROWS = 2  # that hold a typo
_FEWEST_ROWS = 5  # that hold the word that was meant


@dataclass(frozen=True)
class CommonWords:
    """Two words are a typo apart if they agree once at most one letter is taken from each."""

    stubs: pl.DataFrame  # what that leaves of the common words, with the most rows of any of them

    @classmethod
    def learn(cls, words: pl.Series, counts: np.ndarray) -> Self:
        stubs = _stubs(words, counts >= _FEWEST_ROWS, _SHORTEST - 1)
        stubs = stubs.with_columns(rows=counts[stubs["word"].to_numpy()])
        return cls(stubs.group_by("stub").agg(pl.col("rows").max()))

    def corrected(self, words: pl.Series, counts: np.ndarray) -> np.ndarray:
        """Return the counts, where a typo has that of the word that was meant."""
        typos = _stubs(words, counts <= _MOST_ROWS, _SHORTEST).join(self.stubs, on="stub")
        counts = counts.copy()
        np.maximum.at(counts, typos["word"].to_numpy(), typos["rows"].to_numpy())
        return counts


def _stubs(words: pl.Series, is_chosen: np.ndarray, shortest: int) -> pl.DataFrame:
    """Return the chosen words by number, each whole and without each of its letters."""
    lengths = words.str.len_chars().to_numpy().astype(np.int64)
    is_spelled = ~words.str.contains(r"\d").to_numpy()
    chosen = np.flatnonzero(is_chosen & is_spelled & (shortest <= lengths) & (lengths <= _LONGEST))
    n_stubs = lengths[chosen] + 1
    numbers = chosen.repeat(n_stubs)
    places = np.arange(len(numbers)) - (n_stubs.cumsum() - n_stubs).repeat(n_stubs)
    cuts = pl.DataFrame({"word": numbers, "text": words.gather(numbers), "at": places})
    text = pl.col("text")
    return cuts.select("word", stub=text.str.head("at") + text.str.slice(pl.col("at") + 1))
