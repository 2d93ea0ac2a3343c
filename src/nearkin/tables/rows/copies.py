"""Tell copies of a row from rows that are equal by chance.

A copy adds no evidence, and would vouch for its original. But where few rows are possible, equal
ones are separate cases, and their counts are the evidence. Equal rows are copies if

- every distinct row comes the same few times over, as after a faulty join,
- a measured target varies among equal features, yet each of its values comes a few times, or
- they repeat far more often than chance would have it, and equal features all but never come with
  different targets. Unless such repeats are widespread, only the rarest rows count as copied.
"""

import numpy as np

from nearkin.tables.rows.training import TrainingRows
from nearkin.voting.ties import distinct_rows

_FEW_PER_ROOT = 2  # Up to this many distinct rows per square root of all rows are "few".
_MOST_TIMES_OVER = 4
_FEWEST_TO_TELL = 20  # distinct rows, whose counts share a factor
# The expected number of other rows with a row's features, below which it is unusual or rare.
_UNUSUAL, _RARE = 0.5, 0.02
_MOST_BY_CHANCE = 0.4  # expected equal rows, for each row that repeats
_MOST_MIXED = 0.1  # as a share of what independent targets would give
_SELDOM_AGREE = 0.02  # the chance that two targets are equal, as with measurements
_FEWEST_RIVALS, _MOST_COPIES = 20, 8
_WIDESPREAD = 0.2  # of the unusual rows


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
    expected = np.full(len(distinct), float(len(distinct)))  # were the columns independent
    for position, column in enumerate(distinct.matrix.T):
        expected *= _chance_of_a_match(column, is_number=position < distinct.columns.n_numbers)
    _, target_of_row = np.unique(distinct.targets, return_inverse=True)
    agreement = ((np.bincount(target_of_row, counts) / counts.sum()) ** 2).sum()
    outcomes, _ = distinct_rows(np.column_stack([patterns, target_of_row]))
    is_mixed = np.bincount(patterns[outcomes]) > 1
    sizes = np.bincount(patterns, counts)

    def is_beyond_chance(chosen: np.ndarray) -> bool:
        n_repeated = np.count_nonzero(counts[chosen] > 1)
        if not n_repeated or expected[chosen].sum() > _MOST_BY_CHANCE * n_repeated:
            return False
        # Columns that go together repeat far more often than expected, but with mixed targets.
        own = np.unique(patterns[chosen])
        by_chance = expected[chosen].sum() * (1 - agreement)
        if_independent = (1 - agreement ** (sizes[own] - 1)).sum()
        return np.count_nonzero(is_mixed[own]) - by_chance <= _MOST_MIXED * if_independent

    if agreement < _SELDOM_AGREE and _repeat_regardless_of_target(patterns, counts):
        return np.ones(len(distinct), bool)
    is_unusual = expected < _UNUSUAL
    if is_beyond_chance(is_unusual) and np.mean(counts[is_unusual] > 1) > _WIDESPREAD:
        return expected * agreement < _UNUSUAL
    is_rare = expected < _RARE
    return is_rare & ~is_mixed[patterns] & is_beyond_chance(is_rare)


def _repeat_regardless_of_target(patterns: np.ndarray, counts: np.ndarray) -> bool:
    """Tell whether, among equal features, even the less common measurements come a few times each.

    Where one is the rule, such as a list price, the others come once.
    """
    order = np.lexsort((-counts, patterns))
    is_rival = np.r_[False, np.diff(patterns[order]) == 0]
    rivals = counts[order][is_rival]
    are_few = np.quantile(counts, 0.99) <= _MOST_COPIES
    return len(rivals) >= _FEWEST_RIVALS and are_few and np.mean(rivals > 1) > 2 * _WIDESPREAD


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
