"""Turn predictions into scores, and say how far a score can be trusted.

Predictions are encoded: a class number, or a value in the target's `unit`. The loss is 0 or 1 for
a class and the squared error for a number, so that the same statistics serve both.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from nearkin.evaluation.ranking import Ranking
from nearkin.messages import number_text
from nearkin.schema.target import Target

Z_95 = 1.96  # standard errors to either side hold 95%
# However sure, a change in the loss by less than this share is not worth a finding.
MATERIAL = 0.1
_RARE_RATIO = 2.5  # of the commonest class's rows to a rare one's
_ROUNDING = 1e-28  # A squared error this small, in the target's unit, is no error.
_SLIGHT = 0.005  # of the loss. On many rows, less can be sure and still not matter.


@dataclass(frozen=True)
class Truth:
    """The truth for each row of a table, and the score that choices are made by."""

    name: str
    values: np.ndarray  # encoded, with 0 for a gap
    encoding: Target
    commonest: int | None = None  # of the classes of the training rows

    @classmethod
    def read(cls, column: pl.Series, classify: bool, train: np.ndarray) -> Self:
        """Test rows may bring classes of their own, but they do not set the unit."""
        encoding = (
            Target.of_classes(column) if classify else Target.fit(column.gather(train), False)
        )
        values = np.nan_to_num(encoding.encode(column))
        if not classify:
            return cls(column.name, values, encoding)
        numbers = values.astype(np.int64)
        return cls(column.name, numbers, encoding, int(np.bincount(numbers[train]).argmax()))

    @property
    def classes(self) -> pl.Series | None:
        return self.encoding.classes

    @property
    def unit(self) -> float:
        return self.encoding.unit

    @property
    def n_classes(self) -> int:
        return self.encoding.n_classes

    @property
    def score_name(self) -> str:
        return "accuracy" if self.n_classes else "RMSE"

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, values=self.values[rows])

    def encode(self, predictions: pl.Series) -> np.ndarray:
        return self.encoding.encode_known(predictions)

    def decode(self, predicted: np.ndarray) -> pl.Series:
        return self.encoding.decode(predicted).rename(self.name)

    def baseline(self, train: np.ndarray) -> float:
        """The commonest class or the mean."""
        known = self.values[train]
        return float(np.bincount(known).argmax() if self.n_classes else known.mean())

    def losses(self, rows: np.ndarray, predicted: np.ndarray | float) -> np.ndarray:
        truth = self.values[rows]
        return (truth != predicted).astype(float) if self.n_classes else (truth - predicted) ** 2

    def score(self, mean_loss: Any) -> Any:
        return 1 - mean_loss if self.n_classes else np.sqrt(mean_loss) * self.unit

    def interval(self, losses: np.ndarray, groups: np.ndarray | None) -> tuple[float, float]:
        """Where the score on many more such rows would lie, with 95% confidence."""
        mean = losses.mean()
        error = standard_error(losses, groups)
        if self.n_classes:
            least, most = wilson_interval(mean, error, len(losses))
            low, high = self.score(np.array([most, least])).clip(0, 1)
        else:  # Squared errors are skewed, and nearer to normal on a log scale.
            stretch = np.exp(Z_95 * error / mean) if mean else 1.0
            low, high = self.score(np.array([mean / stretch, mean * stretch]))
        return float(low), float(high)

    def show(self, score: float) -> str:
        return percent_text(score) if self.n_classes else number_text(score)


def are_rare(counts: np.ndarray) -> np.ndarray:
    """Mark the rare classes, from the rows that each has."""
    return counts * _RARE_RATIO <= counts.max()


def percent_text(share: float) -> str:
    """Near 100%, one place would hide the errors that are left.

    >>> percent_text(0.9), percent_text(0.99974), percent_text(0.999999), percent_text(1)
    ('90.0%', '99.97%', '99.99%', '100.0%')
    """
    return f"{min(share, 0.9999):.2%}" if 0.995 < share < 1 else f"{share:.1%}"


def wilson_interval(rate: float, error: float, n_rows: int) -> tuple[float, float]:
    """Return the 95% interval of a rate, which holds near 0 and 1 too."""
    variance = rate * (1 - rate)
    # Rows that go wrong together count as fewer: this is the effective sample size.
    n = min(n_rows, variance / error**2) if 0 < error < np.inf else n_rows
    centre = rate + Z_95 * Z_95 / (2 * n)
    half_width = Z_95 * math.sqrt(variance / n + (Z_95 / (2 * n)) ** 2)
    shrinkage = 1 + Z_95 * Z_95 / n
    return (centre - half_width) / shrinkage, (centre + half_width) / shrinkage


def standard_error(values: np.ndarray, groups: np.ndarray | None = None) -> float:
    """Of the mean. Rows of one group need not be independent."""
    offsets = values - values.mean()
    if groups is not None:
        offsets = np.bincount(np.unique(groups, return_inverse=True)[1], offsets)
    if len(offsets) < 2:
        return math.inf
    return math.sqrt(offsets @ offsets * len(offsets) / (len(offsets) - 1)) / len(values)


class Answers(NamedTuple):
    """A model's predictions, and the probabilities by which its ranking is judged."""

    values: np.ndarray
    commonest_shares: np.ndarray  # of the commonest class; 0 in regression

    def take(self, rows: np.ndarray | slice) -> "Answers":
        return Answers(self.values[rows], self.commonest_shares[rows])


