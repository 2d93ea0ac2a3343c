"""Which columns matter: how far predictions move when a column takes other values.

That counts every way in which a column acts: through the distance and through the base model.
"""

import numpy as np

from nearkin.schema.matrix import MatrixColumns
from nearkin.tables.auto import LearnedEncoder
from nearkin.tables.knn import FittedKnn

_MOST_ROWS, _FEWEST_ROWS, _SAMPLED_VALUES = 500, 32, 20_000
_QUERIES_AT_ONCE = 2000
_ROUNDING = 1e-24
_MOST_SCREENED = 60  # columns that are tried in a wide table
_REFERENCES = 3  # typical values that stand in for a row's own
_DRAWN_CELLS = 12  # likewise, for words, tags and embeddings


class ColumnEffects:
    """Measures each column when it is first asked for, on a sample of the training rows."""

    def __init__(self, knn: FittedKnn) -> None:
        self._knn = knn
        width = knn.sample.matrix.shape[1]
        count = int(np.clip(_SAMPLED_VALUES // width, _FEWEST_ROWS, _MOST_ROWS))
        count = min(count, knn.sample.n_random)
        self._matrix = knn.sample.matrix[:count]
        self._own = knn.sample.rows[:count]
        self._moves = np.full(width, np.nan if count > 1 else 0.0)

    def squared_moves(self, columns: np.ndarray) -> np.ndarray:
        """Return the mean squared change in predictions when each takes another row's value."""
        lacking = columns[np.isnan(self._moves[columns])]
        if len(lacking):
            usual = self._answer(self._matrix, self._own)
            step = max(_QUERIES_AT_ONCE // len(self._matrix), 1)
            for start in range(0, len(lacking), step):
                some = lacking[start : start + step]
                self._moves[some] = self._measure(some, usual)
        return self._moves[columns]

    def importances(self) -> np.ndarray:
        """Share out 1 among all columns."""
        moves = self.squared_moves(np.arange(len(self._moves)))
        return moves / moves.sum() if moves.sum() > _ROUNDING else np.zeros(len(moves))

    def leading(self, count: int) -> np.ndarray:
        """Return the columns that matter most, in that order."""
        columns = np.arange(len(self._moves))
        if len(columns) > _MOST_SCREENED:
            correlations = self._correlations()
            correlations[_composite_positions(self._knn)] = np.inf  # Cells' numbers show none.
            columns = np.sort(np.argsort(-correlations, kind="stable")[:_MOST_SCREENED])
        return columns[np.argsort(-self.squared_moves(columns), kind="stable")[:count]]

    def slopes(self, columns: np.ndarray, ranges: np.ndarray) -> np.ndarray:
        """Return how much predictions change over each column's range, were that change steady."""
        values = self._matrix[:, columns] / ranges
        steps = np.nan_to_num(values - np.roll(values, 1, axis=0))
        return np.sqrt(self.squared_moves(columns) / (steps**2).mean(axis=0).clip(1e-4))

    def _answer(self, matrix: np.ndarray, own: np.ndarray) -> np.ndarray:
        knn = self._knn
        return knn.probabilities(matrix, own) if knn.n_classes else knn.predict(matrix, own)

    def _measure(self, columns: np.ndarray, usual: np.ndarray) -> list[float]:
        width = self._matrix.shape[1]
        others = np.roll(self._matrix, 1, axis=0)  # The sample is in random order.
        is_swapped = columns[:, None, None] == np.arange(width)  # (columns, 1, width)
        swapped = np.where(is_swapped, others, self._matrix).reshape(-1, width)
        answers = self._answer(swapped, np.tile(self._own, len(columns)))
        return [((part - usual) ** 2).sum() / len(part) for part in np.split(answers, len(columns))]

    def _correlations(self) -> np.ndarray:
        """Return each column's absolute rank correlation with the target, in the sample."""
        sample = self._knn.sample
        values = np.column_stack([sample.matrix, self._knn.targets[sample.rows]])
        ordered = np.sort(values, axis=0)
        ranks = np.array(
            [a.searchsorted(b) for a, b in zip(ordered.T, values.T, strict=True)], float
        )
        ranks -= ranks.mean(axis=1, keepdims=True)
        ranks /= np.linalg.norm(ranks, axis=1, keepdims=True).clip(1e-300)
        return np.abs(np.einsum("cr,r->c", ranks[:-1], ranks[-1]))


def _composite_positions(knn: FittedKnn) -> list[int]:
    if isinstance(knn.encoder, LearnedEncoder):
        return [own.position for own in knn.encoder.composites.encoders]
    return [own.position for own in knn.encoder.composites]


def row_effects(
    knn: FittedKnn,
    matrix: np.ndarray,
    columns: np.ndarray,
    layout: MatrixColumns,
    classes: np.ndarray | None,
) -> np.ndarray:
    """Return (rows, columns): how much each row's own value adds, against typical ones.

    For a classifier, that is to the probability of the row's entry in `classes`.
    """

    def answer(rows: np.ndarray) -> np.ndarray:
        if classes is None:
            return knn.predict(rows)
        return knn.probabilities(rows)[np.arange(len(rows)), classes]

    effects = np.tile(answer(matrix)[:, None], len(columns))
    for place, column in enumerate(columns):
        seen = knn.sample.matrix[: knn.sample.n_random, column]
        changed = matrix.copy()
        if column < layout.n_plain:
            values, shares = _typical_values(seen, column < layout.n_numbers)
        else:  # No text is typical, so some are drawn. The sample is in random order.
            values, counts = np.unique(seen[:_DRAWN_CELLS], return_counts=True)
            shares = counts / counts.sum()
        for value, share in zip(values, shares, strict=True):
            changed[:, column] = value
            effects[:, place] -= share * answer(changed)
    return effects


def _typical_values(seen: np.ndarray, is_number: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return a few values, with the share of the rows that each stands for."""
    values, counts = np.unique(seen, return_counts=True)
    if is_number and len(values) > _REFERENCES:
        middles = (np.arange(_REFERENCES) + 0.5) / _REFERENCES
        shares = np.full(_REFERENCES, 1 / _REFERENCES)
        return np.nanquantile(seen, middles, method="nearest"), shares
    commonest = np.argsort(-counts, kind="stable")[: 2 * _REFERENCES]
    return values[commonest], counts[commonest] / counts[commonest].sum()
