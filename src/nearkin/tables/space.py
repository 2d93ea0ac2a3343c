"""A training table in the textbook encoding, indexed."""

from numbers import Integral

import numpy as np
import polars as pl

from nearkin.messages import OptionError, check_choice, counted, option, remark
from nearkin.search import Index
from nearkin.tables.cells import CellReader
from nearkin.tables.encoding import TextbookEncoder
from nearkin.tables.roles import Roles

DEFAULT_K = 5
# The metrics that mean something for encoded rows and need no parameter.
_METRICS = (
    "euclidean",
    "manhattan",
    "chebyshev",
    "cosine",
    "correlation",
    "hamming",
    "canberra",
    "braycurtis",
    "jaccard",
)


def check_k(k: int | None, available: int) -> int:
    """Return `k`, or by default 5 as far as the rows allow."""
    if k is None:
        k = max(1, min(DEFAULT_K, available))
    if not isinstance(k, Integral) or isinstance(k, bool) or k < 1:
        raise OptionError(f"{option('k', k)} is not a count of neighbours. Use 1 or more.")
    if k > available:
        remedy = f"Use {option('k', available)} or less, or add" if available else "Add"
        raise ValueError(
            f"{option('k', k)} asks for more neighbours than the "
            f"{counted(available, 'row')} to choose from. {remedy} rows."
        )
    return int(k)


def textbook_index(
    cells: np.ndarray,
    reader: CellReader,
    metric: str | None,
    scale: str | None,
    device: str,
    copies: np.ndarray | None = None,
) -> tuple[TextbookEncoder, Index]:
    check_choice("scale", scale, ("z", "none"))
    check_choice("device", device, ("cpu", "cuda"))
    check_choice("metric", metric, _METRICS)
    metric = metric or "euclidean"
    encoder = TextbookEncoder.learn(
        cells, reader, scale=scale != "none", metric=metric, copies=copies
    )
    return encoder, encoder.index(cells, metric, device)


class TableSpace:
    """Searches a table's rows. `rows` holds the table's row number for each indexed point."""

    def __init__(
        self,
        frame: pl.DataFrame,
        roles: Roles,
        *,
        metric: str | None,
        scale: str | None,
        missing: str,
        device: str,
    ) -> None:
        frame, self.rows = eligible_rows(frame[roles.used], missing)
        self.reader = CellReader.learn(frame, roles)
        cells = self.reader.read(frame)
        self.encoder, self.index = textbook_index(cells, self.reader, metric, scale, device)

    def nearest(self, frame: pl.DataFrame, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the distances and row numbers of exactly k neighbours, ties in row order."""
        distances, found = self.index.search(self.encoder.place(self.reader.read(frame))[0], k=k)
        return distances, self.rows[found]


def eligible_rows(frame: pl.DataFrame, missing: str) -> tuple[pl.DataFrame, np.ndarray]:
    """Return the rows that may be neighbours, and their numbers."""
    check_choice("missing", missing, ("mean", "drop"))
    if missing != "drop":
        return frame, np.arange(frame.height)
    rows = frame.select(pl.all_horizontal(pl.all().is_not_null())).to_series().arg_true()
    if rows.is_empty():
        worst = max(frame, key=pl.Series.null_count).name
        raise ValueError(
            f"Every row has a gap, so {option('missing', 'drop')} leaves none. Use "
            f"{option('missing', 'mean')}, or {option('ignore', worst)}, which has the most."
        )
    if len(rows) < frame.height:
        remark(
            f"Dropped {counted(frame.height - len(rows), 'row')} with gaps; {len(rows):,} remain."
        )
    return frame[rows], rows.to_numpy().astype(np.int64)
