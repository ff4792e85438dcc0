"""Tables that bring their own types: JSON, Parquet and Arrow."""

from collections.abc import Collection
from dataclasses import replace
from datetime import MAXYEAR, MINYEAR
from typing import IO, Any

import polars as pl

from statserve.errors import InvalidInput
from statserve.tables.read.documents import frame_of
from statserve.tables.table import Expected, ReadOptions, Table, distinct_names, type_of, types_by_column
from statserve.tables.types.dates import ISO, plain_dates, read_dates
from statserve.tables.types.inference import infer_types
from statserve.tables.types.marks import Conventions
from statserve.tables.types.text import as_text, clean_text
from statserve.values import Note, listed, quoted

LONGEST_CAUSE = 200


def read_document(document: Any, options: ReadOptions, expected: Expected) -> Table:
    parsed = frame_of(document)
    dated, notes = _iso_dates(parsed.frame.drop(parsed.mixed_floats)) if expected is None else ([], [])
    frame = parsed.frame.with_columns(dated) if dated else parsed.frame
    table = table_of(frame, options, expected, parsed.mixed_floats, parsed.notes + notes)
    # What JSON gave as a number stays that number, however the text beside it is read.
    exact = [
        floats.fill_null(table.frame[name])
        for name, floats in parsed.mixed_floats.items()
        if floats.count() and table.frame[name].dtype.is_numeric() and (floats != table.frame[name]).any()
    ]
    return replace(table, frame=table.frame.with_columns(exact)) if exact else table


def _iso_dates(frame: pl.DataFrame) -> tuple[list[pl.Series], list[Note]]:
    """JSON has no type for dates, so ISO text stands for one."""
    texts = [cells for cells in frame.get_columns() if cells.dtype == pl.String and cells.str.contains(ISO).all()]
    columns = [dates for cells in texts if (dates := read_dates(cells, None))]
    moved = [dates.values.name for dates in columns if dates.moved_to_utc]
    return [dates.values for dates in columns], _utc_notes(moved)


def _utc_notes(names: list[str]) -> list[Note]:
    return (
        [Note(code="utc", message=f"Times with an offset were converted to UTC in {listed(names)}.")] if names else []
    )


def decode_columnar(file: IO[bytes], kind: str) -> pl.DataFrame:
    read = {"Parquet": pl.read_parquet, "Arrow": pl.read_ipc, "Arrow stream": pl.read_ipc_stream}[kind]
    try:
        frame = read(file)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).partition("\n")[0][:LONGEST_CAUSE]
        detail = f"The {kind} file is damaged or truncated ({cause}). Write it again."
        raise InvalidInput("damaged_file", detail) from error
    if frame.is_empty():
        raise InvalidInput("no_rows", f"The {kind} file has no rows. Send at least one row of data.")
    return frame


def table_of_columnar(frame: pl.DataFrame, options: ReadOptions, expected: Expected) -> Table:
    names, notes = distinct_names(name or f"x{j + 1}" for j, name in enumerate(frame.columns))
    frame = frame.clone()
    frame.columns = names
    table = table_of(frame, options, expected, (), notes)
    zoned = [name for name, dtype in frame.schema.items() if getattr(dtype, "time_zone", None) not in (None, "UTC")]
    moved = [name for name in zoned if table.frame[name].dtype == pl.Datetime]
    return replace(table, notes=table.notes + _utc_notes(moved))


def table_of(
    frame: pl.DataFrame, options: ReadOptions, expected: Expected, untyped: Collection[str], notes: list[Note]
) -> Table:
    """Keep each column's type, unless it is `untyped`, is text where a number is expected, or `types` differs."""
    columns = {cells.name: _in_table_dtype(cells) for cells in frame.get_columns()}
    inputs = {
        name: kind
        for name, kind in types_by_column(expected or {}, columns).items()
        if name in untyped or (kind == "number" and columns[name].dtype == pl.String)
    }
    forced = options.types_among(columns)
    retyped = {*untyped, *inputs, *(name for name, kind in forced.items() if kind != type_of(columns[name].dtype))}
    if not retyped:
        return Table(pl.DataFrame(list(columns.values())), notes=notes)
    cells = pl.DataFrame([as_text(cells) for name, cells in columns.items() if name in retyped])
    table = infer_types(cells, Conventions(has_number_type=True), options, inputs, forced)
    columns |= table.frame.to_dict()
    return replace(table, frame=pl.DataFrame(list(columns.values())), notes=notes + table.notes)


def _in_table_dtype(values: pl.Series) -> pl.Series:
    """In one of the few dtypes that a Table has."""
    dtype = values.dtype
    if dtype in (pl.Float64, pl.Int64, pl.Boolean):
        return values
    if dtype.is_integer():
        whole = values.cast(pl.Int64, strict=False)
        return whole if whole.count() == values.count() else values.cast(pl.String)
    if dtype.is_numeric() or dtype == pl.Null:
        return values.cast(pl.Float64)
    if isinstance(dtype, pl.Duration):
        return values.dt.total_microseconds() / 1e6
    if isinstance(dtype, pl.Datetime) or dtype == pl.Date:
        if not values.dt.year().is_between(MINYEAR, MAXYEAR).fill_null(values.is_null()).all():
            raise InvalidInput("out_of_range", f"Column {quoted(values.name)} has a date outside the years 1 to 9999.")
        return values if dtype == pl.Date else plain_dates(values)
    if dtype in (pl.String, pl.Categorical, pl.Enum, pl.Time):
        return clean_text(values.cast(pl.String))
    raise InvalidInput("not_a_table", f"Column {quoted(values.name)} holds {dtype}, not single values. Leave it out.")
