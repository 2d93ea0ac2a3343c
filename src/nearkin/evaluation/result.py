"""What `nearkin.evaluate` returns."""

import html
import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from nearkin.archive.atomic import write_atomically
from nearkin.archive.container import FilePath
from nearkin.evaluation.findings import Finding
from nearkin.evaluation.report.summary import as_document, as_text
from nearkin.evaluation.study import Study
from nearkin.evaluation.validation.comparison import TableSweep

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(Study):
    """How well a table's target can be predicted, with which k, and why.

    It prints as a summary and shows the report in Jupyter. docs/evaluation.md lists its parts.
    Each `plot_` method draws on `ax`, or else on a new pyplot figure, and returns the axes.
    """

    findings: list[Finding]

    @property
    def target(self) -> str:
        return self.truth.name

    @property
    def task(self) -> str:
        return "classify" if self.truth.n_classes else "regress"

    @property
    def score(self) -> float:
        """The accuracy or RMSE on the test rows."""
        return float(self.scores[self.truth.score_name.lower()][0])

    @property
    def sweep(self) -> TableSweep:
        return self.compared.sweep

    @property
    def best_k(self) -> int:
        return self.compared.sweep.best_k

    @property
    def comparison(self) -> pl.DataFrame:
        """A line for each model: its `mean` and `spread` over the folds, and its `test` score."""
        return pl.DataFrame(
            {
                "key": contender.key,
                "model": contender.label,
                "used": contender is self.compared.chosen,
                "score": self.truth.score_name.lower(),
                "mean": contender.validation.mean,
                "spread": contender.validation.spread,
                "test": contender.test,
            }
            for contender in self.compared.contenders.values()
        )

    def summary(self, width: int = 80) -> str:
        return as_text(self, self.findings, width)

    def to_dict(self) -> dict[str, Any]:
        """Return everything that was measured, as plain values."""
        return as_document(self, self.findings)

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), allow_nan=False) + "\n"

    def to_html(self, path: FilePath | None = None, *, source: str | None = None) -> str:
        """Return the report, and write it to `path` if given. It holds rows of the table.

        `source` names the data in the page's heading.
        """
        from nearkin.evaluation.report.page import as_page  # Matplotlib is slow to import.

        page = as_page(self, self.findings, source)
        if path is not None:
            write_atomically(Path(path).expanduser(), page.encode())
        return page

    def save_plots(self, folder: FilePath) -> list[Path]:
        """Write each figure as a PNG file in `folder`, which is made if need be."""
        from nearkin.evaluation.report.figures import PLOTS, drawn

        paths = [Path(folder, f"{name}.png").expanduser() for name in PLOTS]
        paths[0].parent.mkdir(parents=True, exist_ok=True)
        for path in paths:
            figure = drawn(self, path.stem)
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

    def _plot(self, name: str, ax: "Axes | None") -> "Axes":
        from nearkin.evaluation.report.figures import PLOTS

        return PLOTS[name].draw(self, ax)

    def __repr__(self) -> str:
        return self.summary().rstrip()

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and script apart from the notebook's.
        return (
            f'<iframe title="nearkin report" sandbox="allow-scripts" srcdoc="'
            f'{html.escape(self.to_html())}" style="width:100%;height:48rem;border:0"></iframe>'
        )
