"""Likelihoods on standardised columns, each in the basis that suits its penalty."""

import numpy as np

from statserve.numerics.arrays import Floats
from statserve.numerics.design import DenseBlock, DesignMatrix
from statserve.numerics.glm.likelihood import Likelihood, Target
from statserve.numerics.glm.maximum import cholesky, maximum_likelihood
from statserve.numerics.glm.newton import Newton, nanoseconds
from statserve.numerics.glm.quasi_newton import QuasiNewton
from statserve.numerics.linear.data import Factored, Fits
from statserve.numerics.linear.decompositions import Decomposed, solve
from statserve.numerics.linear.solvers import PathSolver, Solution
from statserve.numerics.linear.working_set import WorkingSet

FEW_COLUMNS = 128  # a working set would soon hold them all
QUASI_NEWTON_NANOSECONDS = 150_000  # of a step, beside its pass over the rows
COSTLY_HESSIAN = 60  # in such steps


def penalised_solver(Z: Decomposed, target: Target, l1_ratio: float) -> PathSolver:
    if not l1_ratio and (Z.data.X.is_dense or not Z.data.tall):
        return _OnComponents(Z, target)
    if l1_ratio and Z.q > FEW_COLUMNS and (Z.data.X.is_dense or not Z.data.tall):
        empty = Likelihood(Factored.of(np.empty((Z.data.n, 0))), target, intercept=Z.intercept)
        return WorkingSet(Z, Newton(empty, np.empty(0), l1_ratio), l1_ratio)
    factored = Z.factored() if Z.data.tall else Factored.of(Z.factored().dense())
    sizes = Z.norms[: Z.q] / np.sqrt(Z.weight)
    return Newton(Likelihood(factored, target, intercept=Z.intercept), sizes, l1_ratio)


class _OnComponents:
    """Ridge on the principal components, which its penalty cannot tell from the columns, and which are at most n."""

    def __init__(self, Z: Decomposed, target: Target) -> None:
        svd = Z.svd
        self._svd = svd
        components = Z.factored() @ svd.V if svd.U is None else svd.U * svd.d / Z.root_weights[:, np.newaxis]
        likelihood = Likelihood(Factored.of(components), target, intercept=Z.intercept)
        sizes = svd.d / np.sqrt(Z.weight)
        row_pass, hessian = nanoseconds(likelihood)
        price = int(hessian / (row_pass + QUASI_NEWTON_NANOSECONDS))
        is_costly = price >= COSTLY_HESSIAN
        self._solver = QuasiNewton(likelihood, sizes, price) if is_costly else Newton(likelihood, sizes, l1_ratio=0)

    def solve_path(self, penalties: Floats, exact_at: float | None = None) -> Fits:
        intercepts, B = self._solver.solve_path(penalties, exact_at)
        return Fits(intercepts, self._svd.on_columns(B))


class Unpenalised:
    """The maximum-likelihood fit to Z's independent columns, against class 0.

    Numbers are whitened first, so that their correlation costs no digits.
    """

    def __init__(self, Z: Decomposed, target: Target) -> None:
        qr = Z.qr
        self._q = Z.q
        self._kept = qr.kept
        factored = Z.factored(qr.kept)
        numbers = factored.matrix.numbers
        self._numbers = numbers.columns
        R = qr.R if factored.matrix.is_dense else np.asarray(np.linalg.qr(qr.R[:, numbers.columns], mode="r"))
        self._whitener = solve(R, np.eye(len(R))) * np.sqrt(Z.weight)
        blocks = [DenseBlock(numbers.values @ self._whitener, numbers.columns), *factored.matrix.blocks[1:]]
        whitened = Factored(DesignMatrix(blocks, len(qr.kept)), factored.factors, factored.means)
        self.likelihood = Likelihood(whitened, target, intercept=Z.intercept, baseline=True)
        self.maximum = maximum_likelihood(self.likelihood)

    def on_columns(self, theta: Floats) -> Solution:
        """The linear predictors at Z = 0 and the coefficients on Z, from rows of θ."""
        of_kept = theta[:, self.likelihood.first :].T.copy()
        of_kept[self._numbers] = self._whitener @ of_kept[self._numbers]
        B = np.zeros((self._q, len(theta)))
        B[self._kept] = of_kept
        return Solution(self.likelihood.at_centre(theta), B)

    def covariance_roots(self) -> list[Solution]:
        """For each output, how its fit moves with white noise e, if the covariance is the inverse information."""
        likelihood = self.likelihood
        R = self.maximum.R
        if not likelihood.target.family.has_classes:
            R = cholesky(likelihood.hessian(self.maximum.point, expected=True))
        roots = solve(R, np.eye(len(R))).reshape(likelihood.outputs, likelihood.size, len(R))
        return [self.on_columns(root.T) for root in roots]
