"""Tell copies of a row from rows that are equal by chance.

A copy adds no evidence, and would vouch for its original. But where few rows are possible, equal
ones are separate cases, and their counts are the evidence. Equal rows are copies if

- every distinct row comes the same few times over, as after a faulty join, or
- their values are so rare that chance would hardly repeat them, and equal features all but never
  come with different targets.
"""

import numpy as np

from nearkin.tables.rows.training import TrainingRows
from nearkin.voting.ties import distinct_rows

_FEW_PER_ROOT = 2  # Up to this many distinct rows per square root of all rows are "few".
_MOST_TIMES_OVER = 4
_FEWEST_TO_TELL = 20  # distinct rows, whose counts share a factor
_RARE = 0.02  # the expected number of other rows that equal a row by chance
_MOST_BY_CHANCE = 0.1  # as a share of what was seen, or of what independent targets would give


def find_copies(training: TrainingRows) -> np.ndarray:
    """Return the row that each row is a copy of, which for most is the row itself.

    Rows of different groups are never copies.
    """
    n_rows = len(training)
    first_patterns, pattern_of_row = distinct_rows(training.matrix)
    if not _FEW_PER_ROOT * np.sqrt(n_rows) < len(first_patterns) < n_rows:
        return np.arange(n_rows)
    groups = np.zeros(n_rows) if training.groups is None else training.groups
    firsts, kind_of_row = distinct_rows(np.column_stack([pattern_of_row, training.targets, groups]))
    counts = np.bincount(kind_of_row)

    times_over = np.gcd.reduce(counts)
    is_repeated_whole = times_over <= _MOST_TIMES_OVER and len(counts) >= _FEWEST_TO_TELL
    cases = counts // times_over if is_repeated_whole else counts
    if cases.max() > 1:
        distinct = training.take(firsts)
        cases = np.where(_are_copied(distinct, pattern_of_row[firsts], cases), 1, cases)

    order = np.argsort(kind_of_row, kind="stable")
    starts = np.repeat(counts.cumsum() - counts, counts)
    originals = np.empty(n_rows, np.int64)
    originals[order] = order[starts + (np.arange(n_rows) - starts) % np.repeat(cases, counts)]
    return originals


def _are_copied(distinct: TrainingRows, patterns: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Mark the distinct rows that chance would not repeat. `patterns` numbers their features."""
    expected = np.full(
        len(distinct), float(len(distinct))
    )  # equal rows, if columns were independent
    for position, column in enumerate(distinct.matrix.T):
        expected *= _chance_of_a_match(column, is_number=position < distinct.columns.n_numbers)
    is_rare = expected < _RARE
    if expected[is_rare].sum() > _MOST_BY_CHANCE * np.count_nonzero(counts[is_rare] > 1):
        return np.zeros(len(distinct), bool)

    # Columns that go together repeat far more often than that. Their targets then differ at times.
    _, target_of_row = np.unique(distinct.targets, return_inverse=True)
    agreement = ((np.bincount(target_of_row, counts) / counts.sum()) ** 2).sum()
    outcomes, _ = distinct_rows(np.column_stack([patterns, target_of_row]))
    is_mixed = np.bincount(patterns[outcomes]) > 1
    rare_patterns = np.unique(patterns[is_rare])
    sizes = np.bincount(patterns, counts)[rare_patterns]
    mixed_by_chance = (1 - agreement ** (sizes - 1)).sum()
    if np.count_nonzero(is_mixed[rare_patterns]) > _MOST_BY_CHANCE * mixed_by_chance:
        return np.zeros(len(distinct), bool)
    return is_rare & ~is_mixed[patterns]


def _chance_of_a_match(column: np.ndarray, is_number: bool) -> np.ndarray:
    """Return how likely another row is to have each row's value.

    A value's own row counts as far as the column fills its grid: 1, 2, 3 does, and 1.07, 2.913 not.
    """
    values, value_of_row, counts = np.unique(column, return_inverse=True, return_counts=True)
    known = values[~np.isnan(values)] / 2  # Halves have a finite range.
    filled = 1.0
    if is_number and len(known) > 1:
        filled = (len(known) - 1) * (np.diff(known).min() / np.ptp(known))
    return (counts[value_of_row] - 1 + filled) / len(column)
