"""The features of a column of words, tags or embeddings: its scores, then its components."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearkin.schema.composites import Composite
from nearkin.tables.auto.composites.components import fit_components
from nearkin.tables.auto.composites.scores import CellScorer, Scores
from nearkin.tables.auto.composites.vectorisers import (
    EmbeddingVectoriser,
    TermVectoriser,
    Vectoriser,
)
from nearkin.tables.auto.folds import FULL_FIT, PerFit
from nearkin.tables.auto.sample import Sample

ROWS_TO_RULE_OUT_WORDS = 100  # With fewer, words may matter and yet pass for chance.

_TERM_COMPONENTS = 6
_EMBEDDING_COMPONENTS = 8, 24  # the fewest and the most
_CELLS_A_COMPONENT = 150
_FEWEST_CELLS = 3
_CELLS_AT_ONCE = 20_000


@dataclass
class CellEncoder:
    """Equal cells get equal features, and those of a training cell never saw its own targets.

    So a training row can be predicted as a new one is, once it is barred from its own vote.
    """

    composite: Composite
    position: int  # in the matrix
    vectoriser: Vectoriser
    n_scores: int  # 0 where the cells predict nothing on their own
    coefficients: np.ndarray  # float32 (terms, features)
    known_cells: np.ndarray  # the sample's, by their rising numbers in the matrix
    known_features: np.ndarray  # float32 (those cells, features)

    @property
    def n_features(self) -> int:
        return self.coefficients.shape[1]

    def transform(self, matrix: np.ndarray) -> np.ndarray:
        """Return (rows, features), with zeros for a gap."""
        numbers = np.asarray(matrix[:, self.position])
        places = self.known_cells.searchsorted(numbers).clip(max=len(self.known_cells) - 1)
        is_known = self.known_cells[places] == numbers
        features = np.where(is_known[:, None], self.known_features[places], np.float32(0))
        new_rows = np.flatnonzero(~is_known & ~np.isnan(numbers))
        column = matrix[:, self.position : self.position + 1]
        for start in range(0, len(new_rows), _CELLS_AT_ONCE):
            rows = new_rows[start : start + _CELLS_AT_ONCE]
            cells, cell_of_row = self.composite.distinct(column[rows], 0)
            features[rows] = self.vectoriser.times(cells, self.coefficients)[cell_of_row]
        return features


class CellFit(NamedTuple):
    encoder: CellEncoder
    cell_scores: PerFit  # (cells, scores)
    cell_of_row: np.ndarray  # -1 for a gap

    def scores(self, fit: int) -> np.ndarray:
        return self._by_row(self.cell_scores[fit])

    def components(self) -> np.ndarray:
        return self._by_row(self.encoder.known_features[:, self.encoder.n_scores :])

    def _by_row(self, of_cells: np.ndarray) -> np.ndarray:
        return np.pad(of_cells, [(0, 1), (0, 0)])[self.cell_of_row]  # A gap takes the zeros.


def fit_cell_encoder(
    matrix: np.ndarray,
    composite: Composite,
    position: int,
    targets: np.ndarray,
    sample: Sample,
    random: np.random.Generator,
) -> CellFit | None:
    """Return None for terms that say nothing of the (rows, outputs) of `targets`.

    An embedding keeps its components even then, since it may act in ways that no line can show.
    """
    cells, cell_of_row = composite.distinct(matrix, position)
    if len(cells) < _FEWEST_CELLS:
        return None
    vectoriser: Vectoriser
    is_embedding = composite.kind == "embedding"
    if is_embedding:
        vectoriser, design = EmbeddingVectoriser.fit(cells)
    else:
        vectoriser, design = TermVectoriser.fit(cells, targets.shape[1])
    if not vectoriser.width:
        return None

    scorer = CellScorer(design, cell_of_row, sample)
    pilot = scorer.pilot(targets, random)
    helps = pilot.is_significant or (len(sample) < ROWS_TO_RULE_OUT_WORDS and pilot.z_score > 0)
    if not helps and not is_embedding:
        return None
    coefficients, per_fit = (
        scorer.fit(targets, pilot.penalty) if helps else Scores.none(*design.shape)
    )
    n_components = _TERM_COMPONENTS
    if is_embedding:
        n_components = int(np.clip(len(cells) // _CELLS_A_COMPONENT, *_EMBEDDING_COMPONENTS))
    components = fit_components(design, n_components, random)
    encoder = CellEncoder(
        composite=composite,
        position=position,
        vectoriser=vectoriser,
        n_scores=coefficients.shape[1],
        coefficients=np.hstack([coefficients, components.axes]),
        known_cells=np.unique(matrix[cell_of_row >= 0, position]).astype(np.int64),
        known_features=np.hstack([per_fit[FULL_FIT], components.of_cells]),
    )
    return CellFit(encoder, per_fit, cell_of_row)
