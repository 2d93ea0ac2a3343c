"""Users' tables in and out. This layer imports no other."""

from nearkin.table_io.reading import read_table

__all__ = ["read_table"]
