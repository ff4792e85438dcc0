"""What ridge and lasso share: a penalty on the scaled coefficients, set by λ or by the size that it leaves them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from statserve.methods.base import FitSummary, Hyperparameter, Many, Polynomial
from statserve.methods.logistic import Present, Unpenalised, newton_memory
from statserve.methods.ols import set_aside, squares_path
from statserve.methods.paths import LinearPath, Path
from statserve.numerics.arrays import Floats, lazy
from statserve.numerics.linear.data import Standardized
from statserve.numerics.linear.least_squares import QR, factor, least_squares
from statserve.preprocessing.design import Design, DesignShape
from statserve.preprocessing.encoding import Encoding

NonNegative = Annotated[float, Field(ge=0, le=1e300, strict=True)]
LAMBDA = Hyperparameter("penalty", simpler_when_larger=True, alias="lambda")


class Shrinker(ABC):
    """One penalty on one set of training rows. Fits are (scores at Z = 0: grid × m, coefficients: grid × q × m)."""

    def __init__(self, train: Design, scaled: Standardized) -> None:
        self.train, self.scaled = train, scaled
        self.present = Present(train) if train.family.n_classes else None

    @property
    @abstractmethod
    def typical(self) -> float:
        """A λ that shrinks heavily."""

    @abstractmethod
    def positive(self, penalties: Floats) -> tuple[Floats, Floats]:
        """The fits for descending λ > 0."""

    @abstractmethod
    def size(self, B: Floats) -> float:
        """What `bound` bounds."""

    @abstractmethod
    def middle(self, B: Floats) -> Floats:
        """The shift of every class's coefficients (q × m) that leaves the least penalty; it changes no probability."""

    def penalty_for(self, form: str, value: float) -> float:
        """The λ for a `bound`. Subclasses add their own forms."""
        if self.free_size is not None and value >= self.free_size:
            return 0.0
        return self.reaching(lambda penalty: self.size(self.positive(np.array([penalty]))[1][0]), value)

    def reaching(self, falling: Callable[[float], float], value: float) -> float:
        """The λ at which a function that falls with λ has this value; the least λ tried, if it never gets that high."""
        from scipy.optimize import brentq  # slow to import, and seldom needed

        high = self.typical
        while falling(high) > value and high < 1e300:
            high *= 16
        for _ in range(28):
            if falling(high / 3) >= value:
                if falling(high) >= value:
                    return high
                return float(brentq(lambda penalty: falling(penalty) - value, high / 3, high, xtol=1e-300, rtol=1e-13))
            high /= 3
        return high

    @property
    def trivial(self) -> bool:
        """Whether there is nothing to fit, whatever the penalty."""
        return not self.scaled.q or (self.present is not None and len(self.present.classes) < 2)

    @lazy
    def found(self) -> QR:
        return factor(self.scaled)

    @lazy
    def likelihood(self) -> Unpenalised | None:
        if self.present is None or len(self.present.classes) < 2:
            return None
        return Unpenalised(self.train, self.scaled, self.present)

    @lazy
    def free(self) -> tuple[Floats, Floats]:
        """The fit at λ = 0."""
        if self.present is None:
            return self.scaled.centre[-1:], least_squares(self.scaled, self.found)
        if self.likelihood is None:
            return np.zeros(0), np.zeros((self.scaled.q, 0))
        levels, B = self.likelihood.on_scaled(self.likelihood.estimate.theta)
        if len(levels) == 1:
            return levels, B
        B = np.pad(B, ((0, 0), (1, 0)))
        return np.append(0, levels), B - self.middle(B)

    @lazy
    def free_size(self) -> float | None:
        """The size at λ = 0, where that fit is unique."""
        if self.scaled.q >= self.train.n + (not self.scaled.intercept) or len(self.found.kept) < self.scaled.q:
            return None
        return None if self.likelihood and self.likelihood.estimate.drift.any() else self.size(self.free[1])

    def fits(self, penalties: Floats) -> tuple[Floats, Floats]:
        shrunk = penalties[penalties > 0] if not self.trivial else penalties[:0]
        parts = [self.positive(shrunk)] if len(shrunk) else []
        if rest := len(penalties) - len(shrunk):
            parts.append((np.tile(self.free[0], (rest, 1)), np.tile(self.free[1], (rest, 1, 1))))
        levels, B = (np.concatenate(each) if len(each) > 1 else each[0] for each in zip(*parts, strict=True))
        if levels.shape[1] > 2:
            levels = levels - levels.mean(axis=1, keepdims=True)
        return levels, B

    def path(self, levels: Floats, B: Floats) -> LinearPath:
        return self.present.path(self.scaled, levels, B) if self.present else squares_path(self.train, self.scaled, B)


