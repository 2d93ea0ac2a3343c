"""The automatic model's recipe, step by step."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nearkin.tables.cells import CellReader
from nearkin.tables.conformal import Calibration
from nearkin.tables.learned.choice import Choice, choose
from nearkin.tables.learned.column_weights import ROUNDS, learn_weights
from nearkin.tables.learned.curves import fit_curves
from nearkin.tables.learned.encoder import LearnedEncoder, stacked
from nearkin.tables.learned.features import Features
from nearkin.tables.learned.lesson import Lesson, shuffled_rows
from nearkin.tables.learned.levels import level_columns, level_places
from nearkin.tables.learned.rehearsal import Rehearsal
from nearkin.tables.learned.rules import fit_rules
from nearkin.tables.learned.scales import Scales

STAGES = ROUNDS + 3
FEWEST_ROWS = 10
# Learning looks at no more rows than this. All rows can still be neighbours.
_MOST_ROWS, _MOST_CELLS, _ROWS_HOWEVER_WIDE = 100_000, 10_000_000, 5000


@dataclass
class Learned:
    encoder: LearnedEncoder
    choice: Choice
    logged: bool
    calibration: Calibration
    spare_rows: np.ndarray  # those that learning never saw, in random order


def learn(
    cells: np.ndarray,
    reader: CellReader,
    everything: Lesson,
    *,
    random: np.random.Generator,
    device: str,
    advance: Callable[[], object],
) -> Learned | None:
    """Return None if there is nothing to learn from. `advance` is called after each stage."""
    most = np.clip(_MOST_CELLS // cells.shape[1], _ROWS_HOWEVER_WIDE, _MOST_ROWS)
    order = shuffled_rows([*cells.T, everything.targets, everything.masses], random)
    sample = order[:most]
    cells, lesson = cells[sample], everything.sample(sample)
    features = Features.learn(cells, reader)
    numbers, codes = features.numbers(cells), features.codes(cells)
    if len(lesson) < FEWEST_ROWS or not np.ptp(lesson.targets) or not (len(numbers) or codes):
        return None

    places = level_places(codes, features.sizes, lesson)
    number_scales = Scales.learn(numbers)
    place_scales = Scales.learn(level_columns(codes, places[-1]))
    scaled = number_scales.apply(numbers)
    columns = [stacked(scaled, place_scales.apply(level_columns(codes, p))) for p in places]

    additive = fit_curves(numbers, codes, features.sizes, lesson)
    curve_scales = Scales.learn(additive.scores[-1].T)
    advance()

    tables = [
        stacked(table, curve_scales.apply(score.T))
        for table, score in zip(columns, additive.scores, strict=True)
    ]
    rules = fit_rules(tables, [additive.goals - score for score in additive.scores], lesson, random)
    trends = [
        score + version.apply(table)
        for score, version, table in zip(additive.scores, rules, tables, strict=True)
    ]
    trend_scales = Scales.learn(trends[-1].T)
    advance()

    tables = [
        np.ascontiguousarray(stacked(table, trend_scales.apply(trend.T)).T)
        for table, trend in zip(columns, trends, strict=True)
    ]
    rehearsal = Rehearsal(lesson, tables, trends, additive.logged, device)
    weights = learn_weights(rehearsal, trends[-1].shape[1], random, advance)
    choice, calibration = choose(rehearsal, weights, everything.targets[sample])
    advance()

    encoder = LearnedEncoder(
        features=features,
        number_scales=number_scales,
        places=places[-1],
        place_scales=place_scales,
        curves=additive.curves,
        curve_scales=curve_scales,
        rules=rules[-1],
        trend_scales=trend_scales,
        weights=weights,
    )
    return Learned(encoder, choice, additive.logged, calibration, order[most:])
