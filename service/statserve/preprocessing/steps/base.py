"""What a step is: it learns from training rows, and then makes a block of the design matrix for any rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Protocol

from statserve.numerics.arrays import Floats, Ints
from statserve.numerics.design import Block
from statserve.preprocessing.columns import Term
from statserve.preprocessing.schema import Feature
from statserve.preprocessing.training import TrainingData
from statserve.values import require

Encoder = Callable[[Floats], Block]


class FittedStep(Protocol):
    @property
    def terms(self) -> list[Term]: ...

    def encoder(self, columns: Ints, p: int) -> Encoder:
        """From values to this step's block, whose columns have these places among the design's p."""

    def check(self, features: Sequence[Feature]) -> None:
        """Raise ValueError unless it can encode these features. An imported model may hold anything."""


class Step(ABC):
    @property
    @abstractmethod
    def width(self) -> int:
        """The most columns that it makes."""

    @property
    def coded_width(self) -> int:
        """How many of them are held as codes."""
        return 0

    @abstractmethod
    def fit(self, data: TrainingData) -> FittedStep: ...

    def unchanged_without(self, data: TrainingData, rows: Ints) -> bool:
        """Whether the other rows alone would give the same fits. Unless it says so, it is refitted in every fold."""
        return False


def require_features(terms: Sequence[Term], features: Sequence[Feature], *, categories: bool) -> None:
    """Each term must read one feature of the right type."""
    for term in terms:
        require(len(term.features) == 1 and 0 <= term.features[0] < len(features), "a term has no such feature")
        require(bool(features[term.features[0]].levels) == categories, "a term's feature has another type")
