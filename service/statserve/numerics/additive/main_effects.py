"""Each feature's own term. A number's is a line and a curve, with separate variances, so either can vanish."""

from typing import NamedTuple

import numpy as np

from statserve.numerics.additive.bases import Basis
from statserve.numerics.additive.features import MOST_LEVELS, Bins, Category, Number
from statserve.numerics.additive.terms import Smooth, by_level, of_one_feature
from statserve.numerics.arrays import Floats


class Line(NamedTuple):
    """`values` are at the places of the bins' axis, and have variance 1 over the rows."""

    bins: Bins
    values: Floats


def line_and_curve(number: Number, *, straight: bool) -> tuple[Line | None, Smooth]:
    """A `straight` line is exactly linear in the number.

    Under a log or logistic link that would let one extreme value multiply a prediction many times over, so the line
    is then the basis's leading direction, which bends towards the ranks.
    """
    bins, basis = number.fine
    knots = bins.axis.knots
    if len(knots) < 2:
        return None, of_one_feature(bins, basis)
    if not straight or len(knots) == 2:
        return Line(bins, basis.directions[0]), of_one_feature(bins, Basis(basis.directions[1:], basis.spectrum[1:]))
    line = (knots - knots[0]) / (knots[-1] - knots[0])
    line = np.append(line - np.average(line, weights=bins.shares[:-1]), 0)
    line /= np.sqrt(bins.shares @ line**2)
    along_line = np.outer(basis.directions @ (bins.shares * line), line)
    return Line(bins, line), of_one_feature(bins, Basis(basis.directions - along_line, basis.spectrum))


def level_effects(category: Category) -> Smooth:
    return by_level(category.levels(MOST_LEVELS)) if category.has_many_levels else of_one_feature(*category.binning)
