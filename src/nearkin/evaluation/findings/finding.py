"""What a finding is, and the limits that all findings share."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from nearkin.messages import listing, shortened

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
    values = list(values)
    labels = zip(values, shortened(values, LONGEST_NAME), strict=True)
    # `listing` spells out control characters itself, so a name that fits goes in as it is.
    return listing((value if _fits(value) else short for value, short in labels), 3)


def _fits(value: object) -> bool:
    return isinstance(value, int | float | str) and len(str(value)) <= LONGEST_NAME
