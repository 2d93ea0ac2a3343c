"""The metrics: each name, its formula, and the filter that bounds it."""

from nearkin.search.metrics.fixed import GPU_METRICS, RECALL_METRICS
from nearkin.search.metrics.metric import Metric
from nearkin.search.metrics.names import METRIC_NAMES, find_metric, standard_name

__all__ = [
    "GPU_METRICS",
    "METRIC_NAMES",
    "RECALL_METRICS",
    "Metric",
    "find_metric",
    "standard_name",
]
