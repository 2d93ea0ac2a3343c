"""Open a saved file: `nearkin.load`."""

from typing import TYPE_CHECKING

from nearkin.archive.container import FilePath, read_archive

if TYPE_CHECKING:
    from nearkin.search import Index
    from nearkin.tables.estimators import TableClassifier, TableRegressor


def load(
    path: FilePath, *, mmap: bool = False, device: str = "cpu"
) -> "Index | TableClassifier | TableRegressor":
    """Return the index or table model that `save` wrote. It answers bit for bit as that one did.

    The file at `path` is checked against its checksum, and no code in it is ever run. With
    `mmap=True` an index stays in its file, of which only the structure and the stored indices are
    checked. `device` is where to search: "cpu", "cuda" or a GPU's number, as in "cuda:1".
    """
    archive = read_archive(path, mapped=mmap)
    if archive.kind == "Index":  # Each kind imports only what it needs.
        from nearkin.search import restore_index

        return restore_index(path, archive.content, device, mmap)
    if mmap:  # A model is built in memory anyway, so it may as well be checked.
        archive = read_archive(path)
    from nearkin.tables.estimators import as_estimator
    from nearkin.tables.formats.files import open_model

    return as_estimator(open_model(path, archive, device))
