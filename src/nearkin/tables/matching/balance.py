"""Say how well two tables match: the distances, and each column's balance."""

import numpy as np
import polars as pl

from nearkin.messages import counted, listing, remark
from nearkin.schema.columns import GAP_LABEL
from nearkin.tables.similar.space import TableSpace

_SCHEMA = {"column": pl.String, "label": pl.String, "before": pl.Float64, "after": pl.Float64}


def report_distances(distances: np.ndarray, unit: str) -> None:
    """`distances` is (queries, k), with infinity where a match is lacking."""
    is_matched = np.isfinite(distances)
    n_queries, k = distances.shape
    lonely = np.flatnonzero(~is_matched[:, 0])
    text = f"Matched {n_queries - len(lonely):,} of {counted(n_queries, 'row')}."
    if is_matched.any():
        least, median, most, largest = (
            f"{value:,.0f}" if 1e3 <= value < 1e13 else f"{value:.3g}"
            for value in np.quantile(distances[is_matched], [0, 0.5, 0.9, 1])
        )
        text += f" Distances{unit}: least {least}, median {median}, 90% to {most}, most {largest}."
    remark(text)
    if len(lonely):
        remark(f"No match for {'row' if len(lonely) == 1 else 'rows'} {listing(lonely.tolist())}.")
    if n_short := int(np.count_nonzero(is_matched[:, 0] & ~is_matched[:, -1])):
        remark(f"{counted(n_short, 'row')} got fewer matches than {k}.")


def balance(
    space: TableSpace, matrix: np.ndarray, queries: np.ndarray, positions: np.ndarray
) -> pl.DataFrame:
    """Return the standardised mean differences of the queries in `matrix` from the space's rows.

    `before` is for all of both, and `after` for the pairs of `queries` and `positions`. Both are in
    standard deviations of all the queries, or of the space's rows if the queries do not vary.
    """
    sides = matrix, space.matrix, matrix[queries], space.matrix[positions]
    parts = [pl.DataFrame(schema=_SCHEMA)]
    for at, name in enumerate(space.roles.numbers + space.roles.categories):
        columns = [side[:, at] for side in sides]
        labels: list[str | None] = [None]
        if name in space.roles.categories:
            known = space.schema.labels(name).replace(GAP_LABEL, "(empty)")
            labels = [*known, "(others)"]
            means, spreads = _shares(columns, len(labels))
        else:
            means, spreads = _means(columns)
        spread = np.where(spreads[0] > 0, spreads[0], spreads[1])
        with np.errstate(invalid="ignore", divide="ignore"):
            before, after = (means[0::2] - means[1::2]) / spread
        part = pl.DataFrame([[name] * len(labels), labels, before, after], _SCHEMA, orient="col")
        parts.append(part.filter(spread > 0))
    return pl.concat(parts).fill_nan(None)


def _means(columns: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean and standard deviation, as (columns, 1)."""
    known = [values[~np.isnan(values)] for values in columns]
    means = np.array([[values.mean() if len(values) else np.nan] for values in known])
    spreads = np.array([[values.std(ddof=1) if len(values) > 1 else 0.0] for values in known])
    is_binary = np.isin(known[0], (0, 1)).all() and np.isin(known[1], (0, 1)).all()
    return means, np.sqrt(means * (1 - means)) if is_binary else spreads


def _shares(columns: list[np.ndarray], n_labels: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each label's share in each column and its standard deviation, as (columns, labels)."""
    counts = np.array([np.bincount(c.astype(np.int64), minlength=n_labels) for c in columns])
    with np.errstate(invalid="ignore"):
        shares = counts / counts.sum(axis=1, keepdims=True)
    return shares, np.sqrt(shares * (1 - shares))
