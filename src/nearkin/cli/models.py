"""Fit a model to a file, and keep it together with how that file was read."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nearkin.archive.container import damaged, read_archive, write_archive
from nearkin.cli.inputs import load, model_settings, read_options
from nearkin.cli.options import Columns, Distance, Reading, Vote
from nearkin.cli.output.destination import draft_of, output_path
from nearkin.cli.output.progress import progress
from nearkin.messages import counted, remark
from nearkin.schema.parsing.columns import Table
from nearkin.table_io.options import ReadOptions
from nearkin.tables.predicting import Classifier, Predictor, Regressor, restore_predictor
from nearkin.tables.targets import choose_task, split_target

_NOTES = "reading"  # the key, in a saved model's document, of what only the command line uses


@dataclass
class Trained:
    """A model, and what new rows and results must have in common with its training file."""

    model: Any  # a Classifier or a Regressor
    target: str | None  # a model saved from Python does not know
    like: Table
    options: ReadOptions
    rows: np.ndarray | None = None  # `like`'s number for each row that the model was given


def train(
    table: Table,
    target: str,
    columns: Columns,
    distance: Distance,
    vote: Vote,
    reading: Reading,
    *,
    expect_unlabelled: bool = False,
) -> Trained:
    settings = model_settings(columns, distance, table)
    features, values, settings = split_target(table.frame, target, settings)
    rows = np.arange(len(values))
    if expect_unlabelled and not values.is_null().all():
        rows = values.is_not_null().arg_true().to_numpy()
        features, values = features[rows], values.gather(rows)
    kind = Classifier if choose_task(values, vote.task) == "classify" else Regressor
    model = kind(weights=vote.weights, seed=vote.seed, **settings)
    with progress("Learning") as advance:
        model.fit(features, values, progress=advance)
    return Trained(model, values.name, table, read_options(reading), rows)


def fit_and_save(
    file: str,
    target: str,
    path: Path,
    columns: Columns,
    distance: Distance,
    vote: Vote,
    reading: Reading,
) -> None:
    path = output_path(path, [file])
    table = load(file, reading, columns, target)
    trained = train(table, target, columns, distance, vote, reading)
    notes = {
        "target": trained.target,
        "decimal": table.decimal,
        "dates": table.dates,
        "words": [
            [name, words.get(False), words.get(True)] for name, words in table.flag_words.items()
        ],
        "na": list(trained.options.na.items()),
        "types": list(trained.options.types.items()),
    }
    with draft_of(path) as draft:
        trained.model.save(draft)
        kind, document, _ = read_archive(draft)
        write_archive(draft, kind, document | {_NOTES: notes})
    remark(
        f"Saved a model that predicts {trained.target!r} from "
        f"{counted(len(trained.model.roles_.used), 'column')}. Use it with: "
        f"nearkin predict {path} NEW"
    )


def open_model(source: str, device: str, reading: Reading) -> Trained:
    """Load a model. The gap markers and types that it was fitted with still apply."""
    path = Path(source).expanduser()
    kind, document, _ = read_archive(path)
    if kind == "Index":
        raise ValueError(f"{source} holds no table model. Make one with nearkin fit.")
    model = restore_predictor(path, kind, document, device, (Classifier, Regressor))
    given, notes = read_options(reading), document.get(_NOTES)
    if notes is None:
        return Trained(model, None, Table(_training_columns(model, None)), given)
    try:
        return _with_notes(model, notes, given)
    except (ValueError, TypeError, LookupError) as error:
        raise damaged(path, f"its notes on reading are wrong: {error}") from None


def _with_notes(model: Predictor, notes: dict[str, Any], given: ReadOptions) -> Trained:
    target = str(notes["target"])
    words = {
        name: {bool(flag): str(word) for flag, word in enumerate(pair) if word is not None}
        for name, *pair in notes["words"]
    }
    shown = ReadOptions(decimal=notes["decimal"], dates=notes["dates"])  # which checks them
    like = Table(_training_columns(model, target), shown.decimal, shown.dates, words)
    na = {column: list(map(str, markers)) for column, markers in notes["na"]}
    na |= {column: na.get(column, []) + markers for column, markers in given.na.items()}
    options = replace(given, na=na, types=dict(notes["types"]) | dict(given.types))
    return Trained(model, target, like, options)


def _training_columns(model: Predictor, target: str | None) -> pl.DataFrame:
    """Return a stand-in for the training table: its column names, types and labels."""
    reader, names = model.model_.reader, model.model_.names
    examples = {name: pl.Series([0.0]) for name in reader.roles.numbers}
    examples |= {name: pl.Series([0], dtype=pl.Date) for name in reader.dates + reader.durations}
    for name, labels in zip(reader.roles.categories, reader.levels, strict=True):
        examples[name] = pl.Series([True]) if name in reader.flags else labels.filter(labels != "")
    if names is not None:
        examples[names.name] = names.drop_nulls().head(1)
    height = max(map(len, examples.values()))
    columns = {
        name: examples.get(name, pl.Series(dtype=pl.String))
        for name in [*model.feature_names_in_, *filter(None, [target])]
    }
    return pl.DataFrame({n: c.extend_constant(None, height - len(c)) for n, c in columns.items()})
