"""Ordinary least squares. With a class target it regresses the class indicators."""

from typing import Any, ClassVar, Literal

import numpy as np
from scipy import special

from statserve.methods.base import FitSummary, Polynomial
from statserve.methods.inference import Inference, inflation, lengths, whitener
from statserve.methods.intervals import PredictionVariance
from statserve.methods.paths import LinearPath, Scores
from statserve.methods.summary import Summary
from statserve.numerics.arrays import Floats, Ints
from statserve.numerics.linear.data import Standardized
from statserve.numerics.linear.least_squares import factor, least_squares, refined
from statserve.preprocessing.design import Design
from statserve.preprocessing.encoding import Encoding
from statserve.values import Note, defined, listed


class Ols(Polynomial):
    """Least squares, with standard errors and exact intervals."""

    kind: Literal["ols"]
    intercept: bool = True

    has_standard_errors: ClassVar[bool] = True

    @property
    def has_intercept(self) -> bool:
        return self.intercept

    @property
    def encoding(self) -> Encoding:
        degree = self.highest_degree
        return Encoding(degree, centred=self.intercept and degree > 1, intercept=self.intercept)

    def fit(self, train: Design, grid: Floats) -> LinearPath:
        scaled = train.standardized(intercept=self.intercept)
        return squares_path(train, scaled, least_squares(scaled, factor(scaled))[np.newaxis])

    def fit_final(self, train: Design, grid: Floats, chosen: int) -> FitSummary:
        scaled = train.standardized(intercept=self.intercept)
        found = factor(scaled)
        path = squares_path(train, scaled, least_squares(scaled, found)[np.newaxis])
        intercepts, coefficients = path.intercepts[0], path.coefficients[0]
        for m, beta in enumerate(coefficients.T):
            intercepts[m], beta[:] = refined(scaled, found, intercepts[m], beta.copy(), m)
        notes = set_aside(train, scaled, found.kept)
        n, p, df = train.n, train.p, train.n - len(found.kept) - self.intercept
        if not df:
            return FitSummary(path, path, summary=Summary(df_residual=0), notes=notes)

        rss = ((train.data.Y - intercepts - train.X @ coefficients) ** 2).sum(axis=0)
        sd, W, centre = np.sqrt(rss / df), whitener(scaled, found), scaled.centre[:p]
        root = np.pad(W, ((0, 0), (1, 0)))
        levels = np.eye(1, root.shape[1])[0] * self.intercept / np.sqrt(n)
        errors = Inference(
            np.outer(lengths(train.columns, levels, root, centre), sd), inflation(train.columns, scaled, W), df
        )
        if train.family.n_classes:
            return FitSummary(path, path, summary=Summary(df_residual=df), inference=errors, notes=notes)
        total = scaled.norms[-1] ** 2 if train.data.moments.varies[-1] or not self.intercept else np.float64(0)
        summary = _summary(rss[0], total, n, len(found.kept), df)
        spread = PredictionVariance(centre, W, self.intercept / n, float(sd[0]), df)
        return FitSummary(path, path, summary=summary, inference=errors, variance=spread, notes=notes)

    def leave_one_out(self, train: Design, grid: Floats) -> Scores | None:
        """Leaving a row out divides its residual by 1 − leverage."""
        if train.family.n_classes or not train.data.tall:
            return None
        scaled = train.standardized(intercept=self.intercept)
        spread = PredictionVariance(
            scaled.centre[:-1], whitener(scaled, factor(scaled)), self.intercept / train.n, 1, 1
        )
        room = 1 - spread.leverage(train.X)
        if room.min() < 1e-5:
            return None
        residuals = train.y - self.fit(train, np.zeros(1)).predict(train.X).values[:, 0, 0]
        return Scores((train.y - residuals / room).reshape(-1, 1, 1))


def squares_path(train: Design, scaled: Standardized, B: Floats) -> LinearPath:
    """The path of least-squares coefficients B on the scaled columns."""
    return LinearPath(*scaled.in_units(B), train.family.n_classes, "simplex" if train.family.n_classes else "identity")


def set_aside(train: Design, scaled: Standardized, kept: Ints | None = None) -> list[Note]:
    """Notes on the columns that are constant, and on those that vary but are not among the `kept`."""
    terms = np.array(train.columns.names, dtype=object)
    causes: dict[str, tuple[str, Any]] = {
        "constant_columns": ("constant", np.delete(terms, scaled.live)),
        "redundant_columns": (
            "a combination of earlier ones",
            [] if kept is None else np.delete(terms[scaled.live], kept),
        ),
    }
    return [
        Note(code=code, message=f"A column that is {cause} gets coefficient 0: {listed(names)}.")
        for code, (cause, names) in causes.items()
        if len(names)
    ]


def _summary(rss: np.float64, total: np.float64, n: int, rank: int, df: int) -> Summary:
    with np.errstate(all="ignore"):
        F = max(total - rss, np.float64(0)) / rank / (rss / df) if total else np.nan
        return Summary(
            df_residual=df,
            residual_sd=defined(np.sqrt(rss / df)),
            r2=defined(1 - rss / total),
            adjusted_r2=defined(1 - rss / df / (total / (df + rank))),
            f_statistic=defined(F),
            f_p_value=defined(special.fdtrc(rank, df, F)),
            deviance=defined(rss),
            null_deviance=defined(total),
            aic=defined(n * (np.log(2 * np.pi * rss / n) + 1) + 2 * (n - df + 1)),
        )