class Penalised(Polynomial):
    penalty: NonNegative | Many[NonNegative] | None = Field(None, alias="lambda", description="0 is no penalty.")
    standardize: bool = Field(True, description="Penalise the coefficients of columns scaled to unit sd.")
    intercept: bool = True

    @property
    def has_intercept(self) -> bool:
        return self.intercept

    @abstractmethod
    def shrinker(self, train: Design) -> Shrinker: ...

    @abstractmethod
    def describe(self, shrinker: Shrinker, penalty: float, B: Floats, fitted: Path) -> FitSummary:
        """Every form of the complexity of one fit."""

    @property
    def encoding(self) -> Encoding:
        return Encoding(self.highest_degree, all_levels=True, intercept=self.intercept)

    def fit(self, train: Design, grid: Floats) -> LinearPath:
        shrinker = self.shrinker(train)
        return shrinker.path(*shrinker.fits(self._penalties(shrinker, grid)))

    def fit_final(self, train: Design, grid: Floats, chosen: int) -> FitSummary:
        shrinker = self.shrinker(train)
        penalties = self._penalties(shrinker, grid)
        levels, B = shrinker.fits(penalties)
        path = shrinker.path(levels, B)
        findings = self.describe(shrinker, float(penalties[chosen]), B[chosen], path.at(chosen))
        findings.notes.extend(set_aside(train, shrinker.scaled, None if penalties[chosen] else shrinker.found.kept))
        if not penalties[chosen] and shrinker.likelihood:
            findings.notes.extend(shrinker.likelihood.refuse_separation())
        return replace(findings, path=path)

    def extend_grid(self, train: Design, smallest: int, grid: Floats, best: int) -> Floats:
        if best < len(grid) - 2 or len(grid) < 3 or grid[-1] < 1e-9 * self.floor(train, grid):
            return np.empty(0)
        return np.asarray(grid[-1] * np.geomspace(1, 0.02, 16)[1:])

    def floor(self, train: Design, grid: Floats) -> float:
        """The scale against which a λ is too small to be worth trying."""
        return float(grid[0])

    def effort(self, shape: DesignShape, predictions: int) -> float:
        n, p, n_classes = shape.n, shape.p, shape.family.n_classes
        fits = len(self.values or range(100))
        one = super().effort(DesignShape(n, p * max(n_classes - 1, 1), shape.family), predictions)
        return one * (4 + 2 * fits) if n_classes else one + fits * (1e-5 + (n + predictions) * 4e-9)

    def memory(self, shape: DesignShape) -> int:
        n, p, n_classes = shape.n, shape.p, shape.family.n_classes
        outputs = n_classes if n_classes > 2 else 1
        path = 32 * len(self.values or range(150)) * p * outputs
        return super().memory(shape) + path + (newton_memory(n, min(2 * n, p), outputs) if n_classes else 0)

    def _penalties(self, shrinker: Shrinker, grid: Floats) -> Floats:
        if self.setting(None).popitem()[0] == "lambda":
            return grid
        found = [
            0.0 if shrinker.trivial else shrinker.penalty_for(self.setting(None).popitem()[0] or "", value)
            for value in grid
        ]
        return np.minimum.accumulate(found)
