"""One pass over the rows gives a likelihood's loss, slope and fitted means."""

from math import exp, factorial, log, sqrt
from typing import NamedTuple

import numpy as np

from statserve.numerics.arrays import (
    Codes,
    Floats,
    Matrix,
    OutCodeMatrix,
    OutCube,
    OutIndex,
    OutMatrix,
    OutVector,
    kernel,
    reordered,
)

CLASSES = 0.0  # in place of a Tweedie power

_LOG_2 = log(2)
_ROOT_HALF_BITS = int(np.float64(sqrt(0.5)).view(np.int64))
_MANTISSA_BITS = 52
_EXPONENT_BIAS = 1023
_EXP_SERIES = tuple(1 / factorial(power) for power in range(12, -1, -1))  # exact to rounding within ±½ log 2
_ATANH_SERIES = tuple(2 / power for power in range(19, 0, -2))  # likewise, for a ratio within √2 of 1
_LEAST_EXPONENT = -300.0  # products of such numbers are not yet subnormal, which would be slow
_LEAST_MEAN = exp(_LEAST_EXPONENT)
_GREATEST_EXPONENT = 700.0


class Tiles(NamedTuple):
    """The rows, in transposed tiles that stay in the cache between a gradient's two products.

    The last tile is padded with rows of weight 0. θ has `first` intercepts (0 or 1), then one entry a column.
    """

    numbers: OutCube  # tiles × dense columns × rows, starting with the intercept's ones
    places: OutIndex  # of those columns in θ
    codes: OutCodeMatrix  # n × categories
    factors: OutVector  # the value of each column's indicator
    y: OutMatrix  # tiles × rows, like the next two
    weights: OutMatrix
    offset: OutMatrix
    power: float
    first: int
    baseline: int  # 1 if class 0 has a score of 0, and so no output


@reordered
def _exp(x: float) -> float:
    """eˣ, as 2ᵏ times a Taylor series. The C library's own cannot use vector instructions."""
    x = min(max(x, _LEAST_EXPONENT), _GREATEST_EXPONENT)
    k = np.floor(x * (1 / _LOG_2) + 0.5)
    series = 0.0
    for coefficient in _EXP_SERIES:
        series = series * (x - k * _LOG_2) + coefficient
    return series * np.int64((np.int32(k) + _EXPONENT_BIAS) << _MANTISSA_BITS).view(np.float64)


@reordered
def _log(x: float) -> float:
    """log x for x = 2ᵏ·m, as k log 2 + 2 atanh((m − 1)/(m + 1))."""
    bits = np.float64(x).view(np.int64)
    k = (bits - _ROOT_HALF_BITS) >> _MANTISSA_BITS
    mantissa = np.int64(bits - (k << _MANTISSA_BITS)).view(np.float64)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = 0.0
    for coefficient in _ATANH_SERIES:
        series = series * (ratio * ratio) + coefficient
    return np.int32(k) * _LOG_2 + series * ratio


# Each of the next three takes linear predictors, overwrites them with −∂loss/∂predictor, and returns the loss.


@reordered
def _binomial(linear: Floats, y: Floats, weights: Floats, means: Floats) -> float:
    loss = 0.0
    for i in range(len(y)):
        score = linear[i]
        lesser_odds = _exp(-abs(score))
        mean = (1.0 if score > 0 else lesser_odds) / (1 + lesser_odds)
        loss += weights[i] * (((score if score > 0 else 0.0) - y[i] * score) + _log(1 + lesser_odds))
        means[i] = mean
        linear[i] = weights[i] * (y[i] - mean)
    return loss


@reordered
def _multinomial(linear: Floats, y: Floats, weights: Floats, means: Floats, baseline: int, space: Floats) -> float:
    """With a `baseline` of 1, class 0 has no row in `linear`, and a score of 0."""
    top = space[0]
    total = space[1]
    for i in range(len(y)):
        top[i] = 0.0 if baseline else -np.inf
    for k in range(len(linear)):
        for i in range(len(y)):
            top[i] = max(top[i], linear[k, i])
    for i in range(len(y)):
        total[i] = _exp(-top[i]) if baseline else 0.0
    for k in range(len(linear)):
        for i in range(len(y)):
            means[k, i] = _exp(linear[k, i] - top[i])
            total[i] += means[k, i]
    loss = 0.0
    for i in range(len(y)):
        loss += weights[i] * (top[i] + _log(total[i]))
        total[i] = 1 / total[i]
    for k in range(len(linear)):
        for i in range(len(y)):
            observed = 1.0 if y[i] == k + baseline else 0.0
            loss -= weights[i] * observed * linear[k, i]
            means[k, i] *= total[i]
            linear[k, i] = weights[i] * (observed - means[k, i])
    return loss


