"""Iterative refinement of least squares, in double-double arithmetic, which is the same on every processor."""

import math
from typing import Any

import numpy as np
from numba.extending import intrinsic

from statserve.numerics.arrays import CodeMatrix, Floats, Index, Matrix, OutMatrix, Vector, inlined, tight
from statserve.numerics.linear.data import Data
from statserve.numerics.linear.decompositions import Decomposed, solve
from statserve.numerics.linear.moments import UNWEIGHTED
from statserve.runtime.threads import blocks, parallel

MOST_STEPS = 6
LAST_STEP = 1e-9  # a step this small, relatively, leaves an error far below rounding
# A large problem that is this well conditioned already has some twelve digits, and refining it would double its time.
WELL_CONDITIONED = 1e4
LARGE = 2**20
BLOCK_VALUES = 2**21
MOST_BLOCKS = 64


def refined(Z: Decomposed, intercept: float, beta: Floats, output: int) -> tuple[float, Floats]:
    """Improve one output's solution, in the columns' own units, until only its own rounding is left.

    Each step solves RᵀR δ = ZᵀWr, with the residuals r and their products taken in twice float64's precision.
    """
    data = Z.data
    qr = Z.qr
    if qr.condition < WELL_CONDITIONED and data.X.stored_size > LARGE:
        return intercept, beta
    columns = Z.live[qr.kept]
    scale = Z.scale[qr.kept]
    centre = Z.centre[columns]
    y = np.ascontiguousarray(data.Y[:, output])
    best = (intercept, beta)
    least_error = np.inf
    for _ in range(MOST_STEPS):
        total, products = _residual_products(data, y, intercept, beta)
        half_step = solve(qr.R, (products[columns] - centre * total) / scale, transposed=True)
        error = float(np.linalg.norm(half_step))
        if not error < least_error:
            return best
        best = (intercept, beta)
        least_error = error
        step = solve(qr.R, half_step) / scale
        beta = beta.copy()
        beta[columns] += step
        if Z.intercept:
            intercept += total / Z.weight - float(centre @ step)
        if (np.abs(step) <= LAST_STEP * np.abs(beta[columns])).all():
            break
    return intercept, beta


def _residual_products(data: Data, y: Floats, intercept: float, beta: Floats) -> tuple[float, Floats]:
    """ΣWr and XᵀWr, for r = y − intercept − Xβ."""
    numbers = data.X.numbers
    codes = data.X.categories.codes
    weights = UNWEIGHTED if data.weights is None else data.weights
    of_numbers = beta[numbers.columns]

    def of_block(block: slice) -> Floats:
        sums = np.zeros((2, data.p + 1))
        number_sums = np.zeros((2, len(of_numbers)))
        rows = data.rows[block]
        _add_products(numbers.values, codes, y, weights, rows, intercept, of_numbers, beta, number_sums, sums)
        sums[:, numbers.columns] = number_sums
        return sums

    size = max(BLOCK_VALUES // (len(of_numbers) + codes.shape[1] + 1), data.n // MOST_BLOCKS)
    parts = np.vstack(parallel(of_block, blocks(data.n, size)))
    sums = np.array([math.fsum(column) for column in parts.T.tolist()])
    return sums[-1], sums[:-1]


def _emit_fma(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    return a(a, b, c), lambda context, builder, signature, arguments: builder.fma(*arguments)


_fma = intrinsic(_emit_fma)  # a·b + c with one rounding


@inlined
def _add(high: float, low: float, a: float, b: float) -> tuple[float, float]:
    """(high + low) + a·b, with the rounding errors of the product and the sum gathered in the low part."""
    product = a * b
    total = high + product
    part = total - high
    return total, low + (_fma(a, b, -product) + ((high - (total - part)) + (product - part)))


@tight
def _add_products(
    X: Matrix,
    codes: CodeMatrix,
    y: Vector,
    weights: Vector,
    rows: Index,
    intercept: float,
    of_numbers: Vector,
    beta: Vector,
    number_sums: OutMatrix,
    sums: OutMatrix,
) -> None:
    """Add up high and low parts: of the numbers' products in `number_sums`; of the levels', then ΣWr, in `sums`."""
    highs = number_sums[0]
    lows = number_sums[1]
    for row in rows:
        high, low = _add(y[row], 0.0, intercept, -1.0)
        for j in range(len(of_numbers)):
            high, low = _add(high, low, X[row, j], -of_numbers[j])
        for code in codes[row]:
            if code >= 0:
                high, low = _add(high, low, beta[code], -1.0)
        high, low = _add(high, 0.0, low, 1.0)
        if len(weights):
            high, low = _add(0.0, low * weights[row], high, weights[row])
        for j in range(len(of_numbers)):
            highs[j], lows[j] = _add(highs[j], lows[j] + X[row, j] * low, X[row, j], high)
        for code in codes[row]:
            if code >= 0:
                sums[0, code], sums[1, code] = _add(sums[0, code], sums[1, code] + low, high, 1.0)
        sums[0, -1], sums[1, -1] = _add(sums[0, -1], sums[1, -1] + low, high, 1.0)
