"""What `nearkin fill` does."""

from codecs import BOM_UTF8
from dataclasses import replace

from nearkin.cli.inputs import blaming, column_settings, read_options, unused_columns
from nearkin.cli.options import Columns, Output, Reading
from nearkin.cli.output.destination import Destination
from nearkin.cli.output.progress import progress
from nearkin.messages import counted, listing, remark
from nearkin.schema.table import Table
from nearkin.table_io.patching import patched_cells, with_own_labels
from nearkin.table_io.reading import load_with_cells
from nearkin.table_io.writing import write_cells
from nearkin.tables.impute.filler import GapFiller
from nearkin.tables.impute.filling import filled_column
from nearkin.tables.settings import Settings

_DELIMITED = (".txt", ".dat", ".data")  # A filled table is for use, and not for reading.


def fill_gaps(
    file: str, seed: int, device: str, columns: Columns, reading: Reading, output: Output
) -> None:
    if output.output and output.output.suffix.lower() in _DELIMITED and not output.format:
        output = replace(output, format="csv")
    destination = Destination(output, [file])
    with blaming(file), progress("Reading"):
        options = read_options(reading)
        table, cells, layout = load_with_cells(file, options, None, unused_columns(columns))
    frame = table.frame
    with progress("Filling") as advance:
        settings = Settings(**column_settings(columns, table), seed=seed, device=device)
        filler = GapFiller(table, settings)
        fills = filler.fills(frame, advance)
    counts = {name: len(rows) for name, (rows, _) in fills.items()}
    filled = frame.with_columns(filled_column(frame[name], *own) for name, own in fills.items())

    if destination.form in ("csv", "tsv") and not layout.is_typed:
        separator = "\t" if destination.form == "tsv" else layout.separator or ","
        with destination.opened() as stream:
            if destination.path and layout.has_byte_order_mark:
                stream.write(BOM_UTF8)
            write_cells(patched_cells(filled, table, cells), layout.titles, stream, separator)
        destination.confirm(frame.height)
    else:
        result = Table(with_own_labels(filled, table, cells), table.schema).as_written
        destination.send(result, [*filler.roles.identifiers[:1], *counts])

    for name, count in counts.items():
        remark(f"Filled {counted(count, 'gap')} in {name!r}.")
    if left := [c.name for c in filled if c.has_nulls()]:
        remark(f"Gaps remain in {listing(left)}: identifiers, empty and ignored columns stay.")
    elif not counts:
        remark("The table has no gaps. If a value such as 0 stands for one, name it with --na.")
