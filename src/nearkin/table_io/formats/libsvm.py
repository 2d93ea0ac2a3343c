"""Read the sparse format of LIBSVM and SVMlight: a label, then index:value pairs."""

import io
import re
from collections.abc import Collection

import numpy as np
import polars as pl

from nearkin.messages import remark
from nearkin.schema.parsing.body import Body
from nearkin.table_io.dialect import first_lines
from nearkin.table_io.layout.found import Layout, Stored
from nearkin.table_io.limits import check_padding

_NUMBER = r"[-+]?[\d.]+(?:[eE][-+]?\d+)?"
_ROW = re.compile(rf"\s*{_NUMBER}(?:\s+qid:\d+)?(?:\s+\d+:{_NUMBER})*\s*")
_CLOCK_ROW = re.compile(r"\s*\S+(?:\s+\d\d?:\d\d)*\s*")


def is_libsvm(text: str) -> bool:
    lines = [row for line in first_lines(text) if (row := line.partition("#")[0]).strip()]
    return all(map(_ROW.fullmatch, lines)) and not all(map(_CLOCK_ROW.fullmatch, lines))


def read_libsvm(text: str, known: Collection[str]) -> Layout:
    """Read the pairs. New rows also get the `known` features that they never mention."""
    from sklearn.datasets import load_svmlight_file  # slow to import

    try:
        features, labels = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"The LIBSVM file is damaged ({error}). Export it again.") from None
    height, width = features.shape
    check_padding(height, width, features.nnz)
    dense = features.toarray(order="F")
    first = 0 if 0 in features.indices else 1  # Most files count from 1.
    columns = {f"feature_{index}": dense[:, index] for index in range(first, width)}
    unmentioned = (name for name in known if name.startswith("feature_") and name not in columns)
    columns |= dict.fromkeys(unmentioned, np.zeros(height))
    are_classes = (labels == labels.round()).all() and np.abs(labels).max() < 2**53
    frame = pl.DataFrame({"label": labels.astype(np.int64) if are_classes else labels} | columns)
    frame = frame.fill_nan(None)
    remark("Read the LIBSVM file into the columns label, feature_1, feature_2 and so on.")
    stored = Stored(frame, [frame.columns])
    return Layout(lambda: iter([Body(frame)]), lambda: stored, height, frame.columns, is_typed=True)
