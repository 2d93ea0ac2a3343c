"""Save a table model in the newest format, and open one in any.

An older document is mapped to the next format's, one step at a time, so only the newest format
has a reader that builds objects.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from nearkin.archive.container import Archive, FilePath, damaged, write_archive
from nearkin.messages import check_device, option
from nearkin.schema.polars_threads import check_polars_runs
from nearkin.search import Index
from nearkin.tables.formats import format_1, format_2
from nearkin.tables.formats.fields import Fields, require
from nearkin.tables.model import TableModel

_UPGRADES = {1: format_1.upgrade}  # from each older format to the next
_FAULTS = (ValueError, TypeError, LookupError, ArithmeticError, pl.exceptions.PolarsError)


def save_model(path: FilePath, model: TableModel) -> None:
    if callable(model.settings.weights):
        raise ValueError(
            "A weights function cannot be saved, since the file holds no code. "
            f"Fit with named weights, such as {option('weights', 'distance')}."
        )
    write_archive(path, _kind(model), format_2.write_model(model))


def open_model(path: FilePath, archive: Archive, device: str) -> TableModel:
    """Rebuild the model of an archive, and refuse one that is not sound."""
    check_polars_runs()
    check_device(device)
    try:
        content = archive.content
        for number in range(archive.format, len(_UPGRADES) + 1):
            content = _UPGRADES[number](Fields(content))
        with np.errstate(all="ignore"):
            model = format_2.read_model(Fields(content))
        require(archive.kind == _kind(model), "classes")
    except _FAULTS as error:
        raise damaged(path, str(error)) from None
    if device != "cpu":  # Only now, so that a fault of the device is not blamed on the file.
        index = model.knn.index
        model.knn.index = Index(index.points, index.metric, device=device, **index.options)
        model.settings = replace(model.settings, device=device)
    return model


def _kind(model: TableModel) -> str:
    return "TableClassifier" if model.target.n_classes else "TableRegressor"
