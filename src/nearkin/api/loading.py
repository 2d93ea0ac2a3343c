"""Open a saved file: `nearkin.load`."""

from nearkin.archive.container import FilePath, damaged, read_archive
from nearkin.tables.predictors import TableClassifier, TableRegressor
from nearkin.tables.saving import restore_model


def load(path: FilePath, *, device: str = "cpu") -> TableClassifier | TableRegressor:
    """Return the model that `save` wrote. It predicts bit for bit as the saved one did.

    The file is checked against its checksum, and no code in it is ever run.
    """
    kind, document = read_archive(path)
    kinds = {"TableClassifier": TableClassifier, "TableRegressor": TableRegressor}
    if kind not in kinds:
        raise ValueError(f"This release cannot load the {kind!r} in {path}. Upgrade nearkin.")
    model = restore_model(path, kind, document, device)
    try:
        predictor = kinds[kind](**document["settings"], device=device)
    except (KeyError, TypeError) as error:
        raise damaged(path, f"its settings are wrong: {error}") from None
    predictor.model_ = model
    return predictor
