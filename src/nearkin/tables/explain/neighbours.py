"""List the rows behind each prediction, in lines that add up to it."""

import numpy as np
import polars as pl

from nearkin.tables.knn import FittedKnn
from nearkin.tables.vote import Vote
from nearkin.voting.ties import distinct_rows

_LARGEST_LISTED_TIE = 50
_LISTED_OF_A_LARGER = 10
_LINE = {
    "query": pl.Int64,
    "row": pl.Int64,
    "distance": pl.Float64,
    "weight": pl.Float64,
    "target": pl.Float64,
    "adjustment": pl.Float64,
    "count": pl.Int64,
}


def list_neighbours(knn: FittedKnn, matrix: np.ndarray, n_single: int) -> pl.DataFrame:
    """Return a line for each query and neighbour, in the kNN's own row numbers and unit.

    Most of a large tie is summed up in lines without a `row`: one for numbers, or one for each
    class. So are the kNN's pools, which follow its `n_single` rows.
    """
    firsts, twins = distinct_rows(matrix)
    parts = [_lines(vote, n_single) for vote in knn.votes(matrix[firsts])]
    lines = pl.concat([pl.DataFrame(schema=_LINE), *parts])
    lines = lines.sort("query", "distance", "row", "target", nulls_last=True)
    sizes = np.bincount(lines["query"].to_numpy(), minlength=len(firsts))
    queries = np.repeat(np.arange(len(matrix)), sizes[twins])
    own_starts = sizes[twins].cumsum() - sizes[twins]
    shifts = (sizes.cumsum() - sizes)[twins] - own_starts
    return lines[np.arange(len(queries)) + shifts[queries]].with_columns(query=queries)


def _lines(vote: Vote, n_single: int) -> pl.DataFrame:
    found = vote.found
    is_pool = found.rows >= n_single
    counts = np.where(is_pool, 1 if vote.counts is None else vote.counts, 1).astype(np.int64)
    is_tied = found.distances == found.spread(vote.reaches())
    is_large = is_tied & found.spread(found.total(counts * is_tied) > _LARGEST_LISTED_TIE)
    is_candidate = is_large & ~is_pool
    rank = is_candidate.cumsum()
    rank -= found.spread((rank - is_candidate)[found.starts[:-1]])
    is_summed = is_pool | (is_large & (rank > _LISTED_OF_A_LARGER))

    columns = [found.spread(found.queries), found.rows, found.distances, vote.weights]
    columns += [vote.targets.astype(np.float64), vote.adjustments, counts]
    lines = pl.DataFrame(columns, _LINE, orient="col")
    if not is_summed.any():
        return lines
    return pl.concat(
        [lines.filter(~is_summed), _summed(lines.filter(is_summed), vote.n_classes > 0)]
    )


def _summed(lines: pl.DataFrame, by_class: bool) -> pl.DataFrame:
    """Sums are NumPy's, since Polars adds in an order that depends on its threads."""
    keys = lines["query", "distance", "target"] if by_class else lines["query", "distance"]
    firsts, line_of_row = distinct_rows(keys.to_numpy())
    weights = lines["weight"].to_numpy()
    totals = np.bincount(line_of_row, weights)

    def mean(name: str) -> np.ndarray:
        return np.bincount(line_of_row, weights * lines[name].to_numpy()) / totals.clip(1e-300)

    return lines[firsts].with_columns(
        row=pl.lit(None, pl.Int64),
        weight=totals,
        target=pl.col("target") if by_class else mean("target"),
        adjustment=mean("adjustment"),
        count=np.bincount(line_of_row, lines["count"].to_numpy()).astype(np.int64),
    )
