"""Find the rows that lie furthest from their nearest rows, on the columns that they have.

A gap put at the mean can make an ordinary row look strange. Leaving a column out never lengthens
a distance, so the search on all columns gives an upper bound, and only rows that it puts at the top
need a search without their gaps.
"""

import numpy as np

from nearkin.search import without_own
from nearkin.search.runtime.context import Progress
from nearkin.tables.similar.space import TableSpace
from nearkin.voting.ties import distinct_rows


def most_isolated(
    space: TableSpace, top: int, k: int, progress: Progress | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the positions of the `top` rows, their mean distances and their neighbours."""
    distances, neighbours = space.nearest_others(k, None, progress)
    means = distances.mean(axis=1)
    gaps = space.gaps(space.matrix)
    is_bound = np.count_nonzero(gaps, axis=1) > 0
    patterns = distinct_rows(gaps)[1] if is_bound.any() else np.zeros(len(gaps))
    blank = np.full(gaps.shape[1], np.nan)  # what every row gets in a column that is left out
    blank[space.encoder.categories] = 0
    while True:
        order = np.argsort(-means, kind="stable")[:top]
        if not len(unsure := order[is_bound[order]]):
            return order, means[order], neighbours[order]
        for pattern in np.unique(patterns[unsure]):
            exact = means[~is_bound]
            bar = np.partition(exact, -top)[-top] if len(exact) >= top else 0
            rows = np.flatnonzero((patterns == pattern) & is_bound & (means >= bar))
            if len(rows):
                matrix = np.where(gaps[rows[0]], blank, space.matrix)
                index = space.encoder.index(matrix, space.settings)
                found = space.search(index, space.points(matrix[rows]), k + 1)
                distances, neighbours[rows] = without_own(found, rows)
                means[rows] = distances.mean(axis=1)
                is_bound[rows] = False
