"""Refuse saved data whose parts do not fit together."""

from typing import Any

import numpy as np


def flat(saved: Any, dtype: str, length: int | None = None) -> np.ndarray:
    """A saved array, if it has one dimension, this type and this length."""
    is_flat = isinstance(saved, np.ndarray) and saved.ndim == 1 and saved.dtype == dtype
    require(is_flat and length in (None, len(saved)), "arrays")
    return saved


def require(sound: bool | np.bool_ | np.ndarray, parts: str) -> None:
    if not np.all(sound):
        raise ValueError(f"its {parts} do not fit together")
