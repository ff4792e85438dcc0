"""The loss of a generalised linear model, which is half its deviance up to a constant, and its derivatives."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from statserve.numerics.arrays import Floats, OutCube, OutMatrix, OutVector
from statserve.numerics.glm.families import Family, Tweedie
from statserve.numerics.glm.tiles import CLASSES, Tiles, evaluate
from statserve.numerics.linear.data import Factored, Fits
from statserve.runtime.control import checkpoint
from statserve.runtime.threads import blocks, parallel

TILE_ROWS = 512
MOST_SHARES = 4
SHARE_VALUES = 2**20
PIECE_VALUES = 2**16
SMALL_PRODUCT = 10**6  # BLAS does a general product this small without copying, which beats a symmetric one


@dataclass(frozen=True)
class Target:
    """Numbers for a Tweedie family, not all 0; or labels from 0 to K − 1, each of which occurs."""

    family: Family
    y: Floats
    weights: Floats
    offset: Floats

    @property
    def power(self) -> float:
        return self.family.power if isinstance(self.family, Tweedie) else CLASSES

    @cached_property
    def null_intercepts(self) -> Floats:
        """Of the best fit with no columns: the log of the mean rate, or of each class's weight."""
        if self.family.has_classes:
            return np.log(np.bincount(self.y.astype(np.int64), self.weights))
        exposure = np.exp(self.offset)
        weights = self.weights * exposure ** (1 - self.power)
        return np.log([(weights @ self.y) / (weights @ exposure)])

    @cached_property
    def curvature(self) -> float:
        """The size of the loss's second derivative, for each unit of weight."""
        if self.family.has_classes:
            return 1.0
        return float(np.average(np.exp((2 - self.power) * (self.null_intercepts + self.offset)), weights=self.weights))

    @cached_property
    def total_curvature(self) -> float:
        return self.curvature * float(self.weights.sum())


class Point(NamedTuple):
    """The likelihood at coefficients θ (outputs × d)."""

    theta: OutMatrix
    slope: OutMatrix  # −∂loss/∂θ
    means: OutCube  # tiles × outputs × rows
    loss: OutVector  # one number, in an array so that a kernel can change it


