"""What ridge, the lasso and the elastic net share: a penalty set by λ, or by the size that it leaves the fit."""

from abc import abstractmethod
from dataclasses import replace
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from statserve.methods.base import FitSummary, Hyperparameter, Many, Polynomial
from statserve.methods.glm import newton_memory
from statserve.methods.losses import Loss
from statserve.methods.paths import LinearPath
from statserve.methods.penalties import PenalisedLoss
from statserve.methods.unpenalised import Identified, constant_notes
from statserve.numerics.arrays import FLOAT_BYTES, Floats
from statserve.numerics.glm.families import Link
from statserve.preprocessing.design import Design, DesignShape
from statserve.preprocessing.encoding import Encoding
from statserve.values import Note

NonNegative = Annotated[float, Field(ge=0, le=1e300, strict=True)]
Share = Annotated[float, Field(ge=0, le=1, strict=True)]

LAMBDA = Hyperparameter("penalty", simpler_when_larger=True, alias="lambda")
BOUND = Hyperparameter("bound")

# An automatic grid's length, and how far it goes past `lambda_max` and `lambda_weakest`. A likelihood's fits cost
# more than those of squared error, so it gets fewer.
RIDGE_POINTS = 100
RIDGE_SPAN = (1e4, 1e-6)
LIKELIHOOD_RIDGE_POINTS = 50
LIKELIHOOD_RIDGE_SPAN = (1e3, 1e-4)
LIKELIHOOD_RIDGE_RANGE = 1e-8  # the weakest direction that the grid starts with, against the strongest
LASSO_POINTS = 100
LIKELIHOOD_LASSO_POINTS = 60
TALL_LASSO_END = 1e-3
WIDE_LASSO_END = 1e-2
TAIL_POINTS = 10
TAIL_END = 1e-10
EXTENSION = np.geomspace(1, 0.02, 16)[1:]
# Against `lambda_weakest`, the λ past which a grid is not extended: (squared error, a likelihood).
RIDGE_FLOORS = (1e-12, 1e-8)
LASSO_FLOORS = (1e-8, 1e-5)

MISSED = 1e-6  # the share by which a fit must fall short of its bound for a note
LONGEST_GRID = 150
PATH_COPIES = 4
SECONDS_A_POINT = 1e-5
SECONDS_A_PREDICTION = 4e-9


