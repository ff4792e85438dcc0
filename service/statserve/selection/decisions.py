"""From probabilities to classes."""

from collections.abc import Mapping

import numpy as np

from statserve.errors import InvalidInput
from statserve.methods.paths import Scores
from statserve.numerics.arrays import Floats, Ints
from statserve.tables.table import composed
from statserve.values import Label, listed, quoted

TIE = 1e-12


def decide(scores: Scores, costs: Floats | None, threshold: float | None = None) -> Ints:
    """The class of least expected cost (rows × grid). A tie goes to the nearer neighbours, then to the first class."""
    P = scores.values
    if threshold is not None:
        return (P[..., 1] >= threshold).astype(np.int64)
    merit = P if costs is None else -(P @ costs) / max(costs.max(), TIE)
    if P.shape[2] == 2:  # numpy is slow to reduce so short an axis
        lead = merit[..., 1] - merit[..., 0]
        chosen, doubtful = (lead > TIE).astype(np.int64), np.abs(lead) <= TIE
    else:
        tied = merit >= merit.max(axis=2, keepdims=True) - TIE
        chosen, doubtful = tied.argmax(axis=2), tied.sum(axis=2) > 1
    if scores.reach is not None and doubtful.any():
        shares, merits = P[doubtful], merit[doubtful]
        best = merits >= merits.max(axis=1, keepdims=True) - TIE
        distances = np.divide(scores.reach[doubtful], shares, out=np.full_like(shares, np.inf), where=shares > 0)
        nearest = distances.min(axis=1, keepdims=True, where=best, initial=np.inf)
        chosen[doubtful] = (best & (distances <= nearest * (1 + TIE))).argmax(axis=1)
    return chosen


def cost_matrix(costs: Mapping[str, Mapping[str, float]], classes: list[Label]) -> Floats:
    """Rows are true classes, and columns predicted ones."""
    index = {spelling: i for i, label in enumerate(classes) for spelling in _spellings(label)}

    def position(name: str) -> int:
        if composed(name) not in index:
            raise InvalidInput(
                "unknown_class", f"costs names the class {quoted(name)}; the classes are {listed(classes)}."
            )
        return index[composed(name)]

    matrix = 1 - np.eye(len(classes))
    for true, row in costs.items():
        for predicted, cost in row.items():
            matrix[position(true), position(predicted)] = cost
    return matrix


def _spellings(label: Label) -> set[str]:
    """JSON's keys are text, whatever the classes' type."""
    if isinstance(label, bool):
        return {str(label), str(label).lower(), str(label).upper()}
    return {label} if isinstance(label, str) else {str(label), str(float(label)), str(label).removesuffix(".0")}
