"""Building design matrices."""

from collections.abc import Sequence

import numpy as np

from statserve.numerics.arrays import Floats, Matrix, OutMatrix, Vector, kernel
from statserve.runtime.threads import blocks, parallel


def side_by_side(columns: Sequence[Floats], out: Floats) -> None:
    """`np.column_stack` into `out`, in blocks that fit the cache."""

    def fill(block: slice) -> None:
        _transpose(np.array([column[block] for column in columns]), out[block])

    parallel(fill, blocks(len(out), max(2**18 // len(columns), 1024) + 8))


def expand(values: Floats, source: Floats, power: Floats, origin: Floats, fill: Floats) -> Floats:
    """Column j is (v − origin)^power of v = values[:, source], or at power 0 the indicator of v = origin.

    A missing number (NaN) counts as `fill`. The indicator of an unseen level (−1) is `fill`.
    """
    out = np.empty((len(values), len(source)))
    if out.size < 2**20:
        _expand(values, source, power, origin, fill, out)
    else:
        pieces = blocks(len(out), 2**20 // len(source))
        parallel(lambda block: _expand(values[block], source, power, origin, fill, out[block]), pieces)
    return out


@kernel
def _transpose(columns: Matrix, out: OutMatrix) -> None:
    for start in range(0, len(columns), 16):
        for i in range(len(out)):
            for j in range(start, min(start + 16, len(columns))):
                out[i, j] = columns[j, i]


@kernel
def _expand(values: Matrix, source: Vector, power: Vector, origin: Vector, fill: Vector, out: OutMatrix) -> None:
    for i in range(len(values)):
        for j in range(len(source)):
            value = values[i, int(source[j])]
            if power[j] == 0:
                out[i, j] = fill[j] if value < 0 else value == origin[j]
            else:
                value = (fill[j] if np.isnan(value) else value) - origin[j]
                out[i, j] = value if power[j] == 1 else value ** power[j]


@kernel
def known_summary(values: Matrix) -> tuple[Floats, Floats, Floats]:
    """Each column's least, greatest and mean value, leaving out NaN; 0 if nothing is left."""
    p = values.shape[1]
    low, high, origin, total, count = np.zeros(p), np.zeros(p), np.zeros(p), np.zeros(p), np.zeros(p)
    for i in range(len(values)):
        for j in range(p):
            value = values[i, j]
            if not np.isnan(value):
                if not count[j]:
                    low[j] = high[j] = origin[j] = value  # sums are taken from here, so an offset costs no digits
                low[j], high[j] = min(low[j], value), max(high[j], value)
                total[j] += value - origin[j]
                count[j] += 1
    return low, high, origin + total / np.maximum(count, 1)
