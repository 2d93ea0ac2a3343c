"""A table in the textbook encoding, indexed."""

import numpy as np
import polars as pl

from nearkin.schema.matrix import MatrixColumns, UnseenLabels, to_matrix
from nearkin.schema.roles import Roles
from nearkin.schema.table import Table
from nearkin.tables.rows.gaps import eligible_rows
from nearkin.tables.settings import Settings
from nearkin.tables.textbook import TextbookEncoder


class TableSpace:
    """Searches a table's rows. `rows` holds the table's row number for each indexed point."""

    def __init__(self, table: Table, roles: Roles, settings: Settings) -> None:
        frame, self.rows = eligible_rows(table.frame[roles.used], settings.missing)
        self.roles = roles
        self.schema = table.schema.with_labels(frame, roles.categories)
        matrix = self.read(frame)
        self.encoder = TextbookEncoder.fit(matrix, MatrixColumns.of(self.schema, roles), settings)
        self.index = self.encoder.index(matrix, settings)

    def read(self, frame: pl.DataFrame, unseen: UnseenLabels | None = None) -> np.ndarray:
        return to_matrix(frame, self.schema, self.roles, unseen)

    def nearest(self, matrix: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the distances and row numbers of exactly k neighbours, ties in row order."""
        distances, found = self.index.search(self.encoder.transform(matrix)[0], k=k)
        return distances, self.rows[found]
