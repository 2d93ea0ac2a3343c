"""Find a row by its name."""

from numbers import Integral

import polars as pl

from nearkin.messages import listing, option, remark, suggestion
from nearkin.schema.columns import kind_of, label_text
from nearkin.schema.frames import index_label
from nearkin.schema.names import label_keys, valid_text
from nearkin.tables.similar.results import RowLabels


def name_columns(table: pl.DataFrame, identifiers: list[str]) -> list[str]:
    """Return the columns that may hold a row's name, the likeliest first."""
    text = [c for c in table if c.dtype in (pl.String, pl.Categorical) and c.n_unique() > 1]
    by_variety = [c.name for c in sorted(text, key=lambda c: -c.n_unique())]
    worded = [name for name in identifiers if name in by_variety]
    return list(dict.fromkeys(worded + identifiers + by_variety))


def find_row(table: pl.DataFrame, columns: list[str], labels: RowLabels, name: object) -> int:
    """Return the one row called `name`, in the first column that has it, or else in the index."""
    has_numbers_for_names = any(table[column].dtype.is_numeric() for column in columns)
    index = labels.values
    if index is None or (has_numbers_for_names and not labels.differ_from_numbers):
        return _find_in(table, columns, name)
    if index.name not in table:
        table = table.with_columns(index)
    row = _find_in(table, list(dict.fromkeys([*columns, index.name])), name)
    if has_numbers_for_names and index.dtype.is_integer() and isinstance(name, Integral):
        labelled = (index == int(name)).arg_true()
        if len(labelled) and row not in labelled:
            remark(
                f"Took {name} from the table's column of names. "
                f"For the row with that label in the index, use {option('row', labelled[0])}."
            )
    return row


def _find_in(table: pl.DataFrame, columns: list[str], name: object) -> int:
    """Letter case counts only where it tells rows apart."""
    if not columns:
        raise ValueError(
            f"No column holds names, so {name!r} cannot be found. Choose the row with "
            f"{option('row')}, or the column of names with {option('id')}."
        )
    if unfit := [column for column in columns if kind_of(table[column].dtype) == "other"]:
        raise ValueError(
            f"Column {unfit[0]!r} holds neither text, numbers nor dates, so {name!r} cannot be "
            f"found in it. Make it text, or choose the row with {option('row')}."
        )
    wanted = pl.Series([valid_text(index_label(name))])
    for column in columns:
        cells = label_text(table[column])
        rows = (cells == wanted[0]).arg_true()
        if rows.is_empty():
            rows = (label_keys(cells) == label_keys(wanted)[0]).arg_true()
        if len(rows) == 1:
            return rows[0]
        if len(rows) > 1:
            raise ValueError(
                f"{len(rows):,} rows have {name!r} in {column!r}: "
                f"{_describe(table.drop(column), rows)}. "
                f"Choose one, as in {option('row', rows[0])}."
            )
    known = pl.concat([label_text(table[column]).rename("") for column in columns[:3]]).drop_nulls()
    hint = suggestion(str(name), known.unique(maintain_order=True).head(100_000))
    raise ValueError(
        f"No row is named {name!r} in {listing(columns, 3)}."
        + (hint or f" Check the spelling, or use {option('row')} or {option('id')}.")
    )


def _describe(table: pl.DataFrame, rows: pl.Series) -> str:
    """List the rows, each with the first cells in which they differ."""
    shown = table[rows.head(10)] if table.width else table
    telling = [c for c in shown if kind_of(c.dtype) != "other" and c.n_unique() > 1][:2]
    described = [
        f"row {row}" + (f" ({', '.join(f'{c.name} {c[i]}' for c in telling)})" if telling else "")
        for i, row in enumerate(rows.head(10))
    ]
    return ", ".join(described) + (" and others" if len(rows) > 10 else "")
