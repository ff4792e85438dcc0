"""The blocks of coefficients that backfitting updates in turn, each against what the others leave."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Annotated, NamedTuple, Self

import numpy as np
from numba import types
from scipy.linalg import lapack

from statserve.numerics.additive.features import Bins, Cells
from statserve.numerics.additive.likelihood import Working
from statserve.numerics.additive.main_effects import Line
from statserve.numerics.additive.priors import Prior
from statserve.numerics.additive.terms import Smooth
from statserve.numerics.arrays import Floats, Index, OutMatrix, OutVector, Vector, reordered, tight
from statserve.runtime.threads import blocks

CellMatrix = Annotated[Cells, types.Array(types.uint16, 2, "C", readonly=True)]

ROWS_AT_A_TIME = 8192
JITTER = 1e-12  # of the diagonal: it keeps copies of a column from breaking the factorisation


class Part(NamedTuple):
    """Some or all of the table of the term on these `bins`. Only a term of one feature has `variances`."""

    bins: tuple[Bins, ...]
    values: Floats
    variances: Floats | None


class Block(ABC):
    """`coefficients` and their `posterior_variances` are outputs × directions."""

    def __init__(self, features: list[tuple[int, ...]], prior: Prior, outputs: int) -> None:
        self.features = features  # of each term
        self.prior = prior
        self.coefficients = np.zeros((outputs, len(prior.variances)))
        self.posterior_variances = np.zeros_like(self.coefficients)

    @abstractmethod
    def update(self, output: int, working: Working, variances: Floats) -> None:
        """Lower the penalised loss of one output, and take the change out of the working residuals."""

    @abstractmethod
    def parts(self) -> Iterator[Part]:
        """What it adds to the tables."""

    def strengths(self) -> Floats:
        """Each term's coefficients, squared, in standard errors."""
        return self.prior.by_term((self.coefficients**2 / self.posterior_variances).sum(axis=0))

    def df(self, variances: Floats) -> Floats:
        """Each direction's degrees of freedom, summed over the outputs."""
        return np.asarray(np.maximum(1 - self.posterior_variances / variances, 0).sum(axis=0))

    def copy(self) -> Self:
        """One whose coefficients can move apart from these."""
        other = copy.copy(self)
        other.coefficients = self.coefficients.copy()
        other.posterior_variances = self.posterior_variances.copy()
        return other


class Lines(Block):
    """The intercept and a line for each number, solved together, so that correlated features cost no more sweeps."""

    def __init__(
        self, lines: list[Line], columns: Floats, scale: float, intercepts: Floats, *, fixed_weights: bool
    ) -> None:
        """`columns` is (1 + lines) × n, with ones first. `fixed_weights` says that curvatures change only in scale."""
        count = len(lines)
        prior = Prior(np.tile([1.0, 0.0], (count, 1)), np.ones(count, dtype=np.int64), np.full(count, scale))
        super().__init__([(line.bins.axis.feature,) for line in lines], prior, len(intercepts))
        self.intercepts = intercepts.copy()
        self._lines = lines
        self._columns = columns
        self._fixed_weights = fixed_weights
        self._unit_gram: Floats | None = None

    def update(self, output: int, working: Working, variances: Floats) -> None:
        precisions = np.append(0, 1 / variances)
        hessian = self._gram(working.curvatures)
        hessian.flat[:: len(hessian) + 1] = hessian.diagonal() * (1 + JITTER) + precisions
        inverse_root = lapack.dtrtri(np.linalg.cholesky(hessian), lower=True)[0]
        gradient = self._columns @ (working.curvatures * working.residuals)
        gradient[1:] -= precisions[1:] * self.coefficients[output]
        step = inverse_root.T @ (inverse_root @ gradient)
        self.intercepts[output] += step[0]
        self.coefficients[output] += step[1:]
        self.posterior_variances[output] = (inverse_root[:, 1:] ** 2).sum(axis=0)
        working.residuals[:] -= step @ self._columns

    def parts(self) -> Iterator[Part]:
        for line, slopes, variances in zip(self._lines, self.coefficients.T, self.posterior_variances.T, strict=True):
            yield Part((line.bins,), np.outer(line.values, slopes), np.outer(line.values**2, variances))

    def copy(self) -> Self:
        other = super().copy()
        other.intercepts = self.intercepts.copy()
        return other

    def _gram(self, curvatures: Floats) -> Floats:
        if self._unit_gram is None or not self._fixed_weights:
            roots = np.sqrt(curvatures / curvatures[0])
            self._unit_gram = np.zeros((len(self._columns), len(self._columns)))
            for rows in blocks(len(roots), ROWS_AT_A_TIME):
                weighted = self._columns[:, rows] * roots[rows]
                self._unit_gram += weighted @ weighted.T
        return np.asarray(self._unit_gram * curvatures[0])


