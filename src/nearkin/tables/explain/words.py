"""Name the words behind a prediction: those that drive it, and those that its neighbours share."""

import numpy as np
import polars as pl

from nearkin.tables.auto import LearnedEncoder
from nearkin.tables.auto.composites.vectorisers import TermVectoriser
from nearkin.tables.knn import FittedKnn
from nearkin.tables.similar.terms import name_terms, terms_held
from nearkin.tables.textbook_composites import TermEncoder
from nearkin.text import Vocabulary

_PAIRS_AT_ONCE = 20_000
_NOTABLE_SHARE = 0.25  # of the push of a cell's strongest word
_COMMON_IDF = 1 + np.log(3)  # A word in a third of the cells, such as "the", is no reason.


class ColumnWords:
    """The words or tags of one column, with what the model has learned of each."""

    def __init__(self, encoder: TermEncoder, effects: np.ndarray | None) -> None:
        self._encoder = encoder
        self._effects = effects  # (words, scores), or None in the textbook kNN

    @classmethod
    def of(cls, knn: FittedKnn) -> dict[int, "ColumnWords"]:
        """Return the columns whose words the kNN uses, by their position in the matrix."""
        if not isinstance(knn.encoder, LearnedEncoder):
            encoders = (own for own in knn.encoder.composites if isinstance(own, TermEncoder))
            return {own.position: cls(own, None) for own in encoders}
        found = {}
        for own in knn.encoder.composites.encoders:
            if isinstance(own.vectoriser, TermVectoriser):
                words = own.vectoriser.vocabulary.blocks[0]
                encoder = TermEncoder(own.composite, own.position, Vocabulary((words,)), "cosine")
                effects = own.coefficients[: len(words.terms), : own.n_scores] * words.idf[:, None]
                found[own.position] = cls(encoder, effects)
        return found

    def shared(self, training: np.ndarray, matrix: np.ndarray, lines: pl.DataFrame) -> pl.Series:
        """Name what each line's `row` of `training` shares with its `query` of `matrix`."""
        block = self._encoder.vocabulary.blocks[0]
        strengths = block.idf
        if self._effects is not None:
            is_telling = (block.idf > _COMMON_IDF) | (block.kind == "tags")
            strengths = np.abs(self._effects).max(axis=1, initial=0) * is_telling
        listed = lines.with_row_index("line").drop_nulls("row")
        texts = []
        for part in listed.iter_slices(_PAIRS_AT_ONCE):
            pair = [training[part["row"].to_numpy()], matrix[part["query"].to_numpy()]]
            theirs, ours = (terms_held(self._encoder, rows) for rows in pair)
            texts += name_terms([theirs * ours * strengths], self._encoder, pair)[0]
        gaps = pl.Series([None] * len(lines), dtype=pl.String)
        return gaps.scatter(listed["line"], pl.Series(texts, dtype=pl.String))

    def driving(self, matrix: np.ndarray, outputs: np.ndarray, signs: np.ndarray) -> list[str]:
        """Name each row's words that push one of the scores furthest in the direction of a sign."""
        if self._effects is None or not self._effects.size:
            return [""] * len(matrix)
        pushes = terms_held(self._encoder, matrix)
        rows = np.repeat(np.arange(len(matrix)), np.diff(pushes.indptr))
        pushes.data = (self._effects[pushes.indices, outputs[rows]] * signs[rows]).clip(0)
        strongest = np.zeros(len(matrix))
        np.maximum.at(strongest, rows, pushes.data)
        pushes.data[pushes.data < _NOTABLE_SHARE * strongest[rows]] = 0
        return name_terms([pushes], self._encoder, [matrix])[0]


def scores_of_classes(knn: FittedKnn, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the score that speaks of each class, and 1 if for it, -1 if against, or 0 for none."""
    scored = np.empty(0) if knn.smoothing is None else knn.smoothing.output_classes
    if not len(scored):
        return np.zeros(len(classes), np.int64), np.zeros(len(classes))
    is_own = classes[:, None] == scored
    otherwise = -1.0 if len(scored) == 1 else 0.0
    return is_own.argmax(axis=1), np.where(is_own.any(axis=1), 1.0, otherwise)
