"""What `nearkin similar` does."""

from nearkin.cli.inputs import like_values, load, model_settings, read_options
from nearkin.cli.options import Columns, Distance, Output, Reading
from nearkin.cli.results import Destination, in_own_words
from nearkin.table_io.reading import type_values
from nearkin.tables.neighbors import TableNeighbors


def show_similar(
    file: str,
    name: str | None,
    row: int | None,
    like: str | None,
    columns: Columns,
    distance: Distance,
    reading: Reading,
    output: Output,
) -> None:
    """Print the neighbours of the chosen row or, if none is chosen, of every row."""
    destination = Destination(output, [file])
    values = None if like is None else like_values(like)
    table = load(file, reading, columns)
    settings = model_settings(columns, distance, table)
    k = settings.pop("k", None)
    model = TableNeighbors(**settings).fit(table.frame)
    if values is not None:
        values = type_values(values, read_options(reading), table).row(0, named=True)
    if name is None and row is None and values is None:
        result, rows = model.similar_all(k), None
    else:
        distances, rows = model.nearest(name, k, row=row, like=values)
        result = model.describe(distances, rows)
    added = [column for column in result.columns if column not in table.frame]
    measured = list(values or model.roles_.used)
    first = dict.fromkeys(
        added + model.name_columns_[:1] + (measured if len(measured) <= 3 else [])
    )
    destination.send(in_own_words(result, table.flag_words), first, rows)
