"""Stand a few entries in for each large set of rows with equal features.

Such rows tie for every query, which would then visit them all. A pool takes as many places as its
rows, with their total weight and their class or mean target, so no vote changes.
"""

from dataclasses import replace

import numpy as np

from nearkin.tables.rows.training import TrainingRows
from nearkin.voting.ties import distinct_rows

_FEWEST_POOLED = 256
# Numbers are pooled in slices by size, which keeps their deviation from any mean nearly as it was.
_SLICES = 32


def pooled(
    training: TrainingRows, kept: np.ndarray
) -> tuple[TrainingRows, np.ndarray, np.ndarray | None]:
    """Return the entries, the rows that stay single and come first, and each entry's count.

    The `kept` rows stay single. If all do, the counts are None.
    """
    n_rows = len(training)
    if n_rows < _FEWEST_POOLED:
        return training, np.arange(n_rows), None
    _, set_of_row = distinct_rows(training.matrix)
    if training.groups is not None:  # A pool has to be left out with its group.
        _, set_of_row = distinct_rows(np.column_stack([set_of_row, training.groups]))
    is_free = np.ones(n_rows, bool)
    is_free[kept] = False
    is_pooled = is_free & (np.bincount(set_of_row, is_free)[set_of_row] >= _FEWEST_POOLED)
    if not is_pooled.any():
        return training, np.arange(n_rows), None

    members = np.flatnonzero(is_pooled)
    members = members[np.lexsort((training.targets[members], set_of_row[members]))]
    sets, targets = set_of_row[members], training.targets[members]
    parts = targets
    if not training.n_classes:
        ranks = np.arange(len(members)) - np.searchsorted(sets, sets)
        parts = ranks * _SLICES // np.bincount(sets)[sets]
    starts = np.flatnonzero(np.r_[True, (np.diff(sets) != 0) | (np.diff(parts) != 0)])

    singles = np.flatnonzero(~is_pooled)
    entries = training.take(np.concatenate([singles, members[starts]]))
    weights = training.sample_weight[members]
    totals = np.add.reduceat(weights, starts)
    if not training.n_classes:
        entries.targets[len(singles) :] = np.add.reduceat(weights * targets, starts) / totals
    entries = replace(entries, sample_weight=np.append(training.sample_weight[singles], totals))
    counts = np.append(np.ones(len(singles)), np.diff(starts, append=len(members)))
    return entries, singles, counts
