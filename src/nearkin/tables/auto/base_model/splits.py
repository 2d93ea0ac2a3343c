"""Choose the splits of an oblivious tree from histograms, for all fits at once.

All nodes at one depth of an oblivious tree share a split, so a tree is a list of `DEPTH` splits.
"""

import numpy as np

from nearkin.tables.auto.folds import FULL_FIT, N_FITS, PerFit

DEPTH = 5
N_LEAVES = 2**DEPTH
LEAF_PENALTY = 25.0  # A leaf's value is pulled towards 0 as if by this many rows.
FINE_BINS = 8  # in a coarse bin

_MOST_COARSE_BINS = 32
_FEWEST_COARSE_BINS = 8
_ROWS_A_COARSE_BIN = 40
# A tree's splits are chosen on a sample of the rows and features. Its leaves use all rows.
_MOST_ROWS = 1800
_MOST_FEATURES = 14


class SplitFinder:
    """Holds each fit's features, sorted into bins."""

    def __init__(self, features: PerFit, training_weights: np.ndarray) -> None:
        """`features` are (features, rows), and `training_weights` is (fits, rows)."""
        full = features[FULL_FIT]
        n_features, n_rows = full.shape
        self._n_coarse_bins = int(
            np.clip(n_rows // _ROWS_A_COARSE_BIN, _FEWEST_COARSE_BINS, _MOST_COARSE_BINS)
        )
        # One coarse bin stays free, as room for the random shift.
        self.edges = _bin_edges(full, (self._n_coarse_bins - 1) * FINE_BINS)
        self._training_weights = training_weights
        self._popularity = np.ones(n_features)  # Features that were chosen are offered more often.

        self._bins = np.empty((N_FITS, n_features, n_rows), np.uint8)
        for feature, edges in enumerate(self.edges):
            self._bins[:, feature] = edges.searchsorted(full[feature])
            for fit, own in enumerate(features):
                if not np.array_equal(own[feature], full[feature]):
                    self._bins[fit, feature] = edges.searchsorted(own[feature])

    def choose(
        self, residuals: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the features, and the last bins that go left, each as (fits, depth).

        `residuals` is (fits, rows, outputs).
        """
        _, n_features, n_rows = self._bins.shape
        rows = random.choice(n_rows, min(n_rows, _MOST_ROWS), replace=False)
        chances = self._popularity / self._popularity.sum()
        offered = random.choice(
            n_features, min(n_features, _MOST_FEATURES), replace=False, p=chances
        )
        signs = random.choice([-1.0, 1.0], residuals.shape[2])
        projected = residuals[:, rows] @ signs  # (fits, rows): one random mix of the outputs
        shift = random.integers(FINE_BINS, dtype=np.uint8)  # so that coarse bins end in new places
        bins = self._bins[:, offered].take(rows, axis=2) + shift

        weights = self._training_weights[:, rows]
        winners, cuts = greedy_splits(bins, projected, weights, self._n_coarse_bins)
        features = offered[winners]
        self._popularity += np.bincount(features.ravel(), minlength=n_features) / (4 * N_FITS)
        return features, (cuts - shift).clip(0, self.edges.shape[1] - 1).astype(np.uint8)

    def leaves(self, features: np.ndarray, cuts: np.ndarray) -> np.ndarray:
        """Return each row's leaf in each fit's tree, as (fits, rows)."""
        bins = self._bins[np.arange(N_FITS), features.T]  # (depth, fits, rows)
        return leaf_numbers(bins, cuts.T[..., None])


def leaf_numbers(values: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Number the leaves for arrays of (depth, ...). The first split gives the highest bit."""
    leaves = np.zeros(values.shape[1:], np.uint8)
    for value, threshold in zip(values, thresholds, strict=True):
        leaves += leaves
        leaves += value > threshold
    return leaves


def greedy_splits(
    bins: np.ndarray, residuals: np.ndarray, weights: np.ndarray, n_coarse_bins: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the features and the last bins that go left, each the best given those before.

    `bins` is (fits, features, rows), and the other arrays are (fits, rows). The feature is chosen
    on coarse bins, and only its cut on fine ones.
    """
    n_fits, n_features, _ = bins.shape
    fits = np.arange(n_fits)
    n_fine_bins = n_coarse_bins * FINE_BINS
    # As complex numbers, weighted residuals and weights are added up in a single pass.
    statistics = (weights * (residuals + 1j)).astype(np.complex64)
    for_each_feature = np.broadcast_to(statistics[:, None], bins.shape).ravel()
    # One histogram serves all fits and features. It is laid out as (node, bin, fit and feature).
    n_series = n_fits * n_features
    series = np.arange(n_series).reshape(n_fits, n_features, 1)
    coarse_slots = bins // FINE_BINS * np.intp(n_series) + series

    nodes = np.zeros(residuals.shape, np.intp)
    features = np.empty((n_fits, DEPTH), np.int64)
    cuts = np.empty((n_fits, DEPTH), np.int64)
    for depth in range(DEPTH):
        n_nodes = 2**depth
        coarse = np.zeros((n_nodes, n_coarse_bins, n_series), np.complex64)
        np.add.at(coarse.ravel(), coarse_slots.ravel(), for_each_feature)
        best_gains = _gains(coarse).max(axis=0).reshape(n_fits, n_features)
        features[:, depth] = best_gains.argmax(axis=1)

        chosen_bins = bins[fits, features[:, depth]]  # (fits, rows)
        fine = np.zeros((n_nodes, n_fine_bins, n_fits), np.complex64)
        fine_slots = (nodes * n_fine_bins + chosen_bins) * n_fits + fits[:, None]
        np.add.at(fine.ravel(), fine_slots.ravel(), statistics.ravel())
        cuts[:, depth] = _gains(fine).argmax(axis=0)

        goes_right = chosen_bins > cuts[:, depth, None]
        nodes += goes_right * n_nodes
        coarse_slots += (goes_right * coarse.size)[:, None]
    return features, cuts


def _gains(histogram: np.ndarray) -> np.ndarray:
    """Return (bins, series): the squared error that a cut after each bin would explain."""
    left = histogram.cumsum(axis=1)
    right = left[:, -1:] - left
    left_gain = left.real**2 / (left.imag + LEAF_PENALTY)
    right_gain = right.real**2 / (right.imag + LEAF_PENALTY)
    return (left_gain + right_gain).sum(axis=0)


def _bin_edges(features: np.ndarray, n_edges: int) -> np.ndarray:
    """Return (features, edges) at even ranks, each half way to the next value up."""
    n_rows = features.shape[1]
    ordered = np.sort(features, axis=1)
    quantiles = ordered[:, np.arange(n_edges) * (n_rows - 1) // n_edges]
    next_values = [
        values[values.searchsorted(own, "right").clip(max=n_rows - 1)]
        for values, own in zip(ordered, quantiles, strict=True)
    ]
    return (quantiles + next_values) / 2
