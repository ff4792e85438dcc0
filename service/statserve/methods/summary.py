"""A fit's summary, as replies give it."""

from typing import Literal

from pydantic import Field

from statserve.values import Label, Value

INTERCEPT = "(intercept)"


class Coefficient(Value):
    term: str
    label: Label | None = Field(None, alias="class", description="Whose score this is, with over two classes.")
    estimate: float | None
    standardized: float | None = Field(None, description="The estimate per sd of the column, in sds of a Gaussian y.")
    std_error: float | None = None
    statistic: float | None = Field(None, description="t where the dispersion is estimated, and otherwise z.")
    p_value: float | None = None
    lower: float | None = Field(None, description="Of the 95% confidence interval.")
    upper: float | None = None
    robust_std_error: float | None = Field(None, description="HC3, or clustered where `cv.column` names groups.")
    robust_p_value: float | None = None
    vif: float | None = None


class TermTest(Value):
    """Whether a category, spline or other term of several columns adds anything to all the other terms."""

    term: str
    test: Literal["F", "likelihood_ratio"]
    df: int
    statistic: float | None
    p_value: float | None


class Summary(Value):
    """A figure that the method does not define is null. After shrinkage or selection, standard errors would mislead."""

    terms: list[Coefficient] = []
    term_tests: list[TermTest] | None = None
    robust_errors: Literal["HC3", "clustered"] | None = Field(None, description="What kind the terms have.")
    df_residual: int | None = None
    residual_sd: float | None = None
    dispersion: float | None = Field(None, description="Pearson's χ² over `df_residual`, for a family with a log link.")
    r2: float | None = None
    adjusted_r2: float | None = None
    f_statistic: float | None = None
    f_p_value: float | None = None
    deviance: float | None = None
    null_deviance: float | None = None
    aic: float | None = None
    singular_values: list[float] | None = None
    shrinkage: list[float] | None = None
