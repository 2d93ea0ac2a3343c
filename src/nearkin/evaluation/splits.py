"""Split rows into a training part and a test part."""

import math

import numpy as np

from nearkin.table_io.messages import OptionError, check_seed, counted, option


def split_rows(
    n_rows: int, test_size: float, seed: int, classes: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the training and test rows, each in table order.

    With `classes`, each class gives the test part its share, to within one row.
    """
    if not 0 < test_size < 1:
        raise OptionError(
            f"{option('test_size', test_size)} is not a share of the rows. "
            "Use a number between 0 and 1, such as 0.2."
        )
    check_seed(seed)
    n_test = max(1, math.ceil(round(n_rows * test_size, 9)))  # 0.07 * 100 is just above 7
    if n_rows - n_test < 2:
        raise ValueError(
            f"Testing on {n_test:,} of {counted(n_rows, 'row')} leaves too few to learn from. "
            f"Add rows, or lower {option('test_size')}."
        )
    random = np.random.default_rng(seed)
    order = random.permutation(n_rows)
    if classes is not None:
        order = order[np.argsort(classes[order], kind="stable")]
    # Even steps through rows grouped by class take from each class in proportion.
    picks = (np.arange(n_test) * n_rows + random.integers(n_rows)) // n_test
    return np.sort(np.delete(order, picks)), np.sort(order[picks])
