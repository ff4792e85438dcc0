"""Rows that carry the target, and are scored as held-out rows are."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from statserve.methods.paths import Scores
from statserve.models.targets import check_target
from statserve.models.usable_rows import check_exposures, complete_rows, weighted_rows
from statserve.numerics.arrays import FLOAT_BYTES, Floats, Ints
from statserve.numerics.glm.families import Family
from statserve.preprocessing.derived import with_derived
from statserve.preprocessing.inputs import Cells, InputColumns
from statserve.preprocessing.schema import UNSEEN, InputSchema
from statserve.preprocessing.screening import unseen_note
from statserve.runtime.control import checkpoint, reserve
from statserve.runtime.threads import blocks
from statserve.selection.pipeline import Pipeline
from statserve.selection.scoring import ScoredRows
from statserve.settings import limits
from statserve.tables.table import Table, match
from statserve.tables.types.casting import as_floats
from statserve.values import Label, Note, listed, quoted

BLOCK_NUMBERS = 2**21
BLOCKS_HELD = 4  # a block's values, its design matrix, and its scores before and after the link
ROW_FIGURES = 12  # numbers that measuring takes for a row
BYTES_PER_SCORE = 9  # with the mask that finds the likeliest class


@dataclass(frozen=True)
class Labelled:
    """Some `rows` of the columns, with their targets. `classes` are the model's, then any that only these rows have."""

    schema: InputSchema
    columns: InputColumns
    rows: Ints
    y: Floats
    classes: list[Label] | None
    weights: Floats | None
    exposure: Floats | None
    groups: Ints | None = None

    @classmethod
    def of(cls, schema: InputSchema, cells: Cells, rows: Ints) -> Self:
        """Of rows whose targets, weights and exposures have been checked."""
        columns = InputColumns.of_cells(cells, schema.inputs, len(cells[schema.target]))
        target = cells[schema.target]
        y, classes = schema.targets(target if len(rows) == len(target) else target.gather(rows))
        limits().check("max_classes", len(classes or ()), f"classes in {quoted(schema.target)}", "Check that column.")
        weights = as_floats(cells[schema.weights])[rows] if schema.weights else None
        exposure = as_floats(cells[schema.exposure])[rows] if schema.exposure else None
        return cls(schema, columns, rows, y, classes, weights, exposure)

    def scored(self, pipeline: Pipeline, reserved: int = 0) -> ScoredRows:
        """Only the scores are held whole. `reserved` bytes are in use already."""
        shape = (len(self.rows), 1, self.schema.n_scores)
        has_reach = pipeline.path.neighbors is not None
        reserve(reserved + scoring_memory(self.schema, pipeline, self.columns.n))
        scores = Scores(np.empty(shape), np.empty(shape) if has_reach else None)
        for places, values in self._value_blocks():
            in_block = pipeline.score(values, None if self.exposure is None else self.exposure[places])
            scores.values[places] = in_block.values
            if scores.reach is not None:
                scores.reach[places] = in_block.reach
        return ScoredRows(scores, self.y, self.weights, groups=self.groups)

    def novelty_notes(self) -> list[Note]:
        """On the levels and classes that training did not see."""
        schema = self.schema
        notes = []
        if schema.levels:
            counts = np.sum([(values == UNSEEN).sum(axis=0) for _, values in self._value_blocks()], axis=0).tolist()
            unseen = zip(schema.features, counts, strict=True)
            notes = [unseen_note(feature.name, count) for feature, count in unseen if feature.levels and count]
        if new_classes := (self.classes or [])[len(schema.classes or ()) :]:
            message = f"Training did not see the class {listed(new_classes)}, so each such row counts as an error."
            notes.append(Note(code="unseen_classes", message=message))
        return notes

    def _value_blocks(self) -> Iterator[tuple[slice, Floats]]:
        """Each block's places among the rows, and its values."""
        for block in blocks(self.columns.n, BLOCK_NUMBERS // _row_numbers(self.schema)):
            checkpoint()
            start, stop = self.rows.searchsorted([block.start, block.stop])
            if start < stop:
                values = self.schema.values(self.columns.part(block))
                yield slice(start, stop), values[self.rows[start:stop] - block.start]


class UsableCells(NamedTuple):
    schema: InputSchema
    cells: Cells
    rows: Ints
    notes: list[Note]


def usable_cells(schema: InputSchema, family: Family, table: Table, reserved: int = 0) -> UsableCells:
    """A fresh table, less its rows with a gap that the model does not accept. `reserved` bytes are in use already."""
    n = table.frame.height
    reserve(reserved + _input_memory(schema, n))
    notes = []
    weight_sources = schema.derivations.sources([schema.weights]) if schema.weights else []
    if not all(match(name, table.frame.columns) for name in weight_sources):
        notes.append(Note(code="unweighted", message=f"The rows lack {listed(weight_sources)}, so each counts once."))
        schema = replace(schema, weights=None)
    exposure = [schema.exposure] if schema.exposure else []
    cells = with_derived(schema.cells(table, with_target=True), schema.derivations, exposure, n)
    usable = complete_rows(
        cells,
        n,
        required=[schema.target, *exposure],
        features=[name for name in schema.inputs if not (schema.unseen == "average" or schema.accepts_gap(name))],
        missing="refuse" if schema.missing == "refuse" else "drop",
    )
    if schema.weights:
        usable = weighted_rows(cells[schema.weights], usable)
    if schema.exposure:
        check_exposures(cells[schema.exposure], usable.rows)
    check_target(cells[schema.target], usable.rows, family)
    return UsableCells(schema, cells, usable.rows, notes + usable.notes)


def labelled(schema: InputSchema, family: Family, table: Table) -> tuple[Labelled, list[Note]]:
    usable = usable_cells(schema, family, table)
    rows = Labelled.of(usable.schema, usable.cells, usable.rows)
    return rows, usable.notes + rows.novelty_notes()


def scoring_memory(schema: InputSchema, pipeline: Pipeline, n: int) -> int:
    arrays = 2 if pipeline.path.neighbors else 1  # the scores, and the neighbours' distances
    return _input_memory(schema, n) + arrays * BYTES_PER_SCORE * n * schema.n_scores


def _row_numbers(schema: InputSchema) -> int:
    return schema.row_size + len(schema.classes or ())


def _input_memory(schema: InputSchema, n: int) -> int:
    """For n rows' inputs and figures, and a block on its way to scores."""
    block = min(BLOCK_NUMBERS, n * _row_numbers(schema))
    return FLOAT_BYTES * (n * (len(schema.inputs) + ROW_FIGURES) + BLOCKS_HELD * block)
