"""Find targets that are mistyped, and tell them from the far end of a heavy tail.

A suspect's score is how far its target lies from its neighbours', by their own spread. A tail
thins out gradually, so the gaps between its largest scores are alike on a log scale (Hill's
estimator). A typo stands above a gap that such a tail would hardly ever leave.
"""

import numpy as np

from nearkin.tables.knn import FittedKnn
from nearkin.voting.ties import nearest_others

_SUSPECT_SHARE, _FEWEST_SUSPECTS, _MOST_SUSPECTS = 0.05, 40, 300
_NEIGHBOURS = 15
_TAIL, _SHORTEST_TAIL = 25, 8  # scores that show how fast the tail thins out
_ROWS_A_TYPO, _MOST_TYPOS = 1000, 10  # More are a kind of row.
_SMALLEST_GAP = 3.0  # as a ratio
_LOWEST_SCORE = 15.0
_FALSE_ALARM = 1e-3


def suspect_rows(targets: np.ndarray) -> np.ndarray:
    """Return the rows whose targets lie furthest out, since only those can spoil a mean."""
    count = int(np.clip(_SUSPECT_SHARE * len(targets), _FEWEST_SUSPECTS, _MOST_SUSPECTS))
    if len(targets) <= count:
        return np.arange(len(targets))
    return np.argpartition(-np.abs(targets - np.median(targets)), count)[:count]


def mistyped(knn: FittedKnn, suspects: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return the positions in `suspects`, which are rows of `knn` and have this `matrix`."""
    if len(suspects) <= _SHORTEST_TAIL:
        return suspects[:0]
    points, _ = knn.encoder.transform(matrix)
    _, rows = nearest_others(knn.index, points, min(_NEIGHBOURS, len(knn.index) - 1), suspects)
    around = knn.targets[rows]  # (suspects, neighbours)
    centres = np.median(around, axis=1)
    spreads = np.median(np.abs(around - centres[:, None]), axis=1)
    errors = np.abs(knn.targets[suspects] - centres)
    least_spread = np.median(spreads) or np.median(errors) or np.inf
    scores = errors / (spreads + least_spread)

    order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores)]
    ranks = np.arange(1, len(order))
    log_ratios = -np.diff(np.log(scores[order]))
    gaps = ranks * log_ratios  # In a power-law tail, these are exponential with one mean.
    for count in range(min(1 + len(knn.index) // _ROWS_A_TYPO, _MOST_TYPOS), 0, -1):
        tail = gaps[count : count + min(_TAIL, max(len(gaps) // 3, _SHORTEST_TAIL))]
        if len(tail) < _SHORTEST_TAIL or scores[order[count - 1]] < _LOWEST_SCORE:
            continue
        chance = (tail.sum() / (tail.sum() + gaps[count - 1] + 1e-300)) ** len(tail)
        if log_ratios[count - 1] > np.log(_SMALLEST_GAP) and chance < _FALSE_ALARM:
            return np.sort(order[:count])
    return suspects[:0]
