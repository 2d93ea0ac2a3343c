"""Find the latitude and the longitude among a table's columns."""

from collections.abc import Collection, Sequence
from typing import Literal

import polars as pl

from nearkin.messages import OptionError, option, remark
from nearkin.schema.identifiers import name_words
from nearkin.schema.names import find_column

Place = tuple[str, str]  # the columns of latitude and longitude
PlaceChoice = str | Sequence[str] | Literal[False] | None

_LATITUDE_WORDS = {"lat", "latitude"}
_LONGITUDE_WORDS = {"lon", "lng", "long", "longitude"}
_RANGES = {"latitude": (-90, 90), "longitude": (-180, 360)}


def find_place(frame: pl.DataFrame, measured: Collection[str], choice: PlaceChoice) -> Place | None:
    """Return the pair that the user chose, or else the first whose names and values say so."""
    if choice is False or (isinstance(choice, str) and choice == "none"):
        return None
    if choice is not None:
        return _chosen_place(frame, measured, choice)
    numbers = [name for name in measured if frame[name].dtype.is_numeric()]
    for place in named_places(numbers):
        if not (fault := _fault(frame, place)):
            return place
        remark(f"{fault}, so {place[0]!r} and {place[1]!r} are measured as plain numbers.")
    return None


def named_places(names: Collection[str]) -> list[Place]:
    """Pair the names that differ only in a word for latitude and one for longitude.

    >>> named_places(["Long", "shop_lat", "Lat", "shop_lng", "long_jump"])
    [('shop_lat', 'shop_lng'), ('Lat', 'Long')]
    """

    def by_other_words(words: set[str]) -> dict[tuple[str, ...], str]:
        split = ((name, name_words(name)) for name in names)
        return {
            tuple(word for word in own if word not in words): name
            for name, own in split
            if words.intersection(own)
        }

    longitudes = by_other_words(_LONGITUDE_WORDS)
    latitudes = by_other_words(_LATITUDE_WORDS)
    return [(name, longitudes[rest]) for rest, name in latitudes.items() if rest in longitudes]


def check_place(frame: pl.DataFrame, place: Place) -> None:
    if fault := _fault(frame, place):
        raise ValueError(f"{fault}. Give degrees, with the latitude first, and gaps where unknown.")


def _chosen_place(
    frame: pl.DataFrame, measured: Collection[str], choice: str | Sequence[str]
) -> Place:
    given = choice.split(",") if isinstance(choice, str) else choice
    if not isinstance(given, Sequence) or len(given) != 2 or given[0] == given[1]:
        raise OptionError(
            f"{option('place', choice)} is not two columns. Name the latitude, then the longitude."
        )
    latitude, longitude = (find_column(name, frame.columns, "place") for name in given)
    for name in (latitude, longitude):
        if name not in measured or not frame[name].dtype.is_numeric():
            raise ValueError(
                f"{option('place')} names {name!r}, which is not among the measured numbers. "
                f"Give it degrees that vary, and include it in {option('columns')}."
            )
    check_place(frame, (latitude, longitude))
    return latitude, longitude


def _fault(frame: pl.DataFrame, place: Place) -> str | None:
    for name, (kind, (low, high)) in zip(place, _RANGES.items(), strict=True):
        degrees = frame[name].cast(pl.Float64)
        if len(outside := degrees.filter(~degrees.is_between(low, high))):
            return f"Column {name!r} holds {outside[0]:g}, which is no {kind}"
    return None
