"""A fitted table model: the schema and the target around a fitted kNN. It needs no scikit-learn."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from nearkin.schema.columns import Schema
from nearkin.schema.frames import as_frame
from nearkin.schema.matrix import UnseenLabels, to_matrix
from nearkin.schema.names import free_name
from nearkin.schema.roles import Roles
from nearkin.schema.target import Target
from nearkin.tables.explain import column_importances, list_neighbours
from nearkin.tables.knn import FittedKnn
from nearkin.tables.settings import Settings


@dataclass
class TableModel:
    """Its methods take the matrix that `read` makes of new rows."""

    settings: Settings
    schema: Schema  # of all the training table's columns
    roles: Roles
    target_name: str | None  # if the target was one of those columns
    target: Target
    knn: FittedKnn
    rows: np.ndarray  # the training table's number for each of the kNN's rows
    row_names: pl.Series | None  # and its identifier

    @cached_property
    def feature_names(self) -> list[str]:
        return [name for name in self.schema.names if name != self.target_name]

    @cached_property
    def importances(self) -> dict[str, float]:
        """Each used column's share of the influence."""
        return dict(zip(self.roles.used, column_importances(self.knn).tolist(), strict=True))

    def read(self, X: Any, unseen: UnseenLabels | None = None) -> np.ndarray:
        """Labels that training lacked get a remark, unless the caller counts them in `unseen`."""
        counter = UnseenLabels() if unseen is None else unseen
        matrix = to_matrix(as_frame(X, self.feature_names), self.schema, self.roles, counter)
        if unseen is None:
            counter.report()
        return matrix

    def predict(self, matrix: np.ndarray, own: np.ndarray | None = None) -> pl.Series:
        return self.target.decode(self.knn.predict(matrix, own))

    def intervals(self, matrix: np.ndarray, coverage: float) -> np.ndarray:
        with np.errstate(over="ignore"):  # An interval may reach past the largest float.
            return self.knn.intervals(matrix, coverage) * self.target.unit

    def explain(self, matrix: np.ndarray) -> pl.DataFrame:
        lines = list_neighbours(self.knn, matrix)
        found = lines["row"].to_numpy()
        lines = lines.with_columns(
            row=self.rows[found],
            target=self.target.decode(self.knn.targets[found]),
            adjustment=pl.col("adjustment") * self.target.unit,
        )["query", "row", "distance", "weight", "target", "adjustment"]
        if self.row_names is None:
            return lines
        name = free_name(self.row_names.name, lines.columns)
        return lines.insert_column(2, self.row_names.gather(found).rename(name))
