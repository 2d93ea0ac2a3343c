"""Name the formats that people try but that are not read, and say how to convert them."""

import re

_UNPACK = "Unpack it, and name the table inside."
_IN_A_SPREADSHEET = "Open it in a spreadsheet, and save it as xlsx or CSV."


def _with_pandas(function: str) -> str:
    return f"Convert it in Python with pandas.{function}(path).to_parquet('table.parquet')."


# How a file starts: what it is, and the remedy.
_BINARY = {
    rb"\$FL[23]": ("an SPSS file", _with_pandas("read_spss")),
    rb"<stata_dta>|[n-s][\x01\x02]\x01\x00": ("a Stata file", _with_pandas("read_stata")),
    rb"\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}": ("a SAS file", _with_pandas("read_sas")),
    rb"RD[XA][23]\n|X\n\x00\x00\x00": ("an R data file", "Convert it in R with write.csv."),
    rb"SQLite format 3\x00": ("an SQLite database", "Export a table with sqlite3 -csv -header."),
    rb"MATLAB \d\.\d MAT": ("a MATLAB file", "Convert it in MATLAB with writetable."),
    rb"\x89HDF": ("an HDF5 file", _with_pandas("read_hdf")),
    rb"\x93NUMPY": ("a NumPy array", "Pass numpy.load(path) to a model, or use numpy.savetxt."),
    rb"\x80[\x02-\x05]": ("a Python pickle", "Save the table with to_parquet where it was made."),
    rb"Obj\x01": ("an Avro file", "Convert it with polars.read_avro(path).write_parquet(...)."),
    rb"%PDF-": ("a PDF", "Copy its table into a spreadsheet, and save that as xlsx or CSV."),
    rb"BZh[1-9]1AY&SY": ("compressed with bzip2", _UNPACK),
    rb"\xfd7zXZ": ("compressed with xz", _UNPACK),
    rb"\x28\xb5\x2f\xfd": ("compressed with Zstandard", _UNPACK),
    rb"7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar[\x00 ]": ("a 7z, RAR or tar archive", _UNPACK),
}
_BYTE_ORDER_MARKS = b"\xef\xbb\xbf\xff\xfe"
_PROLOGUE = rb"(<\?xml[^>]*>\s*|<!--[^>]*>\s*)*"
_HTML_TAG = rb"<(!doctype html|html|head|meta|body|table|style|div)(>|\s[^>]*>)"
_MARKUP = {
    _PROLOGUE + _HTML_TAG + b"|MIME-Version:": ("an HTML page", _IN_A_SPREADSHEET),
    rb"<\?xml.*urn:schemas-microsoft-com:office": ("an Excel 2003 XML workbook", _IN_A_SPREADSHEET),
    rb"<\?xml": ("XML", _with_pandas("read_xml")),
}


def refuse_foreign(start: bytes) -> None:
    """Raise an error if the first bytes of a file are those of one of these formats."""
    letters = start.replace(b"\0", b"").lstrip(_BYTE_ORDER_MARKS).lstrip()  # in UTF-16 too
    found = [about for signature, about in _BINARY.items() if re.match(signature, start)]
    found += [about for tags, about in _MARKUP.items() if re.match(tags, letters, re.I | re.S)]
    if found:
        name, remedy = found[0]
        raise ValueError(f"The file is {name}, which nearkin does not read. {remedy}")
