"""Ordinary least squares. With a class target it regresses the class indicators."""

from dataclasses import replace
from functools import cached_property
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field
from scipy import linalg, special

from statserve.methods.base import FitSummary, Polynomial
from statserve.methods.inference import Inference, robust_errors, tested_terms, wants_robust_errors
from statserve.methods.intervals import PredictionVariance
from statserve.methods.losses import squares_path
from statserve.methods.paths import LinearPath, Scores
from statserve.methods.summary import Summary, TermTest
from statserve.methods.unpenalised import Identified, row_norms
from statserve.numerics.arrays import Floats
from statserve.numerics.glm.sandwich import Linearisation
from statserve.numerics.linear.refinement import refined
from statserve.preprocessing.design import Design
from statserve.preprocessing.encoding import Encoding
from statserve.values import defined

Robust = Annotated[
    bool | None,
    Field(description="Whether to find robust errors and likelihood-ratio tests. By default, unless the fit is large."),
]

LEAST_ROOM = 1e-5  # of 1 − leverage; with less, leaving the row out changes which columns are redundant
CANCELLATION = 1e-3  # an RSS that is this share of the total can be found by subtraction
ENTANGLED = 1e-7  # a column's share in a redundancy, below which it is rounding error


class Ols(Polynomial):
    """Least squares, with standard errors and exact intervals."""

    kind: Literal["ols"]
    intercept: bool = True
    robust: Robust = None

    has_standard_errors: ClassVar[bool] = True

    @property
    def has_intercept(self) -> bool:
        return self.intercept

    @property
    def encoding(self) -> Encoding:
        degree = self.highest_degree
        return Encoding(degree, centred=self.intercept and degree > 1, intercept=self.intercept)

    def fit(self, train: Design, grid: Floats) -> LinearPath:
        return _LeastSquares(train, intercept=self.intercept).path

    def fit_final(self, train: Design, grid: Floats, chosen: int) -> FitSummary:
        fit = _LeastSquares(train, intercept=self.intercept)
        fit.refine()
        identified = fit.identified
        exact_fit = FitSummary(
            path=fit.path,
            fitted=fit.path,
            estimates=identified.cleared(fit.path.estimates(train.columns)[0]),
            summary=Summary(df_residual=fit.df),
            redundancies=identified.redundancies(),
            notes=identified.notes(),
        )
        if not fit.df:
            return exact_fit
        inference = fit.inference(robust=wants_robust_errors(train, robust=self.robust))
        if train.family.has_classes:
            return replace(exact_fit, inference=inference)
        variance = fit.variance(float(np.sqrt(fit.rss[0] / fit.df)))
        return replace(exact_fit, summary=fit.summary(), inference=inference, variance=variance)

    def leave_one_out(self, train: Design, grid: Floats) -> Scores | None:
        """Leaving a row out divides its residual by 1 − leverage."""
        if train.family.has_classes or not train.data.tall:
            return None
        fit = _LeastSquares(train, intercept=self.intercept)
        room = 1 - fit.weights * fit.variance(sd=1).leverage(train.X)
        if room.min() < LEAST_ROOM:
            return None
        return Scores((train.y - fit.residuals[:, 0] / room).reshape(-1, 1, 1))


