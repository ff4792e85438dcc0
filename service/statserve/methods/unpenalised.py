"""What the fits with no penalty share: columns that are set aside, and the way from Z to the named columns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from statserve.numerics.arrays import Floats, Ints
from statserve.numerics.linear.decompositions import Decomposed
from statserve.preprocessing.design import Design
from statserve.values import Note, listed


@dataclass(frozen=True)
class Identified:
    """Of all the coefficients that give the same fit, those that are 0 for each combination of earlier columns."""

    train: Design
    Z: Decomposed

    @cached_property
    def redundant(self) -> Ints:
        """Among the p columns."""
        return self.Z.live[self.Z.qr.redundant]

    def settled(self, B: Floats) -> Floats:
        """Coefficients on Z (q × m), which are 0 for its redundant columns, moved so as to be 0 for the named ones.

        The two differ where powers are centred: (x − c)² brings in some x, which must be passed on if x is redundant.
        """
        if not self.train.columns.shifts or not len(self.redundant):
            return B
        directions = self.Z.qr.null_directions
        brought_in = self._uncentred(np.zeros(B.shape[1]), B)[1 + self.redundant]
        effects = self._uncentred(np.zeros(directions.shape[1]), directions)[1 + self.redundant]
        return np.asarray(B - directions @ np.linalg.solve(effects, brought_in))

    def named(self, at_centre: Floats, B: Floats) -> Floats:
        """The intercept and the named columns' coefficients ((1 + p) × m), from the fit at Z = 0 and a settled B."""
        return self.cleared(self._uncentred(at_centre, B))

    def cleared(self, estimates: Floats) -> Floats:
        """Without the rounding error that settling leaves in place of 0."""
        estimates[1 + self.redundant] = 0
        return estimates

    def redundancies(self) -> Floats | None:
        """For each column j that is set aside, v (1 + p) with [1, x]·v = 0 in all training rows, and v[1 + j] = 1."""
        Z = self.Z
        constant = np.delete(np.arange(self.train.p), Z.live)
        if not Z.data.tall or not len(self.redundant) + len(constant):
            return None
        directions = Z.qr.null_directions * Z.scale[Z.qr.redundant]
        intercepts, coefficients = Z.in_units(directions[np.newaxis], np.zeros(len(self.redundant)))
        of_constants = np.zeros((1 + self.train.p, len(constant)))
        of_constants[0] = -Z.centre[constant]
        of_constants[1 + constant, np.arange(len(constant))] = 1
        return np.hstack([np.vstack([intercepts, coefficients[0]]), of_constants])

    def notes(self) -> list[Note]:
        cause = "a combination of earlier ones"
        return constant_notes(self.train, self.Z) + _set_aside(self.train, "redundant_columns", cause, self.redundant)

    def vif(self) -> Floats:
        """1 / (1 − R²) of each named column on the others; NaN where that is not defined."""
        Z = self.Z
        p = self.train.p
        if not Z.intercept or not Z.data.tall:
            return np.full(p, np.nan)
        root = self.named(np.zeros(len(Z.qr.kept)), self.settled(Z.qr.inverse))
        squares = self.train.columns.uncentred_squares(Z.data.moments.cross[:p, :p])
        return np.asarray((row_norms(root[1:]) * np.sqrt(squares)) ** 2)

    def _uncentred(self, at_centre: Floats, B: Floats) -> Floats:
        intercepts, coefficients = self.train.columns.uncentred(*self.Z.in_units(B[np.newaxis], at_centre[np.newaxis]))
        return np.vstack([intercepts, coefficients[0]])


def row_norms(root: Floats) -> Floats:
    """The standard errors of root·e for white noise e; NaN for a row of zeros, which was not estimated."""
    largest = np.abs(root).max(axis=-1, initial=0)
    largest[largest == 0] = np.nan
    return np.asarray(largest * np.linalg.norm(root / largest[..., np.newaxis], axis=-1))


def constant_notes(train: Design, Z: Decomposed) -> list[Note]:
    return _set_aside(train, "constant_columns", "constant", np.delete(np.arange(train.p), Z.live))


def _set_aside(train: Design, code: str, cause: str, columns: Ints) -> list[Note]:
    if not len(columns):
        return []
    names = listed(train.columns.names[j] for j in columns)
    return [Note(code=code, message=f"A column that is {cause} gets coefficient 0: {names}.")]
