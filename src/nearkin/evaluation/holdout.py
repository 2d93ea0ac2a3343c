"""Score a model on held-out rows, beside a guess that ignores the columns."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from nearkin.evaluation.splits import split_rows
from nearkin.tables.predictors import TableClassifier, TableRegressor


@dataclass(frozen=True)
class Evaluation:
    """How well a model predicted rows that it was not trained on.

    `scores` has a row for the model and one for the guess: `accuracy` and the number `correct`
    for classes, or `mse`, `rmse` and `mae` for numbers. Row numbers count from 0 in the table.
    """

    target: str
    task: str
    scores: pl.DataFrame
    model: TableClassifier | TableRegressor
    train_rows: np.ndarray
    test_rows: np.ndarray
    predictions: np.ndarray

    def __repr__(self) -> str:
        return (
            f"Evaluation of {self.target!r} on {len(self.test_rows):,} test rows, "
            f"after training on {len(self.train_rows):,}\n{self.scores}"
        )


def score_holdout(
    model: TableClassifier | TableRegressor,
    features: pl.DataFrame,
    target: pl.Series,
    rows: np.ndarray,
    *,
    test_size: float,
    seed: int,
) -> Evaluation:
    """Split `rows`, fit `model` on the training part alone, and score the test part."""
    classify = isinstance(model, TableClassifier)
    classes = target.gather(rows).rank("dense").to_numpy() if classify else None
    train, test = (rows[part] for part in split_rows(len(rows), test_size, seed, classes))
    predictions = model.fit(features[train], target.gather(train)).predict(features[test])
    truth = target.gather(test)
    name = f"kNN, k = {model.k_}"
    if classify:
        commonest = target.gather(train).mode().sort().to_numpy()[0]
        guesses = {name: predictions, "always the commonest class": commonest}
        scores = [_accuracy(truth.to_numpy(), guess) for guess in guesses.values()]
    else:
        mean = target.gather(train).cast(pl.Float64).to_numpy().mean()
        guesses = {name: predictions, "always the mean": mean}
        scores = [_errors(truth.cast(pl.Float64).to_numpy(), guess) for guess in guesses.values()]
    table = pl.DataFrame(
        {"model": label, **score, "test_rows": len(test)}
        for label, score in zip(guesses, scores, strict=True)
    )
    task = "classify" if classify else "regress"
    return Evaluation(target.name, task, table, model, train, test, predictions)


def _accuracy(truth: np.ndarray, guess: np.ndarray) -> dict[str, float]:
    correct = int(np.count_nonzero(truth == guess))
    return {"accuracy": correct / len(truth), "correct": correct}


def _errors(truth: np.ndarray, guess: np.ndarray) -> dict[str, float]:
    if not np.isfinite(truth).all():
        raise ValueError("The target holds infinity. Correct it, or make it a gap.")
    mse = float(np.mean((truth - guess) ** 2))
    return {"mse": mse, "rmse": mse**0.5, "mae": float(np.mean(np.abs(truth - guess)))}
