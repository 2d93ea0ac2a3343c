"""Grow an oblivious tree for each fit, on a random part of its rows and features.

All nodes at one depth of an oblivious tree share a split, so a tree is a list of splits.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from nearkin.tables.auto.base_model.histograms import (
    FINE_BINS,
    N_EDGES,
    N_OFFERED,
    Workspace,
    add_tree,
    choose_splits,
    find_bins,
)
from nearkin.tables.auto.effort import Schedule
from nearkin.tables.auto.folds import FULL_FIT, N_FITS, PerFit

# A tree's splits are chosen on a sample of the rows and features. Its leaves use all rows.
_ROW_SHARE = 0.6
_LEAST_ROW_SHARE = 0.1
_FEATURE_SHARE = 0.6
_FEWEST_FEATURES = 4
_POPULARITY_A_SPLIT = 0.5  # Features that were chosen are offered more often.


@dataclass
class BinnedFeatures:
    edges: np.ndarray  # (features, edges), rising
    bins: np.ndarray  # (fits, features, rows): how many edges lie below a value

    @classmethod
    def of(cls, features: PerFit) -> Self:
        full = features[FULL_FIT]
        edges = np.array([_bin_edges(feature) for feature in full])
        bins = np.empty((N_FITS, *full.shape), np.uint8)
        for fit, of_fit in enumerate(features):
            for feature, values in enumerate(np.ascontiguousarray(of_fit)):
                find_bins(edges[feature], values, bins[fit, feature])
        return cls(edges, bins)


class Tree(NamedTuple):
    features: np.ndarray  # (depth,)
    thresholds: np.ndarray  # likewise
    leaf_values: np.ndarray  # (leaves, outputs)


class TreeGrower:
    """Uses the first `n_features` features. A leaf is pulled to 0 as if by `penalty` of hessian."""

    def __init__(
        self,
        binned: BinnedFeatures,
        n_features: int,
        schedule: Schedule,
        penalty: float,
        random: np.random.Generator,
    ) -> None:
        self._binned = binned
        self._depth = schedule.depth
        self._rate = schedule.rate
        self._penalty = np.float32(penalty)
        self._random = random
        self.importances = np.zeros((N_FITS, n_features))  # the gains of their splits
        self._popularity = np.ones((N_FITS, n_features))
        n_offered = max(np.ceil(_FEATURE_SHARE * n_features), min(n_features, _FEWEST_FEATURES))
        self._places = np.arange(N_OFFERED) % int(n_offered)  # Repeats fill the spare places.

        n_rows = binned.bins.shape[2]
        n_drawn = np.clip(schedule.split_rows, _LEAST_ROW_SHARE * n_rows, _ROW_SHARE * n_rows)
        self._n_drawn = int(np.ceil(n_drawn))
        self._workspace = Workspace.of(self._n_drawn, n_rows, schedule.depth)

    def grow(self, gradients: np.ndarray, hessians: np.ndarray, scores: np.ndarray) -> Tree:
        """Add a tree to each fit's `scores`, and return the full fit's.

        The arrays are float32 (fits, outputs, rows). The derivatives include the training weights.
        """
        _, n_outputs, n_rows = scores.shape
        drawn = self._random.choice(n_rows, self._n_drawn, replace=False, shuffle=False)
        # The first to finish in a race of exponentials are a weighted sample.
        race = self._random.exponential(size=self._popularity.shape[1]) / self._popularity
        offered = race.argsort(axis=1).take(self._places, axis=1)
        shift = int(self._random.integers(FINE_BINS))

        split_gradients = gradients.take(drawn, axis=2)
        split_hessians = hessians.take(drawn, axis=2).sum(axis=1)
        if n_outputs > 1:  # The splits serve one random mix of the outputs.
            split_gradients[:, self._random.random(n_outputs) < 0.5] *= -1
        split_gradients = split_gradients.sum(axis=1)

        features = np.empty((N_FITS, self._depth), np.int64)
        cuts = np.empty((N_FITS, self._depth), np.int64)
        values = np.empty((n_outputs, 2**self._depth), np.float32)
        rows = drawn.astype(np.uint32)
        for fit, bins in enumerate(self._binned.bins):
            splits = features[fit], cuts[fit]
            sampled = rows, split_gradients[fit], split_hessians[fit]
            choose_splits(
                bins,
                sampled,
                offered[fit],
                shift,
                self._penalty,
                self._workspace,
                splits,
                self.importances[fit],
            )
            derivatives = gradients[fit], hessians[fit]
            add_tree(
                bins,
                splits,
                derivatives,
                self._penalty,
                self._rate,
                self._workspace,
                values,
                scores[fit],
            )
        self._popularity[np.arange(N_FITS)[:, None], features] += _POPULARITY_A_SPLIT
        thresholds = self._binned.edges[features[FULL_FIT], cuts[FULL_FIT]]
        return Tree(features[FULL_FIT], thresholds, values.T)


def _bin_edges(feature: np.ndarray) -> np.ndarray:
    """Return edges half way between values, at even ranks but with repeats damped."""
    distinct, counts = np.unique(feature, return_counts=True)
    if len(distinct) == 1:
        return distinct.repeat(N_EDGES)
    midpoints = (distinct[:-1] + distinct[1:]) / 2
    ranks = np.sqrt(counts).cumsum()  # of the midpoints, and then the total
    levels = (np.arange(N_EDGES) + 0.5) * ranks[-1] / N_EDGES
    nearest = np.searchsorted((ranks[:-2] + ranks[1:-1]) / 2, levels)
    return midpoints[nearest]
