import io

import pytest

from nearkin import read_table


@pytest.fixture
def read():
    """Read text or bytes as if they were a file."""

    def read(content, **options):
        raw = content.encode() if isinstance(content, str) else content
        return read_table(io.BytesIO(raw), **options)

    return read


@pytest.fixture
def column(read):
    """Read cells as one column of a tab-separated file."""

    def column(*cells, **options):
        rows = "".join(f"r{i}\t{i}\t{cell}\n" for i, cell in enumerate(cells))
        return read("name\tn\tx\n" + rows, **options)["x"].to_list()

    return column
