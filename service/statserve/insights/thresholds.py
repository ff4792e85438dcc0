"""What each threshold would do, and how well the probabilities are calibrated, on held-out rows."""

import numpy as np

from statserve.errors import Conflict, InvalidInput
from statserve.insights.results import CalibrationBin, ThresholdRow, Thresholds
from statserve.models.model import Model
from statserve.numerics.arrays import Floats
from statserve.values import Note, defined

EVEN_ODDS = 0.5


def thresholds(model: Model) -> Thresholds:
    classes = model.schema.classes or []
    if len(classes) != 2:
        raise InvalidInput(
            "wrong_task", f"Thresholds are for two classes, and this model has {len(classes) or 'none'}."
        )
    part = model.diagnostics.part
    if part == "training":
        detail = 'This model was scored on its training rows only, which flatter it. Fit it again with "cv": {}.'
        raise Conflict("no_held_out_rows", detail)
    (curves,) = model.diagnostics.curves
    assert curves.thresholds is not None
    rows = _rows(model, *curves.thresholds)
    n = int(curves.calibration[2].sum())
    metrics = model.info.metrics.test if part == "test" else model.info.metrics.cv
    notes = []
    if metrics and n < metrics.n:
        message = f"The model kept a sample of {n:,} of its {metrics.n:,} held-out rows. Fitting it again uses all."
        notes.append(Note(code="sampled_rows", message=message))
    return Thresholds(
        model=model.info.id,
        positive=classes[1],
        part=part,
        n=n,
        best=min(rows, key=lambda row: (row.cost, abs(row.threshold - EVEN_ODDS))).threshold,
        rows=rows,
        calibration=[
            CalibrationBin(n=round(count), predicted=predicted, observed=observed)
            for predicted, observed, count in curves.calibration.T.tolist()
        ],
        notes=notes,
    )


@np.errstate(divide="ignore", invalid="ignore")
def _rows(model: Model, cuts: Floats, false_positives: Floats, true_positives: Floats) -> list[ThresholdRow]:
    """The first threshold is 0, at which every row is called positive."""
    negatives = false_positives[0]
    positives = true_positives[0]
    confusion = np.array([[negatives - false_positives, false_positives], [positives - true_positives, true_positives]])
    costs = np.einsum("ij,ijt->t", model.decision.cost_matrix(2), confusion) / (negatives + positives)
    return [
        ThresholdRow(
            threshold=cuts[t],
            true_positives=confusion[1, 1, t],
            false_positives=confusion[0, 1, t],
            false_negatives=confusion[1, 0, t],
            true_negatives=confusion[0, 0, t],
            precision=defined(true_positives[t] / (true_positives[t] + false_positives[t])),
            recall=defined(true_positives[t] / positives),
            false_positive_rate=defined(false_positives[t] / negatives),
            cost=costs[t],
        )
        for t in range(len(cuts))
    ]
