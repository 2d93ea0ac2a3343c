"""Test words, tags and embeddings before a fit, so that those of no help can be left out."""

import numpy as np

from nearkin.schema.matrix import MatrixColumns
from nearkin.tables.auto.composites.ridge import Design
from nearkin.tables.auto.composites.scores import CellScorer, scored_targets
from nearkin.tables.auto.composites.vectorisers import EmbeddingVectoriser, TermVectoriser
from nearkin.tables.auto.sample import Sample, shuffled_rows
from nearkin.tables.parallel import one_blas_thread

# Most columns that help show it on the first of these samples, which costs next to nothing.
_SAMPLE_SIZES = (600, 4000, 30_000)
_LANDMARKS = 150


@one_blas_thread()
def unhelpful_columns(
    matrix: np.ndarray,
    layout: MatrixColumns,
    positions: list[int],
    targets: np.ndarray,
    n_classes: int,
    sample_weight: np.ndarray,
    groups: np.ndarray | None,
    random: np.random.Generator,
) -> list[int]:
    """Return the `positions` whose cells predict left-out rows no better than chance would."""
    sample_weight = sample_weight / sample_weight.max()
    order = shuffled_rows([*matrix.T, targets, sample_weight], random)
    for size in sorted({min(size, len(order)) for size in _SAMPLE_SIZES}):
        rows = order[:size]
        own_groups = None if groups is None else groups[rows]
        sample = Sample.of(targets[rows], n_classes, sample_weight[rows], own_groups)
        positions = [at for at in positions if not _helps(matrix[rows], layout, at, sample, random)]
    return positions


def _helps(
    matrix: np.ndarray,
    layout: MatrixColumns,
    position: int,
    sample: Sample,
    random: np.random.Generator,
) -> bool:
    cells, cell_of_row = layout.composite_at(position).distinct(matrix, position)
    if not len(cells):
        return False
    targets = scored_targets(sample)

    def predicts(design: Design) -> bool:
        return CellScorer(design, cell_of_row, sample).pilot(targets, random).is_significant

    if not isinstance(cells, np.ndarray):
        return predicts(TermVectoriser.fit(cells, 1)[1])
    _, vectors = EmbeddingVectoriser.fit(cells)
    return predicts(vectors) or predicts(_nearness_to_landmarks(vectors, random))


def _nearness_to_landmarks(vectors: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Gaussian kernel features, in which a line can follow clusters and curves."""
    landmarks = vectors[random.permutation(len(vectors))[:_LANDMARKS]]
    squares = (vectors**2).sum(axis=1)[:, None] + (landmarks**2).sum(axis=1)
    squared_distances = (squares - 2 * vectors @ landmarks.T).clip(0)
    return EmbeddingVectoriser.fit(np.exp(-squared_distances))[1]
