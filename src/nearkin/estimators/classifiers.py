"""Classifiers: the weighted vote of a query's neighbours."""

import warnings
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, compute_class_weight
from sklearn.utils.metadata_routing import UNUSED

from nearkin.estimators.bagging import drawn_rows
from nearkin.estimators.base import Metric, NeighborsBase
from nearkin.estimators.descriptions import with_parameters
from nearkin.estimators.inputs import Encoded, check_sample_weight, encode_outputs
from nearkin.estimators.supervised import KNeighborsVoteMixin, RadiusVoteMixin, require_votes
from nearkin.voting.tally import WeightedNeighbours
from nearkin.voting.weights import Weights

ClassWeight = str | dict[Any, float] | list[dict[Any, float]] | None
# An array, or with several outputs a list of them. Naming the list would fail every `[:, 1]`.
Probabilities = NDArray[np.float64] | Any

# Weights of 0.1 and 0.2 must tie with 0.3, as 1 and 2 do with 3.
_TIE_TOLERANCE = 1e-12


class _Classifier(ClassifierMixin, NeighborsBase):
    """Keeps lists with an entry for each output, of which there is usually one."""

    class_weight: ClassWeight

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    __metadata_request__fit: ClassVar = {"check_input": UNUSED}

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        *,
        check_input: bool | None = None,
    ) -> Self:
        """Index the rows of X and keep their labels, which may have a column for each output.

        A sample weight multiplies the row's vote, and 0 leaves the row out. `check_input` is for
        scikit-learn's bagging alone, whose `sample_weight` counts how often each row was drawn.
        """
        rows = self._training_rows(X)
        self._sample_weight = check_sample_weight(sample_weight, rows.shape[0])
        encoded = encode_outputs(self, y, rows.shape[0])
        if (drawn := drawn_rows(sample_weight, check_input, self.metric)) is not None:
            rows = rows[drawn]
            encoded = [(classes, codes[drawn]) for classes, codes in encoded]
            self._sample_weight = None
        self._learn_labels(encoded)
        self._build(rows)
        return self

    def _learn_labels(self, encoded: list[Encoded]) -> None:
        self.outputs_2d_ = len(encoded) > 1
        self.classes_ = self._one_or_all([classes for classes, _ in encoded])
        self._codes = [codes for _, codes in encoded]
        asked = self._per_output("class_weight", self.class_weight)
        self._class_weights = [
            self._weigh_classes(class_weight, *output)
            for class_weight, output in zip(asked, encoded, strict=True)
        ]

    def _weigh_classes(
        self, class_weight: Any, classes: np.ndarray, codes: np.ndarray
    ) -> np.ndarray | None:
        if class_weight is None:
            return None
        if class_weight == "balanced":
            totals = np.bincount(codes, self._sample_weight, minlength=len(classes))
            return totals.mean() / np.where(totals > 0, totals, np.inf)
        weights = compute_class_weight(class_weight, classes=classes, y=classes)
        if not (np.isfinite(weights).all() and weights.min() >= 0):
            raise ValueError(
                f"class_weight={class_weight} is invalid. Use finite weights of at least 0."
            )
        return weights

    def _per_output(self, name: str, value: Any) -> list[Any]:
        n_outputs = len(self._codes)
        if isinstance(value, str | bytes | dict) or not np.iterable(value):
            return [value] * n_outputs
        if len(values := list(value)) != n_outputs:
            raise ValueError(
                f"{name} has {len(values)} entries, but y has {n_outputs} outputs. "
                "Give one for each output, or a single one for all."
            )
        return values

    def _classes(self) -> list[np.ndarray]:
        return self.classes_ if self.outputs_2d_ else [self.classes_]

    def _votes_by_output(
        self, neighbours: WeightedNeighbours
    ) -> Iterator[tuple[np.ndarray, np.ndarray, WeightedNeighbours]]:
        """Yield, for each output, its classes, each neighbour's class number and the neighbours."""
        for classes, codes, factors in zip(
            self._classes(), self._codes, self._class_weights, strict=True
        ):
            votes = codes.take(neighbours.rows)
            yield (
                classes,
                votes,
                neighbours if factors is None else neighbours.scaled(factors[votes]),
            )

    def _winners(
        self, neighbours: WeightedNeighbours, votes: np.ndarray, n_classes: int
    ) -> np.ndarray:
        tolerance = 0.0 if self._sample_weight is None else _TIE_TOLERANCE
        return neighbours.winners(votes, n_classes, tolerance)

    def _one_or_all(self, results: list[np.ndarray]) -> Any:
        return results if self.outputs_2d_ else results[0]

    def _as_columns(self, labels: list[np.ndarray]) -> np.ndarray:
        return np.column_stack(labels) if self.outputs_2d_ else labels[0]


