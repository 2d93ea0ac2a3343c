"""The learning curve: how the textbook kNN's scores change with the number of training rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nearkin.evaluation.splits import sample
from nearkin.evaluation.validation.plan import ValidationPlan
from nearkin.evaluation.validation.textbook import (
    FoldIndex,
    KnnParams,
    predict_nearest,
)
from nearkin.tables.settings import Settings

SPLITS = 10
SIZES = 5
HELD_SHARE = 0.2
# rows scored at each point
MOST_HELD = 2000
MOST_TRAIN = 1000
FEWEST_ROWS = 15


@dataclass(frozen=True)
class LearningCurve:
    """Scores of shape (sizes, splits)."""

    sizes: list[int]
    train: np.ndarray
    train_left_out: np.ndarray
    validation: np.ndarray


def learning_curve(
    plan: ValidationPlan,
    settings: Settings,
    params: KnnParams,
    rng: np.random.Generator,
    advance: Callable[[], object],
) -> LearningCurve | None:
    """Return None where the rows are too few to divide."""
    encoded = plan.encoded
    target = plan.encoded.target
    splits = [plan.splitter.reshuffled(plan.test.train, HELD_SHARE, rng) for _ in range(SPLITS)]
    pools = [rng.permutation(encoded.eligible(train, settings.missing)) for train, _ in splits]
    most = min(map(len, pools))
    if most < FEWEST_ROWS:
        return None
    # With no more rows than k, every prediction would be the same.
    fewest = max(most // 10, min(2 * (params.k or 1), most // 2), 3)
    sizes = np.linspace(fewest, most, SIZES).round().astype(int).tolist()

    def score(fold_index: FoldIndex, queries: np.ndarray, left_out: bool = False) -> float:
        [answers] = predict_nearest(target, [(fold_index, queries)], [params], left_out=left_out)
        return target.score(target.losses(queries, answers.values).mean())

    train, left_out, validation = np.empty((3, SIZES, SPLITS))
    for split, pool in enumerate(pools):
        held = sample(splits[split].held, MOST_HELD, rng)
        for at, size in enumerate(sizes):
            fold_index = FoldIndex(encoded, np.sort(pool[:size]), settings)
            scored_train = pool[: min(size, MOST_TRAIN)]
            train[at, split] = score(fold_index, scored_train)
            left_out[at, split] = score(fold_index, scored_train, left_out=True)
            validation[at, split] = score(fold_index, held)
        advance()
    return LearningCurve(sizes, train, left_out, validation)