class Smooths(Block):
    """Terms of one kind. Their directions are nearly uncorrelated, so one pass over a term's all but solves it."""

    def __init__(self, smooths: list[Smooth], scales: Floats, outputs: int) -> None:
        sizes = np.array([len(smooth.spectrum) for smooth in smooths])
        prior = Prior(np.concatenate([smooth.spectrum for smooth in smooths]), sizes, scales)
        super().__init__([smooth.features for smooth in smooths], prior, outputs)
        self.smooths = smooths
        self._cells = np.empty((len(smooths), len(smooths[0].bins[0].of_row)), dtype=np.uint16)
        directions = []
        first_cells = []
        for cells, smooth in zip(self._cells, smooths, strict=True):
            layout = smooth.layout()
            cells[:] = layout.cell_of_row
            directions.append(layout.directions)
            first_cells.append(layout.first_cells)
        widths = np.array([each.shape[1] for each in directions])
        self._values = np.concatenate([each.ravel() for each in directions])
        self._value_starts = np.append(0, np.cumsum(np.repeat(widths, sizes)))
        self._first_cells = np.concatenate(first_cells)
        covered = self._first_cells[self.prior.starts[1:] - 1] + widths
        self._cell_counts = np.maximum(covered, self._cells.max(axis=1).astype(np.int64) + 1)

    def parts(self) -> Iterator[Part]:
        for term in np.flatnonzero(~self.prior.is_removed):
            smooth = self.smooths[term]
            start, stop = self.prior.starts[term : term + 2]
            is_main_effect = len(smooth.bins) == 1
            variances = smooth.table(self.posterior_variances[:, start:stop], power=2) if is_main_effect else None
            yield Part(smooth.bins, smooth.table(self.coefficients[:, start:stop]), variances)

    def update(self, output: int, working: Working, variances: Floats) -> None:
        _sweep(
            self._cells,
            self._cell_counts,
            self.prior.starts,
            self._first_cells,
            self._value_starts,
            self._values,
            variances,
            working.curvatures,
            working.residuals,
            self.coefficients[output],
            self.posterior_variances[output],
            np.empty((3, self._cell_counts.max())),
        )


@reordered
def _moments(direction: Vector, gradients: Vector, curvatures: Vector, changes: Vector) -> tuple[float, float]:
    """The loss's downward slope and its curvature along a direction, once the cells have had these changes."""
    slope = 0.0
    curvature = 0.0
    for cell in range(len(direction)):
        slope += direction[cell] * (gradients[cell] - curvatures[cell] * changes[cell])
        curvature += direction[cell] * direction[cell] * curvatures[cell]
    return slope, curvature


@tight
def _sweep(
    cells: CellMatrix,
    cell_counts: Index,
    direction_starts: Index,
    first_cells: Index,
    value_starts: Index,
    values: Vector,
    variances: Vector,
    curvatures: Vector,
    residuals: OutVector,
    coefficients: OutVector,
    posterior_variances: OutVector,
    by_cell: OutMatrix,
) -> None:
    """For each term: total the rows by cell, step along each direction in turn, and give the rows the change."""
    cell_gradients = by_cell[0]
    cell_curvatures = by_cell[1]
    changes = by_cell[2]
    for term in range(len(cells)):
        cell_of_row = cells[term]
        for cell in range(cell_counts[term]):
            cell_gradients[cell] = cell_curvatures[cell] = changes[cell] = 0.0
        for i in range(len(residuals)):
            cell_gradients[cell_of_row[i]] += curvatures[i] * residuals[i]
            cell_curvatures[cell_of_row[i]] += curvatures[i]
        for k in range(direction_starts[term], direction_starts[term + 1]):
            direction = values[value_starts[k] : value_starts[k + 1]]
            first = first_cells[k]
            moved = changes[first:]
            slope, curvature = _moments(direction, cell_gradients[first:], cell_curvatures[first:], moved)
            posterior_variances[k] = 1 / (curvature + 1 / variances[k])
            step = (slope - coefficients[k] / variances[k]) * posterior_variances[k]
            coefficients[k] += step
            for cell in range(len(direction)):
                moved[cell] += step * direction[cell]
        for i in range(len(residuals)):
            residuals[i] -= changes[cell_of_row[i]]
