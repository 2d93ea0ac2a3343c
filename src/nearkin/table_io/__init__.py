"""Users' tables in and out.

A file takes this path to a frame, which `reading` leads it along:

1. `sources` opens a path or a stream, and unpacks gzip.
2. `formats` tells the format by the content. Text and sheets become grids of cells; the other
   formats name their columns, and skip the next step.
3. `layout` finds the header and the rows in a grid. The result is a `layout.found.Layout`.
4. `column_types` applies the user's options, and has `schema.parsing` type each column.
5. `row_names` marks row numbers and pandas' index as identifiers.

`batches` takes step 4 a page at a time, for new rows of any length. `output` writes results, and
copies of a file with its gaps filled.
"""

from nearkin.table_io.reading import read_table

__all__ = ["read_table"]
