"""What a method is: a specification that can fit a whole path."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, ClassVar, Self, TypeVar

import numpy as np
from pydantic import Field, model_validator

from statserve.methods.inference import Inference, coefficient_table
from statserve.methods.intervals import PredictionVariance
from statserve.methods.paths import Path, Scores
from statserve.methods.summary import Summary
from statserve.numerics.arrays import FLOAT_BYTES, Floats
from statserve.numerics.glm.families import Family, Link
from statserve.preprocessing.design import Design, DesignShape
from statserve.preprocessing.encoding import Encoding
from statserve.settings import limits
from statserve.values import Label, Note, Spec, as_list

T = TypeVar("T")
# No `type` statement, which would give each kind of list a schema of its own in OpenAPI.
Many = Annotated[list[T], Field(min_length=1, max_length=10_000)]
Count = Annotated[int, Field(ge=1, le=2**53)]
NO_GRID = np.zeros(1)  # of a method that has no hyperparameter

GRAM_COPIES = 6
ROW_COPIES = 4
SECONDS_A_FIT = 3e-4
SECONDS_A_BLAS_STEP = 2e-10
SECONDS_A_VALUE = 5e-9


@dataclass(frozen=True)
class Hyperparameter:
    """A field of a method that can set its complexity."""

    field: str
    whole: bool = False
    simpler_when_larger: bool = False
    alias: str | None = None  # what users call it, if that is no name in Python

    @property
    def name(self) -> str:
        return self.alias or self.field


@dataclass(frozen=True)
class FitSummary:
    """The path on all training rows, the fit that a model keeps, and what only that one is worth working out."""

    path: Path
    fitted: Path
    complexity: dict[str, float | None] = field(default_factory=dict)  # the fit's, by every hyperparameter's name
    path_measures: dict[str, Floats] = field(default_factory=dict)  # such as df or fraction, at each point of the path
    estimates: Floats | None = None  # of the intercept and the named columns, (1 + p) × m
    summary: Summary = field(default_factory=Summary)
    inference: Inference | None = None
    variance: PredictionVariance | None = None
    redundancies: Floats | None = None  # (1 + p) × r; the fit relies on [1, x]·v = 0 for each column v
    notes: list[Note] = field(default_factory=list)
    chosen_method: dict[str, Any] | None = None  # how a method that chooses among others describes its choice


class Method(Spec):
    """A number fixes the complexity. A list, or leaving it out, has cross-validation choose it."""

    kind: str

    hyperparameters: ClassVar[tuple[Hyperparameter, ...]] = ()  # alternatives, the default first
    links: ClassVar[tuple[Link, ...]] = ("identity", "logistic")  # of the families that it fits
    is_automatic: ClassVar[bool] = False  # whether it stands for a request that names no method
    default_folds: ClassVar[int] = 10
    has_standard_errors: ClassVar[bool] = False
    from_moments: ClassVar[bool] = True  # whether a fit reads the rows' Gram matrix, which folds can then pool

    @model_validator(mode="after")
    def _one_hyperparameter(self) -> Self:
        if sum(getattr(self, each.field) is not None for each in self.hyperparameters) > 1:
            raise ValueError(f"give at most one of {', '.join(each.name for each in self.hyperparameters)}")
        return self

    @abstractmethod
    def fit(self, train: Design, grid: Floats) -> Path:
        """One fit for each value of the hyperparameter, which come simplest first."""

    def fit_final(self, train: Design, grid: Floats, chosen: int) -> FitSummary:
        """The path, with whatever the method knows of the `chosen` fit. Callers use `summarize`."""
        path = self.fit(train, grid)
        return FitSummary(path, path.at(chosen))

    def summarize(
        self,
        train: Design,
        grid: Floats,
        chosen: int,
        *,
        classes: list[Label] | None = None,
        standard_errors: bool = True,
    ) -> FitSummary:
        """`fit_final`, with the table of coefficients. Turn `standard_errors` off where they would mislead."""
        fit = self.fit_final(train, grid, chosen)
        estimates = fit.estimates
        if estimates is None and (of_path := fit.fitted.estimates(train.columns)) is not None:
            estimates = of_path[0]
        if estimates is None:
            return fit
        inference = fit.inference if standard_errors else None
        summary, notes = coefficient_table(
            fit.summary, train, estimates, inference, classes, intercept=self.has_intercept
        )
        return replace(fit, estimates=estimates, summary=summary, inference=inference, notes=fit.notes + notes)

    def automatic_grid(self, train: Design, smallest: int) -> Floats:
        """Values to try where none are given, for training parts of at least `smallest` rows."""
        return NO_GRID

    def extend_grid(self, train: Design, smallest: int, grid: Floats, best: int) -> Floats:
        """More values to try, if the `best` is too near an edge of an automatic grid."""
        return np.empty(0)

    def why_infeasible(self, value: float | None, n: int, p: int) -> str | None:
        """Why this value, or an automatic grid, cannot be fitted on n rows and p columns."""
        return None

    def leave_one_out(self, train: Design, grid: Floats) -> Scores | None:
        """Each row's scores from a fit to all the others, where a shortcut gives exactly the same numbers."""
        return None

    def effort(self, shape: DesignShape, predictions: int) -> float:
        """Rough seconds to fit a path and predict. It sizes a simulation's batches, so it must not read a clock."""
        rank = min(shape.n, shape.p)
        decomposing = (shape.n * shape.p * rank + 3 * rank**3) * SECONDS_A_BLAS_STEP
        return SECONDS_A_FIT + decomposing + (shape.n + predictions) * shape.p * SECONDS_A_VALUE

    def memory(self, shape: DesignShape) -> int:
        """Rough bytes that one fit needs beyond its design matrix, in which a category is one code a row."""
        n = shape.n
        p = shape.p
        matrices = GRAM_COPIES * p * p if n > p else ROW_COPIES * n * p
        return FLOAT_BYTES * (n * shape.family.n_classes + matrices)

    @classmethod
    def fits(cls, family: Family) -> bool:
        return family.link in cls.links

    @property
    def classes_only(self) -> bool:
        return self.links == ("logistic",)

    @property
    def has_intercept(self) -> bool:
        return True

    @property
    def encoding(self) -> Encoding:
        """The columns that it wants."""
        return Encoding()

    def variants(self) -> list[Self]:
        """The methods that each need a path of their own."""
        return [self]

    @property
    def hyperparameter(self) -> Hyperparameter | None:
        """The one that was set, or else the default."""
        for each in self.hyperparameters:
            if getattr(self, each.field) is not None:
                return each
        return self.hyperparameters[0] if self.hyperparameters else None

    @property
    def values(self) -> list[float] | None:
        """The hyperparameter's values as written, or None if they are left to an automatic grid."""
        if self.hyperparameter is None:
            return [0.0]
        values = getattr(self, self.hyperparameter.field)
        return None if values is None else list(dict.fromkeys(as_list(values)))

    @property
    def is_fixed(self) -> bool:
        return self.values is not None and not any(isinstance(value, list) for value in self.__dict__.values())

    def simplest_first(self, values: Floats | list[float]) -> Floats:
        ascending = np.unique(np.asarray(values, dtype=float))
        descends = self.hyperparameter is not None and self.hyperparameter.simpler_when_larger
        return ascending[::-1].copy() if descends else ascending

    def setting(self, value: float | None) -> dict[str, Any]:
        """The fields that tell a point of a path from the others."""
        hyperparameter = self.hyperparameter
        if hyperparameter is None:
            return {}
        if value is None:
            return {hyperparameter.name: None}
        return {hyperparameter.name: int(value) if hyperparameter.whole else float(value)}


class Polynomial(Method):
    degree: Count | Many[Count] = Field(1, description="Adds each number feature's powers, but no products.")

    def variants(self) -> list[Self]:
        limits().check("max_degree", self.highest_degree, "is the degree", "Lower it.")
        if not isinstance(self.degree, list):
            return [self]
        return [self.model_copy(update={"degree": degree}) for degree in dict.fromkeys(self.degree)]

    @property
    def highest_degree(self) -> int:
        return max(as_list(self.degree))

    @property
    def encoding(self) -> Encoding:
        return Encoding(self.highest_degree)

    def setting(self, value: float | None) -> dict[str, Any]:
        degree = {"degree": self.degree} if "degree" in self.model_fields_set else {}
        return degree | super().setting(value)
