"""How much work each stage of a fit may do."""

from dataclasses import dataclass, replace

_FEW_ROWS = 500


@dataclass(frozen=True)
class Schedule:
    """Of one run of boosting."""

    depth: int
    rate: float
    most_trees: int
    split_rows: int  # on which a tree's splits are chosen; more in a very large sample


@dataclass(frozen=True)
class Effort:
    # Fitting splines takes the cube of their design's width, so all features share these.
    ramps: int
    indicators: int
    penalty_rows: int  # whose leave-one-out errors choose the splines' penalty
    plain_trees: Schedule | None
    stacked_trees: Schedule  # These may split on the splines' prediction too.
    kernel_ridge: bool
    weight_rounds: int  # of learning the column weights. Each searches anew.
    weight_queries: int  # at most, in each fold
    tuning_queries: int  # likewise
    most_neighbours: int
    fits_blend_to_neighbours: bool  # for a number


THOROUGH = Effort(
    ramps=500,
    indicators=600,
    penalty_rows=1500,
    plain_trees=Schedule(depth=6, rate=0.09, most_trees=400, split_rows=1800),
    stacked_trees=Schedule(depth=5, rate=0.16, most_trees=120, split_rows=1800),
    kernel_ridge=True,
    weight_rounds=3,
    weight_queries=600,
    tuning_queries=1000,
    most_neighbours=128,
    fits_blend_to_neighbours=True,
)
# For the rough neighbours that the blend is fitted to.
PILOT = replace(
    THOROUGH, weight_rounds=1, weight_queries=300, tuning_queries=600, most_neighbours=32
)
QUICK = Effort(
    ramps=90,
    indicators=120,
    penalty_rows=500,
    plain_trees=None,
    stacked_trees=Schedule(depth=5, rate=0.3, most_trees=30, split_rows=700),
    kernel_ridge=False,
    weight_rounds=1,
    weight_queries=80,
    tuning_queries=150,
    most_neighbours=48,
    fits_blend_to_neighbours=False,
)


def choose_effort(n_rows: int, quick: bool) -> Effort:
    if n_rows > _FEW_ROWS:
        return QUICK if quick else THOROUGH
    # Few rows gain nothing from a pilot, and only their splines take much time.
    effort = replace(THOROUGH, fits_blend_to_neighbours=False)
    return replace(effort, ramps=QUICK.ramps, indicators=QUICK.indicators) if quick else effort


def for_words(effort: Effort, n_numbers: int) -> Effort:
    """Where most features come from words, their scores have done much of the work already."""
    return replace(
        effort,
        ramps=min(effort.ramps, 150),
        indicators=min(effort.indicators, 300),
        penalty_rows=min(effort.penalty_rows, 800),
        kernel_ridge=effort.kernel_ridge and n_numbers > 1,
        weight_rounds=min(effort.weight_rounds, 2),
        weight_queries=min(effort.weight_queries, 300),
        tuning_queries=min(effort.tuning_queries, 500),
        fits_blend_to_neighbours=False,
    )
