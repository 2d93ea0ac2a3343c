"""Find a row by its name."""

import polars as pl

from nearkin.messages import listing, option, suggestion
from nearkin.schema.columns import kind_of, label_text
from nearkin.schema.names import label_keys, valid_text


def name_columns(table: pl.DataFrame, identifiers: list[str]) -> list[str]:
    """Return the columns that may hold a row's name, the likeliest first."""
    text = [c for c in table if c.dtype in (pl.String, pl.Categorical) and c.n_unique() > 1]
    by_variety = [c.name for c in sorted(text, key=lambda c: -c.n_unique())]
    worded = [name for name in identifiers if name in by_variety]
    return list(dict.fromkeys(worded + identifiers + by_variety))


def find_row(table: pl.DataFrame, columns: list[str], name: object) -> int:
    """Return the one row called `name`, in any letter case, in the first column that has it."""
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
    wanted = pl.Series([valid_text(str(name))])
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
