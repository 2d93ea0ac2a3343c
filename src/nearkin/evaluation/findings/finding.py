"""What a finding is, and the limits that all findings share."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from nearkin.messages import listing

FEW_TEST_ROWS = 30
LONGEST_NAME = 60


@dataclass(frozen=True)
class Finding:
    kind: str
    tone: Literal["warning", "note"]
    title: str
    text: str


def names(values: Iterable[object]) -> str:
    """List the first few of a user's columns or classes."""

    def short(value: object) -> object:
        if isinstance(value, int | float):
            return value
        return str(value)[:LONGEST_NAME] + "…" * (len(str(value)) > LONGEST_NAME)

    return listing(map(short, values), 3)
