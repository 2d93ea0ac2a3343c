"""Functions that join the layers below."""

from typing import Any

from nearkin.archive.container import FilePath, damaged, read_archive
from nearkin.evaluation.holdout import Evaluation, score_holdout
from nearkin.tables.frames import as_frame
from nearkin.tables.predictors import TableClassifier, TableRegressor, predictor_for
from nearkin.tables.saving import restore_model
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


def load(path: FilePath, *, device: str = "cpu") -> TableClassifier | TableRegressor:
    """Return the model that `save` wrote. It predicts bit for bit as the saved one did.

    The file is checked against its checksum, and no code in it is ever run.
    """
    kind, document = read_archive(path)
    kinds = {"TableClassifier": TableClassifier, "TableRegressor": TableRegressor}
    if kind not in kinds:
        raise ValueError(f"This release cannot load the {kind!r} in {path}. Upgrade nearkin.")
    model = restore_model(path, kind, document, device)
    try:
        predictor = kinds[kind](**document["settings"], device=device)
    except (KeyError, TypeError) as error:
        raise damaged(path, f"its settings are wrong: {error}") from None
    predictor.model_ = model
    return predictor