@with_parameters()
class KNeighborsClassifier(_Classifier, KNeighborsVoteMixin):
    """Predict the label with the most votes among the `n_neighbors` nearest training rows.

    A tied vote goes to the earliest of `classes_`.

    >>> model = KNeighborsClassifier(3).fit([[0], [1], [2], [9]], ["ash", "ash", "oak", "oak"])
    >>> model.predict([[1.2]]).tolist()
    ['ash']
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        class_weight: ClassWeight = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Metric = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
        recall: float | None = None,
    ) -> None:
        super().__init__(algorithm, leaf_size, metric, p, metric_params, n_jobs, device)
        self.recall = recall
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.class_weight = class_weight

    def predict(self, X: Any) -> np.ndarray:
        """Return a label for each row; `X=None` predicts each training row from the others."""
        labels = []
        for classes, votes, neighbours in self._votes_by_output(self._weighted_neighbours(X)):
            require_votes(neighbours)
            labels.append(classes.take(self._winners(neighbours, votes, len(classes))))
        return self._as_columns(labels)

    def predict_proba(self, X: Any) -> Probabilities:
        """Return each class's share of the vote; with several outputs, a list of such arrays."""
        shares = []
        for classes, votes, neighbours in self._votes_by_output(self._weighted_neighbours(X)):
            require_votes(neighbours)
            shares.append(neighbours.shares(votes, len(classes)))
        return self._one_or_all(shares)


@with_parameters(
    outlier_label="What a query with no neighbours gets: a label, a label for each output, or\n"
    '"most_frequent". With None, it is an error.'
)
class RadiusNeighborsClassifier(_Classifier, RadiusVoteMixin):
    """Predict the label with the most votes among the training rows within `radius`.

    >>> model = RadiusNeighborsClassifier(2, outlier_label="most_frequent")
    >>> model.fit([[0], [1], [9]], ["ash", "ash", "oak"]).predict([[8], [50]]).tolist()
    ['oak', 'ash']
    """

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weights = "uniform",
        class_weight: ClassWeight = None,
        outlier_label: Any = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Metric = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        super().__init__(algorithm, leaf_size, metric, p, metric_params, n_jobs, device)
        self.radius = radius
        self.weights = weights
        self.class_weight = class_weight
        self.outlier_label = outlier_label

    def predict(self, X: Any) -> np.ndarray:
        """Return a label for each row; `X=None` predicts each training row from the others."""
        labels = []
        for output, (classes, votes, neighbours) in enumerate(
            self._votes_by_output(self._weighted_neighbours(X))
        ):
            winners = self._winners(neighbours, votes, len(classes))
            outliers, place = self._outliers(neighbours, output)
            if place == len(classes):
                classes = np.append(classes, self.outlier_label_[output])
            winners[outliers] = place
            labels.append(classes.take(winners))
        return self._as_columns(labels)

    def predict_proba(self, X: Any) -> Probabilities:
        """Return each class's share of the vote; with several outputs, a list of such arrays."""
        shares = []
        for output, (classes, votes, neighbours) in enumerate(
            self._votes_by_output(self._weighted_neighbours(X))
        ):
            shares.append(neighbours.shares(votes, len(classes)))
            outliers, place = self._outliers(neighbours, output)
            if place < len(classes):
                shares[-1][outliers, place] = 1
        return self._one_or_all(shares)

    def _learn_labels(self, encoded: list[Encoded]) -> None:
        super()._learn_labels(encoded)
        self.outlier_label_: Any = None
        if isinstance(self.outlier_label, str) and self.outlier_label == "most_frequent":
            n_rows = len(self._codes[0])
            starts = np.array([0, n_rows])  # One query, for which every row votes.
            everyone = WeightedNeighbours(np.arange(n_rows), self._sample_weight, starts)
            self.outlier_label_ = [
                classes[self._winners(neighbours, votes, len(classes))[0]]
                for classes, votes, neighbours in self._votes_by_output(everyone)
            ]
        elif self.outlier_label is not None:
            self.outlier_label_ = self._per_output("outlier_label", self.outlier_label)
            for label, classes in zip(self.outlier_label_, self._classes(), strict=True):
                _check_outlier_label(label, classes)

    def _outliers(self, neighbours: WeightedNeighbours, output: int) -> tuple[np.ndarray, int]:
        """Return the queries that got no vote, and their class number: one too many if unknown."""
        outliers = np.flatnonzero(neighbours.total_weights() == 0)
        if not len(outliers):
            return outliers, 0
        if self.outlier_label_ is None:
            raise ValueError(
                f"No neighbors found within radius={self.radius}, or only ones with zero weights, "
                f"for {len(outliers)} queries, row {outliers[0]} first. Use a larger radius, or "
                "name a class for them with outlier_label."
            )
        label = self.outlier_label_[output]
        classes = self._classes()[output].tolist()
        if label in classes:
            return outliers, classes.index(label)
        warnings.warn(
            f"Outlier label {label} is not in training classes, so the queries that get it have "
            "probability 0 for every class.",
            stacklevel=3,
        )
        return outliers, len(classes)


def _check_outlier_label(label: Any, classes: np.ndarray) -> None:
    fitting_kinds = {"i": "iub", "u": "iub", "f": "fiub", "T": "U"}
    kind = classes.dtype.kind
    if np.ndim(label) or (
        kind != "O" and np.asarray(label).dtype.kind not in fitting_kinds.get(kind, kind)
    ):
        raise TypeError(
            f"outlier_label {label!r} does not fit among labels of dtype {classes.dtype}. "
            "Give a single label of that type for each output."
        )
