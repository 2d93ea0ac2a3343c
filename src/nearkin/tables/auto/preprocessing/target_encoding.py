"""Target encoding: a label becomes its mean target, so that labels that act alike lie close."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nearkin.tables.auto.folds import N_FITS
from nearkin.tables.auto.preprocessing.scaling import Scaler
from nearkin.tables.auto.sample import Sample

_MOST_COMPONENTS = 4  # More outputs are reduced to their principal components.
_PRIOR_ROWS = 5  # A label is pulled towards the overall mean as if by this many rows.


@dataclass
class TargetEncoder:
    encodings: list[np.ndarray]  # for each category, (codes, components)

    def transform(self, codes: list[np.ndarray]) -> list[np.ndarray]:
        """Return a feature for each component of each category."""
        return [
            component[code]
            for code, encoding in zip(codes, self.encodings, strict=True)
            for component in encoding.T
        ]

    def scaled(self, scaler: Scaler, codes: list[np.ndarray]) -> np.ndarray:
        """Return `scaler.transform(self.transform(codes))`, scaling each code only once."""
        maps = zip(scaler.knots, scaler.values, strict=True)
        features = [
            np.interp(component, *next(maps)).astype(np.float32)[code]
            for code, encoding in zip(codes, self.encodings, strict=True)
            for component in encoding.T
        ]
        return np.array(features, np.float32)


def fit_target_encoders(
    codes: list[np.ndarray], n_codes: list[int], sample: Sample
) -> list[TargetEncoder]:
    """Return an encoder for each fit. They share one origin and one set of components."""
    mean = np.average(sample.target_matrix, axis=0, weights=sample.sample_weight)
    centred = sample.target_matrix - mean
    if centred.shape[1] > _MOST_COMPONENTS:
        components = np.linalg.eigh(centred.T @ centred).eigenvectors[:, -_MOST_COMPONENTS:]
        centred = centred @ components

    encoders = []
    for fit in range(N_FITS):
        weight = sample.training_weight(fit)
        weighted = centred * weight[:, None]
        encodings = []
        for code, size in zip(codes, n_codes, strict=True):
            counts = np.bincount(code, weight, size) + _PRIOR_ROWS
            encodings.append(sums_by_code(code, size, weighted) / counts[:, None])
        encoders.append(TargetEncoder(encodings))
    return encoders


def sums_by_code(codes: np.ndarray, n_codes: int, values: np.ndarray) -> np.ndarray:
    """Add up (rows, outputs) into (codes, outputs)."""
    if values.shape[1] == 1:
        return np.bincount(codes, values[:, 0], n_codes)[:, None]
    n_rows = len(codes)
    one_hot = sparse.csc_array((np.ones(n_rows), codes, np.arange(n_rows + 1)), (n_codes, n_rows))
    return one_hot @ values
