"""Frames as files."""

import io
import re

import polars as pl

CSV = "text/csv"
PARQUET = "application/vnd.apache.parquet"
ARROW_STREAM = "application/vnd.apache.arrow.stream"
ARROW_FILE = "application/vnd.apache.arrow.file"

# Text that a spreadsheet would run, or that would be mistaken for such text with its guard on.
_FORMULA = r"^('*[=+\-@]|[\t\r])"


def write(frame: pl.DataFrame, media_type: str) -> bytes:
    out = io.BytesIO()
    if media_type == CSV:
        _as_text(frame).write_csv(out, quote_style="non_numeric" if _has_na(frame) else "necessary")
    elif media_type == PARQUET:
        frame.write_parquet(out, compression="lz4", statistics=False)
    elif media_type == ARROW_FILE:
        frame.write_ipc(out, compat_level=pl.CompatLevel.oldest())
    else:
        frame.write_ipc_stream(out, compat_level=pl.CompatLevel.oldest())
    return out.getvalue()


def _as_text(frame: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame(
        [
            (cells.str.replace(_FORMULA, "'${1}") if cells.dtype == pl.String else cells).alias(
                re.sub(_FORMULA, r"'\1", cells.name)
            )
            for cells in frame.get_columns()
        ]
    )


def _has_na(frame: pl.DataFrame) -> bool:
    """Only quotes tell the level NA from a missing value."""
    return any((cells == "NA").any() for cells in frame.get_columns() if cells.dtype == pl.String)
