"""From probabilities to classes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from statserve.errors import InvalidInput
from statserve.methods.paths import Scores
from statserve.numerics.arrays import Floats, Ints, Mask
from statserve.tables.table import composed
from statserve.values import Label, listed, quoted

TIE = 1e-12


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
        if P.shape[2] == 2:  # numpy is slow to reduce so short an axis
            lead = merit[..., 1] - merit[..., 0]
            chosen = (lead > TIE).astype(np.int64)
            is_tie = np.abs(lead) <= TIE
        else:
            best = _best(merit)
            chosen = best.argmax(axis=2)
            if scores.reach is None or np.count_nonzero(best) == chosen.size:
                return np.asarray(chosen)
            is_tie = best.sum(axis=2) > 1
        if scores.reach is not None and np.count_nonzero(is_tie):
            chosen[is_tie] = _nearest(_best(merit[is_tie]), P[is_tie], scores.reach[is_tie])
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


def _best(merit: Floats) -> Mask:
    return np.asarray(merit >= merit.max(axis=-1, keepdims=True) - TIE)


def _nearest(candidates: Mask, shares: Floats, distance_shares: Floats) -> Ints:
    distances = np.divide(distance_shares, shares, out=np.full_like(shares, np.inf), where=shares > 0)
    least = distances.min(axis=1, keepdims=True, where=candidates, initial=np.inf)
    return np.asarray((candidates & (distances <= least * (1 + TIE))).argmax(axis=1))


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
