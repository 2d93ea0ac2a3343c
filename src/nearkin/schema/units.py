"""Scale numbers without changing a digit."""

import numpy as np


def binary_unit(values: np.ndarray) -> np.ndarray:
    """A power of two for each column: dividing by it changes no digit, and squares then fit."""
    return np.ldexp(0.5, np.frexp(np.fmax.reduce(np.abs(values), axis=0, initial=0))[1])
