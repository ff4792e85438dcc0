"""Columns computed from other columns."""

import math
from collections.abc import Collection, Iterable, Mapping
from functools import reduce

import numpy as np
import polars as pl

from statserve.errors import InvalidInput
from statserve.expressions.evaluation import parsed
from statserve.expressions.functions import Array, is_missing
from statserve.numerics.arrays import FLOAT_BYTES, Floats
from statserve.preprocessing.inputs import Cells, InputColumns
from statserve.runtime.control import reserve
from statserve.tables.table import tidy, type_of
from statserve.values import quoted

_COLUMNS_IN_A_REFUSAL = 5


class Derivations:
    """Named expressions over a table's `columns` and each other, in the order written."""

    def __init__(self, expressions: Mapping[str, str], columns: Collection[str]) -> None:
        self.expressions: dict[str, str] = {}
        self.names = dict.fromkeys(columns)
        self._operands: dict[str, list[str]] = {}
        self._row_users: set[str] = set()
        for written, source in expressions.items():
            name = tidy(written)
            if not name or name in self.names:
                raise InvalidInput("duplicate_column", f"The derived column {quoted(name)} needs a name of its own.")
            self.expressions[name] = source
            self._operands[name] = parsed(source).columns(self.names)
            if parsed(source).uses_row(self.names):
                self._row_users.add(name)
            self.names[name] = None

    def behind(self, names: Iterable[str]) -> list[str]:
        """These columns, and all that they are computed from."""
        needed = dict.fromkeys(names)
        for name in reversed(self._operands):
            if name in needed:
                needed.update(dict.fromkeys(self._operands[name]))
        return list(needed)

    def sources(self, names: Iterable[str]) -> list[str]:
        """The table's columns that these need."""
        return [name for name in self.behind(names) if name not in self.expressions]

    def steps(self, names: Iterable[str]) -> list[str]:
        """The derived columns that these need, in an order in which they can be computed."""
        needed = set(self.behind(names))
        return [name for name in self.expressions if name in needed]

    def using_row(self, names: Iterable[str]) -> list[str]:
        """The derived columns behind these that read the row's number."""
        return [name for name in self.steps(names) if name in self._row_users]

    def compute(self, steps: Iterable[str], columns: InputColumns) -> dict[str, Floats]:
        """Each of `steps`, from the columns that they need."""
        arrays: dict[str, Array] = {}
        derived = {}
        for name in steps:
            for operand in self._operands[name]:
                if operand not in arrays:
                    arrays[operand] = columns.array(operand)
            operands = {operand: arrays[operand] for operand in self._operands[name]}
            derived[name] = arrays[name] = evaluated(self.expressions[name], operands, columns.n, columns.rows_before)
        return derived


def evaluated(source: str, columns: Mapping[str, Array], n: int, rows_before: int = 0) -> Floats:
    """An expression's values: finite, or missing because one of its columns is."""
    values = parsed(source).evaluate(columns, n, rows_before)
    if math.isfinite(np.vdot(values, values)):
        return values
    has_gap = reduce(np.logical_or, map(is_missing, columns.values()), np.zeros(n, dtype=bool))
    faults = np.flatnonzero(np.isinf(values) | (np.isnan(values) & ~has_gap))
    if not faults.size:
        return values
    row = faults[0]
    operands = ", ".join(f"{name} = {columns[name][row]}" for name in list(columns)[:_COLUMNS_IN_A_REFUSAL])
    where = f"in row {rows_before + row + 1:,} ({operands})"
    raise InvalidInput("not_finite", f"{quoted(source)} is {values[row]} {where}. It must be a finite number.")


def with_derived(cells: Cells, derivations: Derivations, wanted: list[str], n: int) -> dict[str, pl.Series]:
    """A table's cells, and those of the derived columns that the `wanted` ones need."""
    steps = derivations.steps(wanted)
    if not steps:
        return dict(cells)
    types = {name: type_of(cells[name].dtype) for name in derivations.sources(steps)}
    reserve(FLOAT_BYTES * n * (2 * len(types) + len(steps)))
    derived = derivations.compute(steps, InputColumns.of_cells(cells, types, n))
    return {**cells, **{name: pl.Series(name, values, nan_to_null=True) for name, values in derived.items()}}


def operand(cells: pl.Series) -> Array:
    """A column as expressions see it."""
    name = cells.name
    return InputColumns.of_cells({name: cells}, {name: type_of(cells.dtype)}, len(cells)).array(name)
