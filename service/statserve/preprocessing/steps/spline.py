"""A natural cubic spline with knots at quantiles, in the basis of R's `ns`. A gap takes the training mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import factorial

import numpy as np

from statserve.numerics.arrays import Floats, Ints
from statserve.numerics.design import DenseBlock
from statserve.preprocessing.columns import Term
from statserve.preprocessing.schema import Feature
from statserve.preprocessing.steps.base import Encoder, Step, require_features
from statserve.preprocessing.training import TrainingData
from statserve.values import require

DEGREE = 3


@dataclass(frozen=True)
class Spline(Step):
    name: str
    feature: int
    df: int

    @property
    def width(self) -> int:
        return self.df

    def fit(self, data: TrainingData) -> FittedSpline:
        x = data.values[:, self.feature]
        known = ~np.isnan(x)
        mean = float(data.summary.mean[self.feature])
        knots = np.array([mean])
        if known.any():
            weights = None if data.weights is None else data.weights[known]
            knots = np.unique(_quantiles(x[known], weights, np.linspace(0, 1, self.df + 1)))  # ties share a knot
        if len(knots) == 1:
            knots = np.append(knots, knots[0] + abs(knots[0]) + 1)
        names = [f"{self.name}[{k}]" for k in range(1, len(knots))]
        pieces = _pieces((knots - knots[0]) / np.ptp(knots))
        return FittedSpline([Term(self.name, "spline", [self.feature], names)], knots, pieces, mean)


@dataclass(frozen=True)
class FittedSpline:
    """Each column is a cubic in the distance from the knot below, over the knots' range; beyond them, a line."""

    terms: list[Term]
    knots: Floats
    pieces: Floats  # powers × (knots + 1) × columns, the constant first
    mean: float

    def encoder(self, columns: Ints, p: int) -> Encoder:
        j = self.terms[0].features[0]
        origins = np.append(self.knots[0], self.knots)
        scale = 1 / np.ptp(self.knots)

        def block(values: Floats) -> DenseBlock:
            x = np.where(np.isnan(values[:, j]), self.mean, values[:, j])
            piece = self.knots.searchsorted(x, side="right")
            distance = ((x - origins[piece]) * scale)[:, np.newaxis]
            basis = self.pieces[DEGREE].take(piece, axis=0)
            for power in reversed(range(DEGREE)):
                basis *= distance
                basis += self.pieces[power].take(piece, axis=0)
            return DenseBlock(basis, columns)

        return block

    def check(self, features: Sequence[Feature]) -> None:
        require_features(self.terms, features, categories=False)
        require(len(self.terms) == 1 and self.knots.ndim == 1 and len(self.knots) > 1, "a spline has no knots")
        require((np.diff(self.knots) > 0).all(), "a spline's knots are out of order")
        shape = (DEGREE + 1, len(self.knots) + 1, len(self.terms[0].names))
        require(self.pieces.shape == shape and self.pieces.size, "a spline's pieces do not fit")


def _quantiles(x: Floats, weights: Floats | None, probabilities: Floats) -> Floats:
    """As R's default, with a weight of 2 counting as two rows."""
    if weights is None:
        return np.asarray(np.quantile(x, probabilities))
    order = np.argsort(x)
    ends = weights[order].cumsum() / min(weights.min(), 1)
    positions = probabilities * (ends[-1] - 1)
    below = np.floor(positions)
    lower, upper = x[order][np.minimum(ends.searchsorted([below, below + 1], side="right"), len(x) - 1)]
    return np.asarray(lower + (positions - below) * (upper - lower))


def _pieces(knots: Floats) -> Floats:
    """The B-splines but the first, combined so that they have no curvature at either end."""
    from scipy.interpolate import BSpline  # slow to import, and seldom needed

    padded = np.pad(knots, DEGREE, mode="edge")
    b_splines = BSpline(padded, np.eye(len(padded) - DEGREE - 1)[:, 1:], DEGREE)
    curvatures = b_splines(knots[[0, -1]], nu=2)
    natural = np.linalg.qr(curvatures.T, mode="complete").Q[:, 2:]
    origins = np.append(knots[0], knots)
    pieces = np.array([b_splines(origins, nu=power) @ natural / factorial(power) for power in range(DEGREE + 1)])
    pieces[2:, [0, -1]] = 0
    return pieces
