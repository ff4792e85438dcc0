"""What a method is: a specification that can fit a whole path."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from statserve.methods.inference import Errors, Spread, Summary
from statserve.methods.paths import LinearPath, Path, Scores
from statserve.numerics.arrays import Floats
from statserve.preprocessing.encoding import Encoding
from statserve.preprocessing.sample import Design
from statserve.settings import limits
from statserve.values import Note, Spec, T, as_list

Many = Annotated[list[T], Field(min_length=1, max_length=10_000)]
Count = Annotated[int, Field(ge=1, le=2**53)]
NO_GRID = np.zeros(1)  # of a method with nothing to set but its degree


@dataclass(frozen=True)
class Findings:
    """The fit that a model keeps, and what only that one is worth working out."""

    fitted: Path
    forms: dict[str, float | None] = field(default_factory=dict)
    summary: Summary = field(default_factory=Summary)
    errors: Errors | None = None
    spread: Spread | None = None
    notes: list[Note] = field(default_factory=list)


class Method(Spec):
    """A number fixes the complexity. A list, or leaving it out, has cross-validation choose it."""

    kind: str

    # The fields that can set the complexity, the default first, and those of them that are simpler when larger.
    forms: ClassVar[tuple[str, ...]] = ()
    restraints: ClassVar[tuple[str, ...]] = ()
    counts: ClassVar[bool] = False  # whether those are whole numbers
    path_type: ClassVar[type[Path]] = LinearPath
    from_moments: ClassVar[bool] = True
    classes_only: ClassVar[bool] = False

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if sum(getattr(self, form) is not None for form in self.forms) > 1:
            raise ValueError(f"give at most one of {', '.join(map(self._public, self.forms))}")
        return self

    @abstractmethod
    def fit(self, train: Design, grid: Floats) -> Path:
        """One fit for each value of the `form`, which come simplest first."""

    def finish(self, train: Design, grid: Floats, i: int) -> tuple[Path, Findings]:
        """The path on all training rows, and a closer look at its i-th fit."""
        path = self.fit(train, grid)
        return path, Findings(path.at(i))

    def automatic_grid(self, train: Design, smallest: int) -> Floats:
        """Values to try where none are given, for training parts of at least `smallest` rows."""
        return NO_GRID

    def further(self, train: Design, smallest: int, grid: Floats, best: int) -> Floats:
        """More values to try, if the `best` is too near an edge of an automatic grid."""
        return np.empty(0)

    def obstacle(self, value: float | None, n: int, p: int) -> str | None:
        """Why this value, or an automatic grid, cannot be fitted on n rows and p columns."""
        return None

    def leave_one_out(self, train: Design) -> Scores | None:
        """The held-out scores without refitting, where a formula gives exactly the same numbers."""
        return None

    def effort(self, n: int, p: int, n_classes: int, predictions: int) -> float:
        """Rough seconds to fit a path and predict. It sizes a simulation's batches, so it must not read a clock."""
        return 3e-4 + (n * p * min(n, p) + 3 * min(n, p) ** 3) * 2e-10 + (n + predictions) * p * 5e-9

    def memory(self, n: int, p: int, n_classes: int) -> int:
        """Rough bytes that one fit needs beyond its design matrix."""
        return 8 * (n * n_classes + (6 * p * p if n > p else 4 * n * p))

    @property
    def layout(self) -> Encoding:
        return Encoding()

    def variants(self) -> list[Self]:
        """Those that need a design matrix each."""
        return [self]

    @property
    def form(self) -> str | None:
        return next((form for form in self.forms if getattr(self, form) is not None), next(iter(self.forms), None))

    @property
    def given(self) -> list[float] | None:
        """The form's values as written, or None if they are left to an automatic grid."""
        values = getattr(self, self.form) if self.form else NO_GRID.tolist()
        return None if values is None else list(dict.fromkeys(as_list(values)))

    @property
    def is_fixed(self) -> bool:
        return self.given is not None and not any(isinstance(value, list) for value in self.__dict__.values())

    def simplest_first(self, values: Floats | list[float]) -> Floats:
        ordered = np.unique(np.asarray(values, dtype=float))
        return ordered[::-1].copy() if self.form in self.restraints else ordered

    def setting(self, value: float | None) -> dict[str, Any]:
        """The fields that tell a point of a path from the others."""
        if not self.form:
            return {}
        return {self._public(self.form): value if value is None else int(value) if self.counts else float(value)}

    def _public(self, name: str) -> str:
        return type(self).model_fields[name].alias or name


class Polynomial(Method):
    degree: Count | Many[Count] = Field(1, description="Adds each number feature's powers, but no products.")

    def variants(self) -> list[Self]:
        degrees = as_list(self.degree)
        limits().check("max_degree", max(degrees), "is the degree", "Lower it.")
        if not isinstance(self.degree, list):
            return [self]
        return [self.model_copy(update={"degree": degree}) for degree in dict.fromkeys(degrees)]

    @property
    def layout(self) -> Encoding:
        return Encoding(max(as_list(self.degree)))

    def setting(self, value: float | None) -> dict[str, Any]:
        return ({"degree": self.degree} if "degree" in self.model_fields_set else {}) | super().setting(value)
