"""Leave out the rows with gaps, where the user asks for that."""

import numpy as np
import polars as pl

from nearkin.messages import counted, option, remark


def eligible_rows(frame: pl.DataFrame, missing: str) -> tuple[pl.DataFrame, np.ndarray]:
    """Return the rows that may be neighbours, and their numbers."""
    if missing != "drop":
        return frame, np.arange(frame.height)
    rows = frame.select(pl.all_horizontal(pl.all().is_not_null())).to_series().arg_true()
    if rows.is_empty():
        worst = max(frame, key=pl.Series.null_count).name
        raise ValueError(
            f"Every row has a gap, so {option('missing', 'drop')} leaves none. Use "
            f"{option('missing', 'mean')}, or {option('ignore', worst)}, which has the most."
        )
    if len(rows) < frame.height:
        remark(
            f"Dropped {counted(frame.height - len(rows), 'row')} with gaps; {len(rows):,} remain."
        )
    return frame[rows], rows.to_numpy().astype(np.int64)
