"""Choosing a share of the rows as test rows."""

import numpy as np

from statserve.numerics.arrays import Floats, Ints, Mask
from statserve.selection.folds import Units


def hold_out(units: Units, fraction: float, seed: int, classes: Floats | None, *, latest: bool) -> Mask:
    """Whole units, as near the fraction of the rows as they allow: the `latest`, or at random and stratified."""
    if latest:
        order = np.arange(units.count)[::-1]
    else:
        order = np.random.default_rng(seed).permutation(units.count)
        if classes is not None:
            order = order[_evenly(units.strata(classes)[order])]
    wanted_rows = int(fraction * len(units.of_row) + 0.5)
    count = int(np.abs(np.append(0, units.sizes[order].cumsum()) - wanted_rows).argmin())
    if 0 < wanted_rows < len(units.of_row):
        count = min(max(count, 1), units.count - 1)
    held = np.zeros(units.count, dtype=bool)
    held[order[:count]] = True
    return held[units.of_row]


def _evenly(strata: Ints) -> Ints:
    """An order that spreads each stratum evenly, with one of its units at the very end, among the training rows."""
    sizes = np.bincount(strata)
    by_stratum = np.argsort(strata, kind="stable")
    place = np.empty(len(strata))
    place[by_stratum] = np.arange(len(strata)) - np.repeat(sizes.cumsum() - sizes, sizes)
    size = sizes[strata]
    return np.argsort(np.where(place == size - 1, 1.0, (place + 0.5) / size), kind="stable")
