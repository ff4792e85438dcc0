"""Residuals and their products with X in double-double arithmetic, which is the same on every processor."""

import math
from typing import Any

import numpy as np
from numba.extending import intrinsic

from statserve.numerics.arrays import Floats, Index, Ints, Matrix, Vector, inlined, kernel
from statserve.runtime.threads import blocks, parallel


def residual_products(X: Floats, y: Floats, rows: Ints, intercept: float, beta: Floats) -> tuple[float, Floats]:
    """Σr and Xᵀr over the given rows, for r = y − intercept − Xβ."""
    size = max(2**21 // max(len(beta), 1), len(rows) // 64)
    parts = parallel(lambda block: _products(X, y, rows[block], intercept, beta), blocks(len(rows), size))
    sums = np.array([math.fsum(column) for column in np.vstack(parts).T.tolist()])
    return sums[-1], sums[:-1]


def _emit_fma(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    return a(a, b, c), lambda context, builder, signature, arguments: builder.fma(*arguments)


_fma = intrinsic(_emit_fma)  # a·b + c with one rounding


@inlined
def _add_product(high: float, low: float, a: float, b: float) -> tuple[float, float]:
    """(high + low) + a·b, with the rounding errors of the product and the sum gathered in the low part."""
    product = a * b
    total = high + product
    part = total - high
    return total, low + (_fma(a, b, -product) + ((high - (total - part)) + (product - part)))


@kernel
def _products(X: Matrix, y: Vector, rows: Index, intercept: float, beta: Vector) -> Floats:
    """High and low parts (2 × (p + 1)) of Xᵀr, then Σr."""
    p = len(beta)
    highs, lows = np.zeros(p + 1), np.zeros(p + 1)
    for row in rows:
        high, low = _add_product(y[row], 0.0, intercept, -1.0)
        for j in range(p):
            high, low = _add_product(high, low, X[row, j], -beta[j])
        high, low = _add_product(high, 0.0, low, 1.0)
        for j in range(p):
            highs[j], lows[j] = _add_product(highs[j], lows[j] + X[row, j] * low, X[row, j], high)
        highs[p], lows[p] = _add_product(highs[p], lows[p] + low, high, 1.0)
    return np.vstack((highs, lows))
