"""A model's errors on rows that carry the target."""

from typing import Any

from statserve.models.model import Model
from statserve.models.predicting import PredictOptions, check_options
from statserve.models.preparing import labelled
from statserve.runtime.control import reserve
from statserve.selection.metrics import Metrics, measure
from statserve.tables.table import Table
from statserve.values import Note


def evaluate(model: Model[Any], table: Table, threshold: float | None) -> tuple[Metrics, list[Note]]:
    check_options(model, PredictOptions(threshold=threshold))
    schema = model.schema
    reserve(8 * table.frame.height * (schema.row_size + len(schema.inputs) + 5 * len(schema.classes or [0])))
    rows, notes = labelled(schema, table)
    return measure(model.score(rows.values), rows.y, rows.classes, model.costs, threshold), notes
