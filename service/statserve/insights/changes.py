"""Whether a column has changed since training: two-sample tests, on what the model's profile keeps.

Three things can change: where the values lie, how many are missing, and how many are unlike any in training.
"""

from collections import Counter
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from statserve.insights.results import ColumnDrift
from statserve.models.input_profile import InputProfile, LevelProfile, NumberProfile, level_counts, sorted_numbers
from statserve.numerics.arrays import Floats, Mask
from statserve.preprocessing.inputs import InputColumns
from statserve.preprocessing.screening import RANGE_MARGIN
from statserve.values import defined

FALSE_ALARMS = 0.02  # the share of calls that chance alone may flag, over all columns and tests
# The least changes that matter, as shares of the rows. A few wild values do more harm than a mild shift of many.
LEAST_DISTANCE = 0.1
LEAST_GAP_CHANGE = 0.05
LEAST_NOVELTY = 0.01

FEWEST_EXPECTED = 5  # rows in a cell of a χ² test
NEW_LEVELS_NAMED = 10
SINGLE_PRECISION = 1e-7  # a value that has passed through a 32-bit float is still the same value
KUIPER_TERMS = 10
KUIPER_CERTAIN = 0.4  # below this the p-value is 1, and the series converges slowly


class Changes(NamedTuple):
    """Each is an array with an entry for each column."""

    distance: Floats
    distance_p: Floats
    gaps_before: Floats
    gaps_now: Floats
    gaps_p: Floats
    novelty: Floats  # the share of rows with a new level, or well outside the range
    novelty_p: Floats

    @property
    def p_values(self) -> Floats:
        return np.array([self.distance_p, self.gaps_p, self.novelty_p])

    def drifted(self, n_columns: int) -> Mask:
        matters = [
            self.distance >= LEAST_DISTANCE,
            np.abs(self.gaps_now - self.gaps_before) >= LEAST_GAP_CHANGE,
            self.novelty >= LEAST_NOVELTY,
        ]
        is_beyond_chance = self.p_values < FALSE_ALARMS / (n_columns * len(matters))
        return np.asarray((is_beyond_chance & matters).any(axis=0))


@np.errstate(all="ignore")  # a column may have no values, before or now
def column_changes(profile: InputProfile, columns: InputColumns, shifts: dict[str, float]) -> list[ColumnDrift]:
    """For each input, in order. `shifts` is how far each moves the mean prediction."""
    counts = {name: level_counts(text) for name, text in columns.texts.items()}
    levels = dict(zip(counts, profile.categories, strict=True))
    of_numbers = _number_changes(profile.numbers, sorted_numbers(columns))
    of_categories = [_level_changes(levels[name], counts[name]) for name in counts]
    changes = Changes(*np.hstack([of_numbers, *of_categories]))
    names = [*(name for name in columns.types if name not in counts), *counts]
    drifted = changes.drifted(len(names)).tolist()
    p_values = np.minimum(len(changes.p_values) * changes.p_values.min(axis=0), 1).tolist()
    figures = np.array([changes.distance, changes.gaps_before, changes.gaps_now, changes.novelty]).T.tolist()

    rows = {}
    for j, name in enumerate(names):
        distance, gaps_before, gaps_now, novelty = figures[j]
        is_category = name in counts
        rows[name] = ColumnDrift(
            column=name,
            drifted=drifted[j],
            distance=defined(distance),
            p_value=p_values[j],
            gaps_before=gaps_before,
            gaps_now=gaps_now,
            new_level_share=novelty if is_category else None,
            new_levels=_new_levels(levels[name], counts[name]) if is_category else None,
            outside_range_share=None if is_category else novelty,
            prediction_shift=defined(shifts.get(name, np.nan)),
        )
    return [rows[name] for name in columns.types]


def _number_changes(before: NumberProfile, numbers: Floats) -> Changes:
    """Kuiper's statistic, which sees a change of spread as well as one of place."""
    q, n = numbers.shape
    m = before.quantiles.shape[1]
    margin = RANGE_MARGIN * (before.high - before.low)
    cuts = np.column_stack([before.quantiles, before.low - margin, before.high + margin, np.full(q, np.inf)])
    slack = np.nan_to_num(SINGLE_PRECISION * np.abs(cuts), posinf=0)
    below = _ranks(numbers, cuts - slack, "left")
    up_to = _ranks(numbers, cuts + slack, "right")
    present = up_to[:, -1]
    outside = below[:, -3] + present - up_to[:, -2]

    steps = np.arange(m + 1) / m
    excess = (below[:, :m] / present[:, np.newaxis] - steps[:-1]).max(axis=1, initial=0)
    deficit = (steps[1:] - up_to[:, :m] / present[:, np.newaxis]).max(axis=1, initial=0)
    distance = np.where(before.present > 0, np.minimum(excess + deficit, 1), np.nan)
    effective_n = before.present * present / (before.present + present)
    return Changes(
        distance=distance,
        distance_p=kuiper_p(distance - 1 / m, effective_n),  # less what keeping only quantiles may have added
        gaps_before=1 - before.present / before.n,
        gaps_now=1 - present / n,
        gaps_p=_change_p(before.n - before.present, before.n, n - present, n),
        novelty=outside / n,
        novelty_p=_rise_p(1.0, before.n, outside, n),  # training's own extreme would have been new to the rest
    )


