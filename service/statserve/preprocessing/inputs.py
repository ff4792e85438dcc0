"""Rows as every table and protocol hands them to a model: typed columns, with no levels and no expressions."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from statserve.expressions.functions import Array, is_missing
from statserve.numerics.arrays import Floats, Ints, Mask
from statserve.numerics.columns import side_by_side
from statserve.runtime.threads import blocks, parallel
from statserve.tables.table import ColumnType
from statserve.tables.types.casting import as_floats

Cells = Mapping[str, pl.Series]

SHORT_TABLE = 1_000  # rows, up to which finding the distinct labels costs more than it saves
LONG_TABLE = 50_000  # rows, above which threads are worth starting


class Text(NamedTuple):
    """A column of text, with None for a gap. Row i holds `labels[codes[i]]`, or `labels[i]` if there are no codes."""

    labels: Sequence[str | None]
    codes: Ints | None = None

    @classmethod
    def of_cells(cls, cells: pl.Series) -> Text:
        if len(cells) <= SHORT_TABLE:
            return cls(cells.to_list())
        labels = cells.drop_nulls().unique()
        codes = cells.cast(pl.Enum(labels)).to_physical().cast(pl.Int64).fill_null(len(labels))
        return cls([*labels, None] if cells.has_nulls() else labels.to_list(), codes.to_numpy())

    def array(self) -> Array:
        labels = np.array(self.labels, dtype=object)
        return labels if self.codes is None else labels[self.codes]

    def part(self, rows: slice) -> Text:
        if self.codes is None:
            return Text(self.labels[rows])
        codes = self.codes[rows]
        if len(codes) < len(self.labels):  # so that work on a part is bounded by its own rows
            return Text([self.labels[i] for i in codes.tolist()])
        return Text(self.labels, codes)

    def take(self, rows: Ints) -> Text:
        return Text(self.labels, rows if self.codes is None else self.codes[rows])


@dataclass(slots=True)
class InputColumns:
    """`numbers` (rows × columns) follows `types`: a number, 0 or 1, or microseconds since 1970, and NaN for a gap.

    A category's column there holds 0, and its cells are in `texts`.
    """

    types: Mapping[str, ColumnType]
    numbers: Floats
    texts: Mapping[str, Text]
    rows_before: int = 0  # in the request that these rows are a part of

    @classmethod
    def of_cells(cls, cells: Cells, types: Mapping[str, ColumnType], n: int) -> InputColumns:
        """Of n rows of a table, whose columns already have these types."""
        is_long = n > LONG_TABLE
        numbers = np.empty((n, len(types)))

        def floats(rows: slice, name: str) -> Floats:
            part = cells[name][rows] if is_long else cells[name]
            if types[name] == "category":
                return np.zeros(len(part))
            return as_floats(part.dt.epoch("us") if types[name] == "date" else part)

        # A column may have to be copied on its way, so a long table goes an eighth at a time.
        for rows in blocks(n if types else 0, max(n // 8 + 1, LONG_TABLE)):
            side_by_side([floats(rows, name) for name in types], numbers[rows])
        categories = [name for name, kind in types.items() if kind == "category"]
        texts = parallel(lambda name: Text.of_cells(cells[name]), categories, worthwhile=is_long)
        return cls(types, numbers, dict(zip(categories, texts, strict=True)))

    @property
    def n(self) -> int:
        return len(self.numbers)

    def part(self, rows: slice) -> InputColumns:
        texts = {name: text.part(rows) for name, text in self.texts.items()}
        return InputColumns(self.types, self.numbers[rows], texts, self.rows_before + rows.start)

    def take(self, rows: Ints | slice) -> InputColumns:
        if isinstance(rows, slice):
            return self.part(rows)
        return InputColumns(
            self.types, self.numbers[rows], {name: text.take(rows) for name, text in self.texts.items()}
        )

    def array(self, name: str) -> Array:
        """A column as expressions see it."""
        if name in self.texts:
            return self.texts[name].array()
        numbers = self.numbers[:, list(self.types).index(name)]
        if self.types[name] == "date":
            return numbers.astype("datetime64[us]")
        return numbers

    def gaps(self) -> dict[str, Mask]:
        """For each column that has gaps, the rows that have one."""
        masks = {name: is_missing(text.array()) for name, text in self.texts.items() if None in text.labels}
        if math.isnan(np.vdot(self.numbers, self.numbers)):
            is_gap = np.isnan(self.numbers)
            names = list(self.types)
            masks |= {names[j]: is_gap[:, j] for j in np.flatnonzero(is_gap.any(axis=0)).tolist()}
        return {name: mask for name, mask in masks.items() if np.count_nonzero(mask)}
