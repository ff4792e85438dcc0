"""A family's loss on some training rows: its fit with no penalty, its solver for a penalty, and its path of fits."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from statserve.errors import InvalidInput
from statserve.methods.paths import LinearPath
from statserve.methods.unpenalised import Identified
from statserve.numerics.arrays import Floats, Mask
from statserve.numerics.glm.families import LEAST_MEAN, default_family
from statserve.numerics.glm.likelihood import Likelihood, Target
from statserve.numerics.glm.solvers import Unpenalised, penalised_solver
from statserve.numerics.linear.data import Fits
from statserve.numerics.linear.decompositions import Decomposed
from statserve.numerics.linear.lasso import largest_correlation, lasso_solver
from statserve.numerics.linear.quadratic import NotConverged
from statserve.numerics.linear.ridge import RidgeSolver
from statserve.numerics.linear.solvers import PathSolver, Solution
from statserve.preprocessing.design import Design
from statserve.values import Note, listed

NEVER = -1e300  # the score of a class that the training rows lack
SHARE_ROUNDING = 1e-12
DRIFT_SHARE = 1e-3  # of the fastest coefficient's drift, from which another is said to drift too


class Loss(ABC):
    def __init__(self, train: Design, Z: Decomposed) -> None:
        self.train = train
        self.Z = Z

    @staticmethod
    def of(train: Design, Z: Decomposed) -> Loss:
        return SquaredLoss(train, Z) if train.family.is_gaussian else LikelihoodLoss(train, Z)

    @property
    def is_trivial(self) -> bool:
        """Whether there is nothing to fit, whatever the penalty."""
        return not self.Z.q

    @property
    def curvature(self) -> float:
        """The size of a row's second derivative, which a ridge penalty is to be compared with."""
        return 1.0

    @property
    def has_unique_minimum(self) -> bool:
        Z = self.Z
        # The indicators of all of a category's levels add up to the intercept, which needs no decomposition to see.
        for span in Z.data.X.categories.spans:
            is_whole = span.stop - span.start > 1 and Z.centre[span].sum() > 1 - SHARE_ROUNDING
            if is_whole and Z.data.margins.varies[span].any():
                return False
        return Z.q <= self.train.n - Z.intercept and not len(Z.qr.redundant)

    @abstractmethod
    def steepest_slope(self) -> float:
        """Among the columns, at the fit that uses none. It is the least lasso penalty that leaves no coefficient."""

    @abstractmethod
    def solver(self, l1_ratio: float) -> PathSolver: ...

    @abstractmethod
    def minimum(self) -> Solution:
        """With no penalty, and 0 for each redundant column. With over two classes, the first has scores of 0."""

    @abstractmethod
    def path(self, fits: Fits) -> LinearPath: ...

    def notes_on_minimum(self) -> list[Note]:
        """Raises if the minimum is no fit to keep."""
        return []


class SquaredLoss(Loss):
    """½ RSS. For classes, that of their indicators."""

    def steepest_slope(self) -> float:
        return largest_correlation(self.Z)

    def solver(self, l1_ratio: float) -> PathSolver:
        return lasso_solver(self.Z, l1_ratio) if l1_ratio else RidgeSolver(self.Z)

    def minimum(self) -> Solution:
        return Solution(self.Z.y_centre, self.Z.qr.coefficients())

    def path(self, fits: Fits) -> LinearPath:
        return squares_path(self.train, self.Z, fits.coefficients)


def squares_path(train: Design, Z: Decomposed, B: Floats) -> LinearPath:
    """The path of least-squares coefficients B (grid × q × outputs) on Z."""
    family = train.family
    return LinearPath(*Z.in_units(B), family.n_classes, "simplex" if family.has_classes else "identity")


