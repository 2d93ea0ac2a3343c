"""Test columns of words before a fit, so that those which do not help can be left out of it."""

import numpy as np

from nearkin.schema.matrix import MatrixColumns
from nearkin.tables.auto.composites.scores import CellScorer, scored_targets
from nearkin.tables.auto.composites.vectorisers import TermVectoriser
from nearkin.tables.auto.sample import Sample, shuffled_rows
from nearkin.tables.parallel import one_blas_thread

# Most words that help show it on the first of these samples, which costs next to nothing.
_SAMPLE_SIZES = (600, 4000, 30_000)


@one_blas_thread()
def unhelpful_words(
    matrix: np.ndarray,
    layout: MatrixColumns,
    positions: list[int],
    targets: np.ndarray,
    n_classes: int,
    sample_weight: np.ndarray,
    groups: np.ndarray | None,
    random: np.random.Generator,
) -> list[int]:
    """Return the `positions` whose words predict left-out rows no better than chance would."""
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
    _, design = TermVectoriser.fit(cells, 1)
    scorer = CellScorer(design, cell_of_row, sample)
    return scorer.pilot(scored_targets(sample), random).is_significant
