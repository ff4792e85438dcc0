"""Rough dot products of many vectors with many others, at twice the speed of float32.

Vectors no longer than `RADIUS` are rounded to 16-bit integers, whose products are exact in 32 bits. So the only error
is that rounding, which moves a vector of d entries by at most ½√d.
"""

from functools import reduce
from math import sqrt
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from statserve.numerics.arrays import (
    Codes,
    Floats,
    Matrix,
    OutCodeMatrix,
    OutShortCube,
    OutShortMatrix,
    Vector,
    inlined,
    tight,
)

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


# LLVM's portable vector code, as numba's own loops would not become the instruction that multiplies and adds.

_INTEGER = ir.IntType(32)
_LANES = ir.VectorType(_INTEGER, PANEL)  # one for each vector of a panel
_PAIRS = ir.VectorType(ir.IntType(16), 2 * PANEL)
_WIDE_PAIRS = ir.VectorType(_INTEGER, 2 * PANEL)


def _arrays(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    typed = zip(signature.args, arguments, strict=True)
    return [context.make_array(kind)(context, builder, array) for kind, array in typed]


def _address(builder: Any, array: Any, indices: list[Any], kind: Any) -> Any:
    """Of a value of that kind, which starts at these indices."""
    offsets = map(builder.mul, indices, cgutils.unpack_tuple(builder, array.strides), strict=False)
    return cgutils.pointer_add(builder, array.data, reduce(builder.add, offsets), kind.as_pointer())


def _in_every_lane(builder: Any, array: Any, indices: list[Any]) -> Any:
    """The 32 bits at these indices."""
    value = builder.load(_address(builder, array, indices, _INTEGER), align=2)
    zeros = _LANES(None)
    return builder.shuffle_vector(builder.insert_element(zeros, value, _INTEGER(0)), zeros, zeros)


def _emit_sums(builder: Any, panel: Any, group: Any, start: Any) -> list[Any]:
    """For each row of the group, `start` plus its products with the panel."""
    sums = [cgutils.alloca_once_value(builder, start) for _ in range(GROUP)]
    with cgutils.for_range(builder, builder.extract_value(panel.shape, 0)) as loop:
        of_panel = builder.load(_address(builder, panel, [loop.index], _PAIRS), align=2)
        column = builder.add(loop.index, loop.index)
        for row, total in enumerate(sums):
            of_row = builder.bitcast(_in_every_lane(builder, group, [cgutils.intp_t(row), column]), _PAIRS)
            products = builder.mul(builder.sext(of_panel, _WIDE_PAIRS), builder.sext(of_row, _WIDE_PAIRS))
            firsts = builder.shuffle_vector(products, products, _LANES([*range(0, 2 * PANEL, 2)]))
            seconds = builder.shuffle_vector(products, products, _LANES([*range(1, 2 * PANEL, 2)]))
            builder.store(builder.add(builder.load(total), builder.add(firsts, seconds)), total)
    return [builder.load(total) for total in sums]


def _emit_products(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    panel, group, out = _arrays(context, builder, signature, arguments)
    for row, products in enumerate(_emit_sums(builder, panel, group, _LANES(None))):
        builder.store(products, _address(builder, out, [cgutils.intp_t(row)], _LANES), align=4)


def _emit_reached(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    panel, group, offsets, cuts = _arrays(context, builder, signature, arguments)
    start = builder.load(_address(builder, offsets, [cgutils.intp_t(0)], _LANES), align=4)
    bits = ir.IntType(GROUP * PANEL)
    reached = bits(0)
    for row, sums in enumerate(_emit_sums(builder, panel, group, start)):
        of_row = builder.icmp_signed(">=", sums, _in_every_lane(builder, cuts, [cgutils.intp_t(row)]))
        widened = builder.zext(builder.bitcast(of_row, ir.IntType(PANEL)), bits)
        reached = builder.or_(reached, builder.shl(widened, bits(row * PANEL)))
    return reached


def _type_products(typing_context: Any, panel: Any, group: Any, out: Any) -> Any:
    return types.void(panel, group, out), _emit_products


def _type_reached(typing_context: Any, panel: Any, group: Any, offsets: Any, cuts: Any) -> Any:
    return types.int64(panel, group, offsets, cuts), _emit_reached


_products = intrinsic(_type_products)
_reached = intrinsic(_type_reached)


@tight
def multiply(groups: OutShortMatrix, panels: OutShortCube, out: OutCodeMatrix) -> None:
    """out[i, j] ← row i of the `groups` · vector j of the `panels`. It must have room for all, padding included."""
    for panel in range(len(panels)):
        for first in range(0, len(groups), GROUP):
            _products(panels[panel], groups[first:], out[first:, panel * PANEL :])


@inlined
def reached(panel: Shorts, group: Shorts, offsets: Codes, cuts: Codes) -> int:
    """Bit i·PANEL + j says whether row i of the group · vector j of the panel + offsets[j] is at least cuts[i]."""
    return int(_reached(panel, group, offsets, cuts))
