"""JSON and JSON Lines to a frame."""

import json
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import msgspec
import polars as pl

from statserve.errors import InvalidInput
from statserve.tables.table import distinct_names
from statserve.values import Note, counted, quoted

_FORMS = 'Send {"rows": [{"x": 1}]}, or {"columns": ["x"], "data": [[1]]}, or a file (in pandas, orient="records").'


def parse(data: bytes) -> Any:
    """JSON, or a list of JSON Lines' records."""
    with suppress(msgspec.MsgspecError, RecursionError, ValueError):
        return msgspec.json.decode(data)
    with suppress(msgspec.MsgspecError, RecursionError, ValueError):
        return msgspec.json.Decoder().decode_lines(data)
    # Python's own parser is slower, but takes the bare NaN that pandas writes, and says where a fault is.
    try:
        text = data.decode().strip()
        try:
            document = json.loads(text)
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise
            document = json.loads("[" + ",\n".join(filter(str.strip, text.split("\n"))) + "]")
        json.dumps(document, ensure_ascii=False).encode()  # half a surrogate pair is no text
    except (ValueError, RecursionError) as error:
        raise InvalidInput("invalid_json", f"The body is not valid JSON: {error}.") from error
    return document


def frame_of(document: Any) -> tuple[pl.DataFrame, dict[str, pl.Series], list[Note]]:
    """The frame, and the floats in each column that mixes JSON's types, which is left as text to be typed."""
    names, columns = _columns(document)
    if not names or not len(columns[0]):
        raise InvalidInput("no_rows", f"The table has no rows or no columns. {_FORMS}")
    names, notes = distinct_names(name or f"x{j + 1}" for j, name in enumerate(map(str, names)))
    typed = [_series(name, values) for name, values in zip(names, columns, strict=True)]
    mixed = {cells.name: floats for cells, floats in typed if floats is not None}
    return pl.DataFrame([cells for cells, _ in typed]), mixed, notes


def _columns(document: Any) -> tuple[list[Any], Sequence[Sequence[Any]]]:
    match document:
        case {"columns": list(names), "data": list(rows)}:
            for i, row in enumerate(rows):
                if not isinstance(row, list) or len(row) != len(names):
                    detail = (
                        f"Row {i + 1:,} of `data` must be a list of {counted(len(names), 'value')}, one per column."
                    )
                    raise InvalidInput("ragged_row", detail)
            return names, list(zip(*rows, strict=True)) or [[]]
        case {"rows": list(rows)} | list(rows):
            for i, row in enumerate(rows):
                if not isinstance(row, dict):
                    raise InvalidInput(
                        "not_a_table", f"Row {i + 1:,} is not an object that names its columns. {_FORMS}"
                    )
            names = list(dict.fromkeys(chain.from_iterable(rows)))
            if len(names) * len(rows) > max(10**6, 100 * sum(map(len, rows))):
                raise InvalidInput("not_a_table", f"The rows share few of their {len(names):,} keys. {_FORMS}")
            return names, [[row.get(name) for row in rows] for name in names]
        case dict() if all(isinstance(values, list) for values in document.values()):
            if len(set(map(len, document.values()))) > 1:
                raise InvalidInput("ragged_row", f"The columns differ in length. {_FORMS}")
            return list(document), list(document.values())
        case dict():
            return _columns([document])
    raise InvalidInput("not_a_table", f"The body is JSON, but not a table. {_FORMS}")


def _series(name: str, values: Sequence[Any]) -> tuple[pl.Series, pl.Series | None]:
    kinds = set(map(type, values)) - {type(None)}
    if not kinds <= {bool, int, float, str}:
        row = next(i for i, value in enumerate(values) if isinstance(value, list | dict))
        detail = f"Column {quoted(name)}, row {row + 1:,}, holds a list or an object, not one value. {_FORMS}"
        raise InvalidInput("not_a_table", detail)
    dtype = {bool: pl.Boolean, int: pl.Int64, str: pl.String}.get(next(iter(kinds))) if len(kinds) == 1 else None
    if dtype or kinds <= {int, float}:
        with suppress(TypeError, OverflowError):  # an integer beyond 64 bits stays as its digits
            return pl.Series(name, values, dtype or pl.Float64), None
    text = [value if value is None or isinstance(value, str) else json.dumps(value) for value in values]
    floats = [value if type(value) is float else None for value in values]
    return pl.Series(name, text, pl.String), pl.Series(name, floats, pl.Float64)
