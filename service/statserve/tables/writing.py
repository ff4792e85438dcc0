"""Frames as files."""

import codecs
import io
from typing import IO

import polars as pl

from statserve.tables.types.text import FORMULA

CSV = "text/csv"
PARQUET = "application/vnd.apache.parquet"
ARROW_STREAM = "application/vnd.apache.arrow.stream"
ARROW_FILE = "application/vnd.apache.arrow.file"

# Besides what any CSV must quote: only quotes tell the level NA from a gap, and the id 1.10 from a number.
_NEEDS_QUOTES = r'[",\r\n]|^(?:NA)?$|^0\d+$|^\d+\.\d*0$|^\d{16,}$|^\d+[eE]\d+$'


def write(frame: pl.DataFrame, media_type: str) -> bytes:
    if media_type == CSV:
        return _csv(frame)
    out = io.BytesIO()
    if media_type == PARQUET:
        write_parquet(frame, out)
    elif media_type == ARROW_FILE:
        frame.write_ipc(out, compat_level=pl.CompatLevel.oldest())
    else:
        frame.write_ipc_stream(out, compat_level=pl.CompatLevel.oldest())
    return out.getvalue()


def write_parquet(frame: pl.DataFrame, out: IO[bytes]) -> None:
    try:
        frame.write_parquet(out, compression="lz4", statistics=False)
    except pl.exceptions.ComputeError as error:  # which is how it reports a full disk
        raise OSError(str(error)) from error


def _csv(frame: pl.DataFrame) -> bytes:
    out = io.BytesIO()
    out.write((",".join(_as_fields(pl.Series(frame.columns))) + "\n").encode())
    columns = [_as_fields(cells) if cells.dtype == pl.String else cells for cells in frame.get_columns()]
    pl.DataFrame(columns).write_csv(out, include_header=False, quote_style="never")
    text = out.getvalue()
    # Without the byte-order mark, Excel reads UTF-8 as the machine's code page.
    return text if text.isascii() else codecs.BOM_UTF8 + text


def _as_fields(cells: pl.Series) -> pl.Series:
    """Guarded against running as a formula, and quoted where that is needed."""
    cells = cells.str.replace(FORMULA, "'${1}")
    needs_quotes = cells.str.contains(_NEEDS_QUOTES)
    if not needs_quotes.any():
        return cells
    in_quotes = '"' + cells.str.replace_all('"', '""', literal=True) + '"'
    return in_quotes.zip_with(needs_quotes, cells).alias(cells.name)
