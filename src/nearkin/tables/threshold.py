"""Predict a class as soon as its probability reaches a threshold."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from nearkin.messages import OptionError, listing, option
from nearkin.schema.frames import as_series
from nearkin.schema.target import Target

Threshold = Mapping[Any, float] | None  # from a class, in any spelling, to a probability


def check_threshold(threshold: object) -> None:
    if threshold is None:
        return
    values = threshold.values() if isinstance(threshold, Mapping) else [None]
    if not all(isinstance(value, Real) and 0 < float(value) <= 1 for value in values):
        raise OptionError(
            f"{option('threshold')} takes a class and a probability above 0, up to 1, "
            f"as in {option('threshold', 0.2, column='Yes')}."
        )


def class_number(label: object, target: Target, asked_by: str) -> int:
    if target.classes is None:
        raise OptionError(
            f"{option(asked_by)} is for classes, but the target is a number. "
            f"Leave it out, or fit with {option('task', 'classify')}."
        )
    (number,) = target.encode(as_series([label]))
    if not number < target.n_classes:
        raise OptionError(
            f"{option(asked_by)} names {label!r}, which is no class. "
            f"Use one of {listing(target.classes, 20)}."
        )
    return int(number)


def class_thresholds(threshold: Threshold, target: Target) -> np.ndarray | None:
    """Return each class's threshold, with NaN for those that have none."""
    check_threshold(threshold)
    if not threshold:
        return None
    thresholds = np.full(target.n_classes, np.nan)
    for label, probability in threshold.items():
        thresholds[class_number(label, target, "threshold")] = probability
    return thresholds


def decide(winners: np.ndarray, probabilities: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Take the class that exceeds its threshold by the largest factor.

    Where none reaches its own, take the likeliest of those that have none.
    """
    is_free = np.isnan(thresholds)
    factors = np.where(is_free, 0, probabilities / thresholds)
    others = np.where(is_free, probabilities, -1) if is_free.any() else factors
    fallback = np.where(is_free[winners], winners, others.argmax(axis=1))
    return np.where(factors.max(axis=1) >= 1 - 1e-12, factors.argmax(axis=1), fallback)
