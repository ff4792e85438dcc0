"""How a fit is assessed."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from statserve.values import Seed, Spec

Metric = Literal["mse", "deviance", "brier", "cost", "error_rate", "log_loss"]


class Holdout(Spec):
    """Rows that take no part in fitting or tuning. Give one of `fraction`, `where` and `dataset`."""

    fraction: float | None = Field(
        None,
        gt=0,
        lt=1,
        description="A random share, stratified for classes: whole groups of `cv.column`, the latest if `cv.ordered`.",
    )
    seed: Seed = 0
    where: str | None = Field(None, description="An expression that is true in the test rows.")
    dataset: str | None = Field(None, description="Another dataset with the same columns.")
    refit: bool = Field(default=False, description="Score the test rows first, then fit again on all rows.")

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if [self.fraction, self.where, self.dataset].count(None) != 2:
            raise ValueError("give exactly one of fraction, where and dataset")
        return self


class CrossValidation(Spec):
    """Folds are shuffled, and stratified for classes, unless `column` or `ordered` says otherwise."""

    folds: Annotated[int, Field(ge=2)] | Literal["loo"] | None = Field(
        None, description="Default: 10, or one for each value of `column`. `loo` leaves one row out."
    )
    seed: Seed = 0
    column: str | None = Field(None, description="Rows with one value of it stay in one fold.")
    ordered: bool = Field(default=False, description="Train on earlier rows only, or on lesser values of `column`.")
    metric: Metric | None = Field(
        None, description="Default: `mse`; `deviance` with a `family`; for classes `brier`, or `cost` with costs."
    )
    rule: Literal["min", "1se"] = Field("min", description="`1se`: the simplest within a standard error of the best.")

    @property
    def one_fold_per_group(self) -> bool:
        return self.column is not None and self.folds is None
