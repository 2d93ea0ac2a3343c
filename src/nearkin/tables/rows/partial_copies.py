"""Find copies of a row that differ only in their gaps, as where cells were lost after copying.

Rows are paired by keys: random sets of columns that are too telling to match by chance. Columns
that go together do match by chance, but then near misses and other targets turn up among the
pairs as well, and no row is taken for a copy.
"""

import math

import numpy as np

_KEYS = 32
_RARE = 0.02  # the expected number of other rows that share a row's key by chance
_SPARE_INFORMATION = 1.5  # times a key's, so that other columns are left to confirm a pair
_MOST_GAPS = 0.5  # in a column of a key
_NEAR_MISS = 2  # cells
_MOST_BY_CHANCE = 0.1
_FEWEST_PAIRS = 10
_SCREENED_ROWS = 20_000


def find_partial_copies(
    matrix: np.ndarray, targets: np.ndarray, groups: np.ndarray | None
) -> np.ndarray:
    """Return each row's original: the first of its copies with the fewest gaps, which are NaN."""
    rows = np.arange(len(matrix))
    gaps = np.isnan(matrix)
    if not gaps.any():
        return rows
    if len(matrix) > _SCREENED_ROWS:  # Most tables have none, which a sample shows sooner.
        some = np.random.default_rng(0).choice(len(matrix), _SCREENED_ROWS, replace=False)
        found = find_partial_copies(
            matrix[some], targets[some], None if groups is None else groups[some]
        )
        if (found == np.arange(_SCREENED_ROWS)).all():
            return rows
    first, second, conflicts = _candidate_pairs(matrix, gaps)
    together = True if groups is None else groups[first] == groups[second]
    matches = together & (conflicts == 0) & (gaps[first] != gaps[second]).any(axis=1)
    agrees = targets[first] == targets[second]
    shares = np.unique(targets, return_counts=True)[1] / len(targets)
    would_disagree = matches.sum() * (1 - shares @ shares)  # were the pairs separate cases
    if (
        matches.sum() < _FEWEST_PAIRS
        or np.count_nonzero(conflicts) > _MOST_BY_CHANCE * matches.sum()
        or np.count_nonzero(matches & ~agrees) > _MOST_BY_CHANCE * would_disagree
    ):
        return rows

    from scipy.sparse import coo_array, csgraph  # slow to import, and seldom needed

    links = first[matches & agrees], second[matches & agrees]
    graph = coo_array((np.ones(len(links[0])), links), shape=(len(rows), len(rows)))
    _, component_of_row = csgraph.connected_components(graph, directed=False)
    fullest_first = np.argsort(gaps.sum(axis=1), kind="stable")
    _, places = np.unique(component_of_row[fullest_first], return_index=True)
    return fullest_first[places][component_of_row]


def _candidate_pairs(matrix: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Return, as (3, pairs), two rows with one key and the few cells in which they conflict."""
    columns = np.flatnonzero(gaps.mean(axis=0) <= _MOST_GAPS)
    rng = np.random.default_rng(0)
    hashes = np.empty((len(columns), len(matrix)), np.uint64)
    information = np.empty(len(columns))  # the log of the odds against two equal cells
    for at, column in enumerate(columns):
        values, codes = np.unique(matrix[:, column], return_inverse=True)
        hashes[at] = rng.integers(2**64, size=len(values), dtype=np.uint64)[codes]
        shares = np.bincount(codes[~gaps[:, column]]) / np.count_nonzero(~gaps[:, column])
        information[at] = -math.log(shares @ shares)
    needed = math.log(len(matrix) / _RARE)
    if information.sum() < _SPARE_INFORMATION * needed:
        return np.empty((3, 0), np.int64)

    found = []
    for _ in range(_KEYS):
        shuffled = rng.permutation(len(columns))
        key = shuffled[: np.searchsorted(information[shuffled].cumsum(), needed) + 1]
        complete = np.flatnonzero(~gaps[:, columns[key]].any(axis=1))
        keys = hashes[key].sum(axis=0)
        ordered = complete[np.argsort(keys[complete], kind="stable")]
        same = keys[ordered[:-1]] == keys[ordered[1:]]
        first, second = ordered[:-1][same], ordered[1:][same]
        differ = (matrix[first] != matrix[second]) & ~gaps[first] & ~gaps[second]
        conflicts = differ.sum(axis=1)
        found.append(np.stack([first, second, conflicts])[:, conflicts <= _NEAR_MISS])
    return np.unique(np.hstack(found), axis=1)
