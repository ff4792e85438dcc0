"""The logistic and multinomial likelihoods, with their derivatives."""

from dataclasses import dataclass
from math import factorial, log

import numpy as np

from statserve.numerics.arrays import Cube, Floats, Ints, Matrix, OutCube, kernel, reordered
from statserve.runtime.control import checkpoint
from statserve.runtime.threads import blocks, parallel

_LOG_2 = log(2)
_TAYLOR = tuple(1 / factorial(power) for power in range(12, -1, -1))  # exact to rounding within ±½ log 2


@dataclass(frozen=True)
class Point:
    """The likelihood at coefficients θ (outputs × d)."""

    theta: Floats
    loss: float  # −log-likelihood
    probabilities: Floats  # tiles × outputs × rows
    slope: Floats  # −∂loss/∂θ


class Likelihood:
    """Of `labels` from 0 to K − 1, each of which occurs, given the rows of A (n × d).

    With a `baseline`, class 0 has score 0 and there are K − 1 outputs; otherwise there are K.
    """

    def __init__(self, A: Floats, labels: Ints, baseline: bool) -> None:
        self.A, self.labels, self.baseline = A, labels, baseline
        self.Y = (labels == np.arange(int(baseline), labels.max() + 1)[:, np.newaxis]).astype(float)
        self._sums = self.Y @ A
        # Transposed tiles, which stay in the cache between the two products of a gradient. The last ends in zeros.
        n, d = A.shape
        count = -(-n // 512)
        self._tiles = np.zeros((count, d, -(-n // count)))
        for tile, rows in zip(self._tiles, blocks(n, self._tiles.shape[2]), strict=False):
            tile[:, : rows.stop - rows.start] = A[rows].T
        self._shares = blocks(count, max(-(-count // 4), 2**20 // (512 * d * len(self.Y) + 1)))

    def at(self, theta: Floats) -> Point:
        theta = np.ascontiguousarray(theta)
        (count, _, width), n = self._tiles.shape, len(self.A)
        P = np.empty((count, len(theta), width))

        def of_share(share: slice) -> tuple[float, Floats]:
            return _expect(self._tiles[share], n - share.start * width, theta, self.baseline, P[share])

        normalisers, expected = zip(*parallel(of_share, self._shares, self._tiles.size > 2**21), strict=True)
        loss = sum(normalisers) - float(np.vdot(theta, self._sums))
        return Point(theta, loss, P, self._sums - sum(expected[1:], start=expected[0]))

    def residuals(self, point: Point) -> Floats:
        """Y − P, outputs × n."""
        P = point.probabilities.swapaxes(0, 1).reshape(len(self.Y), -1)
        return np.asarray(self.Y - P[:, : len(self.A)])

    def hessian(self, point: Point) -> Floats:
        """∂²loss/∂θ², for θ flattened output by output: block (a, b) is Aᵀ diag(pₐ(1[a = b] − p_b)) A."""
        (m, d), width = point.theta.shape, self._tiles.shape[2]

        def of_share(share: slice) -> Floats:
            H, own = np.zeros((m * d, m * d)), np.zeros((m, d, d))
            for piece in blocks(share.stop - share.start, 2**18 // (m * d * width + 1)):
                checkpoint()
                tiles, P = self._tiles[share][piece], point.probabilities[share][piece]
                if m > 1:
                    spread = _weighted(tiles, P)
                    H -= spread @ spread.T
                weighted = _weighted(tiles, np.sqrt(P * (1 - P))).reshape(m, d, len(tiles) * width)
                own += weighted @ weighted.swapaxes(1, 2)
            for a in range(m):
                H[a * d : (a + 1) * d, a * d : (a + 1) * d] = own[a]
            return H

        shares = parallel(of_share, self._shares)
        return sum(shares[1:], start=shares[0])

    def null(self, intercept: bool) -> Floats:
        """The best θ that uses only A's first column, of ones, if there is an `intercept`."""
        theta = np.zeros((len(self.Y), self.A.shape[1]))
        if intercept:
            logs = np.log(np.bincount(self.labels))
            theta[:, 0] = (logs - logs[0])[int(self.baseline) :]
        return theta


@reordered
def _exp(x: float) -> float:
    """eˣ for x ≤ 0, as 2ᵏ times a Taylor series. The C library's own cannot use vector instructions."""
    x = max(x, -300.0)
    k = np.floor(x * (1 / _LOG_2) + 0.5)
    series = 0.0
    for coefficient in _TAYLOR:
        series = series * (x - k * _LOG_2) + coefficient
    return series * np.int64((np.int32(k) + 1023) << 52).view(np.float64)


@reordered
def _softmax(scores: Floats, n: int, baseline: bool, top: Floats, total: Floats) -> float:
    """Turn the first n columns of scores into probabilities, and return their Σ log Σₖ exp(scoreₖ)."""
    top[:] = 0.0 if baseline else -np.inf
    for k in range(len(scores)):
        for i in range(n):
            top[i] = max(top[i], scores[k, i])
    for i in range(n):
        total[i] = _exp(-top[i]) if baseline else 0.0
    for k in range(len(scores)):
        for i in range(n):
            scores[k, i] = _exp(scores[k, i] - top[i])
            total[i] += scores[k, i]
    for k in range(len(scores)):
        for i in range(n):
            scores[k, i] /= total[i]
    normaliser = 0.0
    for start in range(0, n, 64):  # one logarithm serves many rows
        tops, totals, product = top[start:n], total[start:n], 1.0
        for i in range(min(64, len(tops))):
            normaliser += tops[i]
            product *= totals[i]
        normaliser += np.log(product)
    return normaliser


@kernel
def _expect(tiles: Cube, n: int, theta: Matrix, baseline: bool, P: OutCube) -> tuple[float, Floats]:
    """Fill P with the probabilities of the first n rows. Return Σ log Σₖ exp(scoreₖ), and P·A."""
    m, width = len(theta), tiles.shape[2]
    normaliser, expected, top, total = 0.0, np.zeros(theta.shape), np.empty(width), np.empty(width)
    for t in range(len(tiles)):
        own = P[t]
        if not theta.size:
            own[:] = 0
        elif m == 1:
            np.dot(theta[0], tiles[t], own[0])
        else:
            np.dot(theta, tiles[t], own)
        normaliser += _softmax(own, min(width, n - t * width), baseline, top, total)
        if not theta.size:
            continue
        if m == 1:
            expected[0] += np.dot(tiles[t], own[0])
        else:
            expected += np.dot(own, tiles[t].T)
    return normaliser, expected


@kernel
def _weighted(tiles: Cube, weights: Cube) -> Floats:
    """Every column times every output's weights: (outputs · d) × rows."""
    count, d, width = tiles.shape
    out = np.empty((weights.shape[1], d, count, width))
    for t in range(count):
        for a in range(weights.shape[1]):
            for j in range(d):
                for i in range(width):
                    out[a, j, t, i] = tiles[t, j, i] * weights[t, a, i]
    return out.reshape(weights.shape[1] * d, count * width)
