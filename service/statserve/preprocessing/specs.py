"""Which columns a model is made of."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from statserve.values import Spec

Task = Literal["regression", "classification"]
Missing = Literal["auto", "drop", "impute", "refuse"]
Transform = Literal["log"]
FamilyName = Literal["gaussian", "binomial", "poisson", "gamma", "tweedie"]

DEFAULT_POWER = 1.5


class Predictors(Spec):
    """What a comparison may vary from one entry to the next."""

    features: list[str] | None = Field(
        None, min_length=1, description="Default: all others, less identifiers and dates; see `notes`."
    )
    terms: list[Annotated[str, Field(max_length=1_000)]] = Field(
        [],
        max_length=1_000,
        description="Added to the features: `spline(x, df)`, `poly(x, degree)`, `category(x)`, and products `a:b`.",
    )
    transform: Transform | None = Field(None, description="Fit the target's log. Results stay in its own units.")


class _Source(Spec):
    dataset: str
    target: str


class ColumnSpec(Predictors, _Source):
    """Which columns of which dataset."""

    exclude: list[str] = []
    derived: dict[str, str] = Field({}, description="Named expressions, computed again at prediction.")
    task: Task | None = Field(None, description="Default: regression for a number target.")
    missing: Missing = Field("auto", description="`auto` leaves out incomplete rows if at most 5%, and else imputes.")
    weights: str | None = Field(None, description="A column. A weight of 2 is a repeated row, and 0 leaves it out.")
    family: FamilyName | None = Field(None, description="`poisson`, `gamma` and `tweedie` have a log link.")
    power: float | None = Field(None, ge=1, le=2, description=f"Of `tweedie`. Default: {DEFAULT_POWER}.")
    exposure: str | None = Field(None, description="A column that multiplies the mean, which predictions then need.")

    @model_validator(mode="after")
    def _family_agrees(self) -> Self:
        has_log_link = self.family in ("poisson", "gamma", "tweedie")
        if self.power is not None and self.family != "tweedie":
            raise ValueError("power is for the family tweedie")
        if self.exposure is not None and not has_log_link:
            raise ValueError("exposure needs the family poisson, gamma or tweedie")
        if self.transform is not None and has_log_link:
            raise ValueError(f"the family {self.family} has a log link already, so leave out transform")
        return self
