"""The leading singular vectors of a design matrix, which keep cells with like terms together."""

from typing import NamedTuple

import numpy as np

from nearkin.tables.auto.composites.ridge import Design

_SPARE_COMPONENTS = 10
_POWER_STEPS = 2
_LEAST_STRENGTH = 1e-6  # of the first component's; a weaker one is rounding
_LEAST_RANGE = 1e-4  # likewise, among rows of about unit length


class Components(NamedTuple):
    axes: np.ndarray  # (terms, components)
    of_cells: np.ndarray  # (cells, components)


def fit_components(design: Design, count: int, random: np.random.Generator) -> Components:
    """A randomised SVD, whose dense steps are all on the side of the cells."""
    basis = random.standard_normal((design.shape[0], count + _SPARE_COMPONENTS), np.float32)
    for _ in range(_POWER_STEPS):
        basis = np.linalg.qr(design @ (design.T @ basis)).Q
    spanning = design.T @ basis
    strengths, rotation = np.linalg.eigh((spanning.T @ spanning).astype(np.float64))
    leading = np.flatnonzero(strengths > _LEAST_STRENGTH * strengths.max())[::-1][:count]
    strengths = strengths[leading].astype(np.float32)  # the squared singular values
    axes = spanning @ rotation[:, leading].astype(np.float32) / np.sqrt(strengths)
    of_cells = design @ axes

    n_cells, n_terms = design.shape
    if n_terms > n_cells / 2:  # Then a cell pulls an axis towards itself, as no new cell can.
        own_share = (design**2).sum(axis=1)[:, None] / strengths
        of_cells *= (1 - own_share).clip(0)
    varies = np.ptp(of_cells, axis=0) > _LEAST_RANGE
    return Components(axes[:, varies], of_cells[:, varies])
