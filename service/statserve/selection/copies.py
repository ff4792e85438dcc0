"""Finding the rows that are copies of one another, as opposed to alike by chance.

A repeated row is a copy when both of these hold:
- among the rows that are at least as unusual, far more are repeated than if the columns were independent;
- no other row differs from it in just one column whose value recurs. Such near misses show that the columns depend
  on each other, so that chance is likelier than it looks.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import special

from statserve.numerics.arrays import Floats, Ints, Mask
from statserve.runtime.control import checkpoint

LIKELY_REPEAT = 0.1  # a row that is this likely to be repeated by chance is never a copy
DEPENDENCE = 5  # how many times likelier related columns may make a repeat
CHANCE_SHARE = 0.25  # of the repeats, that chance may then explain
P_VALUE = 1e-3
MANY_VALUES = 30

Hashes = NDArray[np.uint64]


def find_originals(columns: Sequence[pl.Series], rows: Ints) -> Ints | None:
    """For each of these rows, the place among them of the first that it is a copy of, or its own; None if none is."""
    if not any_repeats(columns, rows):
        return None
    hashes = np.zeros(len(rows), dtype=np.uint64)
    for j, cells in enumerate(columns):
        hashes += _hashes(cells, j, rows)
    _, firsts, kinds, counts = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)

    distinct = rows[firsts]
    log_chance = np.zeros(len(distinct))
    patterns = set()
    near_miss = np.zeros(len(distinct), dtype=bool)
    for j, cells in enumerate(columns):
        column = _hashes(cells, j, distinct)
        frequencies = _frequencies(column)
        pattern = hash(frequencies.tobytes())
        if pattern not in patterns or frequencies.max() == 1:  # otherwise it only restates an earlier column
            log_chance += np.log(_chances(frequencies))
        patterns.add(pattern)
        near_miss |= (frequencies > 1) & (_frequencies(hashes[firsts] - column) > 1)
    is_copied = (counts > 1) & _beyond_chance(len(distinct) * np.exp(log_chance), counts > 1) & ~near_miss
    if not is_copied.any():
        return None
    return np.where(is_copied[kinds], firsts[kinds], np.arange(len(rows)))


def _chances(frequencies: Ints) -> Floats:
    """That another row has each row's value. If few values occur twice, one seen once is rarer still (Good-Turing)."""
    once = np.count_nonzero(frequencies == 1)
    discount = min((np.count_nonzero(frequencies == 2) + 1) / once, 1) if once >= MANY_VALUES else 1
    return np.where(frequencies == 1, discount, frequencies) / len(frequencies)


def _beyond_chance(chances: Floats, is_repeated: Mask) -> Mask:
    """The most rows, the most unusual first, whose repeats are too many for their chances of being repeated."""
    cuts, places, sizes = np.unique(chances, return_inverse=True, return_counts=True)
    expected = DEPENDENCE * (cuts * sizes).cumsum()
    observed = np.bincount(places, is_repeated).cumsum()
    too_many = (expected < CHANCE_SHARE * observed) & (special.gammainc(observed, expected) < P_VALUE)
    return np.asarray(chances <= cuts[too_many & (cuts < LIKELY_REPEAT)].max(initial=-1))


def any_repeats(columns: Iterable[pl.Series], rows: Ints) -> bool:
    """In most tables a column or two tell all rows apart, so each column looks only at the rows still alike."""
    hashes = np.zeros(len(rows), dtype=np.uint64)
    for j, cells in enumerate(columns):
        hashes += _hashes(cells, j, rows)
        ordered = np.sort(hashes)
        repeats = np.count_nonzero(ordered[1:] == ordered[:-1])
        if not repeats:
            return False
        if repeats < len(rows) // 4:
            alike = _frequencies(hashes) > 1
            rows = rows[alike]
            hashes = hashes[alike]
    return True


def _hashes(cells: pl.Series, seed: int, rows: Ints) -> Hashes:
    checkpoint()
    hashes: Hashes = cells.hash(seed).to_numpy()[rows]
    return hashes


def _frequencies(hashes: Hashes) -> Ints:
    """How often each one occurs."""
    counts: Ints = pl.DataFrame({"hash": hashes}).select(pl.len().over("hash")).to_series().to_numpy()
    return counts
