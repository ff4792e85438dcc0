"""What a method returns: its fits for a whole grid of complexities. A single fit is a path of one."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Protocol, Self

import numpy as np

from statserve.numerics.arrays import Floats, lazy
from statserve.preprocessing.stored import Stored, require


class Scores(NamedTuple):
    """Predicted values (rows × grid × 1) or class probabilities (rows × grid × classes).

    `reach` is each output's share of the mean distance to the neighbours, for a method that has any.
    """

    values: Floats
    reach: Floats | None = None

    def at(self, i: int) -> "Scores":
        return Scores(self.values[:, i : i + 1], None if self.reach is None else self.reach[:, i : i + 1])


def stacked(parts: list[Scores]) -> Scores:
    if len(parts) == 1:
        return parts[0]
    reaches = [part.reach for part in parts if part.reach is not None]
    return Scores(np.concatenate([part.values for part in parts]), np.concatenate(reaches) if reaches else None)


class Path(Protocol):
    """A frozen dataclass of JSON values and `Stored` arrays, so that it can be saved."""

    @property
    def effort(self) -> int:
        """Roughly the arithmetic in predicting one row."""

    def predict(self, X: Floats) -> Scores: ...

    def at(self, i: int) -> Self:
        """The path of the i-th fit alone."""

    def check(self, p: int, n_classes: int) -> None:
        """Raise ValueError unless this is one sound fit on p columns."""


@dataclass(frozen=True)
class LinearPath:
    """Scores are intercepts (grid × m) + X·coefficients (grid × p × m). Two classes have one, the second's.

    A `simplex` link projects fitted indicators onto the probabilities, and a `logistic` one takes their softmax.
    """

    intercepts: Stored
    coefficients: Stored
    n_classes: int
    link: Literal["identity", "simplex", "logistic"]
    separated: bool = False

    @lazy
    def _weights(self) -> Floats:
        return np.ascontiguousarray(self.coefficients.swapaxes(0, 1)).reshape(self.coefficients.shape[1], -1)

    @property
    def effort(self) -> int:
        return self.coefficients.size

    def predict(self, X: Floats) -> Scores:
        scores = (X @ self._weights).reshape(len(X), *self.intercepts.shape)
        scores += self.intercepts
        if self.link == "identity":
            return Scores(scores)
        if self.n_classes == 2:
            if self.link == "simplex":
                second = scores.clip(0, 1)
                return Scores(np.concatenate([1 - second, second], axis=2))
            against = np.exp(np.concatenate([scores, -scores], axis=2).clip(max=700))
            return Scores(1 / (1 + against))
        if self.link == "simplex":
            return Scores(_onto_simplex(scores))
        odds = np.exp(scores - scores.max(axis=2, keepdims=True))
        return Scores(odds / odds.sum(axis=2, keepdims=True))

    def at(self, i: int) -> Self:
        return replace(self, intercepts=self.intercepts[i : i + 1], coefficients=self.coefficients[i : i + 1].copy())

    def check(self, p: int, n_classes: int) -> None:
        m = n_classes if n_classes > 2 else 1
        require(self.n_classes == n_classes and (self.link == "identity") == (not n_classes), "its classes disagree")
        require((self.intercepts.shape, self.coefficients.shape) == ((1, m), (1, p, m)), "its coefficients do not fit")


def _onto_simplex(scores: Floats) -> Floats:
    """The nearest probabilities: subtract the one level that leaves positive parts summing to 1."""
    totals = np.sort(scores, axis=2)[..., ::-1].cumsum(axis=2)
    level = ((totals - 1) / np.arange(1, scores.shape[2] + 1)).max(axis=2, keepdims=True)
    return np.asarray(np.maximum(scores - level, 0))
