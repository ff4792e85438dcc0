"""Finding the rows that are copies of one another, as opposed to alike by chance.

A repeated row is a copy when both of these hold:
- if the columns were independent, hardly any other row would be expected to equal it;
- no other row differs from it in just one column whose value recurs. Such near misses show that the columns depend
  on each other, so that chance is likelier than it looks.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from statserve.numerics.arrays import Ints
from statserve.runtime.control import checkpoint

CHANCE = 0.1  # the expected number of equal rows, below which a repeat is not put down to chance

Hashes = NDArray[np.uint64]


def find_originals(columns: Sequence[pl.Series], rows: Ints) -> Ints | None:
    """For each of these rows, the place among them of the first that it is a copy of, or its own; None if none is."""
    if not _any_repeats(columns, rows):
        return None
    hashes = np.zeros(len(rows), dtype=np.uint64)
    for j, cells in enumerate(columns):
        hashes += _hashes(cells, j, rows)
    _, firsts, kinds, counts = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)

    distinct = rows[firsts]
    log_chance = np.zeros(len(distinct))
    near_miss = np.zeros(len(distinct), dtype=bool)
    for j, cells in enumerate(columns):
        column = _hashes(cells, j, distinct)
        frequencies = _frequencies(column)
        log_chance += np.log(frequencies / len(distinct))
        near_miss |= (frequencies > 1) & (_frequencies(hashes[firsts] - column) > 1)
    is_copied = (counts > 1) & (log_chance < np.log(CHANCE / len(rows))) & ~near_miss
    if not is_copied.any():
        return None
    return np.where(is_copied[kinds], firsts[kinds], np.arange(len(rows)))


def _any_repeats(columns: Sequence[pl.Series], rows: Ints) -> bool:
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
