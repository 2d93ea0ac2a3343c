"""A table model's settings, checked once."""

from dataclasses import dataclass
from numbers import Integral

from nearkin.messages import OptionError, check_choice, check_device, check_seed, counted, option
from nearkin.schema.places import PlaceChoice
from nearkin.schema.roles import ColumnNames, Selection
from nearkin.schema.table import Types, check_types
from nearkin.tables.threshold import Threshold, check_threshold
from nearkin.voting.weights import WEIGHT_NAMES, Weights

DEFAULT_K = 5
TEXTBOOK_SETTINGS = ("k", "metric", "weights", "scale")  # Any of these asks for the textbook kNN.
# The metrics that mean something for encoded rows and need no parameter.
METRICS = (
    "euclidean",
    "manhattan",
    "chebyshev",
    "cosine",
    "correlation",
    "hamming",
    "canberra",
    "braycurtis",
    "jaccard",
)


@dataclass(frozen=True)
class Settings:
    """`TableClassifier` describes each."""

    k: int | None = None
    metric: str | None = None
    weights: Weights = None
    scale: str | None = None
    missing: str = "mean"
    columns: ColumnNames = None
    ignore: ColumnNames = None
    id: str | None = None
    types: Types = None
    place: PlaceChoice = None
    group: str | None = None
    time: str | None = None
    threshold: Threshold = None
    seed: int = 0
    device: str = "cpu"

    def __post_init__(self) -> None:
        if not callable(self.weights):
            check_choice("weights", self.weights, WEIGHT_NAMES)
        check_choice("metric", self.metric, METRICS)
        check_choice("scale", self.scale, ("z", "none"))
        check_choice("missing", self.missing, ("mean", "drop"))
        check_types(self.types)
        check_threshold(self.threshold)
        check_seed(self.seed)
        check_device(self.device)

    @property
    def is_automatic(self) -> bool:
        return all(getattr(self, name) is None for name in TEXTBOOK_SETTINGS)

    @property
    def selection(self) -> Selection:
        return Selection(self.columns, self.ignore, self.id)


def check_k(k: int | None, available: int) -> int:
    """Return `k`, or by default 5 as far as the rows allow."""
    if k is None:
        k = max(1, min(DEFAULT_K, available))
    if not isinstance(k, Integral) or isinstance(k, bool) or k < 1:
        raise OptionError(f"{option('k', k)} is not a count of neighbours. Use 1 or more.")
    if k > available:
        remedy = f"Use {option('k', available)} or less, or add" if available else "Add"
        raise ValueError(
            f"{option('k', k)} asks for more neighbours than the "
            f"{counted(available, 'row')} to choose from. {remedy} rows."
        )
    return int(k)
