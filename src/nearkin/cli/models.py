"""Fit a model to a file, or open a saved one."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nearkin.archive.container import read_archive
from nearkin.cli.inputs import load, model_settings
from nearkin.cli.options import Columns, Distance, Reading, Vote
from nearkin.cli.output.destination import draft_of, output_path
from nearkin.cli.output.progress import progress
from nearkin.messages import counted, remark
from nearkin.schema.table import Table
from nearkin.schema.target import choose_task
from nearkin.tables.formats.files import open_model, save_model
from nearkin.tables.model import TableModel
from nearkin.tables.settings import Settings
from nearkin.tables.training import find_target, fit_model


@dataclass
class Trained:
    model: TableModel
    table: Table | None = None  # the training table, unless the model was saved


def train(
    table: Table,
    target: str,
    columns: Columns,
    distance: Distance,
    vote: Vote,
    *,
    expect_unlabelled: bool = False,
) -> Trained:
    settings = Settings(
        **model_settings(columns, distance, table), weights=vote.weights, seed=vote.seed
    )
    values = table.frame[name := find_target(target, table.frame)]
    # A weight of 0 leaves out the rows that are to be predicted, with no remark on their gaps.
    weights = values.is_not_null().to_numpy().astype(np.float64) if expect_unlabelled else None
    classify = choose_task(values, vote.task) == "classify"
    with progress("Learning") as advance:
        model = fit_model(
            table, name, settings, classify=classify, sample_weight=weights, progress=advance
        )
    return Trained(model, table)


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
    model = train(load(file, reading, columns, target), target, columns, distance, vote).model
    with draft_of(path) as draft:
        save_model(draft, model)
    remark(
        f"Saved a model that predicts {model.target_name!r} from "
        f"{counted(len(model.roles.used), 'column')}. Use it with: nearkin predict {path} NEW"
    )


def open_saved(source: str, device: str) -> Trained:
    archive = read_archive(source)
    if archive.kind == "Index":
        raise ValueError(f"{source} holds no table model. Make one with nearkin fit.")
    return Trained(open_model(source, archive, device))
