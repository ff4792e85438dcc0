"""Intervals for a regression's predictions: exact t intervals, or conformal ones that follow spread and skew."""

from dataclasses import dataclass, field
from functools import cached_property
from math import floor, prod
from typing import Literal, NamedTuple

import numpy as np

from statserve.errors import InvalidInput
from statserve.methods.intervals import PredictionVariance
from statserve.numerics.arrays import Floats
from statserve.numerics.location_scale import ColumnCurve
from statserve.runtime.threads import parallel
from statserve.selection.pipeline import Pipeline
from statserve.values import counted, require

IntervalKind = Literal["prediction", "confidence"]
IntervalMethod = Literal["t", "conformal"]

FEWEST_IN_A_TAIL = 2  # residuals; with fewer, the two tails are pooled and the interval is symmetric
LEAST_MEAN = 1e-100


class Bounds(NamedTuple):
    lower: Floats
    upper: Floats
    method: IntervalMethod


@dataclass(frozen=True)
class Conformal:
    """Held-out residuals, less their rows' centre and over their spread, in ascending order.

    In units of √(prediction^variance_power), a row's centre is the sum of the `shifts`, and its spread the product of
    the `factors`. A curve's column 0 is the prediction, and column j + 1 is feature j.
    """

    residuals: Floats
    signed: bool = True  # format 1 kept only their sizes
    variance_power: float = 0.0
    never_negative: bool = False
    shifts: list[ColumnCurve] = field(default_factory=list)
    factors: list[ColumnCurve] = field(default_factory=list)

    def centre_and_spread(self, values: Floats, predictions: Floats) -> tuple[Floats, Floats]:
        """Of each row's residual."""

        def height(curve: ColumnCurve) -> Floats:
            return curve.at(values[:, curve.column - 1] if curve.column else predictions)

        unit = np.maximum(predictions, LEAST_MEAN) ** (self.variance_power / 2)
        return unit * sum(map(height, self.shifts)), prod(map(height, self.factors), start=unit)

    def supports(self, level: float) -> bool:
        return self._outside(level) > 0

    def bounds(self, values: Floats, predictions: Floats, level: float) -> Bounds:
        """They always hold the prediction, which the residuals allow for."""
        low, high = self._quantiles(level)
        centre, spread = self.centre_and_spread(values, predictions)
        lower = predictions + np.minimum(centre + low * spread, 0)
        upper = predictions + np.maximum(centre + high * spread, 0)
        if self.never_negative:
            lower = np.maximum(lower, np.minimum(predictions, 0))
        return Bounds(lower, upper, "conformal")

    def check(self, n_features: int) -> None:
        require(self.residuals.ndim == 1 and self.residuals.size, "its residuals are amiss")
        require(0 <= self.variance_power <= 2, "its spread is amiss")
        for curve in [*self.shifts, *self.factors]:
            require(0 <= curve.column <= n_features and curve.knots.ndim == 1, "its spread is amiss")
            require(curve.knots.size and curve.knots.shape == curve.heights.shape, "its spread is amiss")

    def _outside(self, level: float) -> int:
        """A new residual is equally likely in each of the n + 1 gaps between these. So many gaps may be left out."""
        n = len(self.residuals)
        return min(floor((n + 1) * (1 - level) + 1e-9), n)

    def _quantiles(self, level: float) -> tuple[float, float]:
        n = len(self.residuals)
        outside = self._outside(level)
        if not outside:
            detail = f"{counted(n, 'out-of-fold residual')} support a level of at most {n / (n + 1):.5f}. Lower level."
            raise InvalidInput("no_interval", detail)
        below = outside // 2
        if self.signed and below >= FEWEST_IN_A_TAIL:
            return self.residuals[below - 1], self.residuals[n - (outside - below)]
        return -self._sizes[n - outside], self._sizes[n - outside]

    @cached_property
    def _sizes(self) -> Floats:
        return np.sort(np.abs(self.residuals))


@dataclass(frozen=True)
class Intervals:
    exact: PredictionVariance | None = None
    conformal: Conformal | None = None
    preferred: IntervalMethod = "t"  # where there are both

    @property
    def methods(self) -> list[IntervalMethod]:
        """Those that there are, the default first."""
        parts: dict[IntervalMethod, object] = {"t": self.exact, "conformal": self.conformal}
        return sorted((method for method, part in parts.items() if part), key=lambda method: method != self.preferred)

    def bounds(
        self,
        pipeline: Pipeline,
        values: Floats,
        predictions: Floats,
        *,
        kind: IntervalKind,
        level: float,
        method: IntervalMethod | None = None,
    ) -> Bounds:
        if kind == "confidence" and method == "conformal":
            raise InvalidInput("no_interval", "A conformal interval is for a new row. Ask for interval=prediction.")
        if kind == "confidence" or (method or self._default(level)) == "t":
            return self._exact_bounds(pipeline, values, predictions, kind, level)
        if self.conformal is None:
            detail = "This model kept no held-out residuals, as it is old or had too few rows. Fit it again."
            raise InvalidInput("no_interval", detail)
        return self.conformal.bounds(values, predictions, level)

    def check(self, n_features: int, p: int) -> None:
        if self.exact:
            self.exact.check(p)
        if self.conformal:
            self.conformal.check(n_features)

    def _default(self, level: float) -> IntervalMethod:
        if self.exact and self.conformal and self.conformal.supports(level):
            return self.preferred
        return "t" if self.exact else "conformal"

    def _exact_bounds(
        self, pipeline: Pipeline, values: Floats, predictions: Floats, kind: IntervalKind, level: float
    ) -> Bounds:
        exact = self.exact
        if exact is None:
            detail = "Confidence intervals, and t intervals, need ols with more rows than terms."
            raise InvalidInput("no_interval", f"{detail} Ask for interval=prediction, with no interval_method.")
        of_new_row = kind == "prediction"

        def of_block(rows: slice) -> Floats:
            return exact.half_width(pipeline.preprocessor.transform(values[rows]), level, of_new_row=of_new_row)

        half_width = np.concatenate(parallel(of_block, pipeline.blocks(len(values))))
        smearing = pipeline.path.smearing
        if smearing is None:
            return Bounds(predictions - half_width, predictions + half_width, "t")
        # On the log scale, new rows scatter about the median, while a confidence interval is for the mean.
        centre = predictions / smearing[0] if of_new_row else predictions
        with np.errstate(over="ignore"):
            return Bounds(centre * np.exp(-half_width), centre * np.exp(half_width), "t")
