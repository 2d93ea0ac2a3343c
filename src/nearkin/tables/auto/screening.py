"""Univariate tests for what plainly bears on the target, where there is too much to try it all.

These tests see every fold. They are strict, so that on noise they pick next to nothing, and the
out-of-fold errors stay honest.
"""

import numpy as np

from nearkin.tables.auto.preprocessing.scaling import Scaler
from nearkin.tables.auto.sample import Sample

_HARMLESS_FEATURES = 50  # useless ones, which learning copes with unaided
_FALSE_ALARMS = 0.05  # roughly, for each table
_FEWEST_EFFECTIVE_ROWS = 8  # behind a correlation, so that a few outliers prove nothing
_MOST_FEATURES_A_ROW = 0.3
_MOST_ROWS = 5000
_MANY_GAPS = 100
_INFORMATIVE_Z_SCORE = 2.5


def informative_gaps(numbers: np.ndarray, sample: Sample) -> np.ndarray:
    """Return the columns of (rows, columns) whose gaps go with the target, or are many."""
    is_gap = np.isnan(numbers.T)
    columns = np.flatnonzero(is_gap.any(axis=1))
    flags = _normalised(is_gap[columns].astype(np.float32))
    correlations = flags @ _normalised(sample.target_matrix.T).T  # (columns, outputs)
    z_scores = np.abs(correlations).max(axis=1) * np.sqrt(len(sample))
    many = is_gap[columns].sum(axis=1) >= _MANY_GAPS
    return columns[(z_scores > _INFORMATIVE_Z_SCORE) | many]


def is_wide(n_features: int, n_rows: int) -> bool:
    """Tell whether a parameter for each feature could fit the rows by chance alone."""
    return n_features > max(_HARMLESS_FEATURES, _MOST_FEATURES_A_ROW * n_rows)


def prior_weights(features: np.ndarray, sample: Sample) -> np.ndarray:
    """Return 1 for each feature, or more for the significant ones: together as much as the rest.

    Among thousands of useless features, a useful one is lost unless it starts ahead.
    """
    if len(features) <= _HARMLESS_FEATURES:
        return np.ones(len(features))
    outputs = sample.target_matrix[:_MOST_ROWS].T
    outputs = _normalised(Scaler.fit(outputs).transform(outputs))
    slopes = _normalised(features[:, :_MOST_ROWS])
    valleys = _normalised(np.abs(slopes))
    significant = _are_correlated(slopes, outputs) | _are_correlated(valleys, outputs)

    n_significant = int(significant.sum())
    n_harmful = len(features) - n_significant - _HARMLESS_FEATURES
    raised = max(n_harmful / max(n_significant, 1), 1)
    return np.where(significant, raised, 1.0)


def _are_correlated(features: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """A likelihood-ratio test of each normalised feature, with Bonferroni's correction."""
    n_features, n_rows = features.shape
    r_squared = (features @ outputs.T) ** 2  # (features, outputs)
    statistic = -n_rows * np.log((1 - r_squared).clip(1e-9))
    threshold = 2 * np.log(n_features * len(outputs) / _FALSE_ALARMS)
    # (Sum of the rows' terms)^2 / (sum of their squares) counts the rows that matter.
    from_many_rows = r_squared > _FEWEST_EFFECTIVE_ROWS * (features**2 @ outputs.T**2)
    return ((statistic > threshold) & from_many_rows).any(axis=1)


def _normalised(features: np.ndarray) -> np.ndarray:
    """To mean 0 and length 1, so that dot products are correlations."""
    centred = features - features.mean(axis=1, keepdims=True)
    return centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-30)
