"""From a table and specifications to training and test rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from statserve.methods.base import Method
from statserve.models import splitting, targets
from statserve.models.input_profile import InputProfile
from statserve.models.labelled import FLOAT_BYTES, Labelled, labelled
from statserve.models.roles import Roles
from statserve.models.specs import TrainingSpec
from statserve.models.usable_rows import complete_rows, exposures, weighted_rows
from statserve.numerics.arrays import Ints, Mask
from statserve.numerics.glm.families import Family
from statserve.preprocessing.derived import evaluated, operand, with_derived
from statserve.preprocessing.formula import Formula
from statserve.preprocessing.inputs import Cells, InputColumns
from statserve.preprocessing.schema import UNSEEN, InputSchema
from statserve.preprocessing.schema_learning import learn_schema
from statserve.preprocessing.steps.planning import design_shape
from statserve.preprocessing.training import TrainingData
from statserve.runtime.control import reserve
from statserve.runtime.threads import CORES
from statserve.selection.scoring import Scorer
from statserve.selection.specs import CrossValidation
from statserve.settings import limits
from statserve.tables.table import Table
from statserve.values import Note, listed

SCORE_COPIES = 6  # of one fit's scores for every row, as they are measured


class Candidate(NamedTuple):
    spec: TrainingSpec
    method: Method


@dataclass(frozen=True)
class Prepared:
    schema: InputSchema
    training: list[TrainingData]  # for each candidate; they share their rows
    rows: Ints  # of the table, that are the training rows
    test: Labelled | None
    inputs: InputProfile
    scorer: Scorer
    memory: int  # bytes that the largest fit needs
    notes: list[Note]

    @property
    def train(self) -> TrainingData:
        return self.training[0]


def prepare(
    table: Table, candidates: Sequence[Candidate], test_table: Table | None = None, *, hold_out: bool = True
) -> Prepared:
    """Levels and classes are learned on the training rows alone. Memory is reserved before the matrix is made."""
    specs = [candidate.spec for candidate in candidates]
    methods = [candidate.method for candidate in candidates]
    spec = next((each for each in specs if each.transform), specs[0])
    n = table.frame.height
    roles = Roles.of(table, specs, [method.encoding.raw for method in methods])
    cells = with_derived({each.name: each for each in table.frame.get_columns()}, roles.derivations, roles.used, n)
    classify = targets.is_classification(spec, cells[roles.target], methods)

    usable = complete_rows(cells, n, required=roles.required, features=roles.feature_columns, missing=spec.missing)
    weights = None
    if roles.weights:
        weights, usable = weighted_rows(cells[roles.weights], usable)
    exposure = exposures(cells[roles.exposure], usable.rows) if roles.exposure else None

    is_split = spec.test is not None or spec.cv is not None or any(map(_is_validated, methods))
    compared = roles.derivations.sources([roles.target, *roles.feature_columns])
    grouping = splitting.group_rows(
        table.frame,
        usable.rows,
        spec.cv or CrossValidation(),
        cells[roles.grouping] if roles.grouping else None,
        [cells[name] for name in compared] if is_split else [],
    )
    held = np.zeros(len(usable.rows), dtype=bool)
    if hold_out and test_table is None:
        held = _held_out(spec, roles, cells, usable.rows, grouping, classify=classify)
    rows = usable.rows[~held]

    schema = _schema(spec, roles, table, cells, rows, methods, classify=classify)
    family = targets.family_of(spec, schema, methods)
    incomplete = _incomplete(schema, cells, rows)
    formulas = [Formula(schema.features, products, frozenset(incomplete)) for products in roles.formulas]
    memory = max(memory_needed(method, formula, n, family) for method, formula in zip(methods, formulas, strict=True))
    reserve(memory)

    columns = InputColumns.of_cells(cells, schema.inputs, n)
    # Rows that were left out for their gaps count here, or the gaps in later rows would look new.
    inputs = InputProfile.of(columns, np.delete(np.arange(n), usable.rows[held]) if held.any() else None)
    whole = Labelled.of(schema, columns, cells[schema.target], weights, exposure)
    del columns
    targets.check_target(roles.target, whole.y, usable.rows, family, takes_log=spec.transform == "log")
    if spec.missing == "auto" and len(usable.rows) < n:
        schema = _accepting_levels_left_out(schema, cells, whole, usable.rows)
    kept = whole.take(rows)
    train = TrainingData(
        formulas[0],
        kept.values,
        kept.y,
        family,
        weights=kept.weights,
        exposure=kept.exposure,
        groups=None if grouping.groups is None else grouping.groups[~held],
        clusters=None if grouping.clusters is None else grouping.clusters[~held],
    )
    notes = roles.notes + usable.notes + _imputed(incomplete) + grouping.notes
    notes += targets.target_notes(schema, train.y, family)

    test = None
    if held.any():
        test = whole.take(usable.rows[held]).without_absent_classes(schema)
        notes += _of_test_rows(test.novelty_notes(schema))
    elif hold_out and test_table is not None:
        if spec.test and spec.test.dataset == spec.dataset:
            raise splitting.training_rows_in_test("test.dataset is the training dataset.")
        test, test_notes = labelled(schema, family, test_table, reserved=memory)
        test_cells = schema.cells(test_table, with_target=True)
        is_fresh, copy_notes = splitting.fresh_rows(
            [cells[name] for name in compared], rows, [test_cells[name] for name in compared], test.rows
        )
        test = test.take(is_fresh)
        notes += _of_test_rows(test_notes) + copy_notes
    training = [
        replace(train, formula=formula, transform=each.transform) for each, formula in zip(specs, formulas, strict=True)
    ]
    scorer = Scorer.of(family, spec.cv, targets.decision_rule(spec, schema))
    return Prepared(schema, training, rows, test, inputs, scorer, memory, notes)


def memory_needed(method: Method, formula: Formula, n: int, family: Family) -> int:
    """For the values, a design matrix, and a fit on each core, with its own copy of both if its steps are refitted."""
    method.variants()
    shape = design_shape(formula, method.encoding, n, family)
    limits().check("max_columns", shape.p, "encoded columns", "Use fewer features or levels, or a lower degree.")
    row = FLOAT_BYTES * (len(formula.features) + shape.p - shape.indicators)
    fits_at_once = CORES if _is_validated(method) else 1
    is_plain = not formula.incomplete and shape.p == len(formula.features)
    one_fit = method.memory(shape) + (0 if is_plain else n * row)
    return n * (2 * row + FLOAT_BYTES * SCORE_COPIES * max(family.n_classes, 1)) + fits_at_once * one_fit


def _is_validated(method: Method) -> bool:
    """Whether it is cross-validated without being asked."""
    return method.is_automatic or not method.is_fixed


def _held_out(
    spec: TrainingSpec, roles: Roles, cells: Cells, rows: Ints, grouping: splitting.Grouping, *, classify: bool
) -> Mask:
    if spec.test is None:
        return np.zeros(len(rows), dtype=bool)
    target = cells[roles.target]
    where = None
    if spec.test.where is not None:
        where = evaluated(spec.test.where, {name: operand(cells[name]) for name in roles.where}, len(target))[rows]
    classes = target.gather(rows) if classify else None
    latest = spec.cv is not None and spec.cv.ordered
    return splitting.held_out_rows(spec.test, grouping, len(rows), where=where, classes=classes, latest=latest)


def _schema(
    spec: TrainingSpec,
    roles: Roles,
    table: Table,
    cells: Cells,
    rows: Ints,
    methods: Sequence[Method],
    *,
    classify: bool,
) -> InputSchema:
    """Under `auto`, a model accepts the gaps of its own table, also where their rows were left out."""
    inputs = roles.derivations.sources(roles.feature_columns)
    gaps = [name for name in inputs if spec.missing == "auto" and cells[name].has_nulls() and name != roles.exposure]
    schema = learn_schema(
        cells,
        roles.derivations,
        rows,
        features=roles.features,
        target=roles.target,
        classify=classify,
        missing=spec.missing,
        gaps=gaps,
        unseen=spec.unseen,
        rare_levels_admit_new=any(method.is_automatic for method in methods),
        exposure=roles.exposure,
        weights=roles.weights,
        units=table.units,
    )
    return targets.with_positive_last(schema, spec)


def _accepting_levels_left_out(schema: InputSchema, cells: Cells, whole: Labelled, usable: Ints) -> InputSchema:
    """A model should predict the rows that it left out, so a category in which they have new levels accepts those."""
    left_out = np.delete(whole.rows, usable)
    features = []
    for j, feature in enumerate(schema.features):
        unseen = left_out[whole.values[left_out, j] == UNSEEN] if feature.levels else left_out[:0]
        has_new_level = len(unseen) and cells[feature.source].gather(unseen).count()
        features.append(replace(feature, accepts_new_levels=True) if has_new_level else feature)
    return replace(schema, features=features)


def _incomplete(schema: InputSchema, cells: Cells, rows: Ints) -> list[str]:
    """The features that have gaps in the training rows."""
    sources = {feature.name: cells[feature.source] for feature in schema.features}
    return [name for name, column in sources.items() if column.has_nulls() and column.gather(rows).has_nulls()]


def _imputed(names: list[str]) -> list[Note]:
    message = f"Rows with gaps were kept, and being missing has an effect of its own, in {listed(names)}."
    return [Note(code="imputed", message=message)] if names else []


def _of_test_rows(notes: list[Note]) -> list[Note]:
    return [Note(code=note.code, message=f"Test rows: {note.message}") for note in notes]
