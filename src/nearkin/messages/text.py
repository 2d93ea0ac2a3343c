"""Put users' names and values into sentences."""

from collections.abc import Iterable
from difflib import get_close_matches


def listing(items: Iterable[object], limit: int = 8) -> str:
    """Join the first few items, quoting text."""
    shown = [repr(item) if isinstance(item, str) else str(item) for item in items]
    rest = f" and {len(shown) - limit:,} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggestion(wanted: str, known: Iterable[str]) -> str:
    """Return ' Did you mean ...?' for the near matches, or nothing if there are none."""
    spellings = {name.casefold(): name for name in known}
    key = wanted.casefold()
    partial = [name for name in spellings if len(key) > 2 and key in name][:3]
    close = list(dict.fromkeys(partial + get_close_matches(key, spellings, cutoff=0.7)))[:3]
    return f" Did you mean {' or '.join(repr(spellings[name]) for name in close)}?" if close else ""
