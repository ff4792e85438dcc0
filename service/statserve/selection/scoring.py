"""Each row's loss, by the metric that compares fits."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from statserve.errors import InvalidInput
from statserve.methods.paths import Scores
from statserve.numerics.arrays import Floats, Ints
from statserve.numerics.glm.families import Family
from statserve.selection.decisions import DecisionRule
from statserve.selection.specs import CrossValidation, Metric

LEAST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class ScoredRows:
    """One fit's scores beside the targets. Out-of-fold scores come from a different fit in each of the `folds`."""

    scores: Scores
    y: Floats
    weights: Floats | None = None
    folds: Ints | None = None
    groups: Ints | None = None  # of test rows that are not independent


@dataclass(frozen=True)
class Scorer:
    """How fits are compared."""

    family: Family
    metric: Metric
    cv: CrossValidation = field(default_factory=CrossValidation)
    decision: DecisionRule = field(default_factory=DecisionRule)

    @classmethod
    def of(cls, family: Family, cv: CrossValidation | None = None, decision: DecisionRule | None = None) -> Self:
        cv = cv or CrossValidation()
        decision = decision or DecisionRule()
        allowed = _metrics(family, decision)
        if cv.metric is not None and cv.metric not in allowed:
            detail = f"cv.metric is {cv.metric}, but this target needs {' or '.join(allowed)}."
            raise InvalidInput("wrong_metric", detail)
        return cls(family, cv.metric or allowed[0], cv, decision)

    @property
    def has_deviance(self) -> bool:
        """Whether the deviance says more than the squared error."""
        return self.family.link == "log"

    def losses(self, scores: Scores, y: Floats, metric: Metric | None = None) -> Floats:
        """Rows × grid."""
        match metric or self.metric:
            case "mse":
                errors = scores.values[:, :, 0] - y[:, np.newaxis]
                errors *= errors
                return errors
            case "deviance":
                return self.family.deviance(y[:, np.newaxis], scores.values[:, :, 0])
            case "cost" if self.decision.costs is not None:
                costs = self.decision.cost_matrix(scores.values.shape[2])
                return costs[y.astype(np.int64)[:, np.newaxis], self.decision.decide(scores)]
            case "error_rate" | "cost":
                return np.asarray(self.decision.decide(scores) != y[:, np.newaxis], dtype=float)
            case "log_loss":
                return np.asarray(-np.log(_of_true_class(scores, y).clip(LEAST_PROBABILITY, 1)))
            case "brier":
                return _brier(scores, y)


def _metrics(family: Family, decision: DecisionRule) -> list[Metric]:
    """Those that suit the target, the default first."""
    if not family.has_classes:
        return ["mse"] if family.is_gaussian else ["deviance", "mse"]
    if decision.costs is None:
        return ["brier", "cost", "error_rate", "log_loss"]
    return ["cost", "brier", "error_rate", "log_loss"]


def _of_true_class(scores: Scores, y: Floats) -> Floats:
    return np.asarray(scores.values[np.arange(len(y)), :, y.astype(np.int64)])


def _brier(scores: Scores, y: Floats) -> Floats:
    """Σₖ(pₖ − yₖ)², halved for two classes."""
    right = _of_true_class(scores, y)
    if scores.values.shape[2] == 2:
        return (1 - right) ** 2
    squares: Floats = np.einsum("ijk,ijk->ij", scores.values, scores.values)
    return np.maximum(squares - 2 * right + 1, 0)
