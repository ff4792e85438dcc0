"""The table that `test.dataset` names: the rows of it that are scored, and joining it to the training table."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from statserve.errors import InvalidInput
from statserve.models.labelled import UsableCells, usable_cells
from statserve.models.roles import Roles
from statserve.models.specs import TrainingSpec
from statserve.models.targets import check_target
from statserve.numerics.arrays import Ints
from statserve.numerics.glm.families import Family
from statserve.preprocessing.inputs import Cells
from statserve.preprocessing.schema import InputSchema
from statserve.selection.copies import find_originals
from statserve.tables.table import Table, match, type_of
from statserve.tables.types.casting import cast_to
from statserve.values import Note, counted, listed

MOST_SHARED = 0.01  # of a test dataset's rows; fewer copies of training rows are taken for repeats, and left out


def usable_test_cells(
    spec: TrainingSpec, roles: Roles, schema: InputSchema, family: Family, test_table: Table, *, reserved: int
) -> UsableCells:
    """A refusal says which table it is about. `reserved` bytes are in use already."""
    refits = spec.test is not None and spec.test.refit
    if refits:
        _require_training_columns(roles, test_table)
    try:
        usable = usable_cells(schema, family, test_table, reserved)
        if refits and spec.transform == "log":
            check_target(usable.cells[schema.target], usable.rows, family, takes_log=True)
    except InvalidInput as refusal:
        raise InvalidInput(refusal.code, f"In test.dataset: {refusal.detail}") from refusal
    return usable


def without_training_rows(
    spec: TrainingSpec, roles: Roles, cells: Cells, training_rows: Ints, test: UsableCells
) -> UsableCells:
    """The test rows, less a few that are copies of training rows. More than a few are refused."""
    if spec.test and spec.test.dataset == spec.dataset:
        raise _training_rows_in_test("test.dataset is the training dataset.")
    stacked = [_stacked(cells[name], test.cells[name]) for name in roles.compared]
    originals = find_originals(stacked, np.concatenate([training_rows, len(cells[roles.target]) + test.rows]))
    n = len(training_rows)
    if originals is None or not (copies := np.flatnonzero(originals[n:] < n)).size:
        return test
    example = f"its row {test.rows[copies[0]] + 1:,} is row {training_rows[originals[n + copies[0]]] + 1:,} there"
    finding = f"test.dataset has {counted(len(copies), 'row')} of the training dataset: {example}."
    if len(copies) >= MOST_SHARED * len(test.rows):
        raise _training_rows_in_test(finding)
    note = Note(code="copied_rows", message=f"{finding} Such rows were not scored.")
    return test._replace(rows=np.delete(test.rows, copies), notes=[*test.notes, note])


def joined(table: Table, test_table: Table, schema: InputSchema) -> Table:
    """The training table, with the test table's rows below it, read as they were for scoring."""
    scored = schema.cells(test_table, with_target=True)
    below = [scored[cells.name] if cells.name in scored else _like(cells, test_table) for cells in table.frame]
    frame = pl.DataFrame(dict(zip(table.frame.columns, below, strict=True)))
    return replace(table, frame=pl.concat([table.frame, frame], how="vertical_relaxed"))


def _like(cells: pl.Series, test_table: Table) -> pl.Series:
    """The test table's cells for a column that is no input of the model, or gaps if it has none of that type."""
    if (name := match(cells.name, test_table.frame.columns)) is not None:
        with suppress(InvalidInput):
            return cast_to(test_table.frame[name], type_of(cells.dtype))
    return cells.clear(test_table.frame.height)


def _require_training_columns(roles: Roles, test_table: Table) -> None:
    """Scoring can do without the weights and the groups, but training cannot."""
    needed = roles.derivations.sources(name for name in (roles.weights, roles.grouping) if name is not None)
    if absent := [name for name in needed if match(name, test_table.frame.columns) is None]:
        detail = f"test.refit trains on the rows of test.dataset too, so they need the column {listed(absent)}."
        raise InvalidInput("missing_column", detail)


def _training_rows_in_test(finding: str) -> InvalidInput:
    remedy = "The test error would be too good. Give test rows that took no part in training, or use test.fraction."
    return InvalidInput("training_rows_in_test", f"{finding} {remedy}")


def _stacked(above: pl.Series, below: pl.Series) -> pl.Series:
    return pl.concat([above.to_frame("cells"), below.to_frame("cells")], how="vertical_relaxed").to_series()
