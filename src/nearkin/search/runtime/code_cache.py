"""Keep machine code on disk. A cache that is damaged, full or unwritable only costs a compile."""

import pickle
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from numba import config
from numba.core import caching
from numba.core.compiler_lock import global_compiler_lock

from nearkin.forks import at_fork

_unsaved: dict[str, str | None] = {}  # Folders that took no code, and why.

# A fork waits for the compiler, whose half-done work no child could finish.
at_fork(
    before=global_compiler_lock.acquire,
    after_in_parent=global_compiler_lock.release,
    after_in_child=global_compiler_lock.release,
)


class _CheckedFiles(caching.IndexDataCacheFile):
    """Damage would otherwise fail every call, or be run as code."""

    def _load_index(self) -> Any:
        with suppress(Exception):  # A broken pickle can raise anything.
            return super()._load_index()
        return {}

    def save(self, key: Any, data: Any) -> None:
        code = self._dump(data)
        super().save(key, (zlib.crc32(code), code))

    def load(self, key: Any) -> Any:
        with suppress(Exception):
            checksum, code = super().load(key)
            if zlib.crc32(code) == checksum:
                return pickle.loads(code)
        return None


class _LastResort(caching.UserWideCacheLocator):
    """Serves even where nothing can be written, so that the other folders are still read."""

    def ensure_cache_path(self) -> None:
        with suppress(OSError):
            super().ensure_cache_path()


class _Locations(caching.CompileResultCacheImpl):
    _locator_classes: ClassVar = [*caching.CacheImpl._locator_classes, _LastResort]


class CodeCache(caching.FunctionCache):
    """Writes to the first of Numba's folders that allows it, and reads those before it too."""

    _impl_class = _Locations

    def __init__(self, function: Callable[..., Any], tag: str) -> None:
        """Each `tag` has files of its own."""
        super().__init__(function)
        name, stamp = f"{self._impl.filename_base}.{tag}", self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, name, stamp)
        self._read_only = [_CheckedFiles(f, name, stamp) for f in self._earlier_folders(function)]
        self.ledger = Path(self.cache_path, f"{name}.spent")  # See first_run.py.

    def has_code(self) -> bool:
        return any(files._load_index() for files in (*self._read_only, self._cache_file))

    def _earlier_folders(self, function: Callable[..., Any]) -> Iterator[str]:
        kinds = [caching.UserProvidedCacheLocator] if config.CACHE_DIR else []
        for kind in (*kinds, caching.InTreeCacheLocator):
            folder = kind(function, function.__code__.co_filename).get_cache_path()
            if folder == self.cache_path:
                return
            yield folder

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own first loads all its compiler, a quarter of a short command's time.

        Code that never allocates needs none of it.
        """
        key = self._index_key(signature, context.codegen())
        for files in (*self._read_only, self._cache_file):
            if (code := files.load(key)) is not None:
                return self._impl.rebuild(context, code)
        return None

    def save_overload(self, signature: Any, code: Any) -> None:
        try:
            super().save_overload(signature, code)
        except OSError as error:
            _unsaved[self.cache_path] = error.strerror


def refuse_unsaved() -> None:
    """Raise if this process has compiled any code that the next one will not find."""
    for folder, cause in _unsaved.items():
        raise OSError(
            f"The compiled code could not be kept in {folder!r} ({cause}). Set NUMBA_CACHE_DIR to "
            "a folder that can be written, for this run and for later ones."
        )


def with_code_cache(compiled: Any, function: Callable[..., Any], tag: str) -> Any:
    """Give a Numba dispatcher or callback its cache, and return it."""
    with suppress(RuntimeError):  # Numba caches nothing for a function without a source file.
        compiled._cache = CodeCache(function, tag)
    return compiled
