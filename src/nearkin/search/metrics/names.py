"""Find a metric by its name and options."""

import difflib
import inspect
from typing import Any

from nearkin.search.metrics.fixed import BY_POWER, FIXED
from nearkin.search.metrics.made_to_fit import MADE_TO_FIT
from nearkin.search.metrics.metric import Metric

METRIC_NAMES = sorted({*FIXED, *MADE_TO_FIT})
_ALIASES = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "p": "minkowski",
}


def standard_name(name: str) -> str:
    """The one of METRIC_NAMES that a name or an alias stands for."""
    known = _ALIASES.get(name.lower(), name.lower()) if isinstance(name, str) else name
    if known not in METRIC_NAMES:
        close = difflib.get_close_matches(str(name), METRIC_NAMES, 1)
        remedy = (
            f"Did you mean {close[0]!r}?" if close else f"Use one of: {', '.join(METRIC_NAMES)}."
        )
        raise ValueError(f"There is no metric {name!r}. {remedy}")
    return known


def find_metric(name: str, width: int, options: dict[str, Any], *, sparse: bool) -> Metric:
    """The metric of that name for rows of this width, with options as SciPy names them."""
    known = standard_name(name)
    options = {key: value for key, value in options.items() if value is not None}
    own_power = next((p for p, family in BY_POWER.items() if family == known), None)
    if own_power and options and (known == "euclidean" or options.get("p", own_power) == own_power):
        known, options = "minkowski", {"p": own_power} | options
    make = MADE_TO_FIT.get(known, lambda width: FIXED[known])
    if options and (unknown := set(options) - set(inspect.signature(make).parameters)):
        raise ValueError(
            f"metric={name!r} takes no option {min(unknown)!r}. Leave it out, or choose the metric "
            "that has it: p and w are minkowski's, V is seuclidean's, VI is mahalanobis's, "
            "levels is mixed's, and packed is hamming's and jaccard's."
        )
    metric = make(width, **options)
    if sparse and metric.sparse_form is None:
        raise ValueError(
            f"metric={name!r} does not take sparse input. Use euclidean, sqeuclidean, manhattan, "
            "cosine or dot without options, or convert the rows with .toarray()."
        )
    return metric
