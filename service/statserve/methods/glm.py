"""Generalised linear models by maximum likelihood. With more than two classes, the first is the baseline."""

from dataclasses import replace
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np
from scipy import special

from statserve.methods.base import FitSummary, Polynomial
from statserve.methods.inference import MOST_ROBUST_STEPS, Inference, robust_errors, tested_terms, wants_robust_errors
from statserve.methods.losses import LikelihoodLoss
from statserve.methods.ols import Ols, Robust
from statserve.methods.paths import LinearPath, Scores
from statserve.methods.summary import Summary, TermTest
from statserve.methods.unpenalised import Identified, row_norms
from statserve.numerics.arrays import FLOAT_BYTES, Floats
from statserve.numerics.glm.families import GAMMA_POWER, POISSON_POWER, Link
from statserve.numerics.glm.sandwich import Linearisation
from statserve.numerics.glm.solvers import Unpenalised
from statserve.numerics.linear.data import Fits
from statserve.numerics.linear.decompositions import Decomposed
from statserve.preprocessing.design import Design, DesignShape
from statserve.preprocessing.encoding import Encoding
from statserve.values import defined

NEWTON_HESSIANS = 8
HESSIAN_COPIES = 6
ROW_ARRAYS = 8
PIECE_VALUES = 2**19


class MaximumLikelihood(Polynomial):
    robust: Robust = None

    has_standard_errors: ClassVar[bool] = True

    @property
    def encoding(self) -> Encoding:
        degree = self.highest_degree
        return Encoding(degree, centred=degree > 1)

    def fit(self, train: Design, grid: Floats) -> LinearPath:
        return self._as_ols().fit(train, grid) if train.family.is_gaussian else _Fit(train).path

    def fit_final(self, train: Design, grid: Floats, chosen: int) -> FitSummary:
        if train.family.is_gaussian:
            return self._as_ols().fit_final(train, grid, chosen)
        fit = _Fit(train)
        if fit.loss.is_certain:
            return FitSummary(fit.path, fit.path)
        notes = fit.identified.notes() + fit.loss.notes_on_minimum()
        robust = wants_robust_errors(train, robust=self.robust)
        refits = len(tested_terms(train)) * train.n * fit.n_estimates**2
        tests = self.robust or (robust and refits <= MOST_ROBUST_STEPS)
        return FitSummary(
            path=fit.path,
            fitted=fit.path,
            estimates=fit.identified.cleared(fit.path.estimates(train.columns)[0]),
            summary=fit.summary(),
            inference=fit.inference(robust=robust, term_tests=tests),
            redundancies=fit.identified.redundancies(),
            notes=notes,
        )

    def leave_one_out(self, train: Design, grid: Floats) -> Scores | None:
        return self._as_ols().leave_one_out(train, grid) if train.family.is_gaussian else None

    def effort(self, shape: DesignShape, predictions: int) -> float:
        every_output = replace(shape, p=shape.p * max(shape.family.n_classes - 1, 1))
        return NEWTON_HESSIANS * super().effort(every_output, predictions)

    def memory(self, shape: DesignShape) -> int:
        return super().memory(shape) + newton_memory(shape, min(shape.n, shape.p))

    def _as_ols(self) -> Ols:
        return Ols(kind="ols", robust=self.robust)


class Glm(MaximumLikelihood):
    """Maximum likelihood for the fit's `family`, with standard errors. With none, it is `ols` or `logistic`."""

    kind: Literal["glm"]

    links: ClassVar[tuple[Link, ...]] = ("identity", "logistic", "log")


class Logistic(MaximumLikelihood):
    """Logistic or multinomial regression, with standard errors."""

    kind: Literal["logistic"]

    links: ClassVar[tuple[Link, ...]] = ("logistic",)


def newton_memory(shape: DesignShape, columns: int) -> int:
    """Bytes for Newton's method on so many columns: copies of the numbers, arrays of rows, and Hessians."""
    outputs = shape.family.outputs
    numbers = 3 * shape.n * min(columns, shape.p - shape.indicators)
    hessians = HESSIAN_COPIES * (columns * outputs) ** 2
    return FLOAT_BYTES * (numbers + (ROW_ARRAYS * shape.n + PIECE_VALUES) * outputs + hessians)


