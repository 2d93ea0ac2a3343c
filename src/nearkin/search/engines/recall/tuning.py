"""Find from a sample of queries how many cells a recall takes."""

import numpy as np

_TOLERANCE = 0.01  # The promise is the recall that was asked for, less this.
_STANDARD_ERRORS = 3
_LEAST_SAMPLED, _MOST_SAMPLED = 256, 2048


def sample_size(count: int) -> int:
    """How many of `count` queries are searched exactly. More of them need less margin."""
    return min(max(count // _LEAST_SAMPLED, _LEAST_SAMPLED), _MOST_SAMPLED)


def sample_of(count: int) -> np.ndarray:
    """The numbers of those queries."""
    return np.sort(np.random.default_rng(1).choice(count, sample_size(count), replace=False))


def cells_needed(ranks: np.ndarray, n_cells: int, recall: float) -> int:
    """The fewest cells that keep the promise, given the rank of each true neighbour's cell.

    `ranks` has shape (sampled queries, k), and the cell with the nearest centre has rank 0.
    """
    n_sampled, k = ranks.shape
    places = np.arange(n_sampled)[:, None] * n_cells + ranks
    per_rank = np.bincount(places.ravel(), minlength=n_sampled * n_cells).reshape(-1, n_cells)
    recalls = per_rank.cumsum(axis=1) / k  # (sampled queries, cells visited - 1)
    mean = recalls.mean(axis=0)
    # A sample with no bad query does not show that there are none, so half of one is added.
    variance = recalls.var(axis=0) + 0.5 / n_sampled
    surely = mean - _STANDARD_ERRORS * np.sqrt(variance / n_sampled)
    enough = (mean >= recall) & (surely >= recall - _TOLERANCE)
    return int(enough.argmax()) + 1 if enough.any() else n_cells


def usual_clearance(clearances: np.ndarray) -> float:
    """The clearance that a query has to reach. A quarter of those sampled would go on for it."""
    known = np.nan_to_num(clearances, nan=np.inf, posinf=np.inf, neginf=-np.inf)
    return float(np.quantile(known, 0.25, method="lower"))


def furthest_usual(distances: np.ndarray) -> float:
    """The distance beyond which a query is unlike those sampled, even if a few of them are odd."""
    lower, upper, nearly_all = np.quantile(distances, [0.25, 0.75, 0.98], method="lower").tolist()
    return min(nearly_all, upper + 1.5 * (upper - lower))  # Tukey's fence.
