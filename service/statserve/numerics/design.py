"""A design matrix as blocks of columns, so that a category takes one code a row however many levels it has."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from statserve.numerics.arrays import CodeMatrix, Codes, Floats, Ints, Mask, Matrix, OutMatrix, Vector, tight

BASELINE = -1  # the code of a level that has no column
UNSEEN = -2  # the code of a level that training did not see; only rows being scored have it
NO_PAIRS = np.zeros((0, 0))

Rows = Ints | Mask | slice


@dataclass(frozen=True)
class DenseBlock:
    """`values` (n × k, C-contiguous), and the places of its `columns` among the matrix's, in ascending order."""

    values: Floats
    columns: Ints

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Rows) -> DenseBlock:
        return DenseBlock(_rows_of(self.values, rows), self.columns)

    def write(self, out: Floats) -> None:
        out[:, self.columns] = self.values

    def add_product(self, B: Floats, out: Floats) -> None:
        out += self.values.dot(B.take(self.columns, axis=0))


@dataclass(frozen=True)
class CategoryBlock:
    """The indicators of c categories. A code (n × c, C-contiguous) is the column that holds the row's 1.

    Category j owns columns starts[j]:stops[j], which may be none. An `UNSEEN` level gives them their `shares`.
    """

    codes: Codes
    starts: Ints
    stops: Ints
    shares: Floats  # the training mean of each of the matrix's p columns; only the indicators' are read

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def spans(self) -> list[slice]:
        """Each category's columns."""
        return [slice(start, stop) for start, stop in zip(self.starts.tolist(), self.stops.tolist(), strict=True)]

    def take(self, rows: Rows) -> CategoryBlock:
        return CategoryBlock(_rows_of(self.codes, rows), self.starts, self.stops, self.shares)

    def write(self, out: Floats) -> None:
        for codes, span in zip(self.codes.T, self.spans, strict=True):
            rows = np.flatnonzero(codes >= 0)
            out[rows, codes[rows]] = 1
            out[codes == UNSEEN, span] = self.shares[span]

    def add_product(self, B: Floats, out: Floats) -> None:
        if _add_levels(self.codes, np.ascontiguousarray(B), out):
            for codes, span in zip(self.codes.T, self.spans, strict=True):
                np.add(out, self.shares[span].dot(B[span]), out=out, where=(codes == UNSEEN)[:, np.newaxis])

    def add_sums(self, weights: Floats, values: Floats, sums: Floats, pairs: Floats = NO_PAIRS) -> None:
        """For indicators D and row weights W, add DᵀW·[1 values] to `sums`, and DᵀWD less its diagonal to `pairs`."""
        _add_sums(self.codes, weights, values, sums, pairs)


Block = DenseBlock | CategoryBlock


class DesignMatrix:
    """n rows of p columns, each of which is in one block. There is at least one block, and at most one of each kind."""

    def __init__(self, blocks: Sequence[Block], p: int) -> None:
        self.blocks = blocks
        self.n = len(blocks[0])
        self.p = p
        first = blocks[0]
        self._whole = first.values if type(first) is DenseBlock and first.values.shape[1] == p else None

    @classmethod
    def of(cls, dense: Floats) -> Self:
        return cls([DenseBlock(dense, np.arange(dense.shape[1]))], dense.shape[1])

    def __len__(self) -> int:
        return self.n

    @cached_property
    def numbers(self) -> DenseBlock:
        """The dense block, which may have no columns."""
        empty = DenseBlock(np.empty((self.n, 0)), np.empty(0, dtype=np.int64))
        return next((block for block in self.blocks if isinstance(block, DenseBlock)), empty)

    @cached_property
    def categories(self) -> CategoryBlock:
        """The block of categories, which may have none."""
        none = np.empty(0, dtype=np.int64)
        empty = CategoryBlock(np.empty((self.n, 0), dtype=np.int32), none, none, np.zeros(self.p))
        return next((block for block in self.blocks if isinstance(block, CategoryBlock)), empty)

    @property
    def stored_size(self) -> int:
        """How many numbers and codes it holds."""
        return self.numbers.values.size + self.categories.codes.size

    @property
    def is_dense(self) -> bool:
        return self._whole is not None

    def dense(self) -> Floats:
        """As an n × p array, which is no copy if the matrix is one dense block. Do not write to it."""
        if self._whole is not None:
            return self._whole
        out = np.zeros((self.n, self.p))
        for block in self.blocks:
            block.write(out)
        return out

    def take(self, rows: Rows) -> DesignMatrix:
        return DesignMatrix([block.take(rows) for block in self.blocks], self.p)

    def __matmul__(self, B: Floats) -> Floats:
        """X·B, for B of p or p × m."""
        if self._whole is not None:
            product: Floats = self._whole.dot(B)  # as @, with half the fixed cost
            return product
        if B.ndim == 1:
            return (self @ B[:, np.newaxis])[:, 0]
        out = np.zeros((self.n, B.shape[1]))
        for block in self.blocks:
            block.add_product(B, out)
        return out

    def centred_product(self, centre: Floats, B: Floats) -> Floats:
        """(X − centre)·B. Numbers are centred first, so that a large offset costs no digits."""
        if self._whole is not None:
            return np.asarray((self._whole - centre) @ B)
        numbers = self.numbers
        out = (numbers.values - centre[numbers.columns]) @ B[numbers.columns]
        self.categories.add_product(B, out)
        of_indicators = centre.copy()
        of_indicators[numbers.columns] = 0
        out -= of_indicators @ B
        return np.asarray(out)


def _rows_of(array: NDArray[Any], rows: Rows) -> NDArray[Any]:
    """`array[rows]`. For short rows, `take` is several times as quick as indexing."""
    if isinstance(rows, slice) or rows.dtype == bool:
        return array[rows]
    return array.take(rows, axis=0)


@tight
def _add_levels(codes: CodeMatrix, B: Matrix, out: OutMatrix) -> bool:
    """Add to each row of `out` the rows of B that its codes name. Returns whether any level was unseen."""
    any_unseen = False
    if B.shape[1] == 1:  # the usual case, in which a row's sum can stay in a register
        for i in range(len(codes)):
            total = 0.0
            for j in range(codes.shape[1]):
                code = codes[i, j]
                any_unseen |= code == UNSEEN
                total += B[np.uint32(code), 0] if code >= 0 else 0.0
            out[i, 0] += total
        return any_unseen
    for i in range(len(codes)):
        for j in range(codes.shape[1]):
            code = codes[i, j]
            any_unseen |= code == UNSEEN
            if code >= 0:
                for output in range(B.shape[1]):
                    out[i, output] += B[code, output]
    return any_unseen


@tight
def _add_sums(codes: CodeMatrix, weights: Vector, values: Matrix, sums: OutMatrix, pairs: OutMatrix) -> None:
    n_categories = codes.shape[1]
    for i in range(len(codes)):
        weight = weights[i]
        for j in range(n_categories):
            if codes[i, j] < 0:
                continue
            code = np.uint32(codes[i, j])  # an unsigned index spares a test for a negative one
            sums[code, 0] += weight
            for column in range(values.shape[1]):
                sums[code, 1 + column] += weight * values[i, column]
            for other in range(n_categories if len(pairs) else 0):
                if other != j and codes[i, other] >= 0:
                    pairs[code, np.uint32(codes[i, other])] += weight
