"""`sweep_k`: cross-validate a neighbours estimator at many k, with one search for each fold.

Neighbours are ordered by (distance, row), so those for a small k are the first of those for a
large one. The estimator's own vote and scikit-learn's own scorers do the rest, which is why the
scores equal a grid search's.
"""

import inspect
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import neighbors
from sklearn.base import clone, is_classifier
from sklearn.metrics import check_scoring, get_scorer
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing as take
from sklearn.utils import get_tags, indexable

from nearkin.estimators.classifiers import KNeighborsClassifier
from nearkin.estimators.parameters import check_parameter
from nearkin.estimators.regressors import KNeighborsRegressor
from nearkin.messages import OptionError, listing, option
from nearkin.voting.weights import Weights

DEFAULT_KS = (1, 3, 5, 8, 10, 12, 15, 20, 50, 100)
_REPLACEMENTS = {
    neighbors.KNeighborsClassifier: KNeighborsClassifier,
    neighbors.KNeighborsRegressor: KNeighborsRegressor,
}


@dataclass(frozen=True)
class Sweep:
    """The score of each k on each fold; higher is better.

    `scores` has shape (len(ks), folds). If a list of weightings was asked for, it has shape
    (len(weights), len(ks), folds). Among equal means, the earlier k and weighting are best.
    """

    ks: list[int]
    weights: list[Weights]
    scores: np.ndarray

    @property
    def means(self) -> np.ndarray:
        return self.scores.mean(axis=-1)

    @property
    def stds(self) -> np.ndarray:
        return self.scores.std(axis=-1)

    @property
    def best_score(self) -> float:
        return float(np.nanmax(self.means))

    @property
    def best_k(self) -> int:
        return self.ks[self._best() // len(self.weights)]

    @property
    def best_weights(self) -> Weights:
        return self.weights[self._best() % len(self.weights)]

    def _best(self) -> int:
        if np.isnan(self.means).all():
            raise ValueError("Every k has a fold without a score. Use another cv or scoring.")
        return int(np.nanargmax(self.means.T))


def sweep_k(
    estimator: Any,
    X: Any,
    y: Any,
    ks: Iterable[int] | None = None,
    *,
    cv: Any = 5,
    scoring: str | Callable[..., float] | None = None,
    weights: Weights | Iterable[Weights] = None,
    groups: Any = None,
    sample_weight: Any = None,
    **fit_params: Any,
) -> Sweep:
    """Score `estimator` at each k by cross-validation, as `GridSearchCV` would.

    Args:
        estimator: A `KNeighborsClassifier`, a `KNeighborsRegressor`, or a pipeline that ends in
            one. It is left as it is.
        X, y: The rows and their targets.
        ks: By default 1, 3, 5, 8, 10, 12, 15, 20, 50 and 100, as far as the folds allow.
        cv, scoring, groups, fit_params: As for `GridSearchCV`, with a single scorer. A score that
            cannot be had is NaN, with a warning.
        weights: A weighting in place of the estimator's own, or a list of them to try.
        sample_weight: Weighs the neighbours' votes, and the scores where the scorer takes it.

    >>> X, y = [[0], [1], [2], [3], [10], [11], [12], [13]], ["ash"] * 4 + ["oak"] * 4
    >>> sweep_k(KNeighborsClassifier(), X, y, ks=[1, 4], cv=2).scores
    array([[1. , 1. ],
           [0.5, 0.5]])
    """
    estimator, prefix = _with_our_search(clone(estimator))
    asked = check_ks(DEFAULT_KS if ks is None else ks)
    several = np.iterable(weights) and not isinstance(weights, str)
    weightings = _checked_weightings(weights if several else [weights or _last(estimator).weights])
    X, y, groups, sample_weight = indexable(X, y, groups, sample_weight)
    fold_scorer = _FoldScorer(estimator, scoring, asked, weightings)
    if sample_weight is not None:
        fit_params[f"{prefix}sample_weight"] = sample_weight
        if not fold_scorer.takes_weights:
            warnings.warn("The scorer takes no sample_weight, so only votes use it.", stacklevel=2)
            sample_weight = None

    splitter = check_cv(cv, y, classifier=is_classifier(estimator))
    folds = []
    for train, test in splitter.split(X, y, groups):
        X_train = take(X, train)
        X_test = take(X, test)
        if get_tags(estimator).input_tags.pairwise:
            X_train = take(X_train, train, axis=1)
            X_test = take(X_test, train, axis=1)
        params = {name: _per_row(value, train, y) for name, value in fit_params.items()}
        fitted = clone(estimator).fit(X_train, take(y, train), **params)
        score_params = {} if sample_weight is None else {"sample_weight": take(sample_weight, test)}
        folds.append(fold_scorer.fold(fitted, X_test, take(y, test), score_params))
    if not folds:
        raise ValueError("cv gave no folds. Pass a number, a splitter or a fresh list of splits.")

    kept = [ks is not None or k <= fold_scorer.fewest_rows for k in asked]
    scores = np.stack(folds, axis=-1)[:, kept]
    asked = [k for k, keep in zip(asked, kept, strict=True) if keep]
    fold_scorer.report(asked, scores)
    return Sweep(asked, weightings, scores if several else scores[0])


def _checked_weightings(given: Any) -> list[Weights]:
    weightings = list(given)
    for weighting in weightings or [weightings]:  # An empty list is refused as a weighting.
        check_parameter("weights", weighting)
    return weightings


def check_ks(ks: Iterable[int]) -> list[int]:
    """Return `ks` as a list of counts, or say why it is not one."""
    values: list[Any] = list(ks) if np.iterable(ks) else [ks]
    if not values or any(
        not isinstance(k, Integral) or isinstance(k, bool) or int(k) < 1 for k in values
    ):
        raise OptionError(
            f"{option('ks')} takes whole numbers from 1 up, not [{listing(values)}]. "
            "Use such as 1, 5, 25."
        )
    return [int(k) for k in values]


class _FoldScorer:
    """Scores each fold's fitted estimator at every k and weighting."""

    def __init__(self, estimator: Any, scoring: Any, ks: list[int], weights: list[Weights]) -> None:
        if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
            raise ValueError(f"scoring={scoring!r} is not one scorer. Sweep once for each.")
        self.scorer = check_scoring(estimator, scoring)
        self.ks = ks
        self.weights = weights
        stock = isinstance(self.scorer, type(get_scorer("accuracy")))
        # These only ask for predictions, so the earlier steps of a pipeline need not run again.
        self.last_step_suffices = scoring is None or stock
        self.counts_hits = is_classifier(estimator) and scoring in (None, "accuracy")
        metric = self.scorer._score_func if stock else self.scorer
        self.takes_weights = (
            scoring is None or "sample_weight" in inspect.signature(metric).parameters
        )
        self.fewest_rows = np.inf
        self.failure: ValueError | None = None

    def fold(self, fitted: Any, X: Any, y: Any, score_params: dict[str, Any]) -> np.ndarray:
        model = _last(fitted)
        self.fewest_rows = min(self.fewest_rows, model.n_samples_fit_)
        scores = np.full((len(self.weights), len(self.ks)), np.nan)
        possible = [(at, k) for at, k in enumerate(self.ks) if k <= model.n_samples_fit_]
        # Largest first, so that the first search serves all the others.
        model._shortlists = []
        for at, k in sorted(possible, key=lambda pair: -pair[1]):
            for row, weighting in enumerate(self.weights):
                model.n_neighbors = k
                model.weights = weighting
                if model._shortlists and self.last_step_suffices:
                    fitted = model
                    X = model._shortlists[0].X
                try:
                    scores[row, at] = self._score(fitted, X, y, score_params)
                except ValueError as error:
                    self.failure = error
        return scores

    def _score(self, fitted: Any, X: Any, y: Any, score_params: dict[str, Any]) -> float:
        # scikit-learn's accuracy takes longer to check the labels than the search takes.
        if self.counts_hits and type(_last(fitted)) is KNeighborsClassifier:
            predicted = fitted.predict(X)
            truth = np.reshape(np.asarray(y), predicted.shape)
            hits = (predicted == truth).reshape(len(predicted), -1)
            return np.average(hits.all(axis=1), weights=score_params.get("sample_weight"))
        return self.scorer(fitted, X, y, **score_params)

    def report(self, ks: list[int], scores: np.ndarray) -> None:
        """Warn of the scores that are missing, or raise if all are."""
        too_large = [k for k in ks if k > self.fewest_rows]
        shortage = (
            f"One fold has only {self.fewest_rows} training rows for k = {listing(too_large)}"
        )
        if len(too_large) == len(ks):
            raise ValueError(f"{shortage}. Use smaller ks, or more folds.")
        if self.failure is not None and np.isnan(scores).all():
            raise self.failure
        if too_large:
            warnings.warn(f"{shortage}, so those scores are NaN.", stacklevel=3)
        if self.failure is not None:
            warnings.warn(f"Some scores failed and are NaN: {self.failure}", stacklevel=3)


def _last(estimator: Any) -> Any:
    return _last(estimator.steps[-1][1]) if isinstance(estimator, Pipeline) else estimator


def _with_our_search(estimator: Any) -> tuple[Any, str]:
    """Return the estimator ending in nearkin's class, and the prefix of that step's parameters."""
    if isinstance(estimator, Pipeline):
        name, step = estimator.steps[-1]
        step, prefix = _with_our_search(step)
        estimator.steps = [*estimator.steps[:-1], (name, step)]
        return estimator, f"{name}__{prefix}"
    if type(estimator) in _REPLACEMENTS:
        return _REPLACEMENTS[type(estimator)](**estimator.get_params()), ""
    if not isinstance(estimator, KNeighborsClassifier | KNeighborsRegressor):
        raise TypeError(
            f"sweep_k cannot sweep a {type(estimator).__name__}. Give a KNeighborsClassifier, a "
            "KNeighborsRegressor or a pipeline that ends in one; for a table, use nearkin.evaluate."
        )
    return estimator, ""


def _per_row(value: Any, rows: np.ndarray, y: Any) -> Any:
    """Cut a fit parameter down to a fold's rows, if it has an entry for each row."""
    return take(value, rows) if np.shape(value)[:1] == np.shape(y)[:1] else value
