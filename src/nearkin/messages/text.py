"""Put users' names and values into sentences."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from nearkin.messages.numbers import cell_text

_CONTROLS = re.compile(
    r"[\x00-\x1f\x7f-\x9f"  # move the cursor or restyle a terminal
    r"\u2028-\u202e\u2066-\u2069"  # break the line or turn its direction
    r"\ud800-\udfff\ufffe\uffff]"  # are no text in UTF-8 or XML
)


def printable(text: str) -> str:
    """Spell out control characters, so that a user's text stays text in a terminal or a page."""
    if text.isprintable():
        return text
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def clipped(value: object, most: int = 60) -> str:
    """Write a user's value as one printable line of at most `most` characters."""
    text = printable(cell_text(value)[: most + 1])
    return text if len(text) <= most else text[: most - 1] + "…"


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
