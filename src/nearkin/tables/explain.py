"""Why a kNN answers as it does: the rows behind a prediction, and the columns that matter."""

import numpy as np
import polars as pl

from nearkin.tables.knn import FittedKnn

_MOST_ROWS, _FEWEST_ROWS, _SAMPLED_VALUES = 500, 32, 20_000
_QUERIES_AT_ONCE = 2000
_LINE = {
    "query": pl.Int64,
    "row": pl.Int64,
    "distance": pl.Float64,
    "weight": pl.Float64,
    "adjustment": pl.Float64,
}


def list_neighbours(knn: FittedKnn, matrix: np.ndarray) -> pl.DataFrame:
    """Return a line for each query and neighbour, in the kNN's own row numbers and unit."""
    parts = [pl.DataFrame(schema=_LINE)]
    for vote in knn.votes(matrix):
        found = vote.found
        queries = found.spread(found.queries)
        columns = [queries, found.rows, found.distances, vote.weights, vote.adjustments]
        parts.append(pl.DataFrame(columns, _LINE, orient="col"))
    return pl.concat(parts).sort("query", "distance", "row")


def column_importances(knn: FittedKnn) -> np.ndarray:
    """Share out 1 by how far predictions move, squared, when a column takes another row's value.

    That counts every way in which a column acts: through the distance and through the base model.
    """
    width = knn.sample.matrix.shape[1]
    count = int(np.clip(_SAMPLED_VALUES // width, _FEWEST_ROWS, _MOST_ROWS))
    matrix, own = knn.sample.matrix[:count], knn.sample.rows[:count]
    if len(matrix) == 1:
        return np.zeros(width)
    answer = knn.probabilities if knn.n_classes else knn.predict
    usual = answer(matrix, own)
    others = np.roll(matrix, 1, axis=0)  # The sample is in random order.
    moves = []
    step = max(_QUERIES_AT_ONCE // len(matrix), 1)
    for start in range(0, width, step):
        columns = np.arange(start, min(start + step, width))
        is_swapped = columns[:, None, None] == np.arange(width)  # (columns, 1, width)
        swapped = np.where(is_swapped, others, matrix).reshape(-1, width)
        answers = answer(swapped, np.tile(own, len(columns)))
        moves += [((part - usual) ** 2).sum() for part in np.split(answers, len(columns))]
    total = sum(moves)
    return np.array(moves) / total if total > 1e-24 else np.zeros(width)  # Less is rounding.
