"""Move a neighbour's target by what the base model expects between it and the query."""

import numpy as np

LARGEST_LOG_GAP = 1.0


def adjustments(
    gaps: np.ndarray, targets: np.ndarray, log_target: bool, largest_log_gap: float
) -> np.ndarray:
    """Return what to add to the neighbours' `targets`, before shrinkage.

    `gaps` are the query's base prediction less each neighbour's. With `log_target` they are
    logarithms of ratios, and count up to `largest_log_gap` either way.
    """
    if log_target:
        return targets * np.expm1(gaps.clip(-largest_log_gap, largest_log_gap))
    return gaps