class _LeastSquares:
    def __init__(self, train: Design, *, intercept: bool) -> None:
        self.train = train
        self.Z = train.standardized(intercept=intercept)
        self.identified = Identified(train, self.Z)
        self.path = squares_path(train, self.Z, self.identified.settled(self.Z.qr.coefficients())[np.newaxis])
        self.rank = len(self.Z.qr.kept)
        self.df = train.n - self.rank - intercept

    def refine(self) -> None:
        """Improve the path in place, before anything is derived from it."""
        if self.train.columns.shifts and len(self.identified.redundant):
            return  # the steps would not be settled
        intercepts = self.path.intercepts[0]
        for output, beta in enumerate(self.path.coefficients[0].T):
            intercepts[output], beta[:] = refined(self.Z, intercepts[output], beta.copy(), output)

    @cached_property
    def weights(self) -> Floats:
        return np.ones(self.train.n) if self.train.weights is None else self.train.weights

    @cached_property
    def residuals(self) -> Floats:
        data = self.train.data
        return np.asarray(data.Y[data.rows] - self.path.intercepts[0] - self.train.X @ self.path.coefficients[0])

    @cached_property
    def rss(self) -> Floats:
        totals = self.Z.norms[self.Z.q :] ** 2
        unexplained = totals - (self.Z.qr.Qty**2).sum(axis=0)
        if (unexplained / np.sqrt(self.Z.qr.condition) > CANCELLATION * totals).all():
            return np.asarray(unexplained)
        return np.asarray(self.weights @ self.residuals**2)

    @cached_property
    def _root(self) -> Floats:
        """The coefficients on Z have covariance sd²·root·rootᵀ."""
        return self.identified.settled(self.Z.qr.inverse)

    @cached_property
    def _root_in_units(self) -> Floats:
        return np.asarray(self.Z.in_units(self._root[np.newaxis], np.zeros(1))[1][0])

    def variance(self, sd: float) -> PredictionVariance:
        Z = self.Z
        return PredictionVariance(Z.centre[: self.train.p], self._root_in_units, Z.intercept / Z.weight, sd, self.df)

    def inference(self, *, robust: bool) -> Inference:
        Z = self.Z
        # The fit at the centre has a noise of its own, which takes the first coordinate.
        first = ((0, 0), (int(Z.intercept), 0))
        at_centre = np.eye(1, self.rank + Z.intercept) * Z.intercept / np.sqrt(Z.weight)
        reported = self.identified.named(at_centre[0], np.pad(self._root, first))
        std_errors = np.outer(row_norms(reported), np.sqrt(self.rss / self.df))
        tests = None if self.train.family.has_classes else self._term_tests()
        inference = Inference(std_errors, self.identified.vif(), self.df, term_tests=tests)
        if not robust:
            return inference
        outputs = [
            Linearisation(
                X=self.train.X,
                centre=Z.centre[: self.train.p],
                at_centre=at_centre,
                root=np.pad(self._root_in_units, first)[np.newaxis],
                reported=reported,
                residuals=(self.weights * residuals)[:, np.newaxis],
                curvatures=lambda rows: self.weights[rows, np.newaxis, np.newaxis],
            )
            for residuals in self.residuals.T
        ]
        return replace(inference, robust=robust_errors(self.train, outputs, std_errors, self.df))

    def _term_tests(self) -> list[TermTest] | None:
        """The rise in the RSS from dropping a term is the part of Qᵀy along the directions that only it can fit."""
        Z = self.Z
        qr = Z.qr
        redundancies = qr.null_directions / np.linalg.norm(qr.null_directions, axis=0)
        tests = []
        for name, columns in tested_terms(self.train):
            of_term = slice(*np.searchsorted(Z.live, [columns.start, columns.stop]))
            directions = qr.inverse[of_term]
            if np.abs(redundancies[of_term]).max(initial=0) > ENTANGLED:
                contrasts, shares, _ = np.linalg.svd(redundancies[of_term])
                directions = contrasts[:, np.count_nonzero(shares > ENTANGLED) :].T @ directions
            df = len(directions)
            F = np.nan
            if df and self.rss[0]:
                along = linalg.qr_multiply(directions.T, qr.Qty[:, 0], mode="right")[0]
                F = along @ along / df / (self.rss[0] / self.df)
            p_value = special.fdtrc(df, self.df, F)
            tests.append(TermTest(term=name, test="F", df=df, statistic=defined(F), p_value=defined(p_value)))
        return tests or None

    def summary(self) -> Summary:
        Z = self.Z
        n = self.train.n
        df = self.df
        rss = self.rss[0]
        is_constant = Z.intercept and not Z.data.margins.varies[-1]
        total = np.float64(0) if is_constant else Z.norms[-1] ** 2
        log_weights = 0 if self.train.weights is None else np.log(self.train.weights).sum()
        with np.errstate(all="ignore"):
            F = np.maximum(total - rss, 0) / self.rank / (rss / df) if total else np.nan
            return Summary(
                df_residual=df,
                residual_sd=defined(np.sqrt(rss / df)),
                r2=defined(1 - rss / total),
                adjusted_r2=defined(1 - rss / df / (total / (df + self.rank))),
                f_statistic=defined(F),
                f_p_value=defined(special.fdtrc(self.rank, df, F)),
                deviance=defined(rss),
                null_deviance=defined(total),
                aic=defined(n * (np.log(2 * np.pi * rss / n) + 1) - log_weights + 2 * (n - df + 1)),
            )
