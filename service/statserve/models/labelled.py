"""Rows that carry the target, and are scored as held-out rows are."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from statserve.models.targets import check_target
from statserve.models.usable_rows import complete_rows, exposures, weighted_rows
from statserve.numerics.arrays import Floats, Ints, Mask
from statserve.numerics.glm.families import Family
from statserve.preprocessing.derived import with_derived
from statserve.preprocessing.inputs import InputColumns
from statserve.preprocessing.schema import InputSchema
from statserve.preprocessing.screening import unseen_notes
from statserve.runtime.control import reserve
from statserve.selection.pipeline import Pipeline
from statserve.selection.scoring import ScoredRows
from statserve.settings import limits
from statserve.tables.table import Table, match
from statserve.values import Label, Note, listed, quoted

FLOAT_BYTES = 8
SCORE_COPIES = 2  # the blocks, and the whole that they are joined into
ROW_FIGURES = 12  # numbers that measuring takes for a row


@dataclass(frozen=True)
class Labelled:
    """Some `rows` of a table. `classes` are the model's, then any that only these rows have."""

    rows: Ints
    values: Floats
    y: Floats
    classes: list[Label] | None
    weights: Floats | None = None
    exposure: Floats | None = None

    @classmethod
    def of(
        cls,
        schema: InputSchema,
        columns: InputColumns,
        target: pl.Series,
        weights: Floats | None,
        exposure: Floats | None,
    ) -> Self:
        values = schema.values(columns)
        y, classes = schema.targets(target)
        return cls(np.arange(columns.n), values, y, classes, weights, exposure)

    def take(self, places: Ints | Mask) -> Self:
        rows = self.rows[places]
        if len(rows) == len(self.rows):
            return self
        return replace(
            self,
            rows=rows,
            values=self.values[places],
            y=self.y[places],
            weights=None if self.weights is None else self.weights[places],
            exposure=None if self.exposure is None else self.exposure[places],
        )

    def without_absent_classes(self, schema: InputSchema) -> Self:
        """Forget any new class that only other rows had."""
        if self.classes is None or self.classes == schema.classes:
            return self
        kept = np.union1d(np.arange(len(schema.classes or ())), self.y).astype(np.int64)
        limits().check("max_classes", len(kept), f"classes in {quoted(schema.target)}", "Check that column.")
        return replace(self, y=kept.searchsorted(self.y).astype(float), classes=[self.classes[k] for k in kept])

    def scored(self, pipeline: Pipeline) -> ScoredRows:
        return ScoredRows(pipeline.score(self.values, self.exposure), self.y, self.weights)

    def novelty_notes(self, schema: InputSchema) -> list[Note]:
        """On the levels and classes that training did not see."""
        notes = unseen_notes(schema, self.values)
        if new_classes := (self.classes or [])[len(schema.classes or ()) :]:
            message = f"Training did not see the class {listed(new_classes)}, so each such row counts as an error."
            notes.append(Note(code="unseen_classes", message=message))
        return notes


def labelled(schema: InputSchema, family: Family, table: Table, reserved: int = 0) -> tuple[Labelled, list[Note]]:
    """A fresh table's rows, less those with a gap that the model does not accept. `reserved` bytes are in use."""
    n = table.frame.height
    reserve(reserved + scoring_memory(schema, n))
    notes = []
    weight_sources = schema.derivations.sources([schema.weights]) if schema.weights else []
    if not all(match(name, table.frame.columns) for name in weight_sources):
        notes.append(Note(code="unweighted", message=f"The rows lack {listed(weight_sources)}, so each counts once."))
        schema = replace(schema, weights=None)
    cells = schema.cells(table, with_target=True)
    exposure_names = [schema.exposure] if schema.exposure else []
    cells = with_derived(cells, schema.derivations, exposure_names, n)
    averages = schema.unseen == "average"
    unaccepted = [name for name in schema.inputs if not (averages or schema.accepts_gap(name))]
    usable = complete_rows(
        cells,
        n,
        required=[schema.target, *exposure_names],
        features=unaccepted,
        missing="refuse" if schema.missing == "refuse" else "drop",
    )
    weights = None
    if schema.weights:
        weights, usable = weighted_rows(cells[schema.weights], usable)
    exposure = exposures(cells[schema.exposure], usable.rows) if schema.exposure else None
    whole = Labelled.of(schema, InputColumns.of_cells(cells, schema.inputs, n), cells[schema.target], weights, exposure)
    check_target(schema.target, whole.y, usable.rows, family)
    rows = whole.take(usable.rows).without_absent_classes(schema)
    return rows, notes + usable.notes + rows.novelty_notes(schema)


def scoring_memory(schema: InputSchema, n: int) -> int:
    """For n rows' inputs and values, and their scores as the blocks are joined."""
    numbers = schema.row_size + len(schema.features) + SCORE_COPIES * len(schema.classes or [0])
    return FLOAT_BYTES * n * (numbers + ROW_FIGURES)
