"""Signs that a feature gives the target away."""

import numpy as np

from statserve.numerics.arrays import Floats, Ints
from statserve.preprocessing.training import TrainingData
from statserve.selection.metrics import ClassMetrics, Metrics
from statserve.values import Note, listed

PERFECT_R2 = 0.9999
FEWEST_ROWS = 50  # below this, a perfect classification or ordering may be luck
FEWEST_UNUSUAL = 10  # rows without the commonest target
SCREENED_ROWS = 200
SCREENED_VALUES = 2**18  # so a table of thousands of columns is screened on fewer rows
CONFIRMED_ROWS = 2_000
SUSPECTS = 8
LEAKY_DISORDER = 0.02

_ADVICE = "Check that no feature is computed from the target, or known only after it."
NEARLY_PERFECT = Note(code="possible_leak", message=f"The fit is nearly perfect. {_ADVICE}")


def leak_notes(data: TrainingData, *, is_nearly_perfect: bool) -> list[Note]:
    if names := _telltale_features(data):
        message = f"{listed(names)} alone all but gives the target, so every error here may be too good. {_ADVICE}"
        return [Note(code="possible_leak", message=message)]
    return [NEARLY_PERFECT] if is_nearly_perfect else []


def nearly_perfect(metrics: Metrics | None) -> bool:
    if isinstance(metrics, ClassMetrics):
        return metrics.n >= FEWEST_ROWS and metrics.error_rate == 0 and len(metrics.classes) > 1
    return metrics is not None and metrics.n > 2 and (metrics.r2 or 0) > PERFECT_R2


def _telltale_features(data: TrainingData) -> list[str]:
    """Those of which the target is a function, whatever its shape. A few rows screen them, and more confirm."""
    if len(data) < FEWEST_ROWS:
        return []
    rows = np.random.default_rng(0).choice(len(data), min(len(data), CONFIRMED_ROWS), replace=False)
    _, y, counts = np.unique(data.y[rows], return_inverse=True, return_counts=True)
    if len(rows) - counts.max() < FEWEST_UNUSUAL:
        return []
    nominal = data.n_classes > 0
    few = min(max(SCREENED_VALUES // len(data.features), FEWEST_ROWS), SCREENED_ROWS)
    screened = _disorder(data.values[rows[:few]], y[:few], nominal=nominal)
    suspects = np.sort(np.argsort(screened, kind="stable")[:SUSPECTS])
    disorder = _disorder(data.values[np.ix_(rows, suspects)], y, nominal=nominal)
    return [data.features[j].name for j in suspects[disorder < LEAKY_DISORDER]]


def _disorder(X: Floats, ranks: Ints, *, nominal: bool) -> Floats:
    """How far the target jumps from row to row in each column's order, as in Chatterjee's ξ.

    It is 0 if the jumps are no more than in the target's own order, and 1 if they are as in the rows' random order.
    """
    orders = np.vstack([np.argsort(X.T, axis=1), np.argsort(ranks), np.arange(len(ranks))])
    jumps = np.abs(np.diff(ranks[orders], axis=1))
    *totals, least, by_chance = (jumps > 0).sum(axis=1) if nominal else jumps.sum(axis=1)
    return np.asarray((np.array(totals) - least) / max(by_chance - least, 1))
