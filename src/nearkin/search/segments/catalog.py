"""What an index knows about its rows besides their values."""

from array import array
from typing import NamedTuple

import numpy as np

from nearkin.search.frames import Names
from nearkin.search.ids import Ids


class Catalog(NamedTuple):
    ids: Ids | None
    columns: Names | None  # If the rows came as a frame.
    stored_type: np.dtype  # The widest that any row has.
    # How many row numbers had been issued before each add. Snapshots share it, and it only grows.
    issued_before: "array[int]"

    @staticmethod
    def new(
        ids: Ids | None = None, columns: Names | None = None, stored_type: np.dtype | None = None
    ) -> "Catalog":
        return Catalog(ids, columns, np.dtype(stored_type), array("q"))
