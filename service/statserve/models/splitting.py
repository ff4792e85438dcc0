"""Parting a table's rows into training and test rows, so that the test error is what fresh rows will show."""

from typing import NamedTuple

import numpy as np
import polars as pl

from statserve.errors import InvalidInput
from statserve.models.roles import Roles
from statserve.numerics.arrays import Ints, Mask
from statserve.preprocessing.derived import evaluated, operand
from statserve.preprocessing.inputs import Cells
from statserve.selection.copies import find_originals
from statserve.selection.folds import Units
from statserve.selection.holdout import hold_out
from statserve.selection.periods import periods_of_column, periods_of_rows, ranks
from statserve.selection.specs import CrossValidation, Holdout
from statserve.tables.table import Table
from statserve.values import Note, counted, quoted

WHERE = " test.where"  # its values among the cells; no column's name starts with a space


class Parts(NamedTuple):
    """Rows of the table, and the training rows' groups and clusters, as `TrainingData` has them."""

    training: Ints
    test: Ints
    groups: Ints | None
    clusters: Ints | None
    notes: list[Note]
    test_groups: Ints | None = None


def where_cells(source: str, roles: Roles, cells: Cells) -> pl.Series:
    """A row for which the condition has no value is neither a training row nor a test row."""
    operands = {name: operand(cells[name]) for name in roles.where}
    return pl.Series(WHERE, evaluated(source, operands, len(cells[roles.target])), nan_to_null=True)


def part_rows(
    table: Table,
    roles: Roles,
    cells: Cells,
    usable: Ints,
    cv: CrossValidation | None,
    test: Holdout | None,
    *,
    classify: bool,
    seeks_copies: bool,
) -> Parts:
    """Groups, periods and copies are never parted."""
    ordered = cv is not None and cv.ordered
    groups = None
    notes: list[Note] = []
    if roles.grouping is not None:
        groups = (periods_of_column if ordered else ranks)(cells[roles.grouping].gather(usable))
    elif ordered:
        periods, notes = periods_of_rows(table.frame)
        groups = periods[usable]
    clusters = None if roles.grouping is None else groups
    originals = find_originals([cells[name] for name in roles.compared], usable) if seeks_copies else None
    if originals is not None:
        groups = originals if groups is None else groups[originals]
        notes.append(_copies_note(originals))
    if test is None:
        return Parts(usable, usable[:0], groups, clusters, notes)

    target = cells[roles.target]
    if test.where is not None:
        held = cells[WHERE].to_numpy()[usable] != 0
        held = held if originals is None else held[originals]
    else:
        classes = ranks(target.gather(usable)).astype(float) if classify else None
        held = hold_out(Units.of(len(usable), groups), test.fraction or 0, test.seed, classes, latest=ordered)
    if held.all() or not held.any():
        raise _empty_part(test, held, grouped=groups is not None)
    return Parts(usable[~held], usable[held], _kept(groups, held), _kept(clusters, held), notes, _kept(groups, ~held))


def _copies_note(originals: Ints) -> Note:
    copies = int(np.count_nonzero(originals != np.arange(len(originals))))
    message = (
        f"The table has {counted(copies, 'repeated row')} that chance cannot explain. Each stays with its original in"
        " every split, so that no error is measured on a row that the fit has seen."
    )
    return Note(code="copied_rows", message=message)


def _kept(labels: Ints | None, held: Mask) -> Ints | None:
    return None if labels is None else labels[~held]


def _empty_part(test: Holdout, held: Mask, *, grouped: bool) -> InvalidInput:
    which = "test.fraction" if test.where is None else f"test.where, {quoted(test.where)},"
    part = "training" if held.any() else "test"
    reason = ", as groups and copies stay whole" if grouped else ""
    return InvalidInput(
        "empty_part", f"{which} leaves no {part} rows among {counted(len(held), 'row')}{reason}. Change it."
    )