@reordered
def _tweedie(linear: Floats, y: Floats, weights: Floats, offset: Floats, means: Floats, power: float) -> float:
    """The loss is μ²⁻ᵖ/(2 − p) − y·μ¹⁻ᵖ/(1 − p), where a term with a power of 0 becomes log μ."""
    loss = 0.0
    if power == 1:
        for i in range(len(y)):
            log_mean = linear[i] + offset[i]
            mean = _exp(log_mean)
            loss += weights[i] * (mean - y[i] * log_mean)
            means[i] = mean
            linear[i] = weights[i] * (y[i] - mean)
        return loss
    of_log = 1.0 if power == 2 else 0.0
    of_mean = 0.0 if power == 2 else 1 / (2 - power)
    of_y = 1 / (power - 1)
    for i in range(len(y)):
        log_mean = linear[i] + offset[i]
        # Each power is taken by itself: where a 0 is predicted almost surely, μ underflows long before they do.
        rising = _exp((2 - power) * log_mean)
        falling = _exp((1 - power) * log_mean)
        loss += weights[i] * (of_log * log_mean + of_mean * rising + of_y * (y[i] * falling))
        means[i] = max(rising / falling, _LEAST_MEAN)
        linear[i] = weights[i] * (y[i] * falling - rising)
    return loss


@reordered
def _add_levels(codes: Codes, table: Floats, linear: Floats) -> None:
    """Entry 0 of a table is the baseline's. An unsigned index spares a test for a negative one."""
    for j in range(codes.shape[1]):
        for i in range(len(codes)):
            linear[i] += table[np.uint32(codes[i, j] + 1)]


@reordered
def _sum_by_level(codes: Codes, residuals: Floats, table: Floats) -> None:
    for i in range(len(codes)):
        for j in range(codes.shape[1]):
            table[np.uint32(codes[i, j] + 1)] += residuals[i]


@kernel
def evaluate(tiles: Tiles, start: int, stop: int, theta: Matrix, means: OutCube, slope: OutMatrix) -> float:
    """The loss of some tiles at θ (outputs × d). Fills in their `means` (tiles × outputs × rows), and −∂loss/∂θ."""
    outputs = len(theta)
    n_dense = len(tiles.places)
    width = tiles.y.shape[1]
    n_columns = len(tiles.factors) if tiles.codes.shape[1] else 0
    of_numbers = np.empty((outputs, n_dense))
    number_slopes = np.empty((outputs, n_dense))
    of_levels = np.zeros((outputs, 1 + n_columns))
    level_slopes = np.zeros((outputs, 1 + n_columns))
    linear = np.zeros((outputs, width))
    space = np.empty((2, width))
    for k in range(outputs):
        for j in range(n_dense):
            of_numbers[k, j] = theta[k, tiles.places[j]]
        for j in range(n_columns):
            of_levels[k, 1 + j] = theta[k, tiles.first + j] * tiles.factors[j]

    loss = 0.0
    slope[:] = 0
    for t in range(start, stop):
        numbers = tiles.numbers[t]
        codes = tiles.codes[t * width : (t + 1) * width]
        if not n_dense:
            linear[:] = 0
        elif outputs == 1:
            np.dot(of_numbers[0], numbers, linear[0])
        else:
            np.dot(of_numbers, numbers, linear)
        for k in range(outputs if n_columns else 0):
            _add_levels(codes, of_levels[k], linear[k])

        if tiles.power != CLASSES:
            loss += _tweedie(linear[0], tiles.y[t], tiles.weights[t], tiles.offset[t], means[t, 0], tiles.power)
        elif outputs == 1:
            loss += _binomial(linear[0], tiles.y[t], tiles.weights[t], means[t, 0])
        else:
            loss += _multinomial(linear, tiles.y[t], tiles.weights[t], means[t], tiles.baseline, space)

        if n_dense and outputs == 1:
            np.dot(numbers, linear[0], number_slopes[0])
        elif n_dense:
            np.dot(linear, numbers.T, number_slopes)
        for k in range(outputs):
            for j in range(n_dense):
                slope[k, tiles.places[j]] += number_slopes[k, j]
            if n_columns:
                _sum_by_level(codes, linear[k], level_slopes[k])
    for k in range(outputs):
        for j in range(n_columns):
            slope[k, tiles.first + j] += level_slopes[k, 1 + j] * tiles.factors[j]
    return loss
