"""All that a table's words, tags and embeddings give to the automatic model.

A column gives numbers, by its `CellEncoder`. Where its cells repeat, it is a category as well.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from nearkin.schema.matrix import MatrixColumns
from nearkin.search import run_tasks, usable_threads
from nearkin.tables.auto.composites.classes import ClassMixer
from nearkin.tables.auto.composites.encoding import CellEncoder, CellFit, fit_cell_encoder
from nearkin.tables.auto.composites.scores import scored_targets
from nearkin.tables.auto.folds import N_FITS, PerFit
from nearkin.tables.auto.sample import Sample

_MOST_SCORES_AS_NUMBERS = 6  # for each column. More go to a `ClassMixer`.
_LEAST_REPEATED = 0.05  # the share of the rows whose cell comes again, in a category


@dataclass
class CompositeFeatures:
    layout: MatrixColumns
    label_positions: np.ndarray  # the composites that are categories too
    encoders: list[CellEncoder] = field(default_factory=list)
    mixer: ClassMixer | None = None

    @property
    def plain_layout(self) -> MatrixColumns:
        """Describe what `plain` returns."""
        layout = self.layout
        with_unseen_and_gap = [layout.composite_at(at).n_known + 2 for at in self.label_positions]
        return MatrixColumns(layout.n_numbers, layout.dates, layout.n_labels + with_unseen_and_gap)

    @property
    def n_numbers(self) -> int:
        """Count the numbers that `transform` adds."""
        n_mixed = sum(encoder.n_scores for encoder in self.encoders) if self.mixer else 0
        return sum(encoder.n_features for encoder in self.encoders) - n_mixed

    def plain(self, matrix: np.ndarray) -> np.ndarray:
        """Return a matrix of numbers and categories alone."""
        layout = self.layout
        if not layout.composites:
            return matrix
        labels = [layout.composite_at(at).categories(matrix, at) for at in self.label_positions]
        return np.column_stack([np.asarray(matrix[:, : layout.n_plain]), *labels])

    def transform(self, matrix: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Return blocks of numbers as (features, rows), and the mixer's as (rows, classes)."""
        blocks = [encoder.transform(matrix) for encoder in self.encoders]
        if self.mixer is None:
            return [block.T for block in blocks], []
        pairs = list(zip(blocks, (encoder.n_scores for encoder in self.encoders), strict=True))
        numbers = [block[:, n_scores:].T for block, n_scores in pairs]
        return numbers, [block[:, :n_scores] for block, n_scores in pairs if n_scores]


@dataclass
class CompositeFit:
    model: CompositeFeatures  # the full fit, as yet without its mixer
    columns: list[CellFit]
    targets: np.ndarray  # (rows, outputs), which the scores predict

    @classmethod
    def of(
        cls, matrix: np.ndarray, layout: MatrixColumns, sample: Sample, random: np.random.Generator
    ) -> Self:
        positions = range(layout.n_plain, layout.n_plain + len(layout.composites))
        labels = np.array([at for at in positions if _repeats(matrix[:, at])], np.int64)
        model = CompositeFeatures(layout, labels)
        if not positions:
            return cls(model, [], np.empty((0, 0)))
        targets = scored_targets(sample)
        randoms = dict(zip(positions, random.spawn(len(positions)), strict=True))

        def fit_column(at: int) -> tuple[int, CellFit | None]:
            composite = layout.composite_at(at)
            return at, fit_cell_encoder(matrix, composite, at, targets, sample, randoms[at])

        by_position = dict(run_tasks(fit_column, positions, usable_threads(None)))
        columns = [fit for at in positions if (fit := by_position[at]) is not None]
        model.encoders = [column.encoder for column in columns]
        return cls(model, columns, targets)

    @property
    def needs_mixer(self) -> bool:
        return any(encoder.n_scores > _MOST_SCORES_AS_NUMBERS for encoder in self.model.encoders)

    @property
    def n_term_features(self) -> int:
        """Count the features of words and tags, or give 0 beside an embedding, which needs more."""
        encoders = self.model.encoders
        if any(encoder.composite.kind == "embedding" for encoder in encoders):
            return 0
        return sum(encoder.n_features for encoder in encoders)

    def beside(self, numbers: np.ndarray) -> PerFit:
        """Return each fit's (features, rows): the table's own `numbers`, and then the cells'."""
        if not self.columns:
            return [numbers] * N_FITS
        if self.needs_mixer:
            return [np.vstack([numbers, *(own.components().T for own in self.columns)])] * N_FITS
        per_fit = []
        for fit in range(N_FITS):
            blocks = [np.hstack([own.scores(fit), own.components()]).T for own in self.columns]
            per_fit.append(np.vstack([numbers, *blocks]))
        return per_fit

    def mixed(self, base_predictions: PerFit, sample: Sample) -> tuple[CompositeFeatures, PerFit]:
        """Return the full fit, and each fit's predictions with the scores mixed in."""
        if not self.needs_mixer:
            return self.model, base_predictions
        scored = [column for column in self.columns if column.encoder.n_scores]
        scores = [[column.scores(fit) for fit in range(N_FITS)] for column in scored]
        mixer = ClassMixer.fit(self.targets, scores, base_predictions, sample)
        predictions = [
            mixer.predict([own[fit] for own in scores], base_predictions[fit])
            for fit in range(N_FITS)
        ]
        return replace(self.model, mixer=mixer), predictions


def _repeats(cells: np.ndarray) -> bool:
    """Gaps count as one cell."""
    _, counts = np.unique(cells, return_counts=True)
    return len(counts) > 1 and counts[counts > 1].sum() >= _LEAST_REPEATED * len(cells)
