"""The automatic model: learn from the training rows what "near" should mean.

Start at `fitting.py`, which runs the stages. docs/automatic-model.md describes them.

The input matrix and the points have shape (rows, columns). In between, features are handled one at
a time, so they are held as (features, rows).
"""

from nearkin.tables.auto.composites.encoding import ROWS_TO_RULE_OUT_WORDS
from nearkin.tables.auto.composites.scores import MOST_SCORED_CLASSES
from nearkin.tables.auto.composites.screening import unhelpful_columns
from nearkin.tables.auto.encoder import LearnedEncoder
from nearkin.tables.auto.fitting import (
    FEWEST_ROWS,
    STAGES,
    AutoFit,
    NothingToLearnError,
    OnlyNoiseError,
    OutOfFold,
    fit_auto,
)
from nearkin.tables.auto.neighbours.adjustment import LARGEST_LOG_GAP, adjustments
from nearkin.tables.auto.neighbours.kernel import DistanceKernel
from nearkin.tables.auto.neighbours.search import METRIC
from nearkin.tables.auto.neighbours.smoothing import Smoothing
from nearkin.tables.auto.sample import rows_of_rare_classes

__all__ = [
    "FEWEST_ROWS",
    "LARGEST_LOG_GAP",
    "METRIC",
    "MOST_SCORED_CLASSES",
    "ROWS_TO_RULE_OUT_WORDS",
    "STAGES",
    "AutoFit",
    "DistanceKernel",
    "LearnedEncoder",
    "NothingToLearnError",
    "OnlyNoiseError",
    "OutOfFold",
    "Smoothing",
    "adjustments",
    "fit_auto",
    "rows_of_rare_classes",
    "unhelpful_columns",
]
