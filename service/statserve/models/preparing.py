"""From a table and a specification to training and test rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from statserve.errors import InvalidInput
from statserve.expressions.evaluation import parsed
from statserve.methods.base import Method
from statserve.models.specs import TrainingSpec
from statserve.numerics.arrays import Floats, Ints, Mask
from statserve.numerics.glm.families import default_family
from statserve.preprocessing.derived import Derivations, evaluated, operand, with_derived
from statserve.preprocessing.design import DesignShape
from statserve.preprocessing.features import choose_features
from statserve.preprocessing.inputs import Cells, InputColumns
from statserve.preprocessing.sample import TrainingData
from statserve.preprocessing.schema import Feature, InputSchema, complete
from statserve.preprocessing.schema_learning import learn_schema
from statserve.preprocessing.screening import unseen_notes
from statserve.runtime.control import reserve
from statserve.runtime.threads import CORES
from statserve.selection.decisions import cost_matrix
from statserve.selection.specs import Holdout
from statserve.selection.tuning import Scorer
from statserve.settings import limits
from statserve.tables.table import Table, find, type_of
from statserve.values import Label, Note, counted, listed, quoted


@dataclass(frozen=True)
class Labelled:
    """Rows to be scored. `classes` are the model's, then any that only these rows have."""

    values: Floats
    y: Floats
    classes: list[Label] | None


@dataclass(frozen=True)
class Prepared:
    schema: InputSchema
    train: TrainingData
    rows: Ints  # of the table, that are the training rows
    test: Labelled | None
    scorer: Scorer
    notes: list[Note]


def prepare(
    table: Table, spec: TrainingSpec, methods: Sequence[Method], test_table: Table | None = None, hold_out: bool = True
) -> Prepared:
    """Levels and classes are learned on the training rows alone. Memory is reserved before the matrix is made."""
    n, given = table.frame.height, {cells.name: cells for cells in table.frame.get_columns()}
    derivations = Derivations(spec.derived, given)
    target = find(spec.target, derivations.names)
    where = parsed(spec.test.where).columns(derivations.names) if spec.test and spec.test.where is not None else []
    grouping = [find(spec.cv.column, derivations.names)] if spec.cv and spec.cv.column is not None else []
    features, notes = choose_features(table, spec, derivations, target, where + grouping)
    used = [*features, target, *where, *grouping]
    for name in derivations.sources(used):
        if name in table.mixed_columns:
            raise InvalidInput("words_among_numbers", table.mixed_columns[name])
    cells = with_derived(given, derivations, used, n)
    classify = _classifies(spec, cells[target], methods)

    needed = used[len(features) :] if spec.missing == "impute" else used
    keep, dropped = complete(cells, needed, n, "Set missing to drop or impute." if spec.missing == "refuse" else None)
    held = np.zeros(n, dtype=bool)
    if spec.test and hold_out and spec.test.dataset is None:
        held = _held_out(spec.test, cells, where, keep, cells[target] if classify else None)
    rows = np.flatnonzero(keep & ~held)

    schema = learn_schema(
        cells,
        derivations,
        rows,
        features=features,
        target=target,
        classify=classify,
        missing=spec.missing,
        averages_gaps=spec.missing == "impute",
        units=table.units,
    )
    n_classes = len(schema.classes or ())
    costs = cost_matrix(spec.costs, schema.classes or []) if spec.costs is not None else None
    scorer = Scorer.of(spec.cv, n_classes, costs)
    reserve(memory_needed(methods, schema.features, n, n_classes))

    values = schema.values(InputColumns.of_cells(cells, schema.inputs, n))
    y, classes = schema.targets(cells[target])
    groups = cells[grouping[0]].rank("dense").gather(rows).to_numpy().astype(np.int64) if grouping else None
    imputes = spec.missing == "impute"
    train = TrainingData(
        schema.features, values if len(rows) == n else values[rows], y[rows], n_classes, imputes, groups
    )
    notes += dropped + _imputed([name for name in features if imputes and cells[name].has_nulls()])
    if n_classes == 1:
        notes.append(Note(code="one_class", message=f"{quoted(target)} has one class, so that is always predicted."))
    test = None
    if held.any():
        test = _known_classes_first(Labelled(values[held], y[held], classes), n_classes)
        notes += unseen_notes(schema, test.values)
    elif test_table is not None and hold_out:
        test, test_notes = labelled(schema, test_table)
        notes += [Note(code=note.code, message=f"Test rows: {note.message}") for note in test_notes]
    if test and test.classes and len(test.classes) > n_classes:
        message = f"Only the test rows have the class {listed(test.classes[n_classes:])}; each counts as an error."
        notes.append(Note(code="unseen_classes", message=message))
    return Prepared(schema, train, rows, test, scorer, notes)


