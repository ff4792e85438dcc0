"""How wrong predictions are."""

import numpy as np
from pydantic import Field

from statserve.methods.paths import Scores
from statserve.numerics.arrays import Floats, Mask
from statserve.selection.decisions import decide
from statserve.selection.specs import Metric
from statserve.values import Label, Value, defined


class RegressionMetrics(Value):
    n: int
    mse: float | None
    mse_se: float | None = Field(description="The sd of the squared errors over √n.")
    rmse: float | None
    mae: float | None
    r2: float | None = Field(description="Against the mean of these rows; null if their target is constant.")


class ClassMetrics(Value):
    n: int
    error_rate: float
    error_rate_se: float | None
    classes: list[Label] = Field(description="The order of `confusion`: the model's classes, then any new ones.")
    confusion: list[list[int]] = Field(description="Rows are true classes, and columns predicted ones.")
    log_loss: float
    brier: float
    auc: float | None = Field(description="With more than two classes, the mean of each against the rest.")
    cost: float


Metrics = RegressionMetrics | ClassMetrics


def losses(metric: Metric, scores: Scores, y: Floats, costs: Floats | None) -> Floats:
    """Each row's loss at each grid point (rows × grid)."""
    values = scores.values
    if metric == "mse":
        errors = values[:, :, 0] - y[:, np.newaxis]
        errors *= errors
        return errors
    labels = y.astype(np.int64)
    if metric == "error_rate" or (metric == "cost" and costs is None):
        return np.asarray(decide(scores, costs) != labels[:, np.newaxis], dtype=float)
    if metric == "cost" and costs is not None:
        return costs[labels[:, np.newaxis], decide(scores, costs)]
    own: Floats = values[np.arange(len(y)), :, labels]
    if metric == "log_loss":
        return np.asarray(-np.log(own.clip(1e-15, 1)))
    if values.shape[2] == 2:
        return (1 - own) ** 2
    squares: Floats = np.einsum("ijk,ijk->ij", values, values)
    return np.maximum(squares - 2 * own + 1, 0)


def measure(
    scores: Scores, y: Floats, classes: list[Label] | None, costs: Floats | None, threshold: float | None = None
) -> Metrics:
    """Of a single fit. `classes` may go on past the model's own, with classes that it can never predict."""
    n = len(y)
    if classes is None:
        errors = scores.values[:, 0, 0] - y
        with np.errstate(over="ignore", invalid="ignore"):
            squares = errors**2
            mse, spread = squares.mean(), y.var()
            return RegressionMetrics(
                n=n,
                mse=defined(mse),
                mse_se=standard_error(squares),
                rmse=defined(np.sqrt(mse)),
                mae=defined(np.abs(errors).mean()),
                r2=defined(1 - mse / spread) if spread > 0 and y.min() < y.max() else None,
            )
    K, known = len(classes), scores.values.shape[2]
    labels, predicted = y.astype(np.int64), decide(scores, costs, threshold)[:, 0]
    confusion = np.bincount(labels * K + predicted, minlength=K * K).reshape(K, K)
    prices = 1 - np.eye(K)
    if costs is not None:
        prices[:known, :known] = costs
    padded = Scores(np.pad(scores.values, ((0, 0), (0, 0), (0, K - known)))) if known < K else scores
    areas = [auc(padded.values[:, 0, k], labels == k) for k in range(int(K == 2), K)]
    defined_areas = [area for area in areas if area is not None]
    return ClassMetrics(
        n=n,
        error_rate=float((predicted != labels).mean()),
        error_rate_se=standard_error((predicted != labels) * 1.0),
        classes=classes,
        confusion=confusion.tolist(),
        log_loss=float(losses("log_loss", padded, y, None).mean()),
        brier=float(losses("brier", padded, y, None).mean()),
        auc=float(np.mean(defined_areas)) if defined_areas else None,
        cost=float((confusion * prices).sum() / n),
    )


def auc(scores: Floats, positive: Mask) -> float | None:
    """The chance that a positive row outscores a negative one, a tie counting half."""
    positives, negatives = np.sort(scores[positive]), np.sort(scores[~positive])
    if not len(positives) or not len(negatives):
        return None
    below = sum(int(np.searchsorted(negatives, positives, side).sum()) for side in ("left", "right"))
    return below / (2 * len(positives) * len(negatives))


def standard_error(values: Floats) -> float | None:
    return defined(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else None
