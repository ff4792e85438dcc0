"""Training rows, and the centred, scaled view of them that every linear method solves."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from statserve.errors import InvalidInput
from statserve.numerics.arrays import Floats, Index, Ints, Matrix, OutMatrix, Vector, kernel, lazy
from statserve.numerics.linear.moments import Moments, moments
from statserve.runtime.control import checkpoint
from statserve.runtime.threads import blocks, parallel

# A Gram matrix squares the condition number. Beyond this, it would keep under nine digits, and we use the rows.
GRAM_CONDITION = 1e7


class Data:
    """Some `rows` of inputs X and responses Y. `shortcut` gives their moments, where a caller knows a quicker way."""

    def __init__(
        self, X: Floats, Y: Floats, rows: Ints | None = None, shortcut: Callable[[], Moments] | None = None
    ) -> None:
        self.X, self.Y = X, Y
        self.rows = np.arange(len(X)) if rows is None else rows
        self.n, self.p = len(self.rows), X.shape[1]
        self.tall = self.n > self.p
        self._shortcut = shortcut

    def part(self, rows: Ints | None, shortcut: Callable[[], Moments] | None) -> "Data":
        return Data(self.X, self.Y, rows, shortcut)

    def moments_of(self, rows: Ints) -> Moments:
        return moments(self.X, self.Y, rows, gram=True)

    @lazy
    def moments(self) -> Moments:
        return self._shortcut() if self._shortcut else moments(self.X, self.Y, self.rows, gram=self.tall)


class Standardized:
    """The columns that vary, centred if there is an intercept and at unit sd if standardised, as Z; Y centred too.

    With no intercept, Y is measured from `level`.
    """

    def __init__(self, data: Data, intercept: bool = True, standardize: bool = True, level: float = 0) -> None:
        self.data, self.intercept = data, intercept
        found, p = data.moments, data.p
        mean, sd = found.mean, found.sd
        if (found.varies & (sd < 1e-150)).any():
            raise InvalidInput("out_of_range", "A column varies by less than 1e-150. Change its units.")
        self.live = np.flatnonzero(found.varies[:p] if intercept else found.varies[:p] | (mean[:p] != 0))
        self.q = len(self.live)
        self.scale = np.where(standardize & (sd[self.live] > 0), sd[self.live], 1.0)
        self.mean = mean
        self.centre = mean if intercept else np.where(np.arange(len(mean)) < p, 0.0, level)
        self._columns = np.concatenate([self.live, np.arange(p, len(mean))])
        self._scales = np.concatenate([self.scale, np.ones(len(mean) - p)])

    @lazy
    def norms(self) -> Floats:
        """The length of each column of [Z Y]."""
        squares = self.data.moments.squares + self.data.n * (self.mean - self.centre) ** 2
        return np.asarray(np.sqrt(squares[self._columns]) / self._scales)

    @lazy
    def gram(self) -> Floats:
        """[Z Y]ᵀ[Z Y]."""
        if not self.data.tall:
            rows = self.rows()
            return rows.T @ rows
        cross = self.data.moments.cross
        if not self.intercept:
            cross = cross + self.data.n * np.outer(self.mean - self.centre, self.mean - self.centre)
        if self.q < self.data.p:
            cross = cross[np.ix_(self._columns, self._columns)]
        gram: Floats = cross * (1 / self._scales)
        gram *= 1 / self._scales[:, np.newaxis]
        return gram

    def rows(self, block: slice = slice(None)) -> Floats:
        """Rows of [Z Y]."""
        data, found = self.data, self.data.moments
        rows = data.rows[block]
        origin, offset = (found.origin, found.offset) if self.intercept else (self.centre, 0 * self.centre)
        out = np.empty((len(rows), len(self._columns)))
        _scale(data.X, data.Y, rows, self.live, origin[self._columns], offset[self._columns], 1 / self._scales, out)
        return out

    @lazy
    def cholesky(self) -> tuple[Floats, Floats] | None:
        """(R, QᵀY) of Z = QR from the Gram matrix, if Z is well enough conditioned for that."""
        q = self.q
        if not self.data.tall or not q:
            return None
        norms = self.norms[:q]
        R, failed = lapack.dpotrf(self.gram[:q, :q] / np.outer(norms, norms), clean=True)
        if failed or lapack.dpocon(R, 1.0)[0] < 1 / GRAM_CONDITION:
            return None
        R *= norms
        return R, lapack.dtrtrs(R, self.gram[:q, q:], trans=1)[0]

    @lazy
    def root(self) -> tuple[Floats, Floats]:
        """(QᵀZ, QᵀY) for some orthogonal Q: the same least-squares problem, in about min(n, p) rows."""
        if self.cholesky:
            return self.cholesky
        n, width = self.data.n, len(self._columns)
        size = max(4 * width, 2**16 // width)

        def reduced(share: slice) -> Floats:
            R = np.empty((0, width))
            for start in range(share.start, share.stop, size):
                checkpoint()
                R = _triangle(np.vstack([R, self.rows(slice(start, min(start + size, share.stop)))]))
            return R

        R = _triangle(np.vstack(parallel(reduced, blocks(n, max(4 * size, -(-n // 8))))))
        return R[:, : self.q], R[:, self.q :]

    def in_units(self, B: Floats, levels: Floats | None = None) -> tuple[Floats, Floats]:
        """Intercepts (grid × outputs) and coefficients (grid × p × outputs) in the columns' own units.

        B holds coefficients on Z, and `levels` the fits at Z = 0, by default Y's centre.
        """
        p = self.data.p
        coefficients = on_live = np.divide(B, self.scale[:, np.newaxis], order="C")
        if self.q < p:
            coefficients = np.zeros((len(B), p, B.shape[2]))
            coefficients[:, self.live] = on_live
        return (self.centre[p:] if levels is None else levels) - self.centre[:p] @ coefficients, coefficients


def _triangle(A: Floats) -> Floats:
    if len(A) <= A.shape[1]:
        return A
    reduced: Floats = lapack.dgeqrt(min(32, A.shape[1]), A)[0]
    return np.triu(reduced[: A.shape[1]])


@kernel
def _scale(
    X: Matrix, Y: Matrix, rows: Index, live: Index, origin: Vector, offset: Vector, factor: Vector, out: OutMatrix
) -> None:
    for i, row in enumerate(rows):
        for j in range(len(live)):
            out[i, j] = X[row, live[j]]
        for j in range(Y.shape[1]):
            out[i, len(live) + j] = Y[row, j]
        for j in range(out.shape[1]):
            out[i, j] = ((out[i, j] - origin[j]) - offset[j]) * factor[j]
