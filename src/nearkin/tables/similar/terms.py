"""Name the words or tags that two rows share, and those that only one of them has."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from nearkin.messages import clipped
from nearkin.tables.textbook_composites import TermEncoder
from nearkin.text.folding import fold, fold_tags

_NAMED = 3  # terms
_LONGEST_TERM = 30  # characters
_COMMON_IDF = 1 + np.log(2)  # A word in over half of the rows is named only if no other is.
_WORD = r"[\p{L}\p{N}\p{M}]+(?:['\x{2019}][\p{L}\p{M}]+)?"


class TermLists(NamedTuple):
    """For each pair of rows, a few terms with commas between, the rarest first."""

    shared: list[str]
    only_first: list[str]
    only_second: list[str]

    def differences(self) -> list[str]:
        """Say what the first row has or lacks, for the pairs that share something."""
        return [
            "; ".join(
                f"{word} {terms}"
                for word, terms in (("with", has), ("without", lacks))
                if terms and shared
            )
            for shared, has, lacks in zip(*self, strict=True)
        ]


def compare_terms(encoder: TermEncoder, first: np.ndarray, second: np.ndarray) -> TermLists:
    """Compare each row of `first`, which are training rows, with that of `second`."""
    in_first, in_second = (terms_held(encoder, matrix) for matrix in (first, second))
    in_both = in_first * in_second
    idf = encoder.vocabulary.blocks[0].idf
    sets = [terms * idf for terms in (in_both, in_first - in_both, in_second - in_both)]
    return TermLists(*name_terms(sets, encoder, [first, second]))


def terms_held(encoder: TermEncoder, matrix: np.ndarray) -> sparse.csr_array:
    """Return (rows, words or tags), with 1 for those that a row has."""
    return encoder.transform(matrix)[:, : len(encoder.vocabulary.blocks[0].terms)].sign()


def name_terms(
    sets: list[sparse.sparray], encoder: TermEncoder, matrices: list[np.ndarray]
) -> list[list[str]]:
    """Name the terms with the highest values in each row of each set, as `matrices` spell them."""
    block = encoder.vocabulary.blocks[0]
    ranked = [_highest(terms.tocsr(), block.idf, block.kind == "tags") for terms in sets]
    named = np.unique(np.concatenate([terms for _, terms in ranked]))
    spelled = _as_written(block.terms.gather(named), encoder, matrices)
    texts = np.array([clipped(term, _LONGEST_TERM) for term in spelled], object)

    def listed(starts: np.ndarray, terms: np.ndarray) -> list[str]:
        own = texts[named.searchsorted(terms)].tolist()
        return [", ".join(own[start:end]) for start, end in pairwise(starts.tolist())]

    return [listed(*each) for each in ranked]


def _highest(
    terms: sparse.csr_array, idf: np.ndarray, are_tags: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return where each row's terms start, and those terms."""
    terms.eliminate_zeros()
    rows = np.repeat(np.arange(terms.shape[0]), np.diff(terms.indptr))
    ordered = terms.indices[np.lexsort([terms.indices, -terms.data, rows])]
    ranks = np.arange(len(rows)) - terms.indptr[rows]
    is_kept = (ranks < _NAMED) & (are_tags | (ranks == 0) | (idf[ordered] >= _COMMON_IDF))
    return rows[is_kept].searchsorted(np.arange(terms.shape[0] + 1)), ordered[is_kept]


def _as_written(terms: pl.Series, encoder: TermEncoder, matrices: list[np.ndarray]) -> pl.Series:
    """Give folded terms back their case and accents, as these rows have them."""
    cells = pl.concat(encoder.composite.distinct(m, encoder.position)[0] for m in matrices)
    are_tags = encoder.composite.kind == "tags"
    lists = cells if are_tags else cells.str.extract_all(_WORD)
    written = lists.filter(lists.list.len() > 0).explode().unique(maintain_order=True)
    folded = (fold_tags if are_tags else fold)(written)
    is_first = folded.is_first_distinct()
    return terms.replace(folded.filter(is_first), written.filter(is_first))
