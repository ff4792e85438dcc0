"""The distributions that a target may have. A fit's loss L is half its summed deviance."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, Literal

import numpy as np
from scipy import special

from statserve.numerics.arrays import Floats, Mask

Link = Literal["identity", "logistic", "log"]

POISSON_POWER = 1.0
GAMMA_POWER = 2.0
LEAST_MEAN = 1e-300  # keeps a deviance finite where a mean or a probability has underflowed


class Family(ABC):
    """A target is a number, or the index of one of `n_classes` classes."""

    link: ClassVar[Link]
    n_classes: int = 0

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    def is_gaussian(self) -> bool:
        """Whether L is ½ RSS, so that the rows' moments settle a linear fit."""
        return self.link == "identity"

    @property
    def has_classes(self) -> bool:
        return self.link == "logistic"

    @property
    def outputs(self) -> int:
        """How many linear predictors a row has. Two classes need only the second's."""
        return max(self.n_classes, 1) if self.n_classes != 2 else 1

    @abstractmethod
    def deviance(self, y: Floats, mean: Floats) -> Floats:
        """Of each row, unweighted; the arguments broadcast. For classes, `mean` has a last axis of probabilities."""

    @abstractmethod
    def admits(self, y: Floats) -> Mask:
        """Whether each target is in the family's range."""


@dataclass(frozen=True)
class Gaussian(Family):
    link: ClassVar[Link] = "identity"

    @property
    def name(self) -> str:
        return "gaussian"

    def deviance(self, y: Floats, mean: Floats) -> Floats:
        return np.asarray((y - mean) ** 2)

    def admits(self, y: Floats) -> Mask:
        return np.asarray(np.isfinite(y))


@dataclass(frozen=True)
class Multinomial(Family):
    n_classes: int = field()  # required, whatever the base class says

    link: ClassVar[Link] = "logistic"

    @property
    def name(self) -> str:
        return "binomial" if self.n_classes == 2 else "multinomial"

    def deviance(self, y: Floats, mean: Floats) -> Floats:
        is_true_class = y[..., np.newaxis] == np.arange(mean.shape[-1])
        probability = (mean * is_true_class).sum(axis=-1)
        return np.asarray(-2 * np.log(np.maximum(probability, LEAST_MEAN)))

    def admits(self, y: Floats) -> Mask:
        return np.isin(y, np.arange(self.n_classes))


@dataclass(frozen=True)
class Binomial(Multinomial):
    n_classes: int = 2


@dataclass(frozen=True)
class Tweedie(Family):
    """The variance is φ·mean^power, for a power from 1 (Poisson) to 2 (gamma)."""

    power: float

    link: ClassVar[Link] = "log"

    @property
    def name(self) -> str:
        return {POISSON_POWER: "poisson", GAMMA_POWER: "gamma"}.get(self.power, "tweedie")

    def deviance(self, y: Floats, mean: Floats) -> Floats:
        """2∫(y − t)/t^power dt, from the mean to y. What depends on y alone is found once for a whole path."""
        mean = np.maximum(mean, LEAST_MEAN)
        power = self.power
        with np.errstate(invalid="ignore", over="ignore"):
            if power == POISSON_POWER:
                half = mean - y * np.log(mean) + (special.xlogy(y, y) - y)
            elif power == GAMMA_POWER:
                half = y / mean + np.log(mean) - (np.log(y) + 1)
            else:
                half = mean ** (1 - power) * (mean / (2 - power) + y / (power - 1))
                half -= y ** (2 - power) / ((power - 1) * (2 - power))
            return np.asarray(2 * np.maximum(half, 0))

    def admits(self, y: Floats) -> Mask:
        in_range = y > 0 if self.power == GAMMA_POWER else y >= 0
        return np.asarray(in_range & np.isfinite(y))

    def gradient_and_curvature(self, y: Floats, mean: Floats) -> tuple[Floats, Floats]:
        """The first two derivatives of each row's loss with respect to its linear predictor, log(mean)."""
        factor = mean ** (1 - self.power)
        curvature = factor * ((2 - self.power) * mean + (self.power - 1) * y)
        return factor * (mean - y), curvature


def default_family(n_classes: int) -> Family:
    """That of so many classes, or the Gaussian for a target that has none."""
    if not n_classes:
        return Gaussian()
    return Binomial() if n_classes == 2 else Multinomial(n_classes)
