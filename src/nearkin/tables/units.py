"""Units that bring values to about size 1 without rounding them."""

import numpy as np


def binary_unit(values: np.ndarray) -> np.ndarray:
    """A power of two for each column: dividing by it changes no digit, and squares then fit."""
    largest = np.fmax.reduce(np.abs(values), axis=0, initial=0)
    _, exponent = np.frexp(largest)
    return np.ldexp(0.5, exponent)
