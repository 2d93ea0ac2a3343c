"""Fit a model to a file, or open a saved one."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nearkin.archive.container import read_archive
from nearkin.cli.inputs import load, model_settings
from nearkin.cli.options import Columns, Dependence, Distance, Reading, Vote
from nearkin.cli.output.destination import draft_of, output_path
from nearkin.cli.output.progress import progress
from nearkin.messages import OptionError, counted, option, remark
from nearkin.schema.names import match_column
from nearkin.schema.table import Table
from nearkin.schema.target import choose_task
from nearkin.tables.formats.files import open_model, save_model
from nearkin.tables.model import TableModel
from nearkin.tables.settings import Settings
from nearkin.tables.threshold import class_thresholds
from nearkin.tables.training import find_target, fit_model


@dataclass(frozen=True)
class Fitting:
    """The options that make a model."""

    columns: Columns
    distance: Distance
    vote: Vote
    dependence: Dependence
    threshold: dict[str, float] | None

    def settings(self, table: Table) -> Settings:
        return Settings(
            **model_settings(self.columns, self.distance, table),
            **vars(self.dependence),
            weights=self.vote.weights,
            threshold=self.threshold,
            seed=self.vote.seed,
        )

    def load(self, file: str, reading: Reading, target: str | None) -> Table:
        return load(file, reading, self.columns, target, self.dependence.time)


def train(
    table: Table, target: str, fitting: Fitting, *, expect_unlabelled: bool = False
) -> TableModel:
    settings = fitting.settings(table)
    values = table.frame[name := find_target(target, table.frame)]
    # A weight of 0 leaves out the rows that are to be predicted, with no remark on their gaps.
    weights = values.is_not_null().to_numpy().astype(np.float64) if expect_unlabelled else None
    classify = choose_task(values, fitting.vote.task) == "classify"
    with progress("Learning") as advance:
        return fit_model(
            table, name, settings, classify=classify, sample_weight=weights, progress=advance
        )


def fit_and_save(file: str, target: str, path: Path, fitting: Fitting, reading: Reading) -> None:
    path = output_path(path, [file])
    model = train(fitting.load(file, reading, target), target, fitting)
    with draft_of(path) as draft:
        save_model(draft, model)
    remark(
        f"Saved a model that predicts {model.target_name!r} from "
        f"{counted(len(model.roles.used), 'column')}. Use it with: nearkin predict {path} NEW"
    )


def open_saved(source: str, target: str | None, fitting: Fitting) -> TableModel:
    """Of the options, only the device and a threshold can still change."""
    archive = read_archive(source)
    if archive.kind == "Index":
        raise ValueError(f"{source} holds no table model. Make one with nearkin fit.")
    model = open_model(source, archive, fitting.distance.device)
    given = [fitting.columns, fitting.distance, fitting.vote, fitting.dependence]
    defaults = [Columns(), Distance(device=fitting.distance.device), Vote(), Dependence()]
    changed = [
        option(name)
        for group, default in zip(given, defaults, strict=True)
        for name, value in vars(group).items()
        if (value or None) != (getattr(default, name) or None)
    ]
    if target and model.target_name and not match_column(target, [model.target_name]):
        changed.append(option("target"))
    if changed:
        raise OptionError(
            f"{source} is already fitted, so {', '.join(changed)} cannot change it. "
            "Leave that out, or give it to nearkin fit."
        )
    if fitting.threshold:
        class_thresholds(fitting.threshold, model.target)
        model.settings = replace(model.settings, threshold=fitting.threshold)
    return model
