"""Evaluate a table: `nearkin.evaluate`."""

from typing import Any

from nearkin.evaluation.holdout import Evaluation, score_holdout
from nearkin.tables.frames import as_frame
from nearkin.tables.predictors import predictor_for
from nearkin.tables.targets import labelled_rows, split_target


def evaluate(
    table: Any,
    target: str,
    *,
    task: str | None = None,
    test_size: float = 0.2,
    seed: int = 0,
    **settings: Any,
) -> Evaluation:
    """Score predictions of `target` on a seeded share of the rows that training never sees.

    `task` is "classify" or "regress"; by default the target's values decide. `settings` are the
    parameters of `TableClassifier`. Classes keep their proportions in both parts.

    >>> sizes = {"cm": [1, 2, 3, 4, 5, 51, 52, 53, 54, 55], "kind": ["bud"] * 5 + ["leaf"] * 5}
    >>> evaluate(sizes, "kind", k=1).scores["accuracy"].to_list()
    [1.0, 0.5]
    """
    features, values, settings = split_target(as_frame(table), target, settings)
    rows = labelled_rows(values).arg_true().to_numpy().astype("int64")
    model = predictor_for(values, task, seed=seed, **settings)
    return score_holdout(model, features, values, rows, test_size=test_size, seed=seed)
