"""What an index knows about its rows besides their values."""

from array import array
from typing import NamedTuple

import numpy as np

from nearkin.search.frames import Names
from nearkin.search.ids import Ids


class Catalog(NamedTuple):
    ids: Ids | None
    columns: Names | None  # If the rows came as a frame.
    stored_type: np.dtype  # It holds every row that was given, and that of an empty start.
    # How many row numbers had been issued before each add. Snapshots share it, and it only grows.
    issued_before: "array[int]"

    @staticmethod
    def new(ids: Ids | None, columns: Names | None, stored_type: np.dtype) -> "Catalog":
        return Catalog(ids, columns, stored_type, array("q"))
