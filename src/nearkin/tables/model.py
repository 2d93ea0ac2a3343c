"""Everything that a fitted table model knows, and what must be true of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from nearkin.tables.cells import CellReader
from nearkin.tables.encoding import LAYOUTS, TextbookEncoder
from nearkin.tables.learned.encoder import LearnedEncoder
from nearkin.tables.learned.kernel import KERNELS, Kernel
from nearkin.tables.panel import Ballots, Panel
from nearkin.tables.reasons import column_importances


@dataclass
class Model:
    columns: list[str]  # all of the training table's
    reader: CellReader
    panel: Panel
    rows: np.ndarray  # the training table's number for each of the panel's rows
    names: pl.Series | None  # and its identifier
    classes: pl.Series | None
    unit: float  # of the panel's targets

    @cached_property
    def importances(self) -> np.ndarray:
        return column_importances(self.panel)

    def check(self) -> None:
        """Raise unless the parts fit together, as those from a file might not.

        NumPy checks its own indices, so a trial prediction finds most faults. SciPy's sparse
        arrays do not, so whatever ends up in one is checked first.
        """
        panel, reader, n_rows = self.panel, self.reader, len(self.panel.index)
        per_row = [panel.targets, panel.masses, self.rows]
        per_row += [panel.adjuster.trends] if panel.adjuster else []
        per_row += [] if panel.copies is None else [panel.copies]
        _require(all(a.shape == (n_rows,) and np.isfinite(a).all() for a in per_row), "rows")
        _require(self.names is None or len(self.names) == n_rows, "identifiers")
        _require(1 <= panel.k <= n_rows and panel.masses.min() > 0 < self.unit < np.inf, "weights")
        _require(panel.n_classes == (0 if self.classes is None else len(self.classes)), "classes")
        _require(not panel.n_classes or _counts_below(panel.targets, panel.n_classes), "classes")
        _require(set(reader.roles.used) <= set(self.columns), "columns")
        _require(len(reader.levels) == len(reader.roles.categories), "categories")
        _require(all(map(_are_labels, reader.levels)), "categories")
        _require({*reader.dates, *reader.durations} <= {*reader.roles.numbers}, "columns")
        _require(panel.copies is None or panel.copies.min() >= 1, "weights")
        if isinstance(panel.weighting, Kernel):
            _require(panel.weighting in KERNELS, "weights")

        cells, first = panel.probe_cells, len(reader.roles.numbers)
        _require(cells.shape == (len(panel.probe_rows), len(reader.roles.used)), "sample rows")
        _require(len(cells) > 0 and _counts_below(panel.probe_rows, n_rows), "sample rows")
        sizes = [len(known) + 1 for known in reader.levels]
        _require(((cells[:, first:] >= 0) & (cells[:, first:] < sizes)).all(), "sample rows")
        if isinstance(encoder := panel.encoder, TextbookEncoder):
            _require(np.array_equal(encoder.starts, np.cumsum([first, *sizes])), "categories")
            _require(encoder.units.shape == (first,) and encoder.layout in LAYOUTS, "columns")
        else:
            _check_learned(encoder)
        if (errors := panel.calibration) is not None:
            _require(errors.strangeness.shape == (len(errors.masses),), "errors")
            _require((np.diff(errors.strangeness) >= 0).all() and errors.floor >= 0, "errors")
        _require(np.isfinite(panel.answer(cells[:1], Ballots.means)).all(), "predictions")


def _check_learned(encoder: LearnedEncoder) -> None:
    features, curves = encoder.features, encoder.trend.curves
    _require(curves.sizes == features.sizes, "categories")
    _require(all(map(_counts_below, features.recodings, features.sizes)), "categories")
    _require(np.isfinite(features.medians).all() and (features.units > 0).all(), "columns")
    _require(np.isfinite(features.units).all(), "columns")
    for at in curves.knots:
        _require(len(at) > 1 and np.isfinite(1 / np.diff(at)).all(), "curves")
        _require(np.isfinite(at).all() and (np.diff(at) > 0).all(), "curves")
    lines = [encoder.number_scales, encoder.place_scales, encoder.differences.scales]
    lines += [encoder.trend.curve_scales, encoder.trend_scales]
    if (guesser := features.guesser) is not None:
        lines.append(guesser.scales)
        _require(guesser.slopes.shape == (len(features.units),) * 2, "columns")
        _require(
            np.isfinite(guesser.slopes).all() and len(guesser.scales.knots) == len(features.units),
            "columns",
        )
    for scales in lines:
        _require(all(np.isfinite(part).all() for part in scales.knots + scales.heights), "scales")
    if (surface := encoder.trend.surface) is not None:
        _require(all(np.isfinite(part).all() for part in vars(surface).values()), "trends")
    _require(
        np.isfinite(curves.heights).all() and np.isfinite(encoder.trend.rules.steps).all(), "curves"
    )


def _are_labels(levels: pl.Series) -> bool:
    return levels.dtype == pl.String and not levels.has_nulls() and levels.is_unique().all()


def _counts_below(values: np.ndarray, limit: int) -> bool:
    return values.dtype.kind == "i" and bool(((values >= 0) & (values < limit)).all())


def _require(holds: object, subject: str) -> None:
    if not holds:
        raise ValueError(f"its {subject} do not fit the rest")
