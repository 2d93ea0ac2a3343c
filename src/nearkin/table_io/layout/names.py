"""Turn a header's titles into the names of columns."""

import unicodedata
from collections.abc import Sequence

import polars as pl

from nearkin.messages import listing, remark
from nearkin.schema.names import distinct_names, is_pattern
from nearkin.schema.parsing.labels import unguarded


def column_names(titles: Sequence[str | None]) -> list[str]:
    """Return tidy, distinct names; an untitled column is named for its position."""
    plain = unguarded(pl.Series(titles, dtype=pl.String))
    wanted = [
        " ".join(unicodedata.normalize("NFC", title or "").split()) or f"column_{position}"
        for position, title in enumerate(plain, 1)
    ]
    names = distinct_names(wanted)
    if patterns := [name for name in wanted if is_pattern(name)]:
        remark(
            f"Added '_' to the column names {listing(patterns)}, which Polars takes as patterns."
        )
    changes = zip(wanted, names, strict=True)
    if renamed := [new for old, new in changes if new not in (old, f"{old}_")]:
        remark(f"Some column names are repeated; the later ones are now {listing(renamed)}.")
    return names
