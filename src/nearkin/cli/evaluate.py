"""What `nearkin evaluate` and `nearkin demo` do."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from nearkin.api.evaluating import evaluate
from nearkin.cli.inputs import load, model_settings
from nearkin.cli.options import Columns, Distance, Output, Reading, Vote
from nearkin.cli.progress import progress
from nearkin.cli.results import Destination, in_own_words
from nearkin.messages import OptionError, remark
from nearkin.report.result import Evaluation
from nearkin.schema.names import match_column

if TYPE_CHECKING:
    from nearkin.cli.evaluate_commands import Pictures, Trial

_WIDEST_TEXT = 100


def show_evaluation(
    file: str,
    target: str,
    trial: "Trial",
    pictures: "Pictures",
    columns: Columns,
    distance: Distance,
    vote: Vote,
    reading: Reading,
    output: Output,
) -> None:
    destination, options = Destination(output, [file]), _study_options(trial)
    _check_pictures(pictures, file, destination)
    table = load(file, reading, columns, target)
    words = dict(table.flag_words)
    if vote.task == "regress":  # The mean of yes and no needs them as numbers.
        words.pop(match_column(target, table.frame.columns) or "", None)
    options |= model_settings(columns, distance, table) | vars(vote)
    with progress("Evaluating") as advance:
        result = evaluate(in_own_words(table.frame, words), target, progress=advance, **options)
    _send(result, destination, pictures, None if file == "-" else Path(file).name)


def show_demo(pictures: "Pictures", output: Output) -> None:
    from sklearn.datasets import load_wine  # slow to import, and only the demo needs it

    destination = Destination(output)
    _check_pictures(pictures, "-", destination)
    wine = load_wine()
    table = pl.DataFrame(wine.data, schema=wine.feature_names, orient="row").with_columns(
        cultivar=pl.Series([f"cultivar {'ABC'[number]}" for number in wine.target])
    )
    remark(
        f"Predicting the cultivar of {table.height} wines from {table.width - 1} measurements "
        "(scikit-learn's wine table)."
    )
    with progress("Evaluating") as advance:
        result = evaluate(table, "cultivar", progress=advance)
    _send(result, destination, pictures, "scikit-learn's wine table")
    remark("Now try a file of your own: nearkin evaluate FILE --target COLUMN")


def _study_options(trial: "Trial") -> dict[str, Any]:
    def number(text: str) -> int | str:  # `evaluate` explains what is wrong with other text.
        return int(text) if text.strip().isdecimal() else text

    ks = None if trial.ks is None else [number(k) for k in trial.ks.split(",")]
    return asdict(trial) | {"folds": number(trial.folds), "ks": ks}


def _check_pictures(pictures: "Pictures", file: str, destination: Destination) -> None:
    """Refuse, before any work is done, what could not be written or would replace a table."""
    if pictures.report is not None:
        page = pictures.report.expanduser()
        if page.is_dir() or not page.parent.is_dir():
            raise OptionError(f"--report {page} is not a file in a folder that exists. Name one.")
        if page.suffix.lower() not in (".html", ".htm"):
            raise OptionError(f"--report {page} would be a web page. End its name with .html.")
        for other in filter(None, [Path(file).expanduser(), destination.path]):
            if page.resolve() == other.resolve():
                raise OptionError(f"--report {page} would replace {other}. Choose another name.")
    if pictures.plots is not None:
        folder = pictures.plots.expanduser().absolute()
        if not next(path for path in (folder, *folder.parents) if path.exists()).is_dir():
            raise OptionError(f"--plots {pictures.plots} cannot be a folder. Choose another name.")


def _send(
    result: Evaluation, destination: Destination, pictures: "Pictures", source: str | None
) -> None:
    """The files come first, so that a reader who closes the pipe early still gets them."""
    written = []
    if pictures.report is not None:
        result.to_html(pictures.report, source=source)
        written.append(f"Wrote the report to {pictures.report}. It contains rows of the data.")
    if pictures.plots is not None:
        written.append(f"Wrote {len(result.save_plots(pictures.plots))} plots to {pictures.plots}.")

    if destination.form not in ("txt", "json"):
        destination.send(result.comparison)
    else:
        width = min(destination.width or _WIDEST_TEXT, _WIDEST_TEXT)
        destination.send_text(
            [result.summary(width) if destination.is_for_reading else result.to_json()]
        )
    for line in written:
        remark(line)
