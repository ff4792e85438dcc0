"""Notes on what a fit's figures cannot be trusted for."""

import numpy as np

from statserve.models.model import Assessment, PlotSample
from statserve.selection.metrics import ClassMetrics, Metrics, RegressionMetrics
from statserve.selection.tuning import Tuning
from statserve.values import Note, counted

PERFECT_R2 = 0.9999
POSSIBLE_LEAK = Note(
    code="possible_leak",
    message="The fit is nearly perfect. Check that no feature is computed from the target, or known only after it.",
)
UNEVEN = "uneven_errors"


def of_tuning(tuning: Tuning, tested: bool) -> list[Note]:
    notes = []
    if (tried := sum(len(curve.grid) for curve in tuning.curves)) > 1:
        remedy = "metrics.test is not." if tested else "`test` or a comparison gives an error that is not."
        message = f"Cross-validation chose among {tried:,} settings, so metrics.cv is slightly optimistic. {remedy}"
        notes.append(Note(code="optimistic_cv", message=message))
    if separated := tuning.curve.separated:
        message = f"In {counted(separated, 'fold')} the classes were completely separated; a separating fit was scored."
        notes.append(Note(code="separated_folds", message=message))
    return notes


def of_leaks(metrics: Assessment, honest_training: bool) -> list[Note]:
    def perfect(found: Metrics | None) -> bool:
        if isinstance(found, ClassMetrics):
            return found.n >= 50 and found.error_rate == 0 and len(found.classes) > 1
        return isinstance(found, RegressionMetrics) and found.n > 2 and (found.r2 or 0) > PERFECT_R2

    suspect = perfect(metrics.test or metrics.cv or (metrics.train if honest_training else None))
    return [POSSIBLE_LEAK] if suspect else []


def of_spread(plot_sample: PlotSample) -> list[Note]:
    """Whether errors in the highest or the lowest fifth of the predictions are clearly larger than in the rest."""
    predicted, fifth = plot_sample.scores[:, 0], len(plot_sample.y) // 5
    if fifth < 20 or not np.ptp(predicted):
        return []
    ordered = np.abs(plot_sample.y - predicted)[np.argsort(predicted, kind="stable")]
    for side, errors in (("highest", ordered[::-1]), ("lowest", ordered)):
        end, rest = errors[:fifth].mean(), errors[fifth:].mean()
        if rest > 0 and end > max(1.5 * rest, rest + 4 * errors.std() / np.sqrt(0.8 * fifth)):
            message = (
                f"Errors are {end / rest:.1f} times as large in the {side} fifth of the predictions as in the rest, so"
                " intervals are too narrow there. Derived columns, or a derived log target, may even them out."
            )
            return [Note(code=UNEVEN, message=message)]
    return []
