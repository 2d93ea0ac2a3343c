"""A training table, encoded and indexed."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral

import numpy as np
import polars as pl

from nearkin.search import Index
from nearkin.table_io.messages import OptionError, check_choice, counted, option, remark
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

# Scaling rounds, so rows that are equally far in the table can differ in the last digits.
_TIE_TOLERANCE = 1e-10
# Every training row may tie, so this bounds queries x rows in one search for ties.
_PAIRS_AT_ONCE = 4_000_000


@dataclass
class Neighbourhoods:
    """The neighbours of some queries: query i owns entries `starts[i]:starts[i + 1]`."""

    queries: np.ndarray
    starts: np.ndarray
    rows: np.ndarray
    distances: np.ndarray
    shares: np.ndarray  # 1, or less for the rows that share the k-th place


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
        check_choice("scale", scale, ("z", "none"))
        check_choice("missing", missing, ("mean", "drop"))
        check_choice("device", device, ("cpu", "cuda"))
        check_choice("metric", metric, _METRICS)
        metric = metric or "euclidean"
        frame = frame[roles.used]
        self.rows = np.arange(frame.height)
        if missing == "drop":
            self.rows = _complete_rows(frame)
            frame = frame[self.rows]
        self.encoder = TextbookEncoder(frame, roles, scale=scale != "none", metric=metric)
        points = self.encoder.points(self.encoder.encode(frame))
        self.index = Index(points, metric=metric, device=device)

    def nearest(self, frame: pl.DataFrame, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the distances and row numbers of exactly k neighbours, ties in row order."""
        distances, found = self.index.search(self.encoder.points(self.encoder.encode(frame)), k=k)
        return distances, self.rows[found]

    def neighbourhoods(self, encoded: np.ndarray, k: int) -> Iterator[Neighbourhoods]:
        """Yield each query's k nearest rows, with the k-th place shared by all rows tied for it."""
        n_rows = len(self.rows)
        distances, found = self.index.search(self.encoder.points(encoded), k=min(k + 1, n_rows))
        edges = distances[:, k - 1]
        reach = edges * (1 + _TIE_TOLERANCE)
        tied = distances[:, k] <= reach if k < n_rows else np.zeros(len(edges), bool)
        if len(clear := np.flatnonzero(~tied)):
            yield Neighbourhoods(
                clear,
                np.arange(len(clear) + 1) * k,
                self.rows[found[clear, :k].ravel()],
                distances[clear, :k].ravel(),
                np.ones(len(clear) * k),
            )
        crowded, step = np.flatnonzero(tied), max(1, _PAIRS_AT_ONCE // n_rows)
        for start in range(0, len(crowded), step):
            queries = crowded[start : start + step]
            graph = self.index.within(self.encoder.points(encoded[queries]), radius=reach[queries])
            starts = graph.indptr.astype(np.int64)
            counts = np.diff(starts)
            edge = np.repeat(edges[queries], counts)
            on_edge = graph.data >= edge * (1 - _TIE_TOLERANCE)
            n_tied = np.add.reduceat(on_edge, starts[:-1], dtype=np.int64)
            share = np.repeat((k - (counts - n_tied)) / n_tied, counts)
            yield Neighbourhoods(
                queries,
                starts,
                self.rows[graph.indices],
                np.where(on_edge, edge, graph.data),
                np.where(on_edge, share, 1.0),
            )


def _complete_rows(frame: pl.DataFrame) -> np.ndarray:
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
    return rows.to_numpy().astype(np.int64)