def _ranks(numbers: Floats, cuts: Floats, side: Literal["left", "right"]) -> Floats:
    ranks = [row.searchsorted(at, side) for row, at in zip(numbers, cuts, strict=True)]
    return np.array(ranks, dtype=float).reshape(cuts.shape)


def _level_changes(before: LevelProfile, counts: Counter[str | None]) -> Floats:
    """As one column of `Changes`."""
    n = counts.total()
    gaps = counts[None]
    new_counts = [count for level, count in counts.items() if level is not None and level not in before.counts]
    counts_before = np.array([*before.counts.values(), *[0] * len(new_counts)], dtype=float)
    counts_now = np.array([*(counts.get(level, 0) for level in before.counts), *new_counts], dtype=float)
    distance, distance_p = level_test(counts_before, counts_now)
    if before.unlisted:  # the levels kept are those that happened to be common, which would look like a change
        distance_p = 1.0
    # A level that training saw once would have been new to the other rows (Good and Turing).
    new_in_training = before.unlisted + int(np.count_nonzero(counts_before == 1))
    new = sum(new_counts)
    gaps_p = _change_p(before.gaps, before.n, gaps, n)
    novelty_p = _rise_p(new_in_training, before.n, new, n)
    return np.array([[distance, distance_p, before.gaps / before.n, gaps / n, gaps_p, new / n, novelty_p]]).T


def level_test(before: Floats, now: Floats) -> tuple[float, float]:
    """The total variation distance between two sets of counts, and Pearson's p-value, with rare levels pooled."""
    sizes = np.array([before.sum(), now.sum()])
    if not sizes.all():
        return np.nan, 1.0
    order = np.argsort(before + now, kind="stable")
    table = np.array([before[order], now[order]])
    expected = table.sum(axis=0) * sizes.min() / sizes.sum()
    n_pooled = max(expected.searchsorted(FEWEST_EXPECTED), expected.cumsum().searchsorted(FEWEST_EXPECTED) + 1)
    if n_pooled >= len(order):
        return np.abs(before / sizes[0] - now / sizes[1]).sum() / 2, 1.0
    table = np.column_stack([table[:, :n_pooled].sum(axis=1), table[:, n_pooled:]])
    differences = table[0] / sizes[0] - table[1] / sizes[1]
    chi_squared = sizes.prod() * (differences**2 / table.sum(axis=0)).sum()
    return np.abs(differences).sum() / 2, special.chdtrc(len(differences) - 1, chi_squared)


def kuiper_p(distance: Floats, effective_n: Floats) -> Floats:
    """2 Σ (4j²λ² − 1) exp(−2j²λ²), with Stephens's (1970) allowance for small samples in λ."""
    root_n = np.sqrt(effective_n)
    scaled = (root_n + 0.155 + 0.24 / root_n) * distance
    squares = (scaled[:, np.newaxis] * np.arange(1, KUIPER_TERMS + 1)) ** 2
    tail = 2 * ((4 * squares - 1) * np.exp(-2 * squares)).sum(axis=1)
    return np.where(scaled > KUIPER_CERTAIN, tail.clip(0, 1), 1.0)


def _rise_p(before: Floats | float, n_before: int, now: Floats | float, n_now: int) -> Floats:
    """The chance that, of all such rows, so many fall among the new ones. It errs on the large side."""
    return np.where(now > 0, special.betainc(now, before + 1, n_now / (n_before + n_now)), 1.0)


def _change_p(before: Floats | float, n_before: int, now: Floats | float, n_now: int) -> Floats:
    """Two-sided. A fall in rows of one kind is a rise in the others, and the rarer kind gives the sharper test."""
    is_common = 2 * (before + now) > n_before + n_now
    rare_before = np.where(is_common, n_before - before, before)
    rare_now = np.where(is_common, n_now - now, now)
    rise = _rise_p(rare_before, n_before, rare_now, n_now)
    fall = _rise_p(rare_now, n_now, rare_before, n_before)
    return np.asarray(np.minimum(2 * np.minimum(rise, fall), 1))


def _new_levels(before: LevelProfile, counts: Counter[str | None]) -> list[str]:
    new = Counter({level: n for level, n in counts.items() if level is not None and level not in before.counts})
    return [level for level, _ in new.most_common(NEW_LEVELS_NAMED)]
