"""QR and singular value decompositions of Z: from its Gram matrix where that keeps the digits, else from its rows."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from scipy.linalg import lapack

from statserve.numerics.arrays import Floats, Ints
from statserve.numerics.linear.data import Standardized
from statserve.runtime.control import checkpoint
from statserve.runtime.threads import blocks, parallel

# A Gram matrix squares the condition number. Beyond this, it would keep under nine digits, and we use the rows.
GRAM_CONDITION = 1e7
STORED_ROUNDING = 4e-15  # of a number written with 15 digits, relative to its size
COMPUTED_ROUNDING = 1e-13  # of a decomposition, relative to a centred column
CLEARLY_INDEPENDENT = 1e-4  # the share of a column's length that earlier ones must leave
PROBING_RIDGE = 1e-12  # lets a Cholesky factor pass through redundant columns, so as to show them
LIKE_SCALES = 1e3  # beyond this ratio of columns' lengths, a small eigenvalue may just be a short column

BLOCK_VALUES = 2**16
MOST_SHARES = 8
HOUSEHOLDER_BLOCK = 32


@dataclass(frozen=True)
class QR:
    """√W·Z[:, kept] = QR, where `kept` leaves out each column that is a combination of earlier ones."""

    kept: Ints
    R: Floats
    Qty: Floats
    redundant: Ints
    Qt_redundant: Floats  # Qᵀ times those other columns
    condition: float = np.inf  # of the Gram matrix with a unit diagonal, where it was estimated

    @cached_property
    def inverse(self) -> Floats:
        """R⁻¹, with a row of zeros for each redundant column: Z times this has orthonormal columns."""
        inverse = np.zeros((len(self.kept) + len(self.redundant), len(self.kept)))
        inverse[self.kept] = lapack.dtrtri(self.R)[0] if self.R.size else 0
        return inverse

    @cached_property
    def null_directions(self) -> Floats:
        """N (q × redundant) with Z·N = 0: each redundant column, less its combination of earlier ones."""
        directions = np.zeros((len(self.kept) + len(self.redundant), len(self.redundant)))
        directions[self.kept] = -solve(self.R, self.Qt_redundant * (self.kept[:, np.newaxis] < self.redundant))
        directions[self.redundant, np.arange(len(self.redundant))] = 1
        return directions

    def coefficients(self) -> Floats:
        """On Z (q × outputs), that minimise the weighted squared error, with 0 for the redundant columns."""
        B = np.zeros((len(self.kept) + len(self.redundant), self.Qty.shape[1]))
        B[self.kept] = solve(self.R, self.Qty)
        return B


@dataclass(frozen=True)
class SVD:
    """√W·Z = U diag(d) Vᵀ, with the singular values d > 0 descending, and UᵀY."""

    d: Floats
    Uty: Floats
    # V is the product of these. For wide Z it is ZᵀU/d, which costs more to multiply out than to use.
    factors: tuple[Floats, ...]
    U: Floats | None = None  # kept only for wide Z

    @cached_property
    def V(self) -> Floats:
        return reduce(np.matmul, self.factors)

    def on_columns(self, on_components: Floats) -> Floats:
        """Coefficients on Z (grid × q × outputs), from those on its components Z·V (grid × rank × outputs)."""
        grid, rank, outputs = on_components.shape
        rows = on_components.swapaxes(1, 2).reshape(grid * outputs, rank)
        for factor in reversed(self.factors):
            rows = rows @ factor.T
        return rows.reshape(grid, outputs, rows.shape[1]).swapaxes(1, 2)

    def shrinkage(self, penalty: float | Floats) -> Floats:
        """d² / (d² + λ); their sum is the degrees of freedom of ridge."""
        return self.d**2 / (self.d**2 + penalty)


class Decomposed(Standardized):
    """Standardised columns, with decompositions that are each found once."""

    @cached_property
    def qr(self) -> QR:
        return self._qr_from_gram or self._qr_from_rows()

    @cached_property
    def reduced(self) -> tuple[Floats, Floats]:
        """(QᵀZ, QᵀY) for some orthogonal Q: the same least-squares problem, in about min(n, p) rows."""
        if qr := self._qr_from_gram:
            QtZ = np.empty((len(qr.R), self.q))
            QtZ[:, qr.kept] = qr.R
            QtZ[:, qr.redundant] = qr.Qt_redundant
            return QtZ, qr.Qty
        width = len(self.norms)
        size = max(4 * width, BLOCK_VALUES // width)

        def of_share(share: slice) -> Floats:
            R = np.empty((0, width))
            for start in range(share.start, share.stop, size):
                checkpoint()
                R = _triangle(np.vstack([R, self.rows(slice(start, min(start + size, share.stop)))]))
            return R

        shares = blocks(self.data.n, max(4 * size, -(-self.data.n // MOST_SHARES)))
        R = _triangle(np.vstack(parallel(of_share, shares)))
        return R[:, : self.q], R[:, self.q :]

    @cached_property
    def svd(self) -> SVD:
        """By the eigenvectors of ZᵀZ or ZZᵀ, whichever is smaller; by the SVD where those would lose digits."""
        if not self.q:
            return SVD(np.empty(0), np.empty((0, self.data.Y.shape[1])), (np.empty((0, 0)),))
        if svd := self._svd_from_gram() if self.data.tall else self._svd_from_kernel():
            return svd
        Z, Y = self.reduced
        # With the longest columns first, the small singular values of unscaled columns keep their digits.
        order = np.argsort(-self.norms[: self.q], kind="stable")
        U, d, Vt = np.linalg.svd(Z[:, order], full_matrices=False)
        rank = min(len(self.qr.kept), np.count_nonzero(d))
        return SVD(d[:rank], U[:, :rank].T @ Y, (Vt[:rank, np.argsort(order)].T,))

    @cached_property
    def rounding(self) -> Floats:
        """The length of the rounding error in each column of Z."""
        sizes = np.abs(self.centre[: self.data.p])
        for columns, centre in self.data.centred_powers:
            # x was rounded before its centre came off, and each power passes that on by its slope.
            sd = self.data.margins.sd[columns]
            if sd[0]:
                sizes[columns] += abs(centre) * np.arange(1, len(sd) + 1) * sd / sd[0]
        offsets = np.sqrt(self.weight) * sizes[self.live] / self.scale
        return np.asarray(COMPUTED_ROUNDING * self.norms[: self.q] + STORED_ROUNDING * offsets)

    @cached_property
    def _qr_from_gram(self) -> QR | None:
        """By Cholesky, if each column is either clearly independent of earlier ones or plainly their combination."""
        q = self.q
        if not self.data.tall or not q:
            return None
        norms = self.norms[:q]
        correlations = self.gram[:q, :q] / np.outer(norms, norms)
        is_kept = np.ones(q, dtype=bool)
        R, condition = _cholesky(correlations)
        if condition > GRAM_CONDITION:
            probe, failed = lapack.dpotrf(correlations + PROBING_RIDGE * np.eye(q))
            is_kept = probe.diagonal() > CLEARLY_INDEPENDENT
            if failed or is_kept.all():
                return None
            R, condition = _cholesky(correlations[np.ix_(is_kept, is_kept)])
            if condition > GRAM_CONDITION:
                return None
        kept = np.flatnonzero(is_kept)
        redundant = np.flatnonzero(~is_kept)
        R *= norms[kept]
        Qty = solve(R, self.gram[kept, q:], transposed=True)
        Qt_redundant = solve(R, self.gram[kept[:, np.newaxis], redundant], transposed=True)
        qr = QR(kept, R, Qty, redundant, Qt_redundant, condition)
        return qr if not len(redundant) or self._are_null(qr.null_directions) else None

    def _qr_from_rows(self) -> QR:
        """By Householder reflections, which can tell a combination from a near one down to rounding error.

        The rows are mostly a triangle already, so a reflection spans only one more than the columns set aside so far.
        """
        A = np.hstack(self.reduced)
        most = min(self.q, self.data.n - self.intercept)
        kept: list[int] = []
        depth = 0
        for j in range(self.q):
            k = len(kept)
            if k == most:
                break
            checkpoint()
            depth = max(depth, int(np.flatnonzero(A[:, j]).max(initial=-1)) + 1)
            length = np.linalg.norm(A[k:depth, j])
            if length <= CLEARLY_INDEPENDENT * self.norms[j]:
                # What is left of a combination is its own rounding error plus that of its terms.
                terms = solve(A[:k, kept], A[:k, j])
                if length <= self.rounding[j] + np.abs(terms) @ self.rounding[kept]:
                    A[k:, j] = 0
                    continue
            _reflect(A[k:depth, j:], float(length))
            kept.append(j)
        k = len(kept)
        redundant = np.delete(np.arange(self.q), kept)
        return QR(np.array(kept, dtype=np.int64), A[:k, kept], A[:k, self.q :].copy(), redundant, A[:k, redundant])

    def _svd_from_gram(self) -> SVD | None:
        q = self.q
        eigenvalues, V = np.linalg.eigh(self.gram[:q, :q])
        # Indicators of every level always have a null direction, so it pays to confirm one cheaply.
        is_strong = eigenvalues > eigenvalues[-1] / GRAM_CONDITION
        if not is_strong.all():
            norms = self.norms[:q]
            if norms.max() > LIKE_SCALES * norms.min():
                return None
            if not self._are_null(V[:, ~is_strong], slack=COMPUTED_ROUNDING * norms.max()):
                return None
        d = np.sqrt(eigenvalues[is_strong][::-1])
        V = V[:, is_strong][:, ::-1]
        return SVD(d, V.T @ self.gram[:q, q:] / d[:, np.newaxis], (V,))

    def _svd_from_kernel(self) -> SVD | None:
        Z, Y = np.hsplit(self.rows(), [self.q])
        eigenvalues, U = np.linalg.eigh(Z @ Z.T)
        lost_to_centring = int(self.intercept)
        eigenvalues = eigenvalues[lost_to_centring:][::-1]
        if eigenvalues[-1] <= eigenvalues[0] / GRAM_CONDITION:
            return None
        d = np.sqrt(eigenvalues)
        U = np.ascontiguousarray(U[:, lost_to_centring:][:, ::-1])
        return SVD(d, U.T @ Y, (Z.T, U / d), U)

    def _are_null(self, directions: Floats, slack: float = 0) -> bool:
        """Whether the rows themselves show Z·direction to be rounding error, for every direction."""
        data = self.data
        coefficients = self.in_units(directions[np.newaxis], np.zeros(directions.shape[1]))[1][0]
        squares = np.zeros(directions.shape[1])
        row_size = directions.shape[1] + len(data.X.numbers.columns)
        for block in blocks(data.n, 4 * BLOCK_VALUES // row_size):
            checkpoint()
            rows = data.rows[block]
            errors = data.X.take(rows).centred_product(self.centre[: data.p], coefficients) ** 2
            squares += (np.ones(len(rows)) if data.weights is None else data.weights[rows]) @ errors
        return bool((np.sqrt(squares) <= self.rounding @ np.abs(directions) + slack).all())


def solve(R: Floats, B: Floats, *, transposed: bool = False) -> Floats:
    """R⁻¹B, or R⁻ᵀB, for upper-triangular R."""
    return lapack.dtrtrs(R, B, trans=int(transposed))[0] if B.size else B


def _reflect(A: Floats, length: float) -> None:
    """In place, so that the first column, of this length, becomes (length, 0, …, 0)."""
    sign = np.copysign(1, A[0, 0])
    if len(A) > 1:
        normal = A[:, 0] / length
        normal[0] += sign
        A -= np.outer(normal, normal @ A / abs(normal[0]))
        sign = -sign
    A[0] *= sign
    A[1:, 0] = 0


def _cholesky(correlations: Floats) -> tuple[Floats, float]:
    """The upper factor, and the condition number."""
    R, failed = lapack.dpotrf(correlations, clean=True)
    reciprocal = 0 if failed else lapack.dpocon(R, 1.0)[0]
    return R, 1 / reciprocal if reciprocal > 0 else np.inf


def _triangle(A: Floats) -> Floats:
    if len(A) <= A.shape[1]:
        return A
    reduced: Floats = lapack.dgeqrt(min(HOUSEHOLDER_BLOCK, A.shape[1]), A)[0]
    return np.triu(reduced[: A.shape[1]])
