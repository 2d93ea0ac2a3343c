"""Seat the training rows as a panel: the automatic one, or the textbook one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nearkin.estimators.weights import Weights
from nearkin.search import Index
from nearkin.table_io.messages import option, remark
from nearkin.tables.cells import CellReader
from nearkin.tables.learned import fitting
from nearkin.tables.learned.lesson import Lesson
from nearkin.tables.panel import Adjuster, Panel
from nearkin.tables.space import check_k, textbook_index

STAGES = fitting.STAGES + 1  # The last is indexing.
_MOST_PROBES, _FEWEST_PROBES, _PROBE_CELLS = 3000, 500, 200_000
_FEWEST_SPARE = 2000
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
    random, learned = np.random.default_rng(recipe.seed), None
    # A light row still takes a whole place, so k rows are always enough.
    copies = lesson.masses.clip(1, _MOST_COPIES) if lesson.masses.max() > 1 else None
    lesson = replace(lesson, masses=lesson.masses / lesson.masses.max())
    if recipe.automatic:
        learned = fitting.learn(
            cells, reader, lesson, random=random, device=recipe.device, advance=advance
        )
    n_probes = np.clip(_PROBE_CELLS // cells.shape[1], _FEWEST_PROBES, _MOST_PROBES)
    # Errors in a learning sample overstate those of the whole panel. Rows beyond it tell the truth.
    spare = learned is not None and len(learned.spare_rows) >= _FEWEST_SPARE
    if learned is not None and spare:
        probe = learned.spare_rows[:_MOST_PROBES]
    else:
        probe = random.choice(len(cells), min(len(cells), n_probes), replace=False)
    seated = partial(
        Panel,
        targets=lesson.targets,
        n_classes=lesson.n_classes,
        never_negative=bool(lesson.targets.min() >= 0),
        masses=lesson.masses,
        probe_rows=probe,
        probe_cells=cells[probe],
    )
    if learned is not None:
        (points, trends), choice = learned.encoder.place(cells), learned.choice
        return seated(
            learned.encoder,
            Index(points, "manhattan", device=recipe.device),
            choice.k,
            choice.kernel,
            adjuster=Adjuster(trends, choice.trust, learned.logged) if choice.trust else None,
            calibration=None if spare else learned.calibration,
            copies=None,
        )

    copies = None if recipe.automatic else copies
    encoder, index = textbook_index(
        cells, reader, recipe.metric, recipe.scale, recipe.device, copies
    )
    k, weights = check_k(recipe.k, len(cells)), recipe.weights
    if recipe.automatic:
        weights = "distance"
        cause = "too few rows" if len(cells) < fitting.FEWEST_ROWS else "too little variety"
        remark(f"With {cause} to learn from, used the textbook kNN: k = {k}, weighted by distance.")
    else:
        choose = f" {option('k')} sets another." if recipe.k is None else ""
        remark(f"Used the textbook kNN, with nothing tuned and k = {k}.{choose}")
    return seated(encoder, index, k, weights, copies=copies, adjuster=None, calibration=None)
