"""Take the bootstrap samples of scikit-learn's bagging as rows, not as weights.

Bagging resamples the rows for scikit-learn's own neighbours estimators. To an estimator that takes
`sample_weight` it gives each row's number of draws in that place. As weights, those would spread
the vote over more distinct rows than k draws have, which costs accuracy. Bagging is also the only
caller that passes `check_input` wherever `fit` has it, and that tells the two apart.
"""

import numpy as np
from numpy.typing import ArrayLike


def drawn_rows(
    sample_weight: ArrayLike | None, check_input: bool | None, metric: object
) -> np.ndarray | None:
    """Return the row number of each draw if bagging calls `fit`, and otherwise None."""
    # Precomputed queries have a column for every row, drawn or not.
    if check_input is None or sample_weight is None or metric == "precomputed":
        return None
    counts = np.asarray(sample_weight)
    return np.repeat(np.arange(len(counts)), counts) if counts.dtype.kind in "iu" else None
