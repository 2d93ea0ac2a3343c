"""Shorten users' labels, so that those that differ still do."""

from collections import Counter
from collections.abc import Iterable

from nearkin.messages.numbers import cell_text
from nearkin.messages.text import printable

LONGEST_LABEL = 80
_CONTEXT = 4  # characters kept on each side of the place where two labels part


def shortened(values: Iterable[object], most: int = LONGEST_LABEL) -> list[str]:
    """Write each value on one line of about `most` characters. A gap is empty.

    >>> shortened(["Department of Public Works", "Department of Public Health", "Police"], 16)
    ['Depar…Works', 'Depar…Health', 'Police']
    """
    texts = [" ".join(cell_text(value).split()) for value in values]
    ordered = sorted(set(texts))
    short = {}
    seen: Counter[str] = Counter()
    for place, text in enumerate(ordered):
        cut = text
        if len(text) > most:
            beside = ordered[max(place - 1, 0) : place] + ordered[place + 1 : place + 2]
            shared = max((_shared_length(text, other) for other in beside), default=0)
            cut = _cut(text, shared, most)
        cut = printable(cut)
        seen[cut] += 1
        short[text] = cut if seen[cut] == 1 else f"{cut} ({seen[cut]})"
    return [short[text] for text in texts]


def _shared_length(one: str, other: str) -> int:
    places = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(places, min(len(one), len(other)))


def _cut(text: str, shared: int, most: int) -> str:
    """Keep the start, and what follows the `shared` characters that another text has too."""
    if shared + _CONTEXT < most:
        return text[: most - 1] + "…"
    word_start = text.rfind(" ", 0, shared) + 1
    rest = text[max(word_start, shared - _CONTEXT) :]
    head = text[: most // 3]
    room = most - len(head) - 1
    return f"{head}…{rest if len(rest) <= room else rest[: room - 1] + '…'}"
