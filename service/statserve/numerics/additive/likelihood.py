"""The likelihood of the training rows, as the weighted least-squares problem that one Newton step solves."""

import copy
from abc import ABC, abstractmethod
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg, special

from statserve.numerics.arrays import Floats, Ints
from statserve.numerics.glm.families import Family, Tweedie

LONGEST_STEP = 10.0  # of log-odds; raising a row's curvature to keep within it leaves the optimum where it was
LONGEST_LOG_STEP = 5.0
LEAST_CURVATURE = 1e-5
LEAST_DISPERSION = 1e-10  # where the variance of the target is 1
LEAST_RESIDUAL_SHARE = 0.1  # of the rows, which remain as degrees of freedom however many the terms claim
LARGEST_LINEAR = 300.0
IMPOSSIBLE = -40.0  # the linear predictor of what never happened in training
LOGISTIC_VARIANCE = 4.0  # of a working residual, at even odds


class Working(NamedTuple):
    """Near the present fit, the loss is ½ Σ curvature·(residual − change in the linear predictor)²."""

    curvatures: Floats
    residuals: Floats


class Likelihood(ABC):
    """`linear` (outputs × n) is the fit so far, on a scale on which the target's units no longer show."""

    dispersion = 1.0
    unit_variance = 1.0  # of a working residual, over the dispersion
    is_trivial = False  # whether the target is constant

    def __init__(self, weights: Floats, intercepts: Floats) -> None:
        self.weights = weights
        self.n = float(weights.sum())
        self.null_intercepts = intercepts
        self.linear = np.repeat(intercepts[:, np.newaxis], len(weights), axis=1)

    @property
    def outputs(self) -> int:
        return len(self.linear)

    @property
    def free_share(self) -> float:
        """Of the outputs: adding one function to every class's changes no probability."""
        return 1 - 1 / self.outputs if self.outputs > 1 else 1.0

    @abstractmethod
    def working(self, output: int) -> Working: ...

    @abstractmethod
    def restore(self, values: Floats) -> Floats:
        """Effects (… × outputs) as effects on the family's own linear predictors."""

    @abstractmethod
    def restore_intercepts(self, intercepts: Floats) -> Floats: ...

    def move(self, output: int, change: Floats) -> None:
        self.linear[output] += change

    def learn_dispersion(self, df: float) -> None:  # noqa: B027 - classes have none
        """From the residuals of a fit with this many degrees of freedom."""

    def optimism(self, df: float) -> float:
        """The factor by which such a fit has shrunk the squared residuals."""
        return 1.0

    def centre(self) -> None:  # noqa: B027 - only several classes share anything
        """Take out what all outputs share."""

    def copy(self) -> Self:
        other = copy.copy(self)
        other.linear = self.linear.copy()
        return other


class Numbers(Likelihood):
    """A target with a dispersion to estimate."""

    @abstractmethod
    def errors(self) -> Floats:
        """Each row's target less its mean, in the target's units."""

    @abstractmethod
    def pearson_squares(self) -> Floats: ...

    def learn_dispersion(self, df: float) -> None:
        mean_square = float(self.weights @ self.pearson_squares()) / self.n
        self.dispersion = max(mean_square * self.optimism(df), LEAST_DISPERSION)

    def optimism(self, df: float) -> float:
        return 1 / max(1 - df / self.n, LEAST_RESIDUAL_SHARE)

    def expected_error(self, df: float) -> float:
        """The root mean squared error on new rows, by generalised cross-validation."""
        return float(linalg.norm(np.sqrt(self.weights / self.n) * self.errors())) * self.optimism(df)


class Normal(Numbers):
    def __init__(self, y: Floats, weights: Floats) -> None:
        super().__init__(weights, np.zeros(1))
        self.is_trivial = bool(y.min() == y.max())
        self._mean = float(y[0] + np.average(y - y[0], weights=weights))
        largest = float(np.abs(y - self._mean).max()) or 1.0  # dividing by it first keeps the squares finite
        self._sd = largest * float(np.sqrt(np.average(((y - self._mean) / largest) ** 2, weights=weights))) or 1.0
        self._y = (y - self._mean) / self._sd

    def working(self, output: int) -> Working:
        return Working(self.weights / self.dispersion, self._y - self.linear[0])

    def errors(self) -> Floats:
        return np.asarray((self._y - self.linear[0]) * self._sd)

    def pearson_squares(self) -> Floats:
        return np.asarray((self._y - self.linear[0]) ** 2)

    def restore(self, values: Floats) -> Floats:
        return values * self._sd

    def restore_intercepts(self, intercepts: Floats) -> Floats:
        return intercepts * self._sd + self._mean


