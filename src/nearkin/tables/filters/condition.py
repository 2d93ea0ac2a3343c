"""Evaluate a SQL condition on a table's rows.

Polars' SQL can read files, through table functions in subqueries, and does so while it parses. So
it never sees the user's text: that is split into tokens and written anew, with the table's columns
under names of our own, and without comments, escapes, subqueries or table functions.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime

import numpy as np
import polars as pl

from nearkin.messages import OptionError, listing, option, quietly, suggestion
from nearkin.schema.columns import Column
from nearkin.schema.matrix import label_codes
from nearkin.schema.names import match_column, valid_text
from nearkin.schema.table import Table, as_table

_TOKEN = re.compile(
    r"""\s*(
        '(?:[^'\\]|''|\\[^'])*'  # text
      | "(?:[^"]|"")*" | `[^`]*`  # a quoted name
      | (?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?!\w)  # a number
      | \w[\w.]*  # a name or a keyword
      | <=> | [<>!=]= | <> | :: | \|\| | !?~\*? | [-+*/%<>=(),\[\]]
    )""",
    re.VERBOSE,
)
_KEYWORDS = {"and", "or", "not", "in", "is", "null", "like", "ilike", "between", "true", "false"}
_SUBQUERY = re.compile(r"select|with|values|table|read_.*")
_BEFORE_A_VALUE = {"=", "==", "!=", "<>", "<", "<=", ">", ">=", "between", "and", "(", ","}
_FLAGS = pl.Series(["false", "true"])


def passing_rows(table: Table, where: str) -> np.ndarray:
    """Mark the rows for which the condition is true. With a gap in a comparison, it is not."""
    with _blaming(where, table.frame.columns):
        return _evaluate(table, _tokens(valid_text(where)))


@contextmanager
def _blaming(where: object, known: list[str]) -> Iterator[None]:
    if not isinstance(where, str):
        raise OptionError(f"{option('where')} takes SQL as text, such as 'age < 25'.")
    try:
        yield
    except (ValueError, pl.exceptions.PolarsError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise ValueError(
            f"Cannot use {option('where', where)}: {cause}{'' if cause.endswith('?') else '.'} "
            f"Put text in single quotes, and a name with spaces in double quotes. "
            f"The columns are {listing(known, 40)}."
        ) from None


def condition_columns(where: str, known: list[str]) -> list[str]:
    """Return the columns that a condition reads."""
    with _blaming(where, known):
        columns = _columns_named(_tokens(valid_text(where)), known)
    return list(dict.fromkeys(name for name in columns if name is not None))


def typed(table: Table, names: list[str]) -> Table:
    """Read the text of columns that are not measured, as that of the others was."""
    with quietly():
        return as_table(table, lambda _: names)


def _tokens(text: str) -> list[str]:
    tokens, position = [], 0
    while rest := text[position:].strip():
        if not (found := _TOKEN.match(text, position)):
            raise ValueError(f"it makes no sense from {rest[:20]!r} on")
        tokens.append(found[1])
        position = found.end()
    return tokens


def _evaluate(table: Table, tokens: list[str]) -> np.ndarray:
    known = table.frame.columns
    columns = _columns_named(tokens, known)
    names = list(dict.fromkeys(name for name in columns if name is not None))
    table = typed(table, names)
    aliases = {name: f"column {number}" for number, name in enumerate(names)}

    words = []
    compared: Column | None = None
    for token, before, name in zip(tokens, ["", *map(str.lower, tokens)], columns, strict=False):
        if name is not None:
            compared = table.schema[name]
            token = f'"{aliases[name]}"'
        elif _SUBQUERY.fullmatch(token.lower()) or (before, token.lower()) == ("(", "from"):
            raise ValueError(f"a condition sees only this table, so it has no {token!r}")
        elif token.startswith("'") and compared and before in _BEFORE_A_VALUE:
            token = _literal(token, compared)
        words.append(token)

    # The brackets keep a stray last word from being taken for an alias.
    condition = pl.sql_expr(f"({' '.join(words)})")
    if unknown := [n for n in condition.meta.root_names() if n not in aliases.values()]:
        raise _no_such_column(unknown[0], known)
    cells = pl.DataFrame({alias: _comparable(table.frame[name]) for name, alias in aliases.items()})
    passes = cells.select(condition).to_series()
    if passes.dtype != pl.Boolean or len(passes) not in (1, table.frame.height):
        raise ValueError("it is not true or false for each row")
    return np.broadcast_to(passes.fill_null(False).to_numpy(), table.frame.height)


def _columns_named(tokens: list[str], known: list[str]) -> list[str | None]:
    padded = ["", *map(str.lower, tokens), ""]
    return [
        _column_named(token, before, after, known)
        for token, before, after in zip(tokens, padded, padded[2:], strict=False)
    ]


def _column_named(token: str, before: str, after: str, known: list[str]) -> str | None:
    if token[0] in '"`':
        name = token[1:-1].replace('""', '"')
        if (found := match_column(name, known)) is None:
            raise _no_such_column(name, known)
        return found
    is_word = token[0].isalpha() or token[0] == "_"
    # A column may be called date or year, which SQL also has for types and parts of dates.
    is_syntax = before in ("as", "::") or after in ("(", "from") or after.startswith("'")
    if not is_word or is_syntax or token.lower() in _KEYWORDS:
        return None
    return match_column(token, known)


def _no_such_column(name: str, known: list[str]) -> ValueError:
    return ValueError(f"there is no column {name!r}.{suggestion(name, known)}")


def _literal(token: str, column: Column) -> str:
    """Write text as the date or the flag that it stands for beside this column."""
    text = token[1:-1]
    if column.kind == "flag":
        code = label_codes(pl.Series([text]), replace(column, labels=_FLAGS))[0]
        if not code < len(_FLAGS):
            raise ValueError(f"{column.name!r} is true or false, and {token} is neither")
        return _FLAGS[int(code)]
    if column.kind == "date" and re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([ T][0-9:.]+)?", text):
        return f"timestamp '{datetime.fromisoformat(text).isoformat(' ')}'"
    return token


def _comparable(cells: pl.Series) -> pl.Series:
    """Dates become times on their own clock, and categories text."""
    if cells.dtype == pl.Date:
        return cells.cast(pl.Datetime("us"))
    if cells.dtype == pl.Datetime:
        return cells.dt.replace_time_zone(None).dt.cast_time_unit("us")
    return cells.cast(pl.String) if cells.dtype == pl.Categorical else cells