class LikelihoodLoss(Loss):
    """Half the deviance. It is fitted to the classes that occur, which in a fold may not be all of them."""

    def __init__(self, train: Design, Z: Decomposed) -> None:
        super().__init__(train, Z)
        family = train.family
        y = train.y
        if family.has_classes:
            labels = y.astype(np.int64)
            occurs = np.bincount(labels) > 0
            self._classes = np.flatnonzero(occurs)
            if len(self._classes) < family.n_classes:
                y = (np.cumsum(occurs)[labels] - 1).astype(float)
                family = default_family(len(self._classes))
        self.target = Target(
            family=family,
            y=y,
            weights=np.ones(train.n) if train.weights is None else train.weights,
            offset=np.zeros(train.n) if train.offset is None else train.offset,
        )

    @cached_property
    def is_certain(self) -> bool:
        """Whether the target is of one class, or always 0, so that the best intercept is infinite."""
        return self.target.family.n_classes == 1 or not self.target.y.any()

    @property
    def is_trivial(self) -> bool:
        return self.is_certain or not self.Z.q

    @property
    def curvature(self) -> float:
        return 1.0 if self.is_certain else self.target.curvature

    @property
    def has_unique_minimum(self) -> bool:
        try:
            return super().has_unique_minimum and (self.is_certain or not self.unpenalised.maximum.drift.any())
        except NotConverged:
            return False

    @cached_property
    def unpenalised(self) -> Unpenalised:
        return Unpenalised(self.Z, self.target)

    def steepest_slope(self) -> float:
        likelihood = Likelihood(self.Z.factored(), self.target, intercept=self.Z.intercept)
        return float(np.abs(likelihood.at(likelihood.null()).slope[:, likelihood.first :]).max())

    def solver(self, l1_ratio: float) -> PathSolver:
        return penalised_solver(self.Z, self.target, l1_ratio)

    def minimum(self) -> Solution:
        if self.is_certain:
            at_centre = 0.0 if self.target.family.has_classes else np.log(LEAST_MEAN)
            return Solution(np.array([at_centre]), np.zeros((self.Z.q, 1)))
        at_centre, B = self.unpenalised.on_columns(self.unpenalised.maximum.theta)
        if len(at_centre) == 1:
            return Solution(at_centre, B)
        return Solution(np.append(0, at_centre), np.pad(B, ((0, 0), (1, 0))))

    def path(self, fits: Fits, *, separated: bool = False) -> LinearPath:
        family = self.train.family
        at_centre, B = fits
        if family.has_classes and len(self._classes) < family.n_classes:
            at_centre, B = self._for_every_class(fits)
        return LinearPath(*self.Z.in_units(B, at_centre), family.n_classes, family.link, separated)

    def _for_every_class(self, fits: Fits) -> Fits:
        n_classes = self.train.family.n_classes
        grid, q, outputs = fits.coefficients.shape
        at_centre = np.full((grid, n_classes), NEVER)
        B = np.zeros((grid, q, n_classes))
        at_centre[:, self._classes] = 0
        at_centre[:, self._classes[-outputs:]] = fits.intercepts
        B[:, :, self._classes[-outputs:]] = fits.coefficients
        return Fits(np.diff(at_centre), np.diff(B)) if n_classes == 2 else Fits(at_centre, B)

    @cached_property
    def drifting(self) -> Mask:
        """Whether each of the intercept and the p columns runs off to infinity, for each output."""
        at_centre, B = self.unpenalised.on_columns(self.unpenalised.maximum.drift)
        B = Identified(self.train, self.Z).settled(B)
        intercepts, coefficients = self.Z.in_units(B[np.newaxis], at_centre[np.newaxis])
        moves = np.abs(np.vstack([intercepts, coefficients[0] * self.train.sd[:, np.newaxis]]))
        return np.asarray(moves > DRIFT_SHARE * moves[1:].max(initial=0))

    def notes_on_minimum(self) -> list[Note]:
        """Completely separated classes have no fit. Partly separated ones have one for the other terms."""
        if self.is_certain:
            return []
        names = self.train.columns.names
        culprits = [names[j] for j in np.flatnonzero(self.drifting[1:].any(axis=1))]
        if self.unpenalised.maximum.separated:
            raise InvalidInput(
                "separated_classes",
                f"The classes are completely separated by {listed(self._separating_alone() or culprits)}, so the"
                " coefficients would be infinite. Use ridge or lasso with lambda above 0, or leave out a column that"
                " gives the answer away.",
            )
        message = (
            f"Some rows are predicted perfectly, so the coefficients of {listed(culprits)} grow without end and have no"
            " standard errors. Ridge or lasso gives finite ones."
        )
        return [Note(code="quasi_separation", message=message)] if culprits else []

    def _separating_alone(self) -> list[str]:
        """The columns in which no two classes' ranges overlap."""
        train = self.train
        p = train.p
        by_class = [train.data.moments_of(train.data.rows[train.y == label], gram=False) for label in self._classes]
        lows = np.sort([moments.low[:p] for moments in by_class], axis=0)
        highs = np.sort([moments.high[:p] for moments in by_class], axis=0)
        return [train.columns.names[j] for j in np.flatnonzero((lows[1:] > highs[:-1]).all(axis=0))]
