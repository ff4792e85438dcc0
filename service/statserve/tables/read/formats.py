"""Which format a body has, known by its first bytes."""

import re

from statserve.errors import InvalidInput

ACCEPTED = "Send CSV or other delimited text, xlsx, Parquet, Arrow IPC, JSON or JSON Lines."
OPENING_BYTES = 2**14

_BINARY = {
    b"PK\x03\x04": "zip",  # as most workbooks are
    b"\x1f\x8b": "gzip",
    b"\xd0\xcf\x11\xe0": "workbook",
    b"PAR1\x15": "Parquet",
    b"ARROW1\0\0": "Arrow",
    b"\xff\xff\xff\xff": "Arrow stream",
}
_FOREIGN = {
    "a PDF": rb"%PDF-",
    "a picture": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a",
    "compressed by something other than gzip or zip": (
        rb"BZh\d1AY|\x28\xb5\x2f\xfd|\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|x[\x01\x9c\xda][\x00-\x08\x80-\xff]"
    ),
    "a tar archive": rb"(?s).{257}ustar[\0 ]",
    "in SPSS's own format": rb"\$FL[23]@|(?s:.{40})ASCII SPSS PORT FILE",
    "in Stata's own format": rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\0",
    "in SAS's own format": rb"\0{12}\xc2\xea\x81|HEADER RECORD\*{7}",
    "in R's own format": rb"RD[XA][23]\n|X\n\0\0\0",
    "an SQLite database": rb"SQLite format 3\0",
    "HDF5, NetCDF or MATLAB data": rb"\x89HDF|CDF[\x01\x02]|MATLAB \d\.\d MAT",
    "a NumPy array or a Python pickle": rb"\x93NUMPY|\x80[\x02-\x05]",
    "in Weka's ARFF format": rb"(?i)(?:\xef\xbb\xbf)?(?:\s|%[^\n]*\n)*+@relation\s",
    "HTML or XML": rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:!doctype|html|\?xml|table)",
}
_FOREIGN_PATTERNS = {what: re.compile(pattern) for what, pattern in _FOREIGN.items()}
_SPACE_OR_COMMENTS = rb"(?:\s++|(?://|#|```)[^\n]*+|/\*(?s:.*?)\*/)*+"
_JSON = re.compile(rb'%b(?:\{%b(?:["}]|\Z)|\[%b[\[{\]\d"])' % ((_SPACE_OR_COMMENTS,) * 3))
_CONTROL = rb"[\x00-\x08\x0e-\x19]"
_NOT_TEXT = re.compile(rb"%b.{0,20}%b.{0,20}[\x01-\x08\x0e-\x19]|(?:\0[^\0]){8}" % (_CONTROL, _CONTROL))


def binary_format(data: bytes) -> str | None:
    """The name of a format whose decoded size its length does not bound."""
    return next((kind for magic, kind in _BINARY.items() if data.startswith(magic)), None)


def is_json(data: bytes) -> bool:
    return bool(_JSON.match(data))


def refuse_foreign(data: bytes) -> None:
    """Name a format that is known, but not read."""
    opening = data[:OPENING_BYTES]
    for what, pattern in _FOREIGN_PATTERNS.items():
        if pattern.match(opening):
            raise InvalidInput("unsupported_format", f"The file is {what}, which is not read here. {ACCEPTED}")


def refuse_binary(data: bytes) -> None:
    if _NOT_TEXT.search(data[: OPENING_BYTES // 4]):
        raise InvalidInput("unsupported_format", f"The file is not text, or needs the option encoding. {ACCEPTED}")
