"""Measure how far apart two tables are in each column, before and after matching."""

import numpy as np
import polars as pl

from nearkin.schema.columns import GAP_LABEL
from nearkin.schema.units import binary_unit
from nearkin.tables.similar.space import TableSpace

BALANCED = 0.1  # standard deviations
# For those who show the result: what a line is called, and the larger of its two differences.
LINE_NAME = pl.concat_str("column", "label", separator=" = ", ignore_nulls=True)
LINE_SIZE = pl.max_horizontal(pl.col("before", "after").abs())

SCHEMA = {"column": pl.String, "label": pl.String, "before": pl.Float64, "after": pl.Float64}


def balance(
    space: TableSpace, matrix: np.ndarray, queries: np.ndarray, positions: np.ndarray
) -> pl.DataFrame:
    """Return the standardised mean differences of the queries in `matrix` from the space's rows.

    `before` is for all of both, and `after` for the pairs of `queries` and `positions`. Both are in
    standard deviations of all the queries, or of the space's rows if the queries do not vary.
    """
    sides = matrix, space.matrix, matrix[queries], space.matrix[positions]
    parts = [pl.DataFrame(schema=SCHEMA)]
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
        part = pl.DataFrame([[name] * len(labels), labels, before, after], SCHEMA, orient="col")
        parts.append(part.filter(spread > 0))
    return pl.concat(parts).fill_nan(None)


def _means(columns: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean and standard deviation, as (columns, 1) and in one unit."""
    known = [values[~np.isnan(values)] for values in columns]
    is_binary = np.isin(known[0], (0, 1)).all() and np.isin(known[1], (0, 1)).all()
    if not is_binary:
        unit = binary_unit(np.concatenate(known[:2]))
        known = [values / unit for values in known]
    means = np.array([[values.mean() if len(values) else np.nan] for values in known])
    spreads = np.array([[values.std(ddof=1) if len(values) > 1 else 0.0] for values in known])
    return means, np.sqrt(means * (1 - means)) if is_binary else spreads


def _shares(columns: list[np.ndarray], n_labels: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each label's share in each column and its standard deviation, as (columns, labels)."""
    counts = np.array([np.bincount(c.astype(np.int64), minlength=n_labels) for c in columns])
    with np.errstate(invalid="ignore"):
        shares = counts / counts.sum(axis=1, keepdims=True)
    return shares, np.sqrt(shares * (1 - shares))
