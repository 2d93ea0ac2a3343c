"""What `nearkin.evaluate` returns."""

import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from nearkin.archive.atomic import write_atomically
from nearkin.archive.container import FilePath
from nearkin.evaluation.findings import Finding
from nearkin.evaluation.report.summary import as_document, as_text
from nearkin.evaluation.study import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from nearkin.pages.page import Page


@dataclass(frozen=True)
class SweepScores:
    """The textbook kNN's accuracy or RMSE at each k, of shape (len(ks), folds)."""

    ks: list[int]
    scores: np.ndarray


class Evaluation:
    """How well a table's target can be predicted, with which k, and why.

    It prints as a summary and shows the report in Jupyter. docs/evaluation.md lists its parts.
    Each `plot_` method draws on `ax`, or else on a new pyplot figure, and returns the axes.
    """

    def __init__(self, study: Study, findings: list[Finding]) -> None:
        self._study = study
        self.target = study.target.name
        self.task = "classify" if study.target.n_classes else "regress"
        self.score = float(study.scores[study.target.score_name.lower()][0])
        self.interval = study.interval
        self.scores = study.scores
        self.confusion = study.confusion
        self.rare_classes = study.rare.scores if study.rare else None
        self.suggested_threshold = study.rare.threshold if study.rare else None
        self.forward_check = study.forward
        self.comparison = _comparison_frame(study)
        self.columns = study.columns
        self.best_k = study.compared.sweep.best_k
        self.sweep = SweepScores(study.compared.sweep.ks, study.compared.sweep.scores)
        self.curve = study.curve
        self.findings = findings
        self.notes = study.notes
        self.model = study.model
        self.train_rows = study.train_rows
        self.test_rows = study.test_rows
        self.predictions = study.predictions

    def summary(self, width: int = 80) -> str:
        return as_text(self._study, self.findings, width)

    def to_dict(self) -> dict[str, Any]:
        """Return everything that was measured, as plain values."""
        return as_document(self._study, self.findings)

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), allow_nan=False) + "\n"

    def to_html(self, path: FilePath | None = None, *, source: str | None = None) -> str:
        """Return the report, and write it to `path` if given. It holds rows of the table.

        `source` names the data in the page's heading.
        """
        return self._page(source).to_html(path)

    def save_plots(self, folder: FilePath) -> list[Path]:
        """Write each figure as a PNG file in `folder`, which is made if need be."""
        from nearkin.evaluation.report.figures import PLOTS, drawn, names_for

        paths = [Path(folder, f"{name}.png").expanduser() for name in names_for(self._study)]
        paths[0].parent.mkdir(parents=True, exist_ok=True)
        for path in paths:
            figure = drawn(self._study, path.stem)
            figure.suptitle(PLOTS[path.stem].title, fontweight="bold")
            figure.savefig(picture := io.BytesIO(), format="png", dpi=200)
            write_atomically(path, picture.getvalue())
        return paths

    def plot_predictions(self, ax: "Axes | None" = None) -> "Axes":
        """The confusion matrix for classes; predicted against actual for numbers."""
        return self._plot("predictions", ax)

    def plot_k(self, ax: "Axes | None" = None) -> "Axes":
        """The cross-validated score against k."""
        return self._plot("k", ax)

    def plot_comparison(self, ax: "Axes | None" = None) -> "Axes":
        """Each model's cross-validated score and test score."""
        return self._plot("comparison", ax)

    def plot_learning_curve(self, ax: "Axes | None" = None) -> "Axes":
        """Train and validation scores against the number of training rows."""
        return self._plot("learning_curve", ax)

    def plot_distances(self, ax: "Axes | None" = None) -> "Axes":
        """The distances from test rows to training rows, ordered by target."""
        return self._plot("distances", ax)

    def plot_weights(self, ax: "Axes | None" = None) -> "Axes":
        """Each column's share of the influence on predictions."""
        return self._plot("weights", ax)

    def plot_precision_recall(self, ax: "Axes | None" = None) -> "Axes":
        """The first rare class's precision against its recall, at every threshold."""
        return self._plot("precision_recall", ax)

    def plot_calibration(self, ax: "Axes | None" = None) -> "Axes":
        """The first rare class's actual share against its predicted probability."""
        return self._plot("calibration", ax)

    def _page(self, source: str | None) -> "Page":
        from nearkin.evaluation.report.page import as_page  # Matplotlib is slow to import.

        return as_page(self._study, self.findings, source)

    def _plot(self, name: str, ax: "Axes | None") -> "Axes":
        from nearkin.evaluation.report.figures import draw

        return draw(self._study, name, ax)

    def __repr__(self) -> str:
        return self.summary().rstrip()

    def _repr_html_(self) -> str:
        return self._page(None)._repr_html_()


def _comparison_frame(study: Study) -> pl.DataFrame:
    """A line for each model: its `mean` and `spread` over the folds, and its `test` score."""
    return pl.DataFrame(
        {
            "key": candidate.key,
            "model": candidate.label,
            "used": candidate is study.compared.used,
            "score": study.target.score_name.lower(),
            "mean": candidate.validation.mean,
            "spread": candidate.validation.spread,
            "test": candidate.test,
        }
        | ({"roc_auc": candidate.validation.auc} if study.compared.by_ranking else {})
        for candidate in study.compared.candidates.values()
    )
