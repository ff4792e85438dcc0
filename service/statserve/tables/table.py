"""A typed table, and what a reader can be told about one."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Literal, cast

import polars as pl
from pydantic import ConfigDict, Field, field_validator

from statserve.errors import InvalidInput
from statserve.values import Note, Value, listed, quoted

ColumnType = Literal["number", "category", "boolean", "date"]
Expected = Mapping[str, ColumnType] | None  # a model's input types, when rows are read for it

LONGEST_TYPES = 10_000  # characters in one entry of `types`

_TYPE_ENTRY = re.compile(r"(.+?):\s*(number|category|boolean|date)\s*(?:,|$)")


class ReadOptions(Value):
    """What settles an ambiguous file. Most files need none of them."""

    model_config = ConfigDict(extra="forbid")

    sheet: str | None = Field(None, description="A workbook's sheet. Default: the first with data.")
    header_row: int | None = Field(None, ge=0, le=10_000, description="The row of column names, from 1; 0 for none.")
    delimiter: str | None = Field(None, description="One character, `tab`, or `space` for runs of spaces.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark.")
    encoding: str | None = Field(None, description="Such as `cp1250`. Default: the declared charset, or a guess.")
    date_order: Literal["dmy", "mdy"] | None = Field(None, description="Whether 01/02/2024 has the day or month first.")
    types: list[str] = Field([], description="Such as `zip:category`; also `number`, `boolean` and `date`.")

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, delimiter: str | None) -> str | None:
        delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(delimiter or "", delimiter)
        if delimiter is not None and (len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0'):
            raise ValueError("give one character other than a quote, or `tab` or `space`")
        return delimiter

    @field_validator("types")
    @classmethod
    def _pairs(cls, types: list[str]) -> list[str]:
        if any(
            len(entry) > LONGEST_TYPES or not _TYPE_ENTRY.match(entry) or _TYPE_ENTRY.sub("", entry) for entry in types
        ):
            raise ValueError("write column:type, the type being number, category, boolean or date")
        return types

    @property
    def typed_names(self) -> list[str]:
        return [tidy(name) for entry in self.types for name, _ in _TYPE_ENTRY.findall(entry)]

    def types_among(self, names: Collection[str]) -> dict[str, ColumnType]:
        pairs = [pair for entry in self.types for pair in _TYPE_ENTRY.findall(entry)]
        return {find(name, names): cast(ColumnType, kind) for name, kind in pairs}


@dataclass(frozen=True)
class Table:
    """Numbers are Int64 or Float64, categories String, dates Date or Datetime. Missing values are null.

    `identifiers` name rows and measure nothing. `mixed_columns` hold numbers with words among them, and are kept as
    text, each with the message that refuses its use. `units` has the currency or unit that stood beside the numbers of
    a column, for the columns that had one.
    """

    frame: pl.DataFrame
    identifiers: Collection[str] = ()
    mixed_columns: Mapping[str, str] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    units: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def columns(self) -> Mapping[str, pl.Series]:
        """By name. Asking the frame takes microseconds a column each time, and there may be thousands."""
        return dict(zip(self.frame.columns, self.frame.get_columns(), strict=True))

    @cached_property
    def types(self) -> Mapping[str, ColumnType]:
        return dict(zip(self.frame.columns, map(type_of, self.frame.dtypes), strict=True))


def type_of(dtype: pl.DataType) -> ColumnType:
    return _type_of(type(dtype))


@cache  # as it is asked several times of each column, of which there may be thousands
def _type_of(dtype: type[pl.DataType]) -> ColumnType:
    if dtype.is_numeric():
        return "number"
    if dtype.is_temporal():
        return "date"
    return "boolean" if dtype == pl.Boolean else "category"


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip()


def tidy(name: str) -> str:
    """As a column's name. Polars would take `*` and `^…$` for patterns, so those get an underscore."""
    name = composed(name)
    return f"{name}_" if name == "*" or (name.startswith("^") and name.endswith("$")) else name


def match(name: str, names: Collection[str]) -> str | None:
    """The column that `name` means: itself, or else the only one that differs in letter case."""
    if (name := tidy(name)) in names:
        return name
    alike = [other for other in names if other.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else None


def find(name: str, names: Collection[str]) -> str:
    if (column := match(name, names)) is None:
        raise InvalidInput("unknown_column", f"There is no column {quoted(name)}. The columns are {listed(names)}.")
    return column


def types_by_column(expected: Mapping[str, ColumnType], names: Collection[str]) -> dict[str, ColumnType]:
    """A model's input types, under the names that those columns have here."""
    return {column: kind for name, kind in expected.items() if (column := match(name, names))}


def distinct_names(names: Iterable[str]) -> tuple[list[str], list[Note]]:
    """Tidy names, with a number added to each repeat."""
    tidied = [tidy(name) for name in names]
    taken = set(tidied)
    repeats: dict[str, int] = {}
    result = []
    for name in tidied:
        fresh = name
        while name in repeats and fresh in taken:
            repeats[name] += 1
            fresh = f"{name}_{repeats[name]}"
        repeats.setdefault(name, 1)
        taken.add(fresh)
        result.append(fresh)
    renamed = [fresh for fresh, name in zip(result, tidied, strict=True) if fresh != name]
    note = Note(code="renamed_columns", message=f"Columns shared a name; the repeats are now {listed(renamed)}.")
    return result, [note] if renamed else []


def first(mask: pl.Series) -> int | None:
    """The position of the first true value."""
    positions = mask.arg_true()
    return int(positions[0]) if len(positions) else None
