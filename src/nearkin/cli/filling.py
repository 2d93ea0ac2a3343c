"""What `nearkin fill` does."""

from contextlib import ExitStack
from dataclasses import replace

from nearkin.cli.inputs import blaming, column_settings, read_options, unused_columns
from nearkin.cli.options import Columns, Output, Reading
from nearkin.cli.output.destination import Destination
from nearkin.cli.output.progress import progress
from nearkin.messages import counted, listing, remark
from nearkin.schema.parsing.labels import blanked
from nearkin.schema.table import Table, as_table
from nearkin.table_io.formats.detection import find_layout
from nearkin.table_io.output.patching import PatchedFile
from nearkin.table_io.reading import typed_table
from nearkin.table_io.sources import opened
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
    with ExitStack() as stack:
        with blaming(file), progress("Reading"):
            options = read_options(reading)
            source = stack.enter_context(opened(file))
            layout = find_layout(source, options)
            is_unused = unused_columns(columns)
            table = typed_table(layout, options, None, is_unused)
            table = as_table(table, lambda frame: [n for n in frame.columns if not is_unused(n)])
        frame = table.frame
        with progress("Filling") as advance:
            settings = Settings(**column_settings(columns, table), seed=seed, device=device)
            filler = GapFiller(table, settings)
            fills = filler.fills(frame, advance)
        counts = {name: len(rows) for name, (rows, _) in fills.items()}
        filled = frame.with_columns(filled_column(frame[name], *own) for name, own in fills.items())

        if destination.is_for_reading:
            shown = Table(filled, table.schema).as_written
            destination.send(shown, [*filler.roles.identifiers[:1], *counts])
        else:
            patches = {name: blanked(filled[name], frame[name].is_not_null()) for name in fills}
            _write(PatchedFile(source, layout, table, patches), destination, frame.height)
            if layout.uncopied:
                remark(f"The filled table does not have the file's {layout.uncopied}.")

    for name, count in counts.items():
        remark(f"Filled {counted(count, 'gap')} in {name!r}.")
    if left := [c.name for c in filled if c.has_nulls()]:
        remark(f"Gaps remain in {listing(left)}: identifiers, empty and ignored columns stay.")
    elif not counts:
        remark("The table has no gaps. If a value such as 0 stands for one, name it with --na.")


def _write(patched: PatchedFile, destination: Destination, n_rows: int) -> None:
    if destination.form == "xlsx":
        destination.send(patched.frame())
        return
    with destination.opened() as stream:
        if destination.form == "parquet":
            patched.write_parquet(stream)
        elif destination.form in ("json", "jsonl"):
            patched.write_json(stream, lines=destination.form == "jsonl")
        else:
            separator = "\t" if destination.form == "tsv" else None
            patched.write_text(stream, separator, may_mark=destination.path is not None)
    destination.confirm(n_rows)