class Likelihood:
    """Of a target, given A = [1 Z], or just Z if there is no `intercept`. Z's indicators are left uncentred.

    Two classes have one output. With more, and a `baseline`, class 0 has a score of 0 and no output.
    """

    def __init__(self, Z: Factored, target: Target, *, intercept: bool, baseline: bool = False) -> None:
        self.target = target
        self.first = int(intercept)
        self._Z = Z
        self.n = Z.matrix.n
        self.baseline = int(target.family.n_classes == 2 or (baseline and target.family.has_classes))
        self.outputs = max(target.family.n_classes - self.baseline, 1)
        self._count = -(-self.n // TILE_ROWS)
        self._width = -(-self.n // self._count)
        numbers = Z.matrix.numbers
        self.tiles = Tiles(
            numbers=self._tiled_columns(numbers.values, ones=self.first),
            places=np.concatenate([np.arange(self.first), self.first + numbers.columns]),
            codes=np.require(Z.matrix.categories.codes, requirements=["C", "W"]),
            factors=Z.factors,
            y=self._tiled(target.y),
            weights=self._tiled(target.weights),
            offset=self._tiled(target.offset),
            power=float(target.power),
            first=self.first,
            baseline=self.baseline,
        )
        self._means = Z.means

    @property
    def size(self) -> int:
        """d, the number of columns of A."""
        return self.first + len(self.tiles.factors)

    def widened(self, columns: Floats) -> Likelihood:
        """With more columns, if all so far are dense."""
        wider = copy(self)
        size = self.size + columns.shape[1]
        numbers = np.concatenate([self.tiles.numbers, self._tiled_columns(columns, ones=0)], axis=1)
        wider.tiles = self.tiles._replace(numbers=numbers, places=np.arange(size), factors=np.ones(size - self.first))
        wider._means = np.zeros(size - self.first)
        return wider

    def null(self) -> Floats:
        """The best θ that uses only the intercept."""
        theta = np.zeros((self.outputs, self.size))
        if self.first:
            intercepts = self.target.null_intercepts
            theta[:, 0] = (intercepts - intercepts[0])[self.baseline :] if len(intercepts) > 1 else intercepts
        return theta

    def at_centre(self, theta: Floats) -> Floats:
        """The linear predictors at Z = 0, from rows of θ."""
        return theta[..., 0] + theta[..., 1:] @ self._means if self.first else np.zeros(theta.shape[:-1])

    def fits(self, thetas: Floats) -> Fits:
        """From a θ for each λ."""
        return Fits(self.at_centre(thetas), thetas[:, :, self.first :].swapaxes(1, 2))

    def linear(self, theta: Floats) -> Floats:
        """A·θᵀ (n × outputs), for a likelihood that has not been widened."""
        coefficients = theta[:, self.first :] * self.tiles.factors
        return np.asarray(self._Z.matrix @ coefficients.T + theta[:, : self.first].sum(axis=1))

    def at(self, theta: Floats) -> Point:
        theta = np.array(theta, order="C")
        means = np.empty((self._count, self.outputs, self._width))

        def of_share(share: slice) -> tuple[float, Floats]:
            slope = np.empty_like(theta)
            return evaluate(self.tiles, share.start, share.stop, theta, means, slope), slope

        losses, slopes = zip(*parallel(of_share, self._shares(self.outputs)), strict=True)
        return Point(theta, sum(slopes[1:], start=slopes[0]), means, np.array([sum(losses)]))

    def fitted(self, tiled_means: Floats) -> Floats:
        """The means, or the outputs' probabilities (… × outputs × n), from those of one or more points."""
        return tiled_means.swapaxes(-3, -2).reshape(*tiled_means.shape[:-3], self.outputs, -1)[..., : self.n]

    def residuals(self, tiled_means: Floats) -> Floats:
        """−∂loss/∂(linear predictor), likewise."""
        target = self.target
        means = self.fitted(tiled_means)
        if isinstance(target.family, Tweedie):
            return -target.weights * target.family.gradient_and_curvature(target.y, means)[0]
        observed = target.y == np.arange(self.baseline, self.baseline + self.outputs)[:, np.newaxis]
        return np.asarray(target.weights * (observed - means))

    def curvatures(self, point: Point, *, expected: bool = False) -> Floats:
        """∂²loss/∂(linear predictor)² for each row and output, in tiles."""
        family = self.target.family
        if isinstance(family, Tweedie):
            y = point.means if expected else self.tiles.y[:, np.newaxis]
            curvatures = family.gradient_and_curvature(y, point.means)[1]
        else:
            curvatures = point.means * (1 - point.means)
        curvatures *= self.tiles.weights[:, np.newaxis]
        return curvatures

    def hessian(self, point: Point, *, expected: bool = False) -> Floats:
        """∂²loss/∂θ², for θ flattened output by output, or its expectation, the Fisher information.

        For classes, block (a, b) is Aᵀ diag(w·pₐ(1[a = b] − p_b)) A.
        """
        curvatures = self.curvatures(point, expected=expected)
        work = self.outputs**2 * len(self.tiles.places) // 4 + 1
        shares = parallel(lambda share: self._dense_hessian(point, curvatures, share), self._shares(work))
        H = sum(shares[1:], start=shares[0])
        return self._with_levels(H, point, curvatures) if self.tiles.codes.size else H

    def _dense_hessian(self, point: Point, curvatures: Floats, share: slice) -> Floats:
        m = self.outputs
        k = len(self.tiles.places)
        H = np.zeros((m * k, m * k))
        diagonal_blocks = np.zeros((m, k, k))
        size = PIECE_VALUES // (m * k * max(self._width, m * k) + 1)
        for piece in blocks(share.stop - share.start, size):
            checkpoint()
            numbers = self.tiles.numbers[share][piece, np.newaxis]
            if m > 1:
                factors = point.means[share][piece] * np.sqrt(self.tiles.weights[share][piece, np.newaxis])
                spread = (numbers * factors[:, :, np.newaxis]).reshape(len(numbers), m * k, self._width)
                H -= (spread @ spread.swapaxes(1, 2)).sum(axis=0)
            weights = curvatures[share][piece, :, np.newaxis]
            if k * k * self._width <= SMALL_PRODUCT:
                products = (numbers * weights) @ numbers.swapaxes(2, 3)
            else:
                weighted = numbers * np.sqrt(weights)
                products = weighted @ weighted.swapaxes(2, 3)
            diagonal_blocks += products.sum(axis=0)
        for a in range(m):
            H[a * k : (a + 1) * k, a * k : (a + 1) * k] = diagonal_blocks[a]
        return H

    def _with_levels(self, dense: Floats, point: Point, curvatures: Floats) -> Floats:
        """The whole Hessian, from that of the dense columns."""
        m = self.outputs
        first = self.first
        places = self.tiles.places
        factors = self.tiles.factors
        matrix = self._Z.matrix
        H = np.empty((m, self.size, m, self.size))
        for a, b in combinations_with_replacement(range(m), 2):
            checkpoint()
            weights = curvatures[:, a] if a == b else -self.tiles.weights * point.means[:, a] * point.means[:, b]
            sums = np.zeros((matrix.p, 1 + len(matrix.numbers.columns)))
            pairs = np.zeros((matrix.p, matrix.p))
            matrix.categories.add_sums(weights.ravel()[: self.n], matrix.numbers.values, sums, pairs)
            np.fill_diagonal(pairs, sums[:, 0])
            pairs *= factors
            block = H[a, :, b]
            np.multiply(pairs, factors[:, np.newaxis], out=block[first:, first:])
            with_dense = sums[:, 1 - first :] * factors[:, np.newaxis]
            block[first:, places] = with_dense
            block[places, first:] = with_dense.T
            block[np.ix_(places, places)] = dense.reshape(m, len(places), m, len(places))[a, :, b]
            if a != b:
                H[b, :, a] = block
        return H.reshape(m * self.size, m * self.size)

    def _shares(self, work: int) -> list[slice]:
        """Runs of tiles that are each worth a thread, given the `work` for each stored value."""
        tile_values = self._width * (len(self.tiles.places) + self.tiles.codes.shape[1] + 1)
        return blocks(self._count, max(-(-self._count // MOST_SHARES), SHARE_VALUES // (tile_values * work)))

    def _tiled(self, values: Floats) -> Floats:
        tiled = np.zeros((self._count, self._width))
        tiled.reshape(-1)[: self.n] = values
        return tiled

    def _tiled_columns(self, values: Floats, ones: int) -> Floats:
        k = values.shape[1]
        full = self.n // self._width
        in_full = full * self._width
        tiled = np.empty((self._count, ones + k, self._width))
        tiled[full:] = 0
        tiled[:, :ones] = 1
        tiled[:full, ones:] = values[:in_full].reshape(full, self._width, k).swapaxes(1, 2)
        tiled[full:, ones:, : self.n - in_full] = values[in_full:].T
        return tiled
