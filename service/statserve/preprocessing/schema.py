"""From any table to a model's values: one number for each row and feature.

A category's value is its level's index, or −1 for a level that training did not see. A missing value is NaN.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from statserve.errors import InvalidInput
from statserve.numerics.arrays import Floats, Mask, lazy
from statserve.numerics.columns import side_by_side
from statserve.preprocessing.derived import Derivations, operand
from statserve.preprocessing.specs import Missing
from statserve.runtime.threads import blocks, parallel
from statserve.tables.table import ColumnType, Table, match
from statserve.tables.types.casting import as_floats, cast_to
from statserve.values import Label, Note, counted, listed, quoted

MISSING_LEVEL = "(missing)"
UNSEEN = -1.0
LARGEST = 1e100  # so that sums of squares stay finite

Cells = Mapping[str, pl.Series]


@dataclass(frozen=True)
class Feature:
    name: str
    type: ColumnType
    levels: list[str] | None = None


@dataclass(frozen=True)
class InputSchema:
    """`types` has the training type of each column that the features or the target are made from."""

    types: dict[str, ColumnType]
    derived: dict[str, str]
    features: list[Feature]
    target: str
    classes: list[Label] | None
    missing: Missing

    @lazy
    def derivations(self) -> Derivations:
        return Derivations(self.derived, self.types)

    @lazy
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @lazy
    def inputs(self) -> dict[str, ColumnType]:
        """The columns that a prediction needs."""
        return {name: self.types[name] for name in self.derivations.sources(self.names)}

    @property
    def levels(self) -> dict[str, list[str]]:
        return {
            feature.name: [level for level in feature.levels if level != MISSING_LEVEL]
            for feature in self.features
            if feature.levels
        }

    def cells(self, table: Table, with_target: bool = False) -> dict[str, pl.Series]:
        """The features, and perhaps the target, found by name and read as their training types."""
        wanted = [*self.names, self.target] if with_target else self.names
        given = {cells.name: cells for cells in table.frame.get_columns()}
        found = {name: match(name, given) for name in self.derivations.sources(wanted)}
        if absent := [name for name, there in found.items() if there is None]:
            detail = f"The model needs the column {listed(absent)}, but the rows have only {listed(given)}."
            raise InvalidInput("missing_column", detail)
        cells = {name: cast_to(given[there], self.types[name]) for name, there in found.items() if there}
        for feature in self.features:
            if feature.levels is not None and "NA" not in feature.levels:
                cells[feature.name] = cells[feature.name].replace("NA", None)
        if self.classes and isinstance(self.classes[0], str) and with_target and "NA" not in self.classes:
            cells[self.target] = cells[self.target].replace("NA", None)
        return with_derived(cells, self.derivations, wanted, table.frame.height)

    def values(self, cells: Cells) -> Floats:
        """A column may have to be copied on its way, so a long table goes an eighth at a time."""
        n = len(cells[self.names[0]])
        values = np.empty((n, len(self.features)))
        for rows in blocks(n, max(n // 8 + 1, 50_000)):
            part = cells if n <= 50_000 else {name: cells[name][rows] for name in self.names}
            side_by_side(parallel(partial(self._column, part), self.features, n > 50_000), values[rows])
        check_range(values, self.names)
        return values

    def _column(self, part: Cells, feature: Feature) -> Floats:
        cells = part[feature.name]
        if feature.levels is None:
            return as_floats(cells)
        codes = cells.fill_null(MISSING_LEVEL).cast(pl.Enum(feature.levels), strict=False).to_physical()
        values: Floats = codes.cast(pl.Float64).fill_null(UNSEEN).to_numpy()
        if cells.has_nulls() and self.missing != "impute":
            return np.where(cells.is_null().to_numpy(), np.nan, values)
        return values

    def targets(self, cells: pl.Series) -> tuple[Floats, list[Label] | None]:
        """The target as numbers, or as indices into the classes, to which any new ones are added."""
        if self.classes is None:
            y = as_floats(cells)
            check_range(y[:, np.newaxis], [self.target])
            return y, None
        seen = cells.drop_nulls().unique().sort()
        index = {label: i for i, label in enumerate(dict.fromkeys([*self.classes, *seen]))}
        codes = cells.replace_strict(seen, [index[label] for label in seen], default=None, return_dtype=pl.Float64)
        return codes.to_numpy(), list(index)

    def unseen(self, cells: Cells, values: Floats, allowed: bool) -> list[Note]:
        """Refuse the first level that training did not see, or count them all."""
        notes = []
        for j, feature in enumerate(self.features):
            if feature.levels is None or not (new := values[:, j] == UNSEEN).any():
                continue
            rows = np.flatnonzero(new & cells[feature.name].is_not_null().to_numpy())
            if rows.size and not allowed:
                level = cells[feature.name][int(rows[0])]
                raise InvalidInput(
                    "unseen_level",
                    f"Column {quoted(feature.name)}, row {rows[0] + 1:,}, has {quoted(level)},"
                    f" which training did not see. Use one of {listed(feature.levels)}, or pass unseen=average.",
                )
            notes.append(unseen_note(feature.name, int(new.sum())))
        return notes


def unseen_note(name: str, rows: int) -> Note:
    message = f"In {counted(rows, 'row')}, {quoted(name)} had a level that training did not see, and took the average."
    return Note(code="unseen_levels", message=message)


def with_derived(cells: Cells, derivations: Derivations, wanted: list[str], n: int) -> dict[str, pl.Series]:
    operands = {name: operand(cells[name]) for name in derivations.reads(wanted)}
    computed = derivations.compute(wanted, operands, n)
    return {**cells, **{name: pl.Series(name, values, nan_to_null=True) for name, values in computed.items()}}


def complete(cells: Cells, names: Iterable[str], n: int, remedy: str | None) -> tuple[Mask, list[Note]]:
    """The rows that have a value in each of these columns. With a `remedy`, any other row is refused."""
    keep = np.ones(n, dtype=bool)
    gappy = [name for name in dict.fromkeys(names) if cells[name].has_nulls()]
    for name in gappy:
        keep &= cells[name].is_not_null().to_numpy()
        if remedy:
            raise InvalidInput(
                "missing_value", f"Column {quoted(name)}, row {keep.argmin() + 1:,}, has no value. {remedy}"
            )
    if not keep.any():
        detail = (
            f"Every row lacks a value in {listed(gappy)}. Leave out such a feature, or impute it; a target cannot be."
        )
        raise InvalidInput("no_rows", detail)
    message = f"Left out {counted(n - int(keep.sum()), 'row')} of {n:,} for missing values in {listed(gappy)}."
    return keep, [Note(code="dropped_rows", message=message)] if gappy else []


def check_range(values: Floats, names: list[str]) -> None:
    def check(block: slice) -> None:
        part = values[block]
        if not np.vdot(part, part) < LARGEST**2 and (faults := np.argwhere(np.abs(part) > LARGEST)).size:
            row, j = faults[0]
            where = f"Column {quoted(names[j])}, row {block.start + row + 1:,}, holds {part[row, j]}"
            raise InvalidInput("not_finite", f"{where}. Numbers must be finite, and within ±{LARGEST:g}.")

    parallel(check, blocks(len(values), 2**21 // len(names)))
