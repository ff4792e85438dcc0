"""Training rows, and the design matrices that methods make of them. Everything is lazy and cached."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from statserve.numerics.arrays import Floats, Ints, Mask, lazy
from statserve.numerics.data import Data, Standardized
from statserve.numerics.moments import Moments
from statserve.preprocessing.encoding import Encoding, Preprocessor, learn
from statserve.preprocessing.schema import Feature


class Design:
    """Some `rows`, or all, of a design matrix and its target: numbers, or indices among `n_classes`."""

    def __init__(
        self,
        encoding: Preprocessor,
        X: Floats,
        y: Floats,
        n_classes: int,
        rows: Ints | None = None,
        shortcut: Callable[[], Moments] | None = None,
        responses: Floats | None = None,
    ) -> None:
        self.encoding, self.n_classes = encoding, n_classes
        self._X, self._y, self._rows, self._shortcut, self._responses = X, y, rows, shortcut, responses
        self.n, self.p = len(X if rows is None else rows), X.shape[1]
        self._scaled: dict[tuple[bool, bool], Standardized] = {}

    @lazy
    def X(self) -> Floats:
        return self._X if self._rows is None else self._X[self._rows]

    @lazy
    def y(self) -> Floats:
        return self._y if self._rows is None else self._y[self._rows]

    @lazy
    def data(self) -> Data:
        """With the target as one response, or as class indicators. Two classes need only the second's."""
        Y = self._responses
        if Y is None:
            Y = self._y[:, np.newaxis]
            if self.n_classes not in (0, 2):
                Y = (np.arange(self.n_classes) == Y).astype(float)
        return Data(self._X, Y, self._rows, self._shortcut)

    def scaled(self, intercept: bool = True, standardize: bool = True) -> Standardized:
        if (intercept, standardize) not in self._scaled:
            # Regressing both of two indicators, and projecting, is the same as regressing the second from ½.
            level = 0.5 if self.n_classes == 2 else 0
            self._scaled[intercept, standardize] = Standardized(self.data, intercept, standardize, level)
        return self._scaled[intercept, standardize]

    def part(self, rows: Ints | None, shortcut: Callable[[], Moments] | None) -> "Design":
        """Some rows of a whole design, which share its arrays."""
        return Design(self.encoding, self._X, self._y, self.n_classes, rows, shortcut, shortcut and self.data.Y)


@dataclass(frozen=True)
class TrainingData:
    """Rows of a recipe's values, with their target. Rows of one `groups` value are never parted by a fold."""

    features: list[Feature]
    values: Floats
    y: Floats
    n_classes: int = 0
    imputes: bool = False
    groups: Ints | None = None
    _designs: dict[Encoding, Design] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Ints | Mask) -> "TrainingData":
        groups = None if self.groups is None else self.groups[rows]
        return TrainingData(self.features, self.values[rows], self.y[rows], self.n_classes, self.imputes, groups)

    def design(self, layout: Encoding) -> Design:
        """Only the latest few are kept: a sweep over `degree` would otherwise hold a matrix for each."""
        if not self._has_levels:
            layout = layout._replace(all_levels=False, intercept=True)
        if (design := self._designs.get(layout)) is None:
            if self.values.size > 10**5:
                self._designs.clear()
            encoding = learn(self.features, self.values, layout, self.imputes)
            design = self._designs[layout] = Design(encoding, encoding.design(self.values), self.y, self.n_classes)
        return design

    @lazy
    def _has_levels(self) -> bool:
        return any(feature.levels for feature in self.features)
