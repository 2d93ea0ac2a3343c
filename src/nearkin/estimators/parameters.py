"""What each estimator parameter may be, with the same rule wherever its name appears."""

import os
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from joblib import cpu_count
from joblib.parallel import get_active_backend

from nearkin.messages import check_device
from nearkin.voting.weights import WEIGHT_NAMES

Rule = tuple[Callable[[Any], Any], str]


class ParameterError(ValueError, TypeError):
    """A parameter has a bad value. Like scikit-learn's, it can be caught as either error."""


def _one_of(*names: str) -> Rule:
    return lambda value: isinstance(value, str) and value in names, ", ".join(map(repr, names))


def _either(first: Rule, second: Rule) -> Rule:
    return lambda value: first[0](value) or second[0](value), f"{first[1]}, or {second[1]}"


def _optional(rule: Rule) -> Rule:
    return lambda value: value is None or rule[0](value), rule[1]


COUNT: Rule = (lambda v: isinstance(v, Integral) and int(v) >= 1, "a whole number of at least 1")
POWER: Rule = (lambda v: isinstance(v, Real) and float(v) > 0, "a number above 0")
_FLAG: Rule = (lambda v: isinstance(v, bool | np.bool_), "True or False")
_RULES: dict[str, Rule] = {
    "n_neighbors": _optional(COUNT),
    "radius": _optional(
        (lambda v: isinstance(v, Real) and float(v) >= 0, "a number of at least 0")
    ),
    "weights": _optional(_either(_one_of(*WEIGHT_NAMES), (callable, "a function"))),
    "algorithm": _one_of("auto", "brute", "kd_tree", "ball_tree"),
    "leaf_size": COUNT,
    "p": _optional(POWER),
    "metric_params": _optional((lambda v: isinstance(v, dict), "a dict")),
    "n_jobs": _optional(
        (lambda v: isinstance(v, Integral) and v != 0, "a number of threads, or None for all cores")
    ),
    "recall": _optional(
        (lambda v: isinstance(v, Real) and 0 < float(v) <= 1, "a share in (0, 1], or None")
    ),
    "mode": _one_of("distance", "connectivity"),
    "class_weight": _optional(
        _either(_one_of("balanced"), (lambda v: isinstance(v, dict | list), "a dict per output"))
    ),
    "contamination": _either(
        _one_of("auto"),
        (lambda v: isinstance(v, Real) and 0 < float(v) <= 0.5, "a share in (0, 0.5]"),
    ),
    "novelty": _FLAG,
    "copy": _FLAG,
    "add_indicator": _FLAG,
    "keep_empty_features": _FLAG,
}


def check_parameter(name: str, value: Any, rule: Rule | None = None) -> None:
    """Refuse a value that breaks the rule, by default the usual one for that name."""
    allows, wanted = rule or _RULES[name]
    if not allows(value):
        raise ParameterError(f"The {name!r} parameter cannot be {value!r}. Use {wanted}.")


def check_parameters(attributes: Mapping[str, Any]) -> None:
    """Check an estimator's device, and each of its attributes that has a rule."""
    check_device(attributes["device"])
    for name, value in attributes.items():
        if name in _RULES:
            check_parameter(name, value)


def thread_count(n_jobs: int | None) -> int | None:
    """Translate `n_jobs` into the `threads` of an Index."""
    if n_jobs is None or n_jobs == -1:
        backend, configured = get_active_backend()
        if backend.nesting_level:
            # joblib's default workers state their share of the cores there; its others do not.
            return None if "OMP_NUM_THREADS" in os.environ else 1
        n_jobs = n_jobs or configured
    if n_jobs is None or n_jobs == -1:
        return None
    return int(n_jobs) if n_jobs > 0 else max(cpu_count() + 1 + int(n_jobs), 1)
