"""From probabilities to classes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from statserve.errors import InvalidInput
from statserve.methods.paths import Scores
from statserve.numerics.arrays import Cube, Floats, Ints, OutIndexMatrix, tight
from statserve.tables.table import composed
from statserve.values import Label, listed, quoted

TIE = 1e-12
_NO_REACH = np.empty((0, 0, 0))


@dataclass(frozen=True)
class DecisionRule:
    """The second of two classes from a `threshold` up, or else the class of least expected cost."""

    costs: Floats | None = None  # true class × predicted class; without it, every error costs 1
    threshold: float | None = None

    def at(self, threshold: float | None) -> Self:
        """With a request's threshold, if it gives one."""
        return self if threshold is None else replace(self, threshold=threshold)

    def decide(self, scores: Scores) -> Ints:
        """Rows × grid. A tie goes to the class whose neighbours are nearer, then to the first class."""
        P = scores.values
        if self.threshold is not None:
            return (P[..., 1] >= self.threshold).astype(np.int64)
        merit = P if self.costs is None else -(P @ self.costs) / max(self.costs.max(), TIE)
        chosen = np.zeros(P.shape[:2], dtype=np.int64)
        reach = _NO_REACH if scores.reach is None else scores.reach
        _choose(np.ascontiguousarray(merit), np.ascontiguousarray(P), np.ascontiguousarray(reach), chosen)
        return chosen

    def cost_matrix(self, n_classes: int) -> Floats:
        """For these classes, which may go on past the model's own."""
        matrix = 1 - np.eye(n_classes)
        if self.costs is not None:
            matrix[: len(self.costs), : len(self.costs)] = self.costs
        return matrix


def cost_matrix(costs: Mapping[str, Mapping[str, float]], classes: list[Label]) -> Floats:
    """Rows are true classes, and columns predicted ones."""
    positions = _positions(classes)
    matrix = 1 - np.eye(len(classes))
    for true, row in costs.items():
        for predicted, cost in row.items():
            i = _position("costs", true, positions, classes)
            j = _position("costs", predicted, positions, classes)
            matrix[i, j] = cost
    return matrix


def with_positive(classes: list[Label], positive: Label) -> list[Label]:
    """The two classes with the positive one second, which is the one that scores, thresholds and curves are about."""
    k = class_index("positive", str(positive), classes)
    return [classes[1 - k], classes[k]]


def class_index(field: str, name: str, classes: list[Label]) -> int:
    """Of the class that a request's `field` names."""
    return _position(field, name, _positions(classes), classes)


@tight
def _choose(merit: Cube, P: Cube, reach: Cube, chosen: OutIndexMatrix) -> None:
    for i in range(len(merit)):
        for point in range(merit.shape[1]):
            top = -np.inf
            for value in merit[i, point]:
                top = max(top, value)
            nearest = np.nan
            for k, value in enumerate(merit[i, point]):
                if value >= top - TIE:
                    has_distance = len(reach) and P[i, point, k] > 0
                    distance = reach[i, point, k] / P[i, point, k] if has_distance else np.inf
                    if not nearest <= distance * (1 + TIE):  # as for the first, beside a NaN
                        nearest = distance
                        chosen[i, point] = k


def _position(field: str, name: str, positions: Mapping[str, int], classes: list[Label]) -> int:
    if composed(name) not in positions:
        detail = f"{field} names the class {quoted(name)}; the classes are {listed(classes)}."
        raise InvalidInput("unknown_class", detail)
    return positions[composed(name)]


def _positions(classes: list[Label]) -> dict[str, int]:
    return {spelling: k for k, label in enumerate(classes) for spelling in _spellings(label)}


def _spellings(label: Label) -> set[str]:
    """JSON's keys are text, whatever the classes' type."""
    if isinstance(label, bool):
        return {str(label), str(label).lower(), str(label).upper()}
    return {label} if isinstance(label, str) else {str(label), str(float(label)), str(label).removesuffix(".0")}
