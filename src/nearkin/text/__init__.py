"""Text as numbers: folding, terms and tf-idf weights. Knows nothing of tables or models."""

from nearkin.text.folding import MAX_CELL_LENGTH, fold
from nearkin.text.terms import Counts, TermKind, Texts
from nearkin.text.vocabulary import MAX_TERMS, Block, Vocabulary, idf, places_among

__all__ = [
    "MAX_CELL_LENGTH",
    "MAX_TERMS",
    "Block",
    "Counts",
    "TermKind",
    "Texts",
    "Vocabulary",
    "fold",
    "idf",
    "places_among",
]
