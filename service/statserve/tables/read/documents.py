"""JSON and JSON Lines to a frame."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from types import NoneType
from typing import Any

import msgspec
import polars as pl

from statserve.errors import InvalidInput
from statserve.tables.table import distinct_names
from statserve.values import Note, counted, quoted

# Records that share few keys would make a table far larger than the body.
CELLS_ALWAYS_ALLOWED = 10**6
MOST_CELLS_A_VALUE = 100

_FORMS = 'Send {"rows": [{"x": 1}]}, or {"columns": ["x"], "data": [[1]]}, or a file (in pandas, orient="records").'
_DTYPES = {bool: pl.Boolean, int: pl.Int64, str: pl.String}

Columns = tuple[list[Any], Sequence[Sequence[Any]]]  # their names, and their values


@dataclass(frozen=True)
class Document:
    """A column that mixes JSON's types is left as text, to be typed. `mixed_floats` has the floats in each."""

    frame: pl.DataFrame
    mixed_floats: dict[str, pl.Series]
    notes: list[Note]


def parse(data: bytes) -> Any:
    """JSON, or a list of JSON Lines' records."""
    with suppress(msgspec.MsgspecError, RecursionError, ValueError):
        return msgspec.json.decode(data)
    with suppress(msgspec.MsgspecError, RecursionError, ValueError):
        return msgspec.json.Decoder().decode_lines(data)
    try:
        return _parse_leniently(data.decode().strip())
    except (ValueError, RecursionError) as error:
        at_comment = isinstance(error, json.JSONDecodeError) and error.doc.startswith(
            ("//", "/*", "#", "```"), error.pos
        )
        cause = f"JSON has no comments or Markdown fences, so remove them ({error})" if at_comment else error
        raise InvalidInput("invalid_json", f"The body is not valid JSON: {cause}.") from error


def _parse_leniently(text: str) -> Any:
    """Python's own parser is slower, but takes the bare NaN that pandas writes, and says where a fault is."""
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
        document = json.loads("[" + ",\n".join(filter(str.strip, text.split("\n"))) + "]")
    json.dumps(document, ensure_ascii=False).encode()  # half a surrogate pair is no text
    return document


def frame_of(document: Any) -> Document:
    names, columns = _columns(document)
    if not names or not len(columns[0]):
        raise InvalidInput("no_rows", f"The table has no rows or no columns. {_FORMS}")
    names, notes = distinct_names(name or f"x{j + 1}" for j, name in enumerate(map(str, names)))
    series = []
    mixed_floats = {}
    for name, values in zip(names, columns, strict=True):
        cells = _of_one_type(name, values)
        if cells is None:
            text = [value if isinstance(value, str | None) else json.dumps(value) for value in values]
            cells = pl.Series(name, text, pl.String)
            floats = [value if type(value) is float else None for value in values]
            mixed_floats[name] = pl.Series(name, floats, pl.Float64)
        series.append(cells)
    return Document(pl.DataFrame(series), mixed_floats, notes)


def _columns(document: Any) -> Columns:
    match document:
        case {"columns": list(names), "data": list(rows)}:
            return _columns_of_lists(names, rows)
        case {"rows": list(rows)} | list(rows):
            return _columns_of_records(rows)
        case dict() if all(isinstance(values, list) for values in document.values()):
            if len(set(map(len, document.values()))) > 1:
                raise InvalidInput("ragged_row", f"The columns differ in length. {_FORMS}")
            return list(document), list(document.values())
        case dict():
            return _columns_of_records([document])
    raise InvalidInput("not_a_table", f"The body is JSON, but not a table. {_FORMS}")


def _columns_of_lists(names: list[Any], rows: list[Any]) -> Columns:
    for i, row in enumerate(rows):
        if not isinstance(row, list) or len(row) != len(names):
            detail = f"Row {i + 1:,} of `data` must be a list of {counted(len(names), 'value')}, one per column."
            raise InvalidInput("ragged_row", detail)
    return names, list(zip(*rows, strict=True)) or [[]]


def _columns_of_records(rows: list[Any]) -> Columns:
    for i, row in enumerate(rows):
        if not isinstance(row, dict):
            raise InvalidInput("not_a_table", f"Row {i + 1:,} is not an object that names its columns. {_FORMS}")
    names = list(dict.fromkeys(chain.from_iterable(rows)))
    if len(names) * len(rows) > max(CELLS_ALWAYS_ALLOWED, MOST_CELLS_A_VALUE * sum(map(len, rows))):
        raise InvalidInput("not_a_table", f"The rows share few of their {len(names):,} keys. {_FORMS}")
    return names, [[row.get(name) for row in rows] for name in names]


def _of_one_type(name: str, values: Sequence[Any]) -> pl.Series | None:
    kinds = set(map(type, values)) - {NoneType}
    if not kinds <= {bool, int, float, str}:
        row = next(i for i, value in enumerate(values) if isinstance(value, list | dict))
        detail = f"Column {quoted(name)}, row {row + 1:,}, holds a list or an object, not one value. {_FORMS}"
        raise InvalidInput("not_a_table", detail)
    dtype = _DTYPES.get(next(iter(kinds))) if len(kinds) == 1 else None
    if dtype or kinds <= {int, float}:
        with suppress(TypeError, OverflowError):  # an integer beyond 64 bits stays as its digits
            return pl.Series(name, values, dtype or pl.Float64)
    return None
