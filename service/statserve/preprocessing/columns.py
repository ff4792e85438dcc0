"""What the columns of a design matrix are."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from math import comb
from typing import Literal, NamedTuple

import numpy as np

from statserve.numerics.arrays import Floats

TermKind = Literal["number", "missing", "category", "spline", "interaction"]


class Term(NamedTuple):
    """Adjacent columns that belong together, such as a category's indicators, and the features behind them."""

    name: str
    kind: TermKind
    features: list[int]
    names: list[str]  # of its columns
    centre: float = 0.0  # a number's columns hold the powers of x − centre


@dataclass(frozen=True)
class DesignColumns:
    terms: list[Term]

    @cached_property
    def names(self) -> list[str]:
        return [name for term in self.terms for name in term.names]

    @cached_property
    def stored_width(self) -> int:
        """The numbers and codes in a row: a category takes one, however many levels it has."""
        return sum(1 if term.kind == "category" else len(term.names) for term in self.terms)

    @cached_property
    def slices(self) -> list[slice]:
        """Each term's columns."""
        stops = accumulate(len(term.names) for term in self.terms)
        return [slice(stop - len(term.names), stop) for term, stop in zip(self.terms, stops, strict=True)]

    @cached_property
    def shifts(self) -> list[tuple[slice, Floats]]:
        """For each term with centred powers, its columns, and T with (x − c)ʲ = Σᵢ T[i, j] xⁱ."""
        return [
            (columns, _binomial_expansion(len(term.names), term.centre))
            for term, columns in zip(self.terms, self.slices, strict=True)
            if term.centre
        ]

    def uncentred(self, intercepts: Floats, coefficients: Floats) -> tuple[Floats, Floats]:
        """Intercepts (… × m) and coefficients (… × p × m) for the powers of x itself, as `names` has them."""
        if self.shifts:
            intercepts = intercepts.copy()
            coefficients = coefficients.copy()
        for columns, T in self.shifts:
            shifted = T[:, 1:] @ coefficients[..., columns, :]
            intercepts += shifted[..., 0, :]
            coefficients[..., columns, :] = shifted[..., 1:, :]
        return intercepts, coefficients

    def uncentred_squares(self, cross: Floats) -> Floats:
        """The named columns' centred sums of squares, from the design's centred cross products."""
        squares = cross.diagonal().copy()
        for columns, T in self.shifts:
            signs = (-1.0) ** np.arange(len(T) - 1)
            inverse = T[1:, 1:] * np.outer(signs, signs)
            squares[columns] = np.einsum("ij,ik,kj->j", inverse, cross[columns, columns], inverse)
        return squares


def _binomial_expansion(degree: int, centre: float) -> Floats:
    powers = range(degree + 1)
    return np.array([[comb(j, i) * np.float64(-centre) ** max(j - i, 0) for j in powers] for i in powers])
