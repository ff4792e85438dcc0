"""Logistic regression by maximum likelihood. With more than two classes, the first is the baseline."""

from typing import ClassVar, Literal

import numpy as np

from statserve.errors import InvalidInput
from statserve.methods.base import FitSummary, Polynomial
from statserve.methods.inference import Inference, inflation, lengths, whitener
from statserve.methods.ols import set_aside
from statserve.methods.paths import LinearPath
from statserve.methods.summary import Summary
from statserve.numerics.arrays import Floats, Mask, lazy
from statserve.numerics.glm.families import Link
from statserve.numerics.glm.logistic import maximum_likelihood
from statserve.numerics.linear.data import Standardized
from statserve.numerics.linear.least_squares import factor, solve
from statserve.preprocessing.design import Design, DesignShape
from statserve.preprocessing.encoding import Encoding
from statserve.values import Note, listed

NEVER = -1e300  # the score of a class that the training rows lack


class Present:
    """The classes that occur in some training rows, which in a fold or a replicate may not be all of them."""

    def __init__(self, train: Design) -> None:
        self._n_classes = train.family.n_classes
        labels = train.y.astype(np.int64)
        self.counts = np.bincount(labels)
        self.classes = np.flatnonzero(self.counts)
        self.labels = np.cumsum(self.counts > 0)[labels] - 1

    def path(self, scaled: Standardized, levels: Floats, B: Floats, separated: bool = False) -> LinearPath:
        """From scores for the present classes, or for all of them but the first."""
        K, given = self._n_classes, levels.shape[1]
        if len(self.classes) < K or given < (K if K != 2 else 1):
            all_levels, all_B = np.full((len(B), K), NEVER), np.zeros((*B.shape[:2], K))
            scored = self.classes[len(self.classes) - given :]
            all_levels[:, self.classes] = 0
            all_levels[:, scored], all_B[:, :, scored] = levels, B
            levels, B = (np.diff(all_levels), np.diff(all_B)) if K == 2 else (all_levels, all_B)
        return LinearPath(*scaled.in_units(B, levels), K, "logistic", separated)


class Unpenalised:
    """The maximum-likelihood fit, found on whitened columns so that their correlation costs no digits."""

    def __init__(self, train: Design, scaled: Standardized, present: Present) -> None:
        self._train, self._scaled = train, scaled
        self.found = factor(scaled)
        self._first = int(scaled.intercept)
        self._whiten = np.zeros((scaled.q, len(self.found.kept)))
        self._whiten[self.found.kept] = solve(self.found.R, np.eye(len(self.found.R))) * np.sqrt(train.n)
        A = np.ones((train.n, self._first + len(self.found.kept)))
        A[:, self._first :] = scaled.rows()[:, : scaled.q] @ self._whiten
        self.estimate = maximum_likelihood(A, present.labels, scaled.intercept)

    def on_scaled(self, theta: Floats) -> tuple[Floats, Floats]:
        """Scores at Z = 0 (m) and coefficients on Z (q × m), from rows of θ."""
        return theta[:, : self._first].sum(axis=1), self._whiten @ theta[:, self._first :].T

    @lazy
    def drifting(self) -> Mask:
        """Whether each of the intercept and the p columns runs off to infinity, for each output."""
        scaled = self._scaled
        levels, B = self.on_scaled(self.estimate.drift)
        intercepts, coefficients = scaled.in_units(B[np.newaxis], levels[np.newaxis])
        moves = np.vstack([intercepts, coefficients[0] * scaled.data.moments.sd[: scaled.data.p, np.newaxis]])
        return np.abs(moves) > 1e-3 * max(np.abs(moves[1:]).max(), 1e-300)

    def refuse_separation(self) -> list[Note]:
        """Completely separated classes have no fit. Partly separated ones have one for the other terms."""
        train = self._train
        names = [term for term, row in zip(train.columns.names, self.drifting[1:], strict=True) if row.any()]
        if self.estimate.separated:
            low, high = (
                np.array([extreme(train.X.dense()[train.y == k], axis=0) for k in np.unique(train.y)])
                for extreme in (np.min, np.max)
            )
            alone = (np.sort(low, axis=0)[1:] > np.sort(high, axis=0)[:-1]).all(axis=0)
            names = [train.columns.names[j] for j in np.flatnonzero(alone)] or names
            raise InvalidInput(
                "separated_classes",
                f"The classes are completely separated by {listed(names)}, so the coefficients would be infinite."
                " Use ridge or lasso with lambda above 0, or leave out a column that gives the answer away.",
            )
        message = (
            f"Some rows are predicted perfectly, so the coefficients of {listed(names)} grow without end and have no"
            " standard errors. Ridge or lasso gives finite ones."
        )
        return [Note(code="quasi_separation", message=message)] if names else []


class Logistic(Polynomial):
    """Logistic or multinomial regression, with standard errors."""

    kind: Literal["logistic"]

    has_standard_errors: ClassVar[bool] = True
    links: ClassVar[tuple[Link, ...]] = ("logistic",)

    @property
    def encoding(self) -> Encoding:
        degree = self.highest_degree
        return Encoding(degree, centred=degree > 1)

    def fit(self, train: Design, grid: Floats) -> LinearPath:
        return _fit(train)[0]

    def fit_final(self, train: Design, grid: Floats, chosen: int) -> FitSummary:
        path, fit, present = _fit(train)
        if fit is None:
            return FitSummary(path, path)
        scaled, estimate = train.standardized(), fit.estimate
        notes = set_aside(train, scaled, fit.found.kept) + fit.refuse_separation()
        m, d = estimate.theta.shape
        std_errors = np.full((train.p + 1, path.intercepts.shape[1]), np.nan)
        for output, root in enumerate(estimate.root.reshape(m, d, m * d)):
            levels, B = fit.on_scaled(root.T)
            coefficients = scaled.in_units(B[np.newaxis], levels[np.newaxis])[1][0]
            found = lengths(train.columns, levels, coefficients, scaled.centre[: train.p])
            std_errors[:, output - m] = np.where(fit.drifting[:, output], np.nan, found)
        summary = Summary(
            df_residual=train.n * m - m * d,
            deviance=estimate.deviance,
            null_deviance=-2 * float(present.counts @ np.log(present.counts / train.n)),
            aic=estimate.deviance + 2 * m * d,
        )
        errors = Inference(std_errors, inflation(train.columns, scaled, whitener(scaled, fit.found)))
        return FitSummary(path, path, summary=summary, inference=errors, notes=notes)

    def effort(self, shape: DesignShape, predictions: int) -> float:
        n, p, n_classes = shape.n, shape.p, shape.family.n_classes
        return 8 * super().effort(DesignShape(n, p * max(n_classes - 1, 1), shape.family), predictions)

    def memory(self, shape: DesignShape) -> int:
        n, p, n_classes = shape.n, shape.p, shape.family.n_classes
        return newton_memory(n, min(n, p), n_classes - 1) + super().memory(shape)


def newton_memory(n: int, p: int, outputs: int) -> int:
    return 8 * (2 * n * p + 4 * n * outputs + 8 * (p * outputs) ** 2 + 2**19 * outputs)


def _fit(train: Design) -> tuple[LinearPath, Unpenalised | None, Present]:
    scaled, present = train.standardized(), Present(train)
    if len(present.classes) < 2:
        return present.path(scaled, np.zeros((1, 0)), np.zeros((1, scaled.q, 0))), None, present
    fit = Unpenalised(train, scaled, present)
    levels, B = fit.on_scaled(fit.estimate.theta)
    return present.path(scaled, levels[np.newaxis], B[np.newaxis], fit.estimate.separated), fit, present
