"""Find a value for each gap of a table, with a model for each column. It needs no scikit-learn."""

from itertools import count

import numpy as np
import polars as pl

from nearkin.messages import listing, remark
from nearkin.schema.choosing import assign_roles, why_useless
from nearkin.schema.identifiers import is_identifier
from nearkin.schema.matrix import (
    MatrixColumns,
    UnseenLabels,
    fitted_schema,
    read_columns,
    with_gap_codes,
)
from nearkin.schema.names import match_column
from nearkin.schema.roles import Roles
from nearkin.schema.table import Table
from nearkin.schema.units import binary_unit
from nearkin.search.runtime.context import Progress
from nearkin.tables.impute.columns import ColumnModel
from nearkin.tables.parallel import Checkpoint, one_blas_thread, side_by_side
from nearkin.tables.rows.unhelpful import doubtful_columns
from nearkin.tables.settings import Settings

# Each column has a model of its own, so in a wide table each uses only those most like it.
_MOST_PREDICTORS = 30
_COMPARED_ROWS = 5000

Fills = dict[str, tuple[np.ndarray, pl.Series]]  # for each column, its gaps' rows and their values


class GapFiller:
    """A column's model is fitted when it first has a gap to fill."""

    def __init__(self, table: Table, settings: Settings) -> None:
        self.table = table
        self.settings = settings
        frame = table.frame
        self.roles = assign_roles(
            frame, settings.selection, schema=table.schema, purpose="prediction"
        )
        left_out = set(settings.selection.offered(frame.columns))
        left_out -= {*self.roles.used, *self.roles.identifiers}
        reasons = {name: why_useless(frame[name]) for name in frame.columns if name in left_out}
        self._empty = [name for name, reason in reasons.items() if reason == "empty"]
        # A constant column tells no rows apart, but its gaps can still be filled.
        constant = [name for name, reason in reasons.items() if reason == "constant"]
        self._constant = Roles.by_kind(frame, constant)
        self._schema = fitted_schema(table.schema, frame, self.roles).with_labels(
            frame, self._constant.categories
        )
        self._doubtful = doubtful_columns(frame, self.roles)
        # Another row's job title may fill a gap, but never its name, its notes or its embedding.
        self._unfilled = [
            name for name in self.roles.composites if not _holds_labels(frame[name], self.roles)
        ]
        self._columns = MatrixColumns.of(self._schema, self.roles)
        self._matrix = with_gap_codes(self._read(frame, self.roles), self._schema, self.roles)
        self._correlations = self._correlate() if len(self.roles.used) > _MOST_PREDICTORS else None
        self._models: dict[str, ColumnModel] = {}

    def fills(self, frame: pl.DataFrame, progress: Progress | None = None) -> Fills:
        """`frame` may be any rows with the training table's columns. Names are as in training."""
        matrix = self._read(frame, self.roles, unseen := UnseenLabels())
        gaps = dict(zip(self.roles.used, np.isnan(matrix.T), strict=True))
        for name in unseen.counts.keys() & {*self.roles.numbers}:  # labels outside their order
            gaps[name] &= frame[match_column(name, frame.columns) or name].is_null().to_numpy()
        if self._constant.used:
            constants = self._read(frame, self._constant)
            gaps |= zip(self._constant.used, np.isnan(constants.T), strict=True)
        rows = {name: np.flatnonzero(gaps[name]) for name in self._schema.names if name in gaps}
        gapped = [name for name, own in rows.items() if len(own) and name not in self._unfilled]
        matrix = with_gap_codes(matrix, self._schema, self.roles)

        done = count(1)
        values = side_by_side(
            lambda name, check: self._model(name, check).predict(matrix[rows[name]]),
            gapped,
            len(self._matrix) * min(len(self.roles.used), _MOST_PREDICTORS),
            self.settings.device,
            lambda: progress and progress(next(done), len(gapped)),
        )
        unseen.report()
        found = {name: match_column(name, frame.columns) for name in self._empty}
        if hopeless := [name for name, own in found.items() if own and frame[own].has_nulls()]:
            remark(f"Left the gaps in {listing(hopeless)}, where no training row has a value.")
        if left := [n for n in self._unfilled if len(rows[n]) and n not in self.roles.identifiers]:
            remark(f"Left the gaps in {listing(left)}, where a cell of another row would not fit.")
        return {name: (rows[name], own) for name, own in zip(gapped, values, strict=True)}

    def _read(
        self, frame: pl.DataFrame, roles: Roles, unseen: UnseenLabels | None = None
    ) -> np.ndarray:
        return read_columns(frame, self._schema, roles, unseen)

    def _model(self, name: str, check: Checkpoint) -> ColumnModel:
        if name not in self._models:
            column = self.table.frame[name]
            donors = self._matrix[column.is_not_null().to_numpy()]
            predictors = self._predictors(name, donors)
            self._models[name] = ColumnModel.fit(
                column.drop_nulls(),
                donors[:, predictors],
                self._columns.take(predictors),
                predictors,
                self._doubtful,
                self.settings,
                lambda: check(0, 0),
            )
        return self._models[name]

    def _predictors(self, name: str, donors: np.ndarray) -> np.ndarray:
        """Return the positions of the other columns that vary, at most the most correlated few."""
        if name not in self.roles.used:
            return np.empty(0, np.int64)
        own = self.roles.used.index(name)
        is_useful = np.fmax.reduce(donors, axis=0) > np.fmin.reduce(donors, axis=0)
        is_useful[own] = False
        if self._correlations is None:
            return np.flatnonzero(is_useful)
        correlations = self._correlations[own].copy()
        correlations[self._columns.n_plain :] = np.inf  # The numbers of cells show none.
        order = np.argsort(-correlations, kind="stable")
        return np.sort(order[is_useful[order]][:_MOST_PREDICTORS])

    @one_blas_thread()
    def _correlate(self) -> np.ndarray:
        """Absolute correlations between the used columns, with labels in their sorted order."""
        sample = self._matrix[:: len(self._matrix) // _COMPARED_ROWS + 1]
        sample = sample / binary_unit(sample)
        n_known = (~np.isnan(sample)).sum(axis=0)
        centred = np.nan_to_num(sample - np.nansum(sample, axis=0) / n_known.clip(1))
        centred /= np.linalg.norm(centred, axis=0).clip(1e-300)
        return np.abs(centred.T @ centred)


def _holds_labels(cells: pl.Series, roles: Roles) -> bool:
    is_text = cells.dtype == pl.String and cells.name not in roles.embeddings
    return is_text and not is_identifier(cells.drop_nulls())
