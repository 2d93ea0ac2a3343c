"""Decide when two spellings are the same name."""

import unicodedata
from collections.abc import Collection, Iterable

import polars as pl

from nearkin.messages import listing, option, remark, suggestion

# What a type adds to a value: 4.0, 10:30:00.000000, and midnight after a date.
_IDLE_ZEROS = r"^(-?[0-9]+)\.0+$|^([0-9-]{10}) 00:00:00(?:\.0+)?$|(:[0-9]{2}:[0-9]{2})\.0+$"
_LABEL_KEY = (
    pl.first()
    .cast(pl.String)
    .str.normalize("NFKC")
    .str.to_lowercase()
    .str.replace_all(r"\s+", " ")
    .str.strip_chars()
    .str.replace(r"(\w)\.$", "$1")
    .str.replace(_IDLE_ZEROS, "$1$2$3")
)


def label_keys(labels: pl.Series) -> pl.Series:
    """Return keys that ignore letter case, spacing, Unicode form, a full stop and idle zeros."""
    return labels.to_frame().select(_LABEL_KEY).to_series()


def name_key(name: str) -> str:
    """Return a column name's key, which ignores letter case and what parts its words."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("_", " ").casefold().split())


def match_column(wanted: str, names: Collection[str]) -> str | None:
    """Return the column spelled `wanted`, or else the only one spelled nearly so."""
    if wanted in names:
        return wanted
    key = name_key(wanted)
    matches = [name for name in names if name_key(name) == key]
    return matches[0] if len(matches) == 1 else None


def find_column(wanted: object, names: Collection[str], asked_by: str) -> str:
    """Like `match_column`, but a miss is an error that blames the option `asked_by`."""
    found = match_column(valid_text(str(wanted)), names)
    if found is None:
        hint = suggestion(str(wanted), names) or f" The columns are {listing(names, 30)}."
        raise ValueError(f"There is no column {wanted!r} for {option(asked_by)}.{hint}")
    return found


def matching_columns(wanted: str, names: Collection[str]) -> list[str]:
    """Return the columns that one name, or several with commas between, stand for."""
    return [found for part in split_names(wanted, names) if (found := match_column(part, names))]


def split_names(wanted: str, names: Collection[str]) -> list[str]:
    """Split at commas, except in a column's own name."""
    return [wanted] if match_column(wanted, names) is not None else wanted.split(",")


def free_name(name: str, taken: Iterable[str]) -> str:
    """Return `name`, or the first of name_2, name_3, ... that is not taken."""
    used = taken if isinstance(taken, set) else set(taken)
    candidate, copy = name, 1
    while candidate in used:
        copy += 1
        candidate = f"{name}_{copy}"
    return candidate


def distinct_names(titles: Iterable[object]) -> list[str]:
    """Return text that Polars can take for column names. A repeated name gets _2, _3 and so on."""
    wanted = [valid_text(str(title)) for title in titles]
    wanted = [name + "_" if is_pattern(name) else name for name in wanted]
    taken = set(wanted)
    if len(taken) == len(wanted):
        return wanted
    names: dict[str, None] = {}
    for name in wanted:
        own = free_name(name, taken) if name in names else name
        taken.add(own)
        names[own] = None
    return list(names)


def valid_text(text: str) -> str:
    """Spell out lone surrogates, which stand for undecoded bytes and which Polars cannot hold."""
    return text.encode(errors="backslashreplace").decode()


def is_pattern(name: str) -> bool:
    """Tell whether Polars would take a name for a choice of columns."""
    return name == "*" or (name.startswith("^") and name.endswith("$"))


def append_column(frame: pl.DataFrame, column: pl.Series) -> pl.DataFrame:
    """Add a result's column without replacing one of the user's."""
    name = free_name(column.name, frame.columns)
    if name != column.name:
        remark(f"The table has its own {column.name!r}, so the new column is {name!r}.")
    return frame.with_columns(column.rename(name))
