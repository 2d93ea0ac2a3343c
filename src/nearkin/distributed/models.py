"""Predict over a Dask frame with a model that was fitted on one machine."""

from typing import Any, Literal, overload

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.distributed import Client

from nearkin.distributed.index import current_client


@overload
def predict(
    model: Any,
    frame: dd.DataFrame,
    *,
    probabilities: Literal[False] = False,
    client: Client | None = None,
) -> dd.Series: ...
@overload
def predict(
    model: Any, frame: dd.DataFrame, *, probabilities: Literal[True], client: Client | None = None
) -> dd.DataFrame: ...
@overload
def predict(
    model: Any, frame: dd.DataFrame, *, probabilities: bool, client: Client | None = None
) -> dd.Series | dd.DataFrame: ...
def predict(
    model: Any, frame: dd.DataFrame, *, probabilities: bool = False, client: Client | None = None
) -> dd.Series | dd.DataFrame:
    """Return a lazy Dask series of the model's `prediction` for each row, on the frame's index.

    Args:
        model: A table model or any fitted estimator. It goes to each worker once.
        frame: A Dask frame of new rows.
        probabilities: Return a frame with a column for each class instead.
        client: By default, the current one.
    """
    if not isinstance(frame, dd.DataFrame):
        raise TypeError(
            f"frame is a {type(frame).__name__}. Give a Dask frame, or call model.predict on it."
        )
    index = frame._meta.index
    if probabilities:
        empty = pd.DataFrame(index=index, columns=model.classes_, dtype=np.float64)
    else:
        kind = np.asarray(model.classes_).dtype if hasattr(model, "classes_") else np.dtype(float)
        empty = pd.Series(index=index, name="prediction", dtype=str if kind.kind == "U" else kind)
    # One task holds the model, and workers fetch its result. In a closure, each task would.
    sent = current_client(client).compute(dask.delayed(model, traverse=False))
    parts = [dask.delayed(_predict_part)(sent, part, empty) for part in frame.to_delayed()]
    return dd.from_delayed(parts, meta=empty, divisions=frame.divisions, verify_meta=False)


def _predict_part(model: Any, part: pd.DataFrame, empty: Any) -> Any:
    if len(part) == 0:
        return empty
    if isinstance(empty, pd.DataFrame):
        return pd.DataFrame(model.predict_proba(part), part.index, empty.columns)
    return pd.Series(model.predict(part), part.index, empty.dtype, empty.name)
