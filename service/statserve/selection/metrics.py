"""How wrong one fit's predictions are. Where rows have weights, so has every figure."""

import numpy as np
from pydantic import Field

from statserve.methods.paths import Scores
from statserve.numerics.arrays import Floats, Ints, Mask
from statserve.selection.scoring import ScoredRows, Scorer
from statserve.values import Label, Value, defined


class RegressionMetrics(Value):
    n: int
    mse: float | None
    mse_se: float | None = Field(description="The sd of the squared errors over √n.")
    rmse: float | None
    mae: float | None
    r2: float | None = Field(description="Against the mean of these rows; null if their target is constant.")
    deviance: float | None = Field(
        None, description="The mean deviance, for a `family` other than the Gaussian.", exclude_if=lambda v: v is None
    )


class ClassMetrics(Value):
    n: int
    error_rate: float
    error_rate_se: float | None
    classes: list[Label] = Field(description="The order of `confusion`: the model's classes, then any new ones.")
    confusion: list[list[int | float]] = Field(description="Rows are true classes, and columns predicted ones.")
    log_loss: float
    brier: float
    auc: float | None = Field(description="With more than two classes, the mean of each against the rest.")
    cost: float


Metrics = RegressionMetrics | ClassMetrics


def measure(rows: ScoredRows, scorer: Scorer, classes: list[Label] | None) -> Metrics:
    """`classes` may go on past the model's own, with classes that it can never predict."""
    if classes is None:
        with np.errstate(over="ignore", invalid="ignore"):
            return _of_numbers(rows, scorer)
    return _of_classes(rows, scorer, classes)


def auc(scores: Floats, positive: Mask, weights: Floats | None = None, folds: Ints | None = None) -> float | None:
    """The chance that a positive row outscores a negative one of the same fold, a tie counting half.

    Folds' scores come from different fits, so comparing across them would measure those fits' base rates.
    """
    if folds is not None:
        scores = np.unique(scores, return_inverse=True)[1] + folds * float(len(scores))  # each fold above the last
    weights = np.ones(len(scores)) if weights is None else weights
    negatives, negative_weights = ascending(scores[~positive], weights[~positive])
    positives, positive_weights = ascending(scores[positive], weights[positive])
    cumulative = np.append(0, negative_weights.cumsum())

    def weight_below(cuts: Floats) -> Floats:
        return cumulative[negatives.searchsorted(cuts)]

    outscored = (weight_below(positives) + cumulative[negatives.searchsorted(positives, side="right")]) / 2
    rivals = np.full(len(positives), cumulative[-1])
    if folds is not None:
        fold_start = positives // len(scores) * len(scores)
        outscored -= weight_below(fold_start)
        rivals = weight_below(fold_start + len(scores)) - weight_below(fold_start)
    pairs = positive_weights @ rivals
    return float(positive_weights @ outscored / pairs) if pairs > 0 else None


def standard_error(values: Floats, weights: Floats | None = None) -> float | None:
    """Of their mean."""
    n = len(values)
    if n < 2:
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        if weights is None:
            return defined(values.std(ddof=1) / np.sqrt(n))
        shares = weights / weights.sum()
        return defined(np.linalg.norm(shares * (values - shares @ values)) * np.sqrt(n / (n - 1)))


def cv_standard_error(losses: Floats, weights: Floats | None, folds: Ints) -> float | None:
    """The sd of the folds' means over √folds, but at least the rows' own, which stratified folds would hide."""
    row_weights = np.ones(len(losses)) if weights is None else weights
    totals = np.bincount(folds, row_weights)
    means = np.bincount(folds, row_weights * losses)[totals > 0] / totals[totals > 0]
    known = [each for each in (standard_error(means), standard_error(losses, weights)) if each is not None]
    return max(known, default=None)


def mean(values: Floats, weights: Floats | None) -> float:
    return float(values.mean() if weights is None else weights @ values / weights.sum())


def _of_numbers(rows: ScoredRows, scorer: Scorer) -> RegressionMetrics:
    y = rows.y
    weights = rows.weights
    errors = rows.scores.values[:, 0, 0] - y
    squares = errors**2
    mse = mean(squares, weights)
    variance = mean((y - mean(y, weights)) ** 2, weights)
    deviance = mean(scorer.losses(rows.scores, y, "deviance")[:, 0], weights) if scorer.has_deviance else np.nan
    return RegressionMetrics(
        n=len(y),
        mse=defined(mse),
        mse_se=_standard_error(squares, rows),
        rmse=defined(np.sqrt(mse)),
        mae=defined(mean(np.abs(errors), weights)),
        r2=defined(1 - mse / variance) if variance > 0 and y.min() < y.max() else None,
        deviance=defined(deviance),
    )


def _of_classes(rows: ScoredRows, scorer: Scorer, classes: list[Label]) -> ClassMetrics:
    K = len(classes)
    labels = rows.y.astype(np.int64)
    predicted = scorer.decision.decide(rows.scores)[:, 0]
    wrong = (predicted != labels).astype(float)
    confusion = np.bincount(labels * K + predicted, rows.weights, minlength=K * K).reshape(K, K)
    scores = rows.scores
    if never_predicted := K - scores.values.shape[2]:
        scores = Scores(np.pad(scores.values, ((0, 0), (0, 0), (0, never_predicted))))
    areas = [auc(scores.values[:, 0, k], labels == k, rows.weights, rows.folds) for k in ([1] if K == 2 else range(K))]
    known_areas = [area for area in areas if area is not None]
    return ClassMetrics(
        n=len(labels),
        error_rate=mean(wrong, rows.weights),
        error_rate_se=_standard_error(wrong, rows),
        classes=classes,
        confusion=confusion.tolist(),
        log_loss=mean(scorer.losses(scores, rows.y, "log_loss")[:, 0], rows.weights),
        brier=mean(scorer.losses(scores, rows.y, "brier")[:, 0], rows.weights),
        auc=float(np.mean(known_areas)) if known_areas else None,
        cost=float((confusion * scorer.decision.cost_matrix(K)).sum() / confusion.sum()),
    )


def _standard_error(losses: Floats, rows: ScoredRows) -> float | None:
    if rows.folds is not None:
        return cv_standard_error(losses, rows.weights, rows.folds)
    of_rows = standard_error(losses, rows.weights)
    if rows.groups is None or of_rows is None:
        return of_rows
    groups = np.unique(rows.groups, return_inverse=True)[1]
    weights = np.ones(len(losses)) if rows.weights is None else rows.weights
    totals = np.bincount(groups, weights).astype(float)
    return max(of_rows, standard_error(np.bincount(groups, weights * losses) / totals, totals) or 0)


def ascending(scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
    if (weights == 1).all():
        return np.sort(scores), weights  # several times quicker than finding the order
    order = np.argsort(scores)
    return scores[order], weights[order]