class Penalised(Polynomial):
    penalty: NonNegative | Many[NonNegative] | None = Field(None, alias="lambda", description="0 is no penalty.")
    standardize: bool = Field(default=True, description="Penalise the coefficients of columns scaled to unit sd.")
    intercept: bool = True

    links: ClassVar[tuple[Link, ...]] = ("identity", "logistic", "log")

    @property
    @abstractmethod
    def alpha(self) -> float:
        """The share of the penalty that is on ‖β‖₁."""

    @abstractmethod
    def described(
        self, fit: FitSummary, problem: PenalisedLoss, penalties: Floats, B: Floats, chosen: int
    ) -> FitSummary:
        """The fit with every measure of its complexity, given the path's coefficients B on Z."""

    def penalty_for(self, problem: PenalisedLoss, value: float) -> float:
        """The λ for a value of another hyperparameter."""
        return problem.penalty_for_bound(value)

    @property
    def has_intercept(self) -> bool:
        return self.intercept

    @property
    def encoding(self) -> Encoding:
        return Encoding(self.highest_degree, all_levels=True, intercept=self.intercept)

    def fit(self, train: Design, grid: Floats) -> LinearPath:
        problem = self._problem(train)
        fits, _ = problem.solve_path(self._penalties(problem, grid), may_end=self.values is None)
        return problem.loss.path(fits)

    def fit_final(self, train: Design, grid: Floats, chosen: int) -> FitSummary:
        problem = self._problem(train)
        asked = self._penalties(problem, grid)
        fits, penalties = problem.solve_path(asked, float(asked[chosen]), may_end=self.values is None)
        path = problem.loss.path(fits)
        fit = FitSummary(path, path.at(chosen), notes=constant_notes(train, problem.Z))
        if not penalties[chosen]:
            identified = Identified(train, problem.Z)
            notes = identified.notes() + problem.loss.notes_on_minimum()
            fit = replace(fit, notes=notes, redundancies=identified.redundancies())
        if penalties[-1] > asked[-1]:
            message = f"The path ends at lambda {penalties[-1]:.4g}: with a smaller one, the fit does not converge."
            fit.notes.append(Note(code="path_ended", message=message))
        if self.hyperparameter == BOUND and penalties[chosen]:
            size = problem.size(fits.coefficients[chosen])
            if size < grid[chosen] * (1 - MISSED):
                message = (
                    f"No penalty leaves the coefficients as large as the bound. The least tried leaves {size:.6g}."
                )
                fit.notes.append(Note(code="bound_not_reached", message=message))
        return self.described(fit, problem, penalties, fits.coefficients, chosen)

    def automatic_grid(self, train: Design, smallest: int) -> Floats:
        problem = self._problem(train)
        if problem.loss.is_trivial:
            return np.ones(1)
        return self._lasso_grid(problem, smallest) if self.alpha else self._ridge_grid(problem)

    def extend_grid(self, train: Design, smallest: int, grid: Floats, best: int) -> Floats:
        if best < len(grid) - 2 or len(grid) < 3:
            return np.empty(0)
        is_costly = not train.family.is_gaussian or (self.alpha > 0 and not train.data.tall)
        floor = (LASSO_FLOORS if self.alpha else RIDGE_FLOORS)[is_costly]
        return grid[-1] * EXTENSION if grid[-1] >= floor * self._problem(train).lambda_weakest else np.empty(0)

    def effort(self, shape: DesignShape, predictions: int) -> float:
        points = len(self.values or range(LASSO_POINTS))
        one = super().effort(replace(shape, p=shape.p * max(shape.family.n_classes - 1, 1)), predictions)
        if not shape.family.is_gaussian:
            return one * (4 + 2 * points)
        return one + points * (SECONDS_A_POINT + (shape.n + predictions) * SECONDS_A_PREDICTION)

    def memory(self, shape: DesignShape) -> int:
        path = PATH_COPIES * FLOAT_BYTES * len(self.values or range(LONGEST_GRID)) * shape.p * shape.family.outputs
        columns = min(2 * shape.n, shape.p)
        return super().memory(shape) + path + (0 if shape.family.is_gaussian else newton_memory(shape, columns))

    def _problem(self, train: Design) -> PenalisedLoss:
        Z = train.standardized(intercept=self.intercept, unit_sd=self.standardize)
        return PenalisedLoss(Loss.of(train, Z), self.alpha)

    def _penalties(self, problem: PenalisedLoss, grid: Floats) -> Floats:
        if self.hyperparameter == LAMBDA:
            return grid
        if problem.loss.is_trivial:
            return np.zeros(len(grid))
        return np.minimum.accumulate([self.penalty_for(problem, value) for value in grid])

    def _ridge_grid(self, problem: PenalisedLoss) -> Floats:
        """From where every direction is shrunk away to where none is shrunk at all."""
        strongest = problem.lambda_max
        if problem.loss.train.family.is_gaussian:
            above, below = RIDGE_SPAN
            return np.geomspace(above * strongest, below * problem.lambda_weakest, RIDGE_POINTS)
        above, below = LIKELIHOOD_RIDGE_SPAN
        weakest = max(problem.lambda_weakest, LIKELIHOOD_RIDGE_RANGE * strongest)
        return np.geomspace(above * strongest, below * weakest, LIKELIHOOD_RIDGE_POINTS)

    def _lasso_grid(self, problem: PenalisedLoss, smallest: int) -> Floats:
        train = problem.loss.train
        is_tall = smallest > train.p
        end = TALL_LASSO_END if is_tall else WIDE_LASSO_END
        if not train.family.is_gaussian:
            return problem.lambda_max * np.geomspace(1, end, LIKELIHOOD_LASSO_POINTS)
        if not is_tall:
            return problem.lambda_max * np.geomspace(1, end, LASSO_POINTS)
        # Correlated columns may lower the error only near least squares, so a few long steps go all the way there.
        body = problem.lambda_max * np.geomspace(1, end, LASSO_POINTS - TAIL_POINTS)
        tail = np.geomspace(body[-1], TAIL_END * problem.lambda_weakest, TAIL_POINTS + 1)[1:]
        return np.concatenate([body, tail])
