"""Plain rows straight to input columns, without the cost of building a table.

Rows are plain if every input is there under its exact name, and each cell has its column's type and can mean only
itself. Any others give None, and go to the table reader, which knows every form and words every refusal.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from itertools import chain
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple
from numpy.typing import NDArray

from statserve.preprocessing.inputs import InputColumns, Text
from statserve.tables.read.plain import Cell, plain_columns
from statserve.tables.reading import is_json
from statserve.tables.table import ColumnType, composed

Rows = Sequence[Sequence[Cell]]

_CELL_TYPES: dict[ColumnType, object] = {
    "number": float | None,
    "boolean": bool | None,
    "category": str | None,
    "date": str | None,
}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?Z?)?", re.ASCII)
_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)


class PlainDecoder:
    def __init__(self, types: Mapping[str, ColumnType]) -> None:
        self.types = types
        self.names = list(types)
        self.numbers_only = set(types.values()) == {"number"}
        self._fields = [(f"f{j}", _CELL_TYPES[kind]) for j, kind in enumerate(types.values())]
        self._dates = [j for j, kind in enumerate(types.values()) if kind == "date"]
        self._categories = [(j, name) for j, name in enumerate(types) if types[name] == "category"]
        self._json = self._json_decoder()

    @cached_property
    def _rows_type(self) -> Any:
        row: Any = msgspec.defstruct("Row", self._fields, array_like=True, gc=False)
        return list[row]

    def from_body(self, body: bytes) -> InputColumns | None:
        """Of JSON, one row of CSV, or a short Arrow stream."""
        if is_json(body):
            return self.from_json(body)
        columns = plain_columns(body, self.types)
        return None if columns is None else self._columns(list(zip(*columns.values(), strict=True)))

    def from_json(self, body: bytes) -> InputColumns | None:
        """Of a list of records, `{"rows": records}`, `{"columns": names, "data": rows}`, columns, or one record."""
        try:
            document = self._json.decode(body)
            if type(document) is list:
                return self._columns(list(map(astuple, document)))
            if document.data is None and document.rows is None:
                return self._from_object(msgspec.json.decode(body))
        except msgspec.MsgspecError, ValueError, RecursionError:
            return None
        if document.data is None:
            return self._columns(list(map(astuple, document.rows)))
        if document.rows is not None:
            return None
        if self.numbers_only:  # which the decoder has checked
            return self._columns(self._in_order(document.columns, document.data))
        return self.from_rows(document.columns, document.data)

    def from_rows(self, names: list[str], rows: Rows) -> InputColumns | None:
        try:
            checked = msgspec.convert(self._in_order(names, rows), self._rows_type)
        except msgspec.ValidationError, OverflowError:
            return None
        return self._columns(list(map(astuple, checked)))

    def from_columns(self, columns: Mapping[str, Sequence[Cell]]) -> InputColumns | None:
        """Of columns of one length."""
        return self.from_rows(list(columns), list(zip(*columns.values(), strict=True)))

    def from_matrix(self, numbers: NDArray[Any]) -> InputColumns:
        """Of rows × inputs, where all are numbers."""
        return InputColumns(self.types, np.require(numbers, float, ["C", "A"]), {})

    def _from_object(self, fields: dict[str, Any]) -> InputColumns | None:
        if "dataset" in fields:  # which names stored rows
            return None
        if all(type(cells) is list for cells in fields.values()):
            return self.from_columns(fields)
        return self.from_rows(list(fields), [list(fields.values())])

    def _json_decoder(self) -> msgspec.json.Decoder[Any]:
        keys = {f"f{j}": name for j, name in enumerate(self.names)}
        try:
            record: Any = msgspec.defstruct("Record", self._fields, rename=keys, gc=False)
        except ValueError:  # msgspec takes no quote or backslash in a key, so no record is plain
            record = msgspec.defstruct("Record", [], gc=False)
        cell: Any = float | None if self.numbers_only else Cell
        forms: Any = [
            ("rows", list[record] | None, None),
            ("columns", list[str], []),
            ("data", list[list[cell]] | None, None),
        ]
        return msgspec.json.Decoder(list[record] | msgspec.defstruct("Body", forms, gc=False))

    def _in_order(self, names: list[str], rows: Rows) -> Rows:
        """Each row's inputs; or no rows, if they are ragged or lack an input."""
        if set(map(len, rows)) != {len(names)}:
            return []
        if names == self.names:
            return rows
        places = {name: j for j, name in enumerate(names)}
        if len(places) < len(names) or not places.keys() >= self.types.keys():
            return []
        wanted = [places[name] for name in self.names]
        return [[row[j] for j in wanted] for row in rows]

    def _columns(self, rows: Rows) -> InputColumns | None:
        if not rows or not rows[0]:
            return None
        width = len(self.names)
        cells: Any = chain.from_iterable(rows)
        texts = {}
        try:
            if self._categories or self._dates:
                cells = list(cells)
                zeros = [0.0] * len(rows)
                for j, name in self._categories:
                    texts[name] = Text(cells[j::width])
                    cells[j::width] = zeros
                for j in self._dates:
                    cells[j::width] = map(_microseconds, cells[j::width])
                if not is_plain_text(chain.from_iterable([text.labels for text in texts.values()])):
                    return None
            numbers = np.fromiter(cells, float, len(rows) * width)
        except ValueError, OverflowError:
            return None
        return InputColumns(self.types, numbers.reshape(-1, width), texts)


def is_plain_text(cells: Iterable[str | None]) -> bool:
    """Whether the table reader would leave each as it is."""
    for text in set(cells):
        if text is not None and (text in ("", "NA") or composed(text) != text or text[-1] == "\0"):
            return False
    return True


def _microseconds(date: str | None) -> int | None:
    if date is None:
        return None
    if not _ISO_DATE.fullmatch(date):
        raise ValueError("not an ISO date")
    return (datetime.fromisoformat(date.removesuffix("Z")) - _EPOCH) // _MICROSECOND
