"""An index in a file: a part for each segment. docs/file-format.md describes it."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nearkin.archive.container import FilePath, damaged, read_archive, writing_archive
from nearkin.messages import remark
from nearkin.search import inputs
from nearkin.search.arrays import Matrix
from nearkin.search.engines.cpu import CpuEngine
from nearkin.search.engines.dense import in_row_order
from nearkin.search.kernels.rows import STORED_TYPES
from nearkin.search.runtime.threads import Threads, split_range
from nearkin.search.segments.catalog import Catalog
from nearkin.search.segments.segment import Segment
from nearkin.search.segments.snapshot import Snapshot
from nearkin.search.segments.spec import IndexSpec
from nearkin.search.storage.cache import (
    cache_tag,
    checked_order,
    describe_cache,
    fits_cache,
    restore_cache,
)
from nearkin.search.storage.catalog import describe_catalog, restore_catalog
from nearkin.search.storage.checks import flat, require

_PART_BYTES = 2**28  # What building one part of a file may take.
_ARRAYS_PER_PART = 16

Settings = dict[str, Any]  # The metric's name, its options and any recall.
Builders = Sequence[Callable[[], Segment]]  # Each segment is made only when its turn comes.


def save(path: FilePath, snapshot: Snapshot, settings: Settings, threads: Threads) -> None:
    spec = snapshot.spec._replace(device="cpu")

    def clean(segment: Segment) -> Segment:
        """Removed rows must not reach the file."""
        as_it_is = segment.eligible is None and isinstance(segment.engine, CpuEngine)
        return segment if as_it_is else spec.rebuilt([segment], threads)

    builders = [partial(clean, segment) for segment in snapshot.segments]
    catalog = describe_catalog(snapshot.catalog, snapshot.rows)
    _write(path, builders, spec, snapshot.issued, settings, catalog)


def build_in_file(
    path: FilePath,
    matrix: Matrix,
    spec: IndexSpec,
    settings: Settings,
    catalog: Catalog,
    threads: Threads,
) -> Snapshot:
    """Build from a part of the rows at a time into the file, and map it."""
    if spec.sparse or spec.device != "cpu":
        raise ValueError(
            "path= is for dense rows on the CPU. Build this index in memory, and call save(path)."
        )
    _refuse_own_source(path, matrix)
    n_rows = matrix.shape[0]
    itemsize = inputs.as_storable(matrix[:1]).itemsize
    copies = 1 if inputs.is_storable(matrix) else 2
    row_bytes = spec.width * (copies * itemsize + 1.5) + 48

    spans = split_range(n_rows, int(n_rows * row_bytes // _PART_BYTES) + 1) if n_rows else []
    builders = [partial(spec.build_part, matrix, range(*span), threads) for span in spans]
    described = describe_catalog(catalog, partial(np.arange, n_rows))
    _write(path, builders, spec, n_rows, settings, described)
    return restore(path, read_archive(path, mapped=True).content, spec, mapped=True)


def _refuse_own_source(path: FilePath, matrix: Matrix) -> None:
    while matrix is not None and not isinstance(matrix, np.memmap):
        matrix = getattr(matrix, "base", None)
    source = getattr(matrix, "filename", None)
    target = Path(path).expanduser()
    if source and os.path.exists(source) and target.exists() and target.samefile(source):
        raise ValueError(
            f"path={os.fspath(path)!r} is the file that holds the points, which would be lost. "
            "Give another path."
        )


def _write(
    path: FilePath,
    builders: Builders,
    spec: IndexSpec,
    issued: int,
    settings: Settings,
    catalog: dict[str, Any],
) -> None:
    options = {
        name: value if np.ndim(value) == 0 else np.asarray(value, np.float64)
        for name, value in settings["options"].items()
    }
    with writing_archive(path, _ARRAYS_PER_PART * (len(builders) + 1)) as archive:
        content = {
            "settings": settings | {"options": options},
            "width": spec.width,
            "sparse": spec.sparse,
            "issued": issued,
            "cache_tag": cache_tag(spec.metric),
            "parts": [archive.store(_describe(build())) for build in builders],
            "catalog": catalog,
        }
        # Only these need format 2, so earlier releases can open every other index.
        needs_2 = spec.recall is not None or catalog.get("ids") is not None or "packed" in options
        archive.finish("Index", content, format=2 if needs_2 else 1)


def _describe(segment: Segment) -> dict[str, Any]:
    numbers = segment.numbers
    packed = segment.engine.on_cpu().packed
    part = {"numbers": numbers.start if isinstance(numbers, range) else numbers}
    if packed is None:
        points = segment.points()
        return part | {"values": points.data, "columns": points.indices, "starts": points.indptr}
    return part | {
        "points": packed.stored,
        "order": packed.tree.rows,
        "cache": describe_cache(packed),
    }


@contextmanager
def reporting_damage(path: FilePath) -> Iterator[None]:
    """Report what goes wrong with a document as damage to its file."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise damaged(path, str(error)) from None


