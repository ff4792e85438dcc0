"""Columns computed from other columns."""

from collections.abc import Collection, Iterable, Mapping
from functools import reduce

import numpy as np
import polars as pl

from statserve.errors import InvalidInput
from statserve.expressions.evaluation import Array, missing, parsed
from statserve.numerics.arrays import Floats
from statserve.tables.table import tidy, type_of
from statserve.tables.types.casting import as_floats
from statserve.values import quoted


class Derivations:
    """Named expressions over the `given` columns and each other, in the order written."""

    def __init__(self, expressions: Mapping[str, str], given: Collection[str]) -> None:
        self.expressions: dict[str, str] = {}
        self._reads: dict[str, list[str]] = {}
        self.names = dict.fromkeys(given)
        for written, source in expressions.items():
            if (name := tidy(written)) in self.names or not name:
                raise InvalidInput("duplicate_column", f"The derived column {quoted(name)} needs a name of its own.")
            self.expressions[name], self._reads[name] = source, parsed(source).columns(self.names)
            self.names[name] = None

    def behind(self, names: Iterable[str]) -> list[str]:
        """These columns, and all that they are computed from."""
        found = dict.fromkeys(names)
        for name in reversed(self._reads):
            if name in found:
                found.update(dict.fromkeys(self._reads[name]))
        return list(found)

    def sources(self, names: Iterable[str]) -> list[str]:
        """The given columns that these need."""
        return [name for name in self.behind(names) if name not in self.expressions]

    def reads(self, names: Iterable[str]) -> list[str]:
        """The given columns that these need for an expression."""
        return self.sources(name for name in names if name in self.expressions)

    def compute(self, names: Iterable[str], given: Mapping[str, Array], n: int) -> dict[str, Floats]:
        """Those of `names` that are derived, from the columns that `reads` lists."""
        needed, columns = set(self.behind(names)), dict(given)
        for name in filter(needed.__contains__, self.expressions):
            columns[name] = evaluated(self.expressions[name], {read: columns[read] for read in self._reads[name]}, n)
        return {name: columns[name] for name in self.expressions if name in needed}


def evaluated(source: str, columns: Mapping[str, Array], n: int) -> Floats:
    """An expression's values: finite, or missing because one of its columns is."""
    values = parsed(source).evaluate(columns, n)
    if not np.isfinite(values).all():
        excused = reduce(np.logical_or, map(missing, columns.values()), np.zeros(n, dtype=bool))
        if (faults := np.flatnonzero(np.isinf(values) | (np.isnan(values) & ~excused))).size:
            row = faults[0]
            at = ", ".join(f"{name} = {column[row]}" for name, column in list(columns.items())[:5])
            detail = f"{quoted(source)} is {values[row]} in row {row + 1:,} ({at}). It must be a finite number."
            raise InvalidInput("not_finite", detail)
    return values


def operand(cells: pl.Series) -> Array:
    """A column as expressions see it. Dates are ISO text, which sorts in time order."""
    return cells.cast(pl.String).to_numpy() if type_of(cells.dtype) in ("category", "date") else as_floats(cells)
