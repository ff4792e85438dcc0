"""From input columns to a model's values: one number for each row and feature.

A date is days since 1970, and a gap in a number is NaN.
A category's value is its level's index, or −1 for a level that training did not see.
A gap in a category is the level "(missing)", which is unseen unless training had it.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from statserve.errors import InvalidInput
from statserve.expressions.evaluation import parsed
from statserve.expressions.functions import Array
from statserve.numerics.arrays import Floats, Ints
from statserve.preprocessing.decoding import PlainDecoder
from statserve.preprocessing.derived import Derivations, with_derived
from statserve.preprocessing.inputs import InputColumns, Text
from statserve.preprocessing.specs import Missing
from statserve.runtime.threads import blocks, parallel
from statserve.tables.table import ColumnType, Table, match
from statserve.tables.types.casting import as_floats, cast_to
from statserve.tables.types.units import same_unit
from statserve.values import Label, listed, quoted, require

MISSING_LEVEL = "(missing)"
UNSEEN = -1.0
LARGEST = 1e100  # so that sums of squares stay finite

Unseen = Literal["refuse", "average"]

_DAYS_PER_MICROSECOND = 1 / 86_400e6
_CHECKED_AT_ONCE = 2**21  # values


@dataclass(frozen=True)
class Feature:
    name: str
    type: ColumnType
    levels: list[str] | None = None
    column: str | None = None  # the number column behind `category(column)`, whose levels are in numeric order
    accepts_new_levels: bool = False  # with a note, whatever `unseen` says
    range: tuple[float, float] | None = None  # the least and greatest training value

    @property
    def source(self) -> str:
        """The input or derived column that it is read from."""
        return self.column or self.name

    def codes_of_text(self, text: Text) -> Floats | list[float]:
        levels = [self._codes.get(label, UNSEEN) for label in text.labels]
        return levels if text.codes is None else np.take(levels, text.codes)

    def codes_of_numbers(self, numbers: Floats) -> Floats:
        places = self._numeric_levels.searchsorted(numbers)
        codes = np.where(self._numeric_levels[places] == numbers, places, UNSEEN)
        codes[np.isnan(numbers)] = self._codes.get(None, UNSEEN)
        return codes

    def check(self, source_type: ColumnType) -> None:
        levels = self.levels or []
        require(bool(levels) == (self.levels is not None) == (self.type == "category"), "levels are amiss")
        require(len(set(levels)) == len(levels), "levels repeat")
        if self.column is None:
            require(self.type == source_type, "a feature's type disagrees")
        else:
            require(levels and source_type in ("number", "boolean"), "a feature's type disagrees")
            require((np.diff(self._numeric_levels[:-1]) > 0).all(), "levels are out of order")

    @cached_property
    def _codes(self) -> dict[str | None, float]:
        codes: dict[str | None, float] = {level: float(i) for i, level in enumerate(self.levels or ())}
        return codes | {None: codes.get(MISSING_LEVEL, UNSEEN)}

    @cached_property
    def _numeric_levels(self) -> Floats:
        """NaN sorts last, so it gives every number a place."""
        return np.array([*(float(level) for level in self.levels or () if level != MISSING_LEVEL), np.nan])


@dataclass(frozen=True)
class InputSchema:
    """What a model takes. The defaults are those of format 1, which stored none of those fields."""

    types: dict[str, ColumnType]  # of each column behind the features, the exposure, the weights or the target
    derived: dict[str, str]
    features: list[Feature]
    target: str
    classes: list[Label] | None
    missing: Missing
    gaps: list[str] = field(default_factory=list)  # inputs that may have gaps; with missing set to impute, all may
    averages_gaps: bool = False  # whether training means were stored, so that unseen=average can fill other gaps
    unseen: Unseen = "refuse"  # unless a request says otherwise
    exposure: str | None = None  # the column, input or derived, that multiplies each prediction
    weights: str | None = None  # the column, input or derived, that weighs each labelled row
    units: dict[str, str] = field(default_factory=dict)  # the currency or unit that an input was written with

    @cached_property
    def derivations(self) -> Derivations:
        return Derivations(self.derived, self.types)

    @cached_property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @cached_property
    def sources(self) -> list[str]:
        """The input and derived columns that the features and the exposure are read from."""
        return [feature.source for feature in self.features] + ([self.exposure] if self.exposure else [])

    @cached_property
    def inputs(self) -> dict[str, ColumnType]:
        """The columns that a prediction needs."""
        return {name: self.types[name] for name in self.derivations.sources(self.sources)}

    @cached_property
    def decoder(self) -> PlainDecoder:
        return PlainDecoder(self.inputs)

    @cached_property
    def row_size(self) -> int:
        """The most numbers that one row takes on its way to values."""
        deepest = max((parsed(source).depth for source in self.derived.values()), default=0)
        return len(self.inputs) + len(self.steps) + deepest + len(self.features)

    @property
    def n_scores(self) -> int:
        """For each row: one prediction, or a probability for each class."""
        return len(self.classes) if self.classes else 1

    @property
    def levels(self) -> dict[str, list[str]]:
        return {
            feature.name: [level for level in feature.levels if level != MISSING_LEVEL]
            for feature in self.features
            if feature.levels
        }

    def accepts_gap(self, name: str) -> bool:
        """Whether an input may have gaps without `unseen=average`."""
        return self.missing == "impute" or name in self.gaps

    def cells(self, table: Table, *, with_target: bool = False) -> dict[str, pl.Series]:
        """The inputs, and perhaps the target and the weights, found by name and read as their training types."""
        labels = self._labels if with_target else []
        available = table.columns
        matches = {name: match(name, available) for name in self.derivations.sources([*self.sources, *labels])}
        if absent := [name for name, there in matches.items() if there is None]:
            noun = "column" if len(absent) == 1 else "columns"
            detail = f"The model needs the {noun} {listed(absent)}, but the rows have only {listed(available)}."
            raise InvalidInput("missing_column", detail)
        for name, there in matches.items():
            self._check_unit(name, table.units.get(there or ""))
        cells = {name: cast_to(available[there], self.types[name]) for name, there in matches.items() if there}
        for name, levels in (self.levels | {self.target: self.classes}).items():
            na_is_a_gap = levels is not None and "NA" not in levels
            if na_is_a_gap and name in cells and cells[name].dtype == pl.String:
                cells[name] = cells[name].replace("NA", None)
        return with_derived(cells, self.derivations, labels, table.frame.height)

    def columns(self, table: Table) -> InputColumns:
        return InputColumns.of_cells(self.cells(table), self.inputs, table.frame.height)

    def values(self, columns: InputColumns) -> Floats:
        """Rows × features, of columns that follow `inputs`. It may be `columns.numbers` itself."""
        values = self.unchecked_values(columns)
        check_range(values, self.names, columns.rows_before)
        return values

    def unchecked_values(self, columns: InputColumns) -> Floats:
        """For a caller that checks their range along with all else."""
        return columns.numbers if self._is_plain else self._computed(columns)

    def exposures(self, columns: InputColumns) -> Floats | None:
        """What each row's prediction is multiplied by, if the model has an exposure."""
        if self.exposure is None:
            return None
        exposures = self.column(self.exposure, columns)
        is_usable = (exposures >= 0) & (exposures <= LARGEST)
        if np.count_nonzero(is_usable) < columns.n:
            row = int(is_usable.argmin())
            where = f"The exposure {quoted(self.exposure)}, row {columns.rows_before + row + 1:,},"
            holds = "has no value" if np.isnan(exposures[row]) else f"is {exposures[row]:g}"
            raise InvalidInput("invalid_exposure", f"{where} {holds}. It must be a finite number, and not negative.")
        return exposures

    def column(self, name: str, columns: InputColumns) -> Array:
        """An input or derived column, as expressions see it."""
        if name in self.derived:
            return self.derivations.compute(self.derivations.steps([name]), columns)[name]
        return columns.array(name)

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

    def check(self) -> None:
        """Raise ValueError unless the parts agree, as those of an imported model may not."""
        require(self.features and len(set(self.names)) == len(self.names), "it has no distinct features")
        require({*self.sources, *self._labels} <= self.derivations.names.keys(), "a feature has no source")
        require(self.types.get(self.exposure or "", "number") == "number", "its exposure is no number")
        for feature in self.features:
            feature.check(self.types.get(feature.source, "number"))
        if self.classes is not None:
            require(len(set(self.classes)) == len(self.classes) > 0, "classes repeat")
            require(len(set(map(type, self.classes))) == 1, "classes differ in type")

    @cached_property
    def steps(self) -> list[str]:
        """The derived columns that the features need."""
        return self.derivations.steps(feature.source for feature in self.features)

    def _check_unit(self, name: str, sent: str | None) -> None:
        trained = self.units.get(name)
        if sent and trained and not same_unit(sent, trained):
            detail = f"Column {quoted(name)} is in {quoted(sent)}, but was in {quoted(trained)} in training."
            raise InvalidInput("wrong_unit", f"{detail} Convert it.")

    @property
    def _labels(self) -> list[str]:
        """The columns that only labelled rows have."""
        return [self.target] if self.weights is None else [self.target, self.weights]

    @cached_property
    def _is_plain(self) -> bool:
        return self.names == list(self.inputs) and not self._not_copied

    @cached_property
    def _copied_from(self) -> Ints:
        """Each feature's place among the inputs, or 0 for one that is derived."""
        places = {name: j for j, name in enumerate(self.inputs)}
        return np.array([places.get(feature.source, 0) for feature in self.features])

    @cached_property
    def _not_copied(self) -> list[tuple[int, Feature]]:
        features = enumerate(self.features)
        return [(j, feature) for j, feature in features if self.types.get(feature.name) not in ("number", "boolean")]

    def _computed(self, columns: InputColumns) -> Floats:
        if self.inputs:
            values = columns.numbers.take(self._copied_from, axis=1)
        else:
            values = np.empty((columns.n, len(self.features)))
        derived = self.derivations.compute(self.steps, columns)
        for j, feature in self._not_copied:
            if feature.type == "date":
                values[:, j] *= _DAYS_PER_MICROSECOND
            elif feature.levels is None:
                values[:, j] = derived[feature.name]
            elif feature.column is None:
                values[:, j] = feature.codes_of_text(columns.texts[feature.name])
            else:
                values[:, j] = feature.codes_of_numbers(derived.get(feature.column, values[:, j]))
        return values


def check_range(values: Floats, names: list[str], rows_before: int = 0) -> None:
    """Refuse a value beyond ±LARGEST."""
    if values.size > _CHECKED_AT_ONCE and len(values) > 1:
        parts = blocks(len(values), _CHECKED_AT_ONCE // len(names))
        parallel(lambda rows: check_range(values[rows], names, rows_before + rows.start), parts)
    elif not np.vdot(values, values) < LARGEST**2 and (faults := np.argwhere(np.abs(values) > LARGEST)).size:
        row, j = faults[0]
        where = f"Column {quoted(names[j])}, row {rows_before + row + 1:,}, holds {values[row, j]}"
        raise InvalidInput("not_finite", f"{where}. Numbers must be finite, and within ±{LARGEST:g}.")
