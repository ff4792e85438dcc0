"""A model's errors on rows that carry the target."""

from statserve.models.labelled import labelled
from statserve.models.model import Model
from statserve.models.predicting import PredictOptions, check_options
from statserve.selection.metrics import Metrics, measure
from statserve.selection.scoring import Scorer
from statserve.tables.table import Table
from statserve.values import Note


def evaluate(model: Model, table: Table, threshold: float | None) -> tuple[Metrics, list[Note]]:
    check_options(model, PredictOptions(threshold=threshold))
    rows, notes = labelled(model.schema, model.family, table)
    scorer = Scorer.of(model.family, decision=model.decision.at(threshold))
    return measure(rows.scored(model.pipeline), scorer, rows.classes), notes
