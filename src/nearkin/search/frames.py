"""Match a frame's columns by name, whichever library it comes from."""

from typing import Any

Names = tuple[str, ...]


def column_names(data: Any) -> Names | None:
    """The names of a frame's columns. Anything else has none, nor has a frame that repeats one."""
    labels = labels_of(data)
    names = () if labels is None else tuple(map(str, labels))
    return names if names and len(set(names)) == len(names) else None


def in_order(data: Any, names: Names | None, known_as: str) -> Any:
    """Those columns of a frame, in that order. What has no names is left to go by position."""
    if names is None:
        return data
    is_row = getattr(data, "ndim", None) == 1 and hasattr(data, "keys")  # As from frame.iloc[0].
    labels = list(data.keys()) if is_row else labels_of(data)
    if labels is None or (given := tuple(map(str, labels))) == names:
        return data
    label_of = dict(zip(given, labels, strict=True))
    missing = [name for name in names if name not in label_of]
    if not missing:
        chosen = [label_of[name] for name in names]
        return data.select(chosen) if hasattr(data, "column_names") else data[chosen]
    is_column = is_row and not label_of.keys() & set(names)
    if is_column or _are_positions(given) or _are_positions(names):
        return data
    raise ValueError(
        f"{known_as} has no column {missing[0]!r}. Give the columns of the rows to compare "
        "with, or an array, whose columns go by position."
    )


def labels_of(data: Any) -> list[Any] | None:
    """Arrow calls them `column_names`, and the others `columns`."""
    attribute = "column_names" if hasattr(type(data), "column_names") else "columns"
    return list(getattr(data, attribute)) if hasattr(type(data), attribute) else None


def _are_positions(names: Names) -> bool:
    """Whether these are what pandas or Polars calls the columns of a bare array."""
    return all(name.removeprefix("column_") == str(place) for place, name in enumerate(names))
