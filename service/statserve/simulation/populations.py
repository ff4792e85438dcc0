"""Populations whose truth is known."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Annotated, Literal, Self

import numpy as np
import polars as pl
from numpy.random import Generator
from pydantic import Field, model_validator

from statserve.errors import InvalidInput
from statserve.expressions.evaluation import parsed
from statserve.methods.base import Count, Many
from statserve.numerics.arrays import Floats
from statserve.preprocessing.schema import LARGEST
from statserve.runtime.control import reserve
from statserve.runtime.threads import blocks
from statserve.settings import limits
from statserve.tables.table import Table
from statserve.values import Label, Spec, as_list, quoted

Number = Annotated[float, Field(ge=-1e50, le=1e50)]
Noise = Annotated[float, Field(ge=0, le=1e50)]

LARGEST_TRUTH = LARGEST**0.5
INPUTS_NAMED = 20  # in a refusal
LONGEST_INPUT_NAME = 8
PRIOR_TOLERANCE = 0.011  # so that 0.33 three times will do
BLOCK_VALUES = 2**18
SAMPLE_BYTES_PER_VALUE = 32  # the draw, its transpose, the frame and its file


class Uniform(Spec):
    kind: Literal["uniform"]
    low: Number = -1
    high: Number = 1

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low >= self.high:
            raise ValueError("low must be below high")
        return self

    def draw(self, rng: Generator, n: int, p: int) -> Floats:
        return _by_column(rng.uniform(self.low, self.high, (p, n)))


class Normal(Spec):
    """Standard normal inputs."""

    kind: Literal["normal"]
    correlation: float = Field(0, gt=-1, lt=1, description="Between every pair of inputs.")

    def draw(self, rng: Generator, n: int, p: int) -> Floats:
        Z = _by_column(rng.standard_normal((p, n)))
        rho = self.correlation
        if rho == 0:
            return Z
        if 1 + (p - 1) * rho < 0:
            detail = f"{p} inputs cannot all have correlation {rho:g}; the least possible is {-1 / (p - 1):.4g}."
            raise InvalidInput("impossible_population", detail)
        common = Z.mean(axis=1, keepdims=True)
        return np.asarray(np.sqrt(1 - rho) * (Z - common) + np.sqrt(1 + (p - 1) * rho) * common)


def _by_column(draws: Floats) -> Floats:
    """Drawn an input at a time, so that a sweep over dimension shares the draws of the earlier inputs."""
    return np.ascontiguousarray(draws.T)


class SyntheticPopulation(Spec):
    @property
    @abstractmethod
    def dimensions(self) -> list[int]: ...

    @abstractmethod
    def draw(self, rng: Generator, n: int, p: int) -> Floats:
        """Inputs, n × p."""

    @abstractmethod
    def expectation(self, X: Floats) -> Floats:
        """The true mean (n × 1), or the true class probabilities (n × classes)."""

    @property
    def labels(self) -> list[Label] | None:
        return None

    @property
    def noises(self) -> list[float | None]:
        return [None]

    def respond(self, rng: Generator, truth: Floats, noise_sd: float | None) -> Floats:
        """Targets drawn around the truth: numbers, or class indices."""
        if noise_sd is not None:
            return truth[:, 0] + noise_sd * rng.standard_normal(len(truth))
        boundaries = truth[:, :-1].cumsum(axis=1)
        return np.asarray((rng.random((len(truth), 1)) >= boundaries).sum(axis=1), dtype=float)

    def check(self) -> None:
        """Drawing no rows finds every fault that does not depend on the draw."""
        limits().check("max_columns", max(self.dimensions), "inputs", "Lower dimension.")
        limits().check("max_classes", len(self.labels or ()), "classes", "Use fewer.")
        for p in {min(self.dimensions), max(self.dimensions)}:
            self.expectation(self.draw(np.random.default_rng(0), 0, p))


class _Inputs(Mapping[str, Floats]):
    """x1 … xp, and x for all of them."""

    def __init__(self, X: Floats) -> None:
        self._X = X

    def __getitem__(self, name: str) -> Floats:
        if name == "x":
            return self._X.T
        is_numbered = name[:1] == "x" and name[1:].isdecimal() and len(name) <= LONGEST_INPUT_NAME
        if is_numbered and 0 < int(name[1:]) <= self._X.shape[1]:
            return self._X[:, int(name[1:]) - 1]
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        yield "x"
        yield from input_names(self._X.shape[1])

    def __len__(self) -> int:
        return len(self._X.T) + 1


class _Formula(SyntheticPopulation):
    dimension: Count | Many[Count] = 1
    # A factory keeps the default out of OpenAPI, where client generators cannot take an object.
    inputs: Uniform | Normal = Field(
        default_factory=lambda: Uniform(kind="uniform"), discriminator="kind", description="Default: uniform on ±1."
    )

    @property
    def dimensions(self) -> list[int]:
        return list(dict.fromkeys(as_list(self.dimension)))

    def draw(self, rng: Generator, n: int, p: int) -> Floats:
        return self.inputs.draw(rng, n, p)

    def _evaluate(self, source: str, X: Floats, low: float, high: float) -> Floats:
        values = parsed(source).evaluate(_Inputs(X), len(X))
        in_range = (low <= values) & (values <= high)
        if not in_range.all():
            i = int(in_range.argmin())
            point = ", ".join(f"x{j + 1} = {x:.6g}" for j, x in enumerate(X[i, :INPUTS_NAMED]))
            wanted = f"finite, and within ±{high:g}," if low else "between 0 and 1"
            detail = (
                f"{quoted(source)} is {values[i]:.6g} at {point}. It must be {wanted} wherever the inputs can fall."
            )
            raise InvalidInput("not_finite" if low else "not_a_probability", detail)
        return values[:, np.newaxis]


class Function(_Formula):
    """y = truth(x) + normal noise."""

    kind: Literal["function"]
    truth: str = Field(description="An expression in x1 … xp. x is a lone input, or all of them in sum() and mean().")
    noise_sd: Noise | Many[Noise] = 1

    @property
    def noises(self) -> list[float | None]:
        return list(dict.fromkeys(as_list(self.noise_sd)))

    def expectation(self, X: Floats) -> Floats:
        return self._evaluate(self.truth, X, -LARGEST_TRUTH, LARGEST_TRUTH)


class Binary(_Formula):
    """y is 1 with a probability that depends on x, and otherwise 0."""

    kind: Literal["binary"]
    probability: str = Field(description="An expression for P(y = 1).")

    @property
    def labels(self) -> list[Label]:
        return [0, 1]

    def expectation(self, X: Floats) -> Floats:
        second = self._evaluate(self.probability, X, 0, 1)
        return np.hstack([1 - second, second])


class Component(Spec):
    """Equally likely spherical normals."""

    means: Many[Many[Number]]
    sd: float = Field(1, ge=1e-50, le=1e50)
    prior: float | None = Field(None, gt=0, le=1, description="Default: an equal share of what the others leave.")


class Mixture(SyntheticPopulation):
    """Each class is a mixture of normals."""

    kind: Literal["mixture"]
    classes: dict[str, Component] = Field(min_length=2)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len({len(mean) for component in self.classes.values() for mean in component.means}) > 1:
            raise ValueError("all means must have the same length")
        if self._priors.min() <= 0 or abs(self._priors.sum() - 1) > PRIOR_TOLERANCE:
            raise ValueError("the priors must sum to 1")
        return self

    @property
    def labels(self) -> list[Label]:
        return [*sorted(self.classes)]

    @property
    def dimensions(self) -> list[int]:
        return [len(self._components[0].means[0])]

    @property
    def _components(self) -> list[Component]:
        return [self.classes[label] for label in sorted(self.classes)]

    @property
    def _priors(self) -> Floats:
        priors = [component.prior for component in self._components]
        equal_share = (1 - sum(filter(None, priors))) / max(priors.count(None), 1)
        return np.array([prior or equal_share for prior in priors])

    def _normals(self) -> tuple[Floats, Floats, Floats]:
        """The mean, sd and weight of every normal, class by class."""
        components = self._components
        sizes = np.array([len(component.means) for component in components])
        means = np.array([mean for component in components for mean in component.means])
        weights = np.repeat(self._priors / sizes, sizes)
        return means, np.repeat([component.sd for component in components], sizes), weights / weights.sum()

    def draw(self, rng: Generator, n: int, p: int) -> Floats:
        means, sds, weights = self._normals()
        chosen = rng.choice(len(means), n, p=weights)
        return means[chosen] + sds[chosen, np.newaxis] * rng.standard_normal((n, p))

    def expectation(self, X: Floats) -> Floats:
        means, sds, weights = self._normals()
        starts = np.cumsum([0, *(len(component.means) for component in self._components[:-1])])
        densities = np.empty((len(X), len(starts)))
        for block in blocks(len(X), BLOCK_VALUES // means.size):
            deviations = X[block, np.newaxis] - means
            squared_distances = np.einsum("ijk,ijk->ij", deviations, deviations)
            logs = np.log(weights) - X.shape[1] * np.log(sds) - squared_distances / (2 * sds**2)
            densities[block] = np.add.reduceat(np.exp(logs - logs.max(axis=1, keepdims=True)), starts, axis=1)
        return np.asarray(densities / densities.sum(axis=1, keepdims=True))


def input_names(p: int) -> list[str]:
    return [f"x{j + 1}" for j in range(p)]


def drawn(population: SyntheticPopulation, n: int, seed: int, *, with_truth: bool) -> Table:
    """A table of x1 … xp and y, and perhaps of the truth behind y."""
    if len(population.dimensions) * len(population.noises) > 1:
        raise InvalidInput("impossible_population", "A sample needs one dimension and one noise_sd, not a list.")
    population.check()
    p = population.dimensions[0]
    labels = population.labels
    rng = np.random.default_rng(seed)
    reserve(SAMPLE_BYTES_PER_VALUE * n * (p + len(labels or [0]) + 1))
    X = population.draw(rng, n, p)
    truth = population.expectation(X)
    y = population.respond(rng, truth, population.noises[0])
    columns = dict(zip(input_names(p), np.ascontiguousarray(X.T), strict=True))
    frame = pl.DataFrame(columns).with_columns(y=pl.Series(labels).gather(y.astype(np.int64)) if labels else y)
    if with_truth:
        frame = frame.hstack(pl.DataFrame(truth, [f"true_{label}" for label in labels or ["mean"]], orient="row"))
    return Table(frame)
