"""`nearkin fill`."""

from nearkin.cli.options import (
    Columns,
    Device,
    File,
    Output,
    Reading,
    Seed,
)
from nearkin.messages import check_device


def fill(
    file: File,
    *,
    selection: Columns,
    seed: Seed = 0,
    device: Device = "cpu",
    reading: Reading,
    writing: Output,
) -> None:
    """Fill the gaps from similar rows.

    Every other cell keeps its value, and CSV keeps its separator and decimal mark.

    \b
    Examples:
      nearkin fill survey.csv -o complete.csv
      nearkin fill patients.xlsx --na insulin=0 --ignore notes -o complete.xlsx
    """
    check_device(device)
    from nearkin.cli.filling import fill_gaps

    fill_gaps(file, seed, device, selection, reading, writing)