class _Fit:
    def __init__(self, train: Design) -> None:
        self.train = train
        self.Z = train.standardized()
        self.loss = LikelihoodLoss(train, self.Z)
        self.identified = Identified(train, self.Z)
        self.target = self.loss.target
        at_centre, B = self.loss.minimum()
        separated = not self.loss.is_certain and self.loss.unpenalised.maximum.separated
        fits = Fits(at_centre[np.newaxis], self.identified.settled(B)[np.newaxis])
        self.path = self.loss.path(fits, separated=separated)

    @property
    def n_estimates(self) -> int:
        return self.loss.unpenalised.maximum.theta.size

    @property
    def df(self) -> int:
        return self.train.n * self.loss.unpenalised.likelihood.outputs - self.n_estimates

    @cached_property
    def means(self) -> Floats:
        """Outputs × n."""
        return self.loss.unpenalised.likelihood.fitted(self.loss.unpenalised.maximum.point.means)

    @cached_property
    def pearson_dispersion(self) -> float:
        target = self.target
        if target.family.has_classes or not self.df:
            return np.nan
        relative_errors = target.y / self.means[0] - 1
        return float(target.weights @ (relative_errors**2 * self.means[0] ** (2 - target.power)) / self.df)

    @property
    def estimates_dispersion(self) -> bool:
        return not self.target.family.has_classes and self.target.power != POISSON_POWER

    @property
    def dispersion(self) -> float:
        return self.pearson_dispersion if self.estimates_dispersion else 1.0

    def deviance(self, fit: Unpenalised) -> float:
        target = self.target
        if target.family.has_classes:
            return 2 * float(fit.maximum.point.loss[0])
        means = fit.likelihood.fitted(fit.maximum.point.means)[0]
        return float(target.weights @ target.family.deviance(target.y, means))

    def summary(self) -> Summary:
        target = self.target
        deviance = self.deviance(self.loss.unpenalised)
        if target.family.has_classes:
            class_weights = np.exp(target.null_intercepts)
            null_deviance = -2 * class_weights @ np.log(class_weights / class_weights.sum())
        else:
            null_means = np.exp(target.null_intercepts + target.offset)
            null_deviance = target.weights @ target.family.deviance(target.y, null_means)
        return Summary(
            df_residual=self.df,
            dispersion=defined(self.pearson_dispersion),
            deviance=defined(deviance),
            null_deviance=defined(null_deviance),
            aic=defined(self._aic(deviance)),
        )

    def _aic(self, deviance: float) -> float:
        """As in R, which counts the gamma's dispersion, and has none for a Tweedie."""
        target = self.target
        y = target.y
        if target.family.has_classes:
            return deviance + 2 * self.n_estimates
        if target.power == POISSON_POWER:
            saturated = target.weights @ (special.xlogy(y, y) - y - special.gammaln(y + 1))
            return float(deviance - 2 * saturated + 2 * self.n_estimates)
        if target.power != GAMMA_POWER or not deviance:
            return np.nan
        shape = target.weights.sum() / deviance
        saturated = target.weights @ (shape * (np.log(shape) - 1) - special.gammaln(shape) - np.log(y))
        return float(shape * deviance - 2 * saturated + 2 * (self.n_estimates + 1))

    def inference(self, *, robust: bool, term_tests: bool) -> Inference:
        unpenalised = self.loss.unpenalised
        roots = [(at_centre, self.identified.settled(B)) for at_centre, B in unpenalised.covariance_roots()]
        reported = np.array([self.identified.named(*root) for root in roots])
        std_errors = np.where(self.loss.drifting, np.nan, row_norms(reported).T * np.sqrt(self.dispersion))
        df = self.df if self.estimates_dispersion else np.inf
        errors = None
        if robust:
            fit = Linearisation(
                X=self.train.X,
                centre=self.Z.centre[: self.train.p],
                at_centre=np.array([at_centre for at_centre, _ in roots]),
                root=self.Z.in_units(np.array([B for _, B in roots]), np.zeros(1))[1],
                reported=np.concatenate(reported),
                residuals=unpenalised.likelihood.residuals(unpenalised.maximum.point.means).T,
                curvatures=self._curvatures,
            )
            errors = robust_errors(self.train, [fit], std_errors, df)
            errors = replace(
                errors, std_errors=self._by_class(errors.std_errors), chances=self._by_class(errors.chances)
            )
        tests = self._term_tests() if term_tests else None
        return Inference(self._by_class(std_errors), self.identified.vif(), df, errors, tests)

    def _by_class(self, figures: Floats) -> Floats:
        """With a column of NaN for the baseline class, where the path has one."""
        missing = self.train.family.outputs - figures.shape[1]
        return np.hstack([np.full((len(figures), missing), np.nan), figures])

    def _curvatures(self, rows: slice) -> Floats:
        means = self.means[:, rows].T[:, :, np.newaxis]
        weights = self.target.weights[rows, np.newaxis, np.newaxis]
        if self.target.family.has_classes:
            return np.asarray(weights * means * (np.eye(means.shape[1]) - means.swapaxes(1, 2)))
        return np.asarray(weights * means ** (2 - self.target.power))

    def _term_tests(self) -> list[TermTest] | None:
        deviance = self.deviance(self.loss.unpenalised)
        tests = []
        for name, columns in tested_terms(self.train):
            is_excluded = np.zeros(self.train.p, dtype=bool)
            is_excluded[columns] = True
            without = Unpenalised(Decomposed(self.train.data, excluded=is_excluded), self.target)
            df = self.n_estimates - without.maximum.theta.size
            statistic = (
                max(self.deviance(without) - deviance, 0) / self.dispersion if df and self.dispersion else np.nan
            )
            p_value = defined(special.chdtrc(df, statistic))
            tests.append(
                TermTest(term=name, test="likelihood_ratio", df=df, statistic=defined(statistic), p_value=p_value)
            )
        return tests or None
