"""What is stored about a table beside its file, and when an uploaded file can be that file."""

import io
from dataclasses import dataclass
from pathlib import Path

from statserve.tables.describing import Column, describe
from statserve.tables.read.typed import decode_columnar, table_of_columnar
from statserve.tables.reading import finished
from statserve.tables.table import ReadOptions, Table
from statserve.values import Note

BYTES_PER_COLUMN = 1_000


@dataclass(frozen=True)
class TableSummary:
    n_rows: int
    columns: list[Column]
    notes: list[Note]
    mixed_columns: dict[str, str]
    size: int  # in memory


def summarize(table: Table) -> TableSummary:
    frame = table.frame
    size = int(frame.estimated_size()) + BYTES_PER_COLUMN * frame.width
    return TableSummary(frame.height, describe(table), table.notes, dict(table.mixed_columns), size)


def read_parquet_upload(data: bytes | Path, options: ReadOptions) -> Table | TableSummary:
    """Only the summary, if reading changed nothing: then the file can be stored as it came, which saves encoding it."""
    with data.open("rb") if isinstance(data, Path) else io.BytesIO(data) as file:
        frame = decode_columnar(file, "Parquet")
        size = file.seek(0, io.SEEK_END)
    table = finished(table_of_columnar(frame, options, None), described=True)
    is_unchanged = table.frame.schema == frame.schema and table.frame.equals(frame)
    is_compact = size <= 2 * frame.estimated_size()  # loading it reserves memory by the table's size
    return summarize(table) if is_unchanged and is_compact else table