class LogLink(Numbers):
    """Variance φ·mean^power. Poisson counts get a φ too, since real ones seldom vary as little as they should."""

    def __init__(self, y: Floats, weights: Floats, power: float, offset: Floats | None) -> None:
        super().__init__(weights, np.zeros(1))
        self._power = power
        self._unit = float(np.average(y, weights=weights))
        self._y = y / (self._unit or 1.0)
        self._log_exposure = 0.0
        if offset is not None:
            self._log_exposure = float(special.logsumexp(offset, b=weights / self.n))
            self.linear += offset - self._log_exposure
        self.is_trivial = not self._unit or not self.errors().any()
        self.learn_dispersion(df=1)

    def working(self, output: int) -> Working:
        means = _exp(self.linear[0])
        residuals = self._y / means - 1
        damping = np.maximum(residuals / LONGEST_LOG_STEP, 1)
        return Working(self.weights / self.dispersion * means ** (2 - self._power) * damping, residuals / damping)

    def errors(self) -> Floats:
        return (self._y - _exp(self.linear[0])) * self._unit

    def pearson_squares(self) -> Floats:
        means = _exp(self.linear[0])
        return np.asarray((self._y - means) ** 2 / means**self._power)

    def restore(self, values: Floats) -> Floats:
        return values

    def restore_intercepts(self, intercepts: Floats) -> Floats:
        return intercepts + (float(np.log(self._unit)) - self._log_exposure if self._unit else IMPOSSIBLE)


class Classes(Likelihood):
    """Two classes have one output, and more have one for each that occurs, in the order of `ranking`."""

    unit_variance = LOGISTIC_VARIANCE

    def __init__(self, y: Floats, weights: Floats, n_classes: int, ranking: Ints) -> None:
        totals = np.bincount(y.astype(np.int64), weights, minlength=n_classes)
        self.is_trivial = bool(np.count_nonzero(totals) < 2)
        self._is_binary = n_classes == 2
        self._width = 1 if self._is_binary else n_classes
        self._classes = np.array([1]) if self._is_binary else ranking[totals[ranking] > 0]
        self._is_member = y == self._classes[:, np.newaxis]
        logs = np.log(np.maximum(totals / totals.sum(), np.exp(IMPOSSIBLE)))
        super().__init__(weights, np.diff(logs) if self._is_binary else logs[self._classes])
        self._odds = np.exp(self.linear)

    def working(self, output: int) -> Working:
        probabilities = self._odds[output] / self._total_odds()
        gradients = self._is_member[output] - probabilities
        least = np.maximum(np.abs(gradients) / LONGEST_STEP, LEAST_CURVATURE)
        curvatures = np.maximum(probabilities * (1 - probabilities), least)
        return Working(self.weights * curvatures, gradients / curvatures)

    def move(self, output: int, change: Floats) -> None:
        super().move(output, change)
        self._odds[output] = _exp(self.linear[output])

    def centre(self) -> None:
        self.linear -= self.linear.mean(axis=0)
        self._odds = _exp(self.linear)

    def copy(self) -> Self:
        other = super().copy()
        other._odds = self._odds.copy()
        return other

    def restore(self, values: Floats) -> Floats:
        return self._for_every_class(values, absent=0.0)

    def restore_intercepts(self, intercepts: Floats) -> Floats:
        return self._for_every_class(intercepts, absent=-LARGEST_LINEAR)

    def _total_odds(self) -> Floats:
        return np.asarray(self._odds.sum(axis=0) + self._is_binary)

    def _for_every_class(self, values: Floats, absent: float) -> Floats:
        if self._is_binary:
            return values
        restored = np.full((*values.shape[:-1], self._width), absent)
        restored[..., self._classes] = values
        return restored


def _exp(linear: Floats) -> Floats:
    return np.asarray(np.exp(linear.clip(-LARGEST_LINEAR, LARGEST_LINEAR)))


def likelihood_of(family: Family, y: Floats, weights: Floats, offset: Floats | None, ranking: Ints) -> Likelihood:
    if isinstance(family, Tweedie):
        return LogLink(y, weights, family.power, offset)
    return Classes(y, weights, family.n_classes, ranking) if family.has_classes else Normal(y, weights)
