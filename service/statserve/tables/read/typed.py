"""Tables that bring their own types: JSON, Parquet and Arrow."""

import io
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import polars as pl

from statserve.errors import InvalidInput
from statserve.tables.read.documents import frame_of
from statserve.tables.table import Expected, ReadOptions, Table, distinct_names, match, type_of
from statserve.tables.types.dates import ISO, plain_dates, read_dates
from statserve.tables.types.inference import TypeInferrer, clean_text
from statserve.values import Note, quoted


def read_document(document: Any, options: ReadOptions, expected: Expected) -> Table:
    frame, mixed, notes = frame_of(document)
    # JSON has no type for dates, so ISO text stands for one.
    dated = [cells for cells in frame.get_columns() if cells.dtype == pl.String and cells.name not in mixed]
    for cells in dated if expected is None else ():
        if cells.str.contains(ISO).all() and (dates := read_dates(cells, None)):
            frame = frame.with_columns(dates.values)
    table = table_of(frame, options, expected, mixed, notes)
    # What JSON gave as a number stays that number, however the text beside it is read.
    exact = [
        numbers.fill_null(table.frame[name])
        for name, numbers in mixed.items()
        if numbers.count() and table.frame[name].dtype.is_numeric() and (numbers != table.frame[name]).any()
    ]
    return replace(table, frame=table.frame.with_columns(exact)) if exact else table


def read_columnar(data: bytes, kind: str, options: ReadOptions, expected: Expected) -> Table:
    read = {"Parquet": pl.read_parquet, "Arrow": pl.read_ipc, "Arrow stream": pl.read_ipc_stream}[kind]
    try:
        frame = read(io.BytesIO(data))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        detail = f"The {kind} file is damaged or truncated ({str(error).splitlines()[0][:200]}). Write it again."
        raise InvalidInput("damaged_file", detail) from error
    if frame.is_empty():
        raise InvalidInput("no_rows", f"The {kind} file has no rows. Send at least one row of data.")
    frame.columns, notes = distinct_names(name or f"x{j + 1}" for j, name in enumerate(frame.columns))
    return table_of(frame, options, expected, (), notes)


def table_of(
    frame: pl.DataFrame, options: ReadOptions, expected: Expected, untyped: Collection[str], notes: list[Note]
) -> Table:
    """Keep each column's type, unless it is `untyped`, is text where a number is expected, or `types` differs."""
    columns = {cells.name: _plain(cells) for cells in frame.get_columns()}
    forced = options.types_among(columns)
    inputs = {found: kind for name, kind in (expected or {}).items() if (found := match(name, columns))}
    wanted = {
        name: kind
        for name, kind in inputs.items()
        if name in untyped or (kind == "number" and columns[name].dtype == pl.String)
    }
    retyped = {*untyped, *wanted, *(name for name, kind in forced.items() if kind != type_of(columns[name].dtype))}
    typist = TypeInferrer(options, wanted, ".", strict=True)
    if retyped:
        text = pl.DataFrame([as_text(cells) for name, cells in columns.items() if name in retyped])
        columns |= {cells.name: cells for cells in typist.columns(text, forced)}
    return Table(pl.DataFrame(list(columns.values())), (), typist.mixed_columns, notes + typist.notes, typist.units)


def as_text(values: pl.Series) -> pl.Series:
    """As a person would write them: 7, not 7.0."""
    text = values.cast(pl.String)
    return text.str.strip_suffix(".0") if values.dtype.is_float() else text


def _plain(values: pl.Series) -> pl.Series:
    """In one of the few dtypes that a Table has."""
    dtype = values.dtype
    if dtype.is_integer():
        whole = values.cast(pl.Int64, strict=False)
        return whole if whole.count() == values.count() else values.cast(pl.String)
    if dtype.is_numeric() or dtype == pl.Null:
        return values.cast(pl.Float64)
    if isinstance(dtype, pl.Duration):
        return values.dt.total_microseconds() / 1e6
    if isinstance(dtype, pl.Datetime) or dtype == pl.Date:
        if not values.dt.year().is_between(1, 9999).fill_null(values.is_null()).all():
            raise InvalidInput("out_of_range", f"Column {quoted(values.name)} has a date outside the years 1 to 9999.")
        return plain_dates(values.cast(pl.Datetime("us")))
    if dtype in (pl.String, pl.Categorical, pl.Enum, pl.Time):
        return clean_text(values.cast(pl.String))
    if dtype == pl.Boolean:
        return values
    raise InvalidInput("not_a_table", f"Column {quoted(values.name)} holds {dtype}, not single values. Leave it out.")
