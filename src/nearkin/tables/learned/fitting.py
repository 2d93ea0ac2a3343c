"""The automatic model's recipe, step by step."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nearkin.tables.cells import CellReader
from nearkin.tables.conformal import Calibration
from nearkin.tables.learned.choice import Choice, choose
from nearkin.tables.learned.column_weights import ROUNDS, learn_weights
from nearkin.tables.learned.curves import fit_curves
from nearkin.tables.learned.differences import Differences
from nearkin.tables.learned.encoder import LearnedEncoder
from nearkin.tables.learned.features import Features
from nearkin.tables.learned.lesson import MOST_CLASS_GOALS, Lesson, shuffled_rows
from nearkin.tables.learned.levels import level_columns, level_places
from nearkin.tables.learned.rehearsal import Rehearsal
from nearkin.tables.learned.scales import Scales, stacked
from nearkin.tables.learned.screening import head_starts, telling_gaps
from nearkin.tables.learned.trend import fit_trend
from nearkin.tables.parallel import one_blas_thread

STAGES = ROUNDS + 4
FEWEST_ROWS = 10
# Learning looks at no more rows than this. All rows can still be neighbours.
_MOST_ROWS, _MOST_CELLS, _ROWS_HOWEVER_WIDE = 100_000, 10_000_000, 5000
_MOST_SCORES = 1_000_000  # rows times classes


class NothingToLearnError(Exception):
    """The rows are too few or too alike."""


class OnlyNoiseError(NothingToLearnError):
    """What was learned predicts no better than the overall mean."""


@dataclass
class Learned:
    encoder: LearnedEncoder
    choice: Choice
    logged: bool
    calibration: Calibration
    spare_rows: np.ndarray  # those that learning never saw, in random order


@one_blas_thread()
def learn(
    cells: np.ndarray,
    reader: CellReader,
    everything: Lesson,
    *,
    random: np.random.Generator,
    device: str,
    advance: Callable[[], object],
) -> Learned:
    """`advance` is called after each stage."""
    most = np.clip(_MOST_CELLS // cells.shape[1], _ROWS_HOWEVER_WIDE, _MOST_ROWS)
    most = min(most, _MOST_SCORES // max(min(everything.n_classes, MOST_CLASS_GOALS), 1))
    order = shuffled_rows([*cells.T, everything.targets, everything.masses], random)
    sample = order[:most]
    cells, lesson = cells[sample], everything.sample(sample)
    features = Features.learn(
        cells, reader, telling_gaps(cells[:, : len(reader.roles.numbers)], lesson)
    )
    numbers, codes = features.numbers(cells), features.codes(cells)
    if len(lesson) < FEWEST_ROWS or not np.ptp(lesson.targets) or not (len(numbers) or codes):
        raise NothingToLearnError

    places = level_places(codes, features.sizes, lesson)
    number_scales = Scales.learn(numbers)
    place_scales = Scales.learn(level_columns(codes, places[-1]))
    scaled = number_scales.apply(numbers)
    differences = Differences.learn(scaled, number_scales)
    extra = differences.apply(scaled)
    columns = [stacked(scaled, place_scales.apply(level_columns(codes, p)), extra) for p in places]

    starts = head_starts(columns[-1], lesson)
    additive = fit_curves(numbers, codes, features.sizes, lesson, starts[: len(numbers)])
    advance()
    trend, trends = fit_trend(additive, columns, len(extra), lesson, random, advance)
    n_goals = trends[-1].shape[1]
    trend_scales = (Scales.learn if n_goals == 1 else Scales.shared)(trends[-1].T)

    tables = [
        np.ascontiguousarray(stacked(table, trend_scales.apply(score.T)).T)
        for table, score in zip(columns, trends, strict=True)
    ]
    rehearsal = Rehearsal(lesson, tables, trends, additive.logged, device)
    weights = learn_weights(rehearsal, starts, random, advance)
    if (chosen := choose(rehearsal, weights, everything.targets[sample])) is None:
        raise OnlyNoiseError
    choice, calibration = chosen
    advance()

    encoder = LearnedEncoder(
        features=features,
        number_scales=number_scales,
        differences=differences,
        places=places[-1],
        place_scales=place_scales,
        trend=trend,
        trend_scales=trend_scales,
        weights=weights,
    )
    return Learned(encoder, choice, additive.logged, calibration, order[most:])