@dataclass(frozen=True)
class FoldScores:
    """One model's cross-validation.

    `spread` is the standard deviation of the folds' scores. With leave-one-out a fold's score says
    little, so `mean` is the score over all held-out rows and `spread` is its standard error.
    """

    folds: np.ndarray
    mean: float
    spread: float
    losses: np.ndarray  # of each held-out row
    fold_ids: np.ndarray  # and its fold
    ranking: "FoldScores | None" = None  # the ROC AUC of the commonest class against the rest
    ranks_well: bool = False  # whether that is clearly above chance

    @classmethod
    def of_answers(
        cls,
        target: Truth,
        rows: np.ndarray,
        answers: Answers,
        fold_ids: np.ndarray,
        *,
        pooled: bool,
    ) -> Self:
        scores = cls.of(target, target.losses(rows, answers.values), fold_ids, pooled=pooled)
        if target.commonest is None:
            return scores
        ranking = Ranking.of(target.values[rows] == target.commonest, answers.commonest_shares)
        if not ranking.has_both_kinds:
            return scores
        auc = cls.of(target, 1 - ranking.auc_terms(), fold_ids, pooled=True)
        return replace(scores, ranking=auc, ranks_well=ranking.beats_chance())

    @classmethod
    def of(cls, target: Truth, losses: np.ndarray, fold_ids: np.ndarray, *, pooled: bool) -> Self:
        scores = target.score(np.bincount(fold_ids, losses) / np.bincount(fold_ids))
        if pooled:
            mean = target.score(losses.mean())
            spread = abs(target.score(losses.mean() + standard_error(losses, fold_ids)) - mean)
        else:
            mean = scores.mean()
            spread = (scores / target.unit).std(ddof=min(1, len(scores) - 1)) * target.unit
        return cls(scores, float(mean), float(spread), losses, fold_ids)

    @property
    def auc(self) -> float | None:
        return self.ranking.mean if self.ranking else None

    def lead_over(self, other: Self) -> int:
        """Return 1 or -1 where one has less loss by more than chance or a trifle, and else 0."""
        gains = other.losses - self.losses
        # Folds catch what rows share, and rows steady the estimate from a few folds.
        by_folds = standard_error(gains, self.fold_ids) if len(self.folds) > 2 else 0
        # Hits come in whole rows, so McNemar's correction applies: four of four is no proof.
        step = 1 / len(gains) if np.isin(gains, (-1, 0, 1)).all() else 0
        slight = max(_SLIGHT * self.losses.mean(), _SLIGHT * other.losses.mean(), _ROUNDING)
        least = max(Z_95 * standard_error(gains) + step, Z_95 * by_folds, slight)
        return int(np.sign(gains.mean())) if abs(gains.mean()) > least else 0


def all_scores(
    target: Truth, rows: np.ndarray, predicted: np.ndarray, shares: np.ndarray | None
) -> dict[str, Any]:
    """Return every score of one part. `shares` has each row's votes for each class."""
    truth = target.values[rows]
    losses = target.losses(rows, predicted)
    if not target.n_classes:
        rmse = float(target.score(losses.mean()))
        variance = float(truth.var()) if np.ptp(truth) else 0  # Tiny values' squares are 0 too.
        unexplained = float(losses.mean()) / variance if variance else math.inf
        return {
            "rows": len(rows),
            "mse": rmse * rmse,
            "rmse": rmse,
            "mae": float(np.abs(truth - predicted).mean() * target.unit),
            "r2": 1 - unexplained if math.isfinite(unexplained) else None,
        }
    present, places = np.unique(truth, return_inverse=True)
    auc = None
    if shares is not None and len(present) > 1:
        positives = present[-1:] if target.n_classes == 2 else present
        auc = float(np.mean([roc_auc_score(truth == c, shares[:, c]) for c in positives]))
    return {
        "rows": len(rows),
        "correct": int(len(rows) - losses.sum()),
        "accuracy": float(np.mean(1 - losses)),
        "balanced_accuracy": float(np.mean(np.bincount(places, 1 - losses) / np.bincount(places))),
        "roc_auc": auc,
    }
