"""From a table and specifications to training and test rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from statserve.methods.base import Method
from statserve.models import targets
from statserve.models.input_profile import InputProfile
from statserve.models.labelled import Labelled
from statserve.models.roles import Roles
from statserve.models.second_table import joined, usable_test_cells, without_training_rows
from statserve.models.specs import TrainingSpec
from statserve.models.splitting import WHERE, part_rows, where_cells
from statserve.models.usable_rows import UsableRows, check_exposures, complete_rows, weighted_rows
from statserve.numerics.arrays import FLOAT_BYTES, Floats, Ints
from statserve.numerics.glm.families import Family
from statserve.preprocessing.derived import with_derived
from statserve.preprocessing.formula import Formula
from statserve.preprocessing.inputs import Cells
from statserve.preprocessing.schema import LARGEST, UNSEEN, InputSchema, check_range
from statserve.preprocessing.schema_learning import learn_schema
from statserve.preprocessing.specs import Task
from statserve.preprocessing.steps.planning import design_shape
from statserve.preprocessing.training import TrainingData
from statserve.runtime.control import reserve
from statserve.runtime.threads import CORES
from statserve.selection.scoring import Scorer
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
    roles: Roles
    memory: int  # bytes that the largest fit needs
    training_notes: list[Note]
    test_notes: list[Note]

    @property
    def notes(self) -> list[Note]:
        return self.training_notes + self.test_notes

    @property
    def task(self) -> Task:
        return "classification" if self.schema.classes else "regression"

    @property
    def train(self) -> TrainingData:
        return self.training[0]


def prepare(
    table: Table, candidates: Sequence[Candidate], test_table: Table | None = None, *, always_split: bool = False
) -> Prepared:
    """Set `always_split` if the rows will be cross-validated even where the specifications ask for no split."""
    specs = [candidate.spec for candidate in candidates]
    roles = Roles.of(table, specs, take_dates=[candidate.method.encoding.raw for candidate in candidates])
    return _prepare(table, candidates, roles, test_table, always_split=always_split)


def prepare_all_rows(table: Table, candidate: Candidate, tested: Prepared, test_table: Table | None) -> Prepared:
    """For `test.refit`. The features and the task stay those that were `tested`, whatever the further rows hold."""
    if test_table is not None:
        table = joined(table, test_table, tested.schema)
    spec = candidate.spec.model_copy(update={"test": None, "task": tested.task})
    return _prepare(table, [Candidate(spec, candidate.method)], tested.roles, None, always_split=True)


def _prepare(
    table: Table, candidates: Sequence[Candidate], roles: Roles, test_table: Table | None, *, always_split: bool
) -> Prepared:
    """Levels and classes are learned on the training rows alone. Memory is reserved before the matrix is made."""
    specs = [candidate.spec for candidate in candidates]
    methods = [candidate.method for candidate in candidates]
    # What is read of `spec` here is the same in all, but that the target must have a log if any of them takes it.
    spec = next((each for each in specs if each.transform), specs[0])
    n = table.frame.height
    cells = with_derived(table.columns, roles.derivations, roles.used, n)
    classify = targets.is_classification(spec, cells[roles.target], methods)

    if spec.test and spec.test.where is not None:
        cells[WHERE] = where_cells(spec.test.where, roles, cells)
    usable = _usable_rows(spec, roles, cells)
    test_spec = spec.test if test_table is None else None
    asks_for_split = spec.test is not None or spec.cv is not None
    seeks_copies = always_split or asks_for_split or any(map(_is_validated, methods))
    parts = part_rows(
        table, roles, cells, usable.rows, spec.cv, test_spec, classify=classify, seeks_copies=seeks_copies
    )

    schema = _schema(spec, roles, table, cells, parts.training, methods, classify=classify)
    family = targets.family_of(spec, schema, methods)
    targets.check_target(cells[roles.target], usable.rows, family, takes_log=spec.transform == "log")
    incomplete = _incomplete(schema, cells, parts.training)
    formulas = [Formula(schema.features, products, frozenset(incomplete)) for products in roles.formulas]
    memory = max(memory_needed(method, formula, n, family) for method, formula in zip(methods, formulas, strict=True))
    reserve(memory)

    training = Labelled.of(schema, cells, parts.training)
    values = schema.unchecked_values(training.columns)
    if spec.missing == "auto" and len(usable.rows) < n:
        schema = _accepting_levels_left_out(schema, cells, values, usable.rows)
    train = TrainingData(
        formulas[0],
        values if len(parts.training) == n else values[parts.training],
        training.y,
        family,
        weights=training.weights,
        exposure=training.exposure,
        groups=parts.groups,
        clusters=parts.clusters,
    )
    if len(train) < n or max(-train.summary.low.min(), train.summary.high.max()) > LARGEST:
        check_range(values, schema.names)
    notes = roles.notes + usable.notes + _imputed(incomplete) + parts.notes
    notes += targets.target_notes(schema, train.y, family)

    test = None
    test_notes: list[Note] = []
    if len(parts.test):
        test_cells = {name: cells[name].gather(parts.test) for name in roles.derivations.behind(roles.used)}
        test = replace(Labelled.of(schema, test_cells, np.arange(len(parts.test))), groups=parts.test_groups)
    elif test_table is not None:
        fresh = usable_test_cells(spec, roles, schema, family, test_table, reserved=memory)
        fresh = without_training_rows(spec, roles, cells, parts.training, fresh)
        test = Labelled.of(fresh.schema, fresh.cells, fresh.rows)
        test_notes = fresh.notes
    return Prepared(
        schema=schema,
        training=[train.modelled(formula, each.transform) for each, formula in zip(specs, formulas, strict=True)],
        rows=parts.training,
        test=test,
        # Rows that were left out for their gaps count here, or the gaps in later rows would look new.
        inputs=InputProfile.of(training.columns, np.delete(np.arange(n), parts.test) if len(parts.test) else None),
        scorer=Scorer.of(family, spec.cv, targets.decision_rule(spec, schema)),
        roles=roles,
        memory=memory,
        training_notes=notes,
        test_notes=_of_test_rows(test_notes + test.novelty_notes()) if test else [],
    )


def memory_needed(method: Method, formula: Formula, n: int, family: Family) -> int:
    """For the values, a design matrix, and a fit on each core, with its own copy of both if its steps are refitted."""
    method.variants()  # which refuses too high a degree, before its columns are counted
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


def _usable_rows(spec: TrainingSpec, roles: Roles, cells: Cells) -> UsableRows:
    n = len(cells[roles.target])
    required = [*roles.required, *([WHERE] if WHERE in cells else [])]
    usable = complete_rows(cells, n, required=required, features=roles.feature_columns, missing=spec.missing)
    if roles.weights:
        usable = weighted_rows(cells[roles.weights], usable)
    if roles.exposure:
        check_exposures(cells[roles.exposure], usable.rows)
    return usable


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


def _accepting_levels_left_out(schema: InputSchema, cells: Cells, values: Floats, usable: Ints) -> InputSchema:
    """A model should predict the rows that it left out, so a category in which they have new levels accepts those."""
    left_out = np.delete(np.arange(len(values)), usable)
    features = []
    for j, feature in enumerate(schema.features):
        unseen = left_out[values[left_out, j] == UNSEEN] if feature.levels else left_out[:0]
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
