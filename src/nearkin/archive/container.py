"""Store a document, which is JSON data that may hold arrays, as a safetensors file.

docs/file-format.md describes the layout. Reading runs no code from the file. The safetensors
library checks a file's structure, but can neither write arrays as they come nor map them.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from nearkin.archive.atomic import replacing
from nearkin.archive.mapping import map_file

# What this release writes. Indexes and models count their formats apart.
NEWEST_FORMATS = {"Index": 2, "TableClassifier": 2, "TableRegressor": 2}
_DOCUMENT, _ARRAY = "document", "$array"
_LINE = 64  # Arrays start on a cache line, as the search's own do.
_HEADER_BYTES_PER_ARRAY = 256
_TYPE_NAMES: dict[np.dtype, str] = {np.dtype(bool): "BOOL"} | {
    np.dtype(f"<{kind}{size}"): f"{kind.upper()}{8 * size}"
    for kind in "fiu"
    for size in (1, 2, 4, 8)[kind == "f" :]
}
_TYPES = {name: dtype for dtype, name in _TYPE_NAMES.items()}

FilePath = str | os.PathLike[str]


class Archive(NamedTuple):
    kind: str  # one of NEWEST_FORMATS
    content: Any
    format: int


class ArchiveWriter:
    """Writes arrays as they come, and at the end the header, in the room that was left for it."""

    def __init__(self, file: BinaryIO, most_arrays: int) -> None:
        self._file, self._start = file, _HEADER_BYTES_PER_ARRAY * (most_arrays + 2)
        self._header: dict[str, Any] = {}
        self._digest = hashlib.sha256()
        file.seek(self._start)

    def store(self, data: Any) -> Any:
        """Write the arrays in `data`. Return it with references in their place."""
        return json.loads(_as_json(data, self._store_array))

    def finish(self, kind: str, content: Any, format: int | None = None) -> None:
        text = _as_json({"kind": kind, "content": content}, self._store_array)
        self._write(_DOCUMENT, np.frombuffer(text.encode(), np.uint8))
        number = format or NEWEST_FORMATS[kind]
        metadata = {"nearkin": str(number), "sha256": self._digest.hexdigest()}
        header = json.dumps({"__metadata__": metadata} | self._header, separators=(",", ":"))
        room = self._start - 8
        if len(header) > room:
            raise ValueError("The archive has more arrays than it was opened for.")
        self._file.seek(0)
        self._file.write(room.to_bytes(8, "little") + header.encode().ljust(room))

    def _store_array(self, array: np.ndarray) -> str:
        # Names sort in the order of writing, which is the checksum's.
        if gap := -self._file.tell() % _LINE:
            self._write(f"{len(self._header):08}", np.zeros(gap, np.uint8))
        self._write(name := f"{len(self._header):08}", array)
        return name

    def _write(self, name: str, array: np.ndarray) -> None:
        array = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
        start = self._file.tell() - self._start
        self._header[name] = {
            "dtype": _TYPE_NAMES[array.dtype],
            "shape": array.shape,
            "data_offsets": [start, start + array.nbytes],
        }
        _add_to_checksum(self._digest, name, array)
        self._file.write(array.ravel().data)


@contextmanager
def writing_archive(path: FilePath, most_arrays: int) -> Iterator[ArchiveWriter]:
    """Replace the file at `path`, whole or not at all."""
    with replacing(Path(path).expanduser()) as draft, draft.open("wb") as file:
        yield ArchiveWriter(file, most_arrays)


def write_archive(path: FilePath, kind: str, content: Any, format: int | None = None) -> None:
    arrays: list[np.ndarray] = []
    _as_json(content, arrays.append)
    with writing_archive(path, len(arrays)) as archive:
        archive.finish(kind, content, format)


def _as_json(data: Any, name_of: Callable[[np.ndarray], object]) -> str:
    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.newbyteorder("<") not in _TYPE_NAMES:
            raise ValueError(f"{value!r} cannot be saved. Use numbers, text and lists of them.")
        return {_ARRAY: name_of(value)}

    return json.dumps(data, default=set_aside)


def read_archive(path: FilePath, *, mapped: bool = False) -> Archive:
    """Open a file. Unless it is only `mapped`, the checksum is verified."""
    from safetensors import SafetensorError, safe_open  # A plain search need not load it.

    with Path(path).expanduser().open("rb") as file:
        try:
            with safe_open(file.name, "numpy") as checked:
                format = _format_number(path, (checked.metadata() or {}).get("nearkin"))
        except SafetensorError as error:
            raise damaged(path, str(error)) from None
        whole = np.frombuffer(map_file(file), np.uint8) if mapped else _copy(file)
    try:
        metadata, arrays = _arrays_in(whole)
        if not mapped and metadata.get("sha256") != _checksum(arrays):
            raise ValueError("its checksum does not match")
        document = json.loads(
            arrays[_DOCUMENT].tobytes(),
            object_hook=lambda item: arrays[item[_ARRAY]] if _ARRAY in item else item,
        )
        archive = Archive(str(document["kind"]), document["content"], format)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise damaged(path, str(error)) from None
    if format > NEWEST_FORMATS.get(archive.kind, 0):
        raise _too_new(path, format)
    return archive


def _copy(file: Any) -> np.ndarray:
    size = os.fstat(file.fileno()).st_size
    room = np.empty(size + _LINE, np.uint8)
    whole = room[-room.ctypes.data % _LINE :][:size]
    return whole[: file.readinto(whole)]


def _arrays_in(whole: np.ndarray) -> tuple[dict[str, str], dict[str, np.ndarray]]:
    start = 8 + int.from_bytes(whole[:8], "little")
    header, arrays = json.loads(whole[8:start].tobytes()), {}
    metadata = header.pop("__metadata__")
    for name, entry in header.items():
        data = whole[start:][slice(*entry["data_offsets"])]
        arrays[name] = np.require(data.view(_TYPES[entry["dtype"]]), None, "A").reshape(
            entry["shape"]
        )
    return metadata, arrays


def damaged(path: FilePath, cause: str) -> ValueError:
    return ValueError(
        f"{os.fspath(path)!r} is damaged or is not a nearkin file ({cause}). "
        "Copy it again, or make it again and save it."
    )


def _format_number(path: FilePath, stated: str | None) -> int:
    if stated is None or not re.fullmatch("[1-9][0-9]{0,5}", stated):
        raise damaged(path, "it names no format")
    if int(stated) > max(NEWEST_FORMATS.values()):  # It may have another layout altogether.
        raise _too_new(path, int(stated))
    return int(stated)


def _too_new(path: FilePath, format: int) -> ValueError:
    return ValueError(
        f"{os.fspath(path)!r} has format {format}, which a later release wrote. Upgrade nearkin."
    )


def _checksum(arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        _add_to_checksum(digest, name, array)
    return digest.hexdigest()


def _add_to_checksum(digest: Any, name: str, array: np.ndarray) -> None:
    shape = "x".join(map(str, array.shape))
    digest.update(f"{name} {array.dtype.name} {shape}\n".encode())
    digest.update(array.ravel().data)