def checked_width(width: Any, sparse: Any) -> int:
    most = 2**62 if sparse else inputs.MOST_DENSE_COLUMNS
    require(type(sparse) is bool and type(width) is int and 0 < width <= most, "settings")
    return width


def restore(path: FilePath, document: Any, spec: IndexSpec, mapped: bool) -> Snapshot:
    """The snapshot that a document describes. With `mapped`, its rows stay out of memory."""
    if mapped and spec.device != "cpu":
        raise ValueError("mmap=True is for the CPU. Leave it out, or use device='cpu'.")
    on_cpu = spec._replace(device="cpu")
    mapped = mapped and not spec.sparse
    with reporting_damage(path):
        issued = document["issued"]
        cached = fits_cache(document["cache_tag"], spec.metric)
        builders = [partial(_segment, part, on_cpu, cached, mapped) for part in document["parts"]]
        numbers = [_numbers(part) for part in document["parts"]]
        _check_numbers(numbers, issued)
        row_types = [part["points"].dtype for part in document["parts"] if "points" in part]
        catalog = restore_catalog(document.get("catalog", {}), numbers, row_types)
        if cached or not mapped:
            segments = tuple(build() for build in builders)
    if mapped and not cached:
        return _through_scratch_file(path, builders, spec, document)
    if spec.device != "cpu" and segments:  # Only now, so that no fault of it is the file's.
        segments = (spec.rebuilt(segments, None),)
    return Snapshot(spec, segments, issued, catalog)


def _through_scratch_file(
    path: FilePath, builders: Builders, spec: IndexSpec, document: Any
) -> Snapshot:
    """Build a stale cache again, in a file that is gone once it is no longer mapped."""

    if builders:
        name = os.fspath(path)
        remark(
            f"{name!r} was saved by another release or on another kind of CPU, so it is being "
            "indexed again in the temporary folder (TMPDIR). To spare later loads that, call "
            f"save({name!r}) on the loaded index."
        )

    def checked(build: Callable[[], Segment]) -> Segment:
        with reporting_damage(path):
            return build()

    with tempfile.TemporaryDirectory(prefix="nearkin-", ignore_cleanup_errors=True) as folder:
        scratch = Path(folder, "index")
        builders = [partial(checked, build) for build in builders]
        _write(
            scratch,
            builders,
            spec,
            document["issued"],
            document["settings"],
            document.get("catalog", {}),
        )
        return restore(path, read_archive(scratch, mapped=True).content, spec, mapped=True)


def _numbers(part: Any) -> range | np.ndarray:
    count = len(part["points"]) if "points" in part else len(part["starts"]) - 1
    require(0 < count <= inputs.MOST_ROWS, "parts")
    saved = part["numbers"]
    return range(saved, saved + count) if type(saved) is int else flat(saved, "i8", count)


def _check_numbers(parts: Iterable[range | np.ndarray], issued: Any) -> None:
    end = 0
    for numbers in parts:
        rising = isinstance(numbers, range) or (numbers[1:] > numbers[:-1]).all()
        require(rising and numbers[0] >= end, "row numbers")
        end = int(numbers[-1]) + 1
    require(type(issued) is int and end <= issued < 2**61, "row numbers")


def _segment(part: Any, spec: IndexSpec, cached: bool, mapped: bool) -> Segment:
    numbers = _numbers(part)
    if spec.sparse:
        from scipy.sparse import csr_array  # SciPy takes a while to import.

        arrays = part["values"], part["columns"], part["starts"]
        points = csr_array(arrays, shape=(len(numbers), spec.width), copy=True)
        points.check_format(full_check=True)
        return spec.build(points, numbers, None)
    stored = part["points"]
    order = checked_order(part["order"], len(numbers))
    require(stored.dtype in STORED_TYPES and stored.shape[1:] == (spec.width,), "rows")
    if not cached:
        return spec.build(in_row_order(stored, order), numbers, None)
    packed = restore_cache(stored, order, part["cache"], spec.metric)
    return spec.restored(packed, numbers)._replace(mapped=mapped, cached=True)
