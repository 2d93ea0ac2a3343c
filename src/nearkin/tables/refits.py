"""Fit a kNN again without a fold of its rows, so that no target vouches for itself."""

import numpy as np

from nearkin.messages import quietly
from nearkin.tables.auto.folds import N_FOLDS, Folds
from nearkin.tables.fitting import fit_knn
from nearkin.tables.knn import FittedKnn
from nearkin.tables.rows.training import TrainingRows
from nearkin.tables.settings import Settings


def random_folds(n_rows: int, groups: np.ndarray | None, random: np.random.Generator) -> Folds:
    """Deal the rows out, each group whole. `groups` count from 0."""
    groups = np.arange(n_rows) if groups is None else groups
    return Folds(random.permutation(groups.max() + 1)[groups] % N_FOLDS)


def refit(
    training: TrainingRows, settings: Settings, kept: np.ndarray
) -> tuple[FittedKnn, np.ndarray]:
    """Return a kNN of the `kept` rows, and those of them that are its own first rows."""
    with quietly():
        knn, singles = fit_knn(training.take(kept), settings)
    return knn, kept[singles]
