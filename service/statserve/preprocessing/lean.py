"""JSON straight to a model's values, for bodies that are exactly as its recipe expects.

Anything else gives None, and goes the general way, which knows every form and words every refusal.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from statserve.errors import Problem
from statserve.numerics.arrays import Floats
from statserve.preprocessing.schema import LARGEST, MISSING_LEVEL, InputSchema

_Cell = float | bool | str | None


class LeanReader:
    def __init__(self, schema: InputSchema) -> None:
        self._schema, self._names = schema, list(schema.inputs)
        self._imputes = schema.missing == "impute"
        levels = {feature.name: feature.levels for feature in schema.features if feature.levels}
        self._codes = [
            (j, {None if level == MISSING_LEVEL else level: float(i) for i, level in enumerate(levels[name])})
            for j, name in enumerate(self._names)
            if name in levels
        ]
        self._reads = schema.derivations.reads(schema.names)
        self._derives = self._names != schema.names
        self._suits = "date" not in schema.inputs.values() and all(
            schema.types[name] != "category" for name in self._reads
        )
        self._numbers_only = set(schema.inputs.values()) == {"number"}
        self._types = [{"category": str, "boolean": bool}.get(kind, float) for kind in schema.inputs.values()]
        fields = [(f"f{j}", kind | None if self._imputes else kind) for j, kind in enumerate(self._types)]
        renamed = {f"f{j}": name for j, name in enumerate(self._names)}
        try:
            row: Any = msgspec.defstruct("Row", fields, rename=renamed, gc=False)
        except ValueError:  # msgspec takes no quote or backslash in a name
            row, self._suits = dict, False
        split = list[list[float]] if self._numbers_only and not self._imputes else list[list[_Cell]]
        forms = [("rows", list[row] | None, None), ("columns", list[str] | None, None), ("data", split | None, None)]
        self._decoder = msgspec.json.Decoder(list[row] | msgspec.defstruct("Body", forms, gc=False))

    def read(self, body: bytes) -> Floats | None:
        try:
            document = self._decoder.decode(body) if self._suits and self._names else None
        except (msgspec.MsgspecError, ValueError, RecursionError):
            return None
        if type(document) is list:
            return self._values(list(map(astuple, document)))
        if document is None or (document.rows is None) == (document.data is None):
            return None
        if document.rows is not None:
            return self._values(list(map(astuple, document.rows)))
        return self.from_rows(document.columns or [], document.data, checked=self._numbers_only and not self._imputes)

    def from_rows(self, columns: list[str], rows: Sequence[Sequence[Any]], checked: bool = False) -> Floats | None:
        if set(map(len, rows)) != {len(columns)} or len(set(columns)) < len(columns):
            return None
        if columns != self._names:
            position = {name: j for j, name in enumerate(columns)}
            if not all(name in position for name in self._names):
                return None
            wanted = [position[name] for name in self._names]
            rows = [[row[j] for j in wanted] for row in rows]
        if not checked:
            for kind, cells in zip(self._types, zip(*rows, strict=True), strict=True):
                if not set(map(type, cells)) <= {kind, type(None)}:
                    return None
        return self._values(rows)

    def from_matrix(self, inputs: Floats) -> Floats | None:
        """Rows of the inputs, in their order."""
        return self._finish(inputs) if self._numbers_only else None

    def _values(self, rows: Sequence[Sequence[Any]]) -> Floats | None:
        if not rows:
            return None
        cells: Any = chain.from_iterable(rows)
        width = len(self._names)
        if self._codes:
            cells = list(cells)
            try:
                for j, codes in self._codes:
                    cells[j::width] = map(codes.__getitem__, cells[j::width])
            except KeyError:
                return None
        return self._finish(np.fromiter(cells, float, len(rows) * width).reshape(-1, width))

    def _finish(self, values: Floats) -> Floats | None:
        if not self._in_range(values):
            return None
        if not self._derives:
            return values
        schema, columns = self._schema, dict(zip(self._names, values.T, strict=True))
        try:
            columns |= schema.derivations.compute(schema.names, columns, len(values))
        except Problem:
            return None
        values = np.column_stack([columns[name] for name in schema.names])
        return values if self._in_range(values) else None

    def _in_range(self, values: Floats) -> bool:
        return bool(np.vdot(values, values) < LARGEST**2 or (self._imputes and not (np.abs(values) > LARGEST).any()))
