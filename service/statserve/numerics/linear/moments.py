"""Means and centred cross products, found block by block and pooled."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from statserve.numerics.arrays import Floats, Index, Ints, Mask, Matrix, OutMatrix, kernel
from statserve.runtime.control import checkpoint
from statserve.runtime.threads import blocks, parallel


@dataclass(frozen=True)
class Moments:
    """Of the columns of [X Y]. The mean is kept as `origin + offset`, so a large one costs no digits."""

    n: int
    origin: Floats
    offset: Floats
    low: Floats
    high: Floats
    cross: Floats  # the centred Gram matrix, or only its diagonal

    @property
    def mean(self) -> Floats:
        return np.where(self.varies, self.origin + self.offset, self.low)

    @property
    def squares(self) -> Floats:
        return self.cross if self.cross.ndim == 1 else self.cross.diagonal()

    @property
    def varies(self) -> Mask:
        return self.low < self.high

    @property
    def sd(self) -> Floats:
        return np.sqrt(self.squares / self.n) * self.varies

    def squared_errors(self, intercepts: Floats, coefficients: Floats) -> Floats | None:
        """Σ(y − a − xᵀβ)² for each row β, or None where cancellation would leave under ten digits."""
        weights = np.pad(-coefficients, ((0, 0), (0, 1)), constant_values=1)
        about_mean = np.einsum("ij,ij->i", weights @ self.cross, weights)
        if not (about_mean > 1e-5 * (np.abs(weights) @ np.sqrt(self.squares)) ** 2).all():
            return None
        return np.asarray(about_mean + self.n * (weights @ self.mean - intercepts) ** 2)


def moments(X: Floats, Y: Floats, rows: Ints, gram: bool) -> Moments:
    """The moments of the given rows; without `gram`, no p × p matrix is made."""
    width = X.shape[1] + Y.shape[1]
    size = max(2**17 // width, 1024 if gram else 64)

    def of_share(share: slice) -> Moments:
        own = rows[share]
        Z = np.empty((min(size, len(own)), width))
        parts: list[Moments] = []
        for block in blocks(len(own), size):
            checkpoint()
            centred = Z[: block.stop - block.start]
            origin, offset, low, high, squares = _centre(X, Y, own[block], centred)
            parts.append(Moments(len(centred), origin, offset, low, high, centred.T @ centred if gram else squares))
            if len(parts) * parts[0].cross.size > 2**20:
                parts = [pooled(parts)]
        return pooled(parts)

    return pooled(parallel(of_share, blocks(len(rows), max(4 * size, -(-len(rows) // 8)))))


def pooled(parts: Sequence[Moments]) -> Moments:
    """The moments of the parts' rows together, by Chan's formula. Subtracting from a total would not be exact."""
    first = parts[0]
    if len(parts) == 1:
        return first
    counts = np.array([part.n for part in parts])
    means = np.array([(part.origin - first.origin) + part.offset for part in parts])
    offset = counts @ means / counts.sum()
    between = (means - offset) * np.sqrt(counts)[:, np.newaxis]
    cross = between.T @ between if first.cross.ndim == 2 else (between**2).sum(axis=0)
    for part in parts:
        cross += part.cross
    low, high = np.min([part.low for part in parts], axis=0), np.max([part.high for part in parts], axis=0)
    return Moments(int(counts.sum()), first.origin, offset, low, high, cross)


@kernel
def _centre(X: Matrix, Y: Matrix, rows: Index, Z: OutMatrix) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """Fill Z with the centred rows of [X Y]; return their origin, offset, least, greatest and sum of squares."""
    n, width = Z.shape
    p = X.shape[1]
    origin, offset, squares = np.zeros(width), np.zeros(width), np.zeros(width)
    low, high = np.full(width, np.inf), np.full(width, -np.inf)
    for i in range(n):
        row = rows[i]
        for j in range(p):
            Z[i, j] = X[row, j]
        for j in range(Y.shape[1]):
            Z[i, p + j] = Y[row, j]
        for j in range(width):
            value = Z[i, j]
            origin[j] += value
            low[j] = value if value < low[j] else low[j]
            high[j] = value if value > high[j] else high[j]
    origin /= n
    for i in range(n):
        for j in range(width):
            offset[j] += Z[i, j] - origin[j]
    offset /= n
    for i in range(n):
        for j in range(width):
            Z[i, j] = value = (Z[i, j] - origin[j]) - offset[j]
            squares[j] += value * value
    return origin, offset, low, high, squares
