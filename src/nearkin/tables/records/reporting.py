"""What matching and duplicates take from the user, and say, in the same way."""

from numbers import Real

import numpy as np
import polars as pl

from nearkin.messages import OptionError, option, remark
from nearkin.tables.settings import Settings


def check_within(within: object) -> float:
    """Return the largest distance, which is infinite if none is given."""
    if within is None:
        return np.inf
    if not isinstance(within, Real) or not float(within) >= 0:
        raise OptionError(f"{option('within', within)} is no distance. Use a number from 0 up.")
    return float(within)


def check_for_names(within: float, name: str, settings: Settings) -> None:
    """A distance in kilometres or z-scores would let everything through."""
    if 1 < within < np.inf:
        raise OptionError(
            f"{option('within', f'{within:g}')} is too far: distances run from 0 to 1 where names "
            f"are measured. Use less, or leave the names out with {option('ignore', name)}."
        )
    if settings.metric not in (None, "euclidean", "cosine") or settings.scale == "none":
        remark(f"{option('metric')} and {option('scale')} do nothing where names are measured.")


def verdict_column(are_clear: np.ndarray) -> pl.Series:
    return pl.Series("verdict", ["doubtful", "clear"]).gather(are_clear.astype(np.uint32))
