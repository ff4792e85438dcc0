"""A fitted additive model: a table of values for each term. A row's linear predictor is the sum of its look-ups."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from statserve.numerics.arrays import Floats, Index, IndexMatrix, Ints, Matrix, OutCube, Vector, kernel

MOST_AXES = 3


@dataclass(frozen=True)
class Axis:
    """The places along one side of a table: one for each of the ascending `knots`, and a last one for anything else.

    A number is interpolated between knots and flat beyond them, and a gap takes the last place.
    A category's knots are the codes of its levels, and any other level takes the last place.
    """

    feature: int
    knots: Floats
    categorical: bool

    @property
    def size(self) -> int:
        return len(self.knots) + 1


@dataclass(frozen=True)
class Term:
    """`values` has a dimension for each of its `axes`, which index the model's, and a last one for the outputs."""

    axes: tuple[int, ...]
    values: Floats
    standard_errors: Floats | None = None  # shaped like the values; only a term of one feature has them


class _FlatTables(NamedTuple):
    """The arguments of `_look_up` that describe the model."""

    features: Ints
    categorical: Ints
    knot_starts: Ints
    knots: Floats
    term_axes: Ints
    strides: Ints
    value_starts: Ints
    values: Floats


@dataclass(frozen=True)
class Tables:
    """Rows (n × features) hold numbers, NaN for gaps, and the codes of levels."""

    intercepts: Floats
    axes: list[Axis]
    terms: list[Term]

    def features_of(self, term: Term) -> tuple[int, ...]:
        return tuple(self.axes[axis].feature for axis in term.axes)

    def linear(self, rows: Floats) -> Floats:
        """The linear predictors, n × 1 × outputs."""
        out = np.empty((len(rows), 1, len(self.intercepts)))
        out[:] = self.intercepts
        _look_up(rows, *self._flat, self._one_group, out)
        return out

    def contributions(self, rows: Floats, group_of_term: Ints, n_groups: int) -> Floats:
        """What each group of terms adds to the intercepts, n × groups × outputs."""
        out = np.zeros((len(rows), n_groups, len(self.intercepts)))
        _look_up(rows, *self._flat, group_of_term, out)
        return out

    @cached_property
    def _one_group(self) -> Ints:
        return np.zeros(len(self.terms), dtype=np.int64)

    @cached_property
    def _flat(self) -> _FlatTables:
        outputs = len(self.intercepts)
        term_axes = np.full((len(self.terms), MOST_AXES), -1)
        strides = np.zeros_like(term_axes)
        for t, term in enumerate(self.terms):
            order = len(term.axes)
            term_axes[t, :order] = term.axes
            strides[t, :order] = [np.prod(term.values.shape[side + 1 : order]) for side in range(order)]
        values = [term.values.reshape(-1, outputs) for term in self.terms]
        return _FlatTables(
            features=np.array([axis.feature for axis in self.axes], dtype=np.int64),
            categorical=np.array([axis.categorical for axis in self.axes], dtype=np.int64),
            knot_starts=np.cumsum([0, *(len(axis.knots) for axis in self.axes)]),
            knots=np.concatenate([np.empty(0), *(axis.knots for axis in self.axes)]),
            term_axes=term_axes,
            strides=strides,
            value_starts=np.cumsum([0, *map(len, values)]),
            values=np.concatenate([np.empty((0, outputs)), *values]),
        )


@kernel
def _look_up(
    rows: Matrix,
    features: Index,
    categorical: Index,
    knot_starts: Index,
    knots: Vector,
    term_axes: IndexMatrix,
    strides: IndexMatrix,
    value_starts: Index,
    values: Matrix,
    group_of_term: Index,
    out: OutCube,
) -> None:
    """Add each term's multilinear interpolation to its group's column of `out`."""
    places = np.empty(len(features), np.int64)
    fractions = np.empty(len(features))
    for i in range(len(rows)):
        for axis in range(len(features)):
            x = rows[i, features[axis]]
            start = knot_starts[axis]
            stop = knot_starts[axis + 1]
            below = start  # the last knot that is at most x, or else the first
            remaining = stop - start
            while remaining > 1:
                half = remaining // 2
                below += half * (knots[below + half] <= x)
                remaining -= half
            fractions[axis] = 0.0
            if start == stop or x != x or (categorical[axis] and knots[below] != x):
                below = stop
            elif below + 1 < stop and x > knots[below]:
                fractions[axis] = (x - knots[below]) / (knots[below + 1] - knots[below])
            places[axis] = below - start
        for term in range(len(term_axes)):
            order = 1 + (term_axes[term, 1] >= 0) + (term_axes[term, 2] >= 0)
            for corner in range(1 << order):
                weight = 1.0
                cell = value_starts[term]
                for side in range(order):
                    axis = term_axes[term, side]
                    upper = (corner >> side) & 1
                    weight *= fractions[axis] if upper else 1 - fractions[axis]
                    cell += (places[axis] + upper) * strides[term, side]
                if weight > 0:
                    for output in range(out.shape[2]):
                        out[i, group_of_term[term], output] += weight * values[cell, output]
