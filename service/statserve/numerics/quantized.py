"""Rough dot products of many vectors with many others, at twice the speed of float32.

Vectors no longer than `RADIUS` are rounded to 16-bit integers, whose products are exact in 32 bits. So the only error
is that rounding, which moves a vector of d entries by at most ½√d.
"""

from math import sqrt
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from statserve.numerics.arrays import Floats, Matrix, OutCodeMatrix, OutShortCube, OutShortMatrix, Vector, tight

RADIUS = 32_767
# The products of a panel of vectors with a group of others fill half of a processor's vector registers.
PANEL = 16
GROUP = 4
SPARE = 0.01  # for float64's own rounding

Shorts = NDArray[np.int16]


def rounding_error(dimension: int) -> float:
    """The furthest that a vector moves."""
    return sqrt(dimension) / 2 + SPARE


def empty_panels(count: int, dimension: int) -> Shorts:
    """Room for so many vectors. A panel has a row for each pair of entries, with each vector's two side by side."""
    return np.zeros((-(-count // PANEL), -(-dimension // 2), 2 * PANEL), dtype=np.int16)


def groups_of(vectors: Floats) -> Shorts:
    """The rows, rounded, and padded with zeros to whole groups and whole pairs of entries."""
    count, dimension = vectors.shape
    groups = np.zeros((count + -count % GROUP, dimension + dimension % 2), dtype=np.int16)
    groups[:count, :dimension] = np.rint(vectors)
    return groups


@tight
def pack(entries: Matrix, factors: Vector, first: int, panels: OutShortCube) -> None:
    """Column j of `entries`, times its factor, holds vector j from its entry `first` on."""
    for i in range(len(entries)):
        pair, side = divmod(first + i, 2)
        row = entries[i]
        for panel, start in enumerate(range(0, len(factors), PANEL)):
            out = panels[panel, pair, side:]
            values = row[start:]
            scales = factors[start : start + PANEL]
            for j in range(len(scales)):
                out[2 * j] = np.int32(np.rint(min(max(values[j] * scales[j], -RADIUS), RADIUS)))


def _emit_products(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    """LLVM's portable vector code, as numba's own loops would not become the instruction that multiplies and adds."""
    panel, group, out = (
        context.make_array(signature.args[i])(context, builder, arguments[i]) for i in range(len(arguments) - 1)
    )
    column = arguments[-1]
    integer = ir.IntType(32)
    shorts = ir.VectorType(ir.IntType(16), 2 * PANEL)
    widened = ir.VectorType(integer, 2 * PANEL)
    totals = ir.VectorType(integer, PANEL)
    zeros = totals(None)

    def address(array: Any, row: Any, place: Any, kind: Any) -> Any:
        offset = builder.add(builder.mul(row, builder.extract_value(array.shape, 1)), place)
        return builder.bitcast(builder.gep(array.data, [offset]), kind.as_pointer())

    index = column.type
    sums = [cgutils.alloca_once_value(builder, zeros) for _ in range(GROUP)]
    with cgutils.for_range(builder, builder.extract_value(panel.shape, 0)) as loop:
        of_panel = builder.sext(builder.load(address(panel, loop.index, index(0), shorts), align=2), widened)
        for row, total in enumerate(sums):
            pair = builder.load(address(group, index(row), builder.mul(loop.index, index(2)), integer), align=2)
            repeated = builder.shuffle_vector(builder.insert_element(zeros, pair, integer(0)), zeros, zeros)
            products = builder.mul(of_panel, builder.sext(builder.bitcast(repeated, shorts), widened))
            firsts = builder.shuffle_vector(products, products, totals([*range(0, 2 * PANEL, 2)]))
            seconds = builder.shuffle_vector(products, products, totals([*range(1, 2 * PANEL, 2)]))
            builder.store(builder.add(builder.load(total), builder.add(firsts, seconds)), total)
    for row, total in enumerate(sums):
        builder.store(builder.load(total), address(out, index(row), column, totals), align=4)


def _type_products(typing_context: Any, panel: Any, group: Any, out: Any, column: Any) -> Any:
    return types.void(panel, group, out, column), _emit_products


_products = intrinsic(_type_products)  # out[:GROUP, column : column + PANEL] ← group · panelᵀ


@tight
def multiply(groups: OutShortMatrix, panels: OutShortCube, out: OutCodeMatrix) -> None:
    """out[i, j] ← row i of the `groups` · vector j of the `panels`. It must have room for all, padding included."""
    for panel in range(len(panels)):
        for first in range(0, len(groups), GROUP):
            _products(panels[panel], groups[first:], out[first:], panel * PANEL)
