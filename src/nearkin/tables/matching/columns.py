"""Pair the columns of two tables."""

from collections.abc import Collection, Mapping

import polars as pl

from nearkin.messages import OptionError, option
from nearkin.schema.frames import matching_names
from nearkin.schema.names import find_column, match_column
from nearkin.schema.places import Place, named_places

On = Mapping[str, str] | None  # from the other table's names to the fitted table's


def paired_columns(
    other: pl.DataFrame, known: Collection[str], on: On, place: Place | None
) -> dict[str, str]:
    """Map the fitted table's names to the other's: as `on` says, by name, or as one place."""
    if on is not None and not isinstance(on, Mapping):
        raise OptionError(f"{option('on', on)} is not a mapping, such as {{'firm': 'company'}}.")
    theirs = other.columns
    pairs = {}
    for first, second in (on or {}).items():
        if not (match_column(str(first), theirs) and match_column(str(second), known)):
            is_reversed = match_column(str(second), theirs) and match_column(str(first), known)
            first, second = (second, first) if is_reversed else (first, second)
        name = find_column(second, known, "on")
        if name in pairs:
            raise OptionError(f"{option('on')} pairs {name!r} with two columns. Choose one.")
        pairs[name] = find_column(first, theirs, "on")
    free = [name for name in theirs if name not in pairs.values()]
    pairs |= matching_names([name for name in known if name not in pairs], free)
    if place and not all(name in pairs for name in place):
        taken = {given for name, given in pairs.items() if name not in place}
        for own in named_places([name for name in theirs if name not in taken])[:1]:
            pairs = dict(zip(place, own, strict=True)) | pairs
    return pairs
