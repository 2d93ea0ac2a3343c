"""Seat the training rows as a panel: the automatic one, or the textbook one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nearkin.messages import option, remark
from nearkin.search import Index
from nearkin.tables.cells import CellReader
from nearkin.tables.learned import fitting
from nearkin.tables.learned.lesson import Lesson
from nearkin.tables.panel import Adjuster, Panel
from nearkin.tables.space import check_k, textbook_index
from nearkin.voting.weights import Weights

STAGES = fitting.STAGES + 1  # The last is indexing.
_MOST_PROBES, _FEWEST_PROBES, _PROBE_CELLS = 3000, 500, 200_000
_FEWEST_SPARE = 2000
_K_FOR_NOISE = 128
_MOST_COPIES = 1e100  # so that their sums are finite


@dataclass
class Recipe:
    k: int | None
    metric: str | None
    weights: Weights
    scale: str | None
    seed: int
    device: str

    @property
    def automatic(self) -> bool:
        return all(setting is None for setting in (self.k, self.metric, self.weights, self.scale))


def seat_panel(
    cells: np.ndarray,
    reader: CellReader,
    lesson: Lesson,
    recipe: Recipe,
    advance: Callable[[], object],
) -> Panel:
    random, weights = np.random.default_rng(recipe.seed), lesson.masses
    lesson = replace(lesson, masses=weights / weights.max())
    if not recipe.automatic:
        # A light row still takes a whole place, so k rows are always enough.
        copies = weights.clip(1, _MOST_COPIES) if weights.max() > 1 else None
        panel = _textbook_panel(cells, reader, lesson, recipe, copies, random)
        choose = f" {option('k')} sets another." if recipe.k is None else ""
        remark(f"Used the textbook kNN, with nothing tuned and k = {panel.k}.{choose}")
        return panel
    try:
        learned = fitting.learn(
            cells, reader, lesson, random=random, device=recipe.device, advance=advance
        )
    except fitting.OnlyNoiseError:
        recipe = replace(recipe, k=min(_K_FOR_NOISE, len(cells)))
        remark(
            "No column predicts the target better than chance would, so used the textbook kNN "
            f"with k = {recipe.k}. {option('k')} sets another."
        )
    except fitting.NothingToLearnError:
        recipe = replace(recipe, k=check_k(None, len(cells)), weights="distance")
        cause = "too few rows" if len(cells) < fitting.FEWEST_ROWS else "too little variety"
        remark(
            f"With {cause} to learn from, used the textbook kNN: k = {recipe.k}, "
            "weighted by distance."
        )
    else:
        return _learned_panel(cells, lesson, learned, recipe.device, random)
    return _textbook_panel(cells, reader, lesson, recipe, None, random)


def _learned_panel(
    cells: np.ndarray,
    lesson: Lesson,
    learned: fitting.Learned,
    device: str,
    random: np.random.Generator,
) -> Panel:
    (points, trends), choice = learned.encoder.place(cells), learned.choice
    # Errors within a learning sample overstate the whole panel's. Those of spare rows do not.
    spare = len(learned.spare_rows) >= _FEWEST_SPARE
    probe = learned.spare_rows[:_MOST_PROBES] if spare else _probe(cells, random)
    return _seats(cells, lesson, probe)(
        learned.encoder,
        Index(points, "manhattan", device=device),
        choice.k,
        choice.kernel,
        adjuster=Adjuster(trends, choice.trust, learned.logged) if choice.trust else None,
        calibration=None if spare else learned.calibration,
        copies=None,
    )


def _textbook_panel(
    cells: np.ndarray,
    reader: CellReader,
    lesson: Lesson,
    recipe: Recipe,
    copies: np.ndarray | None,
    random: np.random.Generator,
) -> Panel:
    space = textbook_index(cells, reader, recipe.metric, recipe.scale, recipe.device, copies)
    k, seats = check_k(recipe.k, len(cells)), _seats(cells, lesson, _probe(cells, random))
    return seats(*space, k, recipe.weights, copies=copies, adjuster=None, calibration=None)


def _probe(cells: np.ndarray, random: np.random.Generator) -> np.ndarray:
    count = np.clip(_PROBE_CELLS // cells.shape[1], _FEWEST_PROBES, _MOST_PROBES)
    return random.choice(len(cells), min(len(cells), count), replace=False)


def _seats(cells: np.ndarray, lesson: Lesson, probe: np.ndarray) -> Callable[..., Panel]:
    return partial(
        Panel,
        targets=lesson.targets,
        n_classes=lesson.n_classes,
        never_negative=bool(lesson.targets.min() >= 0),
        masses=lesson.masses,
        probe_rows=probe,
        probe_cells=cells[probe],
    )