def labelled(schema: InputSchema, table: Table) -> tuple[Labelled, list[Note]]:
    """Fresh rows that carry the target, treated as held-out rows are."""
    n = table.frame.height
    cells = schema.cells(table, with_target=True)
    needed = [*(name for name in schema.inputs if not schema.accepts_gap(name)), schema.target]
    remedy = "The model was fitted with missing set to refuse." if schema.missing == "refuse" else None
    keep, notes = complete(cells, needed, n, remedy)
    values = schema.values(InputColumns.of_cells(cells, schema.inputs, n))
    y, classes = schema.targets(cells[schema.target])
    limits().check("max_classes", len(classes or ()), f"classes in {quoted(schema.target)}", "Check that column.")
    notes += unseen_notes(schema, values if keep.all() else values[keep])
    rows = Labelled(values, y, classes) if keep.all() else Labelled(values[keep], y[keep], classes)
    return _known_classes_first(rows, len(schema.classes or ())), notes


def memory_needed(methods: Sequence[Method], features: list[Feature], n: int, n_classes: int) -> int:
    """For the values, a design matrix, its folds' moments, and a fit on each core."""
    sizes = []
    for method in methods:
        method.variants()
        p = method.encoding.width(features)
        limits().check("max_columns", p, "encoded columns", "Use fewer features or levels, or a lower degree.")
        at_once = 1 if method.is_fixed else CORES
        sizes.append(
            8 * n * (2 * len(features) + 2 * p + 6 * max(n_classes, 1))
            + at_once * method.memory(DesignShape(n, p, default_family(n_classes)))
        )
    return max(sizes)


def _known_classes_first(rows: Labelled, n_classes: int) -> Labelled:
    """Forget any new class that only dropped rows had."""
    if rows.classes is None or len(rows.classes) == n_classes:
        return rows
    kept = np.union1d(np.arange(n_classes), rows.y).astype(np.int64)
    limits().check("max_classes", len(kept), "classes", "Check the target column.")
    return Labelled(rows.values, np.searchsorted(kept, rows.y).astype(float), [rows.classes[k] for k in kept])


def _classifies(spec: TrainingSpec, target: pl.Series, methods: Sequence[Method]) -> bool:
    kind, name = type_of(target.dtype), quoted(target.name)
    insists = "costs" if spec.costs is not None else next((each.kind for each in methods if each.classes_only), None)
    if kind == "date":
        raise InvalidInput("wrong_task", f"The target {name} is a date. It must be a number, a boolean or a category.")
    if spec.task == "regression" and (insists or kind == "category"):
        cause = f"{insists} is for classes" if insists else f"the target {name} is a category"
        raise InvalidInput("wrong_task", f"task is regression, but {cause}. Leave out task.")
    return spec.task == "classification" or (spec.task is None and (kind != "number" or insists is not None))


def _held_out(test: Holdout, cells: Cells, where: list[str], keep: Mask, classes: pl.Series | None) -> Mask:
    held, rows = np.zeros(len(keep), dtype=bool), np.flatnonzero(keep)
    if test.where is not None:
        held = keep & (evaluated(test.where, {name: operand(cells[name]) for name in where}, len(keep)) != 0)
    else:
        rows = np.random.default_rng(test.seed).permutation(rows)
        if classes is not None:
            # Spread each class evenly along the order, with one of its rows at the very end, among the training rows.
            ranked = pl.DataFrame({"class": classes.gather(rows)})
            place, size = pl.int_range(pl.len()).over("class"), pl.len().over("class")
            along = ranked.select(pl.when(place == size - 1).then(1.0).otherwise((place + 0.5) / size)).to_series()
            rows = rows[np.argsort(along.to_numpy(), kind="stable")]
        held[rows[: int((test.fraction or 0) * len(rows) + 0.5)]] = True
    if not 0 < held.sum() < keep.sum():
        which = "test.fraction" if test.where is None else f"test.where, {quoted(test.where)},"
        part = "training" if held.any() else "test"
        raise InvalidInput(
            "empty_part", f"{which} leaves no {part} rows among {counted(int(keep.sum()), 'row')}. Change it."
        )
    return held


def _imputed(names: list[str]) -> list[Note]:
    message = f"Missing values took the training mean, or a level of their own, in {listed(names)}."
    return [Note(code="imputed", message=message)] if names else []
