"""Parting a table's rows into training and test rows, so that the test error is what fresh rows will show."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from statserve.errors import InvalidInput
from statserve.numerics.arrays import Floats, Ints, Mask
from statserve.selection.copies import find_originals
from statserve.selection.folds import Units
from statserve.selection.holdout import hold_out
from statserve.selection.periods import periods_of_column, periods_of_rows, ranks
from statserve.selection.specs import CrossValidation, Holdout
from statserve.values import Note, counted, quoted

MOST_SHARED = 0.01  # of a test dataset's rows; fewer copies of training rows are taken for repeats, and left out


@dataclass(frozen=True)
class Grouping:
    """What must not be parted. Each array has an entry for each usable row."""

    groups: Ints | None  # by `cv.column`, by time, and by copy
    clusters: Ints | None  # by `cv.column` alone
    originals: Ints | None  # the place of the row that each is a copy of
    notes: list[Note]


def group_rows(
    frame: pl.DataFrame, rows: Ints, cv: CrossValidation, column: pl.Series | None, compared: Sequence[pl.Series]
) -> Grouping:
    """`column` is `cv.column`'s, and copies are alike in all the `compared` columns."""
    groups = None
    notes: list[Note] = []
    if column is not None:
        groups = (periods_of_column if cv.ordered else ranks)(column.gather(rows))
    elif cv.ordered:
        periods, notes = periods_of_rows(frame)
        groups = periods[rows]
    clusters = None if column is None else groups
    originals = find_originals(compared, rows) if compared else None
    if originals is not None:
        groups = originals if groups is None else groups[originals]
        copies = int(np.count_nonzero(originals != np.arange(len(rows))))
        message = (
            f"{counted(copies, 'row')} of {len(rows):,} repeat an earlier one too exactly for chance. Each stays with"
            " its original in every split, so that no error is measured on a row that the fit has seen."
        )
        notes.append(Note(code="copied_rows", message=message))
    return Grouping(groups, clusters, originals, notes)


def held_out_rows(
    test: Holdout, grouping: Grouping, n: int, *, where: Floats | None, classes: pl.Series | None, latest: bool
) -> Mask:
    """Among the n usable rows, for which `where` has the condition's values and `classes` the target."""
    if where is not None:
        held: Mask = where != 0
        held = held if grouping.originals is None else held[grouping.originals]
    else:
        strata = None if classes is None else ranks(classes).astype(float)
        held = hold_out(Units.of(n, grouping.groups), test.fraction or 0, test.seed, strata, latest=latest)
    if not 0 < held.sum() < n:
        which = "test.fraction" if test.where is None else f"test.where, {quoted(test.where)},"
        part = "training" if held.any() else "test"
        whole = "" if grouping.groups is None else ", as groups and copies stay whole"
        raise InvalidInput("empty_part", f"{which} leaves no {part} rows among {counted(n, 'row')}{whole}. Change it.")
    return held


def fresh_rows(
    training: Sequence[pl.Series], training_rows: Ints, test: Sequence[pl.Series], test_rows: Ints
) -> tuple[Mask, list[Note]]:
    """Which of a test dataset's rows are not copies of training rows, in these columns. Too many copies are refused."""
    stacked = [_stacked(above, below) for above, below in zip(training, test, strict=True)]
    n = len(training_rows)
    originals = find_originals(stacked, np.concatenate([training_rows, len(training[0]) + test_rows]))
    is_fresh = np.ones(len(test_rows), dtype=bool) if originals is None else originals[n:] >= n
    if originals is None or is_fresh.all():
        return is_fresh, []
    first = int(is_fresh.argmin())
    copies = len(test_rows) - int(is_fresh.sum())
    example = f"its row {test_rows[first] + 1:,} is row {training_rows[originals[n + first]] + 1:,} there"
    finding = f"test.dataset has {counted(copies, 'row')} of the training dataset: {example}."
    if copies >= MOST_SHARED * len(test_rows):
        raise training_rows_in_test(finding)
    return is_fresh, [Note(code="copied_rows", message=f"{finding} Such rows were not scored.")]


def training_rows_in_test(finding: str) -> InvalidInput:
    remedy = "The test error would be too good. Give test rows that took no part in training, or use test.fraction."
    return InvalidInput("training_rows_in_test", f"{finding} {remedy}")


def _stacked(above: pl.Series, below: pl.Series) -> pl.Series:
    return pl.concat([above.to_frame("cells"), below.to_frame("cells")], how="vertical_relaxed").to_series()
