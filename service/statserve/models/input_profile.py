"""How a model's inputs were distributed in training: quantiles and counts, but no row."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from statserve.numerics.arrays import Floats, Ints
from statserve.preprocessing.inputs import InputColumns, Text
from statserve.values import require

SAMPLED_ROWS = 5_000  # they give a share to within 0.015
SAMPLED_VALUES = 2**18
FEWEST_SAMPLED_ROWS = 250
QUANTILES = 128
FEWEST_QUANTILES = 32
QUANTILE_VALUES = 2**16  # in all, so that a wide model's file stays small
MOST_LEVELS = 10_000


@dataclass(frozen=True)
class NumberProfile:
    """Of the q inputs that are numbers, dates or booleans, over `n` of the training rows."""

    n: int
    present: Floats  # q: how many of those rows have a value
    quantiles: Floats  # q × m: each in the middle of an m-th of the values
    low: Floats  # q
    high: Floats  # q


@dataclass(frozen=True)
class LevelProfile:
    counts: dict[str, int]  # the commonest first
    gaps: int
    unlisted: int  # rows whose levels are too rare to be kept

    @property
    def n(self) -> int:
        return sum(self.counts.values()) + self.gaps + self.unlisted


@dataclass(frozen=True)
class InputProfile:
    numbers: NumberProfile
    categories: list[LevelProfile]  # in the order of the inputs

    @classmethod
    def of(cls, columns: InputColumns, rows: Ints | None = None) -> InputProfile:
        """Of some rows, or of all."""
        texts = [text if rows is None else text.take(rows) for text in columns.texts.values()]
        categories = [_level_profile(level_counts(text)) for text in texts]
        return cls(_number_profile(sorted_numbers(columns, rows)), categories)

    def check(self, types: Mapping[str, str]) -> None:
        numbers = self.numbers
        q = len(types) - len(self.categories)
        require(len(self.categories) == list(types.values()).count("category"), "its profile is amiss")
        require(numbers.present.shape == numbers.low.shape == numbers.high.shape == (q,), "its profile is amiss")
        require(numbers.quantiles.ndim == 2 and numbers.quantiles.shape[0] == q, "its profile is amiss")
        require(numbers.quantiles.shape[1] > 0 and 0 < numbers.n <= SAMPLED_ROWS, "its profile is amiss")
        require(((numbers.present >= 0) & (numbers.present <= numbers.n)).all(), "its profile is amiss")
        for levels in self.categories:
            counts = [*levels.counts.values(), levels.gaps, levels.unlisted]
            require(min(counts) >= 0 and 0 < levels.n < 2**53, "its profile is amiss")


def profiled_rows(n: int, width: int) -> Ints | slice:
    """All the rows, or one at random from each of many equal stretches, so that no order or period biases them."""
    size = min(SAMPLED_ROWS, max(SAMPLED_VALUES // max(width, 1), FEWEST_SAMPLED_ROWS))
    if n <= size:
        return slice(0, n)
    edges = np.arange(size + 1) * n // size
    return edges[:-1] + (np.random.default_rng(0).random(size) * np.diff(edges)).astype(np.int64)


def sorted_numbers(columns: InputColumns, rows: Ints | None = None) -> Floats:
    """Each input that is no category (q × sampled rows), in ascending order, with its gaps last."""
    places = [j for j, kind in enumerate(columns.types.values()) if kind != "category"]
    sample = profiled_rows(columns.n if rows is None else len(rows), len(places))
    numbers = np.ascontiguousarray(columns.numbers[sample if rows is None else rows[sample]].T[places])
    numbers.sort(axis=1)
    return numbers


def level_counts(text: Text) -> Counter[str | None]:
    """None counts the gaps."""
    if text.codes is None:
        return Counter(text.labels)
    counts = Counter[str | None]()
    for label, count in zip(text.labels, np.bincount(text.codes).tolist(), strict=False):
        counts[label] += count
    return +counts  # without the zeros


def _number_profile(numbers: Floats) -> NumberProfile:
    q, n = numbers.shape
    m = min(QUANTILES, max(QUANTILE_VALUES // max(q, 1), FEWEST_QUANTILES))
    present = n - np.isnan(numbers).sum(axis=1)
    middles = (present[:, np.newaxis] * ((np.arange(m) + 0.5) / m)).astype(np.int64)
    inputs = np.arange(q)
    return NumberProfile(
        n=n,
        present=present.astype(float),
        quantiles=np.nan_to_num(numbers[inputs[:, np.newaxis], middles]),
        low=np.nan_to_num(numbers[:, 0]),
        high=np.nan_to_num(numbers[inputs, present - 1]),
    )


def _level_profile(counts: Counter[str | None]) -> LevelProfile:
    gaps = counts.pop(None, 0)
    commonest = sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:MOST_LEVELS]
    kept = {str(level): count for level, count in commonest}
    return LevelProfile(kept, gaps, unlisted=counts.total() - sum(kept.values()))
