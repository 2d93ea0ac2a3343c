"""The learning curve: how the textbook kNN's scores change with the number of training rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nearkin.evaluation.splits import sample
from nearkin.evaluation.validation.plan import Trials
from nearkin.evaluation.validation.textbook import Bench, Rule, Space, guess_nearest

SPLITS, SIZES = 10, 5
HELD_SHARE = 0.2
MOST_HELD, MOST_TRAIN = 2000, 1000  # rows scored at each point
FEWEST_ROWS = 15


@dataclass(frozen=True)
class LearningCurve:
    """Scores of shape (sizes, splits)."""

    sizes: list[int]
    train: np.ndarray
    train_left_out: np.ndarray
    validation: np.ndarray


def learning_curve(
    trials: Trials,
    space: Space,
    rule: Rule,
    random: np.random.Generator,
    advance: Callable[[], object],
) -> LearningCurve | None:
    """Return None where the rows are too few to divide."""
    table, target = trials.table, trials.table.target
    splits = [
        trials.splitter.reshuffled(trials.test.train, HELD_SHARE, random) for _ in range(SPLITS)
    ]
    pools = [random.permutation(table.eligible(train, space.missing)) for train, _ in splits]
    most = min(map(len, pools))
    if most < FEWEST_ROWS:
        return None
    # With no more rows than k, every prediction would be the same.
    fewest = max(most // 10, min(2 * (rule.k or 1), most // 2), 3)
    sizes = np.linspace(fewest, most, SIZES).round().astype(int).tolist()

    def score(bench: Bench, queries: np.ndarray, left_out: bool = False) -> float:
        guesses = guess_nearest(target, [(bench, queries)], [rule], left_out=left_out)[0]
        return target.score(target.losses(queries, guesses).mean())

    scores = np.empty((3, SIZES, SPLITS))
    for split, pool in enumerate(pools):
        held = sample(splits[split].held, MOST_HELD, random)
        for at, size in enumerate(sizes):
            bench, own = Bench(table, np.sort(pool[:size]), space), pool[: min(size, MOST_TRAIN)]
            scores[:, at, split] = score(bench, own), score(bench, own, True), score(bench, held)
        advance()
    return LearningCurve(sizes, *scores)
