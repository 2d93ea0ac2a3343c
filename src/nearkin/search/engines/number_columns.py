"""Choose, from a sample, the columns of sparse rows that bytes would bound badly.

The choice affects only the speed of a search.
"""

import numpy as np

from nearkin.search.kernels.sparse.inverted import MOST_NUMBERS
from nearkin.search.kernels.sparse.pairs import ABSOLUTES, ANGLES, PRODUCTS, Csr

_SAMPLED_ROWS = 256
_FREQUENT = 1 / 8  # Of the rows.
_HEAVY = 2  # Times the rarer columns' median. Such a column swamps those in a row's direction.
_MOST_HEAVY = 32  # Among more, as in an embedding, none swamps the others.
_OFFSET = 2  # Standard deviations from zero.
_LARGEST_CENTRE = 2.0**40


def _sample(rows: Csr, form: int, unit: float) -> tuple[np.ndarray, np.ndarray, int]:
    """The columns and filter values of evenly spaced rows, and the number of those rows."""
    step = len(rows.starts) // _SAMPLED_ROWS + 1
    starts = rows.starts[:-1:step]
    lengths = rows.starts[1::step] - starts
    owners = np.repeat(np.arange(len(starts)), lengths)
    entries = np.arange(len(owners)) + (starts + lengths - lengths.cumsum())[owners]
    values = rows.values[entries] * unit
    if form == ANGLES:
        values /= np.sqrt(np.bincount(owners, values * values))[owners]
    return rows.columns[entries], values, len(starts)


@np.errstate(all="ignore")  # What overflows is not centred.
def choose_numbers(rows: Csr, form: int, unit: float) -> tuple[np.ndarray, np.ndarray]:
    """The columns to hold as float32, and their centres. Those with a centre come first."""
    sampled, values, n_rows = _sample(rows, form, unit)
    columns, places, counts = np.unique(sampled, return_inverse=True, return_counts=True)
    is_frequent = counts >= _FREQUENT * n_rows

    rare = np.sort(np.abs(values[~is_frequent[places]]))
    weights = np.bincount(places, np.abs(values)) / counts
    is_heavy = is_frequent & (weights > _HEAVY * (rare[len(rare) // 2] if len(rare) else 0))
    heavy = np.flatnonzero(is_heavy)
    is_chosen = np.zeros(len(columns), bool)
    is_chosen[heavy[np.argsort(-weights[heavy])[:_MOST_HEAVY]]] = True
    if form == ABSOLUTES:  # A product says little about the difference of two values.
        is_chosen |= 2 * counts > n_rows

    means = np.bincount(places, values) / n_rows
    variances = np.bincount(places, values * values) / n_rows - means**2
    is_offset = (means**2 > _OFFSET**2 * variances) & (abs(means) < _LARGEST_CENTRE)
    is_centred = is_heavy & is_offset & (form != PRODUCTS)
    chosen = np.append(np.flatnonzero(is_centred), np.flatnonzero(is_chosen & ~is_centred))
    centres = np.where(is_centred, means, 0)
    return columns[chosen[:MOST_NUMBERS]], centres[chosen[:MOST_NUMBERS]]
